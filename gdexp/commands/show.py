"""Printing one stored run: its verdict, its config, its θ and the command that repeats it."""

from pathlib import Path
from typing import Any

from gdexp.config.overrides import literal
from gdexp.ranking.record import Run
from gdexp.settings import LEVELS
from gdexp.store.files import FORMAT, THETA, named_thetas, read_config, read_theta
from gdexp.store.location import Location, run_prefix
from gdexp.store.store import Store
from gdexp.text import command_line, count, listing, number, power
from gdexp.verdict.levels import metric
from gdexp.views.terminal.page import WIDTH, Page, packed, program

_MOST_ENTRIES = 20  # More of θ would push the verdict off the screen.


def show(named: str, uri: str | None) -> int:
    store = Store(Location.around(Path.cwd(), uri))
    stored = store.by_prefix(run_prefix(named))
    artifacts = store.artifacts(stored.run_id)
    model = read_theta(artifacts)
    run = Run(read_config(artifacts), stored.tags.get("mlflow.runName", ""))
    run.take(stored)

    page = Page()
    page.paragraph(f"{run.run_id}  {run.name}", "bold")
    _verdict(page, run)
    page.line()
    _config(page, run)
    page.line()
    _theta(page, model)
    page.line()
    _command(page, run, model["format"] < FORMAT)
    page.show()
    return 0


def _verdict(page: Page, run: Run) -> None:
    page.paragraph(f"{run.status}: {run.reason}")
    metrics = run.metrics
    facts = [count(metrics["iterations"], "iteration"), count(metrics["epochs"], "epoch")]
    labels = {"lr": "η", "lr_limit": "stable for η below", "final_loss": "loss", "final_gap": "gap"}
    labels |= {f"tuned_{key}": key for key in run.tuned_values}
    facts += [f"{label} {number(metrics[key])}" for key, label in labels.items() if key in metrics]
    page.paragraph(", ".join(facts) + ".")
    if held := [level for level in LEVELS if metric(level) in metrics]:
        level, epochs = power(min(held)), run.cost(min(held))
        page.paragraph(f"The gap stayed below {level} of its start after {count(epochs, 'epoch')}.")
    for notice in run.notices:
        page.paragraph(notice)


def _config(page: Page, run: Run) -> None:
    """Each group with its keys, as they would be typed."""
    page.line(literal("seed", run.config["seed"]), "bold")
    for group, keys in run.config.items():
        if not isinstance(keys, dict):
            continue
        page.line(f"{group}={keys['name']}" if "name" in keys else group, "bold")
        words = [_setting(key, value) for key, value in keys.items() if key != "name"]
        for line in packed(words, WIDTH - 2, "  ").splitlines():
            page.line(f"  {line}")


def _setting(key: str, value: Any) -> str:
    if isinstance(value, list):
        return f"{key}=[{listing(value)}]"
    if isinstance(value, float):
        return f"{key}={number(value, 15)}"
    return f"{key}={value}" if isinstance(value, str) else literal(key, value)


def _theta(page: Page, model: dict[str, Any]) -> None:
    """θ beside θ*. Of a long θ, only the entries that are largest in size."""
    entries = named_thetas(model)
    if len(entries) > _MOST_ENTRIES:
        page.paragraph(
            f"The {_MOST_ENTRIES} largest in size of θ's {len(entries):,} entries. "
            f"The run's {THETA} has them all."
        )
        entries = sorted(entries, key=lambda entry: -abs(entry[1]))[:_MOST_ENTRIES]
    heading = ["name", "θ", "θ*"] if model["optimum"] else ["name", "θ"]
    rows = [
        [name, *(number(value, 6) for value in values if value is not None)]
        for name, *values in entries
    ]
    page.table([heading, *rows], len(heading) - 1)


def _command(page: Page, run: Run, is_older: bool) -> None:
    """The command is never wrapped, so that it can be pasted."""
    if is_older:
        page.paragraph(
            "An older release made this run, and some defaults have changed since. "
            f"gdexp reproduce {run.run_id[:8]} uses its exact config."
        )
    page.line("To repeat it:", "bold")
    directory = Path(run.tags.get("gdexp.directory", Path.cwd()))
    if directory != Path.cwd() and directory.is_dir():  # Its data and plug-ins are found there.
        page.line(f"  {command_line(['cd', str(directory)])}")
    page.line(f"  {program()}{run.tags['gdexp.command'].removeprefix('gdexp')}")
