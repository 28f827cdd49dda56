"""One fit on arrays. It writes nothing, and needs neither Hydra nor MLflow."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gdexp.commands.backdrop import backdrop_of
from gdexp.commands.result import Result, warn
from gdexp.config.run import Report, TopLevel
from gdexp.data.datasets import Dataset, OwnTable
from gdexp.data.in_memory import as_table, as_weights
from gdexp.data.prepare import Prepared, from_arrays
from gdexp.engine.arrays import Array
from gdexp.engine.objective import Objective
from gdexp.engine.problem import Problem
from gdexp.engine.threads import one_blas_thread
from gdexp.errors import GdexpError, explaining_memory
from gdexp.methods.base import Iterative, Optimizer
from gdexp.methods.batch import Batch
from gdexp.methods.custom import FORMS, Custom
from gdexp.objectives.base import needs_data
from gdexp.objectives.custom.loss import CustomLoss, is_users_row_loss
from gdexp.objectives.least_squares import LeastSquares
from gdexp.objectives.row_loss import RowLoss
from gdexp.redaction import on_screen
from gdexp.reference.problems import make_problem
from gdexp.runner.assess import solve_and_assess
from gdexp.runner.validate import DOUBT
from gdexp.solver.intervals import from_python
from gdexp.solver.users_metrics import NO_METRICS, last_values, users_curves


class _Steps(Protocol):
    def step(self, theta: Array, objective: Objective) -> Array: ...


class _Solves(Protocol):
    def solve(self, theta: Array, objective: Any, /) -> Any: ...


class _Fits(Protocol):
    @property
    def fit(self) -> Callable[..., Any]: ...


UserOptimizer = _Steps | _Solves | _Fits


class UserRowLoss(Protocol):
    def value(self, score: float, y: float, /) -> float: ...
    def derivative(self, score: float, y: float, /) -> float: ...


class UserLoss(Protocol):
    def loss(self, theta: Array, X: Array, y: Array, /) -> float: ...
    def gradient(self, theta: Array, X: Array, y: Array, /) -> Array: ...


def _as_given(classes: list[str], y: Any) -> NDArray[Any]:
    """The caller's own label for each class, which a recipe keeps only as text."""
    given = np.asarray(y)
    if given.dtype.kind in "fiu":
        return np.array(list(map(float, classes))).astype(given.dtype)
    from gdexp.tables.columns import spelling

    spelled = {spelling(str(label).strip()): label for label in set(given.tolist())}
    return np.array([spelled.get(label, label) for label in classes])


def ready(optimizer: Optimizer | UserOptimizer, seed: int) -> Optimizer:
    if not isinstance(optimizer, Optimizer):
        if isinstance(optimizer, type) or not any(hasattr(optimizer, form) for form in FORMS):
            raise GdexpError(f"{optimizer!r} is no optimizer. Pass one such as gdexp.SGD().")
        optimizer = Custom(method=optimizer)
    seed = TopLevel(seed=seed).seed
    return optimizer.seeded(seed) if isinstance(optimizer, Custom) else optimizer


def result_of(
    problem: Problem,
    data: Prepared | None,
    optimizer: Optimizer,
    seed: int,
    accuracy: float | None,
    tune: Mapping[str, Any] | None,
    y: Any = None,
    objective: Any = None,
) -> Result:
    outcome, notices = solve_and_assess(
        problem,
        data,
        objective,
        optimizer,
        seed=seed,
        accuracy=Report(accuracy=accuracy).accuracy,
        intervals=from_python(optimizer, tune or {}),
        curvature=isinstance(optimizer, Iterative),
    )
    own, doubts = users_curves(outcome, optimizer, objective, outcome.curve["step"])
    warn(doubts := [on_screen(doubt) for doubt in doubts], NO_METRICS, depth=4)
    classes = data and data.recipe.classes
    return Result(
        status=str(outcome.status),
        reason=outcome.reason,
        advice=outcome.advice,
        iterations=int(outcome.metrics["iterations"]),
        theta=outcome.theta,
        optimum=outcome.optimum,
        metrics=outcome.metrics | last_values(own),
        curve=outcome.curve | own,
        notices=notices + doubts,
        classes=_as_given(classes, y) if classes else None,
        recipe=data.recipe if data else None,
        variables=[] if data else problem.variables,
        method=optimizer.class_name,
        standardized=bool(data and data.design.standardize),
        trials=outcome.trials,
        backdrop=backdrop_of(problem, data, outcome.theta.size),
    )


def fit(
    X: Any,
    y: ArrayLike,
    optimizer: Optimizer | UserOptimizer = Batch(),  # noqa: B008  Settings are frozen.
    objective: RowLoss | UserRowLoss | UserLoss = LeastSquares(),  # noqa: B008
    *,
    sample_weight: ArrayLike | str | None = None,
    class_weight: Literal["balanced"] | None = Dataset.class_weight,
    intercept: bool = Dataset.intercept,
    degree: int = Dataset.degree,
    interactions: bool = Dataset.interactions,
    standardize: bool = Dataset.standardize,
    positive: object = None,
    test_fraction: float = Dataset.test_fraction,
    folds: int | None = Dataset.folds,
    test_seed: int = Dataset.seed,
    stratify: bool = Dataset.stratify,
    cross_categories: bool = OwnTable.cross_categories,
    drop_counters: bool = OwnTable.drop_counters,
    drop_sums: bool = OwnTable.drop_sums,
    seed: int = TopLevel.seed,
    accuracy: float | None = Report.accuracy,
    tune: Mapping[str, Any] | None = None,
) -> Result:
    """Fit θ to the rows of X, which may be an array, a SciPy sparse matrix or a DataFrame.

    `sample_weight` has a weight for each row, or names the column of a DataFrame that has them.
    `folds` cross-validates too, and adds `cv_loss` and `cv_rmse` or `cv_accuracy` to the metrics.
    `tune` names keys of the optimizer to search, as in `{"beta": (0, 0.999)}`.

    >>> fit([1, 2, 3, 4, 5], [3, 5, 8, 9, 12], Analytic()).theta
    array([0.8, 2.2])
    """
    optimizer = ready(optimizer, seed)
    if isinstance(objective, type):
        raise GdexpError(f"{objective.__name__} is a class. Pass {objective.__name__}().")
    if is_users_row_loss(type(objective)):
        objective = CustomLoss(loss=objective)
    known = isinstance(objective, RowLoss) or hasattr(type(objective), "loss")
    if not (known and needs_data(type(objective))):
        raise GdexpError(f"{objective!r} is no loss over rows. Pass one such as gdexp.Logistic().")
    settings = OwnTable(
        intercept=intercept,
        degree=degree,
        interactions=interactions,
        standardize=standardize,
        test_fraction=test_fraction,
        folds=folds,
        seed=test_seed,
        stratify=stratify,
        cross_categories=cross_categories,
        drop_counters=drop_counters,
        drop_sums=drop_sums,
        class_weight=class_weight,
    )
    with explaining_memory(), one_blas_thread():
        target = as_table(y, "y")
        data = from_arrays(
            as_table(X, "X"),
            target,
            settings,
            objective,
            None if positive is None else str(positive),
            as_weights(sample_weight),
        )
        problem = make_problem(objective, data.design)
        result = result_of(
            problem, data, optimizer, seed, accuracy, tune, target.columns[0], objective
        )
    warn(result.notices, "Left out", depth=3)  # θ or the rows are not what the caller passed in.
    warn(result.notices, DOUBT, depth=3)
    return result
