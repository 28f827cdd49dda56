"""The report's page: findings, the figures that suit the sweep, and tables."""

from collections.abc import Callable
from html import escape
from importlib.resources import files
from string import Template
from typing import Any

from gdexp.data.recipe import Recipe
from gdexp.ranking.comparison import Comparison
from gdexp.ranking.record import Run
from gdexp.settings import LEVELS
from gdexp.store.curves import has_path
from gdexp.store.files import named_thetas, read_theta
from gdexp.store.sweeps import Sweep
from gdexp.text import listing, number
from gdexp.views.figures import costs
from gdexp.views.figures.fit import fit_figure, is_drawable, prediction_clause
from gdexp.views.figures.growth import growth_figures, laws
from gdexp.views.figures.models import loss_figures
from gdexp.views.figures.path import path_figure, with_paths
from gdexp.views.figures.plot import Figure
from gdexp.views.figures.profile import profile
from gdexp.views.figures.scene import Scene
from gdexp.views.figures.sweep import (
    MOST_PROBLEMS,
    MOST_REPEATED_SECONDS,
    Figures,
    drawn_problems,
    is_quick_to_repeat,
)
from gdexp.views.report.markup import figure, paragraph, table
from gdexp.views.summary import models
from gdexp.views.summary.cells import best_of_each, figure_cells, race_cells, race_legend
from gdexp.views.summary.fairness import inequalities
from gdexp.views.summary.findings import findings, methods_used
from gdexp.views.summary.overall import overall, overall_cells, overall_legend, problem_cells
from gdexp.views.summary.race import with_symbols

_MOST_THETAS = 100  # theta.json has the rest.
_MOST_TABULATED = 100  # problems. summary.csv has the rest.
_FIRST_STEPS = 5  # A student can check about so many by hand.
_MOST_STEP_TABLES = 6  # They stand side by side.
_MOST_RUNS_WITH_EVERY_REASON = 12  # In a longer table, converged runs go without theirs.
Scenes = Callable[[Run], Scene | None]  # sets a run's problem up again


def render(sweep: Sweep, scenes: Scenes) -> tuple[str, str]:
    """Return the sweep's main finding, and the HTML page that opens with it."""
    if found := laws(sweep):
        finding, *more = found.sentences
        body = [paragraph(" ".join(more), "lead"), *map(figure, growth_figures(found))]
        body += _across_problems(sweep)
    else:
        finding, body = _problems(sweep, scenes)
        body = _across_problems(sweep) + body
    body.insert(0, paragraph(" ".join(inequalities(sweep))))
    page = Template(
        files("gdexp.views.report").joinpath("report.html").read_text("utf-8")
    ).substitute(
        title="gdexp report"
        if sweep.experiment == "gdexp"
        else f"{escape(sweep.experiment)}: gdexp report",
        finding=escape(finding).replace(" = ", "&nbsp;=&nbsp;"),
        body="\n".join([*body, _runs(sweep)]),
        command=escape(sweep.command),
        plotly=files("plotly").joinpath("package_data/plotly.min.js").read_text("utf-8"),
    )
    return finding, page


def _across_problems(sweep: Sweep) -> list[str]:
    """The table of the methods' records, their profile, and who leads on each problem."""
    if not sweep.records:
        return []
    header, *rows = overall_cells(sweep.records)
    parts = [table("All problems", header, rows), paragraph(overall_legend(sweep))]
    parts += [figure(drawn)] if (drawn := profile(sweep)) else []
    header, *rows = problem_cells(sweep.comparisons)
    return [*parts, table("The best on each problem", header, rows)]


def _standings(comparison: Comparison) -> str:
    entrants = best_of_each(comparison)
    header, *rows = race_cells(comparison, entrants)
    for row, (_, setting) in zip(rows, entrants, strict=True):
        row[0] += " ★" * (setting in comparison.leaders)
    edges = listing(method.name for method in comparison.standings if method.edge)
    legend = race_legend([comparison], "★")
    legend += f" The best η is on the edge of the grid for {edges}." if edges else ""
    return table("Each method at its best η", header, rows) + paragraph(legend)


