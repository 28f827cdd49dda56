"""Finding the class that a `_target_` names, and the source files behind a user's class."""

import ast
import importlib.util
import sys
from dataclasses import is_dataclass
from pathlib import Path

from gdexp.errors import GdexpError

_loaded_sources: dict[str, list[bytes]] = {}


def is_plugin(target: str) -> bool:
    return not target.startswith("gdexp.")


def plugin_sources(target: str, root: Path) -> list[Path]:
    """The files behind a loaded class: all that it imports from `root`, or its installed module."""
    module = target.rpartition(".")[0]
    installed = getattr(sys.modules.get(module), "__file__", None)
    return _local_sources(module, root) or ([Path(installed)] if installed else [])


def _local_sources(module: str, root: Path) -> list[Path]:
    """The files under `root` that importing `module` can run, lazy imports included."""
    found: set[Path] = set()
    waiting = [module]
    while waiting:
        parts = waiting.pop().split(".")
        stems = [root.joinpath(*parts[:depth]) for depth in range(1, len(parts) + 1)]
        for file in (f for s in stems for f in (s.with_suffix(".py"), s / "__init__.py")):
            if parts[0] != "gdexp" and file.is_file() and file not in found:
                found.add(file)
                waiting += _imports(file, file.relative_to(root).parts[:-1])
    return sorted(found)


def _imports(file: Path, package: tuple[str, ...]) -> list[str]:
    names = []
    for node in ast.walk(ast.parse(file.read_bytes(), str(file))):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else ()
            prefix = [*base, node.module] if node.module else base
            names += [".".join([*prefix, alias.name]) for alias in node.names]
    return names


def load_class(target: str, root: Path) -> type:
    """The dataclass with this dotted name. A user's module may sit in the folder `root`."""
    module, _, name = target.rpartition(".")
    try:
        if is_plugin(target):
            _import_current(module, root)
        found = getattr(importlib.import_module(module), name)
    except Exception as error:
        raise GdexpError(
            f"Cannot load _target_ {target}: {type(error).__name__}: {error}. "
            f"Write it as module.Class, with the module's file in {root}."
        ) from error
    if not (isinstance(found, type) and is_dataclass(found)):
        raise GdexpError(f"_target_ {target} is not a dataclass. Put @dataclass above it.")
    return found


def _import_current(module: str, root: Path) -> None:
    """Import the module as it is on disk now, though a notebook may hold an older one."""
    files = _local_sources(module, root)
    sources = [file.read_bytes() for file in files]
    if _loaded_sources.get(module) == sources:
        return
    if str(root) not in sys.path:
        sys.path.append(str(root))
    for file in files:
        name = ".".join(file.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
        if getattr(sys.modules.get(name), "__file__", None) == str(file):
            del sys.modules[name]
    importlib.invalidate_caches()
    # Cached bytecode is trusted by size and second, which a quick edit can leave unchanged.
    before = sys.dont_write_bytecode
    sys.dont_write_bytecode = True
    try:
        for file in files:
            Path(importlib.util.cache_from_source(str(file))).unlink(missing_ok=True)
        importlib.import_module(module)
    finally:
        sys.dont_write_bytecode = before
    _loaded_sources[module] = sources
