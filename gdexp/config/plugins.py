"""Finding the class that a `_target_` names, and the source files behind a user's class."""

import ast
import importlib.util
import sys
from contextlib import suppress
from dataclasses import is_dataclass
from pathlib import Path

import gdexp
from gdexp.errors import GdexpError

_loaded: dict[str, dict[Path, bytes]] = {}  # each plug-in's files, as they were when it was loaded
_roots: set[str] = set()  # launch directories that were added to the import path


def is_plugin(target: str) -> bool:
    return not target.startswith("gdexp.")


def plugin_sources(target: str, root: Path) -> list[Path]:
    """The files that a class can run from where it lives, lazy imports included."""
    module = target.rpartition(".")[0]
    home, found, waiting = _home(module, root), set(), [module]
    while waiting:
        parts = waiting.pop().split(".")
        # Outside the launch directory, its neighbours are libraries and not its own code.
        if parts[0] == "gdexp" or (home != root and parts[0] != module.split(".")[0]):
            continue
        stems = [home.joinpath(*parts[:depth]) for depth in range(1, len(parts) + 1) if parts[0]]
        for file in (f for stem in stems for f in (stem.with_suffix(".py"), stem / "__init__.py")):
            if file.is_file() and file not in found:
                found.add(file)
                waiting += _imports(file, file.relative_to(home).parts[:-1])
    return sorted(found)


def import_path() -> list[str]:
    """Where this process looks for plug-ins, apart from launch directories."""
    folders = (Path(entry).absolute() for entry in sys.path if entry not in _roots)
    return [str(folder) for folder in folders if folder != Path.cwd()]


def adopt_import_path(folders: list[str]) -> None:
    """Look for modules where another process does, and in its order."""
    sys.path[:] = dict.fromkeys([*folders, *sys.path])


def _home(module: str, root: Path) -> Path:
    """The folder that holds a module's top package: the launch directory, or one on the path."""
    top = module.split(".")[0]
    others = (Path(entry).absolute() for entry in sys.path if entry not in _roots)
    for folder in (root, *others):
        if (folder / f"{top}.py").is_file() or (folder / top).is_dir():
            return folder
    # An editable install has a finder of its own.
    if top and (spec := importlib.util.find_spec(top)) and spec.origin:
        return Path(spec.origin).parents[bool(spec.submodule_search_locations)]
    return root


def _imports(file: Path, package: tuple[str, ...]) -> list[str]:
    names = []
    try:
        tree = ast.parse(file.read_bytes())
    except SyntaxError:  # Importing it reports that, with its line.
        return []
    for node in ast.walk(tree):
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
            _import_current(target, root)
        else:  # Built-in classes go by their names alone, wherever a stored config says they lived.
            module = "gdexp" if name in dir(gdexp) else "gdexp.data.datasets"
        found = getattr(importlib.import_module(module), name)
    except Exception as error:
        raise GdexpError(
            f"Cannot load _target_ {target}: {type(error).__name__}: {error}. "
            f"Write it as module.Class, with the module's file in {root}."
        ) from error
    if not (isinstance(found, type) and is_dataclass(found)):
        raise GdexpError(f"_target_ {target} is not a dataclass. Put @dataclass above it.")
    return found


def _import_current(target: str, root: Path) -> None:
    """Import a module as it is on disk now, though a notebook may hold an older one."""
    module = target.rpartition(".")[0]
    sources = {file: file.read_bytes() for file in plugin_sources(target, root)}
    if _loaded.get(module) == sources:
        return
    sys.path[:] = [entry for entry in sys.path if entry not in _roots]
    if str(root) not in sys.path:
        _roots.add(str(root))
        sys.path.append(str(root))
    # A library that something else has imported is left alone.
    own = list(sources) if _home(module, root) == root else []
    stale = {str(file) for file in (*own, *_loaded.pop(module, ()))}
    for name, loaded in list(sys.modules.items()):
        if name != "__main__" and getattr(loaded, "__dict__", {}).get("__file__") in stale:
            del sys.modules[name]
    # Cached bytecode is trusted by size and second, which a quick edit can leave unchanged.
    for file in own:
        with suppress(OSError):
            Path(importlib.util.cache_from_source(str(file))).unlink()
    importlib.invalidate_caches()
    importlib.import_module(module)
    _loaded[module] = sources
