"""Checking θ* and the end of each run by one plain evaluation of J.

A run's losses are J* plus a gap that is worked out around θ*. If θ* were wrong, every number would
agree with it. So both are held against a loss and a gradient that owe nothing to θ*, and a θ* that
fails is withdrawn.
"""

import numpy as np

from gdexp.engine.problem import Evaluation, Problem
from gdexp.verdict.evidence import GOOD_FIT, Evidence

# J* may be off by this share of the loss that there is to explain. The solvers certify a tenth.
_SOLVER_ERROR = 1e-8
_GAP_ERROR = 1e-5  # A gap may be off by this share, if it comes from an ill-conditioned factor.


def with_checked_optimum(problem: Problem) -> Problem:
    """Return the problem itself, or the same without its θ* if that fails the check."""
    if problem.optimum is None:
        return problem
    found, allowance = _evaluated_optimum(problem)
    least = problem.optimal_loss * problem.loss_scale
    if abs(found.loss - least) <= allowance and found.possible_fall <= allowance:
        return problem
    return withdrawn(problem, "the best θ that was found fails a plain check of its loss")


def withdrawn(problem: Problem, reason: str) -> Problem:
    """Return the problem without its θ*. All runs that give this reason share it."""
    return problem.remembered(reason, lambda: problem.without_optimum(reason))


def objection(run: Evidence) -> str | None:
    """Say what a run shows to be wrong with θ*, if anything."""
    problem, found, gaps = run.problem, run.evaluation, run.trace.gaps
    if not np.isfinite(found.loss):  # It diverged, and there is nothing to compare.
        return None
    least, gap = problem.optimal_loss * problem.loss_scale, gaps[-1] * problem.loss_scale
    doubt = _evaluated_optimum(problem)[1]  # how far off J* itself may be
    allowance = _allowance(problem, found) + doubt + _GAP_ERROR * abs(gap)
    if not abs(found.loss - (least + gap)) <= allowance:
        return "the run's gap to it disagrees with a plain evaluation of the loss"
    if found.sure_fall > gap + allowance or gaps.min() * problem.loss_scale < -doubt:
        return "the run found a lower loss than the supposed optimum"
    return None


def _evaluated_optimum(problem: Problem) -> tuple[Evaluation, float]:
    """Evaluate θ*, and say how far off that may be. All runs on the problem share the result."""

    def evaluate() -> tuple[Evaluation, float]:
        assert problem.optimum is not None
        found = problem.evaluate(problem.reported_optimum(problem.optimum))
        return found._replace(scores=None), _allowance(problem, found)

    return problem.remembered("evaluated optimum", evaluate)


def _allowance(problem: Problem, found: Evaluation) -> float:
    """Return by how much two right values of a loss may differ.

    Where rounding alone spoils a fit, as with a huge θ whose terms cancel, it is no excuse.
    """
    if problem.constant_loss is None:
        return found.rounding
    least, scale = abs(problem.optimal_loss), problem.loss_scale
    size = (abs(problem.constant_loss) + least) * scale
    rounding = min(found.rounding, GOOD_FIT * size or np.inf)
    return _SOLVER_ERROR * size + rounding + problem.loss_rounding * scale
