"""The figures of a sweep, from its stored files. The page and print draw the same ones."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from gdexp.ranking.comparison import Comparison
from gdexp.ranking.record import Run
from gdexp.store.curves import most_points, thinned
from gdexp.store.files import TRIALS, read_curve, read_theta
from gdexp.store.sweeps import Sweep
from gdexp.views.figures import costs
from gdexp.views.figures.curves import Series, descent
from gdexp.views.figures.geometry import Scene
from gdexp.views.figures.growth import growth_figures, laws
from gdexp.views.figures.looks import looks, method_colors
from gdexp.views.figures.models import loss_figures
from gdexp.views.figures.plot import Figure

MOST_PROBLEMS = 12
_ACROSS = {"passes": "epoch", "seconds": "seconds"}
_SMOOTH_POINTS = 40  # A curve with no more shows its corners.
_MOST_REDONE = 200  # runs of one problem
MOST_SECONDS_REDONE = 30  # of those runs' own time, so that a report of long runs stays quick


def drawn_problems(sweep: Sweep) -> list[Comparison]:
    """Of a choice among models, only the winner's descent is of interest."""
    winners = [choice.ranking[0].comparisons[0] for choice in sweep.choices]
    return winners or sweep.comparisons


def is_quick(runs: list[Run]) -> bool:
    """Whether a report may carry these runs out again."""
    seconds = sum(run.metrics["solve_seconds"] for run in runs)
    return len(runs) <= _MOST_REDONE and seconds <= MOST_SECONDS_REDONE


class Figures:
    """Those of one problem."""

    def __init__(self, sweep: Sweep, comparison: Comparison) -> None:
        self.comparison, self.colors = comparison, method_colors(sweep)
        self.looks = looks(comparison, self.colors)
        self._artifacts = sweep.artifacts
        self._redone: dict[str, dict[str, Any]] = {}

    def curve(self, run: Run) -> dict[str, Any]:
        """Older formats stored far more points than a figure needs."""
        return self._redone.get(run.run_id) or thinned(read_curve(self._artifacts(run.run_id)))

    @cached_property
    def coarse(self) -> list[Run]:
        """The runs of which only a few points were stored, so as not to give rows away."""
        return [
            run
            for look in self.looks
            for run in look.setting.runs
            if most_points(run)
            and len(self.curve(run)["step"]) <= min(_SMOOTH_POINTS, run.metrics["iterations"])
        ]

    def redo(self, runs: Iterable[Run], scene: Scene) -> None:
        """Take these runs' curves from the data again, if that is quick."""
        runs = [run for run in runs if run.run_id not in self._redone]
        if not is_quick(runs):
            return
        for run in runs:
            if curve := scene.redo(run, read_theta(self._artifacts(run.run_id))["theta"]):
                stored = self.curve(run)
                if "seconds" in stored:  # The recorded times stand.
                    curve["seconds"] = np.interp(curve["step"], stored["step"], stored["seconds"])
                self._redone[run.run_id] = curve

    def descent(self, across: str | None = None) -> Figure | None:
        series = [
            Series(
                *look[1:],
                [run.status for run in (look.setting.typical, *look.setting.runs)],
                list(map(self.curve, look.setting.runs)),
                look.setting.typical.metrics.get("predicted_floor"),
            )
            for look in self.looks
        ]
        return descent(series, across)

    def rates(self) -> Figure | None:
        return costs.rates(self.comparison, self.colors)

    def trials(self) -> Figure | None:
        tuned = (look for look in self.looks if "tune_epochs" in look.setting.typical.metrics)
        folders = ((look, self._artifacts(look.setting.typical.run_id)) for look in tuned)
        return costs.trials([(look, read_curve(folder, TRIALS)) for look, folder in folders])


def for_print(sweep: Sweep) -> dict[str, Figure]:
    """By the names of their files. With several problems, each name starts with its number."""
    groups: list[dict[str, Figure | None]] = []
    for comparison in drawn_problems(sweep)[:MOST_PROBLEMS]:
        figures = Figures(sweep, comparison)
        groups.append({f"gap_{name}": figures.descent(key) for name, key in _ACROSS.items()})
        groups[-1] |= {"cost_of_lr": figures.rates() or figures.trials()}
    for group, choice in zip(groups, sweep.choices, strict=False):
        group |= loss_figures(choice)
    found = {
        f"{index}_{name}" if groups[1:] else name: figure
        for index, group in enumerate(groups, 1)
        for name, figure in group.items()
        if figure
    }
    if growth := laws(sweep):
        names = (f"growth_{key.partition('.')[2]}" for key in growth.axes)
        found |= dict(zip(names, growth_figures(growth), strict=True))
    return found
