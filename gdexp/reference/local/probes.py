"""How J behaves along straight lines from one point, the centre."""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from gdexp.engine.arrays import Array
from gdexp.reference.local.surface import End, Sample, Surface
from gdexp.settings import NEAR

PRECISION = 1e-6  # of a radius. A descent may miss the floor of a valley by this much.
ONWARDS = -1  # Stands in for an axis, and means the line along which θ has come from the start.
_MOST_AXES = 4  # With more parameters, only the most suspicious axes are searched.
MOST_CURVED = 200  # parameters for which the Hessian is worth its differences
_NUDGE = 0.01  # of a radius, for those differences
_TRUSTED_CONDITION = 1e8  # Differences give no smaller eigenvalue reliably.
_ZOOMS = 1.0, 0.1, 0.01, 1e-3, 1e-4  # factors on the radii, which are tried in turn
_LEAST_BEND_GROWTH = 1.5  # over ten times the distance. A kink's is 10, and √|x| has about 3.
_SLOPE_ROUNDING = 1e-9  # of the change along a steep slope, which its two sides do not share
_SMALL = 0.1  # A step or a change of slope below this share of the radii or the slope is small.
_MOST_MISMATCH = 0.5  # of the rise that the Hessian predicts, in a bowl
_KINK_SHARE = 0.05  # between a kink's tenth and a bowl's hundredth: see `is_kink`


class Face(NamedTuple):
    """One side of a box around the centre."""

    axis: int
    side: int  # −1 or 1

    @property
    def opposite(self) -> "Face":
        return Face(self.axis, -self.side)


def extent(theta: Array, start: Array) -> float:
    """The length against which the distances of a run from `start` to θ are measured."""
    return float(max(np.linalg.norm(theta), np.linalg.norm(theta - start))) or 1.0


