"""The report's page: findings, the figures that suit the sweep, and tables."""

from html import escape
from importlib.resources import files
from string import Template
from typing import Any

from gdexp.data.recipe import Recipe
from gdexp.ranking.comparison import Comparison
from gdexp.ranking.record import Run
from gdexp.settings import LEVELS
from gdexp.store.files import named_thetas
from gdexp.store.sweeps import Sweep
from gdexp.text import listing, number
from gdexp.views.figures.catalog import MOST_PROBLEMS, Catalog
from gdexp.views.figures.fit import prediction_clause
from gdexp.views.figures.sweep import Figures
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


def render(catalog: Catalog) -> tuple[str, str]:
    """Return the sweep's main finding, and the HTML page that opens with it."""
    sweep, drawn = catalog.sweep, catalog.figures(None)
    profile = [figure(drawn.pop("profile"))] if "profile" in drawn else []
    if catalog.laws:
        finding, *more = catalog.laws.sentences
        body = [paragraph(" ".join(more), "lead"), *map(figure, drawn.values())]
        body += _across_problems(sweep, profile)
    else:
        finding, body = _problems(catalog)
        body = _across_problems(sweep, profile) + body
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


def _across_problems(sweep: Sweep, profile: list[str]) -> list[str]:
    """The table of the methods' records, their profile, and who leads on each problem."""
    if not sweep.records:
        return []
    header, *rows = overall_cells(sweep.records)
    parts = [table("All problems", header, rows), paragraph(overall_legend(sweep))]
    header, *rows = problem_cells(sweep.comparisons)
    return [*parts, *profile, table("The best on each problem", header, rows)]


def _standings(comparison: Comparison) -> str:
    entrants = best_of_each(comparison)
    header, *rows = race_cells(comparison, entrants)
    for row, (_, setting) in zip(rows, entrants, strict=True):
        row[0] += " ★" * (setting in comparison.leaders)
    edges = listing(method.name for method in comparison.standings if method.edge)
    legend = race_legend([comparison], "★")
    legend += f" The best η is on the edge of the grid for {edges}." if edges else ""
    return table("Each method at its best η", header, rows) + paragraph(legend)


def _problems(catalog: Catalog) -> tuple[str, list[str]]:
    """The main finding, and the HTML of every problem that is drawn."""
    sweep, sections = catalog.sweep, []
    groups = [figures.comparison for figures in catalog.problems]
    for index, figures in enumerate(catalog.problems[:MOST_PROBLEMS]):
        name, (sentence, parts) = figures.comparison.name, _section(catalog, figures)
        for choice in sweep.choices[index : index + 1]:
            heading = [f"<h2>The winner: {escape(name)}</h2>", paragraph(sentence, "lead")]
            name, (sentence, *more) = choice.name, models.verdict(choice)
            header, *rows = models.table(
                choice, choice.ranking + [c for c in choice.candidates if c not in choice.ranking]
            )
            opening = [
                paragraph(" ".join(more), "lead"),
                *map(figure, catalog.figures(choice).values()),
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


def _section(catalog: Catalog, figures: Figures) -> tuple[str, list[str]]:
    """The main finding about one problem, and the HTML that follows it."""
    sweep, comparison, run = catalog.sweep, figures.comparison, figures.run
    model, sentences = figures.model, findings(comparison)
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
    several = len({setting.method for setting in comparison.settings}) > 1
    parts = [paragraph(" ".join(sentences[1:]), "lead"), paragraph(methods_used(comparison))]
    if several or 1 < len(comparison.methods) < len(comparison.runs):
        parts.append(_standings(comparison))
    parts += map(figure, catalog.figures(figures).values())
    parts += map(paragraph, figures.omissions)
    if not recipe and has_drawable_theta and len(comparison.runs) <= _MOST_STEP_TABLES:
        steps = (_first_steps(run, figures.curve(run), model["names"]) for run in comparison.runs)
        parts.append(f'<div class="beside">{"".join(steps)}</div>')
    return sentences[0], [*parts, _thetas(run, model), *map(paragraph, model["notices"])]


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
            *figure_cells(
                run,
                sweep.cost,
                cost=run.cost(level, sweep.cost) if "final_gap" in run.metrics else None,
            ),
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
