"""What all linear models share: rows, a penalty and a bound on the curvature."""

import math
from abc import abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gdexp.engine.arrays import EPS, Array, Mask
from gdexp.engine.coordinates import Coordinates
from gdexp.engine.design import Design
from gdexp.engine.loss import ROW_COST, Loss
from gdexp.engine.matrices import Dense, Matrix, Sparse, matrix
from gdexp.engine.models import Linear, Model
from gdexp.engine.passes import LinearInPasses, Passes, Wanted
from gdexp.engine.penalties import Penalty, penalty_of
from gdexp.engine.problem import Curvature, Evaluation, Problem
from gdexp.engine.rows import Rows, cells, row_squares, transposed
from gdexp.objectives.row_loss import RowLoss
from gdexp.reference.constant import Constant, best_constant
from gdexp.reference.evaluation import evaluate
from gdexp.reference.hessian_bound import HessianBound
from gdexp.reference.scores import of_other_rows, of_training_rows
from gdexp.reference.whitening import whitening_basis
from gdexp.text import number
from gdexp.timing import once

NEGLIGIBLE = 1e-6  # of the best constant model's loss. A θ* that explains less is as good as 0.
# Of equal columns, l1 leaves some with a coefficient that is only the rounding of the others.
_DUST = 1e-12
_SUM_ROUNDING = 64 * EPS  # of a long sum, such as a score


class Reference(NamedTuple):
    """θ* in the user's units, J* in the optimizer's, and how they are known."""

    theta: Array
    loss: float
    account: str
    error: float = 0.0  # how far above the true J* `loss` may be


