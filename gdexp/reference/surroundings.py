"""How J behaves around one spot, as seen on the faces of ever larger boxes.

If J is higher all over the faces of a box than at its centre, the box holds a minimum. The lowest
point of a face is found by a descent, so a narrow or curved valley that leaves the box is seen too.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from gdexp.engine.arrays import Array
from gdexp.reference.surface import End, Spot, Surface

NEAR = 1e-3  # the distance within which θ counts as the optimum
_BOXES = 1, 10, 100, 1000, 10_000  # their radii, in units of the first, which is NEAR of θ's size
_LOCAL_BOX = 100  # What lies beyond a tenth of θ's size belongs to another basin.
_MOST_AXES = 4  # With more parameters, only the faces across the flattest directions are searched.
_MOST_CURVED = 200  # parameters for which the Hessian is worth its differences
_HIGHEST_POWER = 6  # J may meet a level floor as flatly as this power of the distance does.
_PRECISION = 1e-6  # of the first radius. A descent may miss the floor of a valley by this much.


class Face(NamedTuple):
    axis: int
    side: int  # −1 or 1

    @property
    def opposite(self) -> "Face":
        return Face(self.axis, -self.side)


class Surroundings:
    def __init__(self, surface: Surface, centre: Spot, start: Array) -> None:
        self.surface, self.centre, self.travel = surface, centre, centre.z - start
        self.radii = NEAR * np.minimum(extent(centre.z, start), np.maximum(np.abs(centre.z), 1.0))
        self._lowest: dict[tuple[Face, float], Spot] = {}

    def descend(self, spot: Spot) -> End:
        """With a first trial well inside the first box, so as not to jump to another basin."""
        return self.surface.descend(spot, float(self.radii.min()) / 10)

    # Straight from the centre.

    @cached_property
    def _curvature(self) -> tuple[Array, Array]:
        """The Hessian's rising eigenvalues and its eigenvectors, in units of the radii."""
        if len(self.radii) > _MOST_CURVED:
            return np.empty(0), np.empty((0, len(self.radii)))
        nudges, z = np.diag(self.radii / 100), self.centre.z
        rows = np.array([self._slope(z + nudge) - self._slope(z - nudge) for nudge in nudges])
        values, vectors = np.linalg.eigh(np.nan_to_num(25 * (rows + rows.T), posinf=0, neginf=0))
        return values, vectors.T

    def _slope(self, z: Array) -> Array:
        return self.surface.loss_and_gradient(z)[1] * self.radii

    @cached_property
    def faces(self) -> list[Face]:
        axes = set(range(len(self.radii)))
        if len(axes) > _MOST_AXES:
            leads = self.travel / self.radii, self._slope(self.centre.z), *self._curvature[1][:2]
            axes = {int(np.abs(lead).argmax()) for lead in leads}
        return [Face(axis, side) for axis in sorted(axes) for side in (-1, 1)]

    def _move(self, face: Face, box: float) -> Array:
        return np.asarray(face.side * box * self.radii * (np.arange(len(self.radii)) == face.axis))

    def rises(self, box: float) -> Array:
        """From the centre to the middle of each face, with a row for each axis."""
        moves = np.array([self._move(face, box) for face in self.faces])
        return self.surface.changes(self.centre, moves).reshape(-1, 2)

    @cached_property
    def rounding(self) -> float:
        return self.surface.rounding(self.centre)

    @cached_property
    def is_bowl(self) -> bool:
        """Whether J rises in every direction as its Hessian says, which spares the faces."""
        values, vectors = self._curvature
        if not (len(values) and values[0] > max(1e-8 * values[-1], 100 * self.rounding)):
            return False
        newton_step = vectors @ self._slope(self.centre.z) / values
        rises = self.surface.changes(self.centre, np.vstack([vectors, -vectors]) * self.radii)
        mismatch = np.abs(rises / np.tile(values / 2, 2) - 1)
        return bool(np.abs(newton_step).max() < 0.1 and mismatch.max() < 0.5)

    @property
    def is_pole(self) -> bool:
        """Whether J falls without bound towards the centre, as log|x| does.

        A minimum has hardly any of its rise within a millionth of the radius. A pole has much.
        """
        inner, middle, outer = (self.rises(box) for box in (_PRECISION, 1e-3, 1))
        steep = (inner > self.rounding) & (inner < middle) & (middle < outer) & (inner > outer / 3)
        return bool(((steep | np.isinf(inner)).all(axis=1) & steep.any(axis=1)).any())

    @property
    def is_kink(self) -> bool:
        """Whether J rises in proportion to the distance along some axis, and not to its square."""
        inner, outer = (self.rises(box).sum(axis=1) for box in (0.1, 1))
        return bool((inner > np.maximum(outer / 20, self.rounding)).any())

    @property
    def is_flat(self) -> bool:
        """Whether J has no slope at all near the centre."""
        moves = self.surface.directions * self.radii
        return not any(self._slope(self.centre.z + move).any() for move in moves)

    def is_summit(self, box: float) -> bool:
        directions = np.vstack([self.surface.directions, self._curvature[1][-1:]])
        rises = self.surface.changes(self.centre, box * self.radii * directions)
        return bool(max(rises.max(), self.rises(box).max()) <= self.rounding)

    # On the faces.

    def lowest(self, face: Face, box: float) -> Spot:
        if (face, box) not in self._lowest:
            self._lowest[face, box] = self._lowest_across(face, box, box)
        return self._lowest[face, box]

    def _lowest_across(self, face: Face, depth: float, box: float) -> Spot:
        """On the cut through a box that is parallel to a face, `depth` from the centre."""
        radii = box * self.radii * (np.arange(len(self.radii)) != face.axis)
        return self.surface.lowest_in_box(self.centre.z + self._move(face, depth), radii)

    def _blurred(self, spot: Spot) -> float:
        """By how much a spot that a descent has found may be too high."""
        return self.surface.rounding(spot, _PRECISION * self.radii)

    @cached_property
    def doubt(self) -> float:
        """The same for the centre. On a floor flatter than x², a descent ends further out."""
        walls = np.abs(self.rises(1))
        flatness = _PRECISION**2 * float(walls[np.isfinite(walls)].max(initial=0))
        return self._blurred(self.centre) + flatness

    def is_lower(self, spot: Spot) -> bool:
        fall = self.centre.loss - spot.loss
        return fall == np.inf or (fall > self.doubt and fall > self.surface.rounding(spot))

    def is_higher(self, spot: Spot) -> bool:
        rise = spot.loss - self.centre.loss
        return rise == np.inf or (rise > self.rounding and rise > self._blurred(spot))

    @cached_property
    def way_down(self) -> tuple[Face, float] | None:
        """The lowest face of the smallest box on which J is lower than at the centre."""
        has_risen = False
        for box in _BOXES:
            face = min(self.faces, key=lambda face: self.lowest(face, box).loss)
            if self.is_lower(self.lowest(face, box)) and (box <= _LOCAL_BOX or not has_risen):
                return face, box
            if self._encloses(box):
                break
            has_risen |= self.rises(box).max() > self.rounding
        return None

    def _encloses(self, box: float) -> bool:
        return all(self.is_higher(self.lowest(face, box)) for face in self.faces)

    def _rising_box(self, face: Face) -> float | None:
        """The one on whose face J is highest, if it is higher than at the centre."""
        rising = [box for box in _BOXES if self.is_higher(self.lowest(face, box))]
        return max(rising, key=lambda box: self.lowest(face, box).loss, default=None)

    @property
    def is_enclosed(self) -> bool:
        return any(self._encloses(box) for box in _BOXES)

    @property
    def is_constant(self) -> bool:
        return all(self.rises(box).max() <= self.rounding for box in _BOXES)

    @property
    def fades(self) -> bool:
        """Whether J, which is level for ever one way, only tends to that level, as e⁻ˣ does."""
        open_faces = [face for face in self.faces if not self._rising_box(face)]
        return any(self._never_arrives(face.opposite) for face in open_faces)

    def _never_arrives(self, face: Face) -> bool:
        """From that face, J falls to the centre's level. Does it do so at a definite place?

        If it does, as max(0, x)² does, each fall by the same factor takes far less way than the
        one before. If J only tends to the level, and rounding hides the rest, each takes as much.
        """
        if not (box := self._rising_box(face)):
            return False
        first, rise = self._climb(face, box, 0.0, 0.0)
        factor = min(np.sqrt((self.lowest(face, box).loss - self.centre.loss) / rise) / 2, 100)
        if factor < 4:  # Too little of the fall shows above rounding.
            return False
        second, rise = self._climb(face, box, first, factor * rise)
        third, _ = self._climb(face, box, second, factor * rise)
        return bool(second - first > (third - second) / factor ** (1 / _HIGHEST_POWER))

    def _climb(self, face: Face, box: float, low: float, wanted: float) -> tuple[float, float]:
        """By bisection, the depth beyond `low` at which J rises past `wanted`, and that rise."""
        high, top = box, self.lowest(face, box)
        for _ in range(50):
            spot = self._lowest_across(face, middle := (low + high) / 2, box)
            if spot.loss - self.centre.loss > wanted and self.is_higher(spot):
                high, top = middle, spot
                enough = 1.2 * wanted or 4 * (self.rounding + self._blurred(top))
                if top.loss - self.centre.loss < enough:
                    break
            else:
                low = middle
        return high, top.loss - self.centre.loss


def extent(theta: Array, start: Array) -> float:
    """The length against which the distances of a run from `start` to θ are measured."""
    return float(max(np.linalg.norm(theta), np.linalg.norm(theta - start))) or 1.0
