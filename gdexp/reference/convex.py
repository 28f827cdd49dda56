"""Linear models without a closed form: classes, an l1 penalty, or sparse data."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from gdexp.engine.arrays import Array, blocks, frozen
from gdexp.engine.design import Design
from gdexp.engine.models import KernelLoss
from gdexp.engine.problem import Curvature
from gdexp.engine.products import multiplier, weighted_gram
from gdexp.engine.rows import Rows, cells, row_span
from gdexp.jit import compiled
from gdexp.objectives.base import RowLoss
from gdexp.reference.budget import Budget
from gdexp.reference.fit import Fit, Found, Point, pass_cost
from gdexp.reference.lasso import sparse_optimum
from gdexp.reference.linear import LARGEST_SPECTRUM, NEGLIGIBLE, LinearProblem, Reference
from gdexp.reference.newton import smooth_optimum
from gdexp.timing import once

_CERTAIN = 1e-9  # An optimum that may be further off, as a share of J at 0, counts as unknown.
_MOST_EFFORT = 10  # times the usual budget, which is about a minute for a small table
_OUT_OF_BUDGET = "the search for it ran out of its budget"
_UNSETTLED = "rounding keeps the search for it from settling"


def _add_rises(
    loss: KernelLoss, scores: Array, slopes: Array, y: Array, shifts: Array, room: Array, out: Array
) -> None:
    for k in range(len(out)):
        out[k] += loss.rises(scores, slopes, y, shifts[k], room)


class ConvexProblem(LinearProblem):
    def __init__(
        self, design: Design, objective: RowLoss, effort: float = 1.0, withdrawn: str = ""
    ) -> None:
        """`effort` multiplies the budget of the search for θ*."""
        super().__init__(design, objective)
        self.bounded_gradient = objective.classifies and not objective.l2
        self.scoring_cost = self.outputs * (cells(design.x) + 40 * self.count)
        self.withdrawn, self._effort = withdrawn, effort
        self._budget = Budget(pass_cost(design.x, self.row_loss), effort)

    def without_optimum(self, reason: str) -> "ConvexProblem":
        return ConvexProblem(self.design, self.objective, withdrawn=reason)

    def searched_harder(self, work: float) -> "ConvexProblem | None":
        if self.doubt != _OUT_OF_BUDGET or work <= self._budget.total:
            return None
        # Efforts go by powers of ten, so that runs of about the same size share one search.
        effort = min(
            self._effort * 10 ** np.ceil(np.log10(work / self._budget.total)), _MOST_EFFORT
        )
        if effort == self._effort:
            return None
        return self.remembered(
            f"effort {effort}", lambda: ConvexProblem(self.design, self.objective, effort)
        )

    @property
    def doubt(self) -> str:
        if self.withdrawn or self.unbounded or self.optimum is not None:
            return self.withdrawn
        return _OUT_OF_BUDGET if self._budget.is_spent else _UNSETTLED

    def _fit_on(self, rows: Rows, y: Array, scale: Array | float, budget: Budget) -> Fit:
        """For columns that are the optimizer's, divided by `scale`."""
        return Fit(rows, y, self.row_loss, self.weight, self.l2 / scale**2, self.l1 / scale, budget)

    @once
    def _fit(self) -> Fit:
        """For scoring, which has no budget."""
        return self._fit_on(*self.design.matrix, 1.0, Budget(np.inf))

    @once
    def _found(self) -> Found:
        """In the optimizer's coordinates, though a raw table is centred to solve it."""
        design, solve = self.design, sparse_optimum if self.nonsmooth else smooth_optimum
        if design.standardize or not design.intercept:
            found = solve(fit := self._fit_on(*design.matrix, 1.0, self._budget))
        else:
            working = replace(design.standard, outputs=self.outputs, y_scale=1.0)
            rows, y = design.rows_in(working), working.targets(design.y)
            fit = self._fit_on(rows, y, np.r_[1.0, working.scale], self._budget)
            point = (found := solve(fit)).point
            theta = working.to_user(point.theta.ravel()).reshape(point.theta.shape)
            found = found._replace(
                point=point._replace(theta=theta, scores=point.scores + working.y_center)
            )
        sure = found.error <= _CERTAIN * fit.origin().loss
        return found if sure else found._replace(error=np.inf)

    @property
    def unbounded(self) -> bool:
        """With a penalty, only the intercept of a class without rows can run away."""
        y, classes = self.design.y, self.design.classes
        absent = classes and not np.bincount(y.astype(int), None, classes).all()
        return bool(absent and self.design.intercept) or (
            not self.withdrawn and self._found.escapes
        )

    @once
    def optimum(self) -> Array | None:
        if self.withdrawn or self.unbounded or self._found.error == np.inf:
            return None
        return self.without_dust(self.identifiable(self._found.point.theta.ravel()))

    @once
    def reference(self) -> Reference | None:
        if self.optimum is None:
            return None
        way = "a duality gap" if self.nonsmooth else "Newton's decrement"
        kind = "Sparse data has no exact solver" if self.quadratic else "There is no closed form"
        account = f"{kind}: this is the optimum as {way} certifies it"
        theta, found = self.coordinates.to_user(self.optimum), self._found
        if self.outputs > 1 and self.design.intercept:
            theta[:: self.width] -= theta[:: self.width].mean()
        return Reference(theta, found.point.loss, account, found.error)

    @once
    def _tangent(self) -> tuple[Array, Array]:
        """At θ*: the slope of the l1 penalty that balances the rest of J, and the little left."""
        theta, gradient = self._found.point.theta, self._fit.gradient(self._found.point)
        kink = np.where(theta == 0, np.clip(-gradient, -self.l1, self.l1), self.l1 * np.sign(theta))
        return kink.ravel(), (gradient + kink).ravel()

    def gap(self, thetas: Array) -> Array:
        """Each term's rise above its tangent at θ*, so that nothing cancels."""
        if self.optimum is None:
            return np.array(
                [self._fit.at(theta.reshape(self.outputs, -1)).loss for theta in thetas]
            )
        errors, point, y = thetas - self.optimum, self._found.point, self.design.matrix[1]
        x, moves = self.design.matrix[0], errors.reshape(-1, self.width)
        if self.nonsmooth and not self.design.sparse and (used := moves.any(axis=0)).mean() < 0.2:
            x, moves = x[:, used], moves[:, used]
        total, times = np.zeros(len(thetas)), multiplier(moves, self.design.sparse)
        rows = max(256, 2**16 // len(moves)) * (8 if self.design.sparse else 1)
        room = np.empty((2, min(rows, self.count)))
        for block in blocks(slice(0, self.count), rows):
            shifts = frozen(times(row_span(x, block))).reshape(len(thetas), self.outputs, -1)
            known = (frozen(whole[block].T) for whole in (point.scores, point.slopes, y))
            self._rises(self.row_loss, *known, shifts, room, total)
        total = self.weight * total + errors**2 @ np.tile(self.l2, self.outputs) / 2
        kink, tilt = self._tangent
        if self.nonsmooth:
            total += (np.tile(self.l1, self.outputs) * np.abs(thetas) - kink * thetas).sum(axis=1)
        # The tilt counts far from θ*. Next to it, it is no more than the doubt about θ*.
        return np.asarray(total + np.clip(errors @ tilt, -1e-6 * total, 1e-6 * total))

    @cached_property
    def _rises(self) -> Callable[..., None]:
        flat, table, stack = (frozen(np.empty((1,) * depth)) for depth in (1, 2, 3))
        written = np.empty((2, 1)), np.empty(1)
        return compiled(_add_rises, self.row_loss, table, table, flat, stack, *written)

    def distance(self, theta: Array, start: Array) -> float:
        """Where θ* may be one of many, and the others are unknown, the gap stands in for it."""
        if self.objective.l2 or not (self.nonsmooth or self.rank is None):
            return super().distance(theta, start)
        gap, *initial = self.gap(np.array([theta, start, 0 * start]))
        scale = max(*initial, NEGLIGIBLE * self.constant_loss, 1e-300)
        exact = np.linalg.norm(self.from_optimum(theta)) <= self.rounding
        return 0.0 if exact else float(np.sqrt(max(gap, 0) / scale))

    def hessian(self, theta: Array) -> Array:
        return self._hessian(self._fit.at(theta.reshape(self.outputs, -1)))

    def _hessian(self, point: Point) -> Array:
        (x, y), outputs = self.design.matrix, range(self.outputs)
        d, u = self.row_loss.curvature(point.slopes, y)
        u = np.zeros_like(d) if u is None else u
        parts = {(a, a): weighted_gram(x, d[:, a] - u[:, a] ** 2) for a in outputs}
        parts |= {(a, b): -weighted_gram(x, u[:, a] * u[:, b]) for a in outputs for b in range(a)}
        whole = np.block([[parts[max(a, b), min(a, b)] for b in outputs] for a in outputs])
        return np.asarray(self.weight * whole + np.diag(np.tile(self.l2, self.outputs)))

    @once
    def _spectrum_at_optimum(self) -> Curvature:
        if self.optimum is None or self.size > LARGEST_SPECTRUM // 2 or self.rank is None:
            return Curvature(self.spectrum.largest)
        flat = (self.width - self.rank) * self.outputs
        if self.outputs > 1:
            flat += int(self.design.intercept) if self.objective.l2 else self.rank
        return Curvature.of(self._hessian(self._found.point), flat)

    def optimum_curvature(self, start: Array) -> Curvature:
        return self._spectrum_at_optimum
