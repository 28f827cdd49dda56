"""What the shape of a run's curve shows, where theory does not say how the run must end.

Parts of a run are given as shares of its steps: `gaps_between(0.75, 1)` is its last quarter.
"""

import numpy as np

from gdexp.engine.arrays import EPS, Array
from gdexp.engine.monitor import Trace
from gdexp.verdict.evidence import Evidence

_SAME_GAP = 1e-9  # Gaps that differ by less than this share differ by rounding.
_VISIBLE_RISE = 1e-3  # Rises that add up to a smaller share of the gap do not make a bounce.
# Momentum rings before it settles. At the usual β = 0.9, its swings shrink 30,000-fold in so many
# steps, and before that they prove nothing.
_RINGING_STEPS = 200
_REVERSAL = 0.99  # A zigzag's step undoes at least this share of the step before it.
_NO_SHORTER = 0.999  # It keeps at least this share of that step's squared length.
_VISIBLE_MOVE = 1e-10  # A step shorter than this share of θ may be the jitter of rounding.
# In a cycle or in chaos, a single new low comes by chance. Progress puts this share of the late
# points below all the early ones.
_NEW_LOWS = 0.1
# An accelerated method's gap falls as 1/k², so to about a fifth from the second quarter to the
# last. If it keeps more than this share, the run only creeps towards a cycle.
_ACCELERATED_FALL = 0.9
RATE_ROUNDING = 1e-9  # η·L may come out this far above 1 at η = 1/L.


def ends_above_start(run: Evidence) -> bool:
    """Whether the usual gap in the last quarter is clearly larger than the first gap."""
    initial = run.gaps[0]
    # From a start near θ*, sampling noise alone may add up to about half of J*.
    noise = abs(run.problem.optimal_loss) / 2 if run.trace.sampled else run.gap_rounding
    usual = np.median(run.gaps_between(0.75, 1))
    return bool(usual > max(initial, noise) + _SAME_GAP * abs(initial))


def keeps_growing(run: Evidence) -> bool:
    """Whether every gap in the last quarter is over twice the largest of the first half."""
    return bool(run.gaps_between(0.75, 1).min() > 2 * run.gaps_between(0, 0.5).max())


def is_crawling_back(run: Evidence) -> bool:
    """Whether an overshoot left the run above its start, and it has been descending since.

    That is usual where J is steep on one side of θ* and gentle on the other, as exp(x) − x is.
    """
    gaps = run.gaps_between(0.5, 1)
    has_trend = len(gaps) > 2  # One fall alone may be half of a bounce.
    rises, net_fall = _rises_and_net_fall(run)
    return has_trend and rises < net_fall / 2 and ends_above_start(run)


def looks_unsettled(run: Evidence) -> bool:
    """Whether the run bounces or zigzags, or stays above its start without coming back."""
    is_thrown_off = ends_above_start(run) and not is_crawling_back(run)
    return is_thrown_off or _keeps_bouncing(run) or _zigzags(run)


def _rises_and_net_fall(run: Evidence) -> tuple[float, float]:
    """The sum of all rises of the gap in the second half, and how far it fell from end to end."""
    gaps = run.gaps_between(0.5, 1)
    return float(np.maximum(np.diff(gaps), 0).sum()), float(gaps[0] - gaps[-1])


def _keeps_bouncing(run: Evidence) -> bool:
    """Whether the gap goes up and down in the second half, in swings that do not halve."""
    may_ring = run.dynamics.beta or run.traits.is_adaptive
    if run.trace.sampled or (may_ring and run.iterations < _RINGING_STEPS):
        return False  # A sampled curve always jitters, and `noise.py` judges that.
    if _only_ripples(run):
        return False
    rises, net_fall = _rises_and_net_fall(run)
    swings = rises > max(_VISIBLE_RISE * np.abs(run.gaps_between(0.5, 1)).max(), net_fall / 2)
    persists = np.ptp(run.gaps_between(0.75, 1)) > np.ptp(run.gaps_between(0.5, 0.75)) / 2
    return bool(swings and persists and run.gap > run.gap_rounding)


def _only_ripples(run: Evidence) -> bool:
    """Whether an accelerated method has a safe η for a smooth convex loss.

    Its ripples then die down, though a decaying η may stretch one over the whole of a run. Where no
    bound on the curvature is known, L is the measured one that `lr=auto` relies on.
    """
    is_convex = run.problem.count and run.problem.optimum is not None
    if not (run.traits.is_accelerated and run.lr and is_convex):
        return False
    return run.lr * run.objective.L <= 1 + RATE_ROUNDING


def has_risen_lately(run: Evidence) -> bool:
    """Whether the gap has gone up at any point in the second half."""
    return bool((np.diff(run.gaps_between(0.5, 1)) > 0).any())


def _zigzags(run: Evidence) -> bool:
    """Whether θ leaps to and fro without slowing, which a level curve can hide."""
    trace = run.trace
    if trace.sampled or len(trace.recent) < 3 or run.dynamics.decays:
        return False
    before, last = np.diff(trace.recent, axis=0)
    reverses = before @ last < -_REVERSAL * (before @ before)
    is_visible = np.linalg.norm(last) > _VISIBLE_MOVE * np.linalg.norm(trace.theta)
    return bool(reverses and is_visible and last @ last >= _NO_SHORTER * (before @ before))


def is_passing_spike(run: Evidence) -> bool:
    """Whether a method that chooses its own step size comes back to about its first gap."""
    if not (trace := run.longer_trace) or trace.ending == "blowup":
        return False
    return bool(_last_quarter(trace).min() <= trace.gaps[0] + trace.typical_change)


def progresses_despite_rises(run: Evidence) -> bool:
    """Whether a method whose step size η does not fix goes on getting lower."""
    if not (trace := run.longer_trace) or trace.ending == "blowup":
        return False
    if trace.ending == "rule":  # It comes to rest, which is progress unless it was thrown off.
        return bool(trace.gaps[-1] < trace.gaps[0])
    early_low = trace.gaps[2 * trace.steps <= trace.steps[-1]].min() - run.baseline
    late_low = np.quantile(_last_quarter(trace), _NEW_LOWS) - run.baseline
    # Once only rounding is left of the gap, there are no new lows to reach.
    has_arrived = run.minimum is not None and late_low <= max(run.gap_rounding, EPS * run.gaps[0])
    if run.traits.is_accelerated and not has_arrived:
        first, last = np.searchsorted(trace.steps, np.array([0.25, 0.5]) * trace.steps[-1])
        earlier = np.median(trace.gaps[first : last + 1]) - run.baseline
        later = np.median(_last_quarter(trace)) - run.baseline
        return bool(later < min(_ACCELERATED_FALL * earlier, run.gaps[0]))
    return bool(has_arrived or late_low < early_low - _SAME_GAP * abs(early_low))


def _last_quarter(trace: Trace) -> Array:
    return trace.gaps[np.searchsorted(trace.steps, 0.75 * trace.steps[-1]) :]
