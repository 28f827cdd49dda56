"""A user's own optimizer, a plug-in, as a method that the loop can run."""

import math
from copy import deepcopy
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import partial
from inspect import signature
from numbers import Real
from typing import Annotated, Any, Literal, TypeVar

from gdexp.engine.arrays import Array, copy
from gdexp.engine.loop import ROW_ROUNDING, Caps, Stepper
from gdexp.engine.objective import Objective
from gdexp.engine.snapshots import ENDLESS
from gdexp.errors import GdexpError, Unsuited
from gdexp.introspection import own_keys
from gdexp.jit import compiled_as
from gdexp.methods.base import Iterative
from gdexp.methods.fitting import DEFAULT_BUDGET, FACTS, Fitting
from gdexp.methods.learning_rate import SCHEDULE_KEYS, Scheduled
from gdexp.methods.solving import Solving
from gdexp.methods.traits import Traits
from gdexp.settings import keys
from gdexp.text import listing

Class = TypeVar("Class", bound=type)

NEEDS_LR = (
    "A schedule or a warm-up sets a dataclass's field named lr, and {} has none. Add one, and use "
    "it as the learning rate in step."
)
# The methods by which a plug-in may be run, with their arguments. The first that it has counts.
FORMS = {"step": "theta, objective", "solve": "theta, objective", "fit": "X, y, budget"}
# The keys that gdexp has no way to apply to each form.
_UNUSED_KEYS = {"step": (), "solve": SCHEDULE_KEYS, "fit": (*SCHEDULE_KEYS, "max_epochs", "init")}
_MOST_REFUSALS = 100  # in a row; a trial step that is halved so often is far below rounding
_RUNAWAY_STEP = 1e12  # After a step this long, the monitor should look for divergence.


def compiled(cls: Class) -> Class:
    """Mark an optimizer's class, so that its `step` and what that calls run as machine code."""
    cls.__gdexp_compiled__ = True  # type: ignore[attr-defined]
    return cls


def form_of(plug_in: Any) -> str:
    """The name of the method by which a user's optimizer, or its class, is run."""
    for name in FORMS:
        if callable(getattr(plug_in, name, None)):
            return name
    owner = plug_in if isinstance(plug_in, type) else type(plug_in)
    step, solve, fit = (f"{name}(self, {arguments})" for name, arguments in FORMS.items())
    raise GdexpError(
        f"{owner.__name__} is no optimizer. It needs a method named {step}, {solve} or {fit}."
    )


def why_unused(plug_in: Any, key: str) -> str:
    """Why an outside solver does not take one of the loop's keys, or else nothing."""
    if key not in _UNUSED_KEYS[form := form_of(plug_in)]:
        return ""
    return f"A plug-in with {form} has a loop of its own, to which gdexp cannot apply {key}."


def wrapper_keys(plug_in: type) -> list[str]:
    """The config keys that gdexp handles for a plug-in's dataclass.

    One with an `lr` also gets the keys of a schedule, except those that are its own fields.
    """
    own = keys(plug_in)
    schedule = [key for key in SCHEDULE_KEYS if "lr" in own and key not in own]
    return [key for key in (*keys(Iterative), *schedule) if not why_unused(plug_in, key)]


@dataclass(frozen=True, kw_only=True)
class Custom(Scheduled):
    """A user's optimizer: a dataclass with `step(theta, objective)`, which returns the next θ.

    Under a `schedule` or a `warmup`, the method's field `lr` is set before each step. Otherwise
    gdexp leaves it alone. An outside solver has `solve` or `fit` in place of `step`.
    """

    joins_lockstep = False

    unstored = Scheduled.unstored | {"schedule": "constant"}

    method: Any
    lr: Annotated[Literal["tune"] | None, "tune or null"] = None  # A number goes to the method.

    def __post_init__(self) -> None:
        super().__post_init__()
        if (form := form_of(self.method)) != "step":
            self._check_solver(form)
        if self.sets_lr and "lr" not in own_keys(self.method):
            raise GdexpError(NEEDS_LR.format(self.class_name))

    def _check_solver(self, form: str) -> None:
        for key in _UNUSED_KEYS[form]:
            if getattr(self, key) != getattr(Custom, key):
                raise GdexpError(f"{why_unused(self.method, key)} Leave it out.")
        if hasattr(self.method, "__gdexp_compiled__"):
            raise GdexpError(f"Only step can be compiled. Take @compiled off {self.class_name}.")
        given, facts = signature(getattr(self.method, form)), FACTS if form == "fit" else ()
        try:
            named = {name: None for name in facts if name in given.parameters}
            given.bind(*FORMS[form].split(), **named)
        except TypeError:
            raise GdexpError(
                f"{self.class_name}.{form} must take (self, {FORMS[form]})"
                + (f", and then any of {listing(facts)}." if facts else ".")
            ) from None

    @property
    def sets_lr(self) -> bool:
        return self.rate_schedule != "constant" or self.warmup > 0

    @property
    def takes_schedule(self) -> bool:
        return is_dataclass(self.method) and "schedule" in wrapper_keys(type(self.method))

    @property
    def traits(self) -> Traits:
        return Traits(is_proximal=True)  # It has `objective.prox`.

    def start(self, theta: Array, objective: Objective) -> Stepper:
        method = deepcopy(self.method)
        setup = getattr(method, "setup", None)
        if callable(setup) and len(signature(setup).parameters) == 2:
            setup(theta.copy(), objective)
        tol = self.tolerance if self.stop == "step" else math.inf
        if (form := form_of(method)) == "solve":
            return Solving(method, objective, self.caps, partial(_may_end_run, tol))
        if form == "fit":
            return Fitting(method, objective, self.caps)
        return _ScheduledStepper(method, tol, self) if self.sets_lr else _Stepper(method, tol)

    def caps(self, has_sampled: bool = False) -> Caps:
        if self.max_iter == "auto" and form_of(self.method) == "fit":
            return Caps(DEFAULT_BUDGET, None)
        return super().caps(has_sampled)

    @property
    def class_name(self) -> str:
        return type(self.method).__name__

    def seeded(self, seed: int) -> "Custom":
        """Give the run's seed to the method's `seed` field, if that was left at its default."""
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

    @property
    def shuffles(self) -> bool:
        """It cannot be known whether the method will draw on the seed, so it is taken to."""
        return True

    def in_force(self) -> dict[str, Any]:
        """The caps stay as they were typed, since only a run shows whether the method samples."""
        used = super().in_force() | {"max_iter": self.max_iter, "max_epochs": self.max_epochs}
        del used["method"]
        if not self.lr:
            del used["lr"]
        return {key: value for key, value in used.items() if not why_unused(self.method, key)}


