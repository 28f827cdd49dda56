"""One fit on arrays. It writes nothing, and needs neither Hydra nor MLflow."""

import warnings
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gdexp.config.run import TopLevel
from gdexp.data.datasets import Dataset
from gdexp.data.in_memory import held
from gdexp.data.prepare import from_arrays
from gdexp.data.recipe import Recipe
from gdexp.engine.arrays import Array
from gdexp.engine.objective import Objective
from gdexp.engine.threads import one_blas_thread
from gdexp.errors import GdexpError, explaining_memory
from gdexp.methods.analytic import Analytic
from gdexp.methods.base import Optimizer
from gdexp.methods.batch import Batch
from gdexp.methods.custom import Custom
from gdexp.objectives.base import DataLoss, needs_data
from gdexp.objectives.least_squares import LeastSquares
from gdexp.objectives.sigmoid import sigmoid
from gdexp.reference.pose import pose
from gdexp.runner.assess import assess
from gdexp.verdict.solve import Curve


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
    curve: Curve = field(
        repr=False
    )  # step, epoch, seconds, loss and gap; pandas.DataFrame takes it
    notices: list[str] = field(repr=False)  # what was decided about the data
    classes: NDArray[Any] | None = field(repr=False)  # for a logistic fit, as y had them
    recipe: Recipe = field(repr=False)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The value or the class of each row; NaN or None where it lacks a value."""
        scores = self._scores(X)
        if self.classes is None:
            return scores
        chosen, unknown = self.classes[(scores >= 0).astype(int)], np.isnan(scores)
        return np.where(unknown, np.array(None), chosen) if unknown.any() else chosen

    def predict_proba(self, X: ArrayLike) -> Array:
        """For a logistic fit, each row's probability of `classes[1]`."""
        if self.recipe.classes is None:
            raise GdexpError("Only objective=gdexp.Logistic() gives probabilities. Use predict.")
        return sigmoid(self._scores(X))

    def _scores(self, X: Any) -> Array:
        from gdexp.data.prediction import score_table
        from gdexp.tables.readers import table_in_memory

        width = len(self.recipe.columns) - 1
        if width > 1 and np.ndim(X) == 1:  # one row, not one column
            X = X.to_frame().T.infer_objects() if hasattr(X, "iloc") else [X]
        rows = held(X, "X")
        # Unlike a file, X never holds the target.
        recipe = replace(self.recipe, columns=self.recipe.columns[:width])
        scores = score_table(recipe, self.theta, table_in_memory(rows.headings, rows.columns))
        _warn(scores.notices, "No prediction", depth=4)
        return scores.values


def _warn(notices: list[str], opening: str, depth: int) -> None:
    for notice in notices:
        if notice.startswith(opening):
            warnings.warn(notice, stacklevel=depth)


def _as_given(classes: list[str], y: Any) -> NDArray[Any]:
    """Labels are kept as text; find them among the caller's own."""
    from gdexp.tables.columns import spelling

    given = {spelling(str(label).strip()): label for label in set(np.asarray(y).tolist())}
    return np.array([given.get(label, label) for label in classes])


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
    seed = TopLevel(seed=seed).seed
    optimizer = optimizer.seeded(seed) if isinstance(optimizer, Custom) else optimizer
    known = isinstance(objective, DataLoss) or hasattr(type(objective), "loss")
    if not (known and needs_data(type(objective))):
        raise GdexpError(f"{objective!r} is no loss over rows. Pass one such as gdexp.Logistic().")
    settings = Dataset(
        intercept=intercept, degree=degree, standardize=standardize, test_fraction=test_fraction
    )
    with explaining_memory(), one_blas_thread():
        target = held(y, "y")
        data = from_arrays(held(X, "X"), target, settings, objective)
        problem = pose(objective, data.design)
        iterative = not isinstance(optimizer, Analytic)
        outcome, notices = assess(problem, data, optimizer, seed, iterative)
    _warn(notices, "Left out", depth=3)  # θ or the rows are not what the caller passed in.
    classes = data.recipe.classes
    return Result(
        str(outcome.status),
        outcome.reason,
        int(outcome.metrics["iterations"]),
        data.recipe.names,
        outcome.theta,
        outcome.optimum,
        outcome.metrics,
        outcome.curve,
        notices,
        _as_given(classes, target.columns[0]) if classes else None,
        data.recipe,
    )
