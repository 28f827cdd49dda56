"""Checking what a user's loss declares. A check fails only where noise is no excuse."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from gdexp.engine.arrays import EPS, Array, Indices
from gdexp.errors import GdexpError
from gdexp.jit import ScalarMethod
from gdexp.objectives.custom.formulas import Recoded, evaluate
from gdexp.objectives.custom.survey import Survey
from gdexp.objectives.links import Link, mean_of, score_of
from gdexp.redaction import screen_only
from gdexp.text import number

ROUNDING = 1e3 * EPS  # of a formula's result, which may have come through many operations
_NEGLIGIBLE = 1e-6  # of a typical value. A formula that cancels can be this far off.
_MISMATCH = 1e-4  # of a derivative. A smaller error is let through.
_FIRST_WIDTH = 1e-4  # of a score's distance from its anchor, at which most differences agree
_WIDTHS = 0.1 / 7.3 ** np.arange(24)  # of a score's size, down to a few of its roundings
_STEADY = 0.01  # of an error. Differences that agree this well among themselves are believed.
_EXPLAINED = 0.1  # of an error. One difference that comes this near to the derivative clears it.
_MOST_COMPARED = 500  # scores at which the interpreter repeats the compiled code's work
_TEST_SCORES = np.array([-2.0, -0.5, 0.5, 2.0])  # at which a probability is checked


def compare_with_interpreter(survey: Survey) -> None:
    """Leave a method to the interpreter if its compiled code gives other numbers."""
    scores, y, chosen = *_ordinary_points(survey), _some_ordinary(survey)
    for method in survey.formulas.methods.values():
        if not method.address:
            continue
        expected = np.array(list(map(method.interpreted, scores[chosen], y[chosen])))
        known = np.isfinite(expected)
        try:
            found = evaluate(method, survey.scores, survey.y)[survey.is_ordinary][chosen][known]
        except (ArithmeticError, ValueError):  # From the interpreter, these come as NaNs.
            method.leave_to_interpreter(": its compiled code raises an error at some scores")
            continue
        noise = _NEGLIGIBLE * np.median(np.abs(expected[known])) + ROUNDING if known.any() else 0
        if not np.allclose(found, expected[known], rtol=_NEGLIGIBLE, atol=noise):
            method.leave_to_interpreter(": its compiled code gives other numbers than Python")


def _ordinary_points(survey: Survey) -> tuple[Array, Array]:
    return _ordinary(survey, survey.scores), _ordinary(survey, survey.y)


def _some_ordinary(survey: Survey) -> Indices:
    """As many of the ordinary points as the interpreter can soon get through."""
    return np.random.default_rng(0).permutation(survey.is_ordinary.sum())[:_MOST_COMPARED]


def _ordinary(survey: Survey, table: Array) -> Array:
    return np.asarray(np.broadcast_to(table, survey.scores.shape)[survey.is_ordinary])


class Checks:
    def __init__(self, survey: Survey, recoded: Recoded) -> None:
        self.survey, self.recoded, self.formulas = survey, recoded, survey.formulas
        self.name = type(recoded.loss).__name__

    def _refuse(self, fault: str, y: float, evidence: str, remedy: str) -> NoReturn:
        """The evidence stays out of the records, since it gives a target away."""
        details = screen_only(f": for y = {number(self.recoded.target(y), 10)}, {evidence}")
        raise GdexpError(f"{self.name}.{fault}{details}. {remedy}")

    def return_numbers(self) -> None:
        """A forgotten `return` would otherwise show as a TypeError deep within gdexp."""
        for name in self.formulas.methods:
            for y in self.survey.y[[0, -1], 0].tolist():
                try:
                    answer = getattr(self.recoded, name)(y, y)
                except (ArithmeticError, ValueError):  # `finite_on_every_target` looks into these.
                    continue
                if answer is None or np.ndim(answer):
                    kind = "None" if answer is None else "several numbers"
                    raise GdexpError(f"{self.name}.{name} returns {kind}. Return one number.")

    def finite_on_every_target(self) -> None:
        survey = self.survey
        for name, method in self.formulas.methods.items():
            left = survey.targets
            for shift in (0.0, survey.unit, -survey.unit, None):
                scores = 0.0 if shift is None else survey.anchors(left) + shift
                left = left[~np.isfinite(evaluate(method, scores, left))]
            for y in left[:1].tolist():
                try:
                    answer = f"gives {getattr(self.recoded, name)(0.0, y)}"
                except (ArithmeticError, ValueError) as error:
                    answer = f"raises {error!r}"
                self._refuse(
                    f"{name} is not a finite number for one of the targets",
                    y,
                    f"at a score of 0 it {answer}",
                    "Mend the formula, or leave such rows out.",
                )
        # A run starts with every score at 0, so it is sure to meet a 0/0 there.
        undefined = survey.targets[np.isnan(evaluate(self.formulas.derivatives, 0, survey.targets))]
        for y in undefined[np.isfinite(evaluate(self.formulas.values, 0, undefined))][:1]:
            self._refuse(
                "derivative is not a number where a run starts",
                y,
                "at a score of 0 it gives nan",
                "Avoid an overflow there, and at a kink return a slope between those of its sides.",
            )

    def derivatives(self) -> None:
        formulas, typical = self.formulas, self.survey.typical_slope
        self._derivative("derivative", "value", typical)
        if formulas.has_second:
            self._derivative("second_derivative", "derivative", typical / self.survey.unit)

    def _derivative(self, name: str, of: str, typical: Array) -> None:
        """Most scores pass with one difference. The others get differences of every width."""
        survey, function = self.survey, self.formulas.methods[of]
        scores, y = _ordinary_points(survey)
        given = evaluate(self.formulas.methods[name], scores, y)
        slack = _MISMATCH * np.abs(given) + _NEGLIGIBLE * _ordinary(survey, typical)
        distance = np.abs(scores - _ordinary(survey, survey.anchor))
        left, right, rounding = _differences(function, scores, y, _FIRST_WIDTH * distance)
        doubted = np.abs((left + right) / 2 - given) > slack + rounding
        scores, y, given, slack = (part[doubted, None] for part in (scores, y, given, slack))

        widths = np.maximum(np.abs(scores), max(survey.unit, 1.0)) * _WIDTHS
        left, right, rounding = _differences(function, scores, y, widths)
        central = (left + right) / 2
        error = np.abs(central - given)
        # At a kink the two sides differ, and amid noise a difference changes with its width.
        unsteadiness = np.abs(left - right) + np.abs(np.diff(central, append=np.nan))
        is_evidence = (unsteadiness < _STEADY * error) & (error > slack + rounding)
        shown = np.where(is_evidence, error, np.inf).min(axis=1)
        near = _EXPLAINED * shown[:, None]
        # A wide difference can step over a kink, where any slope between its sides will do.
        is_finer = np.cumsum(is_evidence, axis=1) == is_evidence.sum(axis=1, keepdims=True)
        is_between = (
            np.abs(np.clip(given, np.fmin(left, right), np.fmax(left, right)) - given) < near
        )
        is_cleared = (error < near) | (is_finer & is_between & (rounding < near))
        wrong = np.flatnonzero(np.isfinite(shown) & ~is_cleared.any(axis=1))
        if len(wrong):
            # The example is about one unit from its anchor, where a reader can check it by hand.
            i = wrong[np.abs(np.abs(scores - survey.anchors(y)) - survey.unit)[wrong].argmin()]
            found = np.median(central[i, is_evidence[i]])
            self._refuse(
                f"{name} does not match its {of}",
                y[i, 0],
                f"at a score of {number(scores[i, 0], 10)} it gives {number(given[i, 0], 6)}, "
                f"and differences of {of} give {number(found, 6)}",
                "Mend one of the two.",
            )

    def max_curvature(self) -> None:
        survey, bound = self.survey, self.formulas.max_curvature
        slopes = np.where(survey.is_finite, survey.slopes, np.nan)
        rises, widths = np.diff(slopes), np.diff(survey.scores)
        allowed = bound * (widths * (1 + _NEGLIGIBLE) + ROUNDING * np.abs(survey.scores[:, 1:]))
        is_over = rises > allowed + ROUNDING * (np.abs(slopes[:, 1:]) + survey.typical_slope)
        if is_over.any():
            curvatures = np.where(is_over, rises / widths, 0)
            i, j = np.unravel_index(curvatures.argmax(), curvatures.shape)
            self._refuse(
                f"max_curvature is {number(bound, 6)}, but the loss is more curved than that",
                survey.y[i, 0],
                f"near a score of {number(survey.scores[i, j], 10)} differences of derivative "
                f"give {number(curvatures[i, j], 6)}",
                "Raise it, or remove it.",
            )

    def link(self, link: Link) -> None:
        survey = self.survey
        if link == "logit" and not survey.classifies:
            for y in survey.targets[(survey.targets < 0) | (survey.targets > 1)][:1]:
                remedy = "Check the target, or declare classes."
                self._refuse('link is "logit"', y, "no score predicts it", remedy)
        if not survey.classifies:
            mismatch = link_mismatch(survey, link)
            if mismatch:
                fault = f'link is "{link}", but value is not least where that predicts y'
                self._refuse(fault, *mismatch, "Mend the link or the formula.")
        elif link == "logit":
            self._probabilities()

    def _probabilities(self) -> None:
        """If a share p of the rows has the second class, their loss must be least at logit(p)."""
        shares = mean_of("logit", _TEST_SCORES)
        first, second = (evaluate(self.formulas.derivatives, _TEST_SCORES, y) for y in (0.0, 1.0))
        implied = first / (first - second)
        for i in np.flatnonzero(~(np.abs(implied - shares) < _MISMATCH))[:1]:
            raise GdexpError(
                f'{self.name}.link is "logit", but its scores are not log odds: a score of '
                f"{number(_TEST_SCORES[i])} is best where the second class has a probability of "
                f"{number(implied[i])}, and the link says {number(shares[i])}. Remove the link."
            )

    def classes(self) -> None:
        """A positive score predicts the second class, so the loss must reward that."""
        survey, other = self.survey, "(0, 1)" if self.recoded.is_signed else "(-1, 1)"
        remedy = f"If the formula expects them, declare classes = {other}."
        fault, is_endless = "classes does not match its value", []
        for y, side, row in ((0.0, -1, 0), (1.0, 1, -1)):
            right, wrong = evaluate(self.formulas.values, np.array([side, -side]), y)
            if not right < wrong:
                evidence = (
                    f"it gives {number(right, 6)} at a score of {side}, which predicts that class, "
                    f"and {number(wrong, 6)} at {-side}"
                )
                self._refuse(fault, y, evidence, remedy)
            outermost = survey.slopes[row, survey.is_finite[row]][::side][-1]
            is_endless.append(-side * outermost > _STEADY * survey.typical_slope[row, 0])
        if sum(is_endless) == 1:
            self._refuse(fault, is_endless.index(True), "it falls without bound", remedy)

    def no_hidden_classes(self) -> None:
        """A loss of y·score is constant for y = 0, so a target of 0 and 1 would fit one class."""
        survey = self.survey
        if survey.targets.tolist() == [0, 1] and not survey.slopes[0].any():
            self._refuse(
                "value does not depend on the score for one of the two targets",
                0.0,
                "derivative is always 0",
                "If they are classes, declare classes = (-1, 1).",
            )

    def ignores(self, key: str) -> None:
        """gdexp applies a field that has a key's name, so the loss must not apply it too."""
        survey, loss = self.survey, self.recoded.loss
        scores, y, chosen = *_ordinary_points(survey), _some_ordinary(survey)
        points = list(zip(scores[chosen].tolist(), y[chosen].tolist(), strict=True))
        others = ["mean", "sum"] if key == "reduction" else [0.5, *survey.y[[0, -1], 0].tolist()]
        expected = _answers(self.recoded, points)
        for other in others:
            with suppress(TypeError, ValueError):  # The class may refuse such a value.
                loss = replace(self.recoded.loss, **{key: other})
            if _answers(Recoded(loss, self.recoded.target(0)), points) != expected:
                raise GdexpError(
                    f"{self.name}.value depends on its field {key}, but gdexp itself applies "
                    f"objective.{key} to the fit as a whole. Rename that field."
                )


