"""Runs in a few words: names made of what varies among them, and their main figures."""

from pathlib import PurePath

from gdexp.settings.run import Config, dotted, shown
from gdexp.text import amount, number
from gdexp.tracking.sweeps import Entry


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


def figure_cells(run: Entry) -> list[str]:
    """Iterations, epochs to close 99.99% of the gap, loss and gap."""
    iterations, cost, loss, gap = map(
        run.metrics.get, ("iterations", "epochs_to_99.99", "final_loss", "final_gap")
    )
    return [
        "-" if iterations is None else amount(iterations),
        "-" if cost is None else amount(cost),
        "-" if loss is None else number(loss, 6),
        "-" if gap is None else number(gap, 2),
    ]
