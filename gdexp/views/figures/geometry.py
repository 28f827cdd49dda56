"""Pictures of small problems: the path downhill, and the fit over the data."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gdexp.data.recipe import Recipe
from gdexp.engine.rows import linear_scores
from gdexp.objectives.links import class_scores, likeliest, probabilities
from gdexp.ranking.record import Run
from gdexp.text import number
from gdexp.views.figures.looks import Look
from gdexp.views.figures.plot import (
    FEW,
    INK,
    PALETTE,
    STAR,
    Figure,
    Trace,
    axis,
    numbers,
    scatter,
)

if TYPE_CHECKING:
    from gdexp.data.prepare import Prepared
    from gdexp.engine.problem import Problem

_MOST_POINTS = 1500


class Scene(NamedTuple):
    """A problem that has been set up again, for the figures that stored runs cannot give."""

    problem: "Problem"
    data: "Prepared | None"
    # This carries a run out again, and returns its curve if it ends at the given θ.
    repeat: Callable[[Run, Any], dict[str, Any] | None]

    def gap(self, thetas: Any) -> Any:
        """J − J* at points in the user's units."""
        inner = np.array([self.problem.coordinates.from_user(theta) for theta in thetas])
        with np.errstate(all="ignore"):
            return self.problem.gap(inner) * self.problem.loss_scale


def has_plane_view(recipe: Recipe) -> bool:
    """Whether the data can be drawn: one numeric input, or two with classes."""
    numeric = len(recipe.inputs) <= 2 and all(source.levels is None for source in recipe.inputs)
    return numeric and len(recipe.inputs) in {0: [1], 2: [1, 2]}.get(len(recipe.classes or ()), [2])


def _padded(values: Any, margin: float) -> tuple[float, float]:
    low, high = float(np.min(values)), float(np.max(values))
    pad = margin * (high - low or abs(high) or 1.0)
    return low - pad, high + pad


