"""Checking a composed config, and reducing it to the keys that bear on its result."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from gdexp.config.hydra_api import PACKAGED_CONFIGS
from gdexp.config.interpolations import leaves
from gdexp.config.plugins import load_class
from gdexp.config.run import (
    GROUPS,
    Report,
    TopLevel,
    Tracking,
    accepted_keys,
    in_force,
    instantiate,
    is_tuned,
    plug_in_remedy,
    schema_of,
    searched,
)
from gdexp.errors import GdexpError
from gdexp.methods.base import Iterative
from gdexp.methods.learning_rate import Scheduled
from gdexp.objectives.base import needs_data
from gdexp.objectives.row_loss import RowLoss
from gdexp.settings import Config, keys
from gdexp.text import command_line, listing, suggestion

_NEEDS = {
    "dataset.interactions": "a dataset.degree of 2 or more",
    "dataset.cross_categories": "dataset.interactions=true and a dataset.degree of 2 or more",
    "dataset.stratify": "dataset.folds or a dataset.test_fraction",
    "optimizer.decay": "optimizer.schedule=inverse_time or inverse_sqrt",
    "optimizer.shuffle": "an optimizer.batch_size",
    "optimizer.beta": "a numeric optimizer.lr, as optimal chooses its own β",
}


@dataclass(frozen=True)
class PlannedRun:
    config: Config
    uses_seed: bool
    explicit: frozenset[str]  # keys whose values are not their class's defaults
    options: tuple[str, ...]  # the words that choose its file from each group
    unstored: Config  # keys that are switched off, and so left out of `config`, with their values
    is_timed: bool  # whether its race is by seconds
    words: tuple[str, ...] = ()  # that ask for this run alone, whatever sweep it came from

    @property
    def command(self) -> str:
        return command_line(["gdexp", *self.words, "tracking.reuse=false"])

    @property
    def identity(self) -> str:
        """Equal for runs that must give the same result.

        In a race by seconds, each seed is a measurement of its own, and no run of another kind of
        sweep can stand in for it.
        """
        if self.is_timed:
            return json.dumps(self.config | {"timed": True}, sort_keys=True)
        return json.dumps(self.config | ({} if self.uses_seed else {"seed": 0}), sort_keys=True)


class Resolver:
    """Resolves the points of one sweep, and remembers which keys they used."""

    def __init__(self, root: Path, typed: set[str]) -> None:
        self.root, self.typed = root, typed
        self.superseded: set[str] = set()  # keys that were typed before their group's last choice
        self.swept: set[str] = set()  # keys that a study or the command line sets
        self.helpers: set[str] = set()  # the user's own keys, which interpolations read
        self.used: set[str] = set()
        self.accepted: set[str] = set()
        self.names: dict[str, set[str]] = {group: set() for group in GROUPS}
        self._schemas: dict[tuple[str, str], type] = {}
        self._shared: set[str] = set()
        self._settings: tuple[Tracking, Report, int | None]

    def resolve(
        self, composed: Config, chosen: dict[str, str], is_read: Callable[[str], bool]
    ) -> PlannedRun:
        """`is_read` tells whether an interpolation refers to a key."""
        sections = {
            name: composed.pop(name, None) or {} for name in (*GROUPS, "tracking", "report")
        }
        for name, node in sections.items():
            if not isinstance(node, dict):
                raise GdexpError(f"{name} is a group of keys. Set one of them, as {name}.KEY=...")
        if others := [name for name in composed if name not in accepted_keys("", TopLevel)]:
            self._check_helpers({name: composed.pop(name) for name in others}, sections, is_read)
        top = instantiate("", TopLevel, composed)
        self._settings = (
            instantiate("tracking", Tracking, sections["tracking"]),
            instantiate("report", Report, sections["report"]),
            top.workers,
        )
        self._shared.add(repr(self._settings))

        config: Config = {"seed": top.seed}
        explicit = {"seed"} if top.seed else set()
        built: dict[str, Any] = {}
        for group in ("objective", "optimizer", "dataset"):
            if group != "dataset" or needs_data(type(built["objective"])):
                built[group], config[group], changed = self._group(
                    group, sections[group], chosen, top.seed
                )
                explicit |= changed
        optimizer = built["optimizer"]
        if is_tuned(config) and self._settings[1].accuracy:
            config["report"] = {"accuracy": self._settings[1].accuracy}
            explicit.add("report.accuracy")
        uses_seed = isinstance(optimizer, Iterative) and optimizer.uses_seed
        options = tuple(f"{g}={chosen[g]}" for g in GROUPS if g in config and chosen.get(g))
        schema = self._schemas["optimizer", config["optimizer"]["_target_"]]
        unstored = {
            f"optimizer.{key}": value
            for key, value in optimizer.unstored.items()
            if key in accepted_keys("optimizer", schema) and key not in config["optimizer"]
        }
        self.used |= set(unstored)
        is_timed = self._settings[1].cost == "seconds" and isinstance(optimizer, Iterative)
        return PlannedRun(config, uses_seed, frozenset(explicit), options, unstored, is_timed)

    def _check_helpers(
        self, others: Config, sections: Config, is_read: Callable[[str], bool]
    ) -> None:
        """A key that gdexp does not know is a helper if another reads it, and else a mistake."""
        found = [key for key, _ in leaves(others) if key not in self.helpers]
        self.helpers |= set(filter(is_read, found))
        for key in (key for key in found if key not in self.helpers):
            known = ["seed", "workers", *(f"{g}.{k}" for g, n in sections.items() for k in n)]
            if key.startswith("experiment."):
                raise GdexpError("A study's file must start with the line: # @package _global_")
            if key in known:
                group, name = key.split(".", 1)
                raise GdexpError(f"A YAML file has the key {key}. Indent {name} under {group}:.")
            ending = [k for k in known if k.endswith(f".{key}")]
            hint = suggestion(ending[0] if ending else key, [*known, *self.helpers])
            raise GdexpError(
                f"Unknown key {key}. {hint.split('Choose')[0]}gdexp --help lists the keys, and "
                f"one of your own must be read somewhere as ${{{key}}}."
            )

    def _group(
        self, group: str, node: Config, chosen: dict[str, str], seed: int
    ) -> tuple[Any, Config, set[str]]:
        """A group's settings, its keys in force, and which of those differ from the defaults."""
        option = chosen.get(group)
        target = node.pop("_target_", None) or _built_in_target(group, option)
        if (group, target) not in self._schemas:
            self._schemas[group, target] = schema_of(group, target, self.root)
        schema = self._schemas[group, target]
        accepted = accepted_keys(group, schema)
        name: Any = node.get("name", (option or _option_for(group, target)).rpartition("/")[2])
        if "name" not in accepted:  # It only labels the runs, unless a plug-in has such a field.
            node.pop("name", None)
        # A key that was set for the whole sweep is dropped from the runs with no use for it.
        values = {
            k: v for k, v in node.items() if k in accepted or f"{group}.{k}" not in self.swept
        }
        if group == "optimizer" and "seed" in accepted and "seed" not in values:
            values["seed"] = seed
        settings = instantiate(group, schema, values)
        used = json.loads(json.dumps(in_force(settings), default=lambda value: value.tolist()))
        used |= {k: str(span) for k, span in searched(group, schema, values).items() if k in used}
        if not isinstance(used.get("name", ""), str):
            raise GdexpError(
                f"{group}.name labels the runs, so it must be text. Rename that field of "
                f"{schema.__name__}."
            )
        # null switches a key off, and so keeps it out of the config. That is a use of it too.
        self.used |= {f"{group}.{key}" for key, value in values.items() if value is None}
        self.names[group].add(name)
        self.accepted |= {f"{group}.{key}" for key in accepted}
        self.used |= {group, *(f"{group}.{key}" for key in (*used, "name", "_target_"))}
        classes = Scheduled, RowLoss, schema
        defaults = {field.name: field.default for cls in classes for field in fields(cls)}
        defaults |= _set_by_option(group, str(option))
        changed = {f"{group}.{key}" for key, value in values.items() if value != defaults[key]}
        return settings, {"name": name, "_target_": target, **used}, changed

    def plug_in_remedy(self, group: str, key: str) -> str:
        schemas = (schema for (of, _), schema in self._schemas.items() if of == group)
        return max((plug_in_remedy(group, key, schema) for schema in schemas), default="")

    def shared_settings(self) -> tuple[Tracking, Report, int | None]:
        if len(self._shared) > 1:
            raise GdexpError("workers, tracking and report hold for a whole sweep. Give one value.")
        return self._settings

    def notices(self, runs: list[PlannedRun]) -> list[str]:
        if "seed" not in self.typed or any(run.uses_seed or run.is_timed for run in runs):
            return []
        return [
            "seed changes nothing here: it sets only the row order and random starts. "
            "dataset.seed changes generated data, the test split and the folds."
        ]


