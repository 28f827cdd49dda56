"""The files that make a run's θ a model of `mlflow.pyfunc`, which `gdexp/pyfunc.py` loads.

Workers write them without MLflow, which takes seconds to import. They hold no example of the
input, since that would be a row of the user's table.
"""

import json
import platform
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from gdexp.data.matching import own_width
from gdexp.data.prediction import predicted_columns
from gdexp.data.recipe import Input, Numbered, Recipe
from gdexp.text import number_text

_ENVIRONMENTS = {"conda": "conda.yaml", "virtualenv": "python_env.yaml"}
_REQUIREMENTS = "requirements.txt"
# What predicting imports, as pyproject.toml has it. Exact versions would make MLflow warn on every
# colleague's machine, and θᵀx does not depend on them.
_LIBRARIES = [
    *("joblib>=1.4", "lazy-loader>=0.4", "mlflow>=3.19,<4", "numpy>=2", "pandas>=2.2", "psutil>=6"),
    *("pyarrow>=22", "pydantic>=2.10", "pyyaml>=6", "scipy>=1.14", "threadpoolctl>=3.5"),
]
_WITHOUT_GDEXP = (
    "# The model also needs gdexp. It is not listed, because it is not on PyPI, and pip would\n"
    "# take any package of that name. Install it from its source, or put that on PYTHONPATH.\n"
)
_MOST_COLUMNS = 1000  # Nobody reads a longer list, and MLflow would parse it at every load.
_TYPES = {int: "long", float: "double", str: "string"}


def write_model(folder: Path, theta_file: Path, stored: dict[str, Any]) -> None:
    """Make a model in `folder` from a run's theta.json, whose content is `stored`."""
    recipe, python = Recipe.from_json(stored["recipe"]), platform.python_version()
    flavor = {
        "loader_module": "gdexp.pyfunc",
        "data": theta_file.name,
        "env": _ENVIRONMENTS,
        "python_version": python,
    }
    schemas = {"inputs": _inputs(recipe), "outputs": _outputs(recipe)}
    signature = {side: json.dumps(specs) for side, specs in schemas.items() if specs}
    documents = {
        "MLmodel": {"flavors": {"python_function": flavor}, "signature": signature},
        _ENVIRONMENTS["virtualenv"]: {"python": python, "dependencies": [f"-r {_REQUIREMENTS}"]},
        _ENVIRONMENTS["conda"]: {
            "channels": ["conda-forge"],
            "dependencies": [f"python={python}", "pip", {"pip": _LIBRARIES}],
        },
    }
    folder.mkdir()
    shutil.copyfile(theta_file, folder / theta_file.name)
    (folder / _REQUIREMENTS).write_text(_WITHOUT_GDEXP + "\n".join(_LIBRARIES) + "\n", "utf-8")
    for name, content in documents.items():
        (folder / name).write_text(yaml.dump(content, Dumper=yaml.CSafeDumper), "utf-8")


def _inputs(recipe: Recipe) -> list[dict[str, Any]]:
    """The columns that the fit reads. LIBSVM's, and very many without names, are one matrix."""
    nameless = isinstance(recipe.inputs, Numbered) or (recipe.is_plain and not recipe.named)
    if recipe.libsvm_indices or (nameless and len(recipe.inputs) > _MOST_COLUMNS):
        matrix = {"dtype": "float64", "shape": [-1, own_width(recipe)]}
        return [{"type": "tensor", "tensor-spec": matrix}]
    return [_column(s.name, str if _may_be_text(recipe, s) else float) for s in recipe.inputs]


def _may_be_text(recipe: Recipe, source: Input) -> bool:
    """MLflow's server would refuse such cells as 20% or 1,5 in a column of doubles."""
    has_words = any(isinstance(value, str) for value in recipe.na_values)
    return bool(source.levels) or source.percent or recipe.decimal_comma or has_words


def _outputs(recipe: Recipe) -> list[dict[str, Any]]:
    classes = recipe.classes or []
    no_scores = np.empty((0, len(classes) if len(classes) > 2 else 1))
    prediction, *chances = predicted_columns(recipe, no_scores)
    kind = label_type(classes) if classes else float
    return [_column(prediction, kind), *(_column(name, float) for name in chances)]


def _column(name: str, kind: type) -> dict[str, Any]:
    return {"type": _TYPES[kind], "name": name, "required": True}


def label_type(classes: list[str]) -> type:
    """The type of the model's labels. They are numbers where that changes no spelling."""
    with suppress(ValueError, OverflowError):
        if all(str(np.int64(label)) == label for label in classes):
            return int
    with suppress(ValueError):
        if all(number_text(float(label)) == label for label in classes):
            return float
    return str
