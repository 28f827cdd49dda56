"""J as the sum of a smooth problem and a user's penalty."""

import math

import numpy as np

from gdexp.engine.arrays import Array, Mask
from gdexp.engine.coordinates import Coordinates
from gdexp.engine.models import Linear, Model
from gdexp.engine.problem import Curvature, Evaluation
from gdexp.engine.rows import Rows
from gdexp.engine.users_penalty import SET_ROUNDING, L2AndUsers, Penalized, UsersPenalty
from gdexp.reference.budget import MOST_EFFORT, Budget
from gdexp.reference.composite.checks import check_prox, trials
from gdexp.reference.composite.optimum import OUT_OF_BUDGET, Parts, Smooth, search, typical_entry
from gdexp.reference.functions.problem import BEING_SEARCHED, FunctionProblem, Minima
from gdexp.reference.functions.users import INTERPRETER_COST
from gdexp.reference.linear import LinearProblem, Reference
from gdexp.reference.local.curvature import first_step
from gdexp.reference.local.surface import measured_rounding
from gdexp.timing import once


def composite_problem(smooth: Smooth, users: UsersPenalty) -> "CompositeProblem":
    """Check the prox at the sizes and steps that a run will meet, and join the two parts."""
    start = users.projected(smooth.default_start)
    step = first_step(smooth, start)
    size = typical_entry(start, step * np.nan_to_num(smooth.gradients(start[None])[0]))
    parts = Parts(smooth, users, trials(users, start, size, step))
    for trial in parts.trials:
        check_prox(users, trial)
    return CompositeProblem(parts)


