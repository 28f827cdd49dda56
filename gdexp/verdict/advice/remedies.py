"""One remedy for each kind of trouble. It is None where there is nothing to recommend."""

import numpy as np

from gdexp.descent.dynamics import Stability
from gdexp.descent.reruns import TELLING_STEPS
from gdexp.reference.linear import LinearProblem
from gdexp.verdict.advice.approach import change_approach, is_lost_in_rounding, stronger_method
from gdexp.verdict.advice.outside import let_solver_finish
from gdexp.verdict.advice.overrides import (
    DEFAULTS,
    LEAST_ADVISED_STEPS,
    RISKY_RATE,
    Advice,
    Overrides,
    advise,
    changes_nothing,
    decaying_rate,
    default_rule,
    needs_decay,
    raised_caps,
    rounded,
    safe_rate,
    tighter_rule,
    with_rate,
    without_needless_decay,
    without_ripples,
)
from gdexp.verdict.advice.pace import (
    distance_left,
    ill_conditioning_reason,
    shows_trend,
    steps_needed,
    steps_to_cross,
)
from gdexp.verdict.advice.starts import start_at, start_elsewhere
from gdexp.verdict.curve import has_risen_lately
from gdexp.verdict.evidence import Evidence

# How long the advised run may be, and by what factor it is longer than this one.
_AFFORDABLE_WORK = 3e9  # rough operations, or about a second
_AFFORDABLE_GROWTH = 20  # The user has waited for this run, so this much more is always allowed.
_LONGER = 4  # A new decaying schedule halves the mean η, and should still get twice as far.
_MUCH_LONGER = 10  # Where the gap falls only as the root of the steps, this cuts it to a third.

# Lowering η.
_CUT_WITH_LIMIT, _CUT_WITHOUT_LIMIT = 2, 4  # Without a proven limit, the safe rate is a guess.
_BOUNCE_GROWTH = 1e3  # A gap that has grown less than this is bouncing, and not running away.
_DECAYING_HEADROOM = 10  # An adaptive η that decays may start this far above the safe one.
_KINK_HEADROOM = 10  # Steps towards a kink should cover the way in the first tenth of the run.

# Reducing noise.
_BIAS_CUT = 3  # An average's bias falls with η², so a third of η leaves a ninth of it.
_NOISE_CUT = 5  # A noise floor is proportional to η.
_MOST_LUCK = 20  # Advice must beat the last gap, which may lie up to this far below the floor.
_MOST_OF_THE_WAY = 0.8  # A run at this relative distance has hardly set out.
_NOISE_MARGIN = 3  # One noisy run is a rough guide, so it gets more steps where they are cheap.

# Changing η for a run that is on its way.
_WORTHWHILE_SPEEDUP = 1.8  # It about halves the steps.
_WORTHWHILE_SPEEDUP_OF_AVERAGE = 10  # A higher η also adds to the bias of an average.

_SUGGESTED_L2 = 0.01  # for a mean loss on standardized columns: small, yet it bounds θ
_MID_SWING_STEP = 10  # A pause is mid-swing if a gradient step would be this many times `tol`.
_SLOPE_CUT = 1e-5  # The gradient rule then asks for this share of the present slope.


def lower_rate(run: Evidence) -> Advice | None:
    """Advise a run that has diverged, bounces or has overshot."""
    if not run.lr:
        # A built-in method without η only goes downhill, so smaller steps are no remedy for it.
        return Advice("make the method take smaller steps", {}) if run.stepper.is_plugin else None
    blew_up = run.trace.ending == "blowup"
    if not blew_up and (advice := _settle_on_kink(run)):
        return advice
    bounces = run.gap < _BOUNCE_GROWTH * run.gaps[0] and not (blew_up or run.is_unstable)
    if bounces:
        if ill_conditioning_reason(run):  # A safe η would hardly move.
            return change_approach(run)
        if run.traits.is_adaptive:
            lr = min(run.lr / 2, _DECAYING_HEADROOM * safe_rate(run))
            caps = raised_caps(run, max(_LONGER * run.iterations, LEAST_ADVISED_STEPS))
            return advise(run, with_rate(run, lr) | decaying_rate(run) | caps)
    cut = _CUT_WITH_LIMIT if run.dynamics.limit else _CUT_WITHOUT_LIMIT
    lr = min(safe_rate(run), run.lr / cut)
    steps = max(min(steps_to_cross(run, lr / run.lr), _affordable_steps(run)), LEAST_ADVISED_STEPS)
    overrides = with_rate(run, lr) | raised_caps(run, steps)
    if bounces:  # A decay or a loose tolerance could end the shorter steps no lower than these.
        is_loose = run.optimizer.tolerance > DEFAULTS.tolerance
        overrides |= without_needless_decay(run) | (default_rule(run) if is_loose else {})
    return advise(run, overrides)


