"""What an oracle says about the end of a run."""

from dataclasses import dataclass

# The documented limits of `converged`: a distance, and a share of a constant model's loss.
NEAR, GOOD_FIT = 1e-3, 1e-4
LEVEL_POINTS = "saddle", "maximum", "inflection"


@dataclass(frozen=True)
class Place:
    """Each fact is True or False where it is clear-cut, and None where it is not."""

    at_minimum: bool | None  # whether it is as near to a minimum as `converged` asks
    falls: bool | None  # whether J keeps falling from here as θ grows
    is_lowest: bool | None = True  # whether no minimum is lower than the one nearest to here
    on: str | None = None  # "saddle", "maximum" or "inflection", if it surely lies on one
    beside: tuple = ()  # those of the three that it may be said to lie on


def clear_cut(yes, no):
    return None if bool(yes) == bool(no) else bool(yes)
