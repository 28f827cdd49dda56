"""Expanding a command line into runs."""

import copy
import itertools
import math
import os
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Override, OverrideType
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict, read_write
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from gdexp.config.composer import Composer, explained
from gdexp.config.hydra_api import apply_overrides, override_dirname
from gdexp.config.hydra_files import hydra_files
from gdexp.config.overrides import MOST_RUNS, choices, literal
from gdexp.config.resolve import PlannedRun, Resolver, check_all_used
from gdexp.config.run import GROUPS, Report, Tracking
from gdexp.errors import GdexpError
from gdexp.ranking.labels import switched_keys
from gdexp.settings import Config, dotted
from gdexp.text import listing, user_path


@dataclass(frozen=True)
class Launch:
    """What another process needs to start the launcher that the user chose."""

    folders: list[str]
    local: Path | None
    config_name: str
    overrides: list[str]


@dataclass(frozen=True)
class Plan:
    runs: list[PlannedRun]
    varied: list[str]  # the keys that tell the runs apart
    folder: Path
    tracking: Tracking
    report: Report
    workers: int | None
    launch: Launch | None  # None for the built-in threads
    notices: list[str]
    typed: set[str]  # the keys on the command line
    study: str
    given: list[str]  # those keys, and the ones that a study sets
    hydra_files: dict[str, Any]  # the content of each file in .hydra/, by its path in the folder
    secret_keys: set[str]  # whose values no record may show


def make_plans(arguments: Namespace, root: Path) -> list[Plan]:
    """The sweep that parsed arguments ask for, or one for each study, launched in `root`."""
    try:
        planners = [first := Planner(arguments, root)]
        for study in (o for o in first.typed if o.key_or_group == "experiment"):
            if study.is_sweep_override():
                planners = [Planner(arguments, root, option) for option in choices(study)]
        plans = [planner.plan() for planner in planners]
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        raise explained(error) from error
    used = {key for planner in planners for key in planner.resolver.used}
    for planner in planners:
        check_all_used(planner.resolver, used)
    if len({plan.folder for plan in plans}) < len(plans):
        return [replace(plan, folder=plan.folder / plan.study) for plan in plans]
    return plans


