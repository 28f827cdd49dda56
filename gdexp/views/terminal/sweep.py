"""What a sweep prints: one short table, and what to make of it."""

import re
import sys

from gdexp.grouping import grouped
from gdexp.ranking.comparison import Comparison, SeedGroup
from gdexp.ranking.labels import SCORES, label, subject
from gdexp.ranking.record import Run
from gdexp.store.files import named_thetas, read_theta
from gdexp.store.sweeps import Sweep
from gdexp.text import listing, number, printable
from gdexp.verdict.status import Status
from gdexp.views.summary import models
from gdexp.views.summary.fairness import inequalities
from gdexp.views.summary.findings import winner_unless_trivial
from gdexp.views.summary.overall import overall, overall_cells, overall_legend
from gdexp.views.terminal.next_steps import next_steps
from gdexp.views.terminal.page import WIDTH, Page, column_widths, packed
from gdexp.views.terminal.run_table import MOST_ROWS, run_table

# These limits keep the output of a large sweep to about one screen. results.csv has the rest.
_MOST_DETAILED = 3  # problems that get a verdict and θ of their own
_MOST_REASONS = 5
_MOST_NAMES = 3  # runs that are named for one reason
_MOST_THETAS = _MOST_TUNED = 16
_MOST_LIMITS = 6
_MOST_EDGES = 8


def show_sweep(sweep: Sweep, notices: list[str], words: list[tuple[str, ...]]) -> None:
    """Print a sweep's results. `words` holds, for each run, the overrides that repeat it."""
    page, groups = Page(), sweep.comparisons
    several_files = len({subject(run.config) for run in sweep.results}) > 1
    about_data: dict[str, str] = {}
    for run in sorted(sweep.results, key=lambda run: run.reused):  # Only new runs quote cells.
        where = f"{subject(run.config)}: " if several_files else ""
        for notice in run.notices:
            about_data.setdefault(where + notice, where + run.on_screen(notice))
    for notice in [*notices, *about_data.values()]:
        page.paragraph(notice, "dim")
    if groups:
        if page.lines:
            page.line()
        fitted = _models(page, sweep) if sweep.choices else _problems(page, sweep)
        alone = len(sweep.entries) == 1
        _reasons(page, [run for run in sweep.results if alone or run.status != Status.CONVERGED])
        _conclusion(page, sweep)
        page.line()
        next_steps(page, sweep, fitted, words)
    page.show()
    failed = (run for run in sweep.entries if not run.metrics)
    for runs in grouped(failed, lambda run: run.on_screen(run.reason)):
        which = (
            f" in {listing((r.name for r in runs), _MOST_NAMES)}"
            if len(runs) < len(sweep.entries)
            else ""
        )
        kind = "Skipped" if runs[0].status == Status.SKIPPED and groups else "Error"
        print(printable(f"{kind}{which}: {runs[0].on_screen(runs[0].reason)}"), file=sys.stderr)