def _answers(recoded: Recoded, points: list[tuple[float, float]]) -> list[str]:
    """Each value or error as text, in which form NaNs are equal."""
    answers = []
    for point in points:
        try:
            answers.append(repr(recoded.value(*point)))
        except (ArithmeticError, ValueError, TypeError) as error:
            answers.append(type(error).__name__)
    return answers


def link_mismatch(survey: Survey, link: Link) -> tuple[float, str] | None:
    """A target whose loss is lower elsewhere than where the link predicts it, with the numbers."""
    best = score_of(link, survey.y)
    there = evaluate(survey.formulas.values, np.where(np.isfinite(best), best, 0), survey.y)
    values = np.where(survey.is_finite & survey.is_ordinary, survey.values, np.inf)
    noise = ROUNDING * np.abs(there) + _NEGLIGIBLE * survey.typical_slope * survey.unit
    is_beaten = ~(there - noise <= values.min(axis=1, keepdims=True))
    # A censored row's loss falls for ever, whatever the link.
    is_beaten &= np.isfinite(best) & (survey.formulas.falling_side(survey.y) == 0)
    for i in np.flatnonzero(is_beaten)[-1:]:
        j = values[i].argmin()
        return survey.y[i, 0], (
            f"it gives {number(there[i, 0], 6)} at a score of {number(best[i, 0], 10)}, and "
            f"{number(values[i, j], 6)} at {number(survey.scores[i, j], 10)}"
        )
    return None


def _differences(function: ScalarMethod, scores: Array, y: Array, widths: Array) -> tuple[Any, ...]:
    """The slopes to the left and to the right, and how far rounding may have moved them."""
    widths = (scores + np.maximum(widths, 4 * np.spacing(np.abs(scores)))) - scores
    before, here, after = (
        evaluate(function, scores + k * widths if k else scores, y) for k in (-1, 0, 1)
    )
    return (here - before) / widths, (after - here) / widths, ROUNDING * np.abs(here) / widths
