"""What was unequal among the methods of a race, with one sentence for each kind of difference."""

from collections.abc import Callable

from gdexp.grouping import grouped
from gdexp.ranking.record import Run
from gdexp.store.sweeps import Sweep
from gdexp.text import amount, count, listing
from gdexp.verdict.status import Status

_MOST_NAMES = 6
# Searches are worth comparing once one has taken this many times another's work.
_UNEQUAL_EFFORT = 2


def inequalities(sweep: Sweep) -> list[str]:
    """Unless several methods competed, only the runs that failed are worth a sentence."""
    runs = [run for run in sweep.results if not run.is_analytic]
    if sweep.choices:
        return []
    if len(methods := grouped(runs, _method)) < 2:
        return _failures([run for c in sweep.comparisons for s in c.settings for run in s.failed])
    sentences = [_budgets(sweep, methods), _tuning(methods), _seeds(sweep)]
    sentences += _failures([run for run in sweep.entries if run.has_failed])
    sentences += _partial_keys(sweep, methods)
    if sweep.cost == "seconds":
        sentences += handicaps(runs)
    elif uncounted := _names([run for run in runs if run.is_uncounted]):
        sentences.append(f"The epochs of {uncounted} are not counted; use report.cost=seconds.")
    return [sentence for sentence in sentences if sentence]


def handicaps(runs: list[Run]) -> list[str]:
    """What slows some of these methods for reasons that are not their own."""
    kinds = {
        "gdexp.interpreted": "The steps of {} ran in Python, where others were compiled.",
        "gdexp.dense_steps": "Each step of {} worked on all of θ, although the rows are sparse.",
    }
    slowed = {tag: [run for run in runs if run.tags.get(tag) == "true"] for tag in kinds}
    return [
        kinds[tag].format(_names(some)) for tag, some in slowed.items() if 0 < len(some) < len(runs)
    ]


def _method(run: Run) -> str:
    return str(run.flat["optimizer.name"])


def _names(runs: list[Run]) -> str:
    return listing(dict.fromkeys(map(_method, runs)), _MOST_NAMES)


def _differences(methods: list[list[Run]], describe: Callable[[list[Run]], str]) -> str:
    """Each description with the methods that it fits, unless one fits them all."""
    alike = grouped(filter(describe, methods), describe)
    parts = (f"{describe(same[0])} for {_names([runs[0] for runs in same])}" for same in alike)
    return "; ".join(parts) if alike[1:] else ""


def _budgets(sweep: Sweep, methods: list[list[Run]]) -> str:
    """Caps do not matter where every run converged, and a sweep over them shows them anyway."""

    def budget(runs: list[Run]) -> str:
        run = runs[0]
        steps, epochs = run.caps
        if run.is_uncounted or not run.metrics["iterations"]:
            return ""
        if steps is not None and run.samples:  # An update is then a small part of an epoch.
            worth = steps * run.metrics["epochs"] / run.metrics["iterations"]
            return count(min(worth, epochs or worth), "epoch")
        if epochs and (steps is None or epochs <= steps):
            return count(epochs, "epoch")
        return count(steps or 0, "iteration")

    is_swept = {"optimizer.max_iter", "optimizer.max_epochs"} & set(sweep.varied)
    if is_swept or all(run.status == Status.CONVERGED for runs in methods for run in runs):
        return ""
    differences = _differences(methods, budget)
    return differences and f"Budgets differ: {differences}."


def _tuning(methods: list[list[Run]]) -> str:
    def choice(runs: list[Run]) -> str:
        if searched := next((run.searched_keys for run in runs if run.searched_keys), None):
            return f"a search of {' and '.join(searched)}"
        rates = {str(run.flat["optimizer.lr"]) for run in runs if "optimizer.lr" in run.flat}
        if len(rates) > 1:
            return f"the best of {len(rates)} values of lr"
        return "an lr that is not tuned" if rates else ""

    def effort(runs: list[Run]) -> float:
        """The epochs of its searches. The seeds of a setting share one."""
        searches = {(run.problem, run.setting): run.metrics.get("tune_epochs", 0) for run in runs}
        return sum(searches.values())

    if differences := _differences(methods, choice):
        return f"Tuning differs: {differences}."
    tuned = sorted(filter(effort, methods), key=effort)
    if tuned and effort(tuned[-1]) >= _UNEQUAL_EFFORT * effort(tuned[0]):
        least, most = (
            f"{amount(effort(runs))} epochs for {_names(runs)}" for runs in (tuned[0], tuned[-1])
        )
        return f"Tuning took from {least} to {most}."
    return ""


def _seeds(sweep: Sweep) -> str:
    """Joined sweeps may differ in their seeds."""
    settings = (s for comparison in sweep.comparisons for s in comparison.settings if s.is_random)
    differences = _differences([s.tried for s in settings], lambda runs: count(len(runs), "seed"))
    return differences and f"Seeds differ: {differences}."


def _failures(failed: list[Run]) -> list[str]:
    ended = f"An error ended {count(len(failed), 'run')} of {_names(failed)}"
    return [f"{ended}, which counts as never getting there."] if failed else []


def _partial_keys(sweep: Sweep, methods: list[list[Run]]) -> list[str]:
    """The keys that were set for the sweep, and that some methods have no use for.

    It goes without saying that a method which chooses its own step takes no η.
    """

    def missed(key: str) -> str:
        return _names([runs[0] for runs in methods if not any(key in run.flat for run in runs)])

    keys = (key for key in sweep.given if key.startswith("optimizer.") and key != "optimizer.lr")
    reached = [key for key in keys if any(key in run.flat for runs in methods for run in runs)]
    return [
        f"{listing(same)} did not reach {missed(same[0])}."
        for same in grouped(filter(missed, reached), missed)
    ]
