"""The figures of one problem of a sweep, from its stored files and, where needed, its data."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from gdexp.config.style import Style
from gdexp.data.recipe import Recipe
from gdexp.ranking.comparison import Comparison
from gdexp.ranking.labels import subject
from gdexp.ranking.record import Run
from gdexp.store.curves import has_path, most_points, thinned
from gdexp.store.files import TRIALS, named_thetas, read_curve, read_theta
from gdexp.store.sweeps import Sweep
from gdexp.views.figures import costs
from gdexp.views.figures.curves import Series, descent
from gdexp.views.figures.fit import fit_figure, is_drawable, rows_to_draw
from gdexp.views.figures.looks import Look, fewer, left_out, looks, method_pens, unnamed_rates
from gdexp.views.figures.path import path_figure
from gdexp.views.figures.plot import FEW, Figure, sentences
from gdexp.views.figures.scene import Scene, Scenes
from gdexp.views.figures.tolerances import rate_by_tolerance, tolerances
from gdexp.views.summary.fairness import handicaps

_LEAST_SECONDS = 0.01  # Where no run takes longer, a figure of the times shows mostly overhead.
_SMOOTH_POINTS = 40  # A curve with no more points than this shows its corners.
# To stay quick, a report repeats at most so many runs of one problem, and only if together they
# took no longer than this.
_MOST_REPEATED_RUNS = 200
_MOST_REPEATED_SECONDS = 30
_TOO_SLOW = (
    f"the runs would take over {_MOST_REPEATED_SECONDS} seconds to repeat, or are more than "
    f"{_MOST_REPEATED_RUNS}"
)
_NO_SCENE = (
    "The data or the objective has changed or moved, so the figures that need it are left out or "
    "drawn from a few recorded points."
)


def drawn_problems(sweep: Sweep) -> list[Comparison]:
    """The problems whose descents are drawn. In a choice among models, that is the winner's."""
    winners = [choice.winner.comparisons[0] for choice in sweep.choices]
    return winners or sweep.comparisons


