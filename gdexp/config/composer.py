"""A command line as Hydra reads it. Hydra composes once for each choice of groups."""

from argparse import Namespace
from pathlib import Path

from hydra.core.override_parser.types import Override
from hydra.errors import MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig

from gdexp.config.hydra_api import create_hydra
from gdexp.config.overrides import Parser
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
        self._composed: dict[tuple[str, ...], DictConfig] = {}

    def is_structural(self, override: Override) -> bool:
        """Whether an override needs a new composition, unlike one that sets a value."""
        chooses = override.key_or_group in self.groups and not isinstance(override.value(), dict)
        return chooses or override.is_hydra_override()

    def compose(self, overrides: list[Override]) -> DictConfig:
        lines = [str(override.input_line) for override in overrides]
        if (known := tuple(lines)) not in self._composed:
            try:
                config = self.loader.load_configuration(self.config_name, lines, RunMode.MULTIRUN)
            except MissingConfigException:
                self._check_options(overrides)
                raise
            self._composed[known] = config
        return self._composed[known]

    def _check_options(self, overrides: list[Override]) -> None:
        for override in overrides:
            group, value = override.key_or_group, override.value()
            options = self.loader.get_group_options(group)
            if options and value and value not in options:
                raise GdexpError(f"Unknown {group} {value}. {suggestion(str(value), options)}")
