"""A check for each fact that a `RowLoss` declares and each method that it has.

Every check has the name of the fact or method, and works from the loss's `value` alone, or from a
derivative that an earlier check has compared with it. A fact that is not claimed is not checked.
"""

import math
from itertools import pairwise

import numpy as np
from pytest import approx
from scipy.optimize import minimize_scalar

from gdexp.engine.weights import Weights

EPS = np.finfo(float).eps
TARGETS = {
    "real": (-30.0, -1.7, 0.0, 0.4, 2.5, 1000.0),
    "nonnegative": (0.0, 0.3, 1.0, 7.0, 250.0),
    "two classes": (0.0, 1.0),
    "classes": (0.0, 1.0),
}
# No offset is a round number, so no difference straddles a kink.
OFFSETS = np.outer([-1, 1], np.geomspace(1e-2 * math.sqrt(2), 9 * math.pi, 40)).ravel()
WIDTH = 1e-5  # of a central difference. Its bias is then about 1e-10, and so is its rounding.
CHECKS = {}


def false_claims(loss):
    """The names of the facts and methods that are wrong, each with the evidence."""
    found = {}
    for name, check in CHECKS.items():
        try:
            with np.errstate(all="ignore"):
                if getattr(loss, name):
                    check(loss)
        except AssertionError as error:
            found[name] = str(error)
    return found


def check(function):
    CHECKS[function.__name__] = function
    return function


def _linked(loss, mean):
    """The score that stands for this mean, which may be infinite."""
    mean = np.float64(mean)
    return {"identity": mean, "log": np.log(mean), "logit": np.log(mean / (1 - mean))}[loss.link]


def _scores(loss, y):
    """Rising scores on both sides of 0, and of the score that fits y."""
    fitting = _linked(loss, y)
    return np.unique([OFFSETS, OFFSETS + (fitting if np.isfinite(fitting) else 0)])


def _points(loss):
    return [(score, y) for y in TARGETS[loss.target] for score in _scores(loss, y)]


def _along(function, scores, y):
    return np.array([function(score, y) for score in scores])


def _least(loss, y):
    """The lowest value that any score gives."""
    scores = _scores(loss, y)
    best = _along(loss.value, scores, y).argmin()
    around = scores[max(best - 1, 0)], scores[min(best + 1, len(scores) - 1)]
    # The search finds a score only to 1e-8 of its size, so it runs on the distance from the best.
    found = minimize_scalar(
        lambda shift: loss.value(scores[best] + shift, y),
        bounds=around - scores[best],
        options={"xatol": 1e-12},
    )
    return min(found.fun, loss.value(scores[best], y))


def _is_slope_of(function, slope, loss, tolerance):
    for score, y in _points(loss):
        above, below = function(score + WIDTH, y), function(score - WIDTH, y)
        rounding = 100 * EPS * (abs(above) + abs(below) + 1) / WIDTH
        given, expected = slope(score, y), (above - below) / (2 * WIDTH)
        assert given == approx(expected, tolerance, rounding + tolerance / 100), (
            f"At the score {score} and y = {y} it is {given}, but a difference gives {expected}."
        )


# The methods of a score


@check
def value(loss):
    for score, y in _points(loss):
        assert np.isfinite(loss.value(score, y)), f"It fails at the score {score} and y = {y}."


@check
def derivative(loss):
    _is_slope_of(loss.value, loss.derivative, loss, tolerance=1e-7)


@check
def second_derivative(loss):
    """The default is itself a difference, so it has fewer digits than the derivative."""
    _is_slope_of(loss.derivative, loss.second_derivative, loss, tolerance=1e-4)


@check
def bregman_divergence(loss):
    for score, y in _points(loss):
        here, slope = loss.value(score, y), loss.derivative(score, y)
        bend = (loss.derivative(score + WIDTH, y) - loss.derivative(score - WIDTH, y)) / (2 * WIDTH)
        for shift in np.outer([-1, 1], [1e-10, 1e-7, 1e-5, 0.013, 0.7, 11, 47, 570, 1e4, 1e9]).flat:
            if (
                abs(shift) <= WIDTH
            ):  # The definition would cancel to noise, and Taylor's term holds.
                expected, share = bend * shift**2 / 2, 1e-3
                rounding = 100 * EPS * abs(shift) * (abs(slope) + abs(bend) * (abs(score) + 1))
                rounding += abs(shift) ** 3  # Where the loss hardly bends, the next term shows.
            else:
                there = loss.value(score + shift, y)
                expected, share = there - here - slope * shift, 1e-9
                rounding = 100 * EPS * (abs(there) + abs(here) + abs(slope * shift))
                rounding += 100 * EPS * abs(slope * score)
            given = loss.bregman_divergence(score, slope, shift, y)
            assert given == approx(expected, share, rounding if rounding < math.inf else 0), (
                f"From the score {score} by {shift}, with y = {y}, it is {given}, not {expected}."
            )


# The facts


