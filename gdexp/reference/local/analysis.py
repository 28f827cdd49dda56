"""What kind of point a run has ended at, and where J leads from there."""

import numpy as np

from gdexp.engine.arrays import Array
from gdexp.engine.problem import Problem
from gdexp.reference.local import nonsmooth
from gdexp.reference.local.findings import (
    ESCAPE_LENGTH,
    MOST_HEIGHT,
    DescentEnd,
    LocalAnalysis,
    PointKind,
)
from gdexp.reference.local.probes import MOST_CURVED, Face, Probes, extent
from gdexp.reference.local.surface import End, Sample, Surface, is_far_below, is_out_of_reach
from gdexp.reference.local.surroundings import Surroundings
from gdexp.settings import NEAR

# A valley is followed through boxes that grow by this factor, up to this share of θ's size.
_BOX_GROWTH, _LONGEST_JUMP = 5, 0.5
_FIRST_SHARE = 0.01  # of the way to a minimum, within which J must begin to fall
_NO_CHANGE = (
    0.01  # A change behind the centre of under this share of the fall ahead counts as none.
)
# Four times as far from a slope, J is four times as far down. From level ground it is 16 times or
# more, and still 9 times if the level point is a little way off.
_STEEPENING = 6


def examine(problem: Problem, theta: Array, start: Array, typical_change: float) -> LocalAnalysis:
    """Examine the end θ of a run from `start`, around which J varies by `typical_change`."""
    if problem.needs_prox:
        return nonsmooth.examine(problem, theta, start, typical_change)
    surface = Surface(problem)
    origin, sample = surface.locate(start), surface.locate(theta)
    end = _first_descent(surface, sample, origin)
    below = Surroundings(surface, end.sample, origin.z).focused()
    ahead = _checked(problem, _follow(below, end.at_rest, origin))
    if is_out_of_reach(sample) and is_far_below(sample, origin):  # Its slope may have underflowed.
        return LocalAnalysis(PointKind.SLOPE, ahead)

    def is_near(other: Array) -> bool:
        return bool(np.linalg.norm(other - theta) <= NEAR * extent(theta, start))

    if ahead.is_minimum and is_near(ahead.theta) and _falls_straight_to(surface, sample, ahead):
        if sample.loss - ahead.loss <= MOST_HEIGHT * typical_change + ahead.error:
            kind = PointKind.PLATEAU if below.is_constant else PointKind.MINIMUM
            return LocalAnalysis(kind, ahead)
        return LocalAnalysis(PointKind.SLOPE, ahead)
    # A descent can end on a stationary point ahead of θ, and it can slip off one that θ is on.
    if end.at_rest and (kind := _classify(below)) != PointKind.SLOPE:
        kind = kind if is_near(surface.theta(end.sample.z)) else PointKind.SLOPE
        return LocalAnalysis(kind, ahead, _escape(below, ahead))
    here = Surroundings(surface, sample, origin.z).focused(with_hessian=False)
    kind = PointKind.SLOPE if here.is_steep else _classify(here)
    return LocalAnalysis(kind, ahead, None if kind == PointKind.SLOPE else _escape(here, ahead))


def follow_descent(problem: Problem, start: Array) -> DescentEnd:
    """Descend carefully from `start`, and go on past any point that is no minimum."""
    if problem.needs_prox:
        return nonsmooth.follow_descent(problem, start)
    return _checked(problem, _follow_from(Surface(problem), start))


def _follow_from(surface: Surface, start: Array) -> DescentEnd:
    origin = surface.locate(start)
    end = _first_descent(surface, origin, origin)
    return _follow(Surroundings(surface, end.sample, origin.z).focused(), end.at_rest, origin)


def _checked(problem: Problem, end: DescentEnd) -> DescentEnd:
    """Look at an endless fall again, with each entry of θ in units of its own size.

    Where they differ by orders of magnitude, the walls of a valley can hide its minimum.
    """
    sizes = np.abs(end.theta)
    is_uneven = 0 < sizes.min() < NEAR * sizes.max() < np.inf
    if not (end.keeps_falling and is_uneven and len(sizes) <= MOST_CURVED):
        return end
    again = _follow_from(surface := Surface(problem, np.diag(sizes)), end.theta)
    if not (again.is_minimum and again.loss <= end.loss):
        return end
    centre = surface.locate(again.theta)
    return again if Surroundings(surface, centre, centre.z).focused().is_enclosed else end


