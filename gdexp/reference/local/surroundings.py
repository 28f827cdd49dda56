"""How J behaves around one point, as seen on the faces of ever larger boxes.

If J is higher all over the faces of a box than at its centre, the box holds a minimum. The lowest
point of a face is found by a descent, so a narrow or curved valley that leaves the box is seen too.
"""

from functools import cached_property

import numpy as np

from gdexp.engine.arrays import Array
from gdexp.reference.local.probes import ONWARDS, PRECISION, Face, Probes
from gdexp.reference.local.surface import Sample, Surface
from gdexp.settings import NEAR

_LARGEST_BOX = 10  # times θ's size
_LOCAL_BOX = 0.1  # of θ's size. What lies beyond may belong to another basin.
_HIGHEST_POWER = 6  # J may meet a level floor as flatly as this power of the distance does.
_LEAST_FACTOR, _MOST_FACTOR = 4, 100  # between the heights at which the shape of a fall is read
_BISECTIONS = 50  # They exhaust a float's digits.
_NEAR_ENOUGH = 1.2  # A bisection ends once the rise is within this factor of the wanted one.
_GROWING_FALL = 4  # In a box ten times as large, a true fall is more than this many times as deep.
_CLEAR_RISE = 10  # times the fall that is left. Below that, the shape of a rise cannot be read.


