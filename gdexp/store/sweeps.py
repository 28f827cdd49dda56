"""A sweep's folder: which runs it asked for, and the results that are not yet in the store."""

import json
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from filelock import FileLock, Timeout

from gdexp.errors import GdexpError
from gdexp.store.files import DRAFT, FORMAT, read_curve, read_json, read_result, write_json
from gdexp.store.location import Location
from gdexp.store.store import Store
from gdexp.text import without_secrets
from gdexp.verdict.levels import from_curve
from gdexp.verdict.ranking import Comparison, comparisons
from gdexp.verdict.record import Run
from gdexp.verdict.status import Status

MANIFEST, PENDING, _LOCK, _LATEST = "sweep.json", "pending", ".lock", "latest"


@dataclass
class Sweep:
    folder: Path
    location: Location
    experiment: str
    command: str
    varied: list[str]
    entries: list[Run]
    fresh: bool  # whether it ruled out reuse, as a measurement of time must
    point: list[float] | None = None  # new features for the report to predict
    accuracy: float | None = None  # the level by which to rank

    @property
    def results(self) -> list[Run]:
        return [entry for entry in self.entries if entry.metrics]

    @cached_property
    def comparisons(self) -> list[Comparison]:
        """Ask only once the runs have ended."""
        return comparisons(self.results, self.varied, self.accuracy)

    def save(self) -> None:
        named = self.location.named
        manifest = {
            "format": FORMAT,
            "root": _relative(self.location.root, self.folder),
            "uri": named and without_secrets(named),
            "experiment": self.experiment,
            "command": self.command,
            "varied": self.varied,
            "fresh": self.fresh,
            "point": self.point,
            "accuracy": self.accuracy,
            "runs": [
                {"config": e.config, "name": e.name, "run_id": e.run_id, "reused": e.reused}
                | ({"failure": e.reason} if e.reason and not e.metrics else {})
                | ({"skipped": True} if e.status == Status.SKIPPED else {})
                for e in self.entries
            ],
        }
        write_json(draft := self.folder / f".{MANIFEST}", manifest)
        draft.replace(self.folder / MANIFEST)
        if any(entry.run_id for entry in self.entries):
            self.location.outputs.mkdir(exist_ok=True)
            draft = self.location.outputs / f".{_LATEST}.{os.getpid()}"
            draft.write_text(_relative(self.folder, self.location.outputs), "utf-8")
            draft.replace(self.location.outputs / _LATEST)


def _relative(path: Path, start: Path) -> str:
    """Relative, so that the project can move; Windows has no such path between drives."""
    if path.anchor != start.anchor:
        return str(path)
    return Path(os.path.relpath(path.resolve(), start.resolve())).as_posix()


def open_sweep(folder: Path | None, uri: str | None) -> tuple[Sweep, Store]:
    """A past sweep, the latest by default, with its runs as the store now has them."""
    if folder is None:
        outputs = Location.around(Path.cwd(), uri).outputs
        if not (outputs / _LATEST).is_file():
            raise GdexpError("No sweep was recorded in this folder. Run one, or name a SWEEP_DIR.")
        folder = outputs / (outputs / _LATEST).read_text("utf-8")
    if not (folder / MANIFEST).is_file():
        raise GdexpError(
            f"{folder} holds no finished sweep. Name a folder under outputs/ that does."
        )
    folder = folder.resolve()
    try:
        manifest = read_json(folder / MANIFEST)
    except json.JSONDecodeError as error:
        raise GdexpError(f"{folder / MANIFEST} is damaged. Repeat the sweep's command.") from error
    root = (folder / manifest["root"]).resolve()
    location = Location.of(root, uri) if uri else Location(root, _with_secrets(manifest["uri"]))
    store = Store(location)
    store.use_experiment(manifest["experiment"])
    stored = store.by_ids([run["run_id"] for run in manifest["runs"] if run["run_id"]])
    entries = []
    for run in manifest["runs"]:
        entries.append(entry := Run(run["config"], run["name"], reused=run["reused"]))
        if run["run_id"] in stored:
            entry.take(stored[run["run_id"]])
            _bring_up_to_date(entry, store)
        else:
            reason = run.get("failure", "It was deleted from the store, or never finished.")
            entry.fail(reason, "skipped" in run)
    if not stored:
        raise GdexpError(f"{location} holds no run of {folder}. Repeat the sweep's command.")
    facts = {key: manifest[key] for key in ("experiment", "command", "varied", "fresh", "point")}
    return Sweep(
        folder, location, entries=entries, accuracy=manifest.get("accuracy"), **facts
    ), store


def _bring_up_to_date(run: Run, store: Store) -> None:
    """Format 1 had three levels, and counted a sampling method's first visit to each."""
    if run.tags["gdexp.format"] == "1" and run.metrics.get("epochs_to_99"):
        with suppress(GdexpError):  # Its files are gone.
            curve = read_curve(store.artifacts(run.run_id))
            at_rest = (
                run.status == Status.CONVERGED or run.flat.get("optimizer.schedule") == "cosine"
            )
            kept = {
                key: value for key, value in run.metrics.items() if not key.startswith("epochs_to")
            }
            run.metrics = kept | from_curve(curve["epoch"], curve["gap"], at_rest)


def _with_secrets(masked: str | None) -> str | None:
    """Passwords are never stored, so the environment has to supply them again."""
    if masked is None or "***" not in masked:
        return masked
    named = os.environ.get("MLFLOW_TRACKING_URI", "")
    if without_secrets(named) != masked:
        raise GdexpError(f"This sweep is in {masked}. Set MLFLOW_TRACKING_URI to that URI in full.")
    return named


class SweepLock:
    """Holds a sweep's folder while it runs. The system lifts the lock however the process ends."""

    def __init__(self, folder: Path, outputs: Path) -> None:
        self.folder, self.outputs, self.pending = folder, outputs, folder / PENDING

    def __enter__(self) -> "SweepLock":
        self.folder.mkdir(parents=True, exist_ok=True)
        self._lock = FileLock(self.folder / _LOCK)
        try:
            self._lock.acquire(timeout=2)
        except Timeout:
            raise GdexpError(
                f"Another sweep is running in {self.folder}. Choose another."
            ) from None
        self.pending.mkdir(exist_ok=True)
        return self

    def __exit__(self, *error: object) -> None:
        for draft in self.pending.glob(f"{DRAFT}*"):
            shutil.rmtree(draft, ignore_errors=True)
        with suppress(OSError):
            self.pending.rmdir()
        self._lock.release()

    def has_ended(self, name: str) -> bool:
        """Whether a sweep that was launched from here is over."""
        if name == self.folder.name:
            return True
        for folder in (self.outputs / name, self.folder.parent / name):
            if folder.is_dir():
                with suppress(Timeout, OSError), FileLock(folder / _LOCK, timeout=0):
                    return True
        return False

    def adopt(self, keys: Iterable[str]) -> None:
        """Take over the results that ended sweeps computed but could not record."""
        wanted = set(keys)
        for pending in {
            *self.outputs.glob(f"*/{PENDING}"),
            *self.folder.parent.glob(f"*/{PENDING}"),
        }:
            with suppress(OSError):  # Another command may be adopting them too.
                found = [result for result in pending.iterdir() if result.name in wanted]
                if found and pending != self.pending and self.has_ended(pending.parent.name):
                    for result in found:
                        if read_result(result)[1].is_dir():
                            result.rename(self.pending / result.name)
                    pending.rmdir()
