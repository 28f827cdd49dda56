"""Advice for a run that needs another method, or other coordinates."""

import numpy as np

from gdexp.engine.arrays import Array
from gdexp.engine.problem import Problem
from gdexp.methods.learning_rate import Descent
from gdexp.reference.composite.problem import CompositeProblem
from gdexp.reference.linear import LinearProblem
from gdexp.verdict.advice.overrides import (
    LEAST_ADVISED_STEPS,
    Advice,
    Overrides,
    advise,
    default_rule,
    raised_caps,
)
from gdexp.verdict.advice.pace import ill_conditioning_reason
from gdexp.verdict.evidence import Evidence

_WELL_CONDITIONED = 1e4  # The default caps cope with this condition number.
_TOO_ILL_FOR_NEWTON = 1e11  # Its solve then loses the weak directions in rounding.
_STANDARDIZED_STEPS = 10_000  # what a full batch gets on standardized columns, about κ steps
_STANDARDIZED_EPOCHS = 100  # what a sampling method gets there, which is its default cap
_MOST_NEWTON_PARAMETERS = 1000  # Beyond, solving with the Hessian takes longer than L-BFGS does.
_NEWTON_STEPS = 200  # A cap on epochs must allow so many, each at p + 2 epochs.
_TINY = 1e-300  # stands in for the length of an empty column, so that dividing by it is safe


def change_approach(run: Evidence) -> Advice | None:
    """Advise a run that no affordable number of steps would finish. The model stays the same."""
    problem, cause, aside = run.problem, ill_conditioning_reason(run), ""
    if cause and isinstance(problem, LinearProblem) and not problem.design.standardize:
        has_auto_rate = isinstance(run.optimizer, Descent)
        if problem.objective.l2 or problem.objective.l1:
            aside = ". dataset.standardize=true may help, but under a penalty it changes the model"
        elif (has_auto_rate or not run.dynamics.lr) and _is_cured_by_standardizing(problem):
            overrides: Overrides = {"dataset.standardize": True}
            overrides |= {"optimizer.lr": "auto"} if has_auto_rate else {}
            per_pass = run.objective.n_samples / run.objective.batch
            steps = _STANDARDIZED_EPOCHS * per_pass if run.trace.sampled else _STANDARDIZED_STEPS
            return advise(run, overrides | default_rule(run) | raised_caps(run, steps), cause)
    overrides = stronger_method(run)
    # Whether a user's whole loss has a penalty cannot be known.
    is_opaque = problem.design and not isinstance(problem, LinearProblem)
    if cause and is_opaque and problem.design and not problem.design.standardize:
        overrides |= {"dataset.standardize": True}
        aside = ". That changes the model if the loss has a penalty"
    if overrides:
        return advise(run, overrides, cause or "it would take too long this way", aside)
    return Advice(cause, {}) if cause else None


def stronger_method(run: Evidence) -> Overrides:
    """Switch to a method that uses the curvature, or to the exact solver if that would not do."""
    problem, is_newton = run.problem, run.traits.uses_hessian
    # Neither Newton's method nor L-BFGS takes a penalty that needs proximal steps.
    if problem.needs_prox or is_newton or is_lost_in_rounding(problem):
        is_certified = isinstance(problem, CompositeProblem) and problem.optimum is not None
        if is_certified or (isinstance(problem, LinearProblem) and problem.has_smooth_convex_loss):
            return {"optimizer": "analytic"}
        if problem.needs_prox or is_newton:
            return {}
    # Where J is nearly a kink, its Hessian says little about the way there.
    is_kink = run.has_kinked_loss or (run.local_analysis and run.local_analysis.ahead.is_kink)
    uses_hessian = problem.size <= _MOST_NEWTON_PARAMETERS and not is_kink
    overrides: Overrides = {"optimizer": "newton" if uses_hessian else "lbfgs"}
    most_steps, most_epochs = run.optimizer.caps(run.trace.sampled)
    epochs = _NEWTON_STEPS * (min(problem.size, _MOST_NEWTON_PARAMETERS) + 2)
    if most_steps is not None and most_steps < LEAST_ADVISED_STEPS:
        overrides["optimizer.max_iter"] = LEAST_ADVISED_STEPS
    if most_epochs is not None and most_epochs < epochs:
        overrides["optimizer.max_epochs"] = epochs
    theta_size = 1.0
    if problem.count and problem.optimum is not None and problem.coordinates.is_identity:
        theta_size = float(np.abs(problem.optimum).max()) or 1.0
    return overrides | default_rule(run, theta_size)


def is_lost_in_rounding(problem: Problem) -> bool:
    """Whether even Newton's method would lose the weakest directions."""
    if problem.data_condition < _TOO_ILL_FOR_NEWTON:
        return False
    if not isinstance(problem, LinearProblem):
        return True
    return _scale_free_condition(problem.hessian_bound.root) > _TOO_ILL_FOR_NEWTON


def _is_cured_by_standardizing(problem: LinearProblem) -> bool:
    return _scale_free_condition(problem.hessian_bound.factor.root) < _WELL_CONDITIONED


def _scale_free_condition(root: Array) -> float:
    """The condition number of the Hessian rootᵀ·root, once it is scaled to a unit diagonal."""
    return float(np.linalg.cond(root / np.maximum(np.linalg.norm(root, axis=0), _TINY))) ** 2
