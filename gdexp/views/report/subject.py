"""The sentences that say what was minimized: the data and the loss, or the function."""

from collections.abc import Container
from typing import Any

from gdexp.data.recipe import Recipe
from gdexp.objectives.double_well import DoubleWell
from gdexp.objectives.himmelblau import Himmelblau
from gdexp.objectives.parabola import Parabola
from gdexp.objectives.rosenbrock import Rosenbrock
from gdexp.ranking.labels import short_value, subject
from gdexp.ranking.record import Run
from gdexp.text import count, listing

_MOST_NAMES = 6  # A sentence stays readable if it lists no more.
_FORMULAS = {
    f"gdexp.{function.__name__}": function.formula
    for function in (DoubleWell, Himmelblau, Parabola, Rosenbrock)
}


def of_problem(run: Run, model: dict[str, Any], without: Container[str] = ()) -> str:
    """The subject of a run, whose theta.json holds `model`. Keys in `without` are not named."""
    objective = run.config["objective"]
    keys = {
        key: short_value(value)
        for key, value in objective.items()
        if key not in ("name", "_target_") and f"objective.{key}" not in without
    }
    if formula := _FORMULAS.get(objective["_target_"]):
        return f"Function: {objective['name']}, J = {formula.format_map(keys)}."
    if objective["_target_"] == "gdexp.Formula":
        return f"Function: J = {objective['f']}."
    # A key that is off, or a mean over the rows, goes without saying.
    shown = [f"{k} = {v}" for k, v in keys.items() if objective[k] not in (None, "mean")]
    shown = [words for words in shown if words not in ("l1 = 0", "l2 = 0")]
    name = objective["name"] + (f" with {listing(shown, _MOST_NAMES)}" if shown else "")
    if not model["recipe"]:
        return f"Function: {name}."
    return f"Data: {_data(run, Recipe.from_json(model['recipe']))}. Objective: {name}."


def of_many(runs: list[Run]) -> str:
    """The subject of runs whose data differ in size or shape."""
    data = dict.fromkeys(subject(run.config) for run in runs)
    objectives = dict.fromkeys(run.config["objective"]["name"] for run in runs)
    return f"Data: {listing(data, _MOST_NAMES)}. Objective: {listing(objectives, _MOST_NAMES)}."


def _data(run: Run, recipe: Recipe) -> str:
    rows = count(run.metrics["n_samples"], "row")
    if held_out := run.metrics.get("test_n_samples"):
        rows += f" and {held_out:,.0f} more held out"
    features = count(len(recipe.inputs), "feature")
    if 0 < len(recipe.inputs) <= _MOST_NAMES:
        features += f" ({listing(source.name for source in recipe.inputs)})"
    return f"{subject(run.config)}, with {rows}, {features} and the target {recipe.target}"
