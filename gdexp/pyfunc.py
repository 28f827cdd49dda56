"""A run as a model of `mlflow.pyfunc`. Stored runs name this module, so it must stay here."""

import warnings
from pathlib import Path
from typing import Any

import mlflow.pyfunc
import numpy as np
import pandas
from mlflow.exceptions import MlflowException

from gdexp.data.prediction import new_rows, predicted_columns, score
from gdexp.data.recipe import Recipe
from gdexp.errors import GdexpError
from gdexp.store.files import read_theta
from gdexp.store.model import label_type


class _BadInput(MlflowException, GdexpError):
    """MLflow's server tells its client the message only of an error that is MLflow's own."""


class _Model:
    def __init__(self, model: dict[str, Any]) -> None:
        self.recipe, self.theta = Recipe.from_json(model["recipe"]), np.array(model["theta"])

    def predict(self, frame: Any, params: object = None) -> pandas.DataFrame:
        """The columns that `gdexp predict` adds to a table."""
        try:
            rows = new_rows(self.recipe, frame)
            scores = score(self.recipe, self.theta, rows)
        except GdexpError as error:
            raise _BadInput.invalid_parameter_value(str(error)) from None
        for notice in scores.notices:
            warnings.warn(notice, stacklevel=2)
        table = pandas.DataFrame(predicted_columns(self.recipe, scores.values), rows.labels)
        if self.recipe.classes:
            labels = table["prediction"].replace("", None)
            is_text = label_type(self.recipe.classes) is str
            table["prediction"] = labels if is_text else pandas.to_numeric(labels)
        return table


def _load_pyfunc(path: str) -> _Model:
    return _Model(read_theta(Path(path).parent))


def _leave_inputs_to_gdexp() -> None:
    """Have MLflow hand gdexp's models their input as it is. Other models are checked as before.

    No signature lets MLflow pass both a DataFrame and a sparse matrix, and one of columns refuses
    arrays and whole numbers. MLflow has no setting for that, so its private check is wrapped.
    """
    names = vars(mlflow.pyfunc)
    if not (enforce := names.get("_enforce_schema")):
        return  # Under a later MLflow without it, stored models still load and take DataFrames.

    def enforce_for_others(data: Any, schema: Any, loader_module: str | None = None) -> Any:
        return data if loader_module == __name__ else enforce(data, schema, loader_module)

    names["_enforce_schema"] = enforce_for_others


_leave_inputs_to_gdexp()