def _models(page: Page, sweep: Sweep) -> list[Run]:
    """Show the table and the verdict of each choice among models. Return the winning runs."""
    for choice in sweep.choices:
        several, room = len(sweep.choices) > 1, max(MOST_ROWS // len(sweep.choices), 1)
        unranked = [model for model in choice.candidates if model not in choice.ranking]
        kept = {choice.winner, *choice.ranking[:room], *unranked[:room]}
        shown = [model for model in choice.candidates if model in kept]
        header, *rows = models.table(choice, shown)
        header = ["\n".join(printable(name).rsplit(" ", 1)) for name in header]
        widths, figures = column_widths([header, *rows]), len(header) - len(choice.keys) - 1
        if several:
            page.paragraph(choice.name, "bold")
        page.row(" ", header, widths, figures, "bold")
        for model, row in zip(shown, rows, strict=True):
            best = model is choice.winner
            page.row("*" if best else " ", row, widths, figures, "bold" if best else "")
        if len(shown) < len(choice.candidates):
            page.line(
                f"The best of them; model_choice.csv has all {len(choice.candidates):,}.", "dim"
            )
        page.line()
        is_split = choice.winner.splits > 1 and "test_loss" in choice.best.metrics
        scores = _id_and_scores(choice.best, " on the first split" * is_split)
        page.paragraph(f"Best: {choice.winner.name}, run {scores}", "bold")
        page.paragraph(" ".join(models.verdict(choice)))
        if several:
            page.line()
        else:
            _theta(page, sweep, choice.best, digits=6)
    return sweep.bests


def _problems(page: Page, sweep: Sweep) -> list[Run]:
    """Show the table of runs and each problem's verdict. Return the runs to predict with."""
    run_table(page, groups := sweep.comparisons)
    detailed = groups if len(groups) <= _MOST_DETAILED else []
    for comparison in detailed:
        page.line()
        _details(page, sweep, comparison, named=len(groups) > 1)
    chosen = (comparison.reference or comparison.usable for comparison in detailed)
    return [run for run in chosen if run and run.is_fit_to_use]


def _conclusion(page: Page, sweep: Sweep) -> None:
    """Show the answer across several problems, and what was unequal among the methods."""
    if sweep.records:
        page.line()
        page.table(overall_cells(sweep.records[:MOST_ROWS]), figures=5)
        page.paragraph(overall_legend(sweep), "dim")
    if len(sweep.comparisons) > 1 and not sweep.choices:
        page.line()
        page.paragraph(overall(sweep), "bold")
    if sentences := inequalities(sweep):
        page.line()
    for sentence in sentences:
        page.paragraph(sentence)


def _details(page: Page, sweep: Sweep, comparison: Comparison, named: bool) -> None:
    where, best, run = f" on {comparison.name}" if named else "", comparison.best, comparison.usable
    has_competitors = best and len(comparison.runs) > 1
    if not run:
        page.paragraph(f"No best run{where}: every setting diverged.", "bold")
    elif best and has_competitors:
        name = comparison.ranking()[0].name  # The run is its median seed, not its best.
        name += " (no clear win)" if comparison.leaders[1:] else ""
        page.paragraph(f"Best{where}: {name}, run {_id_and_scores(best)}", "bold")
        if len(comparison.settings) > 1 and (sentence := winner_unless_trivial(comparison)):
            page.paragraph(sentence)
        if run is not best:
            page.paragraph(
                f"Its θ is not fit to use. Nearest the optimum: {run.name}, "
                f"run {_id_and_scores(run)}"
            )
    else:
        page.paragraph(f"Run {_id_and_scores(run, where)}", "bold")
    for sentence in models.validation(run) if run else ():
        page.paragraph(sentence)
    if run and (run.is_fit_to_use or not has_competitors):
        _theta(page, sweep, run, digits=6 if has_competitors else 9)
    elif run:
        page.paragraph("No run is near enough to the optimum for its θ to be used.")
    _tuned(page, comparison)
    _limits(page, comparison)


def _id_and_scores(run: Run, where: str = "") -> str:
    scores = [
        f"{name} = {number(run.metrics[key], 6)}"
        for key, name in SCORES.items()
        if key in run.metrics
    ]
    if "r2" in run.metrics and not run.flat["dataset.intercept"]:
        scores[0] += " (centred: against the mean of y, which this model lacks)"
    if "n_nonzero" in run.metrics:
        scores.append(f"{run.metrics['n_nonzero']:,.0f} not zero")
    return ", ".join([f"{run.run_id[:8]}{where}", *scores])


def _theta(page: Page, sweep: Sweep, run: Run, digits: int) -> None:
    pairs = named_thetas(read_theta(sweep.artifacts(run.run_id)))
    items = [f"{name} = {number(value, digits)}" for name, value, _ in pairs[:_MOST_THETAS]]
    if len(pairs) > _MOST_THETAS:
        items.append(f"and {len(pairs) - _MOST_THETAS:,} more in theta.json")
    for index, line in enumerate(packed(map(printable, items), WIDTH - 3, "   ").split("\n")):
        page.line(("   " if index else "θ: ") + line)


def _tuned(page: Page, comparison: Comparison) -> None:
    """Show what the searches chose, and the level that they chose it for."""

    def choice(setting: SeedGroup) -> str:
        run = setting.typical
        chosen = {"lr": setting.lr or 0} if run.flat.get("optimizer.lr") == "tune" else {}
        chosen |= run.tuned_values
        name = [word for word in setting.name.split() if word.partition("=")[0] not in chosen]
        values = [f"{key}={number(value, 6)}" for key, value in chosen.items()]
        return " ".join([*(name or [setting.method]), *values])

    tuned = [s for s in comparison.settings if "tune_epochs" in s.typical.metrics]
    holding_first = sorted(tuned, key=lambda s: "tune_accuracy" not in s.typical.metrics)
    for alike in grouped(holding_first, lambda s: s.typical.metrics.get("tune_accuracy")):
        run = alike[0].typical
        if level := run.metrics.get("tune_accuracy"):
            aim = f"to cut the gap to {number(level)} of its start"
        else:
            missed = number(run.flat["report.accuracy"]) if "report" in run.config else "any level"
            aim = f"for the smallest gap, as no trial held {missed} safely"
        page.paragraph(f"Tuned {aim}: {listing(map(choice, alike), _MOST_TUNED)}.")


def _limits(page: Page, comparison: Comparison) -> None:
    """Show each method's stability limit, and any best η that is on the edge of the grid."""
    limited = (run for run in comparison.runs if "lr_limit" in run.metrics)
    families = grouped(limited, lambda run: (run.flat["optimizer.name"], run.metrics["lr_limit"]))

    def varies(key: str, runs: list[Run]) -> bool:
        return len({str(run.flat.get(key)) for run in runs}) > 1

    for runs in families[:_MOST_LIMITS]:
        first, method = runs[0], runs[0].flat["optimizer.name"]
        same_method = [other for other, *_ in families if other.flat["optimizer.name"] == method]
        distinguishing = [
            k for k in comparison.varied if varies(k, same_method) and not varies(k, runs)
        ]
        name = label(first.config, ["optimizer.name", *distinguishing])
        ending = "." if first.limit_is_sharp else ", and may be beyond."
        page.paragraph(f"{name} is stable for 0 < η < {number(first.metrics['lr_limit'])}{ending}")
    edges = (
        f"{method.best.method} at {number(method.best.lr or 0)}, the {method.edge} tried"
        for method in comparison.methods
        if method.edge
    )
    if cases := list(dict.fromkeys(edges))[:_MOST_EDGES]:
        page.paragraph(f"The best η is on the edge of the grid: {'; '.join(cases)}.")


def _reasons(page: Page, runs: list[Run]) -> None:
    """Show why these runs ended. Among many runs or seeds, reasons that differ in numbers merge."""
    exact = len({(run.problem, run.setting) for run in runs}) == len(runs) <= _MOST_REASONS
    alike = grouped(
        runs,
        lambda run: (
            run.reason
            if exact
            else (run.status, re.sub(r"\d[-\d.,e]*", "", run.reason.partition(";")[0]))
        ),
    )
    # The statuses take turns, so that each is explained once before any is explained twice.
    turns = {
        id(same): turn
        for kind in grouped(alike, lambda same: same[0].status)
        for turn, same in enumerate(kind)
    }
    told = sorted(alike, key=lambda same: turns[id(same)])[:_MOST_REASONS]
    if runs:
        page.line()
    for same in told:
        names = listing((run.name for run in same), _MOST_NAMES) if exact else same[0].name
        more = f" (and {len(same) - 1:,} like it)" if same[1:] and not exact else ""
        page.paragraph(f"{names}{more}: {same[0].reason}")
    if rest := len(runs) - sum(map(len, told)):
        page.line(f"results.csv has the reasons of {rest:,} more.")
