"""Ranking runs. Only runs on the same dataset and objective are compared."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from statistics import median
from typing import TypeVar

from gdexp.verdict.labels import label, subject
from gdexp.verdict.record import Run

Item = TypeVar("Item")
COST = "epochs_to_99.99"
_SEEDS = ("seed", "optimizer.seed")  # The second is a plug-in's own.


def grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def is_analytic(entry: Run) -> bool:
    return str(entry.config["optimizer"]["_target_"]).endswith(".Analytic")


def final_gap(entry: Run) -> float:
    """Without an optimum, the loss ranks runs as the gap would."""
    if entry.status == "diverged":
        return math.inf
    return entry.metrics.get("final_gap", entry.metrics["final_loss"])


@dataclass(frozen=True)
class SeedGroup:
    """Runs that differ only in their seed."""

    runs: list[Run]
    name: str

    def costs(self, metric: str = COST) -> list[float]:
        return sorted(run.metrics.get(metric, math.inf) for run in self.runs)

    @cached_property
    def cost(self) -> float:
        return median(self.costs())

    @cached_property
    def gap(self) -> float:
        return median(map(final_gap, self.runs))

    @cached_property
    def rank(self) -> tuple[float, ...]:
        """Among equal costs, a setting that converged and then stopped soonest comes first."""
        if math.isinf(self.cost):
            return math.inf, self.gap
        unconverged = sum(run.status != "converged" for run in self.runs)
        return self.cost, unconverged, median(run.metrics["epochs"] for run in self.runs)

    @property
    def typical(self) -> Run:
        """The run of the median seed."""
        ordered = sorted(
            self.runs, key=lambda run: (run.metrics.get(COST, math.inf), final_gap(run))
        )
        return ordered[(len(ordered) - 1) // 2]

    @property
    def lr(self) -> float | None:
        return self.runs[0].metrics.get("lr")


@dataclass(frozen=True)
class Method:
    """Settings that differ only in η."""

    settings: list[SeedGroup]
    name: str

    @cached_property
    def best(self) -> SeedGroup:
        return min(self.settings, key=lambda setting: setting.rank)

    @property
    def edge(self) -> str:
        """`largest` or `smallest` where the best η ends the grid, so a better may lie beyond."""
        typed = [
            s.lr
            for s in self.settings
            if s.lr and isinstance(s.runs[0].flat.get("optimizer.lr"), float)
        ]
        if len(typed) < 2 or math.isinf(self.best.gap):
            return ""
        return {max(typed): "largest", min(typed): "smallest"}.get(self.best.lr or 0.0, "")


@dataclass(frozen=True)
class Comparison:
    """The runs on one dataset and objective."""

    runs: list[Run]
    name: str
    varied: list[str]  # within it

    @cached_property
    def settings(self) -> list[SeedGroup]:
        keys = [key for key in self.varied if key not in _SEEDS]
        iterative = (run for run in self.runs if not is_analytic(run))
        return [
            SeedGroup(runs, label(runs[0].config, keys) or runs[0].config["optimizer"]["name"])
            for runs in grouped(
                iterative, lambda run: json.dumps(run.config["optimizer"] | {"seed": 0})
            )
        ]

    @cached_property
    def methods(self) -> list[Method]:
        keys = list(dict.fromkeys(["optimizer.name", *self.varied]))
        keys = [key for key in keys if key not in (*_SEEDS, "optimizer.lr")]
        families = grouped(self.settings, lambda setting: label(setting.runs[0].config, keys))
        return [Method(family, label(family[0].runs[0].config, keys)) for family in families]

    @cached_property
    def ranking(self) -> list[SeedGroup]:
        """The settings that did not diverge and whose work was counted, best first."""
        fit = [s for s in self.settings if s.gap < math.inf]
        counted = [
            s for s in fit if s.typical.metrics["epochs"] or not s.typical.metrics["iterations"]
        ]
        return sorted(counted or fit, key=lambda s: s.rank)

    @cached_property
    def best(self) -> Run | None:
        return self.ranking[0].typical if self.ranking else None

    @property
    def reference(self) -> Run | None:
        return next(filter(is_analytic, self.runs), None)


def comparisons(results: list[Run], varied: list[str]) -> list[Comparison]:
    outer = [key for key in varied if key.startswith(("dataset.", "objective."))]
    inner = [key for key in varied if key not in outer]
    problems = grouped(
        results, lambda run: json.dumps([run.config.get("dataset"), run.config["objective"]])
    )
    return [
        Comparison(runs, label(runs[0].config, outer) or subject(runs[0].config), inner)
        for runs in problems
    ]