class Surroundings(Probes):
    def __init__(self, surface: Surface, centre: Sample, start: Array, zoom: float = 1.0) -> None:
        super().__init__(surface, centre, start, zoom)
        self.theta_box = 1 / (NEAR * zoom)  # the box whose radii are θ's size
        self.boxes = [10**k for k in range(round(np.log10(_LARGEST_BOX * self.theta_box)) + 1)]
        self._lowest: dict[tuple[Face, float], Sample] = {}

    def lowest(self, face: Face, box: float) -> Sample:
        """The lowest point of a face."""
        if (face, box) not in self._lowest:
            self._lowest[face, box] = self._lowest_across(face, box, box)
        return self._lowest[face, box]

    def _across(self, face: Face) -> Array:
        """The radii within a face. The way onwards is only a line."""
        return np.asarray(self.radii * (np.arange(len(self.radii)) != face.axis) * (face.axis >= 0))

    def _lowest_across(self, face: Face, depth: float, box: float) -> Sample:
        """The lowest point of the slice of a box that lies `depth` towards a face."""
        middle, radii = self.centre.z + self.move(face, depth), box * self._across(face)
        return self.surface.lowest_in_box(middle, radii, self.centre.loss, self.rounding)

    @cached_property
    def least_change(self) -> float:
        """The smallest fall that counts.

        A descent ends far from a minimum that is flatter than x², but no higher than this.
        """
        walls = np.abs(self.axis_changes(1))
        return PRECISION**2 * float(walls[np.isfinite(walls)].max(initial=0)) + self.rounding

    @cached_property
    def error(self) -> float:
        """By how much the centre may lie above the floor that a descent was to find."""
        nudged = self.surface.changes(self.centre, PRECISION * self.radii * self.surface.directions)
        return 2 * float(np.abs(nudged[np.isfinite(nudged)]).max(initial=0)) + self.least_change

    def is_lower(self, face: Face, box: float) -> bool:
        """Whether J is lower on a face. A tiny fall counts if it grows with the box."""
        fall = self.centre.loss - (sample := self.lowest(face, box)).loss
        if not self.least_change < fall < np.inf:
            return fall == np.inf
        grows = (
            box >= 10
            and 0 < _GROWING_FALL * (self.centre.loss - self.lowest(face, box / 10).loss) < fall
        )
        return (grows or fall > self.error) and fall > self.surface.rounding(sample)

    def _error_of_rise(self, face: Face, box: float, sample: Sample) -> float:
        return self.rounding + self.surface.rounding(sample, PRECISION * box * self._across(face))

    def _is_higher(self, face: Face, box: float) -> bool:
        """Whether J is higher all over a face. Where it is undefined, that is not known."""
        rise = (sample := self.lowest(face, box)).loss - self.centre.loss
        return bool(self.rounding < rise < np.inf and rise > self._error_of_rise(face, box, sample))

    @cached_property
    def _survey(self) -> tuple[tuple[Face, float] | None, bool]:
        """The way down, and whether a box encloses a minimum before one is found."""
        suspects = self.faces
        for box in self.boxes:
            face = min(suspects, key=lambda face: self.lowest(face, box).loss)
            if self.is_lower(face, box):
                return (face, box), False
            # A face that has risen is looked at again only once all the others have.
            suspects = [face for face in suspects if not self._is_higher(face, box)]
            suspects = suspects or [face for face in self.faces if not self._is_higher(face, box)]
            if not suspects:
                return None, True
        return None, False

    @property
    def way_down(self) -> tuple[Face, float] | None:
        """The lowest face of the smallest box on which J is lower than at the centre."""
        return self._survey[0]

    @property
    def is_enclosed(self) -> bool:
        return self._survey[1]

    @property
    def falls_nearby(self) -> bool:
        return self.way_down is not None and self.way_down[1] <= _LOCAL_BOX * self.theta_box

    @property
    def is_constant(self) -> bool:
        rises = (self.diagonal_changes(box) for box in self.boxes)
        return not any((np.abs(rise) > self.rounding).any() for rise in rises)

    def tends_to_limit(self, only_onwards: bool = False) -> bool:
        """Whether J, which is level for ever one way, only tends to that level, as e⁻ˣ does."""
        for face in self.faces:
            if (only_onwards and face.axis != ONWARDS) or self._has_risen(face):
                continue
            falls = [self.centre.loss - self.lowest(face, box).loss for box in self.boxes]
            left = max(falls)
            levels_off = left <= self.error or max(left - fall for fall in falls[-2:]) <= self.error
            if levels_off and self._never_arrives(face.opposite, max(left, 0.0)):
                return True
        return False

    def _has_risen(self, face: Face) -> bool:
        return any(self._is_higher(face, box) for box in self.boxes)

    def _never_arrives(self, face: Face, left: float) -> bool:
        """From that face, J falls to a level `left` below the centre. Does it get there somewhere?

        If it does, as max(0, x)² does, each fall by the same factor takes far less way than the
        one before. If J only tends to the level, and rounding hides the rest, each takes as much.
        """
        higher = (box for box in self.boxes if self._is_higher(face, box))
        if not (rising := [box for box in higher if not self._goes_on_level(face, box)]):
            return False
        box = max(rising, key=lambda box: self.lowest(face, box).loss)
        first, rise = self._depth_of_rise(face, box, 0.0, _CLEAR_RISE * left)
        room = (self.lowest(face, box).loss - self.centre.loss) / rise  # It must hold two falls.
        if (factor := min(np.sqrt(room) / 2, _MOST_FACTOR)) < _LEAST_FACTOR:
            return False
        second, rise = self._depth_of_rise(face, box, first, factor * rise)
        third, _ = self._depth_of_rise(face, box, second, factor * rise)
        return bool(second - first > (third - second) / factor ** (1 / _HIGHEST_POWER))

    def _goes_on_level(self, face: Face, box: float) -> bool:
        """Whether a straight, level valley leads from the box before to this face.

        Its walls may be so steep there that the search of the face has missed it.
        """
        if box == 1 or self._is_higher(face, box / 10):
            return False
        way = self.lowest(face, box / 10).z - self.centre.z
        sample = self.surface.at(self.centre.z + 10 * way)
        return bool(
            sample.loss - self.centre.loss < self._error_of_rise(face, box, sample) < np.inf
        )

    def _depth_of_rise(
        self, face: Face, box: float, low: float, wanted: float
    ) -> tuple[float, float]:
        """By bisection, the depth beyond `low` at which J rises past `wanted`, and that rise."""
        high, top = box, self.lowest(face, box).loss - self.centre.loss
        for _ in range(_BISECTIONS):
            sample = self._lowest_across(face, middle := (low + high) / 2, box)
            rise = sample.loss - self.centre.loss
            if rise > wanted and rise > (least := self._error_of_rise(face, box, sample)):
                high, top = middle, rise
                if rise < _NEAR_ENOUGH * max(wanted, least):
                    break
            else:
                low = middle
        return high, top
