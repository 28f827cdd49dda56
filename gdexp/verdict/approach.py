"""Advice for a run that needs another method, or other coordinates."""

import numpy as np

from gdexp.engine.problem import Problem
from gdexp.methods.newton import Newton
from gdexp.reference.linear import LinearProblem
from gdexp.verdict.evidence import Evidence
from gdexp.verdict.overrides import Advice, Overrides, advise, raised_caps, usual_rule
from gdexp.verdict.pace import conditioning

_EASY = 1e4  # a condition number that the default caps cope with
_TOO_ILL_FOR_NEWTON = 1e11  # Its solve then loses the weak directions in rounding.


def change_approach(run: Evidence) -> Advice | None:
    """For a run that no affordable number of steps would finish. The model stays the same."""
    problem, cause, aside = run.problem, conditioning(run), ""
    if cause and isinstance(problem, LinearProblem) and not problem.design.standardize:
        if problem.objective.l2 or problem.objective.l1:
            aside = ". dataset.standardize=true may help, but under a penalty it changes the model"
        elif _scaled_condition(problem, raw=False) < _EASY and (run.schedule or not run.lr):
            overrides: Overrides = {"dataset.standardize": True}
            overrides |= {"optimizer.lr": "auto"} if run.schedule else {}
            per_pass = run.objective.n_samples / run.objective.batch if run.trace.sampled else 100
            return advise(
                run, overrides | usual_rule(run) | raised_caps(run, 100 * per_pass), cause
            )
    overrides = stronger_method(run)
    if cause and problem.design and problem.interpreted and not problem.design.standardize:
        overrides |= {"dataset.standardize": True}
        aside = ". That changes the model if the loss has a penalty"
    if overrides:
        return advise(run, overrides, cause or "it would take too long this way", aside)
    return Advice(cause, {}) if cause else None


def is_lost_in_rounding(problem: Problem) -> bool:
    """Whether even Newton's method would lose the weakest directions."""
    if problem.data_condition < _TOO_ILL_FOR_NEWTON:
        return False
    return (
        not isinstance(problem, LinearProblem)
        or _scaled_condition(problem, raw=True) > _TOO_ILL_FOR_NEWTON
    )


def _scaled_condition(problem: LinearProblem, raw: bool) -> float:
    """The Hessian's condition number with a unit diagonal: as the run has it, or on z-scores."""
    root = problem.root if raw else problem.factor.root
    return float(np.linalg.cond(root / np.maximum(np.linalg.norm(root, axis=0), 1e-300))) ** 2


def stronger_method(run: Evidence) -> Overrides:
    problem, scale = run.problem, 1.0
    if problem.nonsmooth or isinstance(run.optimizer, Newton) or is_lost_in_rounding(problem):
        if isinstance(problem, LinearProblem):
            return {"optimizer": "analytic"}
        if isinstance(run.optimizer, Newton):
            return {}
    # Where J is nearly a kink, its Hessian says little about the way there.
    has_use_for_hessian = problem.size <= 1000 and not (run.site and run.site.ahead.is_kink)
    overrides: Overrides = {"optimizer": "newton" if has_use_for_hessian else "lbfgs"}
    wanted = {"max_iter": 1000, "max_epochs": 200 * (min(problem.size, 1000) + 2)}
    for (key, least), cap in zip(
        wanted.items(), run.optimizer.caps(run.trace.sampled), strict=True
    ):
        overrides |= {f"optimizer.{key}": least} if cap is not None and cap < least else {}
    if problem.count and problem.optimum is not None and problem.coordinates.is_identity:
        scale = float(np.abs(problem.optimum).max()) or 1.0
    return overrides | usual_rule(run, scale)