def with_paths(looks: list[Look]) -> list[Look]:
    """Those whose typical run the figure of the path shows."""
    return looks[:: -(-len(looks) // FEW) or 1]


def path(
    looks: list[Look], curves: Callable[[Run], dict[str, Any]], model: dict[str, Any], scene: Scene
) -> Figure | None:
    if not looks:
        return None
    names = model["names"]
    columns = [f"theta_{j}" for j in range(len(names))]
    walks = [np.array([curves(look.setting.typical)[c] for c in columns]).T for look in looks]
    optima = [model["optimum"]] if model["optimum"] else []
    lost = [look.setting.gap == np.inf for look in looks]
    seen = np.vstack(
        [*(w[:1] if gone else w for w, gone in zip(walks, lost, strict=True)), *optima]
    )
    # The frame takes in a diverged run's first swings, if they are near. It ends outside.
    reach = np.ptp(seen, axis=0).max() or np.abs(seen).max() or 1.0
    ends = [len(walk) for walk in walks]
    for index in np.flatnonzero(lost):
        far = (
            np.abs(walks[index] - (seen.min(axis=0) + seen.max(axis=0)) / 2).max(axis=1) > 2 * reach
        )
        ends[index] = int(np.append(far, True).argmax()) + 1
    swings = (walk[: min(end - 1, 4)] for walk, end in zip(walks, ends, strict=True))
    seen = np.vstack([seen, *swings])
    spans = [_padded(column, 0.18) for column in seen.T]

    if len(names) == 1:
        grid = np.linspace(*spans[0], 300)
        floor = scene.problem.optimal_loss * scene.problem.loss_scale
        losses = floor + scene.gap(grid[:, None])
        traces = [scatter(grid, losses, "J", "#999999", showlegend=False)]
        columns = [*columns, "loss"]
        spans = [*spans, _padded([floor, *scene.gap(seen) + floor], 0.12)]
        names = [*names, "J"]
        optima = [[*optimum, floor] for optimum in optima]
    else:
        traces = [_contours(scene, spans)]
    for (setting, name, color, dash), end in zip(looks, ends, strict=True):
        curve = curves(setting.typical)
        x, y = (curve[column][:end] for column in columns)
        style: dict[str, Any] = {
            "marker": {"size": [14] + [6] * (len(x) - 1)},
            "meta": {"steps": curve["step"][:end].tolist()},
            "line": {"width": 1.6, "dash": dash},
        }
        traces.append(scatter(x, y, name, color, "lines+markers", **style))
    traces += [scatter(x, y, "optimum", INK, "markers", marker=STAR) for x, y in optima]
    layout = {
        key: axis(name, span=span)
        for key, name, span in zip(("xaxis", "yaxis"), names, spans, strict=True)
    }
    return Figure(
        "The path downhill", "A large dot is a start. The slider replays the steps.", traces, layout
    )


def _contours(scene: Scene, spans: list[tuple[float, float]]) -> Trace:
    side = int(np.clip(np.sqrt(1e9 / scene.problem.scoring_cost), 15, 120))
    x, y = (np.linspace(*span, side) for span in spans)
    heights = scene.gap(np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2))
    heights -= min(0, np.nanmin(heights))
    levels = np.log10(heights + 1e-4 * np.nanmax(heights) + 1e-300).reshape(side, side)
    return {
        "type": "contour",
        "x": numbers(x),
        "y": numbers(y),
        "z": [numbers(row.round(3)) for row in levels],
        "colorscale": [[0, "#ffffff"], [1, "#d5dbe3"]],
        "line": {"color": "#aab2bd", "width": 0.7},
        "ncontours": 16,
        "showscale": False,
        "hoverinfo": "skip",
    }


def scores(recipe: Recipe, theta: Any, inputs: list[Any]) -> Any:
    columns = [np.ravel(column).astype(float) for column in inputs]
    return linear_scores(
        recipe.features(columns, len(columns[0])), np.array(theta), recipe.intercept
    )


def classified(model: dict[str, Any], point: list[float] | None) -> str:
    """The end of a sentence that says what the fit makes of a new point."""
    recipe = Recipe.from_json(model["recipe"])
    if (
        not point
        or len(point) != len(recipe.inputs)
        or any(source.levels for source in recipe.inputs)
    ):
        return ""
    score, where = scores(recipe, model["theta"], point)[0], ", ".join(map(number, point))
    if not recipe.classes:
        return f", and predicts {number(score[0], 6)} at ({where})"
    chance = number(probabilities(score).max(), 3)
    chosen = recipe.classes[likeliest(score)]
    return f", and puts the new point ({where}) in class {chosen}, with probability {chance}"


def fit(model: dict[str, Any], scene: Scene, point: list[float] | None) -> Figure | None:
    if not scene.data:
        return None
    recipe, design = scene.data.recipe, scene.data.design
    rows = np.random.default_rng(0).permutation(design.count)[:_MOST_POINTS]
    x, y = design.x[rows], design.y[rows]
    x = x if isinstance(x, np.ndarray) else x.toarray()
    inputs = x[:, [recipe.terms.index((j,)) for j in range(len(recipe.inputs))]].T
    point = point if point and len(point) == len(inputs) else None
    spans = [_padded([*column, *(point or [])[j : j + 1]], 0.05) for j, column in enumerate(inputs)]
    names = [source.name for source in recipe.inputs]
    caption = f"{len(rows):,} of {design.count:,} rows are drawn." * (len(rows) < design.count)
    dots = {"size": 7, "opacity": 0.7}

    if len(inputs) == 1:
        grid = np.linspace(*spans[0], 200)
        traces = [scatter(inputs[0], y, "data", "#777777", "markers", marker=dots)]
        for key, name, color, dash in (
            ("theta", "fit", PALETTE[1], "solid"),
            ("optimum", "optimum", INK, "dot"),
        ):
            if model[key]:
                heights = scores(recipe, model[key], [grid])
                heights = probabilities(heights)[:, 1] if recipe.classes else heights[:, 0]
                traces.append(scatter(grid, heights, name, color, line={"dash": dash}))
        up = (
            f"probability that {recipe.target} is {recipe.classes[1]}"
            if recipe.classes
            else recipe.target
        )
        return Figure("The fit", caption, traces, {"xaxis": axis(names[0]), "yaxis": axis(up)})

    traces = [
        scatter(
            inputs[0, y == code],
            inputs[1, y == code],
            f"{recipe.target} = {label}",
            PALETTE[code % len(PALETTE)],
            "markers",
            marker=dots | {"symbol": ("circle", "square", "diamond")[code % 3]},
        )
        for code, label in enumerate(recipe.classes or [])
    ]
    if point:
        traces.append(
            scatter(point[0], point[1], "new point", INK, "markers", marker=STAR | {"size": 22})
        )
    layout = {"xaxis": axis(names[0], span=spans[0]), "yaxis": axis(names[1], span=spans[1])}
    return Figure(
        "The decision boundary", caption, _regions(recipe, model["theta"], spans) + traces, layout
    )


def _regions(recipe: Recipe, theta: Any, spans: list[tuple[float, float]]) -> list[Trace]:
    across, upward = (np.linspace(*span, 80) for span in spans)
    grid = scores(recipe, theta, list(np.meshgrid(across, upward)))
    every = class_scores(grid)
    boundaries = []
    for code in range(every.shape[1]):  # A class's region is where it is ahead of all others.
        margins = every[:, code] - np.delete(every, code, axis=1).max(axis=1)
        region = {"type": "constraint", "operation": "<", "value": 0}
        boundaries.append(
            {
                "type": "contour",
                "x": numbers(across),
                "y": numbers(upward),
                "z": [numbers(row) for row in margins.reshape(len(upward), -1)],
                "contours": region,
                "fillcolor": f"{PALETTE[code % len(PALETTE)]}22",
                "line": {"color": INK, "width": 1.5},
                "showlegend": False,
                "hoverinfo": "skip",
            }
        )
    return boundaries
