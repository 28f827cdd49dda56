"""What a sweep prints: one table, who won, and what to do next."""

import math
import sys

from gdexp.grouping import grouped
from gdexp.ranking.comparison import Comparison
from gdexp.ranking.labels import SCORES, subject
from gdexp.ranking.record import Run
from gdexp.store.files import named_thetas, read_theta
from gdexp.store.sweeps import Sweep
from gdexp.text import listing, number, printable
from gdexp.verdict.status import Status
from gdexp.views.summary import models
from gdexp.views.summary.fairness import inequalities
from gdexp.views.summary.findings import findings, winner_unless_trivial
from gdexp.views.summary.overall import overall
from gdexp.views.terminal.next_steps import next_steps, with_advice
from gdexp.views.terminal.page import WIDTH, Page, packed
from gdexp.views.terminal.run_table import MOST_ROWS, run_table

# These limits keep the output of a large sweep to about one screen. results.csv has the rest.
_MOST_REASONS = 3
_MOST_NAMES = 3  # runs or methods that one sentence names
_MOST_THETAS = 16


def show_sweep(sweep: Sweep, notices: list[str], words: list[tuple[str, ...]]) -> list[str]:
    """Print a sweep's results, and return the paragraphs that were printed.

    `words` holds, for each run, the overrides that repeat it.
    """
    page = Page()
    for notice in [*notices, *_about_data(sweep)]:
        page.paragraph(notice, "dim")
    if sweep.results:
        if page.lines:
            page.line()
        if sweep.choices:
            advised, fitted = _choices(page, sweep), sweep.bests
        elif len(sweep.entries) == 1:
            advised, fitted = _one_run(page, sweep), sweep.results
        else:
            advised, fitted = _race(page, sweep), []
        page.line()
        pairs = zip(sweep.entries, words, strict=True)
        command = next((with_advice(own, run.advice) for run, own in pairs if run is advised), [])
        next_steps(page, sweep, command, fitted)
    page.show()
    _failures(sweep)
    return page.paragraphs


def _about_data(sweep: Sweep) -> list[str]:
    """What was decided about the data, such as which rows were left out. Each is said once."""
    several_files = len({subject(run.config) for run in sweep.results}) > 1
    said: dict[str, str] = {}
    for run in sorted(sweep.results, key=lambda run: run.reused):  # Only new runs quote cells.
        where = f"{subject(run.config)}: " if several_files else ""
        for notice in run.notices:
            said.setdefault(where + notice, where + run.on_screen(notice))
    return list(said.values())


def _failures(sweep: Sweep) -> None:
    failed = (run for run in sweep.entries if not run.metrics)
    for runs in grouped(failed, lambda run: run.on_screen(run.reason)):
        names = listing((run.name for run in runs), _MOST_NAMES)
        which = f" in {names}" if len(runs) < len(sweep.entries) else ""
        kind = "Skipped" if runs[0].status == Status.SKIPPED and sweep.results else "Error"
        print(printable(f"{kind}{which}: {runs[0].on_screen(runs[0].reason)}"), file=sys.stderr)


# Each of the three kinds of screen returns the run whose advice is to be tried, if any.


def _one_run(page: Page, sweep: Sweep) -> Run | None:
    (run,) = run_table(page, sweep)
    page.line()
    page.paragraph(run.reason, "bold")
    if run.status != Status.DIVERGED:
        for sentence in models.validation(run):
            page.paragraph(sentence)
        _scores(page, run)
        _theta(page, sweep, run, digits=9)
    return run if run.advice else None


