"""A fit over its data: a curve through one input, or the regions of the classes over two.

What a score predicts comes from the recipe's link, so nothing here knows one loss from another.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gdexp.data.prediction import predictions
from gdexp.data.recipe import Recipe
from gdexp.engine.rows import linear_scores
from gdexp.objectives.links import class_scores
from gdexp.text import number
from gdexp.views.figures.frame import OPEN, Limits, within
from gdexp.views.figures.plot import (
    INK,
    PALETTE,
    STAR,
    Figure,
    Trace,
    axis,
    numbers,
    padded,
    pen,
    scatter,
    sentences,
)

if TYPE_CHECKING:  # Importing it would load SciPy's linalg, which is slow.
    from gdexp.data.prepare import Prepared

_MOST_POINTS = 1500  # More dots would hide each other, and slow the page down.
_LINE_SHARE = 0.005  # Curves that differ by less than this share of the axis look like one line.
_DOT_SIZE = 7  # pixels across, for a row of the mean weight
_LEAST_DOT, _LARGEST_DOT = 3, 30  # Every row stays visible, and none covers the figure.


def is_drawable(recipe: Recipe) -> bool:
    """Whether the data fits on a plane: with one numeric input, or with two and classes."""
    classes = len(recipe.classes or ())
    is_curve = len(recipe.inputs) == 1 and classes <= 2
    has_regions = len(recipe.inputs) == 2 and classes >= 2
    return (is_curve or has_regions) and all(source.levels is None for source in recipe.inputs)


def _scores(recipe: Recipe, theta: Any, inputs: list[Any]) -> Any:
    columns = [np.ravel(column).astype(float) for column in inputs]
    features = recipe.features(columns, len(columns[0]))
    return linear_scores(features, np.array(theta), recipe.intercept)


def prediction_clause(model: dict[str, Any], point: list[float] | None) -> str:
    """The end of a sentence that says what the fit predicts for a new point."""
    recipe = Recipe.from_json(model["recipe"])
    if not point or len(point) != len(recipe.inputs) or any(s.levels for s in recipe.inputs):
        return ""
    (value,), probabilities = predictions(recipe, _scores(recipe, model["theta"], point))
    where = ", ".join(map(number, point))
    if not np.isfinite(value):
        return f", and its prediction at ({where}) is too large to compute"
    if not recipe.classes:
        return f", and predicts {number(value, 6)} at ({where})"
    clause = f", and puts the new point ({where}) in class {recipe.classes[int(value)]}"
    if probabilities is None:
        return clause
    return f"{clause}, with probability {number(probabilities.max(), 3)}"


class Rows(NamedTuple):
    """The rows that are drawn, which are a random sample of a large table."""

    recipe: Recipe
    inputs: Any  # a row for each input
    y: Any
    weights: Any  # relative to the table's mean weight, or None
    total: int  # the rows in the table


def rows_to_draw(data: "Prepared") -> Rows:
    recipe, design, weights = data.recipe, data.design, data.design.sample_weights
    rows = np.random.default_rng(0).choice(design.count, min(design.count, _MOST_POINTS), False)
    x = design.x[rows]
    x = x if isinstance(x, np.ndarray) else x.toarray()
    inputs = x[:, [recipe.terms.index((j,)) for j in range(len(recipe.inputs))]].T
    weights = None if weights is None else weights[rows] / weights.mean()
    return Rows(recipe, inputs, design.y[rows], weights, design.count)


def fit_figure(
    model: dict[str, Any], sample: Rows, point: list[float] | None, limits: Limits = OPEN
) -> Figure:
    """The rows with the fit of a run, whose theta.json holds `model`."""
    recipe, inputs, y, weights, total = sample
    rows = np.arange(len(y))
    point = point if point and len(point) == len(inputs) else None
    spans = [padded([*column, *(point or [])[j : j + 1]], 0.05) for j, column in enumerate(inputs)]
    spans = within(spans, limits)
    names = [source.name for source in recipe.inputs]
    remarks = {
        f"{len(rows):,} of {total:,} rows are drawn.": len(rows) < total,
        "A larger dot is a row with more weight.": weights is not None,
    }
    caption = " ".join(remark for remark, applies in remarks.items() if applies)

    def dots(chosen: Any) -> dict[str, Any]:
        if weights is None:
            return {"size": _DOT_SIZE, "opacity": 0.7}
        sizes = _DOT_SIZE * np.sqrt(weights[chosen])
        sizes = numbers(sizes.clip(_LEAST_DOT, _LARGEST_DOT).round(1))
        # Plotly would give dots of several sizes a white rim, which hides the smallest.
        return {"size": sizes, "opacity": 0.7, "line": {"width": 0}}

    if len(inputs) == 1:
        traces = [scatter(inputs[0], y, "data", "#777777", "markers", marker=dots(rows))]
        curves, y_title = _curves(recipe, model, spans[0])
        if len(curves) == 2 and _coincide(curves[0], curves[1], y):
            curves.pop()
            caption = sentences(caption, "The optimum's curve is not drawn, as it lies on the fit.")
        layout = {"xaxis": axis(names[0]), "yaxis": axis(y_title)}
        return Figure("The fit", caption, traces + curves, layout)

    traces = [
        scatter(
            inputs[0, y == code],
            inputs[1, y == code],
            f"{recipe.target} = {label}",
            PALETTE[code % len(PALETTE)],
            "markers",
            marker=dots(rows[y == code]) | {"symbol": pen(code).mark},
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


def _curves(
    recipe: Recipe, model: dict[str, Any], span: tuple[float, float]
) -> tuple[list[Trace], str]:
    """The predictions of θ and of θ* along one input, and a title that says what they are."""
    grid, traces, title = np.linspace(*span, 200), [], recipe.target
    for key, name, color, dash in (
        ("theta", "fit", PALETTE[1], "solid"),
        ("optimum", "optimum", INK, "dot"),
    ):
        if not model[key]:
            continue
        heights, probabilities = predictions(recipe, _scores(recipe, model[key], [grid]))
        if recipe.classes:
            event = f"{recipe.target} is {recipe.classes[1]}"
            title = f"1 where {event}" if probabilities is None else f"probability that {event}"
            heights = heights if probabilities is None else probabilities[:, 1]
        traces.append(scatter(grid, heights, name, color, line={"dash": dash}))
    return traces, title


def _coincide(fit: Trace, optimum: Trace, y: Any) -> bool:
    """Whether the two curves look like one, on an axis that also holds the targets `y`."""
    first, second = (np.array(curve["y"], float) for curve in (fit, optimum))
    low, high = padded(np.append(first, y), 0)
    return bool(np.allclose(first, second, 0, _LINE_SHARE * (high - low), equal_nan=True))


def _regions(recipe: Recipe, theta: Any, spans: list[tuple[float, float]]) -> list[Trace]:
    across, upward = (np.linspace(*span, 80) for span in spans)
    grid = _scores(recipe, theta, list(np.meshgrid(across, upward)))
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
