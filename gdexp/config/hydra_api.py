"""Every private name of Hydra 1.3 that gdexp uses."""

import argparse
from pathlib import Path
from typing import Any

from hydra import version
from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.defaults_list import create_defaults_list
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path, get_args_parser
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.override_parser.types import Override
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig

from gdexp.errors import GdexpError, usage_error

_PACKAGE = Path(__file__).parents[1]
# A wheel holds the configs inside the package, and a checkout beside it.
PACKAGED_CONFIGS = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


def argument_parser() -> argparse.ArgumentParser:
    # Python 3.14 checks help strings as they are added, and one of Hydra's is no string.
    argparse.ArgumentParser._check_help = lambda *_: None  # type: ignore[attr-defined]
    try:
        parser = get_args_parser()
    finally:
        del argparse.ArgumentParser._check_help  # type: ignore[attr-defined]
    parser.error = usage_error  # type: ignore[method-assign]
    return parser


def create_hydra(folders: list[str]) -> Hydra:
    """Create a Hydra that looks in these folders first, without touching the global instance."""
    if not version.getbase() or not version.base_at_least("1.2"):
        version.setbase("1.3")
    search_path = create_config_search_path(f"file://{PACKAGED_CONFIGS}")
    for folder in folders:
        if not Path(folder).is_dir():
            raise GdexpError(f"The config folder {folder} does not exist. Check --config-dir.")
        search_path.prepend("command-line", f"file://{folder}", SearchPathQuery(provider="main"))
    return Hydra("gdexp", ConfigLoaderImpl(search_path))


class JobComposer:
    """Composes configs without Hydra's own node, reading each file once.

    That takes a tenth of the time. `overrides` are those of a full composition that has succeeded,
    and may set the search path.
    """

    def __init__(self, loader: Any, config_name: str, overrides: list[str]) -> None:
        self.loader, self.config_name = loader, config_name
        _, self.files = loader._parse_overrides_and_create_caching_repo(config_name, overrides)

    def compose(self, overrides: list[Override]) -> tuple[DictConfig, dict[str, Any]]:
        """The config, and the option that it takes from each group."""
        found = create_defaults_list(
            self.files, self.config_name, overrides, prepend_hydra=True, skip_missing=True
        )
        own = [entry for entry in found.defaults if str(entry.package).split(".")[0] != "hydra"]
        job = self.loader._compose_config_from_defaults_list(own, self.files)
        job.pop("hydra", None)
        return job, dict(found.overrides.known_choices)


def apply_overrides(overrides: list[Override], config: DictConfig) -> None:
    ConfigLoaderImpl._apply_overrides_to_config(overrides, config)


def create_launcher(hydra: Hydra, config: DictConfig, task: Any) -> Any:
    context = HydraContext(hydra.config_loader, Callbacks(config))
    return Plugins.instance().instantiate_launcher(context, task, config)
