"""Many problems in one table and one sentence."""

import math

from gdexp.grouping import grouped
from gdexp.ranking.comparison import Comparison
from gdexp.ranking.overall import Record
from gdexp.store.sweeps import Sweep
from gdexp.text import count, listing, number, power
from gdexp.views.summary.cells import Cell, cost_cell, number_cell, share_cell
from gdexp.views.summary.race import setting_name

_MOST_NAMES, _MOST_OUTCOMES = 3, 5  # A sentence stays readable if it lists no more than these.


def overall(sweep: Sweep) -> str:
    """The sentence that sums up several problems."""
    if not sweep.records:
        return _ends(sweep.comparisons)
    first, second, *rest = sweep.records
    problems = f"{first.problems:,} problems"
    if not first.solved:
        return f"No method solves any of the {problems}."
    if first.wins == first.problems and not second.wins:
        margin = f", typically {number(second.typical, 3)} times as fast as {second.name}"
        has_margin = len(second.solved) == second.problems and second.typical > 1
        return f"{_on_all(first.problems)}, {first.name} is best{margin * has_margin}."
    shown = [first, second, *(r for r in rest if r.wins >= max(first.wins, second.wins, 1))]
    parts = (f"{r.name} solves {len(r.solved)} and wins {r.wins}" for r in shown[:_MOST_OUTCOMES])
    ties = sum(problem.is_undecided for problem in sweep.comparisons)
    close = f"; {ties} {'is' if ties == 1 else 'are'} too close to tell" if ties else ""
    return f"Of {problems}, {'; '.join(parts)}{close}."


def _on_all(problems: int) -> str:
    return "On both problems" if problems == 2 else f"On all {problems:,} problems"


def _ends(problems: list[Comparison]) -> str:
    """How the runs ended, where nothing competes with them."""

    def end(problem: Comparison) -> str:
        if ranking := problem.ranking():
            return f"{ranking[0].name} ends as {ranking[0].typical.status}"
        return "every setting diverged" if problem.settings else "the analytic solution was found"

    outcomes = sorted(grouped(problems, end), key=len, reverse=True)
    if len(outcomes) == 1:
        return f"{_on_all(len(problems))}, {end(problems[0])}."
    parts = [
        f"{end(same[0])} on {listing((c.name for c in same), _MOST_NAMES)}"
        for same in outcomes[:_MOST_OUTCOMES]
    ]
    if rest := sum(map(len, outcomes[_MOST_OUTCOMES:])):
        parts.append(f"{rest:,} more differ")
    return f"Of {len(problems):,} problems, {'; '.join(parts)}."


def overall_cells(records: list[Record]) -> list[list[str]]:
    """A header, and a row for each method."""

    def row(record: Record) -> list[str]:
        worst = record.ratios[record.worst]
        return [
            record.name,
            share_cell(len(record.solved), record.problems),
            Cell(str(record.wins), record.wins),
            _ratio(record.typical) if record.solved else "",
            Cell("not run") if record.worst in record.not_run else _ratio(worst),
            record.worst.name if worst > 1 and record.worst.leaders else "",
        ]

    return [["method", "solved", "wins", "typical cost", "worst", "worst on"], *map(row, records)]


def _ratio(ratio: float) -> Cell:
    return Cell("never" if ratio == math.inf else f"{number(ratio, 3)}×", ratio)


def problem_cells(problems: list[Comparison]) -> list[list[str]]:
    """A header, and a row for each problem with its leaders and the least cost."""

    def row(problem: Comparison) -> list[str]:
        if not problem.leaders:
            return [problem.name, "unsolved", "", ""]
        names = [setting_name(setting) for setting in problem.leaders]
        best = " or ".join(names[:2]) + (f" or {len(names) - 2} more" if names[2:] else "")
        level = number_cell(problem.level) if problem.has_optimum else "converged"
        first = problem.leaders[0]
        cost = cost_cell(problem.costs(first).median)
        return [problem.name, Cell(best, [first.method, first.lr]), level, cost]

    return [["problem", "best", "level", problems[0].unit], *map(row, problems)]


def overall_legend(sweep: Sweep) -> str:
    """What the table of all problems, and the profile, mean by solved and by cost."""

    def goal(problem: Comparison) -> str:
        if problem.has_optimum:
            return f"cutting the gap to {power(problem.level)} of its start"
        return "converging to the lowest loss found"

    solved = [problem for problem in sweep.comparisons if problem.leaders] or sweep.comparisons
    goals = sorted(grouped(solved, goal), key=len, reverse=True)
    meaning = listing(
        goal(same[0]) + (f" on {count(len(same), 'problem')}" if goals[1:] else "")
        for same in goals
    )
    sentences = [
        f"Solved means {meaning}.",
        f"A cost is in {sweep.cost}, relative to the least on that problem.",
    ]
    sentences += [
        f"{record.name} did not run on {count(missing, 'problem')}, counted as unsolved."
        for record in sweep.records
        if (missing := len(record.not_run))
    ]
    if left_out := len({run.problem for run in sweep.entries}) - len(sweep.comparisons):
        sentences.append(f"No method ran on {count(left_out, 'further problem')}.")
    return " ".join(sentences)
