"""Levels of accuracy. A level is a share of the initial gap, such as 1e-4.

A run *holds* a level once its gap stays below it, and the epochs or the seconds until then are
the level's *cost*.
"""

from typing import Any

from gdexp.settings import LEVELS

USUAL_LEVEL = 1e-4  # the level that is shown where no run holds any
LAST_TENTH = 0.9  # A level that is first reached after this share of a run may be a chance dip.


def metric(level: float, cost: str = "epochs") -> str:
    """The name under which the cost of a level is recorded, in "epochs" or in "seconds"."""
    return f"{cost}_to_{LEVELS[level]}"


def confirmed_costs(
    costs: dict[float, float], epochs: Any, gaps: Any, at_rest: bool
) -> dict[float, float]:
    """Leave out the levels that a curve may have reached by chance.

    A run that was cut off while its gap went up and down may have ended in a dip, so what it
    reached only in its last tenth does not count. A run that is `at_rest` was not cut off.
    """
    late = LAST_TENTH * epochs[-1]
    tail = gaps[max(epochs.searchsorted(late) - 1, 0) :]
    is_sure = at_rest or bool((tail[1:] <= tail[:-1]).all())
    return {level: cost for level, cost in costs.items() if is_sure or cost <= late}


def from_curve(epochs: Any, gaps: Any, at_rest: bool) -> dict[str, float]:
    """Work out the metric of each level that a stored curve holds."""
    costs = {}
    for level in LEVELS:
        above = (gaps > level * gaps[0]).nonzero()[0]
        if len(above) and above[-1] + 1 < len(gaps):
            costs[level] = float(epochs[above[-1] + 1])
    confirmed = confirmed_costs(costs, epochs, gaps, at_rest)
    return {metric(level): cost for level, cost in confirmed.items()}
