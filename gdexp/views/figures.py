"""The figures of a sweep, from its stored files. The page and print draw the same ones."""

from functools import lru_cache
from typing import Any

from gdexp.store.files import TRIALS, read_curve
from gdexp.store.sweeps import Sweep
from gdexp.verdict.ranking import Comparison
from gdexp.verdict.record import Run
from gdexp.views import costs, models
from gdexp.views.curves import Series, descent
from gdexp.views.growth import growth_figures, laws
from gdexp.views.looks import looks, method_colors
from gdexp.views.plot import Figure

MOST_PROBLEMS = 12
_ACROSS = {"passes": "epoch", "seconds": "seconds"}


def drawn_problems(sweep: Sweep) -> list[Comparison]:
    """Of a choice among models, only the winner's descent is of interest."""
    winners = [choice.ranking[0].comparisons[0] for choice in sweep.choices]
    return winners or sweep.comparisons


class Figures:
    """Those of one problem."""

    def __init__(self, sweep: Sweep, comparison: Comparison) -> None:
        self.comparison, self.colors = comparison, method_colors(sweep)
        self.looks = looks(comparison, self.colors)
        self._read = lru_cache(256)(
            lambda run_id, *name: read_curve(sweep.artifacts(run_id), *name)
        )

    def curve(self, run: Run) -> dict[str, Any]:
        return self._read(run.run_id)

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
        return costs.trials(
            [(look, self._read(look.setting.typical.run_id, TRIALS)) for look in tuned]
        )


def for_print(sweep: Sweep) -> dict[str, Figure]:
    """By the names of their files. With several problems, each name starts with its number."""
    groups: list[dict[str, Figure | None]] = []
    for comparison in drawn_problems(sweep)[:MOST_PROBLEMS]:
        figures = Figures(sweep, comparison)
        groups.append({f"gap_{name}": figures.descent(key) for name, key in _ACROSS.items()})
        groups[-1] |= {"cost_of_lr": figures.rates() or figures.trials()}
    for group, choice in zip(groups, sweep.choices, strict=False):
        group |= models.figures(choice)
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
