"""Every private name of Hydra 1.3 that gdexp uses."""

import argparse
from pathlib import Path
from typing import Any

from hydra import version
from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl, get_overrides_dirname
from hydra._internal.config_repository import ConfigRepository
from hydra._internal.defaults_list import create_defaults_list
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path, get_args_parser
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.object_type import ObjectType
from hydra.core.override_parser.types import Override
from hydra.core.plugins import Plugins
from hydra.plugins.config_source import ConfigSource
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from gdexp.errors import GdexpError, usage_error

_PACKAGE = Path(__file__).parents[1]
# A wheel holds the configs inside the package, and a checkout beside it.
PACKAGED_CONFIGS = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
_LOCAL = "launch-directory"  # the provider of ./conf in Hydra's search path
_PLAIN_KEYS = "seed", "workers"  # Hydra would take these for groups if a folder had their name.


def argument_parser() -> argparse.ArgumentParser:
    # Python 3.14 checks help strings as they are added, and one of Hydra's is no string.
    argparse.ArgumentParser._check_help = lambda *_: None  # type: ignore[attr-defined]
    try:
        parser = get_args_parser()
    finally:
        del argparse.ArgumentParser._check_help  # type: ignore[attr-defined]
    parser.error = usage_error  # type: ignore[method-assign]
    return parser


class _Repository(ConfigRepository):
    """Asks ./conf last, even after the configs that Hydra and its plug-ins define in Python."""

    def _find_object_source(self, config_path: str, object_type: Any) -> ConfigSource | None:
        for source in sorted(self.sources, key=lambda source: source.provider == _LOCAL):
            has = source.is_config if object_type == ObjectType.CONFIG else source.is_group
            if has(config_path) and not (source.provider == _LOCAL and config_path in _PLAIN_KEYS):
                return source
        return None


def create_hydra(folders: list[str], local: Path | None) -> Hydra:
    """Create a Hydra that looks in `folders` first and in `local` last, beside the global one."""
    if not version.getbase() or not version.base_at_least("1.2"):
        version.setbase("1.3")
    search_path = create_config_search_path(f"file://{PACKAGED_CONFIGS}")
    for folder in folders:
        if not Path(folder).is_dir():
            raise GdexpError(f"The config folder {folder} does not exist. Check --config-dir.")
        search_path.prepend("command-line", f"file://{folder}", SearchPathQuery(provider="main"))
    if local:
        search_path.prepend(_LOCAL, f"file://{local}", SearchPathQuery(provider="schema"))
    loader = ConfigLoaderImpl(search_path)
    loader.repository = _Repository(search_path)
    return Hydra("gdexp", loader)


def default_groups(loader: Any, config_name: str) -> set[str]:
    """The groups that a primary config lists among its defaults."""
    found = create_defaults_list(loader.repository, config_name, [], False, skip_missing=True)
    return set(found.overrides.known_choices)


class JobComposer:
    """Composes configs without Hydra's own node, reading each file once.

    That takes a tenth of the time. `overrides` are those of a full composition that has succeeded,
    and may set the search path.
    """

    def __init__(self, loader: Any, config_name: str, overrides: list[str]) -> None:
        self.loader, self.config_name = loader, config_name
        _, self.files = loader._parse_overrides_and_create_caching_repo(config_name, overrides)
        self.used: set[str] = set()  # the files so far, named as in `optimizer/sgd`

    def compose(self, overrides: list[Override]) -> tuple[DictConfig, dict[str, Any]]:
        """The config, and the option that it takes from each group."""
        found = create_defaults_list(
            self.files, self.config_name, overrides, prepend_hydra=True, skip_missing=True
        )
        own = [entry for entry in found.defaults if str(entry.package).split(".")[0] != "hydra"]
        self.used |= {str(entry.config_path) for entry in own}
        job = self.loader._compose_config_from_defaults_list(own, self.files)
        job.pop("hydra", None)
        return job, dict(found.overrides.known_choices)

    def content(self, name: str) -> Any:
        """What one file holds by itself."""
        return OmegaConf.to_container(self.files.load_config(name).config)


def override_dirname(overrides: list[Override], config: DictConfig) -> str:
    """`hydra.job.override_dirname`, without the tracking URI, which may hold a password."""
    style = config.hydra.job.config.override_dirname
    left_out = [*style.exclude_keys, "tracking", "tracking.uri"]
    return get_overrides_dirname(overrides, left_out, style.item_sep, style.kv_sep)


def apply_overrides(overrides: list[Override], config: DictConfig) -> None:
    ConfigLoaderImpl._apply_overrides_to_config(overrides, config)


def create_launcher(hydra: Hydra, config: DictConfig, task: Any) -> Any:
    context = HydraContext(hydra.config_loader, Callbacks(config))
    return Plugins.instance().instantiate_launcher(context, task, config)
