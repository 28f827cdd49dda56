"""A run's outcome together with what the data says about it."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gdexp.data.prepare import Prepared
from gdexp.engine.problem import Problem
from gdexp.engine.threads import own_core
from gdexp.methods.base import Iterative, Optimizer
from gdexp.reference.complexity import effective_parameters
from gdexp.runner.validate import cross_validated
from gdexp.solver.intervals import Intervals
from gdexp.solver.solve import Outcome, finite, solve


def solve_and_assess(
    problem: Problem,
    data: Prepared | None,
    objective: Any,
    optimizer: Optimizer,
    *,
    seed: int,
    accuracy: float | None,
    intervals: Intervals,
    curvature: bool,
) -> tuple[Outcome, list[str]]:
    """A run with its fit's scores, cross-validated if the data has folds, and all its notices.

    `curvature` asks for L and μ too.
    """
    fit = partial(solve, optimizer=optimizer, seed=seed, accuracy=accuracy, intervals=intervals)
    outcome = fit(problem)
    with own_core():
        outcome, notices = _assess(problem, data, outcome, optimizer, curvature)
    if data and data.folds:
        outcome, doubts = cross_validated(outcome, problem, objective, data.folds, fit)
        notices += doubts
    return outcome, notices


def _assess(
    problem: Problem, data: Prepared | None, outcome: Outcome, optimizer: Optimizer, curvature: bool
) -> tuple[Outcome, list[str]]:
    """Score the fit, and gather the notices."""
    if data is None:
        return outcome, problem.notices
    design, notices = data.design, [*data.notices, *problem.notices]
    metrics: dict[str, float | None] = {"n_samples": problem.count, "n_parameters": problem.size}
    metrics |= problem.metrics
    with np.errstate(all="ignore"):
        metrics["constant_loss"] = (problem.constant_loss or 0.0) * problem.loss_scale
        metrics |= problem.fit_metrics(outcome.theta, outcome.metrics["final_loss"], outcome.scores)
        if data.test:
            scores = problem.held_out_metrics(outcome.theta, *data.test)
            metrics |= {f"test_{name}": value for name, value in scores.items()}
            metrics["test_n_samples"] = len(data.test.y)
        if data.test or data.folds:
            on_training = problem.held_out_metrics(
                outcome.theta, design.x, design.y, design.sample_weights
            )
            metrics["train_loss"] = on_training["loss"]
            # θ* has exact zeros, which a sampling method's θ only comes near.
            settled = outcome.theta if outcome.optimum is None else outcome.optimum
            metrics["effective_parameters"] = effective_parameters(problem, settled)
    if curvature and problem.curvature_is_bound:
        found = problem.curvature(problem.default_start)
        largest, smallest = found.largest, found.smallest
        metrics |= {
            "L": largest,
            "mu": smallest,
            "condition_number": smallest and largest / smallest,
        }
    if (outputs := problem.coordinates.outputs) > 1:
        optimum = None if outcome.optimum is None else outcome.optimum.reshape(outputs, -1)
        outcome = replace(outcome, theta=outcome.theta.reshape(outputs, -1), optimum=optimum)
    has_sparse_steps = isinstance(optimizer, Iterative) and optimizer.traits.has_sparse_steps
    if design.sparse and outcome.sampled and not has_sparse_steps:
        outcome = replace(outcome, takes_dense_steps=True)
        notices.append(
            f"Each sampled step of {optimizer.class_name} works on all {problem.size:,} "
            "parameters, however few entries its rows have."
        )
    return replace(outcome, metrics=outcome.metrics | finite(metrics)), notices
