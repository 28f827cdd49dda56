"""The `report` keys for a sweep that has already run. They are read without Hydra, to be quick."""

import re
from collections.abc import Container
from dataclasses import replace
from typing import Any

from gdexp.config.run import Report, instantiate
from gdexp.config.style import AXIS_KEYS, Style
from gdexp.data.recipe import Recipe
from gdexp.errors import GdexpError
from gdexp.grouping import grouped
from gdexp.settings import keys
from gdexp.store.files import read_theta
from gdexp.store.sweeps import Sweep
from gdexp.text import listing, power, suggestion

_LISTS = "figures", "size", "xlim", "ylim", "order", "point"
_KEYS = [key for key in keys(Report) if key != "write"]


def parsed(typed: dict[str, str]) -> dict[str, Any]:
    """The values of `report.KEY=VALUE` words by KEY. A label is taken exactly as it was typed."""
    values: dict[str, Any] = {}
    labels = {}
    for dotted, text in typed.items():
        key = dotted.removeprefix("report.")
        if key.startswith("labels."):
            labels[key.removeprefix("labels.")] = _unquoted(text)
        elif key in _LISTS and text != "null":
            items = re.split("[,，]", text.strip().removeprefix("[").removesuffix("]"))
            values[key] = [_item(item.strip()) for item in items if items != [""]]
        else:
            values[key] = _item(text)
    return ({"labels": labels} if labels else {}) | values


def _item(text: str) -> str | None:
    return None if text == "null" else _unquoted(text)


def _unquoted(text: str) -> str:
    quoted = re.fullmatch(r"'([^']*)'|\"([^\"]*)\"", text)
    return text[1:-1] if quoted else text


def with_keys(sweep: Sweep, values: dict[str, Any]) -> Sweep:
    """The sweep with these keys in place of those that it was run with."""
    if not values:
        check_typed(sweep, ())  # The labels of joined sweeps may clash.
        return sweep
    for key in values.keys() - _KEYS:
        choices = suggestion(f"report.{key}", (f"report.{known}" for known in _KEYS))
        raise GdexpError(f"Unknown key report.{key}. {choices}")
    report = instantiate("report", Report, values)
    given = {key: getattr(report, key) for key in values}
    facts = {key: given.pop(key) for key in values if key not in keys(Style)}
    if facts.get("accuracy") not in (None, sweep.accuracy):
        _check_tuned_for(sweep, facts["accuracy"])
    style = replace(sweep.style, **given | {"labels": sweep.style.labels | report.labels})
    if not set(style.framed) <= set(sweep.style.framed):  # Stored axes were for other figures.
        style = replace(style, **{key: getattr(report, key) for key in AXIS_KEYS})
    changed = replace(sweep, style=style, **facts)
    check_typed(changed, {f"report.{key}" for key in values} | set(_label_keys(report)))
    return changed


def caveats(stored: Sweep, shown: Sweep) -> list[str]:
    """What to tell a user whose keys ask more of the stored runs than they were meant for."""
    if shown.cost != "seconds" or stored.cost == "seconds":
        return []
    return [
        "These runs may have shared the cores, which disturbs their times. For a fair race, repeat "
        "the sweep with report.cost=seconds tracking.reuse=false."
    ]


def check_typed(sweep: Sweep, typed: Container[str]) -> None:
    """Refuse typed keys that do not suit the sweep.

    Those that come from a study's config are only ignored, since the user may have changed the
    dataset or the methods.
    """
    style = sweep.style
    methods = list(dict.fromkeys(run.flat["optimizer.name"] for run in sweep.entries))
    named = [(key, name) for key, name in _label_keys(style).items() if key in typed]
    named += [("report.order", name) for name in style.order or () if "report.order" in typed]
    for key, name in named:
        if name not in methods:
            raise GdexpError(
                f"{key}: this sweep has no method {name}. {suggestion(name, map(str, methods))}"
            )
    for same in grouped(methods, lambda name: style.labels.get(name, name)):
        if same[1:]:
            raise GdexpError(
                f"{listing(same)} would have the same label. Give each its own with report.labels."
            )
    if sweep.point and "report.point" in typed:
        _check_point(sweep, sweep.point)


def _label_keys(style: Style) -> dict[str, str]:
    return {f"report.labels.{name}": name for name in style.labels}


def _check_point(sweep: Sweep, point: list[float]) -> None:
    for comparison in sweep.comparisons:
        recipe = read_theta(sweep.artifacts(comparison.runs[0].run_id))["recipe"]
        inputs = Recipe.from_json(recipe).inputs if recipe else []
        if len(point) != len(inputs) or any(source.levels for source in inputs):
            names = listing(source.name for source in inputs) or "it has none"
            raise GdexpError(
                f"report.point needs a number for each feature of {comparison.name}, and no "
                f"categories among them: {names}."
            )


def _check_tuned_for(sweep: Sweep, level: float) -> None:
    """The best η for one level can be a poor one for another, so the ranking would be unfair."""
    for run in sweep.results:
        tuned = run.flat.get("report.accuracy") or run.metrics.get("tune_accuracy")
        if run.searched_keys and tuned and tuned != level:
            raise GdexpError(
                f"{run.flat['optimizer.name']} was tuned for {power(tuned)}, so it cannot be "
                f"ranked fairly at {power(level)}. Repeat the sweep with "
                f"report.accuracy={power(level)}, which tunes for that level."
            )
