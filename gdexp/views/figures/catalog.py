"""A sweep's figures by name. The report, the export and `gdexp.figure` all take them from here."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

from gdexp.config.style import AXIS_KEYS
from gdexp.errors import GdexpError
from gdexp.ranking.choice import Choice
from gdexp.ranking.labels import short_key
from gdexp.store.sweeps import Sweep
from gdexp.text import suggestion
from gdexp.views.figures.frame import framed
from gdexp.views.figures.growth import growth_figures, laws
from gdexp.views.figures.models import loss_figures
from gdexp.views.figures.plot import Figure
from gdexp.views.figures.profile import profile
from gdexp.views.figures.scene import Scenes
from gdexp.views.figures.sweep import Figures, drawn_problems

MOST_PROBLEMS = 12  # Each has half a dozen figures, and a page with more is slow to open.
NEEDS = {
    "path": "A path needs a descent of one or two parameters, counting the intercept.",
    "fit": "A fit can be drawn over one numeric feature, or over two if the target has classes.",
}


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

    def is_among(self, names: list[str]) -> bool:
        return self.name in names or self.kind in names


class Catalog:
    """The figures as the sweep's style has them. One that it names must exist."""

    def __init__(self, sweep: Sweep, scenes: Scenes) -> None:
        self.sweep = sweep = sweep.labelled()
        self.laws = laws(sweep)
        problems = drawn_problems(sweep)
        self.problems = [
            Figures(sweep, comparison, scenes, number if problems[1:] else None)
            for number, comparison in enumerate(problems, 1)
        ]
        self.entries = self._of_whole_sweep()
        for index in range(len(self.problems)):
            self.entries += self._of_problem(index)
        self._drawn: dict[str, Figure | None] = {}

    def figures(self, owner: Figures | Choice | None) -> dict[str, Figure]:
        """The figures of one problem, of one choice among models or of the whole sweep, by kind."""
        wanted = (entry for entry in self.wanted if entry.owner is owner)
        return {entry.kind: figure for entry in wanted if (figure := self.drawn(entry))}

    @cached_property
    def wanted(self) -> list[Entry]:
        style = self.sweep.style
        named = style.framed if style.chosen.keys() & {"figures", *AXIS_KEYS} else []
        missing = [name for name in named if not self._has(name)]
        # A figure whose data has gone is only left out, as long as there are others to draw.
        is_excused = self.omissions and missing != named and set(missing) <= self._names
        if missing and not is_excused:
            raise GdexpError(self._why_not(missing[0]))
        if style.figures:
            return [entry for entry in self.entries if entry.is_among(style.figures)]
        return [entry for entry in self.entries if entry.is_usual]

    @property
    def _names(self) -> set[str]:
        return {name for entry in self.entries for name in (entry.name, entry.kind)}

    def _has(self, name: str) -> bool:
        return any(self.drawn(entry) for entry in self.entries if entry.is_among([name]))

    def drawn(self, entry: Entry) -> Figure | None:
        """None if the figure does not suit the sweep."""
        if entry.name not in self._drawn:
            figure, style = entry.draw(), self.sweep.style
            if figure and entry.is_among(style.framed):
                figure = framed(figure, entry.name, style)
            self._drawn[entry.name] = figure
        return self._drawn[entry.name]

    def problem_of(self, entry: Entry) -> str:
        index = (entry.number or 1) - 1
        return (self.sweep.choices or self.sweep.comparisons)[index].name

    @property
    def omissions(self) -> list[str]:
        """What the figures drawn so far leave out, and why."""
        return list(dict.fromkeys(reason for one in self.problems for reason in one.omissions))

    def _why_not(self, name: str) -> str:
        kind = next((entry.kind for entry in self.entries if entry.is_among([name])), "")
        reason = " ".join(self.omissions) or NEEDS.get(kind, "")
        early = (entry for entry in self.entries if (entry.number or 1) <= MOST_PROBLEMS)
        kinds = dict.fromkeys(entry.kind for entry in early if entry.draw())
        parts = [f"This sweep has no figure {name}.", reason]
        parts += [suggestion(name, kinds) if kinds else "It has no others either."]
        if kinds and self.problems[1:]:
            parts += [f"A prefix from 1_ to {len(self.problems)}_ names one problem's figure."]
        return " ".join(filter(None, parts))

    def _of_whole_sweep(self) -> list[Entry]:
        entries = [Entry("profile", None, None, partial(profile, self.sweep))]
        if not (found := self.laws):
            return entries
        return [
            Entry(f"growth_{key.partition('.')[2]}", None, None, partial(_same, figure))
            for key, figure in zip(found.axes, growth_figures(found, self.sweep), strict=True)
        ] + entries

    def _of_problem(self, index: int) -> list[Entry]:
        figures = self.problems[index]
        number, is_early = figures.number, index < MOST_PROBLEMS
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
