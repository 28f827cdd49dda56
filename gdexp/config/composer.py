"""A command line as Hydra reads it. Hydra composes once for each choice of groups."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Override
from hydra.errors import MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from gdexp.config.hydra_api import PACKAGED_CONFIGS, JobComposer, create_hydra, default_groups
from gdexp.config.interpolations import Interpolations, leaves
from gdexp.config.overrides import Parser
from gdexp.config.run import GROUPS
from gdexp.errors import GdexpError
from gdexp.text import listing, suggestion, user_path

# The package behind each launcher that an extra of gdexp installs.
_LAUNCHERS = {
    "hydra/launcher/joblib": "hydra-joblib-launcher",
    "hydra/launcher/submitit_local": "hydra-submitit-launcher",
    "hydra/launcher/submitit_slurm": "hydra-submitit-launcher",
}


def explained(error: BaseException) -> GdexpError:
    """Hydra's message and its cause, without the search path and OmegaConf's internals."""
    if (missing := getattr(error, "missing_cfg_file", "")) in _LAUNCHERS:
        return GdexpError(
            f"The launcher {missing.rpartition('/')[2]} is not installed. "
            f"Install it with: pip install {_LAUNCHERS[missing]}"
        )
    parts = (str(part) for part in (error, error.__cause__) if part)
    cut = (p.split("\nConfig search path")[0].split("\n    full_key")[0] for p in parts)
    return GdexpError(" ".join(" ".join(cut).split()))


def _local_folder(root: Path, folders: list[str]) -> Path | None:
    """The launch directory's conf, unless it is on the search path already."""
    local, others = root / "conf", [PACKAGED_CONFIGS, *map(Path, folders)]
    is_new = local.is_dir() and local.resolve() not in map(Path.resolve, others)
    return local if is_new else None


class Composer:
    """Parses the overrides, and composes and caches the configs that they choose."""

    def __init__(self, arguments: Namespace, root: Path, study: Override | None = None) -> None:
        self.root, self.multirun = root, arguments.multirun
        self.config_name = arguments.config_name or "config"
        given = {"--config-dir": arguments.config_dir, "--config-path": arguments.config_path}
        self.flags = {flag: str(root / user_path(path)) for flag, path in given.items() if path}
        self.folders = list(self.flags.values())
        self.local = _local_folder(root, self.folders)
        self.hydra = create_hydra(self.folders, self.local)
        self.loader = self.hydra.config_loader
        self.parser = Parser(self.loader)
        self.groups = {*self.loader.list_groups("")} - {"hydra", "common"}
        self.typed = [self._parse(line) for line in arguments.overrides]
        if study:
            self.typed = [study if o.key_or_group == "experiment" else o for o in self.typed]
        # `+optimizer=mine` adds to the options that are swept, where Hydra would refuse it.
        added = [o for o in self.typed if o.is_add() and self._chooses_part_of_run(o)]
        self.added = [self.parser.parse(str(o.input_line).removeprefix("+")) for o in added]
        self.typed = [o for o in self.typed if o not in added]
        self._composed: dict[tuple[str, ...], tuple[DictConfig, dict[str, Any]]] = {}
        self.interpolations = Interpolations()

    def _parse(self, line: str) -> Override:
        """Hydra's users write `+experiment=`, which it refuses where the group has a default."""
        is_added_study = line.startswith(("+experiment=", "++experiment="))
        if is_added_study and "experiment" in default_groups(self.loader, self.config_name):
            line = line.lstrip("+")
        return self.parser.parse(line)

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
            self.interpolations.add(OmegaConf.to_container(self._composed[lines][0]))
        return self._composed[lines]

    def keys_beyond_options(self) -> set[str]:
        """The keys of a run that a study or a primary config sets over those of its options."""
        files = (name for name in self._jobs.used if name.split("/")[0] not in (*GROUPS, "common"))
        keys = (key for name in files for key, _ in leaves(self._jobs.content(name)))
        return {key for key in keys if key.split(".")[0] in GROUPS}

    def shadow_notices(self) -> list[str]:
        """Name the options in ./conf that lost to packaged ones with other contents."""
        if not self.local:
            return []
        lost = [
            f"conf/{name}"
            for name in sorted(f"{used}.yaml" for used in self._jobs.used if "/" in used)
            if (own := self.local / name).is_file()
            and (packaged := PACKAGED_CONFIGS / name).is_file()
            and not any(Path(folder, name).is_file() for folder in self.folders)
            and own.read_bytes().splitlines() != packaged.read_bytes().splitlines()
        ]
        remedy = "Add --config-dir conf to replace gdexp's own."
        return [f"Ignored {listing(lost)}. {remedy}"] if lost else []

    @contextmanager
    def _checking_options(self, overrides: list[Override]) -> Iterator[None]:
        try:
            yield
        except MissingConfigException as error:
            if error.missing_cfg_file in _LAUNCHERS:
                raise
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
