"""The figures of a sweep, from its stored files. The report and the export draw the same ones."""

from collections.abc import Iterable
from dataclasses import replace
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
from gdexp.views.figures.growth import growth_figures, laws
from gdexp.views.figures.looks import looks, method_colors
from gdexp.views.figures.models import loss_figures
from gdexp.views.figures.plot import Figure
from gdexp.views.figures.profile import profile
from gdexp.views.figures.scene import Scene
from gdexp.views.summary.fairness import handicaps

MOST_PROBLEMS = 12  # Each has half a dozen figures, and a page with more is slow to open.
_X_COLUMNS = {"passes": "epoch", "seconds": "seconds"}  # by the ending of a printed figure's name
_SMOOTH_POINTS = 40  # A curve with no more points than this shows its corners.
# To stay quick, a report repeats at most so many runs of one problem, and only if together they
# took no longer than this.
_MOST_REPEATED_RUNS = 200
MOST_REPEATED_SECONDS = 30


def drawn_problems(sweep: Sweep) -> list[Comparison]:
    """The problems whose descents are drawn. In a choice among models, that is the winner's."""
    winners = [choice.winner.comparisons[0] for choice in sweep.choices]
    return winners or sweep.comparisons


def is_quick_to_repeat(runs: list[Run]) -> bool:
    """Whether a report may carry these runs out again."""
    seconds = sum(run.metrics["solve_seconds"] for run in runs)
    return len(runs) <= _MOST_REPEATED_RUNS and seconds <= MOST_REPEATED_SECONDS


class Figures:
    """The figures of one problem of a sweep."""

    def __init__(self, sweep: Sweep, comparison: Comparison) -> None:
        self.comparison, self.colors = comparison, method_colors(sweep)
        self.looks = looks(comparison, self.colors)
        self._artifacts = sweep.artifacts
        self._repeated: dict[str, dict[str, Any]] = {}

    def curve(self, run: Run) -> dict[str, Any]:
        """The run's curve, thinned because older formats stored more points than a figure needs."""
        return self._repeated.get(run.run_id) or thinned(read_curve(self._artifacts(run.run_id)))

    @cached_property
    def coarse(self) -> list[Run]:
        """The runs with few stored points, since more would have given the user's rows away."""
        return [
            run
            for look in self.looks
            for run in look.setting.runs
            if (most := most_points(run))
            and not (run.is_uncounted and most > _SMOOTH_POINTS)  # Only that limit thins these.
            and len(self.curve(run)["step"]) <= min(_SMOOTH_POINTS, run.metrics["iterations"])
        ]

    def repeat(self, runs: Iterable[Run], scene: Scene) -> None:
        """Carry these runs out again to get their whole curves, unless that would take long."""
        runs = [run for run in runs if run.run_id not in self._repeated]
        if not is_quick_to_repeat(runs):
            return
        for run in runs:
            if curve := scene.repeat(run, read_theta(self._artifacts(run.run_id))["theta"]):
                stored = self.curve(run)
                if "seconds" in stored:  # The figure shows the recorded times, not the new ones.
                    curve["seconds"] = np.interp(curve["step"], stored["step"], stored["seconds"])
                self._repeated[run.run_id] = curve

    def descent(self, x_column: str | None = None) -> Figure | None:
        series = [
            Series(
                *look[1:],
                [run.status for run in (look.setting.typical, *look.setting.runs)],
                list(map(self.curve, look.setting.runs)),
                look.setting.typical.metrics.get("predicted_floor"),
            )
            for look in self.looks
        ]
        drawn = descent(series, x_column)
        if drawn and x_column == "seconds":
            caveats = handicaps([run for look in self.looks for run in look.setting.runs])
            return replace(drawn, caption=" ".join([drawn.caption, *caveats]))
        return drawn

    def rates(self) -> Figure | None:
        return costs.rates(self.comparison, self.colors)

    def trials(self) -> Figure | None:
        tuned = (look for look in self.looks if "tune_epochs" in look.setting.typical.metrics)
        folders = ((look, self._artifacts(look.setting.typical.run_id)) for look in tuned)
        searches = [(look, read_curve(folder, TRIALS)) for look, folder in folders]
        return costs.trials(searches, self.comparison.level)


def for_print(sweep: Sweep) -> dict[str, Figure]:
    """The figures by their files' names, which start with the problem's number among several."""
    groups: list[dict[str, Figure | None]] = []
    for comparison in drawn_problems(sweep)[:MOST_PROBLEMS]:
        figures = Figures(sweep, comparison)
        groups.append({f"gap_{name}": figures.descent(key) for name, key in _X_COLUMNS.items()})
        groups[-1] |= {"cost_of_lr": figures.rates() or figures.trials()}
    for group, choice in zip(groups, sweep.choices, strict=False):
        group |= loss_figures(choice)
    found = {
        f"{index}_{name}" if groups[1:] else name: figure
        for index, group in enumerate(groups, 1)
        for name, figure in group.items()
        if figure
    }
    if drawn := profile(sweep):
        found["profile"] = drawn
    if growth := laws(sweep):
        names = (f"growth_{key.partition('.')[2]}" for key in growth.axes)
        found |= dict(zip(names, growth_figures(growth), strict=True))
    return found
