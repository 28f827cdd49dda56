"""A run as a model of `mlflow.pyfunc`. Stored runs name this module, so it must stay here."""

import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas

from gdexp.data.prediction import new_rows, predicted_columns, score
from gdexp.data.recipe import Recipe
from gdexp.store.files import read_theta


class _Model:
    def __init__(self, model: dict[str, Any]) -> None:
        self.recipe, self.theta = Recipe.from_json(model["recipe"]), np.array(model["theta"])

    def predict(self, frame: Any, params: object = None) -> pandas.DataFrame:
        """The columns that `gdexp predict` adds to a table."""
        rows = new_rows(self.recipe, frame)
        scores = score(self.recipe, self.theta, rows)
        for notice in scores.notices:
            warnings.warn(notice, stacklevel=2)
        table = pandas.DataFrame(predicted_columns(self.recipe, scores.values), rows.labels)
        if self.recipe.classes:
            table["prediction"] = labels = table["prediction"].replace("", None)
            with suppress(ValueError):  # Labels that are all numbers come back as numbers.
                pandas.to_numeric(np.array(self.recipe.classes))
                table["prediction"] = pandas.to_numeric(labels)
        return table


def _load_pyfunc(path: str) -> _Model:
    return _Model(read_theta(Path(path).parent))
