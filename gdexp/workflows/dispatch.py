"""Starting a worker process and collecting its results.

Computing in a process of its own overlaps with MLflow's start and with its writing, both of
which hold the interpreter. It also means that a run can always be stopped, and can never take
the record down with it.
"""

import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING, Any

from gdexp.tracking.files import write_result
from gdexp.views.progress import Progress
from gdexp.workflows.jobs import Job, problem_identity
from gdexp.workflows.worker import PROGRESS, UNRECOVERABLE

if TYPE_CHECKING:
    from gdexp.plan.planner import Launch

_POLL_SECONDS = 0.005


def _start_apart(command: list[str], **options: Any) -> "subprocess.Popen[bytes]":
    """Start a process that Ctrl-C does not reach, so that its owner decides how it ends."""
    if sys.platform == "win32":
        return subprocess.Popen(
            command, creationflags=subprocess.CREATE_NEW_PROCESS_GROUP, **options
        )
    return subprocess.Popen(command, start_new_session=True, **options)


def _stop_apart(process: "subprocess.Popen[bytes]") -> None:
    """End a process from `_start_apart`, and everything that it started."""
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/T", "/F", "/PID", str(process.pid)], capture_output=True)
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGTERM)
            try:
                process.wait(0.5)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
    process.wait()


class Dispatcher:
    def __init__(
        self, pending: Path, progress: Progress, workers: int | None, launch: "Launch | None" = None
    ) -> None:
        self.pending, self.progress, self.workers, self.launch = pending, progress, workers, launch
        self._process: subprocess.Popen[bytes] | None = None
        self._last_line = ""

    def __enter__(self) -> "Dispatcher":
        return self

    def __exit__(self, kind: type | None, *error: object) -> None:
        self._stop()
        if kind and self.launch:
            from gdexp.plan.launchers import cancel

            cancel(self.pending.parent)

    def start(self, warm_up: Job | None = None) -> None:
        # The worker must find this same gdexp, installed or not, and nothing else by accident.
        paths = [os.environ.get("PYTHONPATH", "")]
        if (checkout := Path(__file__).parents[2]).name not in ("site-packages", "dist-packages"):
            paths.insert(0, str(checkout))
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(filter(None, paths)),
            "PYTHONIOENCODING": "utf-8",
            "OPENBLAS_NUM_THREADS": "1",
        }
        self._process = _start_apart(
            [sys.executable, "-P", "-u", "-m", "gdexp.workflows.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=environment,
        )
        self._relay = Thread(target=self._show_output, args=[self._process.stdout], daemon=True)
        self._relay.start()
        self._send(None if self.launch else warm_up)

    def results(self, jobs: list[Job]) -> Iterator[tuple[Job, Path]]:
        """Each job with the folder of its result, as they finish."""
        waiting = {job.key: job for job in jobs}
        yield from self._arrivals(waiting)
        workers = self.workers
        while waiting:
            if self._process is None:
                self.start()
            order = {
                identity: rank
                for rank, identity in enumerate(dict.fromkeys(map(problem_identity, jobs)))
            }
            queue = sorted(waiting.values(), key=lambda job: order[problem_identity(job)])
            self._send((queue, self.pending, workers, self.launch))
            assert self._process
            while (status := self._process.poll()) is None and waiting:
                yield from self._arrivals(waiting)
                time.sleep(_POLL_SECONDS * (1 + len(waiting) / 500))
            yield from self._arrivals(waiting)
            if waiting:
                self._stop()
                self._blame([job for job in queue if job.key in waiting], status, workers)
                yield from self._arrivals(waiting)
                workers = 1

    def _blame(self, unfinished: list[Job], status: int | None, workers: int | None) -> None:
        """After a crash. Only when runs go one at a time is it known which of them caused it."""
        if status == UNRECOVERABLE or self.launch:
            failure = f"The {'launcher' if self.launch else 'worker'} stopped: {self._last_line}"
        else:
            failure = (
                f"The run killed its process (status {status}); it may have run out of memory."
            )
            unfinished = unfinished[:1] if workers == 1 else []
        for job in unfinished:
            write_result(self.pending / job.key, {"failure": failure})

    def _arrivals(self, waiting: dict[str, Job]) -> Iterator[tuple[Job, Path]]:
        present = set(os.listdir(self.pending))  # noqa: PTH208  Several times quicker.
        for key in [key for key in waiting if key in present] if present else []:
            yield waiting.pop(key), self.pending / key

    def _send(self, message: object) -> None:
        assert self._process and self._process.stdin
        with suppress(OSError):  # A worker that has died is noticed by its exit status.
            self._process.stdin.write(pickle.dumps(message))
            self._process.stdin.flush()

    def _show_output(self, pipe: Any) -> None:
        with pipe:
            for raw in pipe:
                message, _, status = raw.decode(errors="replace").rstrip("\r\n").partition(PROGRESS)
                if status:
                    self.progress.detail(status)
                if message:
                    self._last_line = message
                    self.progress.say(message)

    def _stop(self) -> None:
        if process := self._process:
            self._process = None
            _stop_apart(process)
            with suppress(OSError):
                assert process.stdin
                process.stdin.close()
            self._relay.join(0.3)
