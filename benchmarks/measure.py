"""Timing whole processes and single calls."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from statistics import median
from threading import Thread
from typing import NamedTuple

import numpy as np
import pandas as pd
import psutil


class Row(NamedTuple):
    work: str
    ours: float
    peer: str
    theirs: float
    target: str

    def __str__(self) -> str:
        ours, theirs = (
            f"{value:.{2 if value >= 0.1 else 3}f}" for value in (self.ours, self.theirs)
        )
        figures = f"{ours} | {self.peer} | {theirs} | {self.theirs / self.ours:.2f}×"
        return f"| {self.work} | {figures} | {self.target} |"


def table(rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    x = random.standard_normal((rows, columns))
    return x, x @ random.standard_normal(columns) + 1 + random.standard_normal(rows)


def frame(rows: int, columns: int) -> pd.DataFrame:
    x, y = table(rows, columns)
    return pd.DataFrame(x).add_prefix("x").assign(y=y)


def timed(call: Callable[[], object], repeats: int) -> float:
    """The median of some calls, in seconds. Brief ones are repeated more often."""
    times: list[float] = []
    time.sleep(0.3)  # The threads of the side that ran before may still be spinning.
    while len(times) < repeats or (repeats > 1 and sum(times) < 1):
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return median(times)


def command(
    words: list[str], folder: Path, status: int = 0, watch: bool = False, **env: str
) -> float:
    """Run a command. With `watch`, give the most GB that it and its children held together."""
    folder.mkdir(exist_ok=True)
    environment = os.environ | {"MLFLOW_DISABLE_TELEMETRY": "true"} | env
    sizes = [0]

    def sample(parent: psutil.Process) -> None:
        while process.poll() is None:
            with suppress(psutil.Error):
                sizes.append(
                    sum(p.memory_info().rss for p in [parent, *parent.children(recursive=True)])
                )
            time.sleep(0.01)

    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(words, cwd=folder, env=environment, stdout=log, stderr=log)
        if watch:
            Thread(target=sample, args=[psutil.Process(process.pid)]).start()
        if process.wait() != status:
            log.seek(0)
            raise RuntimeError(f"{words} failed:\n{log.read().decode()[-2000:]}")
    return max(sizes) / 1e9
