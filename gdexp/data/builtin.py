"""Datasets that need no file."""

import math

import numpy as np
from scipy.linalg import solve_triangular

from gdexp.data.datasets import Blobs, BreastCancer, Dataset, Diabetes, Digits, Iris, Synthetic
from gdexp.data.recipe import Numbered
from gdexp.data.sample import Sample
from gdexp.engine.arrays import blocks
from gdexp.engine.memory import check_memory
from gdexp.engine.rows import Rows
from gdexp.errors import GdexpError

# With this many rows for each column, Gaussian columns are so nearly orthogonal that Cholesky's
# method, which is quicker than QR, makes them orthogonal to full accuracy.
_TALL = 4
_BLOCK_ROWS = 4096  # Rows are mixed in blocks, so that no second copy of the table is needed.


def built_in(settings: Dataset) -> Sample:
    if isinstance(settings, Synthetic):
        return _synthetic(settings)
    if isinstance(settings, Blobs):
        return _blobs(settings)
    from sklearn import datasets

    if isinstance(settings, Diabetes):
        found = datasets.load_diabetes(scaled=False)
        return Sample(found.data, found.target, list(found.feature_names), "progression")
    load, target = {
        BreastCancer: (datasets.load_breast_cancer, "diagnosis"),
        Iris: (datasets.load_iris, "species"),
        Digits: (datasets.load_digits, "digit"),
    }[type(settings)]
    found = load()
    names, classes = (list(map(str, part)) for part in (found.feature_names, found.target_names))
    return Sample(found.data, found.target.astype(float), names, target, classes)


def _synthetic(settings: Synthetic) -> Sample:
    """A linear target with Gaussian noise, or the two classes into which its median splits it."""
    rows, features = settings.n_samples, settings.n_features
    random = np.random.default_rng(settings.seed)
    x = _dense_rows(settings, random) if settings.density == 1 else _sparse_rows(settings, random)
    theta = random.standard_normal(features + 1)
    y = (
        theta[0] * settings.intercept
        + x @ theta[1:]
        + settings.noise * random.standard_normal(rows)
    )
    names = Numbered(range(1, features + 1))
    if settings.classes:
        return Sample(x, (y > np.median(y)).astype(float), names, classes=["0", "1"])
    return Sample(x, y, names)


def _dense_rows(settings: Synthetic, random: np.random.Generator) -> Rows:
    """Gaussian rows, reshaped so that the Hessian's eigenvalues are exactly as asked."""
    rows, features = settings.n_samples, settings.n_features
    remedy = "Lower dataset.n_samples, dataset.n_features or dataset.degree."
    check_memory(rows, features * settings.degree, remedy)
    rank = min(features, rows - 1)
    eigenvalues = np.geomspace(settings.condition, 1, rank)
    directions = np.linalg.qr(random.standard_normal((features, rank))).Q
    mixing = (directions * np.sqrt(rows * eigenvalues)).T
    x = random.standard_normal((rows, rank))
    x -= x.mean(axis=0)  # This keeps the intercept apart, with an eigenvalue of 1.
    if rows < _TALL * rank:
        x = np.linalg.qr(x).Q @ mixing
    else:
        mixing = solve_triangular(np.linalg.cholesky(x.T @ x).T, mixing)
        for block in blocks(slice(0, rows), _BLOCK_ROWS):
            x[block] = x[block] @ mixing
    return x


def _sparse_rows(settings: Synthetic, random: np.random.Generator) -> Rows:
    """Gaussian entries in random places. The eigenvalues are as asked only in expectation."""
    from scipy.sparse import csr_array

    if settings.degree > 1:
        raise GdexpError("Sparse rows take no powers. Remove dataset.degree or dataset.density.")
    rows, features = settings.n_samples, settings.n_features
    stored = math.ceil(settings.density * rows * features)
    check_memory(rows, features, "Lower dataset.n_samples or dataset.density.", stored)
    row, column = np.divmod(random.choice(rows * features, stored, replace=False), features)
    deviations = np.sqrt(np.geomspace(settings.condition, 1, features) / settings.density)
    values = random.standard_normal(stored) * deviations[column]
    return csr_array((values, (row, column)), shape=(rows, features))


def _blobs(settings: Blobs) -> Sample:
    check_memory(settings.n_samples, 2 * settings.degree, "Lower dataset.n_samples.")
    y = (np.arange(settings.n_samples) % 2).astype(float)
    x = np.random.default_rng(settings.seed).standard_normal((len(y), 2))
    x += (y[:, None] - 0.5) * settings.separation / np.sqrt(2)
    return Sample(x, y, ["x1", "x2"], classes=["0", "1"])
