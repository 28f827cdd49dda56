"""The facts about a finished descent that its verdict, its advice and its metrics rest on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gdexp.descent.plan import Plan
from gdexp.engine.arrays import Array
from gdexp.engine.monitor import Trace
from gdexp.engine.problem import Curvature, Evaluation
from gdexp.methods.base import Limit
from gdexp.reference.least_squares import LeastSquaresProblem
from gdexp.reference.linear import LinearProblem
from gdexp.reference.local import NEAR, LocalAnalysis, PointKind, examine
from gdexp.reference.noise import predicted_floor
from gdexp.reference.theory import Forecast
from gdexp.text import count
from gdexp.verdict.levels import held

GOOD_FIT = 1e-4  # the share of the best constant model's loss that a converged run's gap is below


@dataclass
class Evidence(Plan):
    trace: Trace
    is_tuned: bool = False  # whether a search has chosen its η

    @property
    def iterations(self) -> int:
        return int(self.trace.steps[-1])

    @cached_property
    def evaluation(self) -> Evaluation:
        """The second opinion on the last θ, as it is reported."""
        return self.problem.evaluate(self.problem.reported(self.trace.theta))

    @property
    def measured_limit(self) -> Limit | None:
        """That of plain descent on a quadratic, for a plug-in whose last steps were θ − η·∇J."""
        problem, recent = self.problem, self.trace.recent
        if not (self.stepper.is_users and self.lr and problem.quadratic) or self.trace.sampled:
            return None
        plain = -self.lr * problem.gradients(recent[:-1])
        errors = np.linalg.norm(np.diff(recent, axis=0) - plain, axis=1)
        is_plain = len(plain) and (errors < 1e-6 * np.linalg.norm(plain, axis=1)).all()
        # A first step is plain under momentum too, so by itself it counts only if it went uphill.
        is_shown = len(plain) > 1 or self.trace.gaps[-1] > self.trace.gaps[0]
        return Limit(2 / self.objective.L, sharp=True) if is_plain and is_shown else None

    @cached_property
    def distance(self) -> float | None:
        known = self.problem.optimum is not None
        return self.problem.distance(self.trace.theta, self.start) if known else None

    @cached_property
    def site(self) -> LocalAnalysis | None:
        """What lies around the end, unless the problem is convex or the run is at its optimum."""
        settled = isinstance(self.problem, LinearProblem) or self.problem.quadratic
        blew_up = self.trace.ending == "blowup" and self.trace.gaps[-1] > self.trace.gaps[0]
        if settled or blew_up or self._at_known_optimum:
            return None
        return examine(self.problem, self.trace.theta, self.start)

    @cached_property
    def gaps(self) -> Array:
        """Above the optimum, or else above the bottom that the run was heading for."""
        return self.trace.gaps - self.baseline

    @cached_property
    def baseline(self) -> float:
        """What the problem's `gap` gives where the run's `gaps` are 0."""
        if self.problem.optimum is not None or not self.site:
            return 0.0
        return self.site.ahead.loss if self.site.ahead.is_minimum else float(self.trace.gaps.min())

    @cached_property
    def minimum(self) -> Array | None:
        """The θ at which the `gaps` are 0, if there is one."""
        if self.problem.optimum is not None:
            return self.problem.nearest_optimum(self.trace.theta)
        return self.site.ahead.theta if self.site and self.site.ahead.is_minimum else None

    @cached_property
    def growth(self) -> float:
        """How far J has risen since the start, in units of how much it varies around there."""
        return float(self.trace.gaps[-1] - self.trace.gaps[0]) / self.problem.relief(self.start)

    @property
    def loss_rounding(self) -> float:
        return self.site.ahead.error if self.site else self.problem.loss_rounding

    @property
    def way_left(self) -> float:
        """From the end to the minimum that it was heading for, or 0 if there is none."""
        theta = self.trace.theta
        if self.site and self.site.ahead.is_minimum:
            return float(np.linalg.norm(theta - self.site.ahead.theta))
        known = self.problem.optimum is not None
        return float(np.linalg.norm(self.problem.from_optimum(theta))) if known else 0.0

    @property
    def heads_for_kink(self) -> bool:
        # A loss over rows gets its optimum only if it is smooth there, however sharp it looks.
        is_smooth = self.problem.count and self.problem.optimum is not None
        return bool(self.site and self.site.ahead.is_kink and not is_smooth)

    @property
    def gap(self) -> float:
        return float(self.gaps[-1])

    @cached_property
    def good_gap(self) -> float:
        """The most that a converged run may have."""
        if not (constant := self.problem.loss_to_explain):  # There is nothing to explain.
            return np.inf
        return GOOD_FIT * constant + self.problem.loss_rounding

    @cached_property
    def _at_known_optimum(self) -> bool:
        if (
            self.distance is None
            or self.distance > NEAR
            or abs(self.trace.gaps[-1]) > self.good_gap
        ):
            return False
        # Seen from a far start, even another minimum looks near.
        theta, error = self.trace.theta, self.problem.from_optimum(self.trace.theta)
        return all(
            np.linalg.norm(error) < np.linalg.norm(theta - other)
            for other in self.problem.local_minima
        )

    @property
    def at_a_minimum(self) -> bool:
        site = self.site
        if not (site and site.kind == PointKind.MINIMUM):
            return False
        return bool(
            self.trace.gaps[-1] + self.problem.optimal_loss - site.ahead.loss <= self.good_gap
        )

    @property
    def near(self) -> bool:
        """Whether θ is at a minimum, and no lower one is known."""
        if self._at_known_optimum or not (self.site and self.at_a_minimum):
            return self._at_known_optimum
        return self.height_above_lowest == 0

    @property
    def height_above_lowest(self) -> float:
        """Of the minimum that the run was heading for, over the lowest that is known."""
        bottom, lowest = self.site and self.site.ahead, self.problem.lowest_known
        if not (bottom and bottom.is_minimum and lowest):
            return 0.0
        height = bottom.loss - lowest[1]
        return height if height > 2 * bottom.error + self.problem.loss_rounding else 0.0

    @property
    def costs(self) -> dict[float, float]:
        """The epochs to each level that it holds."""
        trace = self.trace
        at_rest = self.schedule_ran_out or (trace.ending == "rule" and self.near)
        return held(trace.milestones, trace.epochs, trace.gaps, at_rest)

    @cached_property
    def forecast(self) -> Forecast | None:
        """Theory's account of this run, where it has an exact one."""
        known = self.problem.optimum is not None
        if not (known and self.exact and self.plain and self.lr) or self.averages:
            return None
        error = self.problem.from_optimum(self.start)
        return Forecast.of(self.problem.curvature(self.start), error, self.lr)

    @cached_property
    def predicted_iterations(self) -> int | None:
        if not (self.forecast and self.stable):
            return None
        return self.forecast.iterations(self.optimizer.stop, self.optimizer.tolerance)

    @cached_property
    def predicted_floor(self) -> float | None:
        """The mean gap that theory expects on the second half of the curve, once it has settled."""
        problem, objective, steps = self.problem, self.objective, self.trace.steps
        noisy = self.plain and objective.is_sampling and self.optimizer.shuffles and self.iterations
        if not (noisy and self.lr and isinstance(problem, LeastSquaresProblem)):
            return None
        if not self.has_constant_rate or self.averages or not problem.noise:
            return None
        late, lr = steps[2 * steps >= self.iterations], self.lr * objective.share(objective.batch)
        return predicted_floor(problem.noise, lr, problem.count, objective.batch, late)

    @cached_property
    def curvature(self) -> Curvature:
        return self.problem.optimum_curvature(self.start)

    @property
    def is_noisy(self) -> bool:
        """Whether sampling adds noise that does not die down by itself."""
        return self.trace.sampled and not (
            self.optimizer.traits.is_variance_reduced or self.averages
        )

    @property
    def schedule_ran_out(self) -> bool:
        """Whether η had all but vanished by the end, so that short steps prove nothing."""
        schedule = self.schedule
        return bool(
            schedule and schedule.ends_at_zero and schedule.progress(self.iterations) >= 0.9
        )

    @property
    def cap(self) -> tuple[str, str]:
        """The key of the cap that binds, and its size."""
        steps, epochs = self.optimizer.caps(self.trace.sampled)
        last = self.schedule.total if self.schedule and self.schedule_ran_out else self.iterations
        if steps is not None and (steps == last or not epochs):
            return "optimizer.max_iter", count(steps, "iteration")
        return "optimizer.max_epochs", count(epochs or 0, "epoch")

    def between(self, first: float, last: float) -> Array:
        """The gaps over a share of the run; never empty."""
        low, high = np.searchsorted(self.trace.steps, np.array([first, last]) * self.iterations)
        return self.gaps[low : high + 1]

    @property
    def above_start(self) -> bool:
        """Whether the run ends clearly worse than it began."""
        initial = self.gaps[0]
        slack = abs(self.problem.optimal_loss) / 2 if self.trace.sampled else self.loss_rounding
        return bool(np.median(self.between(0.75, 1)) > max(initial, slack) + 1e-9 * abs(initial))
