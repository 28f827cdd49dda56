"""Ranking runs. Only runs on the same dataset and objective are compared.

The best has the least median cost to the finest level of accuracy that any contestant holds. It is
the winner only if `wins.py` finds enough evidence.
"""

import json
import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from statistics import median

from gdexp.grouping import grouped
from gdexp.ranking.labels import PROBLEM_GROUPS, label, subject
from gdexp.ranking.record import Run
from gdexp.ranking.wins import LEAST_LEAD, Costs, beats
from gdexp.settings import LEVELS
from gdexp.verdict.levels import USUAL_LEVEL, metric
from gdexp.verdict.status import Status

_SEEDS = ("seed", "optimizer.seed")  # The second is a plug-in's own.


@dataclass(frozen=True, eq=False)
class SeedGroup:
    """Runs that differ only in their seed."""

    runs: list[Run]
    failed: list[Run]  # Those that ended in an error count as never getting there.
    name: str
    by_gap: bool  # whether it is compared by its gap, and not by its loss alone
    unit: str  # of its costs: epochs or seconds

    @cached_property
    def tried(self) -> list[Run]:
        """All its runs, in the order of their seeds."""
        return sorted(self.runs + self.failed, key=lambda run: run.seeds)

    def by_seed(self, level: float) -> list[float]:
        return [run.cost(level, self.unit) if self.by_gap else math.inf for run in self.tried]

    @cached_property
    def held(self) -> dict[float, float]:
        """The median cost of each level that it holds, the coarsest first."""
        costs = {level: median(self.by_seed(level)) for level in LEVELS}
        return {level: cost for level, cost in costs.items() if cost < math.inf}

    @cached_property
    def is_random(self) -> bool:
        """Whether repeating it on another seed would change its costs. A time always changes."""
        ends = {(run.metrics["epochs"], run.loss) for run in self.runs}
        varies = len(ends) > 1 or bool(self.failed)
        return self.unit == "seconds" or varies or any(run.is_random for run in self.runs)

    def is_far_from(self, level: float) -> bool:
        """Whether every seed missed the next coarser level too, and not for an unlucky start."""
        coarser = [other for other in LEVELS if other > level]
        return all(
            run.status == Status.DIVERGED
            or (coarser and run.cost(min(coarser), self.unit) == math.inf and self.by_gap)
            for run in self.runs
        ) and not any(run.status == Status.LOCAL_MINIMUM for run in self.runs)

    def cost(self, level: float) -> float:
        return self.held.get(level, math.inf)

    @cached_property
    def gap(self) -> float:
        return median(run.gap if self.by_gap else run.loss for run in self.runs)

    @cached_property
    def typical(self) -> Run:
        """The run of the median seed."""
        finest = min(self.held, default=USUAL_LEVEL)
        ordered = sorted(self.runs, key=lambda run: (run.cost(finest, self.unit), run.gap))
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
    failed: list[Run]
    name: str
    varied: list[str]  # within it
    accuracy: float | None  # the level, if the user has fixed it
    unit: str  # of the costs: epochs or seconds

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
                [run for run in self.failed if run.setting == runs[0].setting],
                label(runs[0].config, keys) or runs[0].config["optimizer"]["name"],
                self.has_optimum,
                self.unit,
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
    def outclassed(self) -> set[SeedGroup]:
        """A false stop never beats a converged run, nor uncounted work any other.

        Once the user has said which accuracy counts, it does not matter how a run ends after that.
        """
        ends = {s: s.typical.status for s in self.settings}
        end_counts = Status.CONVERGED in ends.values() and not (self.accuracy and self.has_optimum)
        false = (Status.STALLED, Status.NO_OPTIMUM) if end_counts else ()
        return {s for s in ends if ends[s] in false or self.is_unmeasured(s)}

    def is_unmeasured(self, setting: SeedGroup) -> bool:
        return self.unit == "epochs" and setting.typical.is_uncounted

    @cached_property
    def level(self) -> float:
        """The one that decides. Where methods were tuned for one level, it is theirs."""
        for run in self.runs:
            if "tune_accuracy" in run.metrics and ("report" in run.config or not self.settings[1:]):
                return self.accuracy or run.metrics["tune_accuracy"]
        held = (level for s in self.settings if s not in self.outclassed for level in s.held)
        return self.accuracy or min(held, default=USUAL_LEVEL)

    @cached_property
    def _least_loss(self) -> float:
        return min((s.gap for s in self.settings if s not in self.outclassed), default=0.0)

    def _rank(self, setting: SeedGroup, level: float | None = None) -> tuple[float, ...]:
        """Among equal costs, a setting that converged and then stopped soonest comes first."""
        reached = [held for held in setting.held if held >= (level or self.level)]
        finest, cost = (min(reached), setting.cost(min(reached))) if reached else (1, setting.gap)
        if not self.has_optimum and setting.typical.has_converged_to(self._least_loss):
            cost = self._least_loss  # Runs in equally low minima differ only in their work.
        unconverged = sum(run.status != Status.CONVERGED for run in setting.runs)
        total = median(run.total(self.unit) for run in setting.runs)
        return (
            setting.gap == math.inf,
            setting in self.outclassed,
            finest,
            cost,
            unconverged,
            total,
        )

    def ranking(self, level: float | None = None) -> list[SeedGroup]:
        """The settings that did not diverge, best first."""
        finite = (setting for setting in self.settings if setting.gap < math.inf)
        return sorted(finite, key=lambda setting: self._rank(setting, level))

    @cached_property
    def in_order(self) -> list[SeedGroup]:
        """All settings, best first."""
        return sorted(self.settings, key=self._rank)

    @cached_property
    def standings(self) -> list[Method]:
        """The methods, best first. Every table of a race has this order."""
        return sorted(self.methods, key=lambda method: self._rank(method.best))

    def cost(self, run: Run, level: float | None = None) -> float:
        """Without an optimum, the cost is that of a whole run that ends in the lowest minimum."""
        if self.has_optimum:
            return run.cost(level or self.level, self.unit)
        return run.total(self.unit) if run.has_converged_to(self._least_loss) else math.inf

    def costs(self, setting: SeedGroup, level: float | None = None) -> Costs:
        level = level or self.level
        by_seed = [self.cost(run, level) for run in setting.tried]
        at_least = min(*by_seed, *(run.total(self.unit) for run in setting.runs))
        return Costs(by_seed, setting.is_random, at_least, setting.is_far_from(level))

    def rivals(self, setting: SeedGroup) -> list[SeedGroup]:
        """What a setting has to beat, best first: the other methods, or else its own other η.

        Those that take its own steps and only stop elsewhere count only where there is no other.
        """
        others = [s for s in self.in_order if s is not setting and not self.is_unmeasured(s)]
        bests = {method.best for method in self.methods if setting not in method.settings}
        apart = [other for other in others if other.path != setting.path]
        return [other for other in apart if other in bests] or apart or others

    def beats(self, setting: SeedGroup, other: SeedGroup, level: float | None = None) -> bool:
        if other in self.outclassed and setting not in self.outclassed:
            return True
        return beats(self.costs(setting, level), self.costs(other, level), LEAST_LEAD[self.unit])

    @cached_property
    def unbeaten(self) -> list[SeedGroup]:
        """The best setting and the rivals that it has not beaten, if it holds the level at all."""
        best = next(iter(self.ranking()), None)
        if not best or self.costs(best).median == math.inf:
            return []
        return [best, *(rival for rival in self.rivals(best) if not self.beats(best, rival))]

    @cached_property
    def leaders(self) -> list[SeedGroup]:
        """The unbeaten settings that hold the level on some seed. Tables mark these."""
        return [setting for setting in self.unbeaten if self.costs(setting).reached]

    @property
    def is_undecided(self) -> bool:
        return len(self.unbeaten) > 1

    @property
    def winner(self) -> SeedGroup | None:
        return self.unbeaten[0] if len(self.unbeaten) == 1 else None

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
        return metric(self.level, self.unit)


def comparisons(
    entries: list[Run], varied: list[str], accuracy: float | None, unit: str = "epochs"
) -> list[Comparison]:
    """A comparison for each problem on which some run was carried out."""
    outer = [key for key in varied if key.startswith(PROBLEM_GROUPS)]
    inner = [key for key in varied if key not in outer]
    found, names = [], Counter[str]()
    for tried in grouped(entries, lambda run: run.problem):
        if runs := [run for run in tried if run.metrics]:
            names[name := label(runs[0].config, outer) or subject(runs[0].config)] += 1
            name += f" ({names[name]})" if names[name] > 1 else ""
            failed = [run for run in tried if run.has_failed]
            found.append(Comparison(runs, failed, name, inner, accuracy, unit))
    return found
