"""The steps of a run, taken again in plain NumPy with exact gradients."""

import math

import numpy as np

from tests.audit.cases import Fit

REPLAYED = "batch", "sgd", "momentum", "nesterov"
MOST_STEPS = 30  # of a full batch that are compared. They reach past every drawn warm-up.
NUDGE = 1e-9  # How far such a change of η moves the loss shows how chaotic a run is.


def _rates(run, count):
    """η for the first steps, as a multiple of the whole gradient."""
    case, rows, steps = run.case, len(run.case.problem.y), np.arange(count)
    batch, warmup = case.batch or rows, case.keys.get("warmup", 0)
    lr = run.result.metrics["lr"] * (batch / rows if case.problem.reduction == "sum" else 1)
    per_pass, allowed = math.ceil(rows / batch), case.keys.get("max_iter", 100_000)
    if "max_epochs" in case.keys:
        epochs, part = divmod(case.keys["max_epochs"], 1)
        allowed = epochs * per_pass + math.ceil(part * rows / batch)
    done = np.maximum(steps - warmup, 0)
    slowing, progress = 1 + case.keys.get("decay", 0.1) * done / per_pass, done / (allowed - warmup)
    shares = {
        "constant": 1,
        "inverse_time": 1 / slowing,
        "inverse_sqrt": slowing**-0.5,
        "linear": 1 - progress,
        "cosine": (1 + np.cos(np.pi * progress)) / 2,
    }
    return lr * np.where(steps < warmup, (steps + 1) / max(warmup, 1), shares[case.schedule])


def _prox(oracle, theta, rate):
    if oracle.l1:
        lengths = np.sqrt(theta**2 @ oracle.groups.T)
        cuts = np.minimum(rate * oracle.l1 / oracle.y_scale / lengths, 1)
        theta = theta * (1 - cuts @ oracle.groups)
    units = (oracle.scales / oracle.y_scale).astype(float)
    return np.clip(theta, oracle.lower * units, oracle.upper * units)


def _losses(run, rates, average, steps):
    """The losses after these steps, which are counted from 0, for plain or momentum steps."""
    oracle, beta, unit = run.oracle, run.result.metrics.get("beta", 0.0), run.oracle.y_scale
    rows = ((oracle.design - oracle.centres) / oracle.scales).astype(float)
    y, l2 = oracle.y - oracle.y_centre, run.case.problem.l2 * oracle.penalized
    theta = oracle.step_for_optimizer(oracle.shaped(run.start) - oracle.origin).astype(float)

    velocity, path = 0 * theta, []
    look_ahead = beta if run.case.method == "nesterov" else 0.0
    for rate in rates:
        point = theta + look_ahead * velocity
        slopes = oracle.row_loss(unit * rows @ point.T, y)[1] / unit
        velocity = beta * velocity - rate * (oracle.weights * slopes.T @ rows + l2 * point)
        theta = theta + velocity
        theta = _prox(oracle, theta, rate) if run.case.problem.needs_prox else theta
        path.append(theta)
    if average:
        path = np.cumsum(path, axis=0) / np.arange(1, len(path) + 1)[:, None, None]
    return [oracle.loss(oracle.origin + oracle.step_for_user(path[step])) for step in steps]


def losses_without_noise(run, average):
    """The last loss of a sampled run, and the usual one in its last quarter."""
    count = run.result.iterations
    late = np.linspace(0.75 * (count - 1), count - 1, 21).astype(int)
    losses = _losses(run, _rates(run, count), average, late)
    return losses[-1], np.median(losses)


def faults(run):
    """A full batch takes exact gradients, so its curve must be that of the replay."""
    case, curve, oracle = run.case, run.result.curve, run.oracle
    is_exact = isinstance(case.problem, Fit) and not case.batch and case.problem.facts.smooth
    if not (is_exact and case.steps_of in REPLAYED):
        return
    last = np.flatnonzero(curve["step"] <= MOST_STEPS)[-1]
    if not (count := int(curve["step"][last])):
        return
    average = case.method == "sgd" and case.keys.get("average")
    true, nudged = (
        _losses(run, _rates(run, count) * factor, average, [count - 1])[0]
        for factor in (1, 1 + NUDGE)
    )
    allowed = 1e-7 * true + 100 * abs(nudged - true) + oracle.precision + oracle.rounding(run.start)
    is_calm = true < 1e100 and abs(nudged - true) < 1e-4 * true
    if is_calm and not abs(curve["loss"][last] - true) <= allowed:
        yield "wrong steps", f"step {count} has J = {curve['loss'][last]:.12g}, not {true:.12g}"