def _may_end_run(tol: float, length: float) -> bool:
    """A line search may never end at the optimum or at infinity, so it is not called there."""
    return not tol <= length < _RUNAWAY_STEP


class _Stepper(Stepper):
    """Calls the user's `step`, checks what it returns, and notices refused trials."""

    is_plugin = True

    def __init__(self, method: Any, tol: float) -> None:
        self.users_method, self.tol, self.refused, self.may_have_stopped = method, tol, False, False
        self.refusals = self.work_at_first_refusal = 0

    def can_compile(self) -> bool:
        return hasattr(self.users_method, "__gdexp_compiled__")

    def step(self, theta: Array, objective: Objective) -> None:
        self.take_users_step(theta, objective)

    def take_users_step(self, theta: Array, objective: Objective) -> None:
        sampled = objective.sampled_rows
        proposal = self.users_method.step(theta.copy(), objective)
        if proposal is None:
            raise GdexpError("The optimizer's step must return the next θ.")
        moved = objective.checked(proposal)
        length = math.sqrt(((moved - theta) ** 2).sum())
        used_all_rows = objective.sampled_rows == sampled
        self.may_have_stopped = used_all_rows and _may_end_run(self.tol, length)
        # A refused trial is no update: a step of length 0 would end the run by its stop rule.
        self.refused = used_all_rows and length == 0 and (moved == theta).all()
        self.refusals = self.refusals + 1 if self.refused else 0
        if self.refusals == 1:
            self.work_at_first_refusal = objective.work
        if self.refusals == _MOST_REFUSALS:  # It is at rest, and pays for one trial that shows it.
            objective.work, self.refused, self.refusals = self.work_at_first_refusal, False, 0
        copy(theta, moved)


class _ScheduledStepper(_Stepper):
    """Sets the method's `lr` from the schedule before each step.

    A plug-in does not say how many rows a step takes. So the length of a pass, and the number of
    updates that a cap in epochs allows, are estimated from the mean cost of its updates so far.
    """

    def __init__(self, method: Any, tol: float, settings: Custom) -> None:
        super().__init__(method, tol)
        if not (isinstance(method.lr, Real) and 0 < float(method.lr) < math.inf):
            raise GdexpError(
                f"Under a schedule or a warm-up, the lr of {settings.class_name} must be a number "
                f"above 0, not {method.lr!r}. Set optimizer.lr."
            )
        total = ENDLESS if settings.max_iter == "auto" else settings.max_iter
        self.schedule = settings.schedule_from(float(method.lr), 1, total)
        _set_lr(method, self.schedule.lr)
        # The caps if the method takes all rows, and if it samples.
        both = [settings.caps(has_sampled) for has_sampled in (False, True)]
        self.step_caps = tuple(float(caps.steps or ENDLESS) for caps in both)
        self.epoch_caps = tuple(float(caps.epochs or ENDLESS) for caps in both)

    def step(self, theta: Array, objective: Objective) -> None:
        schedule, done = self.schedule, objective.iterations
        if done:
            schedule.total = max(self.allowed_updates(objective, done), done + 1)
        if done and objective.sampled_rows:
            schedule.steps_per_pass = done * objective.n_samples / objective.sampled_rows
        _set_lr(self.users_method, schedule.at(done))
        self.take_users_step(theta, objective)
        if done < schedule.warmup and self.allowed_updates(objective, done + 1) <= done + 1:
            raise Unsuited(
                "The run reached its cap before the end of optimizer.warmup. Lower "
                "optimizer.warmup, or raise optimizer.max_iter or optimizer.max_epochs."
            )

    def allowed_updates(self, objective: Objective, done: int) -> int:
        """How many updates the caps allow, if all cost as much as the first `done` have."""
        samples = int(objective.sampled_rows > 0)
        allowed = self.step_caps[samples]
        if objective.work:
            most_work = self.epoch_caps[samples] * objective.n_samples - ROW_ROUNDING
            allowed = min(allowed, most_work / (objective.work / done))
        return math.ceil(allowed)


def _assign_lr(method: Any, lr: float) -> None:
    method.lr = lr


@compiled_as(_assign_lr)
def _set_lr(method: Any, lr: float) -> None:
    """Set the field even in a frozen dataclass. The run has its own copy of the method."""
    object.__setattr__(method, "lr", lr)
