"""Past sweeps: finding them, opening them, and joining them."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from gdexp.config.style import Style
from gdexp.errors import GdexpError
from gdexp.grouping import grouped
from gdexp.ranking.labels import run_name, subject, switched_keys
from gdexp.ranking.record import MISSING, Run, Stored
from gdexp.store.files import FORMAT, THETA, read_curve, read_json
from gdexp.store.location import ELSEWHERE, LATEST, Location, run_prefix
from gdexp.store.older_runs import with_newer_keys
from gdexp.store.store import Store
from gdexp.store.sweeps import EXPORTED_RUNS, FACTS, MANIFEST, Sweep
from gdexp.text import without_secrets
from gdexp.verdict.levels import from_curve
from gdexp.verdict.status import Status


def sweep_folders(outputs: Path) -> list[Path]:
    others = (outputs / ELSEWHERE).read_text("utf-8") if (outputs / ELSEWHERE).is_file() else ""
    named = (outputs / line for line in others.splitlines())
    folders = {folder.resolve() for folder in (*outputs.glob("*/"), *named)}
    return sorted(folder for folder in folders if (folder / MANIFEST).is_file())


def read_manifest(folder: Path) -> dict[str, Any]:
    if not (file := folder / MANIFEST).is_file():
        raise GdexpError(f"{folder} holds no finished sweep. gdexp list shows those that do.")
    try:
        manifest = read_json(file)
        is_newer = manifest["format"] > FORMAT
    except (ValueError, KeyError, TypeError) as error:
        raise GdexpError(f"{file} is damaged. Repeat the sweep's command.") from error
    if is_newer:
        raise GdexpError(f"{folder} has the newer format {manifest['format']}. Upgrade gdexp.")
    written = datetime.fromtimestamp(file.stat().st_mtime).isoformat()
    return {"date": written, "accuracy": None, "cost": "epochs", "given": []} | manifest


def is_export(manifest: dict[str, Any]) -> bool:
    """Whether `gdexp export` wrote this manifest. Only it lists the files that it wrote."""
    return "files" in manifest


def open_sweep(folder: Path | None, uri: str | None) -> Sweep:
    """A past sweep, the latest by default, with its runs as the store or an export has them."""
    if folder is None:
        outputs = Location.around(Path.cwd(), uri).outputs
        if not (outputs / LATEST).is_file():
            raise GdexpError("No sweep was recorded in this folder. Run one, or name a SWEEP_DIR.")
        folder = outputs / (outputs / LATEST).read_text("utf-8")
    manifest, folder = read_manifest(folder), folder.resolve()
    source = _exported if is_export(manifest) else _tracked
    location, stored, artifacts = source(folder, manifest, uri)
    entries = []
    for run in manifest["runs"]:
        entries.append(entry := Run(run["config"], run["name"], reused=run["reused"]))
        if run["run_id"] in stored:
            entry.take(stored[run["run_id"]])
            if not is_export(manifest):  # An export has today's metrics, and thinned curves.
                _bring_up_to_date(entry, artifacts)
        else:
            reason = run.get("failure", MISSING)
            entry.fail(reason, "skipped" in run)
    facts = {name: manifest[name] for name in FACTS}
    style = Style(**manifest.get("style", {}))
    return Sweep(folder, location, entries=entries, artifacts=artifacts, style=style, **facts)


_Source = tuple[Location, dict[str, Stored], Callable[[str], Path]]


def _tracked(folder: Path, manifest: dict[str, Any], uri: str | None) -> _Source:
    root = (folder / manifest["root"]).resolve()
    location = Location.of(root, uri) if uri else Location(root, _with_secrets(manifest["uri"]))
    store = Store(location)
    store.use_experiment(manifest["experiment"])
    if not (stored := store.by_ids([run["run_id"] for run in manifest["runs"] if run["run_id"]])):
        raise GdexpError(f"{location} holds no run of {folder}. Repeat the sweep's command.")
    return location, stored, store.artifacts


def _exported(folder: Path, manifest: dict[str, Any], uri: str | None) -> _Source:
    def artifacts(run_id: str) -> Path:
        if not ((found := folder / EXPORTED_RUNS / run_prefix(run_id)) / THETA).is_file():
            raise GdexpError(f"{found} is missing from the export. Copy the whole folder.")
        return found

    runs = (run for run in manifest["runs"] if "metrics" in run)
    stored = {run["run_id"]: Stored(run["run_id"], run["metrics"], run["tags"]) for run in runs}
    return Location(Path.cwd(), None), stored, artifacts


def _bring_up_to_date(run: Run, artifacts: Callable[[str], Path]) -> None:
    """Work out a format 1 run's costs again from its curve.

    That format had three accuracy levels, and counted a stochastic method's first visit to each,
    even if the method then left it again.
    """
    if run.tags["gdexp.format"] == "1" and run.metrics.get("epochs_to_99"):
        with suppress(GdexpError):  # Its files are gone.
            curve = read_curve(artifacts(run.run_id))
            cosine = run.flat.get("optimizer.schedule") == "cosine"
            held = from_curve(
                curve["epoch"], curve["gap"], run.status == Status.CONVERGED or cosine
            )
            run.metrics = {k: v for k, v in run.metrics.items() if "epochs_to" not in k} | held


def _with_secrets(masked: str | None) -> str | None:
    """The store's full URI. A password is never stored, so the environment has to supply it."""
    if masked is None or "***" not in masked:
        return masked
    named = os.environ.get("MLFLOW_TRACKING_URI", "")
    if without_secrets(named) != masked:
        raise GdexpError(f"This sweep is in {masked}. Set MLFLOW_TRACKING_URI to that URI in full.")
    return named


