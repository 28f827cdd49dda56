"""The report's page: findings, the figures that suit the sweep, and tables."""

import json
import math
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from html import escape
from importlib.resources import files
from string import Template
from typing import Any, NamedTuple

from gdexp.data.recipe import Recipe
from gdexp.settings import LEVELS
from gdexp.store.files import named_thetas
from gdexp.store.sweeps import Sweep
from gdexp.text import number
from gdexp.verdict.ranking import Comparison
from gdexp.verdict.record import Run
from gdexp.views import costs, geometry
from gdexp.views.curves import Curves, descent
from gdexp.views.findings import findings, overall, spoken
from gdexp.views.growth import laws
from gdexp.views.plot import Figure
from gdexp.views.tables import figure_cells

_MOST_SECTIONS, _MOST_THETAS, _FIRST_STEPS = 12, 100, 5


class Sources(NamedTuple):
    """How to get a run's curve, its theta.json, and its problem for drawing."""

    curve: Curves
    model: Callable[[Run], dict[str, Any]]
    scene: Callable[[Run], geometry.Scene | None]


def render(sweep: Sweep, sources: Sources) -> tuple[str, str]:
    """The finding, and the page that opens with it."""
    groups, body = sweep.comparisons, []
    if found := laws(sweep):
        finding, *more = found.sentences
        body += [_paragraph(" ".join(more), "lead"), *map(_figure, costs.growth(found))]
    else:
        sections = [_section(sweep, comparison, sources) for comparison in groups[:_MOST_SECTIONS]]
        finding = overall(groups) if len(groups) > 1 else sections[0][0]
        for comparison, (sentence, parts) in zip(groups, sections, strict=False):
            if len(groups) > 1:
                body += [f"<h2>{escape(comparison.name)}</h2>", _paragraph(sentence, "lead")]
            body += parts
        if len(groups) > _MOST_SECTIONS:
            body.append(
                _paragraph(f"Only the first {_MOST_SECTIONS} of {len(groups)} problems are drawn.")
            )
    body.append(_runs(sweep, groups))
    page = Template(files("gdexp.views").joinpath("report.html").read_text("utf-8")).substitute(
        experiment=escape(sweep.experiment),
        finding=escape(finding).replace(" = ", "&nbsp;=&nbsp;"),
        body="\n".join(body),
        command=escape(sweep.command),
        plotly=files("plotly").joinpath("package_data/plotly.min.js").read_text("utf-8"),
    )
    return finding, page


def _section(sweep: Sweep, comparison: Comparison, sources: Sources) -> tuple[str, list[str]]:
    curves = lru_cache(64)(lambda index: sources.curve(comparison.runs[index]))
    places = {id(run): index for index, run in enumerate(comparison.runs)}

    def curve(run: Run) -> dict[str, Any]:
        return curves(places[id(run)])

    run = comparison.usable or comparison.runs[0]
    model, sentences = sources.model(run), findings(comparison)
    recipe = model["recipe"] and Recipe.from_json(model["recipe"])
    usable = run.status != "diverged"
    if recipe and usable and ("accuracy" in run.metrics or (sweep.point and "r2" in run.metrics)):
        score = run.metrics.get("accuracy")
        quality = (
            f"has R² = {number(run.metrics['r2'])}"
            if score is None
            else f"classifies {score:.1%} of the rows correctly"
        )
        sentence = f"The fit {quality}{geometry.classified(model, sweep.point)}."
        sentences.insert(0 if len(comparison.runs) == 1 else 1, sentence)

    small, flat = (
        len(named_thetas(model)) <= 2,
        usable and recipe and geometry.has_plane_view(recipe),
    )
    scene = sources.scene(run) if small or flat else None
    fit = geometry.fit(model, scene, sweep.point) if scene and flat else None
    path = geometry.path(comparison, curve, model, scene) if scene and small else None
    drawn = [
        fit if len(comparison.runs) == 1 else None,
        None if recipe else path,
        costs.tolerances(comparison),
        descent(comparison, curve),
        costs.rates(comparison),
        costs.rate_by_tolerance(comparison),
        costs.seed_shares(comparison),
        path if recipe else None,
        fit if len(comparison.runs) > 1 else None,
    ]
    parts = [_paragraph(" ".join(sentences[1:]), "lead"), _summary(comparison)]
    parts += [_figure(figure) for figure in drawn if figure]
    if (small or flat) and not scene:
        parts.append(
            _paragraph("The data or the objective has changed or moved, so it is not drawn.")
        )
    if not recipe and small and len(comparison.runs) <= 6:
        parts.append(_first_steps(comparison, curve, model["names"]))
    parts += [_thetas(run, model), *map(_paragraph, model["notices"])]
    return sentences[0], parts


