"""A command line as Hydra reads it. Hydra composes once for each choice of groups."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Override
from hydra.errors import MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig

from gdexp.config.hydra_api import JobComposer, create_hydra
from gdexp.config.overrides import Parser
from gdexp.config.run import GROUPS
from gdexp.errors import GdexpError
from gdexp.text import suggestion, user_path


def explained(error: BaseException) -> GdexpError:
    """Hydra's message and its cause, without the search path and OmegaConf's internals."""
    parts = (str(part) for part in (error, error.__cause__) if part)
    cut = (p.split("\nConfig search path")[0].split("\n    full_key")[0] for p in parts)
    return GdexpError(" ".join(" ".join(cut).split()))


class Composer:
    """Parses the overrides, and composes and caches the configs that they choose."""

    def __init__(self, arguments: Namespace, root: Path, study: Override | None = None) -> None:
        self.root, self.multirun = root, arguments.multirun
        self.config_name = arguments.config_name or "config"
        given = (arguments.config_dir, arguments.config_path)
        self.folders = [str(root / user_path(folder)) for folder in given if folder]
        self.hydra = create_hydra(self.folders)
        self.loader = self.hydra.config_loader
        self.parser = Parser(self.loader)
        self.groups = {*self.loader.list_groups("")} - {"hydra", "common"}
        self.typed = [self.parser.parse(line) for line in arguments.overrides]
        if study:
            self.typed = [study if o.key_or_group == "experiment" else o for o in self.typed]
        # `+optimizer=mine` adds to the options that are swept, where Hydra would refuse it.
        added = [o for o in self.typed if o.is_add() and self._chooses_part_of_run(o)]
        self.added = [self.parser.parse(str(o.input_line).removeprefix("+")) for o in added]
        self.typed = [o for o in self.typed if o not in added]
        self._composed: dict[tuple[str, ...], tuple[DictConfig, dict[str, Any]]] = {}

    def is_structural(self, override: Override) -> bool:
        """Whether an override needs a new composition, unlike one that sets a value."""
        chooses = override.key_or_group in self.groups and not isinstance(override.value(), dict)
        return chooses or override.is_hydra_override()

    def _chooses_part_of_run(self, override: Override) -> bool:
        is_part = override.key_or_group in GROUPS and not override.package
        return is_part and self.is_structural(override)

    def compose(self, overrides: list[Override]) -> DictConfig:
        """The sweep's own config, with Hydra's node. It comes before those of the jobs."""
        lines = [str(override.input_line) for override in overrides]
        with self._checking_options(overrides):
            config = self.loader.load_configuration(self.config_name, lines, RunMode.MULTIRUN)
        self._jobs = JobComposer(self.loader, self.config_name, lines)
        return config

    def compose_job(self, overrides: list[Override]) -> tuple[DictConfig, dict[str, Any]]:
        """A job's config, and the option that it takes from each group."""
        if (lines := tuple(str(o.input_line) for o in overrides)) not in self._composed:
            with self._checking_options(overrides):
                self._composed[lines] = self._jobs.compose(overrides)
        return self._composed[lines]

    @contextmanager
    def _checking_options(self, overrides: list[Override]) -> Iterator[None]:
        try:
            yield
        except MissingConfigException:
            for override in overrides:
                self._check_option(override.key_or_group, override.value())
            raise

    def _check_option(self, group: str, value: Any) -> None:
        options = self.loader.get_group_options(group)
        if folder := str(value).rpartition("/")[0]:
            inside = self.loader.get_group_options(f"{group}/{folder}")
            options = [f"{folder}/{option}" for option in inside] or options
        if options and value and value not in options:
            raise GdexpError(f"Unknown {group} {value}. {suggestion(str(value), options)}")
