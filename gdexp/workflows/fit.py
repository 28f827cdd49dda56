"""One fit on arrays. It writes nothing, and needs neither Hydra nor MLflow."""

import warnings
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gdexp.core.compute import Array, one_blas_thread
from gdexp.core.custom import Objective
from gdexp.core.newton import sigmoid
from gdexp.core.solve import Curve, pose
from gdexp.data.prepare import as_matrix, from_arrays
from gdexp.data.recipe import Recipe
from gdexp.errors import GdexpError
from gdexp.settings.datasets import Dataset
from gdexp.settings.objectives import DataLoss, LeastSquares, needs_data
from gdexp.settings.optimizers import Analytic, Batch, Custom, Optimizer
from gdexp.settings.run import TopLevel
from gdexp.workflows.assess import assess


class UserOptimizer(Protocol):
    def step(self, theta: Array, objective: Objective) -> Array: ...


class UserLoss(Protocol):
    def loss(self, theta: Array, X: Array, y: Array, /) -> float: ...
    def gradient(self, theta: Array, X: Array, y: Array, /) -> Array: ...


@dataclass(frozen=True, eq=False)
class Result:
    """A fit, in the units of its data."""

    status: str
    reason: str
    iterations: int
    names: list[str]
    theta: Array
    optimum: Array | None = field(repr=False)
    metrics: dict[str, float] = field(repr=False)
    curve: Curve = field(repr=False)  # step, epoch, loss and gap; pandas.DataFrame takes it
    notices: list[str] = field(repr=False)  # what was decided about the data
    recipe: Recipe = field(repr=False)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The value or the class of each row; NaN or None where it lacks a value."""
        scores, classes = self._scores(X), self.recipe.classes
        if classes is None:
            return scores
        chosen = _as_given(classes)[(scores >= 0).astype(int)]
        return (
            np.where(np.isnan(scores), np.array(None), chosen) if np.isnan(scores).any() else chosen
        )

    def predict_proba(self, X: ArrayLike) -> Array:
        """For a logistic fit, each row's probability of the second class, `recipe.classes[1]`."""
        if self.recipe.classes is None:
            raise GdexpError("Only objective=gdexp.Logistic() gives probabilities. Use predict.")
        return sigmoid(self._scores(X))

    def _scores(self, X: Any) -> Array:
        from gdexp.data.prediction import score_table
        from gdexp.data.readers import table_in_memory

        X = X.to_frame() if getattr(X, "name", None) is not None and X.ndim == 1 else X
        if hasattr(X, "columns"):
            headings, columns = [str(name) for name in X.columns], [c for _, c in X.items()]
        else:
            one_row = np.ndim(X) == 1 and len(self.recipe.columns) > 2
            headings, columns = None, list(as_matrix([X] if one_row else X).T)
        # Unlike a file, X never holds the target.
        recipe = replace(self.recipe, columns=self.recipe.columns[:-1])
        return score_table(recipe, self.theta, table_in_memory("X", headings, columns)).values


def _as_given(classes: list[str]) -> NDArray[Any]:
    """Labels are kept as text; give numbers and truth values their types back."""
    if classes == ["false", "true"]:
        return np.array([False, True])
    for kind in (int, float):
        try:
            return np.array(list(map(kind, classes)))
        except ValueError:
            continue
    return np.array(classes)


def fit(
    X: ArrayLike,
    y: ArrayLike,
    optimizer: Optimizer | UserOptimizer = Batch(),  # noqa: B008  Settings are frozen.
    objective: DataLoss | UserLoss = LeastSquares(),  # noqa: B008
    *,
    intercept: bool = Dataset.intercept,
    degree: int = Dataset.degree,
    standardize: bool = Dataset.standardize,
    test_fraction: float = Dataset.test_fraction,
    seed: int = TopLevel.seed,
) -> Result:
    """Fit θ to the rows of X, which may be an array or a DataFrame.

    >>> fit([1, 2, 3, 4, 5], [3, 5, 8, 9, 12], Analytic()).theta
    array([0.8, 2.2])
    """
    if not isinstance(optimizer, Optimizer):
        if isinstance(optimizer, type) or not hasattr(optimizer, "step"):
            raise GdexpError(f"{optimizer!r} is no optimizer. Pass one such as gdexp.SGD().")
        optimizer = Custom(method=optimizer)
    known = isinstance(objective, DataLoss) or hasattr(type(objective), "loss")
    if not (known and needs_data(type(objective))):
        raise GdexpError(f"{objective!r} is no loss over rows. Pass one such as gdexp.Logistic().")
    settings = Dataset(
        intercept=intercept, degree=degree, standardize=standardize, test_fraction=test_fraction
    )
    with one_blas_thread():
        data = from_arrays(X, y, settings, objective)
        problem = pose(objective, data.design)
        iterative = not isinstance(optimizer, Analytic)
        outcome, notices = assess(problem, data, optimizer, TopLevel(seed=seed).seed, iterative)
    for notice in notices:
        if notice.startswith("Left out"):  # θ or the rows are not what the caller passed in.
            warnings.warn(notice, stacklevel=2)
    return Result(
        outcome.status,
        outcome.reason,
        int(outcome.metrics["iterations"]),
        data.recipe.names,
        outcome.theta,
        outcome.optimum,
        outcome.metrics,
        outcome.curve,
        notices,
        data.recipe,
    )
