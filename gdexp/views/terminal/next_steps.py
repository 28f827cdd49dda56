"""The commands that a sweep suggests at its end."""

import os
import re

from gdexp.methods.schedule import SHAPES
from gdexp.ranking.record import Run
from gdexp.store.sweeps import Sweep
from gdexp.text import command_line, count, without_secrets
from gdexp.views.terminal.page import WIDTH, Page, near, program

_KEPT_BY_ANY_METHOD = re.compile(
    r"(?!optimizer[.=])|optimizer\.(init|stop|tol|max_iter|max_epochs)="
)


def next_steps(page: Page, sweep: Sweep, advised: list[str], models: list[Run]) -> None:
    """Add commands to paste: the `advised` overrides, the views, and one to predict with."""
    if reused := sum(run.reused for run in sweep.entries):
        total = count(len(sweep.entries), "run")
        page.line(f"Reused {reused:,} of {total}; tracking.reuse=false repeats them.", "dim")
    uri = sweep.location.named
    is_elsewhere = uri and uri != os.environ.get("MLFLOW_TRACKING_URI")
    store = [f"tracking.uri={without_secrets(uri)}"] if uri and is_elsewhere else []

    def command(*words: str) -> str:
        return f"{program()} {command_line([*words, *store])}"

    if advised:
        page.line(f"Try:     {command(*advised)}")
    page.line(f"Results: {near(sweep.folder / 'results.csv')}")
    views = [f"{program()} report", f"{program()} ui"]
    best = models or [problem.usable for problem in sweep.comparisons if problem.usable]
    if len(best) == 1:
        views.append(command("show", best[0].run_id[:8]))
    together = "   or   ".join(views)
    # A long path to the program leaves room for only one command on a line.
    for index, view in enumerate([together] if len(f"Next:    {together}") <= WIDTH else views):
        page.line(f"{'  or' if index else 'Next:':9}{view}")
    for run in models:
        if run.is_fit_to_use and (path := run.flat.get("dataset.path")):
            page.line(f"Predict: {command('predict', run.run_id[:8], path)}")


def with_advice(words: tuple[str, ...], advice: list[str]) -> list[str]:
    """A run's overrides, with the advice in place of those that it makes needless."""
    values = dict(word.partition("=")[::2] for word in advice)
    changed = set(values)
    if (schedule := values.get("optimizer.schedule")) and not SHAPES[schedule].uses_decay:
        changed.add("optimizer.decay")
    kept = [word for word in words if word.partition("=")[0] not in changed]
    if "optimizer=analytic" in advice:
        kept = [word for word in kept if not word.startswith("optimizer.")]
    elif "optimizer" in changed:
        kept = [word for word in kept if _KEPT_BY_ANY_METHOD.match(word)]
    return kept + advice