class CompositeProblem(FunctionProblem):
    """The smooth problem gives the gradients and the curvature, and this adds the penalty.

    Even a convex J may have many minimizers, so it does not declare a convex loss. A run that ends
    away from θ* is then examined, and may be found to be as low.
    """

    needs_prox = True

    def __init__(self, parts: Parts, effort: float = 1.0, withdrawn: str = "") -> None:
        """`effort` multiplies the budget of the search for θ*."""
        self._parts, self.smooth, self.users = parts, parts.smooth, parts.users
        smooth = parts.smooth
        super().__init__(self.users.projected(smooth.default_start), withdrawn)
        self.design, self.count, self.summed = smooth.design, smooth.count, smooth.summed
        self.interpreted, self.bounded_gradient = smooth.interpreted, smooth.bounded_gradient
        self.curvature_is_bound = smooth.curvature_is_bound
        self.gap_cost = smooth.gap_cost + INTERPRETER_COST
        self._budget = Budget(self.gap_cost, effort)

    # The optimum.

    def find_minima(self) -> Minima:
        return search(self.without_optimum(BEING_SEARCHED), self._parts, self._budget)

    def without_optimum(self, reason: str) -> "CompositeProblem":
        return CompositeProblem(self._parts, withdrawn=reason)

    def searched_harder(self, work: float) -> "CompositeProblem | None":
        if not (self.why_unknown == OUT_OF_BUDGET and self._budget.should_grow_to(work)):
            return None
        return self.remembered(
            "searched harder", lambda: CompositeProblem(self._parts, MOST_EFFORT)
        )

    @property
    def reference(self) -> Reference | None:
        if self.optimum is None:
            return None
        theta, error = self.reported(self.optimum), self.minima.error
        if error is None:
            return Reference(theta, self.optimal_loss, "This is the lowest of the listed minima")
        account = "There is no closed form: this is the optimum as a subgradient certifies it"
        return Reference(theta, self.optimal_loss, account, error)

    # J and its penalty.

    @property
    def mean_penalty(self) -> tuple[float, float]:
        return self.smooth.mean_penalty

    def model(self, by_rows: bool) -> Model:
        if not isinstance(model := self.smooth.model(by_rows), Linear):
            return Penalized(model, self.users)
        model.penalty = L2AndUsers(model.penalty, self.users)
        return model

    def gap(self, thetas: Array) -> Array:
        penalties = [self.users.value(theta) for theta in thetas]
        return np.asarray(self.smooth.gap(thetas) + penalties - self.optimal_loss)

    def evaluate(self, theta: Array) -> Evaluation:
        smooth, own = self.smooth.evaluate(theta), self.coordinates.from_user(theta)
        value = self.users.value(own)
        rounding = smooth.rounding + measured_rounding(self.users.value, own, value)
        return Evaluation(smooth.loss + value, rounding)

    @once
    def loss_rounding(self) -> float:
        """A gap is a plain difference here, and θ may lie outside its set by rounding."""
        if self.optimum is None:
            return 0.0
        slope = float(np.linalg.norm(self.gradients(self.optimum[None])))
        outside = SET_ROUNDING * slope * float(np.linalg.norm(self.optimum))
        return self.evaluate(self.reported(self.optimum)).rounding + outside

    def shortest_subgradients(self, thetas: Array) -> Array:
        """The gradient mapping: the proximal gradient step at η = 1/L, divided by η."""
        lr = 1 / self.curvature(self.default_start).largest
        moved = [self.users.prox(theta, lr) for theta in thetas - lr * self.gradients(thetas)]
        return np.asarray((thetas - moved) / lr)

    def projected(self, theta: Array) -> Array:
        return self.users.projected(theta)

    def is_feasible(self, thetas: Array) -> Mask:
        return np.array([math.isfinite(self.users.value(theta)) for theta in thetas])

    def random_start(self, random: np.random.Generator) -> Array:
        return self.projected(self.smooth.random_start(random))

    def typical_change(self, start: Array) -> float:
        """Around the start, J itself may be infinite in every direction."""
        return max(self.smooth.typical_change(start), abs(self.users.value(start)))

    @property
    def loss_to_explain(self) -> float | None:
        """A set may hold θ far from the constant model, and J then varies that much more."""
        smooth, constant = self.smooth.loss_to_explain, self.constant_loss
        if not smooth or constant is None or self.optimum is None:
            return smooth
        return max(smooth, abs(self.optimal_loss - constant))

    def reported(self, theta: Array) -> Array:
        return super().reported(theta) + 0.0  # A prox that multiplies by 0 leaves some −0.

    def reported_optimum(self, theta: Array) -> Array:
        return self.reported(self.nearest_optimum(theta))

    def fit_metrics(self, theta: Array, loss: float, scores: Array | None) -> dict[str, float]:
        nonzero = int(np.count_nonzero(theta[self.coordinates.first_feature :]))
        return self.smooth.fit_metrics(theta, loss, scores) | {"n_nonzero": nonzero}

    def row_cost(self, by_rows: bool) -> float:
        prox = INTERPRETER_COST / (1 if by_rows else self.count or 1)
        return self.smooth.row_cost(by_rows) + prox

    @property
    def notices(self) -> list[str]:
        """Dependent columns get no notice, since the penalty may make θ unique."""
        return list(self.smooth.objective.notices) if isinstance(self.smooth, LinearProblem) else []

    # Curvature is that of the smooth part.

    def curvature(self, start: Array) -> Curvature:
        return self.smooth.curvature(start) if self.curvature_is_bound else super().curvature(start)

    def optimum_curvature(self, start: Array) -> Curvature:
        return Curvature(self.curvature(start).largest)

    def row_curvature(self, start: Array) -> float:
        return max(self.smooth.row_curvature(start), self.curvature(start).largest)

    def hessian(self, theta: Array) -> Array:
        return self.smooth.hessian(theta)

    # The penalty changes none of the rest.

    @property
    def coordinates(self) -> Coordinates:
        return self.smooth.coordinates

    @property
    def whitened_basis(self) -> Array | None:
        return self.smooth.whitened_basis

    @property
    def data_condition(self) -> float:
        return self.smooth.data_condition

    @property
    def constant_loss(self) -> float | None:
        return self.smooth.constant_loss

    @property
    def theta_rounding(self) -> float:
        return self.smooth.theta_rounding

    @property
    def least_length(self) -> float:
        return self.smooth.least_length

    def held_out_metrics(
        self, theta: Array, x: Rows, y: Array, sample_weights: Array | None = None
    ) -> dict[str, float]:
        return self.smooth.held_out_metrics(theta, x, y, sample_weights)
