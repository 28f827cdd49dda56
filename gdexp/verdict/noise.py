"""Whether it is sampling noise that holds a run's gap up, and not the way still to go."""

import numpy as np

from gdexp.methods.batch import Batch
from gdexp.reference.theory import gap_without_noise
from gdexp.verdict.evidence import Evidence
from gdexp.verdict.pace import conditioning
from gdexp.verdict.plan import Plan

_REPLAY_BUDGET = 10**8  # rough operations, unless the run itself took more


def noise_floor(run: Evidence) -> float | None:
    """The gap, if noise makes up at least half of it."""
    if not run.is_noisy or run.problem.optimum is None or run.above_start or run.iterations < 4:
        return None
    floor = run.gap if run.decays else float(np.median(run.between(0.75, 1)))
    closes = _exact_gradients_halve(run, floor)
    return (
        floor if (_jitters(run) and not conditioning(run) if closes is None else closes) else None
    )


def _exact_gradients_halve(run: Evidence, floor: float) -> bool | None:
    """Whether the same steps would have, without sampling. None where that cannot be told."""
    problem, schedule = run.problem, run.schedule
    if not (run.rate and schedule):
        return None
    shares = [schedule.at(step) / schedule.lr for step in np.linspace(0, run.iterations - 1, 100)]
    time = run.rate * float(np.mean(shares)) * run.iterations
    if problem.quadratic:
        left = gap_without_noise(run.curvature, problem.from_optimum(run.start), time)
        if left is not None:
            return left <= floor / 2
    needed = int(np.ceil(time * run.objective.L))
    affordable = max(run.trace.epochs[-1] / 2, _REPLAY_BUDGET / problem.scoring_cost, 1)
    steps = int(min(needed, affordable))
    replay = Batch(lr=time / needed, stop="gap", tol=floor / 2, max_iter=steps)
    halved = Plan.of(problem, replay, run.start, 0).run().ending == "rule"
    return halved if halved or steps == needed else None


def _jitters(run: Evidence) -> bool:
    """The curve's own evidence: it jumps about by more than it falls."""
    first, last = (0.3, 0.7) if run.decays else (0.5, 1.0)
    gaps, middle = run.between(first, last), (first + last) / 2
    typical = float(np.median(gaps))
    jumps = float(np.maximum(np.diff(gaps), 0).max(initial=0)) > 0.2 * typical
    if run.decays:  # As η dies down, noise does, and the way still to go does not.
        return jumps and run.gap < typical / 4
    return jumps and bool(
        np.median(run.between(middle, last)) > np.median(run.between(first, middle)) / 2
    )
