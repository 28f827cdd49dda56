"""A user's loss of one row: a plain dataclass, wrapped so that it is a `RowLoss` like any other."""

import math
from copy import copy
from dataclasses import dataclass
from numbers import Real
from typing import Any, NoReturn, Self, get_args

import numpy as np

from gdexp.engine.arrays import Array
from gdexp.engine.loss import Loss
from gdexp.engine.weights import Weights
from gdexp.errors import GdexpError
from gdexp.introspection import has_method, own_keys
from gdexp.objectives.custom import facts
from gdexp.objectives.custom.checks import Checks, compare_with_interpreter, link_mismatch
from gdexp.objectives.custom.formulas import Formulas, InBlocks, Recoded
from gdexp.objectives.custom.survey import Survey
from gdexp.objectives.links import Link
from gdexp.objectives.row_loss import RowLoss
from gdexp.settings import Settings, keys


def is_users_row_loss(cls: type) -> bool:
    """A class with `loss(theta, X, y)` keeps that form, whatever its helpers are named."""
    has_formula = any(callable(getattr(cls, name, None)) for name in ("value", "derivative"))
    has_loss = callable(getattr(cls, "loss", None))
    return has_formula and not has_loss and not issubclass(cls, Settings)


@dataclass(frozen=True, kw_only=True)
class CustomLoss(RowLoss):
    """A user's loss: a dataclass with `value(score, y)` and `derivative(score, y)`.

    It may also declare `second_derivative`, `link`, `classes` and `max_curvature`. `for_targets`
    checks all of these, and measures the other facts.
    """

    loss: Any

    def __post_init__(self) -> None:
        self._check_methods()
        for key in self.shared_keys:
            if np.array_equal(getattr(self, key), getattr(RowLoss, key)):  # It was left out here.
                self._set(**{key: getattr(self.loss, key)})
        super().__post_init__()
        self._read_declarations()

    def _set(self, **attributes: Any) -> None:
        for name, value in attributes.items():
            object.__setattr__(self, name, value)

    @property
    def shared_keys(self) -> list[str]:
        """The user's fields that have the name of one of `RowLoss`'s keys, and so are that key."""
        return [key for key in keys(RowLoss) if key in own_keys(self.loss)]

    def _check_methods(self) -> None:
        if isinstance(self.loss, type):
            raise GdexpError(f"{self.loss.__name__} is a class. Pass {self.loss.__name__}().")
        second = ["second_derivative"] * hasattr(self.loss, "second_derivative")
        for name in ("value", "derivative", *second):
            if not has_method(self.loss, name, 2):
                raise GdexpError(
                    f"The objective {type(self.loss).__name__} needs a method "
                    f"{name}(self, score, y). Only a loss of one row takes penalties and bounds."
                )

    def _read_declarations(self) -> None:
        def refuse(name: str, expected: str) -> NoReturn:
            given = getattr(self.loss, name)
            raise GdexpError(
                f"{type(self.loss).__name__}.{name} must be {expected}, not {given!r}."
            )

        link, classes, bound = (
            getattr(self.loss, name, None) for name in ("link", "classes", "max_curvature")
        )
        if classes is not None and not any(np.array_equal(classes, (k, 1)) for k in (-1, 0)):
            refuse("classes", "(-1, 1) or (0, 1), which are the numbers that y gets for them")
        if link not in (None, *get_args(Link)):
            refuse("link", '"identity", "log" or "logit"')
        if link == "log" and classes is not None:
            refuse("link", '"logit" or left out, since the target is two classes')
        if bound is not None and not (isinstance(bound, Real) and float(bound) > 0):
            refuse("max_curvature", "a number above 0")
        quantity = "nonnegative" if link == "log" else "real"
        self._set(
            target=quantity if classes is None else "two classes",
            link=link or "identity",
            max_curvature=math.inf if bound is None else float(bound),
        )
        if classes is not None:
            self._set(escape_cause="The classes can be separated, wholly or in part")

    @property
    def _recoded(self) -> Recoded:
        return Recoded(self.loss, self.loss.classes[0] if self.classifies else 0)

    @property
    def _formulas(self) -> Formulas:
        """Those that `for_targets` has checked, or else new ones."""
        return vars(self).get("_checked") or Formulas(self._recoded, self.max_curvature)

    def value(self, score: float, y: float) -> float:
        return self._formulas.value(score, y)

    def derivative(self, score: float, y: float) -> float:
        return self._formulas.derivative(score, y)

    def second_derivative(self, score: float, y: float) -> float:
        return self._formulas.second_derivative(score, y)

    def falling_side(self, y: Array) -> Array:
        return self._formulas.falling_side(y)

    def for_engine(self, classes: int) -> Loss:
        return InBlocks(self._formulas)

    def for_targets(self, y: Array, weights: Weights) -> Self:
        """The same loss, checked on these targets and with its facts measured."""
        formulas, measured = Formulas(self._recoded, self.max_curvature), copy(self)
        with np.errstate(all="ignore"):
            survey = Survey(formulas, y, self.link, self.classifies)
            checks = Checks(survey, self._recoded)
            checks.return_numbers()
            compare_with_interpreter(survey)
            survey.fill_in()
            formulas.falling_targets = facts.falling_targets(survey)
            self._check(checks)
            formulas.has_kink = not facts.is_smooth(survey)
            rises = facts.has_rising_derivative(survey)
            is_convex = rises and facts.follows_its_slopes(survey)
            formulas.is_squared_error = is_convex and facts.is_squared_error(survey)
            if formulas.is_squared_error:
                formulas.max_curvature = 1.0
            measured._set(
                max_curvature=formulas.max_curvature,
                _checked=formulas,
                is_convex=is_convex,
                is_smooth=not formulas.has_kink,
                is_squared_error=formulas.is_squared_error,
                has_bounded_derivative=facts.has_bounded_derivative(survey),
                is_zero_at_best=facts.is_zero_at_best(survey),
                notices=(
                    *self._on_speed(formulas),
                    *self._on_link(survey),
                    *self._on_values(survey, only_values_bend=rises and not is_convex),
                ),
            )
        return measured

    def _check(self, checks: Checks) -> None:
        for key in self.shared_keys:
            checks.ignores(key)
        checks.finite_on_every_target()
        checks.derivatives()
        checks.max_curvature()
        if self.classifies:
            checks.classes()
        else:
            checks.no_hidden_classes()
        if getattr(self.loss, "link", None):
            checks.link(self.link)

    def _on_speed(self, formulas: Formulas) -> list[str]:
        return [
            f"{type(self.loss).__name__}.{name} runs in the interpreter, which is far slower, "
            f"since Numba cannot compile it{method.why_interpreted}."
            for name, method in formulas.methods.items()
            if method.why_interpreted
        ][:1]

    def _on_values(self, survey: Survey, only_values_bend: bool) -> list[str]:
        """These two faults show only far out, so a fit may never meet them."""
        faults = {
            "jumps or levels off where its derivative does not, as a clipped one does, and so is "
            "not convex": only_values_bend,
            "stops being finite for a row that is fitted very well, so a good run may end as "
            "diverged. Avoid the overflow, as np.logaddexp does": facts.overflows_downhill(survey),
        }
        return [f"{type(self.loss).__name__}.value {fault}." for fault in faults if faults[fault]]

    def _on_link(self, survey: Survey) -> list[str]:
        """Without a link, the score itself is the prediction, which may not be what was meant."""
        if self.classifies or self.link != "identity" or not link_mismatch(survey, "identity"):
            return []
        return [
            f"{type(self.loss).__name__} is not least where the score equals y, but its scores are "
            'taken as the predictions. Declare link = "log" or "logit", or classes, if one applies.'
        ]

    def in_force(self) -> dict[str, Any]:
        """The keys of `RowLoss`, and the user's own fields."""
        used = super().in_force()
        del used["loss"]
        return {key: getattr(self.loss, key) for key in own_keys(self.loss)} | used