def _choices(page: Page, sweep: Sweep) -> Run | None:
    """Show the table and the verdict of each choice among models."""
    several, room = len(sweep.choices) > 1, max(MOST_ROWS // len(sweep.choices), 1)
    for index, choice in enumerate(sweep.choices):
        unranked = [model for model in choice.candidates if model not in choice.ranking]
        kept = {choice.winner, *choice.ranking[:room], *unranked[:room]}
        shown = [model for model in choice.candidates if model in kept]
        header, *rows = models.table(choice, shown)
        header = ["\n".join(printable(name).rsplit(" ", 1)) for name in header]
        if index:
            page.line()
        if several:
            page.paragraph(choice.name, "bold")
        marked = [model is choice.winner for model in shown]
        page.table([header, *rows], len(header) - len(choice.keys) - 1, marked)
        if len(shown) < len(choice.candidates):
            page.line(f"model_choice.csv has all {len(choice.candidates):,} models.", "dim")
        page.line()
        headline, *more = models.verdict(choice)
        page.paragraph(headline, "bold")
        if more:
            page.paragraph(" ".join(more))
        if not several:
            _theta(page, sweep, choice.best, digits=6)
    compared = [run for choice in sweep.choices for c in choice.candidates for run in c.runs]
    return _reasons(page, sweep, compared, "")


def _race(page: Page, sweep: Sweep) -> Run | None:
    shown, (first, *others) = run_table(page, sweep), sweep.comparisons
    headline = overall(sweep) if others else winner_unless_trivial(first) or findings(first)[0]
    page.line()
    page.paragraph(headline, "bold")
    unfit = [] if others else _unfit(first)
    for sentence in [*unfit, *_edges(sweep.comparisons), *inequalities(sweep)]:
        page.paragraph(sentence)
    quoted = [run for run in first.runs if run.reason in headline]
    done = {id(run) for problem in sweep.comparisons for run in _at_goal(problem)}
    short = [run for run in shown if id(run) not in done]
    return _reasons(page, sweep, [*quoted[:1], *short], headline)


def _at_goal(problem: Comparison) -> list[Run]:
    """The runs that hold a level which the user set, or for which rival methods were tuned.

    They have done what the race asks, so how they end needs no reason and no advice.
    """
    tuned_for = {run.metrics.get("tune_accuracy") for run in problem.runs if problem.methods[1:]}
    if not problem.has_optimum or problem.level not in {problem.accuracy, *tuned_for}:
        return []
    return [run for run in problem.runs if problem.cost(run) < math.inf]


def _scores(page: Page, run: Run) -> None:
    scores = [
        f"{name} = {number(run.metrics[key], 6)}"
        for key, name in SCORES.items()
        if key in run.metrics
    ]
    if "r2" in run.metrics and not run.flat["dataset.intercept"]:
        scores[0] += " (centred: against the mean of y, which this model lacks)"
    if "n_nonzero" in run.metrics:
        scores.append(f"{run.metrics['n_nonzero']:,.0f} not zero")
    if scores:
        page.paragraph(", ".join(scores))


def _theta(page: Page, sweep: Sweep, run: Run, digits: int) -> None:
    pairs = named_thetas(read_theta(sweep.artifacts(run.run_id)))
    items = [f"{name} = {number(value, digits)}" for name, value, _ in pairs[:_MOST_THETAS]]
    if len(pairs) > _MOST_THETAS:
        items.append(f"and {len(pairs) - _MOST_THETAS:,} more in theta.json")
    for index, line in enumerate(packed(map(printable, items), WIDTH - 3, "   ").split("\n")):
        page.line(("   " if index else "θ: ") + line)


def _unfit(comparison: Comparison) -> list[str]:
    """A sentence if the run to be shown is not the best, which may win at a coarse level."""
    run = comparison.usable
    if not (run and comparison.best) or run.setting == comparison.best.setting:
        return []
    return [f"Its θ is not fit to use; run {run.run_id[:8]} ({run.name}) is nearest the optimum."]


def _edges(problems: list[Comparison]) -> list[str]:
    """A sentence if a best η ends its grid, since a better one may then lie beyond."""
    methods = [method for problem in problems for method in problem.standings if method.edge]
    if not methods:
        return []
    if not problems[1:] and not problems[0].methods[1:]:
        edge, limit = methods[0].edge, methods[0].best.typical.metrics.get("lr_limit")
        has_room = edge == "largest" and limit and (methods[0].best.lr or 0) < limit
        room = f"; any η below {number(limit)} is stable" if limit and has_room else ""
        return [f"The best η is the {edge} tried{room}."]
    parts = (
        f"the {same[0].edge} tried for {listing(dict.fromkeys(m.name for m in same), _MOST_NAMES)}"
        for same in grouped(methods, lambda method: method.edge)
    )
    opening = "On some problems, the" if problems[1:] else "The"
    return [f"{opening} best η is {', and '.join(parts)}."]


def _reasons(page: Page, sweep: Sweep, runs: list[Run], headline: str) -> Run | None:
    """Explain each status other than `converged` once. Return the run whose advice is given.

    Only one run's advice is given, so that its numbers are those of the command to try.
    """
    bests = set(map(id, sweep.bests))
    troubled = sorted(
        (run for run in runs if run.status != Status.CONVERGED),
        key=lambda run: (run.reason not in headline, id(run) not in bests, run.gap),
    )
    advised = next((run for run in troubled if _is_worth_trying(sweep, run)), None)
    ordered = sorted(troubled, key=lambda run: run is not advised)
    firsts = [same[0] for same in grouped(ordered, lambda run: run.status)[:_MOST_REASONS]]
    if told := [run for run in firsts if run.reason not in headline]:
        page.line()
    for run in told:
        cause = f"{run.reason.partition('; ')[0]}." if run.advice else run.reason
        page.paragraph(f"{run.name}: {run.reason if run is advised else cause}")
    return advised


def _is_worth_trying(sweep: Sweep, run: Run) -> bool:
    """Advice is needless where the method that it would run has converged on the problem."""
    advice = dict(word.partition("=")[::2] for word in run.advice)
    method = advice.get("optimizer", run.flat["optimizer.name"])
    same = [
        other
        for other in sweep.results
        if other.problem == run.problem and other.flat["optimizer.name"] == method
    ]
    if "optimizer" in advice:  # The table already says how that method fares.
        return not same
    return bool(advice) and not any(
        other.status == Status.CONVERGED and other.setting != run.setting for other in same
    )
