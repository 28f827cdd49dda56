"""Runs in a few words: names made of what varies among them."""

from collections.abc import Iterable
from pathlib import PurePath
from typing import Any

from gdexp.grouping import grouped
from gdexp.settings import Config, dotted, shown
from gdexp.text import number

PROBLEM_GROUPS = "dataset.", "objective."  # Runs can be compared if these keys are equal.
SCORES = {
    "r2": "R²",
    "test_r2": "test R²",
    "accuracy": "accuracy",
    "test_accuracy": "test accuracy",
}


def short_key(key: str, among: list[str]) -> str:
    """`lr` for optimizer.lr and `optimizer` for optimizer.name, unless that is ambiguous."""
    group, _, last = key.rpartition(".")
    if last == "name":
        return group
    twins = [other for other in {*among, "seed"} if other.rpartition(".")[2] == last]
    return last if len(twins) == 1 else key


def short_value(value: object) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(short_value, value))}]"
    return number(value, 6) if isinstance(value, float) else shown(value)


def label(config: Config, keys: list[str]) -> str:
    """Those of the keys that this run has, as in `sgd lr=0.1`."""
    flat = dotted(config)
    return " ".join(
        ("" if key.endswith(".name") else f"{short_key(key, keys)}=") + short_value(flat[key])
        for key in keys
        if key in flat
    )


def switched_keys(flats: list[dict[str, Any]], keys: Iterable[str], varied: list[str]) -> list[str]:
    """Those of the keys that tell runs apart only by being on in some and off in others.

    A key that is off is left out of a config. That counts only where the `varied` keys do not
    explain it, as another optimizer explains why a run has no `beta`.
    """
    found: list[str] = []
    for key in keys:
        is_of_problem = key.startswith(PROBLEM_GROUPS)
        known = [k for k in varied + found if k.startswith(PROBLEM_GROUPS) or not is_of_problem]
        alike = grouped(flats, lambda flat: repr([flat.get(k) for k in known]))  # noqa: B023
        if any(len({key in flat for flat in same}) > 1 for same in alike):
            found.append(key)
    return found


def subject(config: Config) -> str:
    """What a run works on: a file, a built-in dataset or a landscape."""
    dataset = config.get("dataset") or config["objective"]
    return PurePath(dataset["path"]).name if dataset.get("path") else str(dataset["name"])


def run_name(config: Config, varied: list[str]) -> str:
    return label(config, varied) or f"{config['optimizer']['name']} on {subject(config)}"
