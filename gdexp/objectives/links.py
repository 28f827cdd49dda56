"""Link functions, which tie a row's score θᵀx to the mean of its target."""

from typing import Literal

import numpy as np

from gdexp.engine.arrays import Array, Indices

Link = Literal["identity", "log", "logit"]


def mean_of(link: Link, scores: Array) -> Array:
    """The inverse link: what these scores predict."""
    with np.errstate(over="ignore"):
        if link == "logit":
            return np.asarray(1 / (1 + np.exp(-scores)))
        return np.exp(scores) if link == "log" else scores


def score_of(link: Link, means: Array) -> Array:
    """The link itself. It is infinite for a mean that no score reaches."""
    with np.errstate(all="ignore"):
        if link == "logit":
            return np.asarray(np.log(means) - np.log1p(-means))
        return np.log(means) if link == "log" else means


def class_scores(scores: Array) -> Array:
    """A column for each class. Of two classes, the first has the score 0."""
    return np.concatenate([np.zeros_like(scores), scores], -1) if scores.shape[-1] == 1 else scores


def probabilities(scores: Array) -> Array:
    """Each class's probability under the logit link, which for more than two is the softmax."""
    every = class_scores(scores)
    odds = np.exp(every - every.max(axis=-1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=-1, keepdims=True))


def likeliest(scores: Array) -> Indices:
    """Each row's class. A score of exactly 0 goes to the second of two."""
    return np.asarray(scores.argmax(axis=-1) if scores.shape[-1] > 1 else (scores[..., 0] >= 0) * 1)
