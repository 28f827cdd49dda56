"""Figures as Matplotlib axes: those of a stored sweep, and those of results."""

import os
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from gdexp.commands.backdrop import MOST_ROWS
from gdexp.errors import GdexpError
from gdexp.ranking.comparison import SeedGroup
from gdexp.ranking.record import Run
from gdexp.store.curves import has_path, thinned
from gdexp.text import count, listing, suggestion, user_path
from gdexp.views.figures.catalog import NEEDS
from gdexp.views.figures.curves import Series, descent
from gdexp.views.figures.fit import fit_figure, is_drawable
from gdexp.views.figures.looks import Look, pens_for
from gdexp.views.figures.path import path_figure
from gdexp.views.figures.plot import Figure, Pen, pens_of
from gdexp.views.figures.scene import Scene

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

    from gdexp.store.sweeps import Sweep

Kind = Literal["gap", "path", "fit", "boundary"]
_NAMES = {"gap": "gap_passes", "path": "path", "fit": "fit", "boundary": "fit"}  # by kind
Named = list[tuple[str, Any]]  # Each result stands with its name.
_TRUETYPE = 42  # Publishers ask for this kind of PDF font, which some Chinese fonts would break.
_SAME_LOSS = 1e-6  # No contour would show a smaller relative difference.


def figure(
    name: str,
    sweep: "str | os.PathLike[str] | DataFrame | None" = None,
    ax: "Axes | None" = None,
    **keys: Any,
) -> "Axes":
    """Draw the figure of a stored sweep that `gdexp export` writes under this name.

    `sweep` is a sweep's or an export's folder, or rows of the table from `gdexp.sweep`. The default
    is the latest sweep. `keys` are the `report` keys, such as `xlim=(0, 50)` or
    `labels={"sgd": "SGD"}`. The axes' `get_label()` gives the figure's caption.
    """
    return _on_axes(*_of_sweep(name, _opened(sweep), keys), ax)


def plot(
    results: Iterable[Any] | Mapping[str, Any], ax: "Axes | None" = None, kind: Kind = "gap"
) -> "Axes":
    """Draw results, results by name, or rows of a `sweep`.

    `kind` is "gap" for the gap against the work done, "path" for θ's paths over J, and "fit" or
    "boundary" for a model over its data.
    """
    if kind not in _NAMES:
        raise GdexpError(f"Unknown kind {kind!r}. {suggestion(str(kind), _NAMES)}")
    if hasattr(results, "attrs"):
        sweep = _opened(results)
        if sweep.comparisons[1:]:
            raise GdexpError("A figure shows one problem. Pass rows of one dataset and objective.")
        return _on_axes(*_of_sweep(_NAMES[kind], sweep, {}), ax)
    of_results = {"gap_passes": _gaps, "path": _paths, "fit": _fit}[_NAMES[kind]]
    if not (drawn := of_results(_named(results))):
        raise GdexpError("There is no descent to draw. Pass results of an iterative method.")
    return _on_axes(drawn, None, ax)


def _on_axes(drawn: Figure, size: tuple[float, float] | None, ax: "Axes | None") -> "Axes":
    from matplotlib import pyplot, rcParams
    from matplotlib.text import Text

    from gdexp.views.figures.fonts import prepare_for_pdf
    from gdexp.views.figures.printing import draw

    axes = draw(drawn, ax or pyplot.subplots(figsize=size or (6, 4), layout="constrained")[1])
    if rcParams["pdf.fonttype"] == _TRUETYPE:
        for label in axes.findobj(Text):
            prepare_for_pdf(label)
    return axes


def _opened(source: Any) -> "Sweep":
    from gdexp.store.history import open_sweep

    if source is None or isinstance(source, str | os.PathLike):
        return open_sweep(None if source is None else user_path(os.fspath(source)), None)
    if "folder" not in getattr(source, "attrs", ()) or "run_id" not in getattr(
        source, "columns", ()
    ):
        raise GdexpError(
            "Pass a sweep's folder, or the table that gdexp.sweep returned with its run_id column."
        )
    sweep, wanted = open_sweep(Path(source.attrs["folder"]), None), set(source["run_id"])
    sweep = replace(sweep, entries=[run for run in sweep.entries if run.run_id in wanted])
    if not sweep.results:
        raise GdexpError(f"None of these rows is a finished run of {sweep.folder}.")
    return sweep


