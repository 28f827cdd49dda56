"""The steps of a sampled run, taken again in plain NumPy with exact gradients."""

import math

import numpy as np


def _rates(run):
    """η for each step, as a multiple of the whole gradient."""
    case, rows, steps = run.case, len(run.case.problem.y), np.arange(run.result.iterations)
    lr = run.result.metrics["lr"] * (case.batch / rows if case.problem.reduction == "sum" else 1)
    per_pass, (epochs, part) = math.ceil(rows / case.batch), divmod(case.keys["max_epochs"], 1)
    if case.schedule == "cosine":
        allowed = epochs * per_pass + math.ceil(part * rows / case.batch)
        return lr * (1 + np.cos(np.pi * steps / allowed)) / 2
    decay = case.keys.get("decay", 0.1) if case.schedule == "inverse_time" else 0
    return lr / (1 + decay * steps / per_pass)


def losses_without_noise(run, average):
    """The last loss, and the usual one in the last quarter, for plain or momentum steps."""
    oracle, beta = run.oracle, run.result.metrics.get("beta", 0.0)
    rows = ((oracle.design - oracle.centres) / oracle.scales).astype(float)
    y, l2 = (oracle.y - oracle.y_centre) / oracle.y_scale, run.case.problem.l2 * oracle.penalized
    start = np.reshape(run.start, oracle.origin.shape)
    theta = oracle.step_for_optimizer(start - oracle.origin).astype(float)

    velocity, path = 0 * theta, []
    look_ahead = beta if run.case.method == "nesterov" else 0.0
    for rate in _rates(run):
        point = theta + look_ahead * velocity
        slopes = oracle.row_loss(rows @ point.T, y)[1]
        velocity = beta * velocity - rate * (oracle.weight * slopes.T @ rows + l2 * point)
        theta = theta + velocity
        path.append(theta)
    if average:
        path = np.cumsum(path, axis=0) / np.arange(1, len(path) + 1)[:, None, None]

    late = np.linspace(0.75 * (len(path) - 1), len(path) - 1, 21).astype(int)
    losses = [oracle.loss(oracle.origin + oracle.step_for_user(path[step])) for step in late]
    return losses[-1], np.median(losses)
