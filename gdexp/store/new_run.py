"""What MLflow gets of a run. It is built once, whichever way it is then written."""

import getpass
import json
import math
import shutil
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from gdexp.settings import LONGEST_NAME, LONGEST_PARAM, LONGEST_TAG, Config, dotted, shown
from gdexp.store.files import FORMAT
from gdexp.store.provenance import digest

INPUT_TAG = "mlflow.data.context", "training"


class DatasetInput(NamedTuple):
    name: str
    digest: str
    source_type: str
    source: str
    profile: str


@dataclass(frozen=True)
class NewRun:
    params: dict[str, str]
    tags: dict[str, str]  # with the run's name and user
    metrics: dict[str, float]
    curves: dict[str, list[tuple[int, float]]]  # step and value, in order
    dataset: DatasetInput | None
    artifacts: Path

    @classmethod
    def of(
        cls,
        name: str,
        config: Config,
        tags: dict[str, str],
        record: dict[str, Any],
        artifacts: Path,
    ) -> "NewRun":
        """Build it from a worker's record, with its texts cut to MLflow's limits."""
        own = {
            "gdexp.format": str(FORMAT),
            "mlflow.runName": name[:LONGEST_NAME],
            "mlflow.user": _user(),
        }
        tags = tags | record["tags"] | own
        curves = {
            key: [(k, v) for k, v in zip(record["steps"], values, strict=True) if math.isfinite(v)]
            for key, values in record["curves"].items()
        }
        return cls(
            {key: _param(value)[:LONGEST_PARAM] for key, value in dotted(config).items()},
            {key: value[:LONGEST_TAG] for key, value in tags.items()},
            record["metrics"],
            curves,
            record["dataset"] and _input(record["dataset"], tags["gdexp.data_digest"]),
            artifacts,
        )

    @property
    def series(self) -> dict[str, list[tuple[int, float]]]:
        """Every metric as a list of steps and values. A single number stands at step 0."""
        return {key: [(0, value)] for key, value in self.metrics.items()} | self.curves

    def copy_files(self, target: Path) -> None:
        shutil.copytree(self.artifacts, target, copy_function=shutil.copyfile)


def _param(value: Any) -> str:
    """A value as people type it, with 1e-8 for 1e-08, since MLflow's filters compare text."""
    if isinstance(value, list):
        return shown([_param(item) for item in value])
    return shown(value).replace("e-0", "e-") if isinstance(value, float) else shown(value)


def _input(facts: dict[str, Any], data_digest: str) -> DatasetInput:
    source, profile = json.dumps({"uri": facts["source"]}), json.dumps(facts["profile"])
    # MLflow keeps one dataset for each name and digest, so the digest covers all that it shows.
    identity = digest(data_digest, source, profile)[:32]
    return DatasetInput(facts["name"], identity, "local", source, profile)


@cache
def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError, ImportError):  # A container's user may have no name.
        return "unknown"