class Planner(Composer):
    @cached_property
    def resolver(self) -> Resolver:
        return Resolver(self.root, {o.key_or_group for o in self.typed if not o.is_delete()})

    def plan(self) -> Plan:
        for override in self.typed:
            if override.is_sweep_override() and override.is_hydra_override():
                raise GdexpError(f"{override.key_or_group} cannot be swept. Give it one value.")
        structural = [choices(o)[:1] for o in self.typed if self.is_structural(o)]
        first = [option for options in structural for option in options]
        master = self.compose(first)
        self._complete(master)
        axes = self._axes(master)

        resolver = self.resolver
        # A key typed before the last `optimizer=` need not suit that method. So advice that
        # changes the method can be added to the end of any command.
        keys = [o.key_or_group for o in self.typed]
        later = {key for i, key in enumerate(keys) if "optimizer" not in keys[i:]}
        resolver.superseded = {key for key in keys if key.startswith("optimizer.")} - later
        runs: dict[str, PlannedRun] = {}
        for config, chosen in self._configs(master, axes, resolver):
            run = resolver.resolve(config, chosen, partial(self._is_read, axes))
            runs.setdefault(run.identity, run)
        readers = self._readers_of_helpers()

        tracking, report, workers = resolver.shared_settings()
        if report.cost == "seconds":  # Runs that share the cores would disturb each other's times.
            workers = workers or 1
        study = master.hydra.runtime.choices.get("experiment") or "gdexp"
        if tracking.experiment == "gdexp" and "tracking.experiment" not in resolver.typed:
            name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or study
            tracking = replace(tracking, experiment=name)
        folder = master.hydra.sweep.dir if self.multirun else master.hydra.run.dir
        changed = resolver.swept | self.keys_beyond_options() | set(self.interpolations.sources)
        planned = [replace(run, words=self._words(run, changed)) for run in runs.values()]
        return Plan(
            planned,
            _varied(axes, planned, readers),
            self.root / user_path(folder),
            tracking,
            report,
            workers,
            self._launch(master, first),
            self.shadow_notices() + resolver.notices(planned),
            resolver.typed,
            study,
            sorted(resolver.swept - resolver.helpers),
            hydra_files(master, self._first_job, self._secret_keys, self.multirun),
            self._secret_keys,
        )

    def _complete(self, master: DictConfig) -> None:
        """Give the sweep's own config the typed values, which Hydra's node may read."""
        self.interpolations.add(OmegaConf.to_container(master))
        task = [o for o in self.typed if not o.is_hydra_override()]
        master.hydra.overrides.task = [o.input_line for o in task] + [
            f"+{o.input_line}" for o in self.added
        ]
        master.hydra.job.override_dirname = override_dirname(task, master)
        for override in task:
            if not (self.is_structural(override) or override.is_delete()):
                key = override.key_or_group
                self.interpolations.add(str(override.input_line), key)
                if not override.is_sweep_override():
                    OmegaConf.update(master, key, override.value(), force_add=True)

    def _study_overrides(self, master: DictConfig) -> list[Override]:
        """A study's `params`. One that reads a key of the sweep is resolved for each run."""
        if not (self.multirun and (params := master.hydra.sweeper.get("params"))):
            return []
        written: Any = OmegaConf.to_container(params)
        self.interpolations.add({key.lstrip("+~"): value for key, value in written.items()})
        typed = {o.key_or_group: o.is_sweep_override() for o in self.typed}
        swept = {key.lstrip("+~"): True for key in written} | typed
        late = {r for key in swept if swept[key] for r in self.interpolations.readers(key)}
        late -= self.groups
        return [
            self.parser.parse(f"{key}={value if key.lstrip('+~') in late else params[key]}")
            for key, value in written.items()
        ]

    def _is_read(self, axes: list[list[Override]], key: str) -> bool:
        """Whether an interpolation reads a key, in any of the files that the sweep chooses."""
        options = ([o for o in axis if self.is_structural(o)] for axis in axes)
        for point in itertools.product(*filter(None, options)):
            self.compose_job(list(point))
        return bool(self.interpolations.readers(key))

    def _readers_of_helpers(self) -> dict[str, list[str]]:
        """The keys that each helper key sets. A typed one that sets nothing is refused."""
        typed = {o.key_or_group for o in self.typed if "${" not in str(o.input_line)}
        replaced = typed | {f"hydra.sweeper.params.{key}" for key in typed}
        readers = {key: self.interpolations.readers(key, replaced) for key in self.resolver.helpers}
        for key in sorted(typed & set(readers)):
            if set(readers[key]) <= set(readers):
                others = listing(r for r in self.interpolations.readers(key) if r in typed)
                raise GdexpError(f"No run uses {key}, since you also set {others}. Remove one.")
        return readers

    @property
    def _secret_keys(self) -> set[str]:
        """A helper key that the tracking URI reads may be its password."""
        reads = self.interpolations.readers
        return {key for key in self.resolver.helpers if "tracking.uri" in reads(key)}

    def _axes(self, master: DictConfig) -> list[list[Override]]:
        """The values of each key. The command line's replace those of a study."""
        self.multirun = self.multirun or master.hydra.mode == RunMode.MULTIRUN
        overrides = self._study_overrides(master)
        latest = {(o.key_or_group, o.package): o for o in [*overrides, *self.typed]}.values()
        for override in latest:
            if override.is_sweep_override() and not self.multirun:
                key, value = str(override.input_line).split("=", 1)
                plain = value.replace("'", "")
                whole = (
                    f"'{plain}'"
                    if key.endswith(("path", "target", "sample_weight", "sheet"))
                    else f"[{plain}]"
                )
                raise GdexpError(
                    f"{key} has several values. Add -m to sweep over them, or write "
                    f'"{key}={whole}" if they are one.'
                )
        axes = self._with_added([choices(override) for override in latest], master)
        if not 0 < math.prod(map(len, axes)) <= MOST_RUNS:
            size = f"more than {MOST_RUNS:,}" if all(axes) else "no"
            raise GdexpError(f"This sweep has {size} runs. Change the number of its values.")
        return axes

    def _with_added(self, axes: list[list[Override]], master: DictConfig) -> list[list[Override]]:
        """Put the options of `+group=...` after those that the group has already."""
        for override in self.added:
            group = override.key_or_group
            if not self.multirun:
                raise GdexpError(f"+{override.input_line} adds to a sweep. Add -m, or drop the +.")
            own = [a for a in axes if a and a[0].key_or_group == group and self.is_structural(a[0])]
            if not own:
                own = [[self.parser.parse(f"{group}={master.hydra.runtime.choices[group]}")]]
                axes = own + axes
            own[0] += choices(override)
        return axes

    def _configs(
        self, master: DictConfig, axes: list[list[Override]], resolver: Resolver
    ) -> Iterator[tuple[Config, dict[str, str]]]:
        """Each point's resolved config, and the option that it takes from each group."""
        HydraConfig.instance().set_config(copy.deepcopy(master))
        in_view: Any = (
            HydraConfig.get().runtime.choices
        )  # which `${hydra:runtime.choices...}` reads
        last_chosen = None
        for index, point in enumerate(itertools.product(*axes)):
            job, chosen = self.compose_job([o for o in point if self.is_structural(o)])
            if chosen is not last_chosen:
                with read_write(in_view), open_dict(in_view):
                    in_view.update(last_chosen := chosen)
            values = [o for o in point if not self.is_structural(o)]
            # Overrides that only set a key overwrite the previous point's, and so need no copy.
            if any(o.type != OverrideType.CHANGE or isinstance(o.value(), dict) for o in values):
                job = copy.deepcopy(job)
            apply_overrides(values, job)
            if not index:
                self._first_job = OmegaConf.to_container(job)
            resolver.swept |= {o.key_or_group for o in values}
            config: Any = OmegaConf.to_container(job, resolve=True, throw_on_missing=True)
            yield config, chosen

    def _launch(self, master: DictConfig, structural: list[Override]) -> Launch | None:
        if master.hydra.runtime.choices["hydra/sweeper"] != "basic" or master.hydra.callbacks:
            raise GdexpError(
                "Hydra's other sweepers and its callbacks are not supported. Remove them."
            )
        if master.hydra.runtime.choices["hydra/launcher"] == "basic":
            return None
        lines = [str(o.input_line) for o in structural]
        return Launch(self.folders, self.local, self.config_name, lines)

    def _words(self, run: PlannedRun, changed: set[str]) -> tuple[str, ...]:
        """The overrides that ask for this run alone. Its options may not give `changed` keys."""
        words = list(itertools.chain(*self.flags.items()))
        if len(run.options) < sum(group in run.config for group in GROUPS):
            words += ["--config-name", self.config_name]  # It spells a group out by itself.
        words += run.options
        words += [
            literal(key, value)
            for key, value in (dotted(run.config) | run.unstored).items()
            if key in run.explicit or key in changed
        ]
        return tuple(words)


def _varied(
    axes: list[list[Override]], runs: list[PlannedRun], readers: dict[str, list[str]]
) -> list[str]:
    """The swept keys whose values really differ among the runs. A helper key's readers count."""
    keys = []
    for override in (option for options in axes if len(options) > 1 for option in options):
        key, value = override.key_or_group, override.value()
        if isinstance(value, dict):
            keys += [f"{key}.{inner}" for inner in value]
        else:
            keys.append(f"{key}.name" if key in GROUPS else key)
    flat = [dotted(run.config) for run in runs]
    keys = list(dict.fromkeys(name for key in keys for name in readers.get(key, [key])))
    varied = [key for key in keys if len({str(c[key]) for c in flat if key in c}) > 1]
    varied += switched_keys(flat, keys, varied)
    return sorted(varied, key=keys.index)
