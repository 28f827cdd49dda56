"""One run's config: a plain dictionary that can be stored, and the objects that it describes."""

from dataclasses import MISSING, dataclass, field, fields
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from gdexp.config.plugins import load_class
from gdexp.config.style import Style
from gdexp.config.tags import flat_tags
from gdexp.errors import GdexpError
from gdexp.methods.custom import NEEDS_LR, Custom, form_of, why_unused, wrapper_keys
from gdexp.methods.learning_rate import SCHEDULE_KEYS
from gdexp.objectives.base import needs_data
from gdexp.objectives.custom.loss import CustomLoss, is_users_row_loss
from gdexp.objectives.row_loss import RowLoss
from gdexp.settings import LEVELS, Config, Count, Finite, Flag, Seed, Settings, keys, validated
from gdexp.solver.intervals import Interval, checked, intervals_in
from gdexp.text import suggestion

Level = Annotated[float, AfterValidator(lambda level: list(LEVELS)[list(LEVELS).index(level)])]
GROUPS = ("dataset", "objective", "optimizer")


@dataclass(frozen=True, kw_only=True)
class TopLevel(Settings):
    seed: Seed = 0
    workers: Annotated[Count | None, "a whole number, or null for one on each core"] = None


@dataclass(frozen=True, kw_only=True)
class Tracking(Settings):
    group = "tracking"

    uri: Annotated[str | None, "an MLflow tracking URI"] = None
    experiment: Annotated[str, Field(min_length=1, max_length=250), "a short name"] = "gdexp"
    reuse: Flag = True
    curve_points: Annotated[Count, Field(ge=2), "a whole number, 2 or more"] = 100
    tags: Annotated[dict[Any, Any], "set one by one, as +tracking.tags.KEY=VALUE"] = field(
        default_factory=dict
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "tags", flat_tags(self.tags))


@dataclass(frozen=True, kw_only=True)
class Report(Style):
    write: Flag = False
    accuracy: Annotated[Level | None, "1e-2, 1e-4, 1e-6, 1e-8 or null"] = None
    cost: Annotated[Literal["epochs", "seconds"], "epochs or seconds"] = "epochs"
    point: Annotated[list[Finite] | None, "a list with a number for each feature"] = None


def accepted_keys(group: str, schema: type) -> list[str]:
    """The keys that a class takes. A user's optimizer also gets the loop's.

    A user's loss of one row also gets the penalties and the bounds.
    """
    if group == "objective" and is_users_row_loss(schema):
        return list(dict.fromkeys([*keys(RowLoss), *keys(schema)]))
    if group == "optimizer" and not issubclass(schema, Settings):
        return [*wrapper_keys(schema), *keys(schema)]
    return keys(schema)


def plug_in_remedy(group: str, key: str, schema: type) -> str:
    """What to do about a key that a user's class would take if it had another form."""
    if group == "optimizer" and not issubclass(schema, Settings):
        return why_unused(schema, key) or NEEDS_LR.format(schema.__name__) * (key in SCHEDULE_KEYS)
    if group != "objective" or key not in keys(RowLoss) or key in accepted_keys(group, schema):
        return ""
    return needs_data(schema) * (
        f"{schema.__name__} has the form loss(theta, X, y), to which gdexp can add nothing. Write "
        "it as value(score, y) and derivative(score, y) of one row, and it takes that key."
    )


def searched(group: str, schema: type, values: Config) -> dict[str, Interval]:
    """The checked interval of each key of an optimizer that has one in place of a value."""
    found = intervals_in(values) if group == "optimizer" else {}
    return {k: checked(schema if k in keys(schema) else Custom, k, found[k]) for k in found}


def is_tuned(config: Config) -> bool:
    """Whether a search chooses some of this run's keys."""
    return config["optimizer"].get("lr") == "tune" or bool(intervals_in(config["optimizer"]))


def instantiate(group: str, schema: type, values: Config) -> Any:
    """Check values against a class, and build it. An interval's middle stands in for it."""
    prefix = f"{group}." if group else ""
    known = accepted_keys(group, schema)
    for key in values:
        if key not in known:
            choices = suggestion(prefix + key, [prefix + name for name in known])
            remedy = plug_in_remedy(group, key, schema) or choices
            raise GdexpError(f"Unknown key {prefix}{key}. {remedy}")
    for entry in fields(schema):
        required = entry.init and entry.default is entry.default_factory is MISSING
        if required and values.get(entry.name) is None:
            raise GdexpError(f"{prefix}{entry.name} has no value. Add {prefix}{entry.name}=...")
    values = values | {key: span.at(0.5) for key, span in searched(group, schema, values).items()}
    if issubclass(schema, Settings):
        if schema.group != group:
            raise GdexpError(f"{schema.__name__} is no {group}. Check {prefix}_target_.")
        return schema(**values)
    tuned: Config = {"lr": "tune"} if group == "optimizer" and values.get("lr") == "tune" else {}
    values = values | dict.fromkeys(tuned, 1.0)  # until the search has found one
    own = {key: validated(schema, group, key, values[key]) for key in keys(schema) if key in values}
    if group == "objective" and is_users_row_loss(schema):
        shared = {key: value for key, value in values.items() if key in keys(RowLoss)}
        return CustomLoss(loss=schema(**own), **shared)
    if group == "objective":
        return schema(**own)
    loop = {key: value for key, value in values.items() if key in wrapper_keys(schema)}
    return Custom(method=schema(**own), **loop | tuned)


def schema_of(group: str, target: str, root: Path) -> type:
    """The class that a group's `_target_` names."""
    schema = load_class(target, root)
    if not issubclass(schema, Settings):
        if group == "optimizer" and form_of(schema):
            return schema
        if group != "objective":
            raise GdexpError(f"A {group} cannot be a plug-in. Save a table and use dataset=file.")
        if is_users_row_loss(schema):
            return schema  # `CustomLoss` checks its methods.
        for method in ("loss", "gradient"):
            if not callable(getattr(schema, method, None)):
                raise GdexpError(f"The {group} {target} needs a method named {method}.")
    return schema


def in_force(settings: Any) -> Config:
    """The keys that bear on the result, for built-in settings and users' classes alike."""
    if isinstance(settings, Custom):
        return (
            settings.in_force()
            | in_force(settings.method)
            | ({"lr": "tune"} if settings.lr else {})
        )
    if isinstance(settings, Settings):
        return settings.in_force()
    return {key: getattr(settings, key) for key in keys(type(settings))}


def build(config: Config, group: str, root: Path) -> Any:
    """The settings object of one group of a stored config."""
    schema = schema_of(group, config[group]["_target_"], root)
    labels = {"name", "_target_"} - {*keys(schema)}
    values = {k: v for k, v in config[group].items() if k not in labels}
    newer = (key for key in getattr(schema, "newer_keys", ()) if key in keys(schema))
    return instantiate(group, schema, dict.fromkeys(newer, False) | values)
