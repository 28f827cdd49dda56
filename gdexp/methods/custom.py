import math
from copy import deepcopy
from dataclasses import dataclass, fields, is_dataclass, replace
from inspect import signature
from typing import Annotated, Any, Literal, TypeVar

from gdexp.engine.arrays import Array, copy
from gdexp.engine.loop import Stepper
from gdexp.engine.objective import Objective
from gdexp.errors import GdexpError
from gdexp.methods.base import Iterative
from gdexp.methods.traits import Traits
from gdexp.settings import keys

Class = TypeVar("Class", bound=type)
_MOST_REFUSALS = 100


def compiled(cls: Class) -> Class:
    """Mark an optimizer's class, so that its `step` and what that calls run as machine code."""
    cls.__gdexp_compiled__ = True  # type: ignore[attr-defined]
    return cls


@dataclass(frozen=True, kw_only=True)
class Custom(Iterative):
    """A user's optimizer: a dataclass with `step(theta, objective)`, which returns the next θ."""

    method: Any
    lr: Annotated[Literal["tune"] | None, "tune or null"] = None  # A number goes to the method.

    @property
    def traits(self) -> Traits:
        return Traits(is_proximal=True)  # It has `objective.prox`.

    def start(self, theta: Array, objective: Objective) -> Stepper:
        method = deepcopy(self.method)
        setup = getattr(method, "setup", None)
        if callable(setup) and len(signature(setup).parameters) == 2:
            setup(theta.copy(), objective)
        return _Stepper(method, self.tolerance if self.stop == "step" else math.inf)

    @property
    def class_name(self) -> str:
        return type(self.method).__name__

    def seeded(self, seed: int) -> "Custom":
        """The run's seed goes to a `seed` field that has been left at its default."""
        own = fields(self.method) if is_dataclass(self.method) else ()
        if not any(field.name == "seed" and field.default == self.method.seed for field in own):
            return self
        return replace(self, method=replace(self.method, seed=seed))

    @property
    def is_tuned(self) -> bool:
        own = getattr(self.method, "lr", None)
        if self.lr and not (own is not None and is_dataclass(self.method)):
            raise GdexpError("lr=tune needs a dataclass with a field named lr. Add one.")
        return bool(self.lr) or (isinstance(own, str) and own == "tune")

    def at_rate(self, lr: float) -> "Custom":
        return replace(self, method=replace(self.method, lr=lr), lr=None)

    def for_trial(self, lr: float, seed: int) -> "Custom":
        own = {"seed": seed} if "seed" in keys(type(self.method)) else {}
        return replace(self, method=replace(self.method, **own)).at_rate(lr)

    @property
    def shuffles(self) -> bool:
        """Whether the method will draw on the seed cannot be known, so it is taken to."""
        return True

    def in_force(self) -> dict[str, Any]:
        """The caps stay as typed: only a run shows whether the method samples."""
        used = super().in_force() | {"max_iter": self.max_iter, "max_epochs": self.max_epochs}
        del used["method"]
        if not self.lr:
            del used["lr"]
        return used


class _Stepper(Stepper):
    is_users = True

    def __init__(self, method: Any, tol: float) -> None:
        self.users_method, self.tol, self.refused, self.pauses = method, tol, False, False
        self.refusals = self.work_at_first_refusal = 0

    def can_compile(self) -> bool:
        return hasattr(self.users_method, "__gdexp_compiled__")

    def step(self, theta: Array, objective: Objective) -> None:
        sampled = objective.sampled
        proposal = self.users_method.step(theta.copy(), objective)
        if proposal is None:
            raise GdexpError("The optimizer's step must return the next θ.")
        moved = objective.checked(proposal)
        length = math.sqrt(((moved - theta) ** 2).sum())
        full = objective.sampled == sampled
        # A search may never end at the optimum or at infinity, so it is not called past them.
        self.pauses = full and not self.tol <= length < 1e12
        # A refused trial is no update: a step of length 0 would end the run by its stop rule.
        self.refused = full and length == 0 and (moved == theta).all()
        self.refusals = self.refusals + 1 if self.refused else 0
        if self.refusals == 1:
            self.work_at_first_refusal = objective.work
        if self.refusals == _MOST_REFUSALS:  # It is at rest, and pays for one trial that shows it.
            objective.work, self.refused, self.refusals = self.work_at_first_refusal, False, 0
        copy(theta, moved)