def _settle_on_kink(run: Evidence) -> Advice | None:
    """Where the slope stays steep up to the minimum, only a decaying η settles."""
    if not run.heads_for_kink:
        return None
    cause = "the minimum is a kink"
    if (
        run.is_at_lowest_known_minimum and run.optimizer.stop == "gradient"
    ):  # The gradient never gets small.
        return advise(run, default_rule(run), cause)
    if run.is_at_lowest_known_minimum and not run.lr:
        return None
    suits_no_rate = ill_conditioning_reason(run) and not run.traits.is_superlinear
    if suits_no_rate and (advice := change_approach(run)) and advice.overrides:
        return advice
    steps = max(_LONGER * run.iterations, LEAST_ADVISED_STEPS)
    slope = float(np.linalg.norm(run.problem.gradients(run.start[None])))
    step_per_rate = 1.0 if run.traits.is_adaptive and run.lr else slope
    way = float(np.linalg.norm(run.trace.theta - run.start)) + distance_left(run)
    enough = rounded(_KINK_HEADROOM * way / step_per_rate / steps) if step_per_rate and way else 1.0
    if run.problem.count:  # A mean of many kinks is far less steep near its minimum.
        steps = max(steps, int(min(_MUCH_LONGER * steps, _affordable_steps(run))))
    overrides: Overrides = decaying_rate(run)
    if not run.lr:  # A method that chooses its own steps gets stuck on a kink.
        overrides = {"optimizer": "batch", "optimizer.lr": enough, "optimizer.schedule": "cosine"}
    elif run.lr < enough:
        overrides = {"optimizer.lr": enough} | overrides
    elif not run.optimizer.takes_schedule:
        overrides = with_rate(run, run.lr / _CUT_WITHOUT_LIMIT)
    overrides |= raised_caps(run, steps) | default_rule(run)
    return None if changes_nothing(run, overrides) else advise(run, overrides, cause)


def shrink_bias(run: Evidence) -> Advice:
    """Advise an averaged run that its bias holds up: lower η, and take more steps to make up."""
    if not run.lr:
        return Advice("make the method take smaller steps", {})
    overrides = with_rate(run, run.lr / _BIAS_CUT) | _shuffled(run)
    overrides |= raised_caps(run, _MUCH_LONGER * run.iterations)
    return advise(run, overrides | tighter_rule(run))


def reduce_noise(run: Evidence, floor: float) -> Advice:
    """Advise a run on its noise floor: let η decay or else lower it, and take more steps."""
    # Noise shortens adaptive steps. Less of it will not carry them over most of the way to θ*.
    is_far = run.traits.is_adaptive and (run.distance or 0) > _MOST_OF_THE_WAY
    if is_far and (advice := change_approach(run)) and advice.overrides:
        return advice
    luck = min(max(floor / (run.gap or floor), 1), _MOST_LUCK)
    starts_to_decay = run.optimizer.takes_schedule and not run.dynamics.decays
    steps = luck * run.iterations * (_LONGER if starts_to_decay else _MUCH_LONGER)
    steps = max(steps, min(_NOISE_MARGIN * steps, _affordable_steps(run)), LEAST_ADVISED_STEPS)
    lower = decaying_rate(run) or (with_rate(run, run.lr / _NOISE_CUT) if run.lr else {})
    # A step that noise has made short by chance would meet the stop rule again.
    rule = {"optimizer.tol": 0} if run.trace.ending == "rule" else tighter_rule(run)
    overrides = lower | _shuffled(run) | raised_caps(run, steps) | rule
    if changes_nothing(run, overrides):
        return Advice("train for longer", {})
    is_own_rate = run.stepper.is_plugin and not lower
    return advise(run, overrides, aside=". Its steps must also shrink as it goes" * is_own_rate)


