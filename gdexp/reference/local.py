"""What kind of place a point is, and where J leads from there."""

from enum import StrEnum
from typing import NamedTuple

import numpy as np

from gdexp.engine.arrays import Array
from gdexp.engine.problem import Problem
from gdexp.reference.surface import Spot, Surface, is_far_below, is_out_of_reach
from gdexp.reference.surroundings import NEAR, Face, Surroundings, extent

_LONGEST_MOVE = 500  # in radii of the first box, which is half of θ's size
_EXIT = 0.05  # of θ's size: far enough from a level place for a descent to get going


class Ground(StrEnum):
    MINIMUM = "a minimum"
    SADDLE = "a saddle"
    MAXIMUM = "a maximum"
    INFLECTION = "an inflection"
    PLATEAU = "a plateau"
    SLOPE = "a slope"


class Bottom(NamedTuple):
    """Where a careful descent ends."""

    theta: Array
    loss: float
    at_rest: bool = False  # whether J rises or stays level all around
    endless: bool = False  # whether J goes on falling, to a limit or without bound
    doubt: float = 0.0  # by how much `loss` may be too high
    is_kink: bool = False  # whether the slope stays steep right up to it


class Site(NamedTuple):
    ground: Ground
    bottom: Bottom  # the lowest place that was reached from there
    exit: Array | None = None  # a start from which descent leaves the level place here or ahead


def examine(problem: Problem, theta: Array, start: Array) -> Site:
    """For the end θ of a run from `start`."""
    surface = Surface(problem)
    origin = surface.locate(start)
    here = Surroundings(surface, surface.locate(theta), origin.z)
    end = here.descend(here.centre)
    below = Surroundings(surface, end.spot, origin.z)

    def is_near(other: Array) -> bool:
        return bool(np.linalg.norm(other - theta) <= NEAR * extent(theta, start))

    bottom = _follow(below, end.at_rest, origin)
    if bottom.at_rest and is_near(bottom.theta):
        return Site(Ground.PLATEAU if below.is_constant else Ground.MINIMUM, bottom)
    # A descent can end on a level place ahead of θ, and it can slip off one that θ is on.
    if is_near(surface.theta(end.spot.z)):
        here = below
    elif end.at_rest and _ground(below) != Ground.SLOPE:
        return Site(Ground.SLOPE, bottom, _exit(below, start))
    ground = _ground(here)
    return Site(ground, bottom, None if ground == Ground.SLOPE else _exit(here, start))


def _exit(here: Surroundings, start: Array) -> Array:
    assert here.way_down
    centre, lower = (
        here.surface.theta(spot.z) for spot in (here.centre, here.lowest(*here.way_down))
    )
    stretch = _EXIT * extent(centre, start) / float(np.linalg.norm(lower - centre))
    return centre + max(stretch, 1.0) * (lower - centre)


def find_bottom(problem: Problem, start: Array) -> Bottom:
    surface = Surface(problem)
    origin = surface.locate(start)
    end = Surroundings(surface, origin, origin.z).descend(origin)
    return _follow(Surroundings(surface, end.spot, origin.z), end.at_rest, origin)


def _follow(here: Surroundings, at_rest: bool, start: Spot) -> Bottom:
    """Go on from where a descent has ended, for as long as there is a lower place nearby."""
    surface = here.surface
    while not is_out_of_reach(spot := here.centre):
        theta, is_far = surface.theta(spot.z), is_far_below(spot, start)
        if surface.evaluations_left <= 0:
            return Bottom(theta, spot.loss, endless=is_far)
        if not here.is_bowl and here.is_pole:
            break
        if not here.is_bowl and here.way_down:
            spot = _leap(here, *here.way_down)
        elif not (here.is_bowl or here.is_enclosed) and (is_far or here.fades):
            break
        elif at_rest:
            return Bottom(theta, spot.loss, True, doubt=here.doubt, is_kink=here.is_kink)
        spot, at_rest = here.descend(spot)
        here = Surroundings(surface, spot, start.z)
    return Bottom(surface.theta(spot.z), spot.loss, endless=spot.loss <= start.loss)


def _leap(here: Surroundings, face: Face, box: float) -> Spot:
    """Far along a valley, in which a descent would only crawl."""
    while 5 * box <= _LONGEST_MOVE:
        if here.lowest(face, 5 * box).loss >= here.lowest(face, box).loss:
            break
        box *= 5
    return here.lowest(face, box)


def _ground(here: Surroundings) -> Ground:
    """For a place that is no minimum."""
    if here.is_bowl or not here.way_down:
        return Ground.SLOPE
    if here.is_flat:
        return Ground.PLATEAU
    # The level point itself may be as far away as the first box reaches.
    box = 2 * here.way_down[1]
    near, far = (
        min((here.lowest(face, size) for face in here.faces), key=lambda spot: spot.loss)
        for size in (box, 4 * box)
    )
    fall, rises = here.centre.loss - far.loss, here.rises(4 * box)
    # Four times as far out, a slope is four times as far down, and a level place 16 times or more.
    steepens = fall > 6 * (here.centre.loss - near.loss)
    if not (steepens or (rises.max(axis=1) < -fall / 4).any()):
        return Ground.SLOPE
    behind = here.surface.at(2 * here.centre.z - far.z).loss - here.centre.loss
    if behind < -fall / 100 and here.is_summit(4 * box):
        return Ground.MAXIMUM
    lower = {face for face in here.faces if here.is_lower(here.lowest(face, 4 * box))}
    if any(face.opposite in lower for face in lower):
        return Ground.SADDLE
    return Ground.INFLECTION if behind > fall / 100 else Ground.PLATEAU
