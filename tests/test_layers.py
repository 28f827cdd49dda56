"""Imports run one way, and each heavy dependency has one home."""

import ast

import pytest

from tests.support import CHECKOUT

LAYERS = [
    *("jit", "engine", "methods", "objectives", "reference", "descent", "verdict", "solver"),
    *("ranking", "tables", "data", "config", "store", "views", "runner", "commands"),
]
HOMES = {
    "hydra": {"config", "runner"},
    "omegaconf": {"config", "runner"},
    "mlflow": {"store"},
    "numba": {"jit"},
    "rich": {"views"},
}


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_what_it_may(layer):
    files = list((CHECKOUT / "gdexp" / layer).glob("*.py"))
    assert files
    for file in files:
        for node in ast.walk(ast.parse(file.read_bytes())):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            for name in [node.module] if isinstance(node, ast.ImportFrom) else names:
                top, inner, *_ = [*name.split("."), None]
                assert layer in HOMES.get(top, [layer]), (file.name, name)
                if top == "gdexp":
                    assert inner not in LAYERS[LAYERS.index(layer) + 1 :], (file.name, name)
