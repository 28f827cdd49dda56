"""How well a linear model fits, in terms that do not depend on its loss."""

import numpy as np

from gdexp.engine.arrays import Array
from gdexp.engine.weights import Weights
from gdexp.objectives.links import likeliest, mean_of
from gdexp.objectives.row_loss import RowLoss


def fit_scores(loss: RowLoss, scores: Array, y: Array, weights: Weights) -> dict[str, float]:
    """The accuracy for classes, and else R² and the RMSE of the predicted means."""
    if loss.classifies:
        return {"accuracy": weights.mean(likeliest(scores) == y)}
    shifted = y - y[0]  # This makes the variance of equal targets exactly 0.
    variance = weights.mean((shifted - weights.mean(shifted)) ** 2) or np.nan
    squares = weights.mean((mean_of(loss.link, scores[:, 0]) - y) ** 2)
    return {"r2": 1 - squares / variance, "rmse": squares**0.5}
