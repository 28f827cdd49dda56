"""What a sweep prints: one short table, and what to make of it."""

import os
import re
import sys

from gdexp.errors import listing
from gdexp.settings import LEVELS
from gdexp.store.files import named_thetas, read_theta
from gdexp.store.sweeps import Sweep
from gdexp.text import command_line, count, number, without_secrets
from gdexp.verdict.labels import label, short_key, short_value, subject
from gdexp.verdict.ranking import Comparison, SeedGroup, grouped
from gdexp.verdict.record import Run
from gdexp.verdict.status import Status
from gdexp.views import models
from gdexp.views.findings import overall, winner
from gdexp.views.page import WIDTH, Page, column_widths, near, packed, printable, program
from gdexp.views.tables import figure_cells

_MOST_ROWS, _MOST_DETAILED, _MOST_REASONS, _MOST_THETAS = 24, 3, 5, 16
_STYLES = {Status.CONVERGED: "green", Status.DIVERGED: "red", Status.NOISE_FLOOR: "cyan"}
_SCORES = {
    "r2": "R²",
    "test_r2": "test R²",
    "accuracy": "accuracy",
    "test_accuracy": "test accuracy",
}
_KEPT_BY_ANY_METHOD = re.compile(
    r"(?!optimizer[.=])|optimizer\.(init|stop|tol|max_iter|max_epochs)="
)


def show_sweep(sweep: Sweep, notices: list[str], words: list[tuple[str, ...]]) -> None:
    """`words` ask for each of the sweep's runs alone."""
    page, groups = Page(), sweep.comparisons
    several_files = len({subject(run.config) for run in sweep.results}) > 1
    about_data = (
        f"{subject(run.config)}: {notice}" if several_files else notice
        for run in sweep.results
        for notice in run.notices
    )
    for notice in dict.fromkeys([*notices, *about_data]):
        page.paragraph(notice, "dim")
    if groups:
        if page.lines:
            page.line()
        fitted = _models(page, sweep) if sweep.choices else _problems(page, sweep)
        alone = len(sweep.entries) == 1
        _reasons(page, [run for run in sweep.results if alone or run.status != Status.CONVERGED])
        page.line()
        _next_steps(page, sweep, fitted, words)
    page.show()
    for runs in grouped((run for run in sweep.entries if not run.metrics), lambda run: run.reason):
        which = (
            f" in {listing((r.name for r in runs), 3)}" if len(runs) < len(sweep.entries) else ""
        )
        kind = "Skipped" if runs[0].status == Status.SKIPPED and groups else "Error"
        print(printable(f"{kind}{which}: {runs[0].reason}"), file=sys.stderr)


