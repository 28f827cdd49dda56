"""Imports run one way, and each heavy dependency has one home."""

import ast
from graphlib import TopologicalSorter

import pytest

from gdexp.store import provenance
from tests.support import CHECKOUT

# A package may import from those before it.
LAYERS = [
    *("jit", "engine", "methods", "objectives", "reference", "descent", "verdict", "solver"),
    *("ranking", "tables", "data", "config", "store", "views", "runner", "commands"),
]
# Each package within `views`, with the others there that it may import from.
VIEWS = {
    "summary": [],
    "files": ["summary"],
    "terminal": ["summary"],
    "figures": ["summary"],
    "report": ["summary", "figures", "files"],
}
HOMES = {
    "hydra": ["config", "runner"],
    "omegaconf": ["config", "runner"],
    "mlflow": ["store"],
    "numba": ["jit"],
    "rich": ["views.terminal"],
}
FILES = {
    ".".join(file.relative_to(CHECKOUT).with_suffix("").parts).removesuffix(".__init__"): file
    for file in (CHECKOUT / "gdexp").rglob("*.py")
}


def is_within(module, package):
    return f"{module}.".startswith(f"{package}.")


def imported_by(node):
    """Every module that this code imports, also inside functions and for type checking."""
    for inner in ast.walk(node):
        if isinstance(inner, ast.Import):
            yield from (alias.name for alias in inner.names)
        elif isinstance(inner, ast.ImportFrom):
            assert not inner.level, "Imports are absolute."
            names = (f"{inner.module}.{alias.name}" for alias in inner.names)
            yield from (name if name in FILES else inner.module for name in names)


@pytest.fixture(scope="module")
def imports():
    return {name: set(imported_by(ast.parse(file.read_bytes()))) for name, file in FILES.items()}


def crossings(imports, package, forbidden):
    """The imports by which a package reaches any of the forbidden ones."""
    modules = [module for module in imports if is_within(module, package)]
    assert modules
    return [
        (module, name)
        for module in modules
        for name in imports[module]
        if any(is_within(name, other) for other in forbidden)
    ]


def test_every_package_has_its_place():
    packages = {name for name, file in FILES.items() if file.name == "__init__.py"}
    assert {name.split(".")[1] for name in packages - {"gdexp"}} == set(LAYERS)
    assert {name.split(".")[2] for name in FILES if name.startswith("gdexp.views.")} == set(VIEWS)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_from_those_before_it(imports, layer):
    later = [f"gdexp.{other}" for other in LAYERS[LAYERS.index(layer) + 1 :]]
    assert not crossings(imports, f"gdexp.{layer}", later)


@pytest.mark.parametrize("view", VIEWS)
def test_the_views_stay_apart(imports, view):
    others = [f"gdexp.views.{other}" for other in VIEWS if other not in [view, *VIEWS[view]]]
    assert not crossings(imports, f"gdexp.views.{view}", others)


@pytest.mark.parametrize("library", HOMES)
def test_a_heavy_dependency_stays_in_its_home(imports, library):
    users = {
        module for layer in LAYERS for module, _ in crossings(imports, f"gdexp.{layer}", [library])
    }
    homes = [f"gdexp.{home}" for home in HOMES[library]]
    assert users
    assert not [module for module in users if not any(is_within(module, home) for home in homes)]


def test_an_edit_anywhere_in_the_computing_layers_makes_stored_runs_stale():
    layers = [*LAYERS[: LAYERS.index("solver") + 1], "tables", "data"]
    files = {file for layer in layers for file in (CHECKOUT / "gdexp" / layer).rglob("*.py")}
    assert not files - set(provenance._own_sources())


def test_no_modules_import_each_other_in_a_circle(imports):
    TopologicalSorter(imports).prepare()  # Its error names the circle.


def test_the_compiler_has_one_entry_point(imports):
    inner = [name for name in FILES if name.startswith("gdexp.jit.")]
    assert not [
        found for layer in LAYERS[1:] for found in crossings(imports, f"gdexp.{layer}", inner)
    ]
