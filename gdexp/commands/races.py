"""One level for all the tuned methods on a problem, where `report.accuracy` names none.

It is the finest level that some contestant holds, which only running them can show. So they are
first tuned for the finest level of all, and a run that does not hold it waits outside the store.
If no contestant holds it, those runs are dropped, and the methods are tuned again for the level
that the best of them did hold. Either way the level is in the config of each recorded run.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from gdexp.config.resolve import PlannedRun
from gdexp.config.run import is_tuned
from gdexp.grouping import grouped
from gdexp.ranking.record import Run, Stored
from gdexp.runner.recording import Task
from gdexp.settings import LEVELS
from gdexp.store.files import read_result, remove_result
from gdexp.store.sweeps import Sweep

FINEST, *COARSER = sorted(LEVELS)
# A run at a coarser level keeps what the first search found, so that a repeat need not search.
_FINEST_HELD = "gdexp.finest_level"
Batches = Iterable[list[tuple[Task, Path]]]


def at_level(run: PlannedRun, level: float) -> PlannedRun:
    config = run.config | {"report": {"accuracy": level}}
    return replace(run, config=config, words=(*run.words, f"report.accuracy={level}"))


class Races:
    """The runs of a sweep, by their place in it, and the level for which each is tuned."""

    def __init__(self, runs: list[PlannedRun], sweep: Sweep) -> None:
        self.runs, self._planned, self._sweep = list(runs), runs, sweep
        entries = sweep.entries
        stepping = [place for place, entry in enumerate(entries) if not entry.is_analytic]
        is_open = not sweep.accuracy and any(is_tuned(run.config) for run in runs)
        problems = grouped(stepping, lambda place: entries[place].problem) if is_open else []
        self._races = [race for race in problems if len({entries[i].setting for i in race}) > 1]
        self.tuned = [i for race in self._races for i in race if is_tuned(runs[i].config)]
        self._aim(self.tuned, FINEST)
        self._places = {id(entries[place]): place for place in self.tuned}
        self._finest_held: dict[int, float] = {}  # 1 where no level is held
        self._waiting: dict[int, Path] = {}

    def _aim(self, places: list[int], level: float) -> None:
        for place in places:
            self.runs[place] = run = at_level(self._planned[place], level)
            self._sweep.entries[place] = Run(run.config, self._sweep.entries[place].name)

    def coarser(self) -> Iterator[tuple[int, PlannedRun]]:
        """Each tuned run as it would be at each coarser level."""
        return ((i, at_level(self._planned[i], level)) for i in self.tuned for level in COARSER)

    def recall(self, place: int, stored: Stored) -> None:
        if _FINEST_HELD in stored.tags:
            self._finest_held[place] = float(stored.tags[_FINEST_HELD])

    def is_recalled(self, task: Task) -> bool:
        return self._places.get(id(task.entry)) in self._finest_held

    def tags(self, place: int) -> dict[str, str]:
        return {_FINEST_HELD: str(self._finest_held[place])} if place in self._finest_held else {}

    def final(self, batches: Batches) -> Batches:
        """The results that stand whatever the others show. The rest stay in their folders."""
        for batch in batches:
            yield [(task, folder) for task, folder in batch if self._stands(task, folder)]

    def _stands(self, task: Task, folder: Path) -> bool:
        if (place := self._places.get(id(task.entry))) is None:
            return True
        metrics = read_result(folder)[0].get("metrics")
        if not metrics or "tune_accuracy" in metrics:
            return True
        self._finest_held[place], self._waiting[place] = _held(metrics), folder
        return False

    def settle(self) -> list[int]:
        """Give each race its level, and return the places of the runs that are still to record."""
        entries = self._sweep.entries
        for race in self._races:
            tuned = [place for place in race if is_tuned(self.runs[place].config)]
            self._finest_held |= {i: _held(entries[i].metrics) for i in tuned if entries[i].metrics}
            tuned = [place for place in tuned if place in self._finest_held]
            others = [entries[i] for i in race if not is_tuned(self.runs[i].config)]
            ranked = replace(self._sweep, entries=others).comparisons
            levels = [c.level for c in ranked if any(c.level in s.held for s in c.settings)]
            level = min([*levels, *(self._finest_held[place] for place in tuned)], default=1)
            if level in COARSER:
                self._aim(tuned, level)
                for place in self._waiting.keys() & tuned:
                    remove_result(self._waiting[place])
        return [place for place in self.tuned if entries[place].status == "pending"]


def _held(metrics: dict[str, float]) -> float:
    return metrics.get("tune_accuracy") or metrics.get("tune_finest_level", 1)
