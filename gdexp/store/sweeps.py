"""A sweep: the runs that it asked for, and its manifest."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from gdexp.config.style import Style
from gdexp.ranking.choice import Choice, choices
from gdexp.ranking.comparison import Comparison, comparisons
from gdexp.ranking.labels import run_name
from gdexp.ranking.overall import Record, records
from gdexp.ranking.record import Run
from gdexp.store.files import FORMAT, write_json
from gdexp.store.location import ELSEWHERE, LATEST, Location
from gdexp.store.provenance import digest
from gdexp.store.replacing import drafting, write_whole
from gdexp.text import listing, number, without_secrets
from gdexp.verdict.status import Status

_KEY_DIGITS = 12  # Two of a million sweeps then share a key once in 500 stores.
MANIFEST, EXPORTED_RUNS = "sweep.json", "runs"
COLOR_TAG = "mlflow.runColor"  # a run's colour in MLflow's UI
# These fields of a sweep stand in its manifest.
FACTS = "experiment", "command", "varied", "fresh", "point", "accuracy", "cost", "given", "date"


@dataclass
class Sweep:
    folder: Path
    location: Location
    experiment: str
    command: str
    varied: list[str]
    entries: list[Run]
    fresh: bool  # whether it ruled out reuse, as a measurement of time must
    point: list[float] | None  # new features for the report to predict
    accuracy: float | None  # the level by which to rank
    artifacts: Callable[[str], Path]  # the folder of a run's files, by its id
    cost: str  # by which to rank: epochs or seconds
    given: list[str]  # the keys that the command line or a study set
    date: str = field(default_factory=lambda: datetime.now().isoformat())
    style: Style = field(default_factory=Style)
    unlabelled: "Sweep | None" = None  # what this one was made from, if `labelled` made it

    def labelled(self) -> "Sweep":
        """The sweep as figures and tables show it, with each method called by its label."""

        def renamed(run: Run) -> Run:
            if not (label := self.style.labels.get(run.config["optimizer"]["name"])):
                return run
            config = run.config | {"optimizer": run.config["optimizer"] | {"name": label}}
            return replace(run, config=config, name=run_name(config, self.varied))

        if not self.style.labels:
            return self
        return replace(self, entries=list(map(renamed, self.entries)), unlabelled=self)

    @property
    def results(self) -> list[Run]:
        """The runs that were carried out, whatever their status."""
        return [entry for entry in self.entries if entry.metrics]

    @property
    def key(self) -> str:
        """Equal for sweeps that have the same runs, so that a repeat adds no tag to them."""
        return digest(*sorted(run.run_id for run in self.results))[:_KEY_DIGITS]

    @property
    def membership(self) -> dict[str, str]:
        """The tag that its runs have, and no others. A run can belong to many sweeps."""
        return {f"gdexp.sweep.{self.key}": "true"}

    @property
    def filter(self) -> str:
        """What finds its runs in MLflow. A filter could not list thousands of ids."""
        [(tag, value)] = self.membership.items()
        return f"tags.`{tag}` = '{value}'"

    @property
    def places(self) -> list[Path]:
        """The folders in which its data and its plug-ins may be."""
        return [self.location.root, self.folder.parent, self.folder]

    @cached_property
    def comparisons(self) -> list[Comparison]:
        """The runs, grouped by problem. This is cached, so ask only once they have ended."""
        return comparisons(self.entries, self.varied, self.accuracy, self.cost)

    @cached_property
    def choices(self) -> list[Choice]:
        return choices(self.comparisons, self.varied)

    @cached_property
    def records(self) -> list[Record]:
        """How each method did across the problems. A choice among models has other concerns."""
        return [] if self.choices else records(self.comparisons)

    @property
    def bests(self) -> list[Run]:
        """The best run of each choice among models, or else of each problem."""
        return [choice.best for choice in self.choices] or [
            comparison.best for comparison in self.comparisons if comparison.best
        ]

    @property
    def best_result(self) -> str:
        if len(self.choices) == 1:
            winner = self.choices[0].winner
            return f"{winner.name}, held-out loss {number(winner.loss, 6)}"
        if len(runs := self.bests or [run for run in self.results if run.is_analytic]) == 1:
            loss = number(runs[0].metrics["final_loss"], 6)
            return f"{runs[0].name} ({runs[0].status}), loss {loss}"
        return listing((run.name for run in runs), 3) or "none"

    def manifest(self) -> dict[str, Any]:
        runs = [
            {"config": e.config, "name": e.name, "run_id": e.run_id, "reused": e.reused}
            | ({"failure": e.reason} if e.reason and not e.metrics else {})
            | ({"skipped": True} if e.status == Status.SKIPPED else {})
            for e in self.entries
        ]
        facts = {name: getattr(self, name) for name in FACTS}
        facts |= {"style": self.style.chosen} if self.style.chosen else {}
        return {"format": FORMAT, **facts, "best": self.best_result, "runs": runs}

    def save(self) -> None:
        named, outputs = self.location.named, self.location.outputs
        store = {
            "root": _relative(self.location.root, self.folder),
            "uri": named and without_secrets(named),
        }
        tag = self.membership.items()
        if all(tag <= run.tags.items() for run in self.results):  # It was not cut short.
            store["filter"] = self.filter
        with drafting(self.folder) as draft:
            write_json(draft / MANIFEST, self.manifest() | store)
        if any(entry.run_id for entry in self.entries):
            outputs.mkdir(exist_ok=True)
            place = _relative(self.folder, outputs)
            write_whole(outputs / LATEST, place.encode())
            if "/" in place or "\\" in place or place == "..":
                with (outputs / ELSEWHERE).open("a", encoding="utf-8") as file:
                    file.write(f"{place}\n")


def _relative(path: Path, start: Path) -> str:
    """A relative path, so that the project can move. Between Windows drives there is none."""
    if path.anchor != start.anchor:
        return str(path)
    return Path(os.path.relpath(path.resolve(), start.resolve())).as_posix()
