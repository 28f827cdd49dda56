"""Checking θ* and the end of each run by one plain evaluation of J.

A run's losses are J* plus a gap that is worked out around θ*. If θ* were wrong, every number would
agree with it. So both are held against a loss and a gradient that owe nothing to θ*, and a θ* that
fails is withdrawn.
"""

import numpy as np

from gdexp.engine.problem import Evaluation, Problem
from gdexp.verdict.evidence import GOOD_FIT, Evidence

_SOLVER_ERROR = 1e-8  # of the loss that there is to explain. The solvers certify a tenth of it.
_GAP_ERROR = 1e-5  # of a gap, which may come from a factor that has lost digits


def with_checked_optimum(problem: Problem) -> Problem:
    """The problem itself, or the same without its θ* if that fails the check."""
    if problem.optimum is None:
        return problem
    (found, slack), least = _optimum(problem), problem.optimal_loss * problem.loss_scale
    if abs(found.loss - least) <= slack and found.possible_fall <= slack:
        return problem
    return withdrawn(problem, "the best θ that was found fails a plain check of its loss")


def withdrawn(problem: Problem, reason: str) -> Problem:
    """The problem without its θ*, which all runs with this reason share."""
    return problem.remembered(reason, lambda: problem.without_optimum(reason))


def objection(run: Evidence) -> str | None:
    """What a run shows to be wrong with θ*."""
    problem, found, gaps = run.problem, run.evaluation, run.trace.gaps
    if not np.isfinite(found.loss):  # It diverged, and there is nothing to compare.
        return None
    least, gap = problem.optimal_loss * problem.loss_scale, gaps[-1] * problem.loss_scale
    slack = _slack(problem, found) + _optimum(problem)[1] + _GAP_ERROR * abs(gap)
    if not abs(found.loss - (least + gap)) <= slack:
        return "the run's gap to it disagrees with a plain evaluation of the loss"
    if found.sure_fall > gap + slack or gaps.min() * problem.loss_scale < -_optimum(problem)[1]:
        return "the run found a lower loss than the supposed optimum"
    return None


def _optimum(problem: Problem) -> tuple[Evaluation, float]:
    """The evaluation of θ* and its slack, which all runs share."""

    def evaluate() -> tuple[Evaluation, float]:
        assert problem.optimum is not None
        found = problem.evaluate(problem.reported_optimum(problem.optimum))
        return found, _slack(problem, found)

    return problem.remembered("evaluated optimum", evaluate)


def _slack(problem: Problem, found: Evaluation) -> float:
    """By how much two right values of a loss may differ.

    Where rounding alone spoils a fit, as with a huge θ whose terms cancel, it is no excuse.
    """
    if problem.constant_loss is None:
        return found.rounding
    least, scale = abs(problem.optimal_loss), problem.loss_scale
    size = (abs(problem.constant_loss) + least) * scale
    rounding = min(found.rounding, GOOD_FIT * size or np.inf)
    return _SOLVER_ERROR * size + rounding + problem.loss_rounding * scale
