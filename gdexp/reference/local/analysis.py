"""What kind of place a point is, and where J leads from there."""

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
from gdexp.reference.local.probes import NEAR, Face, Probes, extent
from gdexp.reference.local.surface import End, Sample, Surface, is_far_below, is_out_of_reach
from gdexp.reference.local.surroundings import Surroundings

_LONGEST_LEAP = 0.5  # of θ's size
# Four times as far from a slope, J is four times as far down. From level ground it is 16 times or
# more, and still 9 times if the level point is a little way off.
_STEEPENING = 6


def examine(problem: Problem, theta: Array, start: Array, relief: float) -> LocalAnalysis:
    """Examine the end θ of a run from `start`, around which J varies by `relief`."""
    if problem.nonsmooth:
        return nonsmooth.examine(problem, theta, start, relief)
    surface = Surface(problem)
    origin, sample = surface.locate(start), surface.locate(theta)
    end = _first_descent(surface, sample, origin)
    below = Surroundings(surface, end.sample, origin.z).focused()
    bottom = _follow(below, end.at_rest, origin)

    def is_near(other: Array) -> bool:
        return bool(np.linalg.norm(other - theta) <= NEAR * extent(theta, start))

    if bottom.is_minimum and is_near(bottom.theta) and _is_in_the_dip(surface, sample, bottom):
        if sample.loss - bottom.loss <= MOST_HEIGHT * relief + bottom.error:
            return LocalAnalysis(
                PointKind.PLATEAU if below.is_constant else PointKind.MINIMUM, bottom
            )
        return LocalAnalysis(PointKind.SLOPE, bottom)
    # A descent can end on a level place ahead of θ, and it can slip off one that θ is on.
    if end.at_rest and (ground := _ground(below)) != PointKind.SLOPE:
        ground = ground if is_near(surface.theta(end.sample.z)) else PointKind.SLOPE
        return LocalAnalysis(ground, bottom, _exit(below, bottom))
    here = Surroundings(surface, sample, origin.z).focused(with_hessian=False)
    ground = PointKind.SLOPE if here.is_steep else _ground(here)
    return LocalAnalysis(ground, bottom, None if ground == PointKind.SLOPE else _exit(here, bottom))


def follow_descent(problem: Problem, start: Array) -> DescentEnd:
    """Descend carefully from `start`, and go on past any point that is no minimum."""
    if problem.nonsmooth:
        return nonsmooth.follow_descent(problem, start)
    surface = Surface(problem)
    origin = surface.locate(start)
    end = _first_descent(surface, origin, origin)
    return _follow(Surroundings(surface, end.sample, origin.z).focused(), end.at_rest, origin)


def _first_descent(surface: Surface, sample: Sample, start: Sample) -> End:
    return Probes(surface, sample, start.z).focused(with_hessian=False).descend(sample)


def _follow(here: Surroundings, at_rest: bool, start: Sample) -> DescentEnd:
    """Go on from where a descent has ended, for as long as there is a lower place nearby."""
    surface = here.surface
    while not is_out_of_reach(sample := here.centre):
        theta, is_far = surface.theta(sample.z), is_far_below(sample, start)
        if not here.is_bowl:
            if here.is_pole or here.fades(only_onwards=True):
                break
            if not at_rest and surface.is_exhausted:
                return DescentEnd(theta, sample.loss, keeps_falling=is_far)
            if not (here.is_enclosed or here.falls_nearby) and (is_far or here.fades()):
                break
        if not here.is_bowl and here.way_down:
            sample = _leap(here, *here.way_down)
            if surface.is_exhausted:
                return DescentEnd(surface.theta(sample.z), sample.loss, keeps_falling=is_far)
            sample, at_rest = here.descend(sample)
        else:
            end = End(sample, True) if at_rest else here.descend(sample)
            if sample.loss - end.sample.loss <= here.least_change:
                is_minimum = here.is_bowl or not here.is_at_edge
                return DescentEnd(
                    theta, sample.loss, is_minimum, error=here.doubt, is_kink=here.is_kink
                )
            sample, at_rest = end
        here = Surroundings(surface, sample, start.z).focused()
    return DescentEnd(surface.theta(sample.z), sample.loss, keeps_falling=sample.loss <= start.loss)


def _leap(here: Surroundings, face: Face, box: float) -> Sample:
    """Far along a valley, in which a descent would only crawl."""
    while (further := 5 * box) <= _LONGEST_LEAP * here.whole:
        if here.lowest(face, further).loss >= here.lowest(face, box).loss:
            break
        box = further
    return here.lowest(face, box)


def _is_in_the_dip(surface: Surface, sample: Sample, bottom: DescentEnd) -> bool:
    """Whether J falls at once on the way to the bottom. From a saddle beside it, it does not.

    In the first hundredth of the way, a convex J loses a hundredth of its height or more, and √|x|
    half of that.
    """
    height, towards = sample.loss - bottom.loss, surface.locate(bottom.theta).z - sample.z
    fall = sample.loss - surface.at(sample.z + towards / 100).loss
    return bool(height <= bottom.error or fall + surface.rounding(sample) >= height / 400)


def _ground(here: Surroundings) -> PointKind:
    """For a place that is not known to be a minimum."""
    if here.is_bowl or not here.way_down:
        return PointKind.SLOPE
    if here.is_flat:
        return PointKind.PLATEAU
    box = (
        2 * here.way_down[1]
    )  # The level point itself may be as far away as the first box reaches.
    near, far = (
        min((here.lowest(face, size) for face in here.faces), key=lambda sample: sample.loss)
        for size in (box, 4 * box)
    )
    fall, rises = here.centre.loss - far.loss, here.rises(4 * box)
    is_ridge = (rises.max(axis=1) < -fall / 4).any()  # It falls both ways, though it may be sharp.
    if not is_ridge and (here.is_kink or fall <= _STEEPENING * (here.centre.loss - near.loss)):
        return PointKind.SLOPE
    # A change by under a hundredth of the fall ahead counts as none.
    behind = (here.surface.at(2 * here.centre.z - far.z).loss - here.centre.loss) / fall
    if behind < -0.01 and max(rises.max(), here.diagonal_rises(4 * box).max()) <= here.rounding:
        return PointKind.MAXIMUM
    lower = {face for face in here.faces if here.is_lower(face, 4 * box)}
    if any(face.opposite in lower for face in lower):
        return PointKind.SADDLE
    return PointKind.INFLECTION if behind > 0.01 else PointKind.PLATEAU


def _exit(here: Surroundings, bottom: DescentEnd) -> Array:
    """Some way down from a level place, but no more than half of the way to the bottom."""
    assert here.way_down
    centre = here.surface.theta(here.centre.z)
    move = here.surface.theta(here.lowest(*here.way_down).z) - centre
    length = ESCAPE_LENGTH * extent(centre, here.surface.theta(here.start))
    length = min(length, float(np.linalg.norm(bottom.theta - centre)) / 2)
    return centre + max(length / float(np.linalg.norm(move)), 1.0) * move
