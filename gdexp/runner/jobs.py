"""Runs with the data and code that they will meet, ready to be sent to a worker."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from gdexp.errors import GdexpError
from gdexp.grouping import grouped
from gdexp.settings import Config
from gdexp.store.provenance import code_digest, data_path, file_digest, file_stamp, plugin_targets


@dataclass(frozen=True)
class Job:
    config: Config
    root: Path  # Relative paths and plug-ins are found from here.
    curve_points: int
    key: str = ""  # It names the folder of the job's result.
    stamp: list[int] | None = None  # The data file's stamp at the time when it was digested.
    whole_curve: bool = False  # A result that is never stored may keep every point.


@dataclass(frozen=True)
class Inputs:
    code: str
    data: str = ""  # A worker digests generated data itself.
    stamp: list[int] | None = None
    failure: str | None = None


class Digests:
    """Digests each file once for a command, and never trusts one from an earlier command."""

    def __init__(self) -> None:
        self._code, self._data = cache(code_digest), cache(_data)

    def of(self, config: Config, root: Path) -> Inputs:
        code, path = self._code(plugin_targets(config), root), data_path(config, root)
        return Inputs(code, *self._data(path)) if path else Inputs(code)


def _data(path: Path) -> tuple[str, list[int] | None, str | None]:
    try:
        stamp = file_stamp(path) if path.is_file() else None
        return file_digest(path), stamp, None
    except GdexpError as error:
        return "", None, str(error)
    except OSError as error:
        return "", None, f"Cannot read {path}: {error.strerror}. Check dataset.path."


def data_identity(job: Job) -> str:
    """Equal for jobs on the same data with the same class of objective.

    They share a design if their objectives also declare the same `TargetFacts`. Those may depend on
    an objective's fields, so they are compared where it is built.
    """
    return json.dumps(
        [job.config.get("dataset"), job.config["objective"]["_target_"], str(job.root)]
    )


def problem_identity(job: Job) -> str:
    return data_identity(job) + json.dumps(job.config["objective"])


def in_working_order(jobs: list[Job]) -> list[Job]:
    """The jobs of each dataset together, and within them those of each problem."""
    datasets = grouped(jobs, data_identity)
    return [
        job for same in datasets for family in grouped(same, problem_identity) for job in family
    ]
