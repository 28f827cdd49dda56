"""Sweeps of 16 η as whole processes, beside a script that makes θ a matrix in NumPy or JAX."""

import importlib.util
import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.measure import Row, command, frame, timed
from benchmarks.sweeps import GDEXP, PEERS

LIBRARIES = {"numpy": "NumPy"} | ({"jax": "JAX"} if importlib.util.find_spec("jax") else {})


class Case(NamedTuple):
    work: str
    rows: int
    loss: str
    batch_size: int | None
    epochs: int
    rates: np.ndarray


_RATES = np.geomspace(0.01, 1.5, 16).round(4)
CASES = (
    Case("logistic, 300 full batches", 100_000, "logistic", None, 300, _RATES),
    Case("logistic, batches of 32, 5 epochs", 1_000_000, "logistic", 32, 5, _RATES),
    Case("least squares, single rows, 5 epochs", 1_000_000, "least_squares", 1, 5, _RATES / 1000),
)


def _write_table(case: Case, path: Path) -> None:
    table = frame(case.rows, 50)
    if case.loss == "logistic":
        noise = np.random.default_rng(1).logistic(size=case.rows)
        table["y"] = (3 * table["y"] / table["y"].std() + noise > 0) * 1.0
    table.to_parquet(path)
    os.sync()  # Writing the table out must not slow whichever side runs first.


def _our_command(case: Case, path: Path) -> list[str]:
    words = [*GDEXP, "-m", "dataset=file", f"dataset.path={path}", f"objective={case.loss}"]
    words += ["dataset.standardize=false", "dataset.intercept=false", "tracking.reuse=false"]
    words += ["optimizer.tol=0", f"optimizer.lr={','.join(map(str, case.rates))}"]
    words += [f"optimizer.max_epochs={case.epochs}"]
    return words + ["optimizer=sgd", f"optimizer.batch_size={case.batch_size}"] * bool(
        case.batch_size
    )


def _peers_command(case: Case, path: Path, library: str) -> list[str]:
    words = [sys.executable, str(PEERS / "every_rate.py"), library, str(path), case.loss]
    words += [f"--batch-size={case.batch_size}"] * bool(case.batch_size)
    return [*words, f"--epochs={case.epochs}", "--rates", *map(str, case.rates)]


def _check_losses(case: Case, folder: Path, peer: list[str]) -> None:
    ours = pd.read_csv(max(folder.glob("outputs/*/results.csv"))).sort_values("lr")
    theirs = np.array(subprocess.check_output(peer).split(), float)
    if case.batch_size:  # The two sides shuffle differently, so each gap is one draw of the noise.
        ratios = (theirs - ours["optimal_loss"]) / ours["final_gap"]
        assert ratios.between(0.4, 2.5).all(), ratios
    else:
        np.testing.assert_allclose(ours["final_loss"], theirs, rtol=1e-12)


def every_rate(scratch: Path, repeats: int) -> Iterator[Row]:
    for case in CASES:
        _write_table(case, path := scratch / "table.parquet")
        ours = partial(command, _our_command(case, path), scratch)
        ours()
        # A Python loop over single rows takes minutes, so NumPy is then tried only without JAX.
        libraries = list(LIBRARIES)[-1:] if case.batch_size == 1 else LIBRARIES
        peers = {library: _peers_command(case, path, library) for library in libraries}
        fastest = min(peers, key=lambda name: timed(partial(command, peers[name], scratch), 1))
        _check_losses(case, scratch, peers[fastest])
        # The sides take turns, so that both meet the same load on the machine.
        sides = ours, partial(command, peers[fastest], scratch)
        times = np.median([[timed(side, 1) for side in sides] for _ in range(repeats)], axis=0)
        work = f"16 η on {case.rows:,} × 50: {case.work}"
        yield Row(work, times[0], f"{LIBRARIES[fastest]}, every η at once", times[1], "2×")
