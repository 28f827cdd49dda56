"""What `fit` and `minimize` give."""

import warnings
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gdexp.data.prediction import new_rows, score
from gdexp.data.recipe import Recipe
from gdexp.engine.arrays import Array
from gdexp.errors import GdexpError
from gdexp.objectives.links import likeliest, probabilities
from gdexp.solver.solve import Curve
from gdexp.text import number

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False)
class Result:
    """A fit, in the units of its data. With more than two classes, θ has a row for each."""

    status: str
    reason: str
    advice: dict[str, Any]  # the overrides that the reason recommends, by dotted key
    iterations: int
    theta: Array
    optimum: Array | None = field(repr=False)
    metrics: dict[str, float] = field(repr=False)
    curve: Curve = field(repr=False)  # step, epoch, seconds, loss and gap; a DataFrame takes it
    notices: list[str] = field(repr=False)  # what was decided about the data
    classes: NDArray[Any] | None = field(repr=False)  # for a logistic fit, as y had them
    recipe: Recipe | None = field(repr=False)
    variables: list[str] = field(repr=False)  # of a function without data
    method: str = field(repr=False)
    standardized: bool = field(repr=False)  # whether the optimizer ran on z-scores
    trials: Curve | None = field(repr=False)  # of `lr="tune"`

    @property
    def names(self) -> list[str]:
        return self.recipe.names if self.recipe else self.variables

    @property
    def label(self) -> str:
        return self.method + (f", η = {number(self.metrics['lr'])}" if "lr" in self.metrics else "")

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The gap against the work done."""
        from gdexp.commands.plot import plot

        return plot([self], ax)

    def _repr_html_(self) -> str:
        from gdexp.views.report.notebook import display

        return display(self)

    def predict(self, X: Any) -> NDArray[Any]:
        """The value or the class of each row; NaN or None where it lacks a value."""
        scores = self._scores(X)
        if self.classes is None:
            return scores[:, 0]
        chosen, unknown = self.classes[likeliest(scores)], np.isnan(scores[:, 0])
        return np.where(unknown, np.array(None), chosen) if unknown.any() else chosen

    def predict_proba(self, X: Any) -> Array:
        """Each row's probability of `classes[1]`; with more than two, a column for each class."""
        if self.classes is None:
            raise GdexpError("Only objective=gdexp.Logistic() gives probabilities. Use predict.")
        chances = probabilities(self._scores(X))
        return chances[:, 1] if len(self.classes) == 2 else chances

    def _scores(self, X: Any) -> Array:
        if not (recipe := self.recipe):
            raise GdexpError("A function without data has no model to predict with.")
        scores = score(recipe, self.theta, new_rows(recipe, X))
        warn(scores.notices, "No prediction", depth=4)
        return scores.values


def warn(notices: list[str], opening: str, depth: int) -> None:
    for notice in notices:
        if notice.startswith(opening):
            warnings.warn(notice, stacklevel=depth)