@check
def target(loss):
    assert loss.target in TARGETS, f"It must be one of {list(TARGETS)}."
    if loss.classifies:
        prefers_second = [loss.value(0.5, y) < loss.value(-0.5, y) for y in (0.0, 1.0)]
        assert prefers_second == [False, True], "A positive score must stand for class 1."


@check
def link(loss):
    """The best score for a row must be the link of its target's mean."""
    if not loss.classifies:
        for y in TARGETS[loss.target]:
            fitting = _linked(loss, y)
            assert not np.isnan(fitting), f"No score stands for y = {y}."
            is_best = np.isinf(fitting) or loss.value(fitting, y) <= _least(loss, y) + 1e-9
            assert is_best, f"For y = {y}, the score {fitting} is not the best."
    elif loss.link != "identity":  # With that link, a classifier's score is no probability.
        for share in (0.03, 0.5, 0.8):
            slopes = [loss.derivative(_linked(loss, share), y) for y in (0.0, 1.0)]
            assert (1 - share) * slopes[0] == approx(-share * slopes[1]), (
                f"Where class 1 has the share {share}, the link of that is not the best score."
            )


def _secants(loss, y):
    """The mean second derivative between each score and the next, and how far it may be off."""
    scores = _scores(loss, y)
    slopes = _along(loss.derivative, scores, y)
    return np.diff(slopes) / np.diff(scores), 100 * EPS * (abs(slopes[1:]) + 1) / np.diff(scores)


@check
def is_convex(loss):
    for y in TARGETS[loss.target]:
        secants, rounding = _secants(loss, y)
        assert (secants >= -rounding).all(), f"For y = {y}, the derivative falls somewhere."


def _jump(loss, y, low, high):
    """Bisect towards the greatest change of the derivative, and give what is left of it."""
    for _ in range(40):
        middle = (low + high) / 2
        left, centre, right = _along(loss.derivative, (low, middle, high), y)
        low, high = (low, middle) if abs(centre - left) > abs(right - centre) else (middle, high)
    return abs(right - left) / (abs(centre) + 1), middle


@check
def is_smooth(loss):
    for y in TARGETS[loss.target]:
        scores = _scores(loss, y)[::4]
        jump, score = max(_jump(loss, y, *pair) for pair in pairwise(scores))
        assert jump < 1e-6, f"For y = {y}, the derivative jumps at the score {score}."


@check
def max_curvature(loss):
    for y in TARGETS[loss.target]:
        secants, rounding = _secants(loss, y)
        assert (secants <= loss.max_curvature + rounding).all(), (
            f"For y = {y}, the second derivative reaches {secants.max()}."
        )


@check
def has_bounded_derivative(loss):
    for y in TARGETS[loss.target]:
        far, farther = (abs(_along(loss.derivative, (-size, size), y)) for size in (1e8, 1e100))
        assert np.isfinite(far).all() and (farther <= 1.01 * far).all(), (
            f"For y = {y}, the derivative grows from {far} to {farther}."
        )


@check
def is_squared_error(loss):
    for score, y in _points(loss):
        assert loss.value(score, y) == approx((score - y) ** 2 / 2, 1e-12)


@check
def is_zero_at_best(loss):
    for y in TARGETS[loss.target]:
        assert abs(least := _least(loss, y)) < 1e-7, f"For y = {y}, its least value is {least}."


@check
def scales_with_target(loss):
    assert loss.target == "real", "A standardized target is negative in places."
    for scale, centre in ((0.03, 5.0), (40.0, -2.0)):
        scaled = loss.in_units(scale)
        for score, y in _points(loss):
            given = scale**2 * scaled.value((score - centre) / scale, (y - centre) / scale)
            assert given == approx(loss.value(score, y), 1e-8, 1e-12), (
                f"in_units({scale}) is another loss at the score {score} and y = {y}."
            )


# The methods of the targets


@check
def falling_side(loss):
    targets = np.array(TARGETS[loss.target])
    for y, side in zip(targets, loss.falling_side(targets), strict=True):
        slopes = _along(loss.derivative, _scores(loss, y), y)
        expected = 1 if (slopes < 0).all() else -1 if (slopes > 0).all() else 0
        assert side == expected, f"For y = {y} it is {side}, but the derivative gives {expected}."


@check
def for_targets(loss):
    """Whole weights must equal repeated rows, and a default must follow the target's units."""
    y = np.resize(TARGETS[loss.target], 9) * (1 if loss.classifies else np.arange(1, 10))
    counts, fresh = np.array([1, 4, 1, 2, 1, 1, 6, 1, 3]), type(loss)()
    weighted = fresh.for_targets(y, Weights.normalized(1.0 * counts))
    repeated = fresh.for_targets(np.repeat(y, counts), Weights.normalized(None))
    assert type(weighted) is type(loss)
    assert vars(weighted) == approx(vars(repeated)), "Weights differ from repeated rows."
    if loss.scales_with_target:
        moved = fresh.for_targets(7 * y + 100, Weights.normalized(1.0 * counts))
        assert vars(moved.in_units(7)) == approx(vars(weighted)), "It ignores the target's units."
