"""How well a linear model fits its own rows, and others. θ is in the user's units."""

import numpy as np

from gdexp.engine.arrays import Array
from gdexp.engine.design import Design
from gdexp.engine.loss import Loss, total_and_slopes
from gdexp.engine.rows import Rows, linear_scores
from gdexp.engine.weights import Weights
from gdexp.objectives.links import likeliest, mean_of
from gdexp.objectives.row_loss import RowLoss


def of_training_rows(
    design: Design, objective: RowLoss, theta: Array, scores: Array | None
) -> dict[str, float]:
    """The rows' `scores` at θ are worked out unless they are given."""
    if scores is None:
        scores = linear_scores(design.x, theta, design.intercept)
    found = _of_predictions(objective, scores, design.y, Weights.normalized(design.sample_weights))
    found.pop("rmse", None)  # It is recorded only for held-out rows.
    slopes = theta.reshape(-1, design.size)[:, design.coordinates.first_feature :]
    return found | ({"n_nonzero": int(np.count_nonzero(slopes))} if objective.l1 else {})


def of_other_rows(
    design: Design,
    objective: RowLoss,
    loss: Loss,
    theta: Array,
    x: Rows,
    y: Array,
    sample_weights: Array | None,
) -> dict[str, float]:
    """`loss` is the objective's. Class weights count in it, but not in the accuracy."""
    scores = linear_scores(x, theta, design.intercept)
    total, _ = total_and_slopes(loss, scores, y, design.weights_of(y, sample_weights))
    found = _of_predictions(objective, scores, y, Weights.normalized(sample_weights))
    return {"loss": total / len(y)} | found


def _of_predictions(loss: RowLoss, scores: Array, y: Array, weights: Weights) -> dict[str, float]:
    """The accuracy for classes, and else R² and the RMSE of the predicted means."""
    if loss.classifies:
        return {"accuracy": weights.mean(likeliest(scores) == y)}
    shifted = y - y[0]  # This makes the variance of equal targets exactly 0.
    variance = weights.mean((shifted - weights.mean(shifted)) ** 2) or np.nan
    squares = weights.mean((mean_of(loss.link, scores[:, 0]) - y) ** 2)
    return {"r2": 1 - squares / variance, "rmse": squares**0.5}
