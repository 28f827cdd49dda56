"""The standard problems of convex solvers: raw, and without an intercept."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.signal
import scipy.sparse
from scipy.special import expit, logsumexp
from sklearn.datasets import load_digits, load_svmlight_file
from sklearn.preprocessing import normalize

import gdexp

A9A = Path(__file__).parents[2] / "shared" / "data" / "libsvm" / "a9a"


class Problem(NamedTuple):
    name: str
    x: Any
    y: np.ndarray
    objective: Any
    weights: np.ndarray | None = None

    def fit(self, optimizer: Any) -> Any:
        keys = {"intercept": False, "standardize": False, "sample_weight": self.weights}
        return gdexp.fit(self.x, self.y, optimizer, self.objective, **keys)

    def theta(self, result: Any) -> np.ndarray:
        """With zeros for the empty columns that a fit leaves out."""
        theta = np.zeros((*result.theta.shape[:-1], self.x.shape[1]))
        theta[..., [int(name[1:]) for name in result.names]] = result.theta
        return theta

    def loss(self, theta: np.ndarray) -> float:
        """Worked out apart from gdexp."""
        return self._loss_and_slopes(theta)[0]

    def loss_and_gradient(self, theta: np.ndarray) -> tuple[float, np.ndarray]:
        """For one score a row, and without l1."""
        loss, slopes = self._loss_and_slopes(theta)
        weighted = slopes if self.weights is None else slopes * self.weights / self.weights.mean()
        return loss, weighted @ self.x / len(slopes) + self.objective.l2 * theta

    def _loss_and_slopes(self, theta: np.ndarray) -> tuple[float, Any]:
        scores, objective, y = self.x @ theta.squeeze().T, self.objective, self.y
        if scores.ndim > 1:
            losses, slopes = logsumexp(scores, axis=1) - scores[np.arange(len(y)), y], None
        elif isinstance(objective, gdexp.Logistic):
            losses, slopes = np.logaddexp(0, scores) - y * scores, expit(scores) - y
        elif isinstance(objective, gdexp.Poisson):
            losses, slopes = (means := np.exp(scores)) - y * scores, means - y
        else:
            delta = getattr(objective, "delta", np.inf)
            slopes = np.clip(scores - y, -delta, delta)
            losses = slopes * (scores - y - slopes / 2)
        penalty = objective.l2 * np.sum(theta**2) / 2 + objective.l1 * np.abs(theta).sum()
        return np.average(losses, weights=self.weights) + penalty, slopes


def _signal(x: Any, random: np.random.Generator, active: float, strength: float) -> np.ndarray:
    scores = x @ (random.standard_normal(x.shape[1]) * (random.random(x.shape[1]) < active))
    return strength * (scores - scores.mean()) / scores.std() + random.logistic(size=len(scores))


def text(rows: int = 20_242, columns: int = 47_236) -> tuple[Any, np.ndarray]:
    """Shaped like rcv1: about 74 words in a document, by Zipf's law, as tf-idf. Labels are 0, 1."""
    random = np.random.default_rng(0)
    chances = random.permutation((np.arange(columns) + 5.0) ** -1.1)
    starts = np.append(0, np.cumsum(1 + random.lognormal(4.37, 0.6, rows).astype(int)))
    words = random.choice(columns, starts[-1], p=chances / chances.sum())
    x = scipy.sparse.csr_matrix((np.ones(len(words)), words, starts), shape=(rows, columns))
    x.sum_duplicates()
    rarity = 1 + np.log((rows + 1) / (np.bincount(x.indices, minlength=columns) + 1))
    x.data = (1 + np.log(x.data)) * rarity[x.indices]
    return (x := normalize(x)), (_signal(x, random, 1, 4) > 0) * 1.0


def correlated(rows: int, columns: int, active: float = 1) -> tuple[np.ndarray, np.ndarray]:
    """Each column has the correlation 0.6 with the one before."""
    random = np.random.default_rng(0)
    x = scipy.signal.lfilter([0.8], [1, -0.6], random.standard_normal((rows, columns)))
    return x, _signal(x, random, active, 3)


def logistic() -> Iterator[Problem]:
    """With scikit-learn's C = 1."""
    tables = {"text, 20,242 × 47,236": text(), "dense, 200,000 × 100": correlated(200_000, 100)}
    if A9A.is_file():
        x, y = load_svmlight_file(A9A)
        x.indices, x.indptr = x.indices.astype(np.int32), x.indptr.astype(np.int32)
        tables = {"a9a": (x, y), **tables}
    for name, (x, y) in tables.items():
        yield Problem(name, x, (y > 0) * 1.0, gdexp.Logistic(l2=1 / len(y)))


def softmax() -> Problem:
    x, y = load_digits(return_X_y=True)
    return Problem("digits", x / 16, y, gdexp.Logistic(l2=1 / len(y)))


def sparse_softmax(rows: int, columns: int, classes: int = 10) -> Problem:
    x, random = text(rows, columns)[0], np.random.default_rng(1)
    scores = x @ random.standard_normal((columns, classes))
    noisy = 4 * (scores - scores.mean(axis=0)) / scores.std() + random.gumbel(size=scores.shape)
    name = f"text, {rows:,} × {columns:,}"
    return Problem(name, x, noisy.argmax(axis=1), gdexp.Logistic(l2=1 / rows))


def other_losses() -> Iterator[Problem]:
    """Huber's and Poisson's loss, with weights or with coefficients that may not be negative."""
    random = np.random.default_rng(1)
    tables = {"dense": correlated(50_000, 150)[0], "sparse": text(40_000, 12_000)[0]}
    for kind, x in tables.items():
        (rows, columns), scores = x.shape, x @ random.standard_normal(x.shape[1])
        scores, shape = (scores - scores.mean()) / scores.std(), f"{kind}, {rows:,} × {columns:,}"
        losses = {
            "Huber": (partial(gdexp.Huber, delta=1.0), 3 * scores + random.standard_t(2, rows)),
            "Poisson": (gdexp.Poisson, random.poisson(np.exp(scores)) * 1.0),
        }
        for name, (loss, y) in losses.items():
            weights = random.lognormal(size=rows)
            yield Problem(f"{name}, weights, {shape}", x, y, loss(l2=1 / rows), weights)
            yield Problem(f"{name}, bounds, {shape}", x, y, loss(l2=1 / rows, lower=0))


def wide_lasso(rows: int, columns: int) -> Problem:
    x, y = correlated(rows, columns, 0.01)
    return _lasso(f"{rows:,} × {columns:,}", np.asfortranarray(x), y)


def lassos() -> Iterator[Problem]:
    yield wide_lasso(500, 10_000)
    words, labels = text()
    yield _lasso("text", words.tocsc(), 2 * labels - 1)


def _lasso(name: str, x: Any, y: np.ndarray) -> Problem:
    """With a hundredth of the least l1 that makes θ zero. Tables are by columns, as peers like."""
    return Problem(name, x, y, gdexp.LeastSquares(l1=np.abs(y @ x).max() / len(y) / 100))
