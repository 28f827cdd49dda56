"""A run's outcome together with what the data says about it."""

from dataclasses import replace

import numpy as np

from gdexp.data.prepare import Prepared
from gdexp.engine.problem import Problem
from gdexp.methods.base import Optimizer
from gdexp.verdict.solve import Outcome, finite, solve


def assess(
    problem: Problem, data: Prepared | None, optimizer: Optimizer, seed: int, curvature: bool
) -> tuple[Outcome, list[str]]:
    """Solve and score, and gather the notices. `curvature` asks for L and μ too."""
    outcome = solve(problem, optimizer, seed)
    if data is None:
        return outcome, []
    notices = [*data.notices, *problem.notices]
    metrics: dict[str, float | None] = {"n_samples": problem.count, "n_parameters": problem.size}
    with np.errstate(all="ignore"):
        metrics |= problem.scores(outcome.theta, outcome.metrics["final_loss"])
        if data.test:
            scores = problem.test_scores(outcome.theta, *data.test)
            metrics |= {f"test_{name}": value for name, value in scores.items()}
            metrics["test_n_samples"] = len(data.test[1])
    if curvature and problem.curvature_is_bound:
        found = problem.curvature(problem.default_start)
        largest, smallest = found.largest, found.smallest
        metrics |= {
            "L": largest,
            "mu": smallest,
            "condition_number": smallest and largest / smallest,
        }
    return replace(outcome, metrics=outcome.metrics | finite(metrics)), notices
