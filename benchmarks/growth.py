"""Ten times the work, beside ten times the time of the smaller case."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import gdexp
from benchmarks.measure import Row, command, table, timed
from benchmarks.sweeps import GDEXP


def tenfold(scratch: Path, repeats: int) -> Iterator[Row]:
    def sweep(runs: int) -> float:
        words = [*GDEXP, "-m", f"optimizer.lr=geomspace(0.01,0.15,{runs})"]
        return timed(partial(command, words, scratch / str(runs)), 1)

    def fit(optimizer: gdexp.Analytic | gdexp.SGD, rows: int, columns: int) -> float:
        return timed(partial(gdexp.fit, *table(rows, columns), optimizer), repeats)

    yield Row("2,000 runs", sweep(2000), "10 × 200 runs", 10 * sweep(200), "1×")
    yield Row("Resume 2,000 runs", sweep(2000), "10 × 200 runs", 10 * sweep(200), "1×")
    for name, optimizer in {"analytic": gdexp.Analytic(), "SGD": gdexp.SGD(max_epochs=2)}.items():
        for large, small in (((10**7, 10), (10**6, 10)), ((200, 50_000), (200, 5000))):
            work, peer = "`fit`, {} on {:,} × {:,}".format(name, *large), "10 × a tenth"
            yield Row(work, fit(optimizer, *large), peer, 10 * fit(optimizer, *small), "1×")