def _of_sweep(
    name: str, sweep: "Sweep", keys: dict[str, Any]
) -> tuple[Figure, tuple[float, float] | None]:
    """The figure, and the size that was chosen for it."""
    from gdexp.commands.report_keys import with_keys
    from gdexp.commands.scenes import catalog_of

    if not isinstance(name, str) or "figures" in keys:
        raise GdexpError('figure draws one figure, and takes its name first, as in "gap_passes".')
    catalog = catalog_of(with_keys(sweep, keys | {"figures": [name]}))
    if len(catalog.wanted) > 1:
        names = (f"{e.name} ({catalog.problem_of(e)})" for e in catalog.wanted)
        raise GdexpError(f"This sweep has several problems. Name one figure: {listing(names)}.")
    drawn = catalog.drawn(catalog.wanted[0])
    assert drawn  # The catalogue has refused a name without a figure.
    for omission in catalog.omissions:
        warnings.warn(omission, stacklevel=3)
    return drawn, catalog.sweep.style.size


def _named(results: Any) -> Named:
    given = [results] if hasattr(results, "curve") else results
    if isinstance(given, Iterable):
        pairs = list(given.items()) if isinstance(given, Mapping) else [(None, r) for r in given]
        if pairs and all(hasattr(result, "curve") for _, result in pairs):
            return [(str(result.label if name is None else name), result) for name, result in pairs]
    raise GdexpError("plot takes what fit, minimize or sweep has returned.")


def _pens(named: Named) -> list[Pen]:
    methods = [result.method for _, result in named]
    is_one_method_varied = len(set(methods)) == 1 < len(methods)
    return pens_of(len(methods)) if is_one_method_varied else pens_for(methods)


def _gaps(named: Named) -> Figure | None:
    series = [
        Series(name, pen, [r.status], [r.curve], r.metrics.get("predicted_floor"))
        for (name, r), pen in zip(named, _pens(named), strict=True)
    ]
    return descent(series, with_theory=len({result.method for _, result in named}) == 1)


def _paths(named: Named) -> Figure | None:
    first = named[0][1]
    if (size := max(result.theta.size for _, result in named)) > 2:
        raise GdexpError(f'{NEEDS["path"]} This θ has {size}, so use kind="gap".')
    if not (scene := next((r.backdrop.scene for _, r in named if r.backdrop.scene), None)):
        raise GdexpError(
            f"A result keeps its problem only if it has at most {MOST_ROWS:,} rows, and was not "
            "pickled or copied. Fit again, or draw a sweep's path with gdexp.figure."
        )
    if not all(has_path(result.curve) for _, result in named):
        return None
    if not all(r.names == first.names and _ran_on(scene, r) for _, r in named):
        raise GdexpError("These results are of different problems. Draw each on axes of its own.")
    runs = [_as_run(name, result) for name, result in named]
    curves = {id(run): thinned(r.curve) for run, (_, r) in zip(runs, named, strict=True)}
    looks = [
        Look(SeedGroup([run], [], run.name, False, "epochs"), run.name, pen)
        for run, pen in zip(runs, _pens(named), strict=True)
    ]
    return path_figure(looks, lambda run: curves[id(run)], _model(first), scene)


def _ran_on(scene: Scene, result: Any) -> bool:
    """Whether the scene's J gives the result's first losses at its first steps."""
    thetas = np.array([result.curve[f"theta_{j}"][:2] for j in range(result.theta.size)]).T
    lowest, losses = scene.problem.optimal_loss * scene.problem.loss_scale, result.curve["loss"][:2]
    tolerance = _SAME_LOSS * (abs(lowest) + abs(losses[0]))
    found = lowest + scene.gap(thetas)
    return bool(
        np.allclose(found[np.isfinite(losses)], losses[np.isfinite(losses)], _SAME_LOSS, tolerance)
    )


def _fit(named: Named) -> Figure | None:
    (_, result), *others = named
    if others:
        raise GdexpError("A fit is drawn for one result at a time. Give each its own axes.")
    if not result.recipe:
        raise GdexpError('A function without data has no fit to draw. Use kind="path".')
    if not is_drawable(result.recipe):
        raise GdexpError(
            f"{NEEDS['fit']} This one has {count(len(result.recipe.inputs), 'feature')}."
        )
    if result.status == "diverged":
        raise GdexpError(f"This run diverged, so it has no fit to draw. {result.reason}")
    if not result.backdrop.rows:
        raise GdexpError("A result that was pickled or copied has no rows to draw. Fit again.")
    return fit_figure(_model(result), result.backdrop.rows, None)


def _as_run(name: str, result: Any) -> Run:
    config = {"seed": 0, "optimizer": {"name": result.method}}
    return Run(config, name, metrics=result.metrics, tags={"gdexp.status": result.status})


def _model(result: Any) -> dict[str, Any]:
    """What a run's theta.json would hold."""
    optimum = None if result.optimum is None else result.optimum.tolist()
    return {"names": result.names, "theta": result.theta.tolist(), "optimum": optimum}
