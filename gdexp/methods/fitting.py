"""A plug-in with `fit(X, y, budget)`, which is run afresh with growing budgets.

Each budget that gives a new θ is one update. The budgets depend on those θ alone, never on time.
"""

import math
import warnings
from collections.abc import Callable
from copy import deepcopy
from inspect import signature
from typing import Any

import numpy as np

from gdexp.engine.arrays import Array, copy
from gdexp.engine.loop import Caps
from gdexp.engine.objective import Objective
from gdexp.engine.rows import is_sparse
from gdexp.errors import Unsuited
from gdexp.methods.outside import Outside, offered_theta
from gdexp.timing import Stopwatch

FACTS = "intercept", "l2", "l1", "weights"  # A `fit` gets those of these that it names.
NEEDS_ROWS = (
    "{}.fit needs X and y, and this objective has no rows. Choose a loss over a dataset, or give "
    "the class solve(self, theta, objective) instead."
)
DEFAULT_BUDGET = 1000  # the default cap. Libraries' own caps are rarely higher.
# A level's time is overstated by at most this factor. A finer one would take more runs.
_GROWTH = 1.25
# After the same θ again the budget doubles. A solver that ignores so many doublings has ended.
_DOUBLINGS = 4


class Fitting(Outside):
    is_counted = False
    is_proximal = True  # It has no `objective.prox` to call.
    may_have_stopped = True  # Each θ is scored before a larger budget is spent.

    def __init__(self, method: Any, objective: Objective, caps: Callable[[], Caps]) -> None:
        super().__init__(method, caps)
        self._name, problem = type(method).__name__, objective.problem
        if not (design := problem.design):
            raise Unsuited(NEEDS_ROWS.format(self._name))
        (l2, l1), weights = problem.mean_penalty, design.weights.times(np.ones(design.count))
        facts = zip(FACTS, (design.intercept, l2, l1, weights), strict=True)
        named = list(signature(method.fit).parameters)[3:]
        self._data, self._facts = design.matrix, {k: v for k, v in facts if k in named}
        parts = {"l2": l2, "l1": l1, "weights": design.weights.differ}
        self.unread = [name for name, matters in parts.items() if matters and name not in named]
        self._budgets = [0]  # of each update so far
        self._budget = self._repeats = objective.work = 0

    def step(self, theta: Array, objective: Objective) -> None:
        cap = self.caps().steps or 0
        grown = math.floor(self._budget * (2 if self._repeats else _GROWTH))
        self._budget = min(max(grown, self._budget + 1), cap)
        fitted, seconds = self._fit(objective)
        self.refused = bool((fitted == theta).all())
        self._repeats = self._repeats + 1 if self.refused else 0
        if not self.refused:
            self._budgets.append(self._budget)
            self.seconds[objective.iterations + 1] = seconds
        # A solver that has not left the start may need a larger budget to do anything.
        if self._repeats >= _DOUBLINGS and (objective.iterations or self._budget == cap):
            self.end("own rule")
        elif self._budget == cap:
            self.end("cap")
        copy(theta, fitted)

    def _fit(self, objective: Objective) -> tuple[Array, float]:
        """One run, on copies that it may change."""
        method, (X, y), facts = deepcopy((self.users_method, self._data, self._facts))
        if is_sparse(X) and max(X.nnz, *X.shape) < 2**31:  # Many libraries take no wider indices.
            X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
        # Most solvers warn when they are cut short, which here is done on purpose.
        with warnings.catch_warnings(action="ignore"), Stopwatch() as watch:
            answer = method.fit(X, y, self._budget, **facts)
        theta = offered_theta(answer, objective.size, f"{self._name}.fit returned")
        if np.isfinite(theta).all() and not objective.problem.is_feasible(theta[None])[0]:
            raise Unsuited(
                f"{self._name}.fit returned a θ outside the objective's bounds. Give the solver "
                "the same bounds, or use optimizer=fista."
            )
        return theta, watch.seconds

    def iterations(self, updates: Any) -> Any:
        return np.array(self._budgets)[updates]
