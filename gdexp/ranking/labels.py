"""Runs in a few words: names made of what varies among them."""

from pathlib import PurePath

from gdexp.settings import Config, dotted, shown
from gdexp.text import number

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


def subject(config: Config) -> str:
    """What a run works on: a file, a built-in dataset or a landscape."""
    dataset = config.get("dataset") or config["objective"]
    return PurePath(dataset["path"]).name if dataset.get("path") else str(dataset["name"])


def run_name(config: Config, varied: list[str]) -> str:
    return label(config, varied) or f"{config['optimizer']['name']} on {subject(config)}"