def _problems(sweep: Sweep, scenes: Scenes) -> tuple[str, list[str]]:
    """The main finding, and the HTML of every problem that is drawn."""
    groups, sections = drawn_problems(sweep), []
    for index, comparison in enumerate(groups[:MOST_PROBLEMS]):
        name, (sentence, parts) = comparison.name, _section(sweep, comparison, scenes)
        for choice in sweep.choices[index : index + 1]:
            heading = [f"<h2>The winner: {escape(name)}</h2>", paragraph(sentence, "lead")]
            name, (sentence, *more) = choice.name, models.verdict(choice)
            header, *rows = models.table(
                choice, choice.ranking + [c for c in choice.candidates if c not in choice.ranking]
            )
            opening = [
                paragraph(" ".join(more), "lead"),
                *map(figure, loss_figures(choice).values()),
            ]
            parts = [*opening, table("The models", header, rows), *heading, *parts]
        sections.append((name, sentence, parts))
    if len(groups) == 1:
        return sections[0][1:]
    body = [
        part
        for name, sentence, parts in sections
        for part in (f"<h2>{escape(name)}</h2>", paragraph(sentence, "lead"), *parts)
    ]
    if len(groups) > MOST_PROBLEMS:
        body.append(
            paragraph(f"Only the first {MOST_PROBLEMS} of {len(groups)} problems are drawn.")
        )
    for comparison in groups[MOST_PROBLEMS:_MOST_TABULATED] if sweep.records else ():
        body += [f"<h2>{escape(comparison.name)}</h2>", _standings(comparison)]
    winners = "; ".join(f"{c.winner.name} is the choice on {c.name}" for c in sweep.choices)
    return f"{winners}." if winners else overall(sweep), body


def _section(sweep: Sweep, comparison: Comparison, scenes: Scenes) -> tuple[str, list[str]]:
    """The main finding about one problem, and the HTML that follows it."""
    figures, run = Figures(sweep, comparison), comparison.usable or comparison.runs[0]
    model, sentences = read_theta(sweep.artifacts(run.run_id)), findings(comparison)
    recipe = model["recipe"] and Recipe.from_json(model["recipe"])
    usable, alone = run.status != "diverged", len(comparison.runs) == 1
    if recipe and usable and ("accuracy" in run.metrics or (sweep.point and "r2" in run.metrics)):
        score = run.metrics.get("accuracy")
        quality = (
            f"has R² = {number(run.metrics['r2'])}"
            if score is None
            else f"classifies {score:.1%} of the rows correctly"
        )
        sentence = f"The fit {quality}{prediction_clause(model, sweep.point)}."
        sentences.insert(0 if alone else 1, sentence)

    sentences += models.validation(run)

    has_drawable_theta = len(named_thetas(model)) <= 2
    has_drawable_data = usable and recipe and is_drawable(recipe)
    scene = scenes(run) if has_drawable_theta or has_drawable_data or figures.coarse else None
    if scene:
        figures.repeat(figures.coarse, scene)
    fit = fit_figure(model, scene, sweep.point) if scene and has_drawable_data else None
    path, missing = _path(figures, model, scene) if scene and has_drawable_theta else (None, "")
    several = len({setting.method for setting in comparison.settings}) > 1
    drawn = [
        fit if alone else None,
        None if recipe else path,
        costs.tolerances(comparison),
        figures.descent(),
        figures.descent("seconds") if several and (recipe or sweep.cost == "seconds") else None,
        figures.rates(),
        figures.trials(),
        costs.rate_by_tolerance(comparison),
        costs.seed_shares(comparison, figures.looks),
        path if recipe else None,
        None if alone else fit,
    ]
    parts = [paragraph(" ".join(sentences[1:]), "lead"), paragraph(methods_used(comparison))]
    if several or 1 < len(comparison.methods) < len(comparison.runs):
        parts.append(_standings(comparison))
    parts += [figure(one) for one in drawn if one]
    if (has_drawable_theta or has_drawable_data or figures.coarse) and not scene:
        missing = (
            "The data or the objective has changed or moved, so the figures that need it are left "
            "out or drawn from a few recorded points."
        )
    if missing:
        parts.append(paragraph(missing))
    if not recipe and has_drawable_theta and len(comparison.runs) <= _MOST_STEP_TABLES:
        steps = (_first_steps(run, figures.curve(run), model["names"]) for run in comparison.runs)
        parts.append(f'<div class="beside">{"".join(steps)}</div>')
    return sentences[0], [*parts, _thetas(run, model), *map(paragraph, model["notices"])]