def _shuffled(run: Evidence) -> Overrides:
    """In a fixed order, the rows of a short last batch count for more however small η gets."""
    is_uneven = run.objective.n_samples % run.objective.batch
    return {"optimizer.shuffle": True} if is_uneven and not run.optimizer.shuffles else {}


def add_penalty(run: Evidence) -> Advice:
    """Advise a run on a loss that has no minimum."""
    problem = run.problem
    assert isinstance(problem, LinearProblem)
    if problem.objective.l2 or problem.objective.l1:  # Only the intercept is left to run away.
        if problem.objective.classifies:
            return Advice("a class has no training rows, so lower dataset.test_fraction", {})
        return Advice("the intercept runs away, so check the training targets", {})
    overrides: Overrides = {
        "objective.l2": _SUGGESTED_L2 * (problem.count if problem.summed else 1)
    }
    # With the default settings and a fair η, the same method will find the new minimum.
    optimizer = run.optimizer
    has_defaults = (optimizer.caps(), optimizer.tolerance) == (DEFAULTS.caps(), DEFAULTS.tolerance)
    is_stable = run.dynamics.stability == Stability.STABLE
    has_fair_rate = is_stable and (run.lr or 0) > safe_rate(run) / 2
    if not (has_defaults and problem.design.standardize and has_fair_rate):
        overrides |= stronger_method(run)
    return advise(run, overrides, aside=". The penalty gives it one, but changes the model")


def take_proximal_steps(run: Evidence) -> Advice:
    """Advise a plug-in that follows the gradients alone, on a J that needs proximal steps."""
    remedy = "gradients leave out the penalty, so end each step with objective.prox"
    overrides = stronger_method(run) or {"optimizer": "fista"}
    return Advice(f"{remedy}, or {advise(run, overrides).text}", overrides)


def run_longer_despite_rises(run: Evidence) -> Advice | None:
    """Advise a run that makes progress in fits and starts, so that its curve shows no trend."""
    steps = max(_MUCH_LONGER * run.iterations, _MUCH_LONGER * TELLING_STEPS)
    if ill_conditioning_reason(run) or steps > max(
        _affordable_steps(run), _AFFORDABLE_GROWTH * run.iterations
    ):
        return change_approach(run)
    return advise(run, without_ripples(run) | tighter_rule(run) | raised_caps(run, steps))


def go_further(run: Evidence) -> Advice | None:
    """Advise a run that was still on its way when it ended."""
    if run.minimum is None:  # On a kinked loss, the careful descent may not have settled either.
        return _settle_on_kink(run) if run.has_kinked_loss else None
    # The minimum ahead may be too high to be worth reaching. With θ* known, that is so if reaching
    # it would not halve the gap.
    if run.height_above_lowest > (0 if run.problem.optimum is None else run.gap / 2):
        return start_elsewhere(run)
    analysis = run.local_analysis
    if analysis and analysis.escape is not None:  # It is heading for a saddle or an inflection.
        return _continue_past_turning_point(run) or start_at(run, analysis.escape)
    return (
        _continue_past_turning_point(run)
        or _settle_on_kink(run)
        or let_solver_finish(run)
        or _allow_time_to_learn_curvature(run)
        or _let_plugin_finish(run)
        or _more_steps(run)
    )


def _continue_past_turning_point(run: Evidence) -> Advice | None:
    """Advise a run with momentum whose steps were short only at the turn of a swing."""
    # A gradient step has the length η·‖g‖, and lowers the loss by about η·‖g‖².
    power = {"step": 1, "loss": 2}.get(run.optimizer.stop)
    traits, lr = run.traits, run.dynamics.lr
    may_swing = not (traits.is_gradient_step or traits.is_adaptive or run.trace.sampled)
    if not (run.trace.ending == "rule" and may_swing and power and lr) or run.schedule_ran_out:
        return None
    if run.trace.by_own_rule:
        return None
    slope = float(np.linalg.norm(run.problem.shortest_subgradients(run.trace.theta[None])))
    if lr * slope**power < _MID_SWING_STEP * run.optimizer.tolerance:
        return None
    overrides = {"optimizer.stop": "gradient", "optimizer.tol": rounded(_SLOPE_CUT * slope)}
    overrides |= raised_caps(run, max(_MUCH_LONGER * run.iterations, LEAST_ADVISED_STEPS))
    return advise(run, overrides, "it only paused at the turn of a swing")