def _models(page: Page, sweep: Sweep) -> list[Run]:
    """Like `_problems`, for a choice among models."""
    for choice in sweep.choices:
        several, room = len(sweep.choices) > 1, max(_MOST_ROWS // len(sweep.choices), 1)
        beyond = set(choice.ranking[room:])
        shown = [model for model in choice.candidates if model not in beyond][: 2 * room]
        header, *rows = cells = models.table(choice, shown)
        widths, figures = column_widths(cells), len(header) - len(choice.keys) - 1
        if several:
            page.paragraph(choice.name, "bold")
        page.row(" ", header, widths, figures, "bold")
        for model, row in zip(shown, rows, strict=True):
            best = model is choice.ranking[0]
            page.row("*" if best else " ", row, widths, figures, "bold" if best else "")
        if len(shown) < len(choice.candidates):
            page.line(
                f"The best of them; model_choice.csv has all {len(choice.candidates):,}.", "dim"
            )
        page.line()
        split = " on the first split" if choice.ranking[0].splits > 1 else ""
        page.paragraph(f"Best: {choice.ranking[0].name}, {_facts(choice.best, split)}", "bold")
        page.paragraph(" ".join(models.verdict(choice)))
        if several:
            page.line()
        else:
            _theta(page, sweep, choice.best, digits=6)
    return sweep.bests


def _problems(page: Page, sweep: Sweep) -> list[Run]:
    """The table and the verdicts. It gives the runs to predict with."""
    _table(page, groups := sweep.comparisons)
    if len(groups) > 1:
        page.line()
        page.paragraph(overall(groups), "bold")
    detailed = groups if len(groups) <= _MOST_DETAILED else []
    for comparison in detailed:
        page.line()
        _details(page, sweep, comparison, named=len(groups) > 1)
    chosen = (comparison.reference or comparison.usable for comparison in detailed)
    return [run for run in chosen if run and run.is_fit_to_use]


def _shown_runs(groups: list[Comparison]) -> tuple[list[list[Run]], str]:
    """The rows of each problem: all runs, or each method at its best, or the best alone."""
    if sum(len(comparison.runs) for comparison in groups) <= _MOST_ROWS:
        return [comparison.runs for comparison in groups], ""
    chosen, room = [], max(_MOST_ROWS // len(groups), 1)
    for comparison in groups[:_MOST_ROWS]:
        places = {setting: place for place, setting in enumerate(comparison.ranking())}
        bests = sorted(
            (m.best for m in comparison.methods), key=lambda s: places.get(s, len(places))
        )
        runs = [setting.typical for setting in bests] + list(filter(None, [comparison.reference]))
        chosen.append(runs[:room])
    total = sum(len(comparison.runs) for comparison in groups)
    return chosen, f"Each method at its best; results.csv has all {total:,} runs."


def _table(page: Page, groups: list[Comparison]) -> None:
    keys, (chosen, note) = groups[0].varied or ["optimizer.name"], _shown_runs(groups)
    rows, headers = {}, {}
    for comparison, runs in zip(groups, chosen, strict=False):
        figures = ["iterations", f"epochs to\n{LEVELS[comparison.level]}%", "loss", "gap"]
        headers[comparison.level] = [*(short_key(key, keys) for key in keys), "status", *figures]
        for run in runs:
            varied = (short_value(run.flat[key]) if key in run.flat else "-" for key in keys)
            rows[id(run)] = [*varied, run.status, *figure_cells(run, comparison.level)]
    everything = [*headers.values(), *rows.values()]
    widths = column_widths(everything)
    if 2 + sum(widths) + len(widths) - 1 > WIDTH:
        # Too many keys for a column each: one column holds them all, over several lines.
        room = WIDTH - 2 - sum(width + 1 for width in widths[len(keys) :])
        for cells in everything:
            cells[: len(keys)] = [packed(cells[: len(keys)], room, " ")]
        widths = column_widths(everything)
    level = None
    for comparison, runs in zip(groups, chosen, strict=False):
        if level != comparison.level:
            page.row(" ", headers[level := comparison.level], widths, 4, "bold")
        if len(groups) > 1:
            page.paragraph(comparison.name, "bold")
        for run in runs:
            best = run is comparison.best and len(comparison.runs) > 1
            line = page.row("*" if best else " ", rows[id(run)], widths, 4, "bold" if best else "")
            line.highlight_words([f" {run.status} "], _STYLES.get(run.status, "yellow"))
    if note:
        page.line(note, "dim")


def _details(page: Page, sweep: Sweep, comparison: Comparison, named: bool) -> None:
    where, best, run = f" on {comparison.name}" if named else "", comparison.best, comparison.usable
    contested = best and len(comparison.runs) > 1
    if not run:
        page.paragraph(f"No best run{where}: every setting diverged.", "bold")
    elif best and contested:
        page.paragraph(f"Best{where}: {best.name}, {_facts(best)}", "bold")
        if len(comparison.settings) > 1 and (sentence := winner(comparison)):
            page.paragraph(sentence)
        if run is not best:
            page.paragraph(
                f"Its θ is not fit to use. Nearest the optimum: {run.name}, {_facts(run)}"
            )
    else:
        page.paragraph(f"R{_facts(run, where)[1:]}", "bold")
    if run and (run.is_fit_to_use or not contested):
        _theta(page, sweep, run, digits=6 if contested else 9)
    elif run:
        page.paragraph("No run is near enough to the optimum for its θ to be used.")
    _tuned(page, comparison)
    _limits(page, comparison)


def _facts(run: Run, where: str = "") -> str:
    scores = [
        f"{name} = {number(run.metrics[key], 6)}"
        for key, name in _SCORES.items()
        if key in run.metrics
    ]
    if "r2" in run.metrics and not run.flat["dataset.intercept"]:
        scores[0] += " (centred: against the mean of y, which this model lacks)"
    if "n_nonzero" in run.metrics:
        scores.append(f"{run.metrics['n_nonzero']:,.0f} not zero")
    return ", ".join([f"run {run.run_id[:8]}{where}", *scores])


def _theta(page: Page, sweep: Sweep, run: Run, digits: int) -> None:
    pairs = named_thetas(read_theta(sweep.artifacts(run.run_id)))
    items = [f"{name} = {number(value, digits)}" for name, value, _ in pairs[:_MOST_THETAS]]
    if len(pairs) > _MOST_THETAS:
        items.append(f"and {len(pairs) - _MOST_THETAS:,} more in theta.json")
    for index, line in enumerate(packed(map(printable, items), WIDTH - 3, "   ").split("\n")):
        page.line(("   " if index else "θ: ") + line)


def _tuned(page: Page, comparison: Comparison) -> None:
    def choice(setting: SeedGroup) -> str:
        level = setting.typical.metrics.get("tune_accuracy")
        aim = f"to {LEVELS[level]}%" if level else "for the smallest gap"
        name = setting.name.replace("lr=tune", "").strip() or setting.method
        return f"{name} {number(setting.lr or 0)} ({aim})"

    if tuned := [s for s in comparison.settings if "tune_epochs" in s.typical.metrics]:
        page.paragraph(f"Tuned η: {listing(map(choice, tuned), 16)}.")


def _limits(page: Page, comparison: Comparison) -> None:
    limited = (run for run in comparison.runs if "lr_limit" in run.metrics)
    families = grouped(limited, lambda run: (run.flat["optimizer.name"], run.metrics["lr_limit"]))
    for runs in families[:6]:
        namesakes = [
            r[0] for r in families if r[0].flat["optimizer.name"] == runs[0].flat["optimizer.name"]
        ]
        telling = [
            key
            for key in comparison.varied
            if len({str(run.flat.get(key)) for run in namesakes})
            > 1
            == len({str(run.flat.get(key)) for run in runs})
        ]
        ending = "." if runs[0].limit_is_sharp else ", and may be beyond."
        name, limit = (
            label(runs[0].config, ["optimizer.name", *telling]),
            runs[0].metrics["lr_limit"],
        )
        page.paragraph(f"{name} is stable for 0 < η < {number(limit)}{ending}")
    edges = (
        f"{method.best.method} at {number(method.best.lr or 0)}, the {method.edge} tried"
        for method in comparison.methods
        if method.edge
    )
    if cases := list(dict.fromkeys(edges))[:8]:
        page.paragraph(f"The best η is on the edge of the grid: {'; '.join(cases)}.")


def _reasons(page: Page, runs: list[Run]) -> None:
    """Among many, reasons that differ only in their numbers are told once."""
    exact = len(runs) <= _MOST_REASONS
    alike = grouped(
        runs,
        lambda run: (
            run.reason
            if exact
            else (run.status, re.sub(r"\d[-\d.,e]*", "", run.reason.partition(";")[0]))
        ),
    )
    turns = {
        id(same): turn
        for kind in grouped(alike, lambda same: same[0].status)
        for turn, same in enumerate(kind)
    }
    told = sorted(alike, key=lambda same: turns[id(same)])[:_MOST_REASONS]
    if runs:
        page.line()
    for same in told:
        names = listing((run.name for run in same), 3) if exact else same[0].name
        more = f" (and {len(same) - 1:,} like it)" if same[1:] and not exact else ""
        page.paragraph(f"{names}{more}: {same[0].reason}")
    if rest := len(runs) - sum(map(len, told)):
        page.line(f"results.csv has the reasons of {rest:,} more.")


def _next_steps(page: Page, sweep: Sweep, fitted: list[Run], words: list[tuple[str, ...]]) -> None:
    if reused := sum(run.reused for run in sweep.entries):
        total = count(len(sweep.entries), "run")
        page.line(f"Reused {reused:,} of {total}; tracking.reuse=false repeats them.")
    uri = sweep.location.named
    store = (
        [f"tracking.uri={without_secrets(uri)}"]
        if uri and uri != os.environ.get("MLFLOW_TRACKING_URI")
        else []
    )
    bests = set(map(id, sweep.bests))
    advised = [pair for pair in zip(sweep.entries, words, strict=True) if pair[0].advice]
    if advised:
        run, own = min(advised, key=lambda pair: (id(pair[0]) not in bests, pair[0].gap))
        page.line(f"Try:     {program()} {command_line([*_following(own, run.advice), *store])}")
    page.line(f"Results: {near(sweep.folder / 'results.csv')}")
    page.line(f"Compare: {program()} ui")
    page.line(f"Report:  {program()} report")
    for chosen in fitted:
        if path := chosen.flat.get("dataset.path"):
            page.line(
                f"Predict: {program()} {command_line(['predict', chosen.run_id[:8], path, *store])}"
            )


def _following(words: tuple[str, ...], advice: list[str]) -> list[str]:
    """A run's own words with the advice in place of those that it makes needless."""
    changed = {word.partition("=")[0] for word in advice}
    kept = [word for word in words if word.partition("=")[0] not in changed]
    if "optimizer=analytic" in advice:
        kept = [word for word in kept if not word.startswith("optimizer.")]
    elif "optimizer" in changed:
        kept = [word for word in kept if _KEPT_BY_ANY_METHOD.match(word)]
    return kept + advice
