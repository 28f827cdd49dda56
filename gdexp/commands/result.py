"""What `fit` and `minimize` give."""

import warnings
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gdexp.commands.backdrop import Backdrop
from gdexp.data.prediction import Predictions, new_rows, predictions, score
from gdexp.data.recipe import Recipe
from gdexp.engine.arrays import Array
from gdexp.errors import GdexpError
from gdexp.solver.solve import Curve
from gdexp.text import number

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from gdexp.commands.plot import Kind


@dataclass(frozen=True, eq=False)
class Result:
    """A fit, in the units of its data. With more than two classes, θ has a row for each."""

    status: str
    reason: str
    advice: dict[str, Any]  # The overrides that the reason recommends, by dotted key.
    iterations: int
    theta: Array
    optimum: Array | None = field(repr=False)
    metrics: dict[str, float] = field(repr=False)
    curve: Curve = field(repr=False)  # Step, epoch, seconds, loss and gap, by name.
    notices: list[str] = field(repr=False)  # What was decided about the data.
    classes: NDArray[Any] | None = field(repr=False)  # A classifier's labels, as y had them.
    recipe: Recipe | None = field(repr=False)
    variables: list[str] = field(repr=False)  # The names in a function without data.
    method: str = field(repr=False)
    standardized: bool = field(repr=False)  # Whether the optimizer ran on z-scores.
    trials: Curve | None = field(repr=False)  # The settings that a search tried.
    backdrop: Backdrop = field(default=Backdrop(), repr=False)

    @property
    def names(self) -> list[str]:
        return self.recipe.names if self.recipe else self.variables

    @property
    def label(self) -> str:
        return self.method + (f", η = {number(self.metrics['lr'])}" if "lr" in self.metrics else "")

    def plot(self, ax: "Axes | None" = None, kind: "Kind" = "gap") -> "Axes":
        """Draw the "gap" against the work done, θ's "path", or the "fit" or "boundary"."""
        from gdexp.commands.plot import plot

        return plot([self], ax, kind)

    def _repr_html_(self) -> str:
        from gdexp.views.report.notebook import display

        return display(self)

    def predict(self, X: Any) -> NDArray[Any]:
        """The mean or the class of each row. A row without a prediction gets NaN or None."""
        values = self._predictions(X).values
        if self.classes is None:
            return values
        chosen, unknown = self.classes[np.nan_to_num(values).astype(int)], np.isnan(values)
        return np.where(unknown, np.array(None), chosen) if unknown.any() else chosen

    def predict_proba(self, X: Any) -> Array:
        """Each row's probability of `classes[1]`; with more than two, a column for each class."""
        if (chances := self._predictions(X).probabilities) is None:
            lacks = "has no classes" if self.classes is None else 'does not declare link = "logit"'
            raise GdexpError(
                f"The objective of this fit {lacks}, so it gives no probabilities. Use predict, "
                "or fit with gdexp.Logistic()."
            )
        return chances[:, 1] if chances.shape[1] == 2 else chances

    def _predictions(self, X: Any) -> Predictions:
        if not (recipe := self.recipe):
            raise GdexpError("A function without data has no model to predict with.")
        scores = score(recipe, self.theta, new_rows(recipe, X))
        warn(scores.notices, "No prediction", depth=4)
        return predictions(recipe, scores.values)


def warn(notices: list[str], opening: str, depth: int) -> None:
    """Turn the notices that start so into warnings, at the line `depth` calls up the stack."""
    for notice in notices:
        if notice.startswith(opening):
            warnings.warn(notice, stacklevel=depth)