def _path(figures: Figures, model: dict[str, Any], scene: Scene) -> tuple[Figure | None, str]:
    """The figure of θ's path, or else the reason why it is left out.

    On a user's data the path is never stored, so the runs have to be repeated.
    """
    looks = with_paths(figures.looks)
    runs = [look.setting.typical for look in looks]
    lacking = [run for run in runs if not has_path(figures.curve(run))]
    figures.repeat(lacking, scene)
    if all(has_path(figures.curve(run)) for run in lacking):
        return path_figure(looks, figures.curve, model, scene), ""
    cause = (
        "the runs now end elsewhere than they did"
        if is_quick_to_repeat(lacking)
        else f"the runs would take over {MOST_REPEATED_SECONDS} seconds to repeat"
    )
    return None, f"The path downhill is left out: it is not recorded, and {cause}."


def _first_steps(run: Run, curve: dict[str, Any], names: list[str]) -> str:
    slopes = [f"J′({names[0]})"] if len(names) == 1 else [f"∂J/∂{name}" for name in names]
    header = ["k", *names, *slopes, *(f"next {name}" for name in names)]
    theta, gradient = (
        [curve[f"{kind}_{j}"] for j in range(len(names))] for kind in ("theta", "gradient")
    )
    columns = [*theta, *gradient, *(column[1:] for column in theta)]
    steps = range(min(_FIRST_STEPS, len(theta[0]) - 1))
    rows = ([str(k), *(number(column[k], 6) for column in columns)] for k in steps)
    return f"<div>{table(f'First steps: {with_symbols(run.name)}', header, rows)}</div>"


def _thetas(run: Run, model: dict[str, Any]) -> str:
    entries = named_thetas(model)
    rows = [
        [name, number(value, 8), "–" if best is None else number(best, 8)]
        for name, value, best in entries[:_MOST_THETAS]
    ]
    cut = f", the first {len(rows)} entries" if len(rows) < len(entries) else ""
    return table(f"θ of {with_symbols(run.name)} beside the optimum{cut}", ["", "θ", "θ*"], rows)


def _runs(sweep: Sweep) -> str:
    level = max(comparison.level for comparison in sweep.comparisons)
    best = set(map(id, sweep.bests)) if len(sweep.results) > len(sweep.bests) else set()
    is_long = len(sweep.entries) > _MOST_RUNS_WITH_EVERY_REASON
    rows = (
        [
            with_symbols(run.name) + (" ★" if id(run) in best else ""),
            run.status,
            run.flat["optimizer.name"],
            number(run.metrics["lr"]) if "lr" in run.metrics else "-",
            *figure_cells(run, level, sweep.cost),
            number(run.metrics["solve_seconds"], 2) if run.metrics else "-",
            run.run_id[:8],
            *([] if run.status == "converged" and is_long else [run.reason]),
        ]
        for run in sweep.entries
    )
    header = "run", "status", "method", "η", "iterations", f"{sweep.cost} to {LEVELS[level]}%"
    star = (
        f"★ marks the best {'model' if sweep.choices else 'run of each problem'}. " if best else ""
    )
    note = paragraph(f"{star}A click on a heading sorts by it.")
    return table("The runs", [*header, "loss", "gap", "seconds", "id"], rows, "runs") + note
