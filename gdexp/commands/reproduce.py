"""Running recorded configs again, and comparing the numbers. Nothing is written to the store."""

import json
import platform
import tempfile
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from gdexp.config.run import Tracking
from gdexp.ranking.record import Run
from gdexp.runner.dispatch import Dispatcher
from gdexp.runner.jobs import Digests, Inputs, Job
from gdexp.store.files import read_config, read_curve, read_result, read_theta, remove_result
from gdexp.store.history import open_sweep
from gdexp.store.location import Location, run_prefix
from gdexp.store.provenance import library_versions, located
from gdexp.store.store import Store
from gdexp.text import count, number, user_path
from gdexp.views.terminal.page import Page
from gdexp.views.terminal.progress import Progress

TOLERANCE = 1e-9  # This relative difference allows for the rounding of another processor or BLAS.


def reproduce(named: str, uri: str | None) -> int:
    page = Page()
    if user_path(named).exists() or not named.isalnum():
        sweep = open_sweep(user_path(named), uri)
        entries, artifacts, places = sweep.results, sweep.artifacts, sweep.places
        for entry in sweep.entries:
            if not entry.metrics:
                page.paragraph(f"{entry.name}: not compared. {entry.reason}")
    else:
        store = Store(Location.around(Path.cwd(), uri))
        stored = store.by_prefix(run_prefix(named))
        entries = [Run({}, stored.tags.get("mlflow.runName", ""))]
        entries[0].take(stored)
        artifacts, places = store.artifacts, [store.location.root]

    digests, jobs, inputs, verdicts = Digests(), [], {}, {}
    by_id = {entry.run_id: entry for entry in entries}
    for entry in entries:
        launched_in = [Path(entry.tags[key]) for key in ["gdexp.directory"] if key in entry.tags]
        config, root = located(read_config(artifacts(entry.run_id)), places + launched_in)
        inputs[entry.run_id] = found = digests.of(config, root)
        if found.failure:
            verdicts[entry.run_id] = "different", f"it cannot be run. {found.failure}"
        else:
            points = Tracking.curve_points
            jobs.append(Job(config, root, points, entry.run_id, found.stamp, whole_curve=True))
    with (
        tempfile.TemporaryDirectory() as scratch,
        Progress(len(jobs)) as progress,
        Dispatcher(Path(scratch), progress, [job.config for job in jobs]) as dispatcher,
    ):
        for job, folder in chain.from_iterable(dispatcher.results(jobs)):
            record, again = read_result(folder)
            if "failure" in record:
                cause = record.get("screen_wordings", {}).get(record["failure"], record["failure"])
                verdict, detail = "different", f"it cannot be run. {cause}"
            else:
                verdict, detail = _compare(artifacts(job.key), again)
                if folds := _folds_differ(by_id[job.key].metrics, record["metrics"]):
                    verdict, detail = "different", f"{detail} {folds}".strip()
            changes = _changes(by_id[job.key].tags, inputs[job.key], record)
            verdicts[job.key] = verdict, f"{detail} {changes}"
            remove_result(folder)

    for entry in entries:
        verdict, detail = verdicts[entry.run_id]
        if verdict != "identical":
            page.paragraph(f"{entry.run_id[:8]} {entry.name}: {verdict}: {detail}")
    tally = [verdict for verdict, _ in verdicts.values()]
    counts = (f"{count(tally.count(kind), 'run')} {kind}" for kind in dict.fromkeys(tally))
    meaning = ": θ, the iterations and the curve agree bit for bit" * (set(tally) == {"identical"})
    page.paragraph(f"{', '.join(counts) or 'No run to compare'}{meaning}.", "bold")
    # Runs may be identical although something has changed, which is worth knowing once.
    identical = (detail.strip() for verdict, detail in verdicts.values() if verdict == "identical")
    for changes in dict.fromkeys(filter(None, identical)):
        page.paragraph(changes)
    page.show()
    return int("different" in tally)


def _compare(before: Path, after: Path) -> tuple[str, str]:
    """Return a verdict and why. The new curve is compared at each stored point of the old one."""
    old, new = read_curve(before), read_curve(after)
    old.pop("seconds", None)
    _, left, right = np.intersect1d(old["step"], new["step"], return_indices=True)
    same_length = old["step"][-1] == new["step"][-1]
    old_theta, new_theta = (np.array(read_theta(folder)["theta"]) for folder in (before, after))
    same_curve = all(k in new and np.array_equal(old[k], new[k][right], True) for k in old)
    if same_length and same_curve and np.array_equal(old_theta, new_theta, equal_nan=True):
        return "identical", ""
    if old_theta.shape != new_theta.shape:
        return "different", f"θ had {old_theta.size} entries and now has {new_theta.size}."
    theta = _difference(old_theta, new_theta)
    curve = _difference(old["loss"][left], new["loss"][right])
    steps = f"{old['step'][-1]:,.0f} iterations then and {new['step'][-1]:,.0f} now"
    detail = (
        f"θ differs by {number(theta, 2)} and the curve by {number(curve, 2)}, relatively; {steps}."
    )
    close = theta <= TOLERANCE and curve <= TOLERANCE and same_length
    return f"equal within {number(TOLERANCE)}" if close else "different", detail


def _folds_differ(old: dict[str, float], new: dict[str, float]) -> str:
    """A sentence if the cross-validated loss has changed. θ says nothing of the folds' fits."""
    then, now = (metrics.get("cv_loss", np.nan) for metrics in (old, new))
    if np.isclose(then, now, rtol=TOLERANCE, atol=0, equal_nan=True):
        return ""
    return f"The validation loss was {number(then, 10)} and is now {number(now, 10)}."


def _difference(old: Any, new: Any) -> float:
    return float(np.abs(new - old).max() / (np.abs(old).max() or 1.0))


def _changes(tags: dict[str, str], now: Inputs, record: dict[str, Any]) -> str:
    """A sentence on what has changed since the run, such as its data or the libraries."""
    changed = []
    data = now.data or record.get("tags", {}).get("gdexp.data_digest")
    if data and data != tags.get("gdexp.data_digest"):
        changed.append("the data")
    if now.code != tags["gdexp.code_digest"]:
        changed.append("the code")
    old, new = json.loads(tags["gdexp.libraries"]), library_versions()
    if moved := [
        f"{name} {old[name]} → {new[name]}" for name in new if old.get(name, new[name]) != new[name]
    ]:
        changed.append(f"libraries ({', '.join(moved)})")
    if platform.platform() != tags["gdexp.platform"]:
        changed.append("the platform")
    return f"Changed since: {', '.join(changed)}." if changed else ""
