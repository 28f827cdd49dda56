"""Whole commands, on an existing store, with a warm compile cache and no reused runs."""

import importlib.util
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measure import Row, command, frame, timed

PEERS = Path(__file__).parent / "peers"
GDEXP = [sys.executable, "-m", "gdexp"]
EMPTY_RUN = [sys.executable, str(PEERS / "one_empty_run.py")]
THREE_RATES = [0.1, 0.01, 0.001]


class Sweep:
    def __init__(
        self,
        scratch: Path,
        shape: tuple[int, int],
        lrs: list[float],
        tols: list[float],
        sgd_epochs: int = 0,
    ) -> None:
        self.scratch, self.lrs, self.tols, self.sgd_epochs = scratch, lrs, tols, sgd_epochs
        self.path = scratch / "table.parquet"
        frame(*shape).to_parquet(self.path)
        rates, tolerances = ",".join(map(str, lrs)), ",".join(map(str, tols))
        self.ours = [
            *GDEXP,
            "-m",
            "dataset=file",
            f"dataset.path={self.path}",
            "dataset.standardize=false",
        ]
        self.ours += [
            "tracking.reuse=false",
            f"optimizer.lr={rates}",
            f"optimizer.tol={tolerances}",
        ]
        self.ours += ["optimizer=sgd", f"optimizer.max_epochs={sgd_epochs}"] * bool(sgd_epochs)
        self.stock = [sys.executable, str(PEERS / "stock_sweep.py"), "-m", f"table={self.path}"]
        self.stock += [f"lr={rates}", f"tol={tolerances}", f"sgd_epochs={sgd_epochs}"]
        command([*self.ours, f"optimizer.lr={lrs[0]}"], scratch / "ours")
        command(EMPTY_RUN, scratch / "stock")
        os.sync()  # Writing the table out must not slow whichever side runs first.

    def time(self, repeats: int) -> float:
        return timed(partial(command, self.ours, self.scratch / "ours"), repeats)

    def time_stock(self, repeats: int) -> tuple[str, float]:
        """With whichever of Hydra's launchers is faster. Both sides must reach the same θ."""
        folder = self.scratch / "stock"
        times = {
            f"stock, {name}": timed(
                partial(command, [*self.stock, f"hydra/launcher={name}"], folder), repeats
            )
            for name in ("basic", "joblib")
        }
        latest = max((self.scratch / "ours").glob("outputs/*/results.csv"))
        ours = pd.read_csv(latest).filter(regex=r"^theta_\d+$").to_numpy()
        theirs = np.array(
            [json.loads(file.read_text())["theta"] for file in folder.rglob("theta.json")]
        )
        misses = np.abs(ours[:, None] - theirs[None, :, : ours.shape[1]]).max(axis=2).min(axis=1)
        # Two row orders agree only to within the sampling noise, which is about √η.
        assert (misses < (4 * np.sqrt(self.lrs) if self.sgd_epochs else 1e-10)).all(), misses
        return min(times.items(), key=lambda item: item[1])

    def against_benchopt(self, work: str, ours: float, repeats: int) -> Iterator[Row]:
        if importlib.util.find_spec("benchopt"):
            folder = shutil.copytree(PEERS / "benchopt", self.scratch / "benchopt")
            words = [
                str(Path(sys.executable).with_name("benchopt")),
                "run",
                ".",
                "--no-plot",
                "--no-cache",
                "--no-timeout",
            ]
            words += ["-s", f"descent[lr={self.lrs},tol={self.tols}]"]
            seconds = timed(partial(command, words, folder, TABLE=str(self.path)), repeats)
            yield Row(work, ours, "benchopt, untracked", seconds, "")


def small(scratch: Path, repeats: int) -> Iterator[Row]:
    sweep, work = Sweep(scratch, (1000, 10), THREE_RATES, [1e-8]), "3 η on 1,000 × 10"
    ours, floor = (
        sweep.time(repeats),
        timed(partial(command, EMPTY_RUN, scratch / "stock"), repeats),
    )
    yield Row(work, ours, "one empty MLflow run", floor, "0.83×")
    yield Row(work, ours, *sweep.time_stock(repeats), "")
    for words, status in ((["--help"], 0), (["--cfg", "job"], 0), (["optimizer.lrr=1"], 1)):
        seconds = timed(partial(command, [*GDEXP, *words], scratch / "ours", status), repeats)
        yield Row(f"`{' '.join(words)}`", seconds, "one empty MLflow run", floor, "3×")

    def cold() -> None:
        command(sweep.ours, scratch / "ours", NUMBA_CACHE_DIR=tempfile.mkdtemp(dir=scratch))

    first = timed(cold, repeats)
    yield Row(f"{work}, as a first run that compiles", first, "one empty MLflow run", floor, "")
    yield Row("What compiling adds to that", first - ours, "one empty MLflow run", floor, "1×")


def tall(scratch: Path, repeats: int) -> Iterator[Row]:
    sweep, work = Sweep(scratch, (100_000, 50), THREE_RATES, [1e-8]), "3 η on 100,000 × 50"
    yield Row(work, ours := sweep.time(repeats), *sweep.time_stock(1), "7×")
    yield from sweep.against_benchopt(work, ours, 1)


def many(scratch: Path, repeats: int) -> Iterator[Row]:
    rates, work = np.geomspace(0.01, 1, 50).round(6).tolist(), "50 η × 4 tolerances on 1,000 × 10"
    sweep = Sweep(scratch, (1000, 10), rates, [1e-4, 1e-6, 1e-8, 1e-10])
    yield Row(work, ours := sweep.time(repeats), *sweep.time_stock(1), "10×")
    yield from sweep.against_benchopt(work, ours, repeats)
    report = partial(command, [*GDEXP, "report"], scratch / "ours")
    large = timed(report, repeats)
    command([*sweep.ours, "optimizer.lr=0.1,0.01,0.001", "optimizer.tol=1e-8"], scratch / "ours")
    yield Row(
        "The report of those 200 runs", large, "the report of 3", timed(report, repeats), "0.33×"
    )


def sgd(scratch: Path, repeats: int) -> Iterator[Row]:
    sweep = Sweep(
        scratch, (1_000_000, 50), np.geomspace(1e-5, 1e-3, 16).tolist(), [0], sgd_epochs=5
    )
    yield Row(
        "SGD, 16 η, 5 epochs on 1,000,000 × 50", sweep.time(repeats), *sweep.time_stock(1), "9×"
    )
    peak = command(sweep.ours, scratch / "ours", watch=True)
    yield Row(
        "Its peak memory, in GB", peak, "2.5 tables + 0.4 GB", 2.5 * 51 * 8e6 / 1e9 + 0.4, "1×"
    )
