"""The way between the user's units and those in which θ is worked out."""

from dataclasses import dataclass

import numpy as np

from gdexp.engine.arrays import Array
from gdexp.engine.rows import Rows, is_sparse
from gdexp.jit import run_compiled


def _rescale(x: Array, center: Array, factor: Array, out: Array) -> None:
    first_feature = np.uint64(out.shape[1] - x.shape[1])  # Unsigned indices let the loop vectorise.
    for i in range(x.shape[0]):
        out[i, 0] = 1.0
        for j in range(x.shape[1]):
            out[i, first_feature + np.uint64(j)] = (x[i, j] - center[j]) * factor[j]


@dataclass(frozen=True, eq=False)
class Coordinates:
    """Features as (x − center) / scale, after a leading 1 where there is an intercept.

    Where θ has a block for each of several `outputs`, each is converted alike.
    """

    intercept: bool
    center: Array
    scale: Array
    y_center: float = 0.0
    y_scale: float = 1.0
    outputs: int = 1

    @property
    def first_feature(self) -> int:
        """The position in θ of the first feature's coefficient, which follows any intercept."""
        return int(self.intercept)

    @property
    def is_identity(self) -> bool:
        return not self.center.any() and bool((self.scale == 1).all())

    def rows(self, x: Rows, out: Array | None = None) -> Rows:
        """The design matrix of these rows."""
        if is_sparse(x):
            return self._sparse_rows(x)
        out = np.empty((len(x), self.first_feature + x.shape[1])) if out is None else out
        run_compiled(_rescale, x, self.center, 1 / self.scale, out)
        return out

    def _sparse_rows(self, x: Rows) -> Rows:
        if len(centred := np.flatnonzero(self.center)):
            count = x.shape[0]
            filled = np.tile(self.center[centred], count), np.tile(centred, count)
            x = x - type(x)((*filled, len(centred) * np.arange(count + 1)), shape=x.shape)
        data = x.data if self.is_identity else x.data / self.scale[x.indices]
        columns, starts = x.indices, x.indptr
        if self.intercept:
            data = np.insert(data, starts[:-1], 1.0)
            columns = np.insert(columns + 1, starts[:-1], 0)
            starts = starts + np.arange(len(starts), dtype=starts.dtype)
        return type(x)((data, columns, starts), shape=(x.shape[0], self.first_feature + x.shape[1]))

    def targets(self, y: Array) -> Array:
        return (y - self.y_center) / self.y_scale

    def _by_output(self, vectors: Array) -> Array:
        return vectors.reshape(
            *vectors.shape[:-1], self.outputs, self.first_feature + len(self.scale)
        )

    def step_to_user(self, step: Array) -> Array:
        """Convert a change of θ, or a stack of them, to the user's units."""
        user = self._by_output(step * self.y_scale)
        user[..., self.first_feature :] /= self.scale
        if self.intercept:
            user[..., 0] -= user[..., 1:] @ self.center
        return user.reshape(step.shape)

    def to_user(self, theta: Array) -> Array:
        user = self._by_output(self.step_to_user(theta))
        user[..., : self.first_feature] += self.y_center
        return user.reshape(theta.shape)

    def from_user(self, user: Array) -> Array:
        theta = self._by_output(np.array(user))
        if self.intercept:
            theta[..., 0] += theta[..., 1:] @ self.center - self.y_center
        theta[..., self.first_feature :] *= self.scale
        return theta.reshape(user.shape) / self.y_scale

    def gradient_to_user(self, gradient: Array) -> Array:
        """Convert a gradient, or a stack of them, to one for θ in the user's units."""
        user = self._by_output(gradient / self.y_scale)
        user[..., self.first_feature :] *= self.scale
        if self.intercept:
            user[..., 1:] += user[..., :1] * self.center
        return user.reshape(gradient.shape)
