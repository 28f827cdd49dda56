"""The standard problems of convex solvers: raw, and without an intercept."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.signal
import scipy.sparse
from scipy.special import logsumexp
from sklearn.datasets import load_digits, load_svmlight_file
from sklearn.preprocessing import normalize

import gdexp

A9A = Path(__file__).parents[2] / "shared" / "data" / "libsvm" / "a9a"


class Problem(NamedTuple):
    name: str
    x: Any
    y: np.ndarray
    objective: Any

    def fit(self, optimizer: Any) -> Any:
        keys = {"intercept": False, "standardize": False}
        return gdexp.fit(self.x, self.y, optimizer, self.objective, **keys)

    def theta(self, result: Any) -> np.ndarray:
        """With zeros for the empty columns that a fit leaves out."""
        theta = np.zeros((*result.theta.shape[:-1], self.x.shape[1]))
        theta[..., [int(name[1:]) for name in result.names]] = result.theta
        return theta

    def loss(self, theta: np.ndarray) -> float:
        """Worked out apart from gdexp."""
        scores, objective = self.x @ np.atleast_2d(theta).T, self.objective
        penalty = objective.l2 * np.sum(theta**2) / 2 + objective.l1 * np.abs(theta).sum()
        if objective.l1:
            return np.mean((scores[:, 0] - self.y) ** 2) / 2 + penalty
        scores = np.hstack([0 * scores, scores]) if scores.shape[1] == 1 else scores
        own = scores[np.arange(len(scores)), self.y.astype(int)]
        return np.mean(logsumexp(scores, axis=1) - own) + penalty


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


def lassos() -> Iterator[Problem]:
    """With a hundredth of the least l1 that makes θ zero. Tables are by columns, as peers like."""
    (wide, targets), (words, labels) = correlated(500, 10_000, 0.01), text()
    for name, x, y in (
        ("500 × 10,000", np.asfortranarray(wide), targets),
        ("text", words.tocsc(), 2 * labels - 1),
    ):
        yield Problem(name, x, y, gdexp.LeastSquares(l1=np.abs(y @ x).max() / len(y) / 100))
