"""The design matrix, and the way between the user's units and the optimizer's."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from gdexp.engine.arrays import Array, blocks, frozen
from gdexp.engine.jit import compiled
from gdexp.engine.threads import over_rows
from gdexp.engine.timing import Shared, once
from gdexp.errors import GdexpError

LARGEST_VALUE = 1e100


def _sum_deviations(x: Array, origin: Array, total: Array, reach: Array) -> None:
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            deviation = x[i, j] - origin[j]
            total[j] += deviation
            reach[j] += abs(deviation)


def _sum_squares(x: Array, mean: Array, factor: Array, total: Array) -> None:
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            total[j] += ((x[i, j] - mean[j]) * factor[j]) ** 2


def _rescale(x: Array, center: Array, factor: Array, out: Array) -> None:
    lead = np.uint64(out.shape[1] - x.shape[1])  # Unsigned indices let the loop vectorise.
    for i in range(x.shape[0]):
        out[i, 0] = 1.0
        for j in range(x.shape[1]):
            out[i, lead + np.uint64(j)] = (x[i, j] - center[j]) * factor[j]


def moments(x: Array) -> tuple[Array, Array]:
    """Each column's mean and population deviation, accurate at any offset and scale."""
    rows, columns = x.shape
    origin = x[0].copy()
    sum_deviations = compiled(_sum_deviations, x, origin, origin, origin)
    sum_squares = compiled(_sum_squares, x, origin, origin, origin)

    def deviations(span: slice) -> Array:
        sums = np.zeros((2, columns))
        sum_deviations(x[span], origin, sums[0], sums[1])
        return sums

    def squares(span: slice) -> Array:
        total = np.zeros(columns)
        sum_squares(x[span], mean, 1 / unit, total)
        return total

    shift, reach = reduce(np.add, over_rows(deviations, rows, columns)) / rows
    if not np.all(np.abs(origin) + reach < LARGEST_VALUE):
        raise GdexpError(
            f"The data holds numbers beyond {LARGEST_VALUE:g}, whose squares overflow. "
            "Use larger units, or a lower dataset.degree."
        )
    mean, unit = origin + shift, np.where(reach > 1e-300, reach, 1.0)
    return mean, unit * np.sqrt(reduce(np.add, over_rows(squares, rows, columns)) / rows)


@dataclass(frozen=True, eq=False)
class Coordinates:
    """Features as (x − center) / scale, after a leading 1 where there is an intercept."""

    intercept: bool
    center: Array
    scale: Array
    y_center: float = 0.0
    y_scale: float = 1.0

    @property
    def lead(self) -> int:
        return int(self.intercept)

    @property
    def is_identity(self) -> bool:
        return not self.center.any() and bool((self.scale == 1).all())

    def rows(self, x: Array, out: Array | None = None) -> Array:
        """The design matrix of these rows."""
        out = np.empty((len(x), self.lead + x.shape[1])) if out is None else out
        arguments = x, self.center, 1 / self.scale, out
        compiled(_rescale, *arguments)(*arguments)
        return out

    def targets(self, y: Array) -> Array:
        return (y - self.y_center) / self.y_scale

    def step_to_user(self, step: Array) -> Array:
        """A change of θ, or a stack of them, in the user's units."""
        user = step * self.y_scale
        user[..., self.lead :] /= self.scale
        if self.intercept:
            user[..., 0] -= user[..., 1:] @ self.center
        return user

    def to_user(self, theta: Array) -> Array:
        user = self.step_to_user(theta)
        user[..., : self.lead] += self.y_center
        return user

    def from_user(self, user: Array) -> Array:
        theta = user.copy()
        theta[: self.lead] += user[self.lead :] @ self.center - self.y_center
        theta[self.lead :] *= self.scale
        return theta / self.y_scale

    def gradient_to_user(self, gradient: Array) -> Array:
        """A gradient, or a stack of them, with respect to θ in the user's units."""
        user = gradient / self.y_scale
        user[..., self.lead :] *= self.scale
        if self.intercept:
            user[..., 1:] += user[..., :1] * self.center
        return user


class Design(Shared):
    """A table of features and its target, with what runs on it can share.

    `standard` coordinates are z-scores, in which the exact optimum is always found.
    `coordinates` are the optimizer's: the same, or the user's own.
    """

    def __init__(
        self, x: Array, y: Array, *, intercept: bool, standardize: bool, scale_target: bool
    ) -> None:
        super().__init__()
        self.x, self.y = frozen(x), frozen(y)
        self.intercept, self.standardize, self.scale_target = intercept, standardize, scale_target
        self.count, self.size = len(y), int(x.shape[1]) + intercept

    @once
    def standard(self) -> Coordinates:
        center, scale = self._center_and_scale(self.x)
        if not self.scale_target:
            return Coordinates(self.intercept, center, scale)
        (y_center,), (y_scale,) = self._center_and_scale(self.y[:, None])
        return Coordinates(self.intercept, center, scale, float(y_center), float(y_scale))

    def _center_and_scale(self, x: Array) -> tuple[Array, Array]:
        mean, deviation = moments(frozen(x))
        center = mean * self.intercept
        constant = np.where(center == mean, 1.0, np.abs(mean))
        return center, np.where(deviation > 0, deviation, constant)

    @once
    def coordinates(self) -> Coordinates:
        if self.standardize:
            return self.standard
        features = self.x.shape[1]
        return Coordinates(self.intercept, np.zeros(features), np.ones(features))

    @once
    def matrix(self) -> tuple[Array, Array]:
        """The rows and targets that the optimizer sees."""
        rows = self.rows_in(self.coordinates)
        return rows, self.coordinates.targets(self.y)

    def rows_in(self, coordinates: Coordinates) -> Array:
        out = np.empty((self.count, self.size))
        coordinates.rows(self.x[:1])  # Compiles here, where the stopwatch can leave it out.
        list(over_rows(lambda span: coordinates.rows(self.x[span], out[span]), *out.shape))
        return out

    @once
    def standard_gram(self) -> tuple[Array, Array]:
        return self._gram(self.standard)

    @once
    def gram(self) -> tuple[Array, Array]:
        """XᵀX and Xᵀy in the optimizer's coordinates."""
        return self.standard_gram if self.standardize else self._gram(self.coordinates)

    def _gram(self, coordinates: Coordinates) -> tuple[Array, Array]:
        def products(span: slice) -> Array:
            total = np.zeros((self.size + 1, self.size))
            for block in blocks(span, max(2048, 2**17 // self.size)):
                rows = coordinates.rows(self.x[block])
                total[:-1] += rows.T @ rows
                total[-1] += coordinates.targets(self.y[block]) @ rows
            return total

        coordinates.rows(self.x[:1])
        total = reduce(np.add, over_rows(products, self.count, self.size))
        return total[:-1], total[-1]
