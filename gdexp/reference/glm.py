"""Generalized linear models: any loss of a row, whose optimum has to be searched for."""

from dataclasses import replace

import numpy as np

from gdexp.engine.arrays import Array
from gdexp.engine.design import Design
from gdexp.engine.matrices import Matrix
from gdexp.engine.penalties import Penalty
from gdexp.engine.problem import Curvature
from gdexp.engine.products import weighted_gram
from gdexp.engine.rows import Rows, cells
from gdexp.objectives.row_loss import RowLoss
from gdexp.reference.budget import MOST_EFFORT, Budget
from gdexp.reference.divergences import Divergences
from gdexp.reference.functions.convexity import scan
from gdexp.reference.hessian_bound import LARGEST_SPECTRUM
from gdexp.reference.linear import NEGLIGIBLE, LinearProblem, Reference
from gdexp.reference.search.active_set import nonsmooth_optimum
from gdexp.reference.search.newton import smooth_optimum
from gdexp.reference.search.risk import Found, Point, Risk, pass_cost
from gdexp.reference.search.separation import a_rare_column_escapes, escapes_alone
from gdexp.reference.search.state import Search
from gdexp.reference.smoothness import Smoothness
from gdexp.timing import Stopwatch, once

_CERTAIN = 1e-9  # An optimum that may be further off, as a share of J's scale, counts as unknown.
_LOSS_COST = 40  # rough operations for one row's divergence
_MOST_TILT = 0.01  # of a gap, so that the rounding of the gradient at θ* cannot make one negative
_FLAT = 1e-6  # J is flat in a direction in which it has this share of its rows' curvature.


def _optimum(search: Search) -> Found:
    """Carry out the search that suits the penalty. An uncertain result gets an infinite error."""
    if not np.isfinite(search.start.loss):
        return Found(search.start, np.inf)
    found = (smooth_optimum if search.risk.penalty.is_smooth else nonsmooth_optimum)(search)
    is_certain = found.error <= _CERTAIN * search.scale(found.point)
    return found if is_certain else found._replace(error=np.inf)