def open_sweeps(folders: list[Path], uri: str | None) -> Sweep:
    """Open several sweeps as one. If two runs have the same config, the later folder's wins."""
    *earlier, last = sweeps = [open_sweep(folder, uri) for folder in folders or [None]]  # type: ignore[list-item]
    if not earlier:
        return last
    sweep_of = {run.run_id: sweep for sweep in sweeps for run in sweep.results}

    def artifacts(run_id: str) -> Path:
        return sweep_of[run_id].artifacts(run_id)

    everything = with_newer_keys([run for sweep in sweeps for run in sweep.entries], artifacts)
    for same in grouped((run for run in everything if run.metrics), lambda run: run.problem):
        if len({run.tags.get("gdexp.data_digest") for run in same}) > 1:
            raise GdexpError(
                f"These sweeps met different data as {subject(same[0].config)}, so their runs "
                "cannot be compared. Repeat the older command."
            )
    same_config = grouped(everything, lambda run: (run.problem, run.setting, run.seeds))
    entries = [max(reversed(same), key=lambda run: bool(run.metrics)) for same in same_config]
    varied = list(dict.fromkeys([*_differing(entries), *(k for s in sweeps for k in s.varied)]))
    # A run's problem and setting leave out the keys that only an older format lacks.
    flats = [json.loads(run.problem) | json.loads(run.setting) for run in entries]
    varied += switched_keys(flats, dict.fromkeys(key for flat in flats for key in flat), varied)
    labels = {name: label for sweep in sweeps for name, label in sweep.style.labels.items()}
    return replace(
        last,
        style=replace(last.style, labels=labels),
        experiment=", ".join(dict.fromkeys(sweep.experiment for sweep in sweeps)),
        command="\n".join(dict.fromkeys(sweep.command for sweep in sweeps)),
        varied=varied,
        entries=[replace(run, name=run_name(run.config, varied)) for run in entries],
        given=sorted({key for sweep in sweeps for key in sweep.given}),
        fresh=all(sweep.fresh for sweep in sweeps),
        artifacts=artifacts,
    )


def _differing(runs: list[Run]) -> Iterator[str]:
    """Yield the keys that tell runs apart. Keys are compared only within one method."""
    keys = dict.fromkeys(key for run in runs for key in run.flat)
    for key in sorted(keys, key=lambda key: not key.endswith(".name")):
        name = f"{key.partition('.')[0]}.name"
        families = [runs] if key == name else grouped(runs, lambda run: run.flat.get(name))  # noqa: B023
        if any(len({json.dumps(r.flat[key]) for r in f if key in r.flat}) > 1 for f in families):
            yield key