@cache
def _built_in(group: str) -> dict[str, str]:
    """The `_target_` of each packaged option of a group."""
    files = sorted((PACKAGED_CONFIGS / group).glob("*.yaml"))
    return {file.stem: re.findall(r"_target_: (\S+)", file.read_text("utf-8"))[0] for file in files}


@cache
def _set_by_option(group: str, option: str) -> Config:
    """The keys that a packaged test problem sets, so that a command need not spell them out."""
    if "/" not in option or not (file := PACKAGED_CONFIGS / group / f"{option}.yaml").is_file():
        return {}
    content: Any = OmegaConf.to_container(OmegaConf.load(file))
    return dict(content.get(group, content))


def _takers(group: str, key: str) -> list[str]:
    targets = _built_in(group).items()
    return [option for option, target in targets if key in keys(load_class(target, Path()))]


def _option_for(group: str, target: str) -> str:
    """A name for a group that a config spells out, as the one in .hydra/ does."""
    options = (option for option, known in _built_in(group).items() if known == target)
    return next(options, target.rpartition(".")[2])


def _built_in_target(group: str, option: str | None) -> str:
    """A user's file with a packaged name may leave `_target_` out."""
    if target := _built_in(group).get(str(option)):
        return target
    raise GdexpError(
        f"The {group} config needs a _target_, such as gdexp.SGD or my_module.MyClass."
    )


def check_all_used(resolver: Resolver, used: set[str]) -> None:
    """Refuse a key that no run uses, if it was typed or if nothing at all would take it."""
    for key in sorted((resolver.typed | resolver.swept) - used):
        group, _, name = key.partition(".")
        if group not in GROUPS:
            continue
        typed = key in resolver.typed - resolver.superseded
        if not resolver.names[group]:
            remedy = "The objective needs no data, so remove it."
        elif key in resolver.accepted:
            remedy = f"It needs {_NEEDS.get(key, 'other settings')}."
        elif advice := resolver.plug_in_remedy(group, name):
            remedy = advice
        elif takers := _takers(group, name):
            remedy = f"Remove it, or choose {group}={listing(takers).replace(', ', ' or ')}."
        else:
            known = sorted(k for k in resolver.accepted if k.startswith(f"{group}."))
            hint = suggestion(key, known) if known else f"This {group} has no keys."
            raise GdexpError(f"Unknown key {key}. {hint}")
        if typed:
            raise GdexpError(f"No run uses {key}. {remedy}")