class GLMProblem(LinearProblem):
    def __init__(
        self, design: Design, objective: RowLoss, effort: float = 1.0, withdrawn: str = ""
    ) -> None:
        """`effort` multiplies the budget of the search for θ*."""
        super().__init__(design, objective)
        self.gap_cost = self.outputs * (cells(design.x) + _LOSS_COST * self.count)
        self.withdrawn = withdrawn or (
            "the loss is not convex"
            if not self.objective.is_convex
            else "the loss has a kink" * (not self.objective.is_smooth)
        )
        self._budget = Budget(pass_cost(design.x, self.row_loss), effort)

    def without_optimum(self, reason: str) -> "GLMProblem":
        return type(self)(self.design, self._as_given, withdrawn=reason)

    def searched_harder(self, work: float) -> "GLMProblem | None":
        if not (self._is_unsettled and self._budget.is_spent and self._budget.should_grow_to(work)):
            return None
        return self.remembered(
            "searched harder", lambda: type(self)(self.design, self._as_given, MOST_EFFORT)
        )

    @property
    def _is_unsettled(self) -> bool:
        """Whether the search has found neither an optimum nor that there is none."""
        return not (self.withdrawn or self.has_no_minimum or self.optimum is not None)

    @property
    def why_unknown(self) -> str:
        if not self._is_unsettled:
            return self.withdrawn
        if self._budget.is_spent:
            return "the search for it ran out of its budget"
        return "rounding keeps the search for it from settling"

    # The search.

    def _risk_on(self, rows: Rows, y: Array, penalty: Penalty, budget: Budget) -> Risk:
        return Risk(rows, y, self.design.weights, self.row_loss, self.per_row, penalty, budget)

    @once
    def _risk(self) -> Risk:
        """J in the optimizer's coordinates, without a budget."""
        return self._risk_on(*self.design.matrix, self.penalty, Budget(np.inf))

    def _at(self, theta: Array) -> Point:
        return self._risk.at(theta.reshape(self.outputs, self.width))

    @once
    def _found(self) -> Found:
        """It is in the optimizer's coordinates, though a raw table may be solved on z-scores."""
        design = self.design
        if design.standardize or not design.intercept or self._is_centred_enough:
            return self._search(*design.matrix, self.penalty, 0.0)
        working = replace(design.standard, outputs=self.outputs, y_scale=1.0)
        rows, y = design.rows_in(working), working.targets(design.y)
        penalty = self.penalty.rescaled(np.r_[1.0, working.scale])
        point = (found := self._search(rows, y, penalty, working.y_center)).point
        theta = working.to_user(point.theta.ravel()).reshape(point.theta.shape)
        scores = point.scores + working.y_center
        return found._replace(
            point=point._replace(theta=self.penalty.projected(theta), scores=scores)
        )

    @property
    def _is_centred_enough(self) -> bool:
        """Newton's method minds only large offsets, so without them the table needs no copy."""
        standard = self.design.standard
        is_near = (np.abs(standard.center) <= standard.scale).all()
        return bool(is_near and abs(standard.y_center) <= standard.y_scale and not self.needs_prox)

    def _search(self, rows: Rows, y: Array, penalty: Penalty, y_shift: float) -> Found:
        """`y_shift` has been taken off the optimizer's targets."""
        constant = self.constant.scores - y_shift if self.design.intercept else None
        return _optimum(Search(self._risk_on(rows, y, penalty, self._budget), constant))

    @once
    def _intercept_escapes(self) -> bool:
        """Whether J falls for ever along an intercept, which no penalty or bound holds back."""
        if not self.design.intercept:
            return False
        y = self.design.y if self.outputs == 1 else np.unique(self.design.y)
        return escapes_alone(self.row_loss, np.ones(len(y)), y)

    @once
    def _a_column_escapes(self) -> bool:
        """This spares the search, which takes long to follow a wide θ on its way out."""
        design = self.design
        if not design.sparse or self.needs_prox or self.objective.l2:
            return False
        return a_rare_column_escapes(design.x, design.y, self.row_loss)

    @property
    def has_no_minimum(self) -> bool:
        if self._intercept_escapes:
            return True
        return not self.withdrawn and (self._a_column_escapes or self._found.escapes)

    @once
    def optimum(self) -> Array | None:
        if self.withdrawn or self.has_no_minimum or self._found.error == np.inf:
            return None
        return self.without_dust(self.identifiable(self._found.point.theta.ravel()))

    @once
    def lowest_known(self) -> tuple[Array, float] | None:
        """Where a loss is not convex, the search is repeated in any other basin in sight."""
        if self.objective.is_convex:
            return super().lowest_known
        ends = [self._found]
        for theta in scan(self, self._found.point.theta.ravel()).other_basins:
            search = Search(self._risk_on(*self.design.matrix, self.penalty, self._budget), None)
            search.start = self._at(self.projected(theta))
            ends.append(_optimum(search))
        minima = [end.point for end in ends if end.error < np.inf]
        lowest = min(minima, key=lambda point: point.loss, default=None)
        return None if lowest is None else (lowest.theta.ravel(), lowest.loss)

    @once
    def reference(self) -> Reference | None:
        if self.optimum is None:
            return None
        way = "a duality gap" if self.objective.l1 else "Newton's decrement"
        kind = "Sparse data has no exact solver" if self.quadratic else "There is no closed form"
        account = f"{kind}: this is the optimum as {way} certifies it"
        theta, found = self.reported(self.optimum), self._found
        if self.outputs > 1 and self.design.intercept:
            theta[:: self.width] -= theta[:: self.width].mean()
        return Reference(theta, found.point.loss, account, found.error)

    # Scoring.

    def gap(self, thetas: Array) -> Array:
        """Each term of J counts by how far it lies above its tangent at θ*, so nothing cancels."""
        if self.optimum is None:
            gaps = np.array([self._at(theta).loss for theta in thetas])
            return np.where(self.is_feasible(thetas), gaps, np.inf)
        errors, penalty = thetas - self.optimum, self._every_penalty
        gaps = self.per_row * self._divergences.at(errors) + errors**2 @ penalty.l2 / 2
        balancing_slope, tilt = self._tangent
        if self.needs_prox:
            growth = np.abs(thetas) - np.abs(self.optimum)
            gaps += (penalty.l1 * growth - balancing_slope * errors).sum(axis=1)
        # The tilt counts far from θ*. Next to it, it is no more than the doubt about θ*.
        gaps += np.clip(errors @ tilt, -_MOST_TILT * np.abs(gaps), _MOST_TILT * np.abs(gaps))
        return np.where(self.is_feasible(thetas), gaps, np.inf)

    @once
    def _tangent(self) -> tuple[Array, Array]:
        """At θ*: the slope of l1 and the bounds that balances the rest, and the tilt left over."""
        point = self._found.point
        gradient = self._risk.gradient(point)
        balancing_slope = self.penalty.balancing_slope(point.theta, gradient)
        return balancing_slope.ravel(), (gradient + balancing_slope).ravel()

    @once
    def _divergences(self) -> Divergences:
        point = self._found.point
        return Divergences(self.design, self.row_loss, point.scores, point.slopes, self.is_large)

    def distance(self, theta: Array, start: Array) -> float:
        """Where θ* may be one of many, and the others are unknown, the gap stands in for it."""
        is_unique = self.objective.l2 or not (self.needs_prox or self.rank is None)
        if is_unique and not self._is_flat_towards(theta):
            return super().distance(theta, start)
        initial = self.first_gap(start), self.first_gap(self.default_start)
        # Every run asks about its start, whose gap is known without a pass over the rows.
        gap = initial[0] if np.array_equal(theta, start) else self.gap(theta[None])[0]
        scale = max(*initial, NEGLIGIBLE * self.loss_to_explain, 1e-300)
        is_there = np.linalg.norm(self.from_optimum(theta)) <= self.theta_rounding
        return 0.0 if is_there else float(np.sqrt(max(gap, 0) / scale))

    def _is_flat_towards(self, theta: Array) -> bool:
        """Whether J hardly rises from θ* to θ, as can happen where a loss has straight parts."""
        curvatures = self._curvatures_at_optimum
        if self.outputs > 1 or curvatures.min() > _FLAT * curvatures.max():
            return False
        shifts = self._risk.times(self.from_optimum(theta)[None])
        rise = self.design.weights.mean(shifts**2) * max(curvatures.max(), self.typical_curvature)
        return bool(self.gap(theta[None])[0] < _FLAT * self.per_row * self.count * rise / 2)

    @once
    def _curvatures_at_optimum(self) -> Array:
        return self._risk.hessians(self._found.point).own

    # Curvature.

    def hessian(self, theta: Array) -> Array:
        return self._hessian(self._at(theta))

    def _hessian(self, point: Point) -> Array:
        x, outputs = self.design.matrix[0], range(self.outputs)
        hessians = self._risk.hessians(point)

        def block(curvatures: Array) -> Array:
            weighted = self.design.weights.times(curvatures)
            total = weighted_gram(x, np.maximum(weighted, 0))
            return (
                total - weighted_gram(x, np.maximum(-weighted, 0)) if weighted.min() < 0 else total
            )

        blocks = {(a, a): block(hessians.own[:, a]) for a in outputs}
        if (u := hessians.u) is not None:
            blocks |= {(a, b): -block(u[:, a] * u[:, b]) for a in outputs for b in range(a)}
        whole = np.block([[blocks[max(a, b), min(a, b)] for b in outputs] for a in outputs])
        return np.asarray(self.per_row * whole + np.diag(self._every_penalty.l2))

    def _smoothness(self, start: Array) -> Smoothness:
        with Stopwatch():  # No method is charged for the search that this relies on.
            return self.remembered(
                f"smoothness from {start.tobytes().hex()}",
                lambda: Smoothness(
                    self._risk, self._at(start), self._found.point, not self.objective.is_smooth
                ),
            )

    def curvature(self, start: Array) -> Curvature:
        if self.curvature_is_bound:
            return super().curvature(start)
        return Curvature(self._smoothness(start).largest)

    def row_curvature(self, start: Array) -> float:
        if self.curvature_is_bound:
            return super().row_curvature(start)
        of_row = self._smoothness(start).of_steepest_row + self._l2_of_a_row
        return max(of_row, self.curvature(start).largest)

    def columns(self, start: Array) -> tuple[Matrix, Array]:
        columns, bounds = super().columns(start)
        return columns, bounds if self.curvature_is_bound else self._smoothness(start).of_columns

    def optimum_curvature(self, start: Array) -> Curvature:
        return self._spectrum_at_optimum or Curvature(self.curvature(start).largest)

    @once
    def _spectrum_at_optimum(self) -> Curvature | None:
        if self.optimum is None or self.size > LARGEST_SPECTRUM // 2 or self.rank is None:
            return None
        flat = (self.width - self.rank) * self.outputs
        if self.outputs > 1:
            flat += int(self.design.intercept) if self.objective.l2 else self.rank
        hessian = self._hessian(self._found.point)
        return Curvature.of(hessian, flat) if hessian.any() else None
