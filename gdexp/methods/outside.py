"""An outside solver: a plug-in that has a loop of its own, as a stepper that gdexp's loop can run.

`solving.py` drives one with `solve`, and `fitting.py` one with `fit`.
"""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from gdexp.engine.arrays import Array
from gdexp.engine.loop import Caps, Stepper
from gdexp.errors import GdexpError
from gdexp.text import count

# It ends by its own rule, is cut off at a cap, or is cut off after too long without a record.
SolverEnding = Literal["own rule", "cap", "silence"]


class Outside(Stepper):
    """Each step takes the next θ that the solver offers, until the solver has an `ending`."""

    is_plugin = True
    is_counted = True  # whether it does its work through the objective
    is_proximal = False  # whether it has been seen to take l1 and bounds into account
    has_recorded = True  # whether it has offered any θ before its last

    def __init__(self, method: Any, caps: Callable[[], Caps]) -> None:
        self.users_method, self.caps = method, caps
        self.unread: list[str] = []  # the parts of this J that it has not asked for
        self.ending: SolverEnding | None = None
        # The solver's own seconds, by the number of updates. It keeps its own clock, since a step
        # of gdexp's also waits for a thread or copies the data.
        self.seconds: dict[int, float] = {}
        self.shared: dict[object, float] = {}  # those of the shared work that it has used
        self.unfinished: int | None = None  # the update to which the stop rule does not apply

    def can_compile(self) -> bool:
        return False

    def end(self, ending: SolverEnding) -> None:
        self.ending, self.has_ended = ending, True

    def iterations(self, updates: Any) -> Any:
        """What to report as the iterations, after each of these numbers of updates."""
        return updates


def offered_theta(offer: Any, size: int, source: str) -> Array:
    """A copy of the θ that a solver gives, perhaps as the `x` of SciPy's `OptimizeResult`."""
    try:
        theta = np.array(getattr(offer, "x", offer), np.float64).ravel()
        found = "None" if offer is None else count(theta.size, "number")
    except (TypeError, ValueError):
        theta, found = np.empty(0), f"a {type(offer).__name__}"
    if offer is None or theta.size != size:
        raise GdexpError(
            f"{source} {found}, where θ has {count(size, 'number')}. Give one for each parameter, "
            "with any intercept first."
        )
    return theta
