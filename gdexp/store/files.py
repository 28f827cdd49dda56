"""The files of one run. Workers write them, and the launching command moves them to the store."""

import json
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from gdexp.errors import GdexpError
from gdexp.settings import Config
from gdexp.store.replacing import DRAFT

FORMAT = 3
THETA, CURVE, CONFIG, TRIALS = "theta.json", "curve.csv", "config.yaml", "tuning.csv"
_RECORD, _ARTIFACTS = "record.json", "artifacts"
_MOST_INDENTED = 1000  # Nobody reads a longer θ by eye, and indenting makes writing JSON slow.


class Artifacts(NamedTuple):
    model: dict[str, Any]
    curve: Mapping[str, Any]
    config: Config
    trials: Mapping[str, Any] | None


def write_result(folder: Path, record: dict[str, Any], artifacts: Artifacts | None = None) -> None:
    """Make `folder` appear whole or not at all. A failed run has a record and no artifacts."""
    draft = Path(tempfile.mkdtemp(prefix=DRAFT, dir=folder.parent))
    write_json(draft / _RECORD, record)
    if artifacts:
        theta, curve, config, trials = artifacts
        (inner := draft / _ARTIFACTS).mkdir()
        write_json(inner / THETA, theta, indent=1 if len(theta["names"]) < _MOST_INDENTED else None)
        (inner / CONFIG).write_text(
            yaml.dump(config, Dumper=yaml.CSafeDumper, allow_unicode=True, sort_keys=False), "utf-8"
        )
        write_curve(inner / CURVE, curve)
        if trials:
            write_curve(inner / TRIALS, trials)
        if theta["recipe"] and theta["status"] != "diverged":
            from gdexp.store.model import write_model  # Only workers need what it imports.

            write_model(inner / "model", inner / THETA, theta)
    try:
        draft.rename(folder)
    except OSError:  # A requeued cluster job has got there first.
        shutil.rmtree(draft)
        if not folder.is_dir():
            raise


def write_curve(path: Path, curve: Mapping[str, Any]) -> None:
    import pyarrow as pa
    import pyarrow.csv

    # The arrays are built from buffers, because `pa.array` would import pandas.
    columns = [
        pa.Array.from_buffers(pa.from_numpy_dtype(v.dtype), len(v), [None, pa.py_buffer(v.copy())])
        for v in curve.values()
    ]
    with path.open("wb") as file:
        pa.csv.write_csv(
            pa.Table.from_arrays(columns, list(curve)),
            file,
            pa.csv.WriteOptions(quoting_header="none"),
        )


def read_result(folder: Path) -> tuple[dict[str, Any], Path]:
    """A worker's record, and the folder of its artifacts."""
    return read_json(folder / _RECORD), folder / _ARTIFACTS


def remove_result(folder: Path) -> None:
    """Remove a result. It is renamed first, so that a kill cannot leave half of it in place."""
    shutil.rmtree(folder.rename(folder.with_name(DRAFT + folder.name)))


def read_theta(artifacts: Path) -> dict[str, Any]:
    stored = read_json(artifacts / THETA)
    if stored["format"] > FORMAT:
        raise GdexpError(f"This run has the newer format {stored['format']}. Upgrade gdexp.")
    return stored


def named_thetas(model: dict[str, Any]) -> list[tuple[str, float, float | None]]:
    """Each entry's name, θ and θ*. Where θ has a row for each class, the name starts with that."""
    names, theta, optimum = model["names"], model["theta"], model["optimum"]
    if isinstance(theta[0], list):
        names = [f"{label}: {name}" for label in model["recipe"]["classes"] for name in names]
        theta, optimum = (
            [value for row in rows or () for value in row] for rows in (theta, optimum)
        )
    return list(zip(names, theta, optimum or [None] * len(theta), strict=True))


def read_config(artifacts: Path) -> Config:
    return dict(yaml.safe_load((artifacts / CONFIG).read_text("utf-8")))


def read_curve(artifacts: Path, name: str = CURVE) -> dict[str, Any]:
    import numpy as np

    heading, *lines = (artifacts / name).read_text("utf-8").splitlines()
    columns = np.loadtxt(lines, delimiter=",", ndmin=2).T.copy()
    return dict(zip(heading.split(","), columns, strict=True))


def curve_cells(artifacts: Path, names: Sequence[str]) -> Iterator[list[str]]:
    """Each point's numbers in these columns, as they are written. A missing one is empty."""
    with (artifacts / CURVE).open(encoding="utf-8") as file:
        stored = file.readline().strip().split(",")
        places = [stored.index(name) if name in stored else len(stored) for name in names]
        for line in file:
            cells = f"{line.strip()},".replace("nan", "").split(",")
            yield [cells[place] for place in places]


def write_json(path: Path, content: Any, indent: int | None = None) -> None:
    path.write_text(json.dumps(content, ensure_ascii=False, indent=indent), "utf-8")


def read_json(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_text("utf-8")))