def _first_descent(surface: Surface, sample: Sample, start: Sample) -> End:
    return Probes(surface, sample, start.z).focused(with_hessian=False).descend(sample)


def _follow(here: Surroundings, at_rest: bool, start: Sample) -> DescentEnd:
    """Go on from where a descent has ended, for as long as there is a lower place nearby."""
    surface = here.surface
    while not is_out_of_reach(sample := here.centre):
        theta, is_far = surface.theta(sample.z), is_far_below(sample, start)
        if not here.is_bowl:
            if here.is_pole or here.tends_to_limit(only_onwards=True):
                break
            if not at_rest and surface.is_exhausted:
                return DescentEnd(theta, sample.loss, keeps_falling=is_far)
            if not (here.is_enclosed or here.falls_nearby) and (is_far or here.tends_to_limit()):
                break
        if not here.is_bowl and here.way_down:
            sample = _follow_valley(here, *here.way_down)
            if surface.is_exhausted:
                return DescentEnd(surface.theta(sample.z), sample.loss, keeps_falling=is_far)
            sample, at_rest = here.descend(sample)
        else:
            end = End(sample, True) if at_rest else here.descend(sample)
            if sample.loss - end.sample.loss <= here.least_change:
                is_minimum = here.is_bowl or not here.is_at_edge
                return DescentEnd(
                    theta, sample.loss, is_minimum, error=here.error, is_kink=here.is_kink
                )
            sample, at_rest = end
        here = Surroundings(surface, sample, start.z).focused()
    return DescentEnd(surface.theta(sample.z), sample.loss, keeps_falling=sample.loss <= start.loss)


def _follow_valley(here: Surroundings, face: Face, box: float) -> Sample:
    """Jump far along a valley, in which a descent would only crawl."""
    while (further := _BOX_GROWTH * box) <= _LONGEST_JUMP * here.theta_box:
        if here.lowest(face, further).loss >= here.lowest(face, box).loss:
            break
        box = further
    return here.lowest(face, box)


def _falls_straight_to(surface: Surface, sample: Sample, ahead: DescentEnd) -> bool:
    """Whether J falls at once on the way to a minimum. From a saddle beside it, it does not.

    In the first hundredth of the way, a convex J loses a hundredth of its height or more, and √|x|
    half of that. A quarter of that is asked for.
    """
    height, towards = sample.loss - ahead.loss, surface.locate(ahead.theta).z - sample.z
    fall = sample.loss - surface.at(sample.z + _FIRST_SHARE * towards).loss
    return bool(
        height <= ahead.error or fall + surface.rounding(sample) >= _FIRST_SHARE * height / 4
    )


def _classify(here: Surroundings) -> PointKind:
    """The kind of a point that is not known to be a minimum."""
    if here.is_bowl or not here.way_down:
        return PointKind.SLOPE
    if here.is_flat:
        return PointKind.PLATEAU
    # The stationary point itself may be as far away as the first box reaches.
    box = 2 * here.way_down[1]
    near, far = (
        min((here.lowest(face, size) for face in here.faces), key=lambda sample: sample.loss)
        for size in (box, 4 * box)
    )
    fall, rises = here.centre.loss - far.loss, here.axis_changes(4 * box)
    is_ridge = (rises.max(axis=1) < -fall / 4).any()  # It falls both ways, though it may be sharp.
    if not is_ridge and (here.is_kink or fall <= _STEEPENING * (here.centre.loss - near.loss)):
        return PointKind.SLOPE
    behind = (here.surface.at(2 * here.centre.z - far.z).loss - here.centre.loss) / fall
    if (
        behind < -_NO_CHANGE
        and max(rises.max(), here.diagonal_changes(4 * box).max()) <= here.rounding
    ):
        return PointKind.MAXIMUM
    lower = {face for face in here.faces if here.is_lower(face, 4 * box)}
    if any(face.opposite in lower for face in lower):
        return PointKind.SADDLE
    return PointKind.INFLECTION if behind > _NO_CHANGE else PointKind.PLATEAU


def _escape(here: Surroundings, ahead: DescentEnd) -> Array:
    """A start some way down from a stationary point, but at most halfway to where J leads."""
    assert here.way_down
    centre = here.surface.theta(here.centre.z)
    move = here.surface.theta(here.lowest(*here.way_down).z) - centre
    length = ESCAPE_LENGTH * extent(centre, here.surface.theta(here.start))
    length = min(length, float(np.linalg.norm(ahead.theta - centre)) / 2)
    return centre + max(length / float(np.linalg.norm(move)), 1.0) * move
