"""Advice for a run that needs another start."""

import numpy as np

from gdexp.engine.arrays import Array
from gdexp.verdict.advice.overrides import RISKY_RATE, Advice, advise, safe_rate, with_rate
from gdexp.verdict.evidence import Evidence

_START_PRECISION = 0.05  # A start may be rounded by this share of its distance from the last θ.
_FLOAT_DIGITS = 17  # So many digits give any float exactly.
_MOST_WRITTEN = 50  # A start with more entries is too long to read, or to paste as a command.


def start_elsewhere(run: Evidence) -> Advice:
    """Advise a run that cannot get from where it is to the lowest minimum that is known."""
    problem = run.problem
    if problem.optimum is not None:
        return start_at(run, problem.nearest_optimum(run.trace.theta))
    lowest = problem.lowest_known
    anywhere = Advice("try another optimizer.init", {}, ("optimizer.init",))
    return start_at(run, lowest[0]) if lowest else anywhere


def start_at(run: Evidence, theta: Array) -> Advice:
    """Advise starting at θ, written with as few digits as will do, and with an η that stays."""
    if len(theta) > _MOST_WRITTEN:
        if isinstance(run.optimizer.init, str) and run.optimizer.init == "random":
            return Advice("try another seed", {})
        return advise(run, {"optimizer.init": "random"})
    coordinates, way = run.problem.coordinates, np.linalg.norm(theta - run.trace.theta)
    for digits in range(2, _FLOAT_DIGITS + 1):
        start = [float(f"{value:.{digits}g}") + 0.0 for value in coordinates.to_user(theta)]
        written = coordinates.from_user(np.array(start))
        is_close = np.linalg.norm(written - theta) <= _START_PRECISION * way
        if is_close and run.problem.is_feasible(written[None])[0]:
            break
    is_risky = run.lr and run.lr > RISKY_RATE * safe_rate(run)
    lower = with_rate(run, safe_rate(run)) if is_risky else {}
    return advise(run, {"optimizer.init": start} | lower)