class Probes:
    """A distance is given as a `box`, a multiple of the `radii`. Those are `NEAR` of θ's size."""

    def __init__(self, surface: Surface, centre: Sample, start: Array, zoom: float = 1.0) -> None:
        self.surface, self.centre, self.start = surface, centre, start
        sizes = np.minimum(extent(centre.z, start), np.maximum(np.abs(centre.z), 1.0))
        self.radii = zoom * NEAR * sizes

    def focused(self, with_hessian: bool = True) -> Self:
        """The same with smaller radii, if J has features within them as cos x has at 10,000."""
        if with_hessian and (bowl := self if self.is_bowl else self._bowl_in_own_units()):
            return bowl
        widest = np.argsort(-self.radii)[: 2 * _MOST_AXES, None] == np.arange(len(self.radii))
        lines = [widest, self.surface.directions[:2], *([self.curvature[1][:1]] * with_hessian)]
        moves = np.vstack(lines) * self.radii
        zoom = next((zoom for zoom in _ZOOMS if self._bends_steadily(zoom * moves)), 1.0)
        return self if zoom == 1 else type(self)(self.surface, self.centre, self.start, zoom)

    def _bowl_in_own_units(self) -> Self | None:
        """The same with radii in proportion to θ's entries, if J is a bowl within those.

        Where the entries differ by orders of magnitude, a bowl otherwise passes for a level valley.
        """
        sizes = np.abs(self.centre.z)
        if not 0 < sizes.min() < NEAR * sizes.max():
            return None
        for zoom in _ZOOMS:
            trial = type(self)(self.surface, self.centre, self.start, zoom)
            trial.radii = zoom * NEAR * sizes
            if trial.is_bowl:
                return trial
        return None

    def _bends_steadily(self, moves: Array) -> bool:
        """Whether J bends one way along each move, and more so further out."""
        bends = [
            self.surface.changes(self.centre, np.vstack([box * moves, -box * moves]))
            for box in (0.1, 1, 10)
        ]
        inner, middle, outer = np.reshape(bends, (3, 2, -1)).sum(axis=1)
        grows = (np.minimum(middle / inner, outer / middle) > _LEAST_BEND_GROWTH) & np.isfinite(
            outer
        )
        noise = self.rounding + _SLOPE_ROUNDING * np.abs(bends[0]).reshape(2, -1).max(axis=0)
        return bool((grows | (np.abs(inner) <= noise)).all())

    def descend(self, sample: Sample) -> End:
        """Descend with a first trial well inside the radii, so as not to jump to another basin."""
        end = self.surface.descend(sample, float(self.radii.min()) / 10)
        # Where gradients are dear, one that has stayed inside the box has to count as at rest.
        has_stayed = (
            self.surface.is_exhausted and (np.abs(end.sample.z - sample.z) < self.radii).all()
        )
        return End(end.sample, end.at_rest or bool(has_stayed))

    def _slope(self, z: Array) -> Array:
        """The gradient, in units of the radii."""
        return self.surface.loss_and_gradient(z)[1] * self.radii

    @cached_property
    def curvature(self) -> tuple[Array, Array]:
        """The Hessian's rising eigenvalues and its eigenvectors, in units of the radii."""
        if len(self.radii) > MOST_CURVED:
            return np.empty(0), np.empty((0, len(self.radii)))
        nudges, z = np.diag(_NUDGE * self.radii), self.centre.z
        rows = np.array([self._slope(z + nudge) - self._slope(z - nudge) for nudge in nudges])
        hessian = (rows + rows.T) / (4 * _NUDGE)
        values, vectors = np.linalg.eigh(np.nan_to_num(hessian, posinf=0, neginf=0))
        return values, vectors.T

    @cached_property
    def faces(self) -> list[Face]:
        """The faces that are searched, in opposite pairs."""
        axes = range(len(self.radii)) if len(self.radii) <= _MOST_AXES else self._suspicious_axes()
        has_come = len(self.radii) > 1 and bool((self.centre.z != self.start).any())
        return [Face(axis, side) for axis in (*[ONWARDS] * has_come, *axes) for side in (-1, 1)]

    def _suspicious_axes(self) -> list[int]:
        """The axes that lead in the directions in which J is most likely not to rise."""
        z, loss = self.centre
        lowest = (
            self.surface.lowest_in_box(z, box * self.radii, loss, self.rounding)
            for box in (10, 1 / NEAR)
        )
        leads = [*((sample.z - z) / self.radii for sample in lowest), *self.curvature[1][:2]]
        if len(self.radii) <= MOST_CURVED:  # Add an axis with a wall on one side only.
            moves = np.diag(self.radii) / NEAR
            sides = np.array([self.surface.changes(self.centre, m) for m in (moves, -moves)])
            leads.append((sides.min(axis=0) <= self.rounding) & (sides.max(axis=0) > self.rounding))
        return sorted({int(np.abs(lead).argmax()) for lead in leads if lead.any()} or {0})

    def move(self, face: Face, box: float) -> Array:
        """The move from the centre to the middle of a face."""
        if face.axis == ONWARDS:
            way = self.centre.z - self.start
            return np.asarray(face.side * box * way / np.abs(way / self.radii).max())
        return np.asarray(face.side * box * self.radii * (np.arange(len(self.radii)) == face.axis))

    def axis_changes(self, box: float) -> Array:
        """J's change up to the middle of each face, with a row for each pair of faces."""
        moves = np.array([self.move(face, box) for face in self.faces])
        return self.surface.changes(self.centre, moves).reshape(-1, 2)

    def diagonal_changes(self, box: float) -> Array:
        """J's change along some random directions, and along the most curved one."""
        directions = np.vstack([self.surface.directions, self.curvature[1][-1:]])
        return self.surface.changes(self.centre, box * self.radii * directions)

    @cached_property
    def rounding(self) -> float:
        return self.surface.rounding(self.centre)

    @cached_property
    def is_bowl(self) -> bool:
        """Whether J rises in every direction as its Hessian says, to within a half."""
        values, vectors = self.curvature
        if not (len(values) and values[0] > max(values[-1] / _TRUSTED_CONDITION, self.rounding)):
            return False
        newton_step = vectors @ self._slope(self.centre.z) / values
        rises = self.surface.changes(self.centre, np.vstack([vectors, -vectors]) * self.radii)
        mismatch = np.abs(rises / np.tile(values / 2, 2) - 1)
        return bool(np.abs(newton_step).max() < _SMALL and mismatch.max() < _MOST_MISMATCH)

    @property
    def is_pole(self) -> bool:
        """Whether J falls without bound towards the centre, as log|x| does.

        A pole has over a third of its rise within a millionth of the radius. Of minima, only those
        that are sharper than the twelfth root of |x| do.
        """
        inner, middle, outer = (self.axis_changes(box) for box in (PRECISION, PRECISION**0.5, 1))
        steep = (inner > self.rounding) & (inner < middle) & (middle < outer) & (inner > outer / 3)
        return bool(((steep | np.isinf(inner)).all(axis=1) & steep.any(axis=1)).any())

    @property
    def is_kink(self) -> bool:
        """At a tenth of the distance, a kink has a tenth of its rise, and a bowl a hundredth."""
        inner, outer = (self.axis_changes(box).sum(axis=1) for box in (0.1, 1))
        return bool((inner > np.maximum(_KINK_SHARE * outer, self.rounding)).any())

    @property
    def is_steep(self) -> bool:
        """Whether the slope hardly changes across the radii, so that nothing level is near."""
        slope = self._slope(self.centre.z)
        if not (size := np.abs(slope).max()):
            return False
        ahead = self._slope(self.centre.z - self.radii * slope / size)
        return bool(np.abs(ahead - slope).max() < _SMALL * size)

    @property
    def is_flat(self) -> bool:
        """Whether J has no slope at all near the centre."""
        moves = self.surface.directions * self.radii
        return not any(self._slope(self.centre.z + move).any() for move in moves)

    @property
    def is_at_edge(self) -> bool:
        """Whether J is undefined right beside the centre, and so not known to rise there."""
        return not np.isfinite([*self.axis_changes(1).ravel(), *self.diagonal_changes(1)]).all()
