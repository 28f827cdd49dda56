"""The facts about a finished run that its verdict, its advice and its metrics rest on."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gdexp.descent.dynamics import Stability
from gdexp.descent.plan import Plan
from gdexp.descent.probing import measured_dynamics
from gdexp.descent.reruns import continued
from gdexp.engine.arrays import Array
from gdexp.engine.milestones import Milestone
from gdexp.engine.monitor import Trace
from gdexp.engine.problem import Curvature, Evaluation
from gdexp.methods.traits import Traits
from gdexp.reference.least_squares import LeastSquaresProblem
from gdexp.reference.linear import LinearProblem
from gdexp.reference.local import DescentEnd, LocalAnalysis, PointKind, examine
from gdexp.reference.local.findings import MOST_HEIGHT
from gdexp.reference.noise import predicted_floor
from gdexp.reference.theory import Forecast
from gdexp.settings import NEAR
from gdexp.text import count
from gdexp.verdict.levels import confirmed_costs

# A converged run's gap is below this share of the best constant model's loss. For least squares,
# its R² is then right to four decimals.
GOOD_FIT = 1e-4
_NO_DIGITS = 0.01  # A loss whose rounding is this share of its size cannot show a minimum.
_VANISHED = 1e-6  # of the first gradient. Up to a condition number of 1,000, θ is then `NEAR`.
_SCHEDULE_SPENT = 0.9  # After this share of a schedule that ends at 0, η is a tenth or less.


@dataclass
class Evidence(Plan):
    """A plan that has been run, with its trace. Costly facts are worked out when first needed."""

    trace: Trace
    is_tuned: bool = False  # whether a search has chosen its η

    @staticmethod
    def gather(plan: Plan, max_epochs: float = math.inf) -> "Evidence":
        """Run a plan, and measure what its method does not declare."""
        run = Evidence(**vars(plan), trace=plan.run(max_epochs))
        if plan.stepper.is_plugin:
            run.dynamics = measured_dynamics(plan, run.trace)
        return run

    # The method

    @property
    def traits(self) -> Traits:
        return self.dynamics.traits

    @property
    def is_stable(self) -> bool:
        """Whether theory proves that it settles: its gradients are exact, and η is low enough."""
        return self.dynamics.stability == Stability.STABLE and not self.trace.sampled

    @property
    def is_unstable(self) -> bool:
        """Whether theory proves that it diverges."""
        return self.dynamics.stability == Stability.UNSTABLE

    @property
    def is_noisy(self) -> bool:
        """Whether sampling adds noise that does not die down by itself."""
        return self.trace.sampled and not (self.traits.is_variance_reduced or self.traits.averages)

    @property
    def ignores_penalty(self) -> bool:
        """Whether a plug-in has headed for the minimum of J's smooth part, and not for J's own.

        That it never calls `objective.prox` is no proof, as it may have a proximal step of its own.
        """
        problem, theta = self.problem, self.trace.theta[None]
        if not problem.needs_prox or self.traits.is_proximal:
            return False
        slope = np.linalg.norm(problem.shortest_subgradients(theta))
        return bool(np.linalg.norm(problem.gradients(theta)) < slope / 2)

    @property
    def misses_a_column(self) -> bool:
        """Whether it started away from the optimum in a column that its steps never reach."""
        is_sparse = self.trace.sampled and self.traits.has_sparse_steps
        return is_sparse and self.problem.penalizes_an_empty_column(self.trace.theta)

    # How long it ran

    @property
    def iterations(self) -> int:
        return int(self.trace.steps[-1])

    @property
    def is_uncounted(self) -> bool:
        """Whether it moved without ever asking the objective, so that its work is unknown."""
        return bool(self.iterations and not self.trace.epochs[-1])

    @property
    def operations(self) -> float:
        """The rough work of its steps. The objective has also counted those past the run's end."""
        rows = float(self.trace.epochs[-1]) * self.objective.n_samples
        return rows * self.problem.row_cost(self.trace.sampled)

    @property
    def schedule_ran_out(self) -> bool:
        """Whether η had all but vanished by the end, so that short steps prove nothing."""
        schedule = self.schedule
        if not (schedule and schedule.ends_at_zero):
            return False
        return schedule.progress(self.iterations) >= _SCHEDULE_SPENT

    @property
    def cap_in_words(self) -> str:
        """The cap that ended the run, such as "100 epochs"."""
        steps, epochs = self.optimizer.caps(self.trace.sampled)
        last = self.schedule.total if self.schedule and self.schedule_ran_out else self.iterations
        if steps is not None and (steps == last or not epochs):
            return count(steps, "iteration")
        return count(epochs or 0, "epoch")

    # Where it ended

    @cached_property
    def evaluation(self) -> Evaluation:
        """J at the last θ as it is reported, worked out without any use of θ*."""
        return self.problem.evaluate(self.problem.reported(self.trace.theta))

    @cached_property
    def distance(self) -> float | None:
        """The relative distance of the last θ from θ*, if θ* is known."""
        is_known = self.problem.optimum is not None
        return self.problem.distance(self.trace.theta, self.start) if is_known else None

    @cached_property
    def local_analysis(self) -> LocalAnalysis | None:
        """The kind of place at which the run ended, and where a careful descent leads from there.

        It is None where there is nothing to find out: the problem is convex, the run has blown up,
        or it is at the known optimum.
        """
        is_convex = self.problem.has_smooth_convex_loss or self.problem.quadratic
        blew_up = self.trace.ending == "blowup" and self.trace.gaps[-1] > self.trace.gaps[0]
        if is_convex or blew_up or self._is_at_theta_star:
            return None
        return examine(self.problem, self.trace.theta, self.start, self.trace.typical_change)

    @property
    def minimum_ahead(self) -> DescentEnd | None:
        """The minimum that a separate, safeguarded descent reaches from the last θ, if any."""
        analysis = self.local_analysis
        return analysis.ahead if analysis and analysis.ahead.is_minimum else None

    @cached_property
    def minimum(self) -> Array | None:
        """The θ from which the gap is measured: θ* if that is known, or else the minimum ahead."""
        if self.problem.optimum is not None:
            return self.problem.nearest_optimum(self.trace.theta)
        return self.minimum_ahead.theta if self.minimum_ahead else None

    @property
    def has_kinked_loss(self) -> bool:
        """Whether each row's loss has a kink. Some rows then sit on theirs at the minimum."""
        return isinstance(self.problem, LinearProblem) and not self.problem.objective.is_smooth

    @property
    def heads_for_kink(self) -> bool:
        """Whether J stays steep right up to the minimum ahead, as |x| does."""
        if self.has_kinked_loss:
            return True
        # A loss over rows gets its optimum only if it is smooth there, however sharp it looks.
        is_smooth = self.problem.count and self.problem.optimum is not None
        return bool(self.local_analysis and self.local_analysis.ahead.is_kink and not is_smooth)

    @property
    def is_at_lowest_known_minimum(self) -> bool:
        """Whether the last θ is at a minimum, and no lower one is known."""
        return self._is_at_theta_star or (
            self.is_at_probed_minimum and not self.height_above_lowest
        )

    @cached_property
    def _is_at_theta_star(self) -> bool:
        if self.distance is None or self.distance > NEAR:
            return False
        # A tiny distance can hide a high wall, where θ's entries differ by orders of magnitude.
        most = self.converged_gap if self.problem.count else MOST_HEIGHT * self.trace.typical_change
        if abs(self.trace.gaps[-1]) > most:
            return False
        # Seen from a far start, even another minimum looks near.
        theta, error = self.trace.theta, self.problem.from_optimum(self.trace.theta)
        return all(
            np.linalg.norm(error) < np.linalg.norm(theta - other)
            for other in self.problem.local_minima
        )

    @property
    def is_at_probed_minimum(self) -> bool:
        """Whether `local_analysis` finds the last θ at a minimum. Never, for a convex problem."""
        if self.local_analysis and self._is_loss_mere_rounding:  # Only the gradient can tell.
            ends = np.array([self.start, self.trace.theta])
            first, last = np.linalg.norm(self.problem.shortest_subgradients(ends), axis=1)
            return bool(last <= _VANISHED * first)
        if not (self.local_analysis and self.local_analysis.kind == PointKind.MINIMUM):
            return False
        loss = self.trace.gaps[-1] + self.problem.optimal_loss
        # Where the terms of a user's formula cancel, its rounding may exceed `converged_gap`.
        rounding = min(self.evaluation.rounding / self.problem.loss_scale, self.gap_rounding)
        return bool(loss - self.local_analysis.ahead.loss <= self.converged_gap + rounding)

    @property
    def _is_loss_mere_rounding(self) -> bool:
        """Whether a formula that cancels, as log cosh does for tiny errors, has hardly a digit."""
        to_explain = (self.problem.loss_to_explain or np.inf) * self.problem.loss_scale
        return bool(
            self.evaluation.rounding > _NO_DIGITS * max(to_explain, abs(self.evaluation.loss))
        )

    @property
    def height_above_lowest(self) -> float:
        """How far the minimum ahead lies above the lowest one that is known, beyond any doubt."""
        if not ((ahead := self.minimum_ahead) and (lowest := self.problem.lowest_known)):
            return 0.0
        height = ahead.loss - lowest[1]
        doubt = 2 * ahead.error + self.problem.loss_rounding  # Both heights are in doubt.
        return height if height > doubt else 0.0

    # Its curve

    @cached_property
    def baseline(self) -> float:
        """What to subtract from the trace's values to get gaps.

        Without θ*, the trace holds losses. They are measured from the minimum ahead, or else from
        the lowest point of the curve.
        """
        if self.problem.optimum is not None or not self.local_analysis:
            return 0.0
        return self.minimum_ahead.loss if self.minimum_ahead else float(self.trace.gaps.min())

    @cached_property
    def gaps(self) -> Array:
        return self.trace.gaps - self.baseline

    @property
    def gap(self) -> float:
        """The gap at the end."""
        return float(self.gaps[-1])

    def gaps_between(self, first: float, last: float) -> Array:
        """The gaps between two shares of the run's steps. There is always at least one."""
        low, high = np.searchsorted(self.trace.steps, np.array([first, last]) * self.iterations)
        return self.gaps[low : high + 1]

    @cached_property
    def longer_trace(self) -> Trace | None:
        """The trace of a rerun with a higher cap, or this one if it was long enough.

        A method that chooses its own step size may converge without descending, as Barzilai and
        Borwein's does, so its spikes prove nothing. This is None if η fixes the step size, if the
        run sampled rows, or if no cap ended it.
        """
        if self.dynamics.has_fixed_step_size or self.trace.sampled or self.trace.ending != "cap":
            return None
        return continued(self, self.iterations) or self.trace

    @property
    def growth(self) -> float:
        """How far J has risen since the start, in units of how much it varies around the start."""
        return float(self.trace.gaps[-1] - self.trace.gaps[0]) / self.trace.typical_change

    @property
    def gap_rounding(self) -> float:
        """A gap this small means nothing."""
        return (
            self.local_analysis.ahead.error if self.local_analysis else self.problem.loss_rounding
        )

    @cached_property
    def converged_gap(self) -> float:
        """The largest gap that a converged run may have. Without data, any gap will do."""
        if not (loss_to_explain := self.problem.loss_to_explain):
            return np.inf
        return GOOD_FIT * loss_to_explain + self.problem.loss_rounding

    @property
    def milestones(self) -> dict[float, Milestone]:
        """Where the run reached each level of accuracy that it holds."""
        trace = self.trace
        unit = "steps" if self.is_uncounted else "epochs"
        costs = {level: getattr(found, unit) for level, found in trace.milestones.items()}
        held = confirmed_costs(costs, getattr(trace, unit), trace.gaps, self.schedule_ran_out)
        # The costly look at the run's end is taken only where a level hangs on it.
        if held != costs and trace.ending == "rule" and self.is_at_lowest_known_minimum:
            held = costs
        return {level: trace.milestones[level] for level in held}

    @property
    def confirmed_epochs_to_level(self) -> dict[float, float]:
        """The epochs to each level of accuracy that the run holds."""
        return {level: found.epochs for level, found in self.milestones.items()}

    # What theory predicts

    @cached_property
    def curvature_at_optimum(self) -> Curvature:
        return self.problem.optimum_curvature(self.start)

    @property
    def _is_textbook_descent(self) -> bool:
        """Whether every step is θ − η·g with the same η."""
        is_constant = self.schedule is None or self.schedule.is_constant
        return self.traits.is_gradient_step and is_constant and not self.traits.averages

    @cached_property
    def forecast(self) -> Forecast | None:
        """The closed form of the run, for full-batch gradient descent on a quadratic."""
        problem, rate = self.problem, self.dynamics.effective_rate
        limit = self.dynamics.limit  # It is sharp just for a full batch on a quadratic.
        if not (rate and limit and limit.sharp and self._is_textbook_descent):
            return None
        if problem.optimum is None:
            return None
        return Forecast.of(problem.curvature(self.start), problem.from_optimum(self.start), rate)

    @cached_property
    def predicted_iterations(self) -> int | None:
        if not (self.forecast and self.is_stable):
            return None
        return self.forecast.iterations(self.optimizer.stop, self.optimizer.tolerance)

    @cached_property
    def predicted_floor(self) -> float | None:
        """The mean gap over the second half of the curve that theory expects of a settled SGD."""
        problem, steps, rate = self.problem, self.trace.steps, self.dynamics.effective_rate
        # The theory is for least squares, and for batches of a known size in shuffled passes.
        is_shuffled = (
            self.trace.sampled and self.optimizer.rows_per_step and self.optimizer.shuffles
        )
        if not (rate and is_shuffled and self._is_textbook_descent):
            return None
        if not (isinstance(problem, LeastSquaresProblem) and problem.noise):
            return None
        second_half = steps[2 * steps >= self.iterations]
        return predicted_floor(
            problem.noise, rate, problem.count, self.objective.batch, second_half
        )
