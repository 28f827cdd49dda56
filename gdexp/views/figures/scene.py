"""What a figure needs of a problem beyond its stored runs."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gdexp.ranking.record import Run

if TYPE_CHECKING:
    from gdexp.data.prepare import Prepared
    from gdexp.engine.problem import Problem


class Scene(NamedTuple):
    """A problem that has been set up again, for the figures that stored runs cannot give."""

    problem: "Problem"
    data: "Prepared | None"
    # This carries a run out again, and returns its curve if it ends at the given θ.
    repeat: Callable[[Run, Any], dict[str, Any] | None]

    def gap(self, thetas: Any) -> Any:
        """J − J* at points in the user's units."""
        inner = np.array([self.problem.coordinates.from_user(theta) for theta in thetas])
        with np.errstate(all="ignore"):
            return self.problem.gap(inner) * self.problem.loss_scale


Scenes = Callable[[Run], Scene | None]  # sets a run's problem up again
