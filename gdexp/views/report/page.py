"""The report's page: findings, the figures that suit the sweep, and tables."""

import re
from collections.abc import Iterable
from html import escape
from importlib.resources import files
from string import Template
from typing import NamedTuple

from gdexp.ranking.choice import Choice
from gdexp.store.files import named_thetas
from gdexp.text import number
from gdexp.views.figures.catalog import MOST_PROBLEMS, Catalog
from gdexp.views.figures.fit import prediction_clause
from gdexp.views.figures.sweep import Figures
from gdexp.views.report import subject, tables
from gdexp.views.report.markup import figure, paragraph
from gdexp.views.summary import models
from gdexp.views.summary.fairness import inequalities
from gdexp.views.summary.findings import early_lead, findings, methods_used
from gdexp.views.summary.overall import overall

_MOST_TABULATED = 100  # problems. summary.csv has the rest.
_MOST_STEP_TABLES = 6  # They stand side by side.


class _Section(NamedTuple):
    findings: list[str]  # the most important first
    subject: str  # what was minimized, and how
    parts: list[str]  # the HTML that follows

    def under(self, heading: str) -> list[str]:
        lead = paragraph(" ".join(self.findings), "lead")
        return [f"<h2>{escape(heading)}</h2>", lead, paragraph(self.subject), *self.parts]


def render(catalog: Catalog) -> tuple[str, str]:
    """Return the sweep's main finding, and the HTML page that opens with it."""
    sweep, whole = catalog.sweep, _whole(catalog)
    headline, *rest = _first_sentence_apart(whole.findings[0], sweep.style.labels.values())
    body = [
        paragraph(" ".join(rest + whole.findings[1:]), "lead"),
        paragraph(whole.subject),
        paragraph(" ".join(inequalities(sweep))),
        *whole.parts,
        tables.runs(sweep),
    ]
    page = Template(_read("report.html")).substitute(
        title="gdexp report"
        if sweep.experiment == "gdexp"
        else f"{escape(sweep.experiment)}: gdexp report",
        headline=escape(headline).replace(" = ", "&nbsp;=&nbsp;"),
        body="\n".join(filter(None, body)),
        command=escape(sweep.command),
        style=_read("report.css"),
        script=_read("tables.js") + _read("figures.js"),
        plotly=_read("package_data/plotly.min.js", "plotly"),
    )
    return whole.findings[0], page


def _first_sentence_apart(text: str, labels: Iterable[str]) -> list[str]:
    """A full stop within a label, as in "Cauchy et al. 1847", ends no sentence."""
    marks = re.finditer("|".join([*map(re.escape, labels), r"(?P<stop>\. )"]), text)
    end = next((mark.end() for mark in marks if mark["stop"]), None)
    return [text[: end - 1], text[end:]] if end else [text]


def _read(name: str, package: str = "gdexp.views.report") -> str:
    return files(package).joinpath(name).read_text("utf-8")


def _whole(catalog: Catalog) -> _Section:
    """All that stands above the table of runs."""
    sweep, drawn = catalog.sweep, catalog.figures(None)
    profile = [figure(drawn.pop("profile"))] if "profile" in drawn else []
    across = [tables.records(sweep), *profile, tables.leaders(sweep)] if sweep.records else []
    if catalog.laws:
        parts = [*map(figure, drawn.values()), *across]
        return _Section(catalog.laws.sentences, subject.of_many(sweep.results), parts)
    problems = catalog.problems
    if sweep.choices:
        pairs = zip(sweep.choices, problems[:MOST_PROBLEMS], strict=False)
        sections = [(choice.name, _choice(catalog, choice, figures)) for choice, figures in pairs]
    else:
        sections = [(f.comparison.name, _problem(catalog, f)) for f in problems[:MOST_PROBLEMS]]
    if len(problems) == 1:
        return sections[0][1]
    parts = across + [part for name, section in sections for part in section.under(name)]
    if len(problems) > MOST_PROBLEMS:
        cut = f"Only the first {MOST_PROBLEMS} of {len(problems)} problems are drawn."
        parts.append(paragraph(cut))
    for figures in problems[MOST_PROBLEMS:_MOST_TABULATED] if sweep.records else ():
        about = subject.of_problem(figures.run, figures.model)
        parts += _Section([], about, [tables.standings(figures.comparison)]).under(
            figures.comparison.name
        )
    winners = "; ".join(f"{c.winner.name} is the choice on {c.name}" for c in sweep.choices)
    return _Section([f"{winners}." if winners else overall(sweep)], "", parts)


def _choice(catalog: Catalog, choice: Choice, figures: Figures) -> _Section:
    """A choice among models, and then the descent of its winner."""
    winner = _problem(catalog, figures)._replace(subject=methods_used(figures.comparison))
    parts = [*map(figure, catalog.figures(choice).values()), tables.candidates(choice)]
    parts += winner.under(f"The winner: {figures.comparison.name}")
    about = subject.of_problem(figures.run, figures.model, without=choice.keys)
    return _Section(models.verdict(choice), about, parts)


def _problem(catalog: Catalog, figures: Figures) -> _Section:
    comparison, run, model = figures.comparison, figures.run, figures.model
    parts = [*map(figure, catalog.figures(figures).values()), *map(paragraph, figures.omissions)]
    about = subject.of_problem(run, model)
    several = len({setting.method for setting in comparison.settings}) > 1
    if several or 1 < len(comparison.methods) < len(comparison.runs):
        parts.insert(0, tables.standings(comparison))
    else:
        about += f" {methods_used(comparison)}"

    # Drawing may have repeated the runs, so only now are their curves those of the figure.
    sentences = findings(comparison) + early_lead(comparison, figures.curve)
    is_alone = len(comparison.runs) == 1
    if fit := _fit_sentence(figures, catalog.sweep.point):
        sentences.insert(0 if is_alone else 1, fit)
    sentences += models.validation(run)

    is_small = len(named_thetas(model)) <= 2 and len(comparison.runs) <= _MOST_STEP_TABLES
    if is_small and not model["recipe"]:
        steps = (tables.first_steps(r, figures.curve(r), model["names"]) for r in comparison.runs)
        parts.append(f'<div class="beside">{"".join(steps)}</div>')
    # A race on data is about the methods. θ is the point of one fit, or of a function's minimum.
    if run.status != "diverged" and (is_alone or catalog.sweep.choices or not model["recipe"]):
        parts.append(tables.thetas(run, model))
    return _Section(sentences, about, [*parts, *map(paragraph, model["notices"])])


def _fit_sentence(figures: Figures, point: list[float] | None) -> str:
    """How well a classifier fits, or a regression that is asked for a prediction."""
    run, model = figures.run, figures.model
    if not model["recipe"] or run.status == "diverged":
        return ""
    if "accuracy" in run.metrics:
        quality = f"classifies {run.metrics['accuracy']:.1%} of the rows correctly"
    elif point and "r2" in run.metrics:
        quality = f"has R² = {number(run.metrics['r2'])}"
    else:
        return ""
    return f"The fit {quality}{prediction_clause(model, point)}."
