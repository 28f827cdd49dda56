"""A run's outcome together with what the data says about it."""

from dataclasses import replace

import numpy as np

from gdexp.core.linear import LinearProblem
from gdexp.core.problem import Problem
from gdexp.core.solve import Outcome, finite, solve
from gdexp.data.prepare import Prepared
from gdexp.settings.optimizers import Optimizer


def assess(
    problem: Problem, data: Prepared | None, optimizer: Optimizer, seed: int, curvature: bool
) -> tuple[Outcome, list[str]]:
    """Solve and score, and gather the notices. `curvature` asks for L and μ too."""
    outcome = solve(problem, optimizer, seed)
    if data is None:
        return outcome, []
    notices = list(data.notices)
    metrics: dict[str, float | None] = {"n_samples": problem.count, "n_parameters": problem.size}
    if isinstance(problem, LinearProblem):
        with np.errstate(all="ignore"):
            metrics |= problem.training_score(outcome.theta, outcome.metrics["final_loss"])
            if data.test:
                scores = problem.quality(outcome.theta, *data.test)
                metrics |= {f"test_{name}": value for name, value in scores.items()}
                metrics["test_n_samples"] = len(data.test[1])
        if curvature:
            largest, smallest = problem.spectrum.largest, problem.spectrum.smallest
            metrics |= {
                "L": largest,
                "mu": smallest,
                "condition_number": smallest and largest / smallest,
            }
        if not problem.factor.unique:
            notices.append(
                f"θ is not unique: dependent columns leave a rank of {len(problem.factor.root):,} "
                f"in {problem.size:,}. The loss and the fitted values are unique."
            )
    return replace(outcome, metrics=outcome.metrics | finite(metrics)), notices
