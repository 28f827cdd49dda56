"""Following the jobs that Hydra's submitit launcher starts, and cancelling them.

The launcher itself gives up at the first dead job, and on a cluster without accounting it never
notices one. So it only submits, and the waiting is done here.
"""

import getpass
import hashlib
import shutil
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gdexp.errors import GdexpError

_IDS = Path("jobs", "slurm_ids")
_SHARED_DISK_SECONDS = 10  # A job's last files may show a little after it has ended.
_MOST_POLL_SECONDS = 60  # The longer jobs run, the less often Slurm's controller is asked.


class _Submitted(Exception):
    """Carries the jobs out of the launcher."""


def job_name(folder: Path) -> str:
    return "gdexp-" + hashlib.sha256(bytes(folder)).hexdigest()[:12]


def follow(launch: Callable[[], object], folder: Path) -> None:
    """Submit the jobs and wait for them all. This patches submitit, so it is for a worker only."""
    import submitit

    submit = submitit.Executor.map_array

    def submit_and_leave(*arguments: Any) -> Any:
        raise _Submitted(*submit(*arguments))

    submitit.Executor.map_array = submit_and_leave  # type: ignore[assignment,method-assign]
    (folder / _IDS).unlink(missing_ok=True)
    jobs: tuple[Any, ...] = ()
    try:
        launch()
    except _Submitted as submitted:
        jobs = submitted.args

    on_slurm = {job.job_id.split("_")[0] for job in jobs if isinstance(job, submitit.SlurmJob)}
    if on_slurm:
        (folder / _IDS).write_text(" ".join(on_slurm))
    if not (on_slurm and _wait_in_queue(on_slurm)):
        for job in jobs:
            job.wait()
    deadline = time.monotonic() + _SHARED_DISK_SECONDS * bool(on_slurm)
    while time.monotonic() < deadline and not all(j.paths.result_pickle.exists() for j in jobs):
        time.sleep(0.5)
    for job in jobs:
        if not job.paths.result_pickle.exists():
            raise GdexpError(f"Job {job.job_id} died. Its log is {job.paths.stderr}.")
        job.result().return_value  # noqa: B018  Raises what the job raised.


def _wait_in_queue(ids: set[str]) -> bool:
    """Wait until these jobs have left the queue. Return False if `squeue` never showed them."""
    command = ["squeue", "--noheader", "--format=%F", f"--user={getpass.getuser()}"]
    began, seen = time.monotonic(), False
    while shutil.which("squeue"):
        answer = subprocess.run(command, capture_output=True, text=True)
        queued = bool(ids & set(answer.stdout.split()))
        if not (queued or (seen and answer.returncode)):  # A busy controller may not answer.
            break
        seen = True
        time.sleep(min(_MOST_POLL_SECONDS, 1 + (time.monotonic() - began) / 10))
    return seen


def cancel(folder: Path) -> None:
    """Take a sweep's jobs off Slurm's queue. Local jobs end with their process group."""
    if (folder / "jobs").is_dir() and shutil.which("scancel"):
        # Until `sbatch` has answered, a job is known only by its name.
        known = (folder / _IDS).is_file()
        which = (folder / _IDS).read_text().split() if known else ["--name", job_name(folder)]
        subprocess.run(["scancel", *which], capture_output=True, timeout=10)
