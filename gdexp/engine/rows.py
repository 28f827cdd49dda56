"""Whole tables of rows, dense or sparse alike."""

from typing import Any

import numpy as np

from gdexp.engine.arrays import Array
from gdexp.engine.threads import over_rows
from gdexp.engine.weights import EQUAL_WEIGHTS, Weights

Rows = Any  # a 2-D array, or one of SciPy's CSR arrays


def is_sparse(rows: Rows) -> bool:
    return not isinstance(rows, np.ndarray)


def cells(rows: Rows) -> int:
    """How many entries are stored."""
    return int(rows.nnz if is_sparse(rows) else rows.size)


def row_span(rows: Rows, span: slice) -> Rows:
    """Some of the rows, without a copy."""
    if not is_sparse(rows):
        return rows[span]
    part, starts = type(rows)((span.stop - span.start, rows.shape[1])), rows.indptr
    stored = slice(starts[span.start], starts[span.stop])
    part.data, part.indices = rows.data[stored], rows.indices[stored]
    part.indptr = starts[span.start : span.stop + 1] - starts[span.start]
    return part


def dense(rows: Rows) -> Array:
    return np.asarray(rows.toarray() if is_sparse(rows) else rows)


def transposed(rows: Rows) -> Rows:
    return rows.T.tocsr() if is_sparse(rows) else np.ascontiguousarray(rows.T)


def squared(rows: Rows) -> Rows:
    """The table with each entry squared."""
    if is_sparse(rows):
        return type(rows)((rows.data**2, rows.indices, rows.indptr), shape=rows.shape)
    return rows**2


def row_squares(rows: Rows, weights: Weights = EQUAL_WEIGHTS) -> Array:
    """The sum of each row's squared entries. `weights` has one for each column."""
    if is_sparse(rows):
        return np.asarray(squared(rows) @ weights.times(np.ones(rows.shape[1])))
    if weights.differ:
        return np.asarray(np.einsum("ij,ij,j->i", rows, rows, weights.values))
    out = np.empty(len(rows))
    over_rows(lambda s: np.einsum("ij,ij->i", rows[s], rows[s], out=out[s]), *rows.shape)
    return out


def linear_scores(x: Rows, theta: Array, intercept: bool) -> Array:
    """θᵀx for each row of features, with a column for each output."""
    parts = theta.reshape(-1, intercept + x.shape[1])
    return np.asarray(x @ parts[:, int(intercept) :].T + parts[:, : int(intercept)].sum(axis=1))