def _paragraph(text: str, kind: str = "note") -> str:
    return f'<p class="{kind}">{escape(text)}</p>' if text else ""


def _figure(figure: Figure) -> str:
    # No "<" is left in the data, so nothing in it can end its script element.
    data = json.dumps({"data": figure.traces, "layout": figure.layout}, allow_nan=False)
    data = data.replace("<", "\\u003c")
    return (
        f'<figure><h3>{escape(figure.title)}</h3><div class="plot"></div>'
        f'<script type="application/json">{data}</script>'
        f"<figcaption>{escape(figure.caption)}</figcaption></figure>"
    )


def _table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]], kind: str = "") -> str:
    def line(cells: Sequence[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    body = "".join(line(row, "td") for row in rows)
    table = f"<table><thead>{line(header, 'th')}</thead>{body}</table>"
    return f'<h3>{escape(title)}</h3><div class="scroll {kind}">{table}</div>'


def _summary(comparison: Comparison) -> str:
    if len(comparison.methods) < 2 or len(comparison.settings) == len(comparison.methods) == len(
        comparison.runs
    ):
        return ""
    if not {"optimizer.lr", "seed"} & set(comparison.varied):
        return ""

    def shown(value: float | None, digits: int = 5) -> str:
        return "–" if value is None or value == math.inf else number(value, digits)

    level, rows = comparison.level, []
    for method in comparison.methods:
        best, costs = method.best, method.best.costs(level)
        spread = f"{shown(costs[0])} to {shown(costs[-1])}" if costs[0] != costs[-1] else "–"
        lr = shown(best.lr, 3) + (" (edge of the grid)" if method.edge else "")
        there = f"{sum(map(math.isfinite, costs))} of {len(costs)}"
        rows.append([method.name, lr, shown(best.cost(level)), spread, there, shown(best.gap, 2)])
    header = [
        "method",
        "best η",
        f"epochs to {LEVELS[level]}%",
        "range",
        "seeds there",
        "final gap",
    ]
    return _table("Each method at its best η", header, rows)


def _first_steps(comparison: Comparison, curves: Curves, names: list[str]) -> str:
    tables = []
    slopes = [f"J′({names[0]})"] if len(names) == 1 else [f"∂J/∂{name}" for name in names]
    header = ["k", *names, *slopes, *(f"next {name}" for name in names)]
    for run in comparison.runs:
        theta, gradient = (
            [curves(run)[f"{kind}_{j}"] for j in range(len(names))]
            for kind in ("theta", "gradient")
        )
        columns = [*theta, *gradient, *(column[1:] for column in theta)]
        steps = range(min(_FIRST_STEPS, len(theta[0]) - 1))
        rows = ([str(k), *(number(column[k], 6) for column in columns)] for k in steps)
        table = _table(f"First steps: {spoken(run.name)}", header, rows)
        tables.append(f"<div>{table}</div>")
    return f'<div class="beside">{"".join(tables)}</div>'


def _thetas(run: Run, model: dict[str, Any]) -> str:
    entries = named_thetas(model)
    rows = [
        [name, number(value, 8), "–" if best is None else number(best, 8)]
        for name, value, best in entries[:_MOST_THETAS]
    ]
    cut = f", the first {len(rows)} entries" if len(rows) < len(entries) else ""
    return _table(f"θ of {spoken(run.name)} beside the optimum{cut}", ["", "θ", "θ*"], rows)


def _runs(sweep: Sweep, groups: list[Comparison]) -> str:
    level = max(comparison.level for comparison in groups)
    best = {id(comparison.best) for comparison in groups if len(comparison.runs) > 1}
    rows = (
        [
            spoken(run.name) + " ★" * (id(run) in best),
            run.status,
            *figure_cells(run, level),
            run.run_id[:8],
            run.reason,
        ]
        for run in sweep.entries
    )
    header = [
        "run",
        "status",
        "iterations",
        f"epochs to {LEVELS[level]}%",
        "loss",
        "gap",
        "id",
        "reason",
    ]
    return _table("The runs", header, rows, "runs")
