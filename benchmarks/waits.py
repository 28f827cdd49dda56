"""The waits of every day: repeating a sweep, its report and export, and compiling at first use."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks.measure import Row, command, timed
from benchmarks.sweeps import EMPTY_RUN, GDEXP

RACE = [*GDEXP, "-m", "optimizer=batch,sgd,adam,saga,lbfgs", "tracking.reuse=false"]
PROBLEMS = {
    "least squares": ["dataset=diabetes"],
    "logistic": ["dataset=breast_cancer", "objective=logistic", "objective.l2=0.01"],
}


def _results(folder: Path) -> pd.DataFrame:
    return pd.read_csv(max(folder.glob("outputs/*/results.csv")))


def _answers(folder: Path) -> pd.DataFrame:
    return _results(folder).filter(regex=r"^(name|status|iterations|final_loss|theta_\d+)$")


def reuse(scratch: Path, repeats: int) -> Iterator[Row]:
    command([*GDEXP, "optimizer.lr=0.05"], scratch)  # It makes the store, and compiles.
    for runs, rates, times in (
        ("3", "0.1,0.01,0.001", repeats),
        ("200", "geomspace(0.01,0.15,200)", repeats),
        ("2,000", "geomspace(0.01,0.15,2000)", 1),
    ):
        words = [*GDEXP, "-m", f"optimizer.lr={rates}"]
        new = timed(partial(command, [*words, "tracking.reuse=false"], scratch), times)
        computed = _answers(scratch)
        reused = timed(partial(command, words, scratch), times)
        assert _results(scratch).reused.all()
        assert _answers(scratch).equals(computed)
        yield Row(f"Repeat a sweep of {runs} runs, all reused", reused, "as new runs", new, "1×")


def report_and_export(scratch: Path, repeats: int) -> Iterator[Row]:
    ours, stock = scratch / "ours", scratch / "stock"
    command([*RACE, *PROBLEMS["least squares"]], ours)
    command(EMPTY_RUN, stock)
    floor = timed(partial(command, EMPTY_RUN, stock), repeats)
    for words in (["report"], ["export", "-o", "paper"]):
        seconds = timed(partial(command, [*GDEXP, *words], ours), repeats)
        yield Row(f"`{words[0]}` of a race of five", seconds, "one empty MLflow run", floor, "")
    exported = pd.read_csv(ours / "paper" / "results.csv")
    assert exported.final_loss.equals(_results(ours).final_loss)


def first_race(scratch: Path, repeats: int) -> Iterator[Row]:
    """With `workers=1`, one process compiles all the kernels. The bits must be the same."""
    command([*GDEXP, "optimizer.lr=0.05"], scratch)

    def extra_seconds(words: list[str]) -> float:
        cache = tempfile.mkdtemp(dir=scratch)
        race = partial(command, words, scratch, NUMBA_CACHE_DIR=cache)
        return timed(race, 1) - timed(race, repeats)

    for name, problem in PROBLEMS.items():
        alone = extra_seconds([*RACE, *problem, "workers=1"])
        expected = _answers(scratch)
        ours = extra_seconds([*RACE, *problem])
        assert _answers(scratch).equals(expected)
        yield Row(
            f"What compiling adds to a race of five, {name}", ours, "on one core", alone, "4 s"
        )
