"""What a result depends on beside its config: data, code and libraries."""

import hashlib
import json
import platform
import subprocess
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from itertools import product
from pathlib import Path, PureWindowsPath

from gdexp.config.plugins import is_plugin, plugin_sources
from gdexp.config.run import GROUPS
from gdexp.errors import GdexpError
from gdexp.settings import Config
from gdexp.text import user_path

# A run is reused only under the same versions of the libraries and the code that can change its
# numbers. The versions of `_OTHERS` are only recorded.
_COMPUTING = ("numpy", "scipy", "numba", "llvmlite", "pyarrow", "scikit-learn")
_READING = ("python-calamine", "chardet")
_COMPUTING_PACKAGES = (
    *("jit", "engine", "methods", "objectives", "reference", "descent", "verdict", "solver"),
    *("tables", "data"),
)
_COMPUTING_CODE = (
    *(f"{package}/**/*.py" for package in _COMPUTING_PACKAGES),
    *("runner/assess.py", "runner/execute.py", "runner/results.py", "runner/validate.py"),
    *("ranking/held_out.py", "introspection.py", "settings.py", "text.py"),
)
_OTHERS = ("hydra-core", "omegaconf", "mlflow", "pandas")
_GIT_SECONDS = 20  # A sweep goes without its commit rather than wait longer for a huge checkout.


def digest(*parts: bytes | memoryview | str) -> str:
    total = hashlib.sha256()
    for part in parts:
        total.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    return total.hexdigest()


def data_path(config: Config, root: Path) -> Path | None:
    typed = config.get("dataset", {}).get("path")
    return None if typed is None else root / user_path(typed)


def located(config: Config, places: list[Path]) -> tuple[Config, Path]:
    """Find the first folder that has a stored run's data and plug-ins, and its config there.

    If the data's path leads nowhere, as on another machine, a file with its name will do.
    """
    configs = [config]
    if typed := config.get("dataset", {}).get("path"):
        name = PureWindowsPath(typed).name
        configs.append(config | {"dataset": config["dataset"] | {"path": name}})
    for moved, root in product(configs, places):
        plugins = all(plugin_sources(target, root) for target in plugin_targets(config))
        if plugins and ((path := data_path(moved, root)) is None or path.exists()):
            return moved, root
    return config, places[0]


def file_digest(path: Path) -> str:
    if not path.is_file():
        what = "is a folder, not a table" if path.is_dir() else "does not exist"
        raise GdexpError(f"{path} {what}. Check dataset.path.")
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_stamp(path: Path) -> list[int]:
    """The size and the time of a file, which change if it is saved while a sweep reads it."""
    status = path.stat()
    return [status.st_size, status.st_mtime_ns]


def code_digest(targets: Iterable[str], root: Path) -> str:
    """A digest of gdexp's computing code, and of the user's files behind these targets."""
    files = [file for target in targets for file in plugin_sources(target, root)]
    return digest(*(file.read_bytes() for file in [*_own_sources(), *files]))


def plugin_targets(config: Config) -> tuple[str, ...]:
    targets = (config[group]["_target_"] for group in GROUPS if group in config)
    return tuple(filter(is_plugin, targets))


def _own_sources() -> list[Path]:
    files = (
        file for pattern in _COMPUTING_CODE for file in Path(__file__).parents[1].glob(pattern)
    )
    return sorted(files, key=Path.as_posix)


@cache
def library_versions() -> dict[str, str]:
    found = {name: version(name) for name in (*_COMPUTING, *_READING, *_OTHERS)}
    return {"python": platform.python_version(), **found}


def run_key(identity: str, data: str, code: str, curve_points: int) -> str:
    """A key that is equal for runs that can stand in for each other.

    Runs on one problem share its first half, so that one query finds them all.
    """
    libraries = [library_versions()[name] for name in (*_COMPUTING, *_READING)]
    config = json.loads(identity)
    problem = json.dumps([config.get("dataset"), config["objective"], data, code, libraries])
    return f"{digest(problem)[:16]}-{digest(identity, str(curve_points))[:16]}"


def environment_tags(root: Path) -> dict[str, str]:
    return {
        "gdexp.libraries": json.dumps(library_versions()),
        "gdexp.platform": platform.platform(),
        "gdexp.directory": str(root),
        **_git_tags(root),
    }


def _git_tags(root: Path) -> dict[str, str]:
    """The launch directory's commit, and whether anything but its outputs differs from it."""
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch"]
    try:
        answer = subprocess.run(
            [*command, "--", ":/", ":!outputs"], cwd=root, capture_output=True, timeout=_GIT_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired):
        return {}
    lines = answer.stdout.decode(errors="replace").splitlines()
    if answer.returncode or "(initial)" in lines[0]:
        return {}
    dirty = any(not line.startswith("#") for line in lines)
    return {"mlflow.source.git.commit": lines[0].split()[-1], "gdexp.git_dirty": str(dirty).lower()}