class LinearProblem(Problem):
    """A loss of θᵀx over rows, plus a penalty and bounds on all of θ but the intercept."""

    design: Design

    def __init__(self, design: Design, objective: RowLoss) -> None:
        super().__init__()
        self.design, self._as_given = design, objective
        self.objective = objective = objective.for_targets(design.y, design.weights)
        own, coefficients = design.coordinates, design.size - design.intercept
        self.row_loss = objective.in_units(own.y_scale).for_engine(design.classes)
        self.outputs, self.width, self.count = self.row_loss.outputs(), design.size, design.count
        self.size, self.summed = self.outputs * self.width, objective.reduction == "sum"
        # J is this times the sum of the rows' weighted losses, and the weights have a mean of 1.
        self.per_row = (design.total_weight if self.summed else 1.0) / design.count
        self.loss_scale = own.y_scale**2

        # l2 and l1 apply in the optimizer's coordinates, and the bounds in the user's.
        self._to_user = own.y_scale / np.r_[np.ones(own.first_feature), own.scale]
        is_penalized = (np.arange(self.width) >= own.first_feature).astype(float)
        lower, upper = objective.bounds(coefficients)
        self._bounds = (
            np.r_[[-np.inf] * own.first_feature, lower],
            np.r_[[np.inf] * own.first_feature, upper],
        )
        terms = objective.l2 * is_penalized, objective.l1 * is_penalized
        self.penalty = penalty_of(*terms, *(bound / self._to_user for bound in self._bounds))

        self.needs_prox = not self.penalty.is_smooth
        self.quadratic = objective.is_squared_error and not self.needs_prox
        self.has_smooth_convex_loss = objective.is_convex and objective.is_smooth
        self.curvature_is_bound = math.isfinite(self.row_loss.max_curvature)
        self.bounded_gradient = objective.has_bounded_derivative and not objective.l2
        self.escape_cause = objective.escape_cause

    @property
    @abstractmethod
    def reference(self) -> Reference | None: ...

    @property
    def optimal_loss(self) -> float:
        return self.reference.loss if self.reference else 0.0

    @once
    def coordinates(self) -> Coordinates:
        return replace(self.design.coordinates, outputs=self.outputs)

    @cached_property
    def _every_penalty(self) -> Penalty:
        """The penalty with a column for each entry of θ, whichever output it belongs to."""
        return self.penalty.of_columns(np.tile(np.arange(self.width), self.outputs))

    @cached_property
    def _users_penalty(self) -> Penalty:
        penalty = self.penalty.rescaled(self._to_user, self.loss_scale)
        penalty.lower_bounds, penalty.upper_bounds = self._bounds  # exactly as they were typed
        return penalty

    @cached_property
    def _users_loss(self) -> Loss:
        """The loss for targets in the user's units."""
        return self.objective.for_engine(self.design.classes)

    def evaluate(self, theta: Array) -> Evaluation:
        return evaluate(self.design, self._users_loss, self.per_row, self._users_penalty, theta)

    @property
    def mean_penalty(self) -> tuple[float, float]:
        rows = self.design.total_weight if self.summed else 1.0
        return self.objective.l2 / rows, self.objective.l1 / rows

    def projected(self, theta: Array) -> Array:
        return self._every_penalty.projected(theta)

    def is_feasible(self, thetas: Array) -> Mask:
        if not self.penalty.is_bounded.any():
            return super().is_feasible(thetas)
        return self._every_penalty.allows(thetas)

    def without_dust(self, theta: Array) -> Array:
        """θ with a true 0 for each coefficient that l1 or a bound holds there, but for rounding."""
        if not self.needs_prox:
            return theta
        own, sizes = self.design.coordinates, np.abs(theta.reshape(self.outputs, self.width))
        spread = (sizes[:, own.first_feature :] @ (self.design.moments[1] / own.scale)).sum()
        zeros = np.zeros(self.width)
        is_held = ~self.penalty.is_free(zeros) & (self.penalty.projected(zeros) == 0)
        # An empty column has no part in the scores, but its coefficient still counts in a penalty.
        parts = sizes * np.where(self._column_sizes > 0, self._column_sizes, 1.0)
        dust = (parts < _DUST * spread) & is_held
        return np.where(dust.ravel(), 0.0, theta)

    def reported(self, theta: Array) -> Array:
        users = super().reported(self.without_dust(theta)).reshape(self.outputs, self.width)
        return self._users_penalty.projected(users).ravel()

    def reported_optimum(self, theta: Array) -> Array:
        assert self.reference
        return self.reference.theta

    @once
    def constant(self) -> Constant:
        """The best constant model, for the targets that the optimizer sees."""
        y = self.design.coordinates.targets(self.design.y)
        return best_constant(self.row_loss, self.objective.link, y, self.design.weights)

    @once
    def constant_loss(self) -> float:
        is_perfect = self.objective.is_zero_at_best and not np.ptp(self.design.y)
        return 0.0 if is_perfect else self.per_row * self.count * self.constant.loss

    @once
    def loss_to_explain(self) -> float:
        """The constant model's loss, unless an added constant or an outlier makes up most of it."""
        objective = self.objective
        if not np.ptp(self.design.y):
            return 0.0
        if objective.is_zero_at_best and not objective.resists_outliers:
            return self.constant_loss
        # This would be the constant model's loss if each row's were a parabola with a minimum of 0.
        squares = self.design.weights.mean(self.constant.slopes**2)
        by_slopes = self.per_row * self.count * squares / (2 * self._curvature_at_constant)
        lowest = self.lowest_known
        found = max(by_slopes, self.constant_loss - lowest[1] if lowest else 0.0)
        return min(found, self.constant_loss) if objective.is_zero_at_best else found

    @once
    def _curvature_at_constant(self) -> float:
        """The rows' mean second derivative, or for a straight loss how quickly its slope turns."""
        y, weights = self.design.coordinates.targets(self.design.y), self.design.weights
        scores, slopes = np.tile(self.constant.scores, (self.count, 1)), self.constant.slopes
        if self.has_smooth_convex_loss and (
            mean := weights.mean(self.row_loss.hessians(scores, slopes, y).own)
        ):
            return abs(mean)
        spread = weights.median_deviation(y) or 1.0
        return weights.mean(np.abs(slopes)) / spread or 1.0

    @property
    def typical_curvature(self) -> float:
        """The bound on a row's second derivative, or without one its mean at the constant model."""
        return (
            self.row_loss.max_curvature if self.curvature_is_bound else self._curvature_at_constant
        )

    @property
    def _hessian_scale(self) -> float:
        """J's Hessian is at most this times XᵀWX, plus l2. Without a bound, it is about that."""
        return self.per_row * self.typical_curvature

    @once
    def _column_sizes(self) -> Array:
        """The root mean square of each column, as the optimizer sees it."""
        (mean, deviation), own = self.design.moments, self.design.coordinates
        return np.append(
            np.ones(own.first_feature), np.hypot(mean - own.center, deviation) / own.scale
        )

    @once
    def theta_rounding(self) -> float:
        """The change of θ that moves a typical row's score by the rounding of its target."""
        standard, own = self.design.standard, self.design.coordinates
        target = np.hypot(standard.y_center - own.y_center, standard.y_scale) / own.y_scale
        return _SUM_ROUNDING * float(target / np.linalg.norm(self._column_sizes))

    @once
    def least_length(self) -> float:
        """A change of θ this long hardly shows in the loss."""
        spread = np.sqrt(2 * NEGLIGIBLE * self.loss_to_explain / (self._hessian_scale * self.count))
        return float(spread / np.linalg.norm(self._column_sizes))

    @once
    def loss_rounding(self) -> float:
        return (
            self.per_row * _SUM_ROUNDING**2 * float(self.design.y @ self.design.y) / self.loss_scale
        )

    @once
    def hessian_bound(self) -> HessianBound:
        return HessianBound(self.design, self._hessian_scale, self.penalty.l2)

    def curvature(self, start: Array) -> Curvature:
        return self.hessian_bound.spectrum

    @once
    def whitened_basis(self) -> Array | None:
        return whitening_basis(self.design) if self.outputs == 1 else None

    @property
    def data_condition(self) -> float:
        return self.hessian_bound.spectrum.condition

    @once
    def rank(self) -> int | None:
        """The rank of the design with its l2 penalty, or None where that would take too long."""
        if self.objective.l2:
            return self.width
        bound = self.hessian_bound
        return len(bound.factor.root) if bound.can_factor else None

    def identifiable(self, step: Array) -> Array:
        """The part of a change in θ that changes the loss."""
        steps = step.reshape(self.outputs, self.width)
        if self.outputs > 1:  # Adding one vector to every class's θ changes no probability.
            is_free = (self.penalty.l2 == 0) & (self.penalty.l1 == 0) & ~self.penalty.is_bounded
            steps = steps - steps.mean(axis=0) * is_free
        if self.needs_prox or self.rank in (self.width, None):
            return steps.ravel()
        return self.hessian_bound.without_null_part(steps).ravel()

    def from_optimum(self, theta: Array) -> Array:
        return self.identifiable(super().from_optimum(theta))

    @once
    def _inverse_frequencies(self) -> Array:
        stored = np.bincount(self.design.matrix[0].indices, minlength=self.width)
        return np.asarray(self.count / np.where(stored, stored, np.inf))

    @property
    def default_start(self) -> Array:
        """On z-scores, a fit of a quantity starts from the best constant model, and else at 0.

        A target that has been centred is there already. Another may be far from 0.
        """
        design, start = self.design, np.zeros(self.size)
        is_ready = self.objective.classifies or self.objective.scales_with_target
        if design.standardize and design.intercept and not is_ready:
            start[0] = self.constant.scores[0]
        return self.projected(start)

    def penalizes_an_empty_column(self, theta: Array) -> bool:
        if not (self.design.sparse and (self.objective.l1 or self.objective.l2)):
            return False
        is_empty = np.tile(self._inverse_frequencies == 0, self.outputs)
        return bool((theta != self.projected(np.zeros(self.size)))[is_empty].any())

    def random_start(self, random: np.random.Generator) -> Array:
        """Sparse steps never visit an empty column, so that starts at 0."""
        used = np.tile(self._inverse_frequencies > 0, self.outputs) if self.design.sparse else 1
        return self.projected(super().random_start(random) * used)

    @property
    def _l2_of_a_row(self) -> float:
        """The most curvature that l2 adds to a sampled step, which is in the rarest column."""
        return self.objective.l2 * float(
            self._inverse_frequencies.max() if self.design.sparse else 1
        )

    @once
    def _steepest_row(self) -> float:
        longest = float(self.design.weights.times(row_squares(self.design.matrix[0])).max())
        return self._hessian_scale * self.count * longest + self._l2_of_a_row

    def row_curvature(self, start: Array) -> float:
        return self._steepest_row

    @once
    def _columns(self) -> tuple[Matrix, Array]:
        columns = transposed(self.design.matrix[0])
        squares = row_squares(columns, self.design.weights)
        return matrix(columns), self._hessian_scale * squares + self.penalty.l2

    def columns(self, start: Array) -> tuple[Matrix, Array]:
        return self._columns

    def model(self, by_rows: bool) -> Model:
        model = self._model_of_rows()
        return (
            LinearInPasses(model, self._passes)
            if self.takes_large_passes and not by_rows
            else model
        )

    @once
    def _passes(self) -> Passes:
        return Passes(self._model_of_rows())

    def _model_of_rows(self) -> Linear:
        (rows, y), total = self.design.matrix, self.per_row * self.count
        x = (
            Sparse(rows, self._inverse_frequencies, self.outputs)
            if self.design.sparse
            else Dense(rows)
        )
        return Linear(self.row_loss, x, y, self.design.weights, self.penalty, total)

    def row_cost(self, by_rows: bool) -> float:
        return self.outputs * (cells(self.design.x) / self.count + ROW_COST)

    def gradients(self, thetas: Array) -> Array:
        if not self.takes_large_passes:
            return super().gradients(thetas)
        sums = self._passes.at_all(thetas, Wanted(loss=False, gradient=True))
        of_rows = np.array([found.gradient for found in sums])
        return np.asarray(self.per_row * of_rows + self._every_penalty.l2 * thetas)

    def shortest_subgradients(self, thetas: Array) -> Array:
        gradients = self.gradients(thetas)
        return gradients + self._every_penalty.balancing_slope(thetas, gradients)

    def fit_metrics(self, theta: Array, loss: float, scores: Array | None) -> dict[str, float]:
        return of_training_rows(self.design, self.objective, theta, scores)

    def held_out_metrics(
        self, theta: Array, x: Rows, y: Array, sample_weights: Array | None = None
    ) -> dict[str, float]:
        return of_other_rows(
            self.design, self.objective, self._users_loss, theta, x, y, sample_weights
        )

    @property
    def metrics(self) -> dict[str, float]:
        automatic = (
            key for key, value in self._as_given.in_force().items() if str(value) == "auto"
        )
        settled = {key: getattr(self.objective, key, None) for key in automatic}
        return {key: value for key, value in settled.items() if isinstance(value, float)}

    @property
    def notices(self) -> list[str]:
        notices = [f"objective.{key}=auto is {number(v)} here." for key, v in self.metrics.items()]
        notices += self.objective.notices
        if not (self.needs_prox or self.rank in (self.width, None)):
            notices.append(
                f"θ is not unique: dependent columns leave a rank of {self.rank:,} in "
                f"{self.width:,}. The loss and the fitted values are unique."
            )
        return notices
