"""Hydra's flags that print something instead of running: help, --cfg, --info and completion."""

import io
from argparse import ArgumentParser, Namespace
from contextlib import redirect_stdout
from pathlib import Path

from hydra.errors import HydraException
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from gdexp.config.composer import Composer, explained
from gdexp.config.overrides import choices
from gdexp.text import without_secrets

_NO_GROUPS = "common", "dataset/generated", "objective/mgh"


def asks_to_inspect(arguments: Namespace) -> bool:
    flags = "help", "hydra_help", "cfg", "info", "shell_completion"
    return any(getattr(arguments, flag) for flag in flags)


def inspect(arguments: Namespace, parser: ArgumentParser, root: Path) -> None:
    with redirect_stdout(printed := io.StringIO()):
        _inspect(arguments, parser, root)
    print(without_secrets(printed.getvalue()), end="")


def _inspect(arguments: Namespace, parser: ArgumentParser, root: Path) -> None:
    try:
        composer = Composer(arguments, root)
        hydra, name = composer.hydra, composer.config_name
        typed = composer.typed
        if arguments.multirun:  # A sweep is shown by its first run.
            typed = [first for override in typed for first in choices(override)[:1]]
        arguments.overrides = [str(override.input_line) for override in typed]
        # common/ holds shared keys, and the help's own text tells of the folders of test problems.
        every_group = hydra.list_all_config_groups
        hydra.list_all_config_groups = lambda parent="": [  # type: ignore[method-assign]
            group for group in every_group(parent) if group not in _NO_GROUPS
        ]
        if arguments.help:
            hydra.app_help(name, parser, arguments)
        elif arguments.hydra_help:
            hydra.hydra_help(name, parser, arguments)
        elif arguments.cfg:
            hydra.show_cfg(
                name, arguments.overrides, arguments.cfg, arguments.package, arguments.resolve
            )
        elif arguments.info:
            hydra.show_info(arguments.info, name, arguments.overrides)
        else:
            hydra.shell_completion(name, arguments.overrides)
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        raise explained(error) from error
