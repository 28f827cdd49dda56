"""A sweep's figures by name. The report, the export and `gdexp.figure` all take them from here."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from gdexp.ranking.choice import Choice
from gdexp.ranking.labels import short_key
from gdexp.store.sweeps import Sweep
from gdexp.views.figures.growth import growth_figures, laws
from gdexp.views.figures.models import loss_figures
from gdexp.views.figures.plot import Figure
from gdexp.views.figures.profile import profile
from gdexp.views.figures.scene import Scenes
from gdexp.views.figures.sweep import Figures, drawn_problems

MOST_PROBLEMS = 12  # Each has half a dozen figures, and a page with more is slow to open.


class Entry(NamedTuple):
    """A figure that the sweep may have. Nothing is computed until it is drawn."""

    kind: str  # its name without the problem's number
    number: int | None  # of its problem, if the sweep has several
    owner: Figures | Choice | None  # None if it is about the whole sweep
    draw: Callable[[], Figure | None]
    is_usual: bool = True  # whether it is drawn without being asked for

    @property
    def name(self) -> str:
        return f"{self.number}_{self.kind}" if self.number else self.kind


class Catalog:
    def __init__(self, sweep: Sweep, scenes: Scenes) -> None:
        self.sweep, self.laws = sweep, laws(sweep)
        self.problems = [Figures(sweep, comparison, scenes) for comparison in drawn_problems(sweep)]
        self.entries = self._of_whole_sweep()
        for index in range(len(self.problems)):
            self.entries += self._of_problem(index)

    def figures(self, owner: Figures | Choice | None) -> dict[str, Figure]:
        """The figures of one problem, of one choice among models or of the whole sweep, by kind."""
        wanted = (entry for entry in self.wanted if entry.owner is owner)
        return {entry.kind: figure for entry in wanted if (figure := self.drawn(entry))}

    @property
    def wanted(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.is_usual]

    def drawn(self, entry: Entry) -> Figure | None:
        return entry.draw()

    def _of_whole_sweep(self) -> list[Entry]:
        entries = [Entry("profile", None, None, partial(profile, self.sweep))]
        if not (found := self.laws):
            return entries
        return [
            Entry(f"growth_{key.partition('.')[2]}", None, None, partial(_same, figure))
            for key, figure in zip(found.axes, growth_figures(found), strict=True)
        ] + entries

    def _of_problem(self, index: int) -> list[Entry]:
        figures, number = self.problems[index], index + 1 if self.problems[1:] else None
        is_early = index < MOST_PROBLEMS
        entries = [
            Entry(kind, number, choice, partial(_loss_figure, choice, kind), is_early)
            for choice in self.sweep.choices[index : index + 1]
            for kind in (f"loss_{short_key(key, choice.keys)}" for key in choice.keys)
        ]
        return entries + [
            Entry(kind, number, figures, draw, is_early and figures.is_usual(kind))
            for kind, draw in figures.kinds.items()
        ]


def _same(figure: Figure) -> Figure:
    return figure


def _loss_figure(choice: Choice, kind: str) -> Figure:
    return loss_figures(choice)[kind]