def _allow_time_to_learn_curvature(run: Evidence) -> Advice | None:
    """Advise a method that speeds up as it learns the curvature, and was cut off before it had."""
    is_early = (
        run.trace.ending == "cap"
        and run.iterations < LEAST_ADVISED_STEPS
        and not run.is_at_lowest_known_minimum
    )
    if not (run.traits.is_superlinear and is_early) or is_lost_in_rounding(run.problem):
        return None
    steps = max(_MUCH_LONGER * run.iterations, LEAST_ADVISED_STEPS)
    return advise(run, tighter_rule(run) | raised_caps(run, steps))


def _let_plugin_finish(run: Evidence) -> Advice | None:
    """Advise only a higher cap if that is seen to do. A plug-in's η may be just its first step."""
    if not (run.stepper.is_plugin and run.lr and (trace := run.longer_trace)):
        return None
    has_arrived = trace.gaps[-1] - run.baseline <= min(run.converged_gap, run.gap / 2)
    caps = raised_caps(run, 2 * int(trace.steps[-1]))
    return advise(run, caps) if trace.ending == "rule" and has_arrived and caps else None


def _more_steps(run: Evidence) -> Advice | None:
    """Advise more steps, with a better η and tolerance where needed, if that is affordable."""
    overrides, speedup = tighter_rule(run), _speedup(run)
    steps = steps_needed(run, speedup, overrides.get("optimizer.tol", run.optimizer.tolerance))
    affordable = 0 if ill_conditioning_reason(run) else _affordable_steps(run)
    if steps > max(affordable, _AFFORDABLE_GROWTH * run.iterations):
        if (
            run.is_at_lowest_known_minimum and run.trace.measure
        ):  # It is there, so let the stop rule say so.
            return advise(run, {"optimizer.tol": rounded(2 * run.trace.measure, upwards=True)})
        return change_approach(run)
    if run.lr and speedup != 1:
        overrides = with_rate(run, speedup * run.lr) | overrides
    overrides |= raised_caps(run, steps) | without_needless_decay(run) | without_ripples(run)
    if not overrides:
        return change_approach(run)
    return advise(run, overrides | (decaying_rate(run) if needs_decay(run) else {}))


def _affordable_steps(run: Evidence) -> float:
    return _AFFORDABLE_WORK / max(run.operations / max(run.iterations, 1), 1)


def _speedup(run: Evidence) -> float:
    """The factor that takes η to the safe rate, or 1 where that is not worth it."""
    if not run.lr:
        return 1.0
    factor = safe_rate(run) / run.lr
    if factor < 1 and without_needless_decay(run) and run.dynamics.stability != Stability.STABLE:
        return factor  # It may be only the decay that has made its peak η safe.
    if run.is_tuned:
        return 1.0
    is_average = run.traits.averages and run.trace.sampled
    if factor > (_WORTHWHILE_SPEEDUP_OF_AVERAGE if is_average else _WORTHWHILE_SPEEDUP):
        return factor
    return factor if factor < 1 / RISKY_RATE and _may_swing_later(run) else 1.0


def _may_swing_later(run: Evidence) -> bool:
    """Whether an η above the safe rate may yet keep the run from settling."""
    is_stable = run.dynamics.stability == Stability.STABLE
    if is_stable or run.traits.is_adaptive or run.is_noisy or run.trace.ending == "rule":
        return False
    has_risen = has_risen_lately(run)
    # Trouble may start late, at a steep row or where the curvature grows.
    may_surprise = run.trace.sampled or not run.problem.curvature_is_bound
    is_too_short_to_tell = may_surprise and not shows_trend(run)
    return (
        has_risen or is_too_short_to_tell or run.dynamics.decays or run.local_analysis is not None
    )
