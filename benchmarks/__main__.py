"""Time gdexp beside its peers, and print a Markdown table: python -m benchmarks [NAME ...]"""

import argparse
import tempfile
from pathlib import Path

from benchmarks import calls, every_rate, growth, solvers, sweeps, waits

ALL = (
    every_rate.every_rate,
    sweeps.small,
    sweeps.tall,
    sweeps.many,
    sweeps.sgd,
    waits.reuse,
    waits.report_and_export,
    waits.first_race,
    calls.fit_sgd,
    calls.fit_analytic,
    calls.read_csv,
    calls.fit_logistic,
    calls.tuning,
    solvers.logistic_optimum,
    solvers.sparse_softmax,
    solvers.lasso_optimum,
    solvers.other_optima,
    solvers.saga,
    solvers.coordinate,
    solvers.read_libsvm,
    growth.tenfold,
)
BY_NAME = {benchmark.__name__: benchmark for benchmark in ALL}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(BY_NAME)}")
parser.add_argument("--repeats", type=int, default=5)
arguments = parser.parse_args()
if unknown := set(arguments.names) - set(BY_NAME):
    parser.error(f"no benchmark is named {unknown.pop()}")

print("| Work | gdexp (s) | Peer | Peer (s) | Peer ÷ gdexp | Target |\n|---|--:|---|--:|--:|--:|")
for name in arguments.names or BY_NAME:
    with tempfile.TemporaryDirectory() as scratch:
        for row in BY_NAME[name](Path(scratch), arguments.repeats):
            print(row, flush=True)
