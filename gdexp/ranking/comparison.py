"""Ranking runs. Only runs on the same dataset and objective are compared.

The best takes the fewest epochs to the finest level of accuracy that any contestant holds.
"""

import json
import math
from dataclasses import dataclass
from functools import cached_property
from statistics import median

from gdexp.grouping import grouped
from gdexp.ranking.labels import label, subject
from gdexp.ranking.record import Run
from gdexp.settings import LEVELS
from gdexp.verdict.levels import USUAL_LEVEL, metric
from gdexp.verdict.status import Status

_SEEDS = ("seed", "optimizer.seed")  # The second is a plug-in's own.


@dataclass(frozen=True, eq=False)
class SeedGroup:
    """Runs that differ only in their seed."""

    runs: list[Run]
    name: str
    by_gap: bool  # whether it is compared by its gap, and not by its loss alone

    def costs(self, level: float) -> list[float]:
        return sorted(run.cost(level) if self.by_gap else math.inf for run in self.runs)

    @cached_property
    def held(self) -> dict[float, float]:
        """The median epochs to each level that it holds, the coarsest first."""
        return {level: cost for level in LEVELS if (cost := median(self.costs(level))) < math.inf}

    def cost(self, level: float) -> float:
        return self.held.get(level, math.inf)

    @cached_property
    def gap(self) -> float:
        return median(run.gap if self.by_gap else run.loss for run in self.runs)

    @cached_property
    def typical(self) -> Run:
        """The run of the median seed."""
        finest = min(self.held, default=USUAL_LEVEL)
        ordered = sorted(self.runs, key=lambda run: (run.cost(finest), run.gap))
        return ordered[(len(ordered) - 1) // 2]

    @cached_property
    def path(self) -> str:
        """Equal for settings that take the same steps, and differ only in where they stop."""
        keys = self.runs[0].config["optimizer"]
        return json.dumps(keys | dict.fromkeys(("tol", "stop", "seed")))

    @property
    def method(self) -> str:
        return str(self.runs[0].flat["optimizer.name"])

    @property
    def lr(self) -> float | None:
        return self.runs[0].metrics.get("lr")


@dataclass(frozen=True, eq=False)
class Method:
    """Seed groups that differ only in η."""

    settings: list[SeedGroup]
    name: str
    best: SeedGroup

    @property
    def edge(self) -> str:
        """`largest` or `smallest` where the best η ends the grid, so a better may lie beyond."""
        given = (s.runs[0].flat.get("optimizer.lr") for s in self.settings)
        typed = [lr for lr in given if isinstance(lr, float)]
        if len(typed) < 2 or math.isinf(self.best.gap):
            return ""
        return {max(typed): "largest", min(typed): "smallest"}.get(self.best.lr or 0, "")


@dataclass(frozen=True, eq=False)
class Comparison:
    """The runs on one dataset and objective."""

    runs: list[Run]
    name: str
    varied: list[str]  # within it
    accuracy: float | None  # the level, if the user has fixed it

    @cached_property
    def has_optimum(self) -> bool:
        """Whether every run has a gap. One may have disproved θ*, or been too short to get it."""
        return all("final_gap" in run.metrics for run in self.runs if run.loss < math.inf)

    @cached_property
    def settings(self) -> list[SeedGroup]:
        keys = [key for key in self.varied if key not in _SEEDS]
        iterative = (run for run in self.runs if not run.is_analytic)
        return [
            SeedGroup(
                runs,
                label(runs[0].config, keys) or runs[0].config["optimizer"]["name"],
                self.has_optimum,
            )
            for runs in grouped(iterative, lambda run: run.setting)
        ]

    @cached_property
    def methods(self) -> list[Method]:
        keys = list(dict.fromkeys(["optimizer.name", *self.varied]))
        keys = [key for key in keys if key not in (*_SEEDS, "optimizer.lr")]
        families = grouped(self.settings, lambda setting: label(setting.runs[0].config, keys))
        return [
            Method(family, label(family[0].runs[0].config, keys), min(family, key=self._rank))
            for family in families
        ]

    @cached_property
    def _outclassed(self) -> set[SeedGroup]:
        """A false stop never beats a converged run, nor uncounted work any other."""
        ends = {s: s.typical.status for s in self.settings}
        false = (Status.STALLED, Status.NO_OPTIMUM) if Status.CONVERGED in ends.values() else ()
        return {s for s in ends if ends[s] in false or s.typical.is_uncounted}

    @cached_property
    def level(self) -> float:
        """The one that decides."""
        held = (level for s in self.settings if s not in self._outclassed for level in s.held)
        return self.accuracy or min(held, default=USUAL_LEVEL)

    @cached_property
    def _least_loss(self) -> float:
        return min((s.gap for s in self.settings if s not in self._outclassed), default=0.0)

    def _rank(self, setting: SeedGroup, level: float | None = None) -> tuple[float, ...]:
        """Among equal costs, a setting that converged and then stopped soonest comes first."""
        reached = [held for held in setting.held if held >= (level or self.level)]
        finest, cost = (min(reached), setting.cost(min(reached))) if reached else (1, setting.gap)
        if not self.has_optimum and setting.typical.status == Status.CONVERGED:
            # Runs that have found equally low minima differ only in their work.
            cost = self._least_loss if setting.typical.least_loss <= self._least_loss else cost
        unconverged = sum(run.status != Status.CONVERGED for run in setting.runs)
        epochs = median(run.metrics["epochs"] for run in setting.runs)
        return (
            setting.gap == math.inf,
            setting in self._outclassed,
            finest,
            cost,
            unconverged,
            epochs,
        )

    def ranking(self, level: float | None = None) -> list[SeedGroup]:
        """The settings that did not diverge, best first."""
        finite = (setting for setting in self.settings if setting.gap < math.inf)
        return sorted(finite, key=lambda setting: self._rank(setting, level))

    @cached_property
    def best(self) -> Run | None:
        return next((setting.typical for setting in self.ranking()), None)

    @property
    def reference(self) -> Run | None:
        return next((run for run in self.runs if run.is_analytic), None)

    @cached_property
    def usable(self) -> Run | None:
        """The run whose θ to show and to predict with: the best if it is fit, else the nearest."""
        if self.best and self.best.is_fit_to_use:
            return self.best
        nearest = min(self.runs, key=lambda run: (not run.is_fit_to_use, run.gap))
        return nearest if nearest.gap < math.inf else None

    @property
    def cost_metric(self) -> str:
        return metric(self.level)


def comparisons(results: list[Run], varied: list[str], accuracy: float | None) -> list[Comparison]:
    outer = [key for key in varied if key.startswith(("dataset.", "objective."))]
    inner = [key for key in varied if key not in outer]
    problems = grouped(results, lambda run: run.problem)
    return [
        Comparison(runs, label(runs[0].config, outer) or subject(runs[0].config), inner, accuracy)
        for runs in problems
    ]