class Figures:
    """The figures of one problem. Its data is loaded only when a figure needs it."""

    def __init__(
        self, sweep: Sweep, comparison: Comparison, scenes: Scenes, number: int | None = None
    ) -> None:
        self.number, self._style = number, sweep.style  # A sweep of one problem gives it no number.
        self.comparison, self.pens = comparison, method_pens(sweep)
        self.looks = sweep.style.ordered(
            looks(comparison, self.pens), lambda look: look.setting.method
        )
        self.run = comparison.usable or comparison.runs[0]  # whose fit is drawn
        self.omissions: list[str] = []  # what the figures drawn so far leave out, and why
        self._artifacts, self._point, self._scenes = sweep.artifacts, sweep.point, scenes
        self._repeated: dict[str, dict[str, Any] | None] = {}

    @property
    def kinds(self) -> dict[str, Callable[[], Figure | None]]:
        """What draws each figure, in the order of their interest. Most suit only some sweeps."""
        comparison = self.comparison
        kinds: dict[str, Callable[[], Figure | None]] = {
            "tolerances": partial(tolerances, comparison),
            "gap_passes": self.descent,
            "gap_seconds": partial(self.descent, "seconds"),
            "cost_of_lr": lambda: self.rates() or self.trials(),
            "lr_search": lambda: self.rates() and self.trials(),  # beside a grid of η
            "lr_by_tol": partial(rate_by_tolerance, comparison),
            "seeds": partial(costs.seed_shares, comparison, self.looks),
            "path": self.path,
            "fit": self.fit,
        }
        if "dataset" not in self.run.config:
            return {"path": self.path, **kinds}
        return kinds if comparison.runs[1:] else {"fit": self.fit, **kinds}

    def is_usual(self, kind: str) -> bool:
        """Times are drawn unasked if they decide a race, or if they can tell methods apart."""
        if kind != "gap_seconds" or self.comparison.unit == "seconds":
            return True
        if any(run.is_uncounted for run in self._drawn_runs):  # No other figure shows it.
            return True
        longest = max((run.total("seconds") for run in self._drawn_runs), default=0)
        return len(self.comparison.methods) > 1 and longest >= _LEAST_SECONDS

    @cached_property
    def model(self) -> dict[str, Any]:
        """The content of the run's theta.json."""
        return read_theta(self._artifacts(self.run.run_id))

    @cached_property
    def scene(self) -> Scene | None:
        if not (scene := self._scenes(self.run)):
            self._omit(_NO_SCENE)
        return scene

    @property
    def _drawn_runs(self) -> list[Run]:
        return [run for look in self.looks for run in look.setting.runs]

    def _axes(self, kind: str) -> Style:
        """The user's scales and limits, if they apply to this figure."""
        is_framed = kind in self._style.framed or f"{self.number}_{kind}" in self._style.framed
        return self._style if is_framed else Style()

    def _omit(self, reason: str) -> None:
        if reason not in self.omissions:
            self.omissions.append(reason)

    def curve(self, run: Run) -> dict[str, Any]:
        """The run's curve, thinned because older formats stored more points than a figure needs."""
        return self._repeated.get(run.run_id) or thinned(read_curve(self._artifacts(run.run_id)))

    @cached_property
    def coarse(self) -> list[Run]:
        """The runs with few stored points, since more would have given the user's rows away."""
        return [
            run
            for run in self._drawn_runs
            if (most := most_points(run))
            and not (run.is_uncounted and most > _SMOOTH_POINTS)  # Only that limit thins these.
            and len(self.curve(run)["step"]) <= min(_SMOOTH_POINTS, run.metrics["iterations"])
        ]

    def _repeat(self, runs: Iterable[Run]) -> None:
        """Carry these runs out again to get their whole curves, unless that would take long."""
        runs = [run for run in runs if run.run_id not in self._repeated]
        if not (runs and _is_quick_to_repeat(runs) and self.scene):
            return
        for run in runs:
            stored = self.curve(run)
            curve = self.scene.repeat(run, read_theta(self._artifacts(run.run_id))["theta"])
            if curve and "seconds" in stored:  # The figure shows the recorded times, not new ones.
                curve["seconds"] = np.interp(curve["step"], stored["step"], stored["seconds"])
            self._repeated[run.run_id] = curve

    def descent(self, x_column: str | None = None) -> Figure | None:
        self._repeat(self.coarse)
        if not _is_quick_to_repeat(self.coarse):
            self._omit(f"Some curves have only their few recorded points, because {_TOO_SLOW}.")
        series = [
            Series(
                *look[1:],
                [run.status for run in (look.setting.typical, *look.setting.runs)],
                list(map(self.curve, look.setting.runs)),
                look.setting.typical.metrics.get("predicted_floor"),
                look.setting is self.comparison.in_order[0],
            )
            for look in self.looks
        ]
        axes = self._axes("gap_seconds" if x_column == "seconds" else "gap_passes")
        is_race = len({look.setting.method for look in self.looks}) > 1
        drawn = descent(series, x_column, axes.xscale, axes.yscale, axes.xlim, not is_race)
        caveats = handicaps(self._drawn_runs) if x_column == "seconds" else []
        return self._captioned(drawn, self.looks, *caveats)

    def _captioned(self, drawn: Figure | None, shown: list[Look], *more: str) -> Figure | None:
        """The figure, with a caption that also says which settings it shows."""
        about = left_out(shown, self.comparison), unnamed_rates(shown)
        return drawn and replace(drawn, caption=sentences(*about, drawn.caption, *more))

    def rates(self) -> Figure | None:
        methods = self._style.ordered(self.comparison.methods, lambda method: method.best.method)
        return costs.rates(self.comparison, methods, self.pens)

    def trials(self) -> Figure | None:
        tuned = (look for look in self.looks if "tune_epochs" in look.setting.typical.metrics)
        folders = ((look, self._artifacts(look.setting.typical.run_id)) for look in tuned)
        searches = [(look, read_curve(folder, TRIALS)) for look, folder in folders]
        return costs.trials(searches, self.comparison.level)

    def path(self) -> Figure | None:
        """On a user's data the path is never stored, so the runs have to be repeated."""
        if not self.looks or len(named_thetas(self.model)) > 2 or not self.scene:
            return None
        shown = fewer(self.looks, FEW, self.comparison)
        runs = [look.setting.typical for look in shown]
        lacking = [run for run in runs if not has_path(self.curve(run))]
        self._repeat(lacking)
        if all(has_path(self.curve(run)) for run in lacking):
            limits = self._axes("path").limits
            drawn = path_figure(shown, self.curve, self.model, self.scene, limits)
            return _led_by(self._captioned(drawn, shown), _about_problem(self.run))
        cause = (
            "the runs now end elsewhere than they did"
            if _is_quick_to_repeat(lacking)
            else _TOO_SLOW
        )
        self._omit(f"The path downhill is left out: it is not recorded, and {cause}.")
        return None

    def fit(self) -> Figure | None:
        recipe = self.run.status != "diverged" and self.model["recipe"]
        if recipe and is_drawable(Recipe.from_json(recipe)) and self.scene and self.scene.data:
            rows = rows_to_draw(self.scene.data)
            drawn = fit_figure(self.model, rows, self._point, self._axes("fit").limits)
            return _led_by(drawn, _about_problem(self.run), f"The run is {self.run.name}.")
        return None


def _about_problem(run: Run) -> str:
    """A caption's sentence that names the function, or the data and the objective."""
    if "dataset" in run.config:
        objective = run.flat["objective.name"]
        return f"The data is {subject(run.config)}, and the objective is {objective}."
    return f"The function is {run.flat.get('objective.f') or subject(run.config)}."


def _led_by(drawn: Figure | None, *first: str) -> Figure | None:
    """The figure, with these sentences at the start of its caption."""
    return drawn and replace(drawn, caption=sentences(*first, drawn.caption))


def _is_quick_to_repeat(runs: list[Run]) -> bool:
    seconds = sum(run.metrics["solve_seconds"] for run in runs)
    return len(runs) <= _MOST_REPEATED_RUNS and seconds <= _MOST_REPEATED_SECONDS
