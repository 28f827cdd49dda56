"""The commands that a sweep suggests at its end."""

import os
import re

from gdexp.ranking.record import Run
from gdexp.store.sweeps import Sweep
from gdexp.text import command_line, count, without_secrets
from gdexp.views.terminal.page import Page, near, program

_KEPT_BY_ANY_METHOD = re.compile(
    r"(?!optimizer[.=])|optimizer\.(init|stop|tol|max_iter|max_epochs)="
)


def next_steps(page: Page, sweep: Sweep, fitted: list[Run], words: list[tuple[str, ...]]) -> None:
    """Add commands to paste: for the best run's advice, for the views, and to predict."""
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
        page.line(f"Try:     {program()} {command_line([*_with_advice(own, run.advice), *store])}")
    page.line(f"Results: {near(sweep.folder / 'results.csv')}")
    page.line(f"Compare: {program()} ui")
    page.line(f"Report:  {program()} report")
    for chosen in fitted:
        if path := chosen.flat.get("dataset.path"):
            page.line(
                f"Predict: {program()} {command_line(['predict', chosen.run_id[:8], path, *store])}"
            )


def _with_advice(words: tuple[str, ...], advice: list[str]) -> list[str]:
    """A run's overrides, with the advice in place of those that it makes needless."""
    changed = {word.partition("=")[0] for word in advice}
    kept = [word for word in words if word.partition("=")[0] not in changed]
    if "optimizer=analytic" in advice:
        kept = [word for word in kept if not word.startswith("optimizer.")]
    elif "optimizer" in changed:
        kept = [word for word in kept if _KEPT_BY_ANY_METHOD.match(word)]
    return kept + advice
