"""Results as Matplotlib axes."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gdexp.errors import GdexpError
from gdexp.views.figures.curves import Series, descent
from gdexp.views.figures.plot import Figure, colors_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot(results: Iterable[Any] | Mapping[str, Any], ax: "Axes | None" = None) -> "Axes":
    """Draw the gap against the work done, for results, results by name, or rows of a `sweep`."""
    from matplotlib import pyplot

    from gdexp.views.figures.printing import draw

    figure = _of_sweep(results) if hasattr(results, "attrs") else _of_results(results)
    if not figure:
        raise GdexpError("There is no descent to draw. Pass results of an iterative method.")
    return draw(figure, ax or pyplot.subplots(figsize=(8, 4), layout="constrained")[1])


def _of_results(results: Any) -> Figure | None:
    given = [results] if hasattr(results, "curve") else results
    pairs = list(given.items()) if isinstance(given, Mapping) else [(None, one) for one in given]
    if not all(hasattr(result, "curve") for _, result in pairs):
        raise GdexpError("plot takes what fit, minimize or sweep has returned.")
    series = [
        Series(
            str(name or r.label),
            color,
            "solid",
            [r.status],
            [r.curve],
            r.metrics.get("predicted_floor"),
        )
        for (name, r), color in zip(pairs, colors_of(len(pairs)), strict=True)
    ]
    return descent(series)


def _of_sweep(rows: Any) -> Figure | None:
    from gdexp.commands.scenes import scene_of
    from gdexp.store.history import open_sweep
    from gdexp.views.figures.sweep import Figures

    if "folder" not in rows.attrs or "run_id" not in rows:
        raise GdexpError("plot takes the table that sweep has returned, or some of its rows.")
    sweep, wanted = open_sweep(Path(rows.attrs["folder"]), None), set(rows["run_id"])
    sweep = replace(sweep, entries=[run for run in sweep.entries if run.run_id in wanted])
    if len(sweep.comparisons) != 1:
        raise GdexpError("A figure shows one problem. Pass the rows of one dataset and objective.")
    return Figures(sweep, sweep.comparisons[0], lambda run: scene_of(run, sweep.places)).descent()
