"""What kind of place a point is, and where J leads from there."""

from enum import StrEnum
from typing import NamedTuple

import numpy as np

from gdexp.engine.arrays import Array
from gdexp.engine.problem import Problem
from gdexp.reference.local.probes import NEAR, Face, Probes, extent
from gdexp.reference.local.surface import End, Spot, Surface, is_far_below, is_out_of_reach
from gdexp.reference.local.surroundings import Surroundings

_LONGEST_LEAP = 0.5  # of θ's size
_EXIT = 0.05  # of θ's size: far enough from a level place for a descent to get going
_MOST_HEIGHT = 0.01  # of J's variation around the start. A run that ends higher is at no minimum.
# Four times as far from a slope, J is four times as far down. From level ground it is 16 times or
# more, and still 9 times if the level point is a little way off.
_STEEPENING = 6


class PointKind(StrEnum):
    MINIMUM = "a minimum"
    SADDLE = "a saddle"
    MAXIMUM = "a maximum"
    INFLECTION = "an inflection"
    PLATEAU = "a plateau"
    SLOPE = "a slope"


class DescentEnd(NamedTuple):
    """Where a careful descent ends."""

    theta: Array
    loss: float
    is_minimum: bool = False  # whether J rises or stays level all around
    keeps_falling: bool = False  # whether J goes on falling, to a limit or without bound
    error: float = 0.0  # by how much `loss` may be too high
    is_kink: bool = False  # whether the slope stays steep right up to it


class LocalAnalysis(NamedTuple):
    kind: PointKind
    ahead: DescentEnd  # the lowest place that was reached from there
    escape: Array | None = None  # a start from which descent leaves the level place here or ahead


def examine(problem: Problem, theta: Array, start: Array, relief: float) -> LocalAnalysis:
    """Examine the end θ of a run from `start`, around which J varies by `relief`."""
    surface = Surface(problem)
    origin, spot = surface.locate(start), surface.locate(theta)
    end = _first_descent(surface, spot, origin)
    below = Surroundings(surface, end.spot, origin.z).focused()
    bottom = _follow(below, end.at_rest, origin)

    def is_near(other: Array) -> bool:
        return bool(np.linalg.norm(other - theta) <= NEAR * extent(theta, start))

    if bottom.is_minimum and is_near(bottom.theta) and _is_in_the_dip(surface, spot, bottom):
        if spot.loss - bottom.loss <= _MOST_HEIGHT * relief + bottom.error:
            return LocalAnalysis(
                PointKind.PLATEAU if below.is_constant else PointKind.MINIMUM, bottom
            )
        return LocalAnalysis(PointKind.SLOPE, bottom)
    # A descent can end on a level place ahead of θ, and it can slip off one that θ is on.
    if end.at_rest and (ground := _ground(below)) != PointKind.SLOPE:
        ground = ground if is_near(surface.theta(end.spot.z)) else PointKind.SLOPE
        return LocalAnalysis(ground, bottom, _exit(below, bottom))
    here = Surroundings(surface, spot, origin.z).focused(with_hessian=False)
    ground = PointKind.SLOPE if here.is_steep else _ground(here)
    return LocalAnalysis(ground, bottom, None if ground == PointKind.SLOPE else _exit(here, bottom))


def follow_descent(problem: Problem, start: Array) -> DescentEnd:
    surface = Surface(problem)
    origin = surface.locate(start)
    end = _first_descent(surface, origin, origin)
    return _follow(Surroundings(surface, end.spot, origin.z).focused(), end.at_rest, origin)


def _first_descent(surface: Surface, spot: Spot, start: Spot) -> End:
    return Probes(surface, spot, start.z).focused(with_hessian=False).descend(spot)


def _follow(here: Surroundings, at_rest: bool, start: Spot) -> DescentEnd:
    """Go on from where a descent has ended, for as long as there is a lower place nearby."""
    surface = here.surface
    while not is_out_of_reach(spot := here.centre):
        theta, is_far = surface.theta(spot.z), is_far_below(spot, start)
        if not here.is_bowl:
            if here.is_pole or here.fades(only_onwards=True):
                break
            if not at_rest and surface.is_exhausted:
                return DescentEnd(theta, spot.loss, keeps_falling=is_far)
            if not (here.is_enclosed or here.falls_nearby) and (is_far or here.fades()):
                break
        if not here.is_bowl and here.way_down:
            spot = _leap(here, *here.way_down)
            if surface.is_exhausted:
                return DescentEnd(surface.theta(spot.z), spot.loss, keeps_falling=is_far)
            spot, at_rest = here.descend(spot)
        else:
            end = End(spot, True) if at_rest else here.descend(spot)
            if spot.loss - end.spot.loss <= here.least_change:
                is_minimum = here.is_bowl or not here.is_at_edge
                return DescentEnd(
                    theta, spot.loss, is_minimum, error=here.doubt, is_kink=here.is_kink
                )
            spot, at_rest = end
        here = Surroundings(surface, spot, start.z).focused()
    return DescentEnd(surface.theta(spot.z), spot.loss, keeps_falling=spot.loss <= start.loss)


def _leap(here: Surroundings, face: Face, box: float) -> Spot:
    """Far along a valley, in which a descent would only crawl."""
    while (further := 5 * box) <= _LONGEST_LEAP * here.whole:
        if here.lowest(face, further).loss >= here.lowest(face, box).loss:
            break
        box = further
    return here.lowest(face, box)


def _is_in_the_dip(surface: Surface, spot: Spot, bottom: DescentEnd) -> bool:
    """Whether J falls at once on the way to the bottom. From a saddle beside it, it does not.

    In the first hundredth of the way, a convex J loses a hundredth of its height or more, and √|x|
    half of that.
    """
    height, towards = spot.loss - bottom.loss, surface.locate(bottom.theta).z - spot.z
    fall = spot.loss - surface.at(spot.z + towards / 100).loss
    return bool(height <= bottom.error or fall + surface.rounding(spot) >= height / 400)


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
        min((here.lowest(face, size) for face in here.faces), key=lambda spot: spot.loss)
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
    length = _EXIT * extent(centre, here.surface.theta(here.start))
    length = min(length, float(np.linalg.norm(bottom.theta - centre)) / 2)
    return centre + max(length / float(np.linalg.norm(move)), 1.0) * move
