"""Audit many seeds and sum them up, or show one in detail. Any miss gives the exit status 1."""

import argparse
import sys
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from threadpoolctl import threadpool_limits

from tests.audit.cases import Case, Fit
from tests.audit.check import audit
from tests.audit.run import Run

LEAST_HELPED = 0.97  # the share of advice that must help
MOST_UNKNOWN = 0.005  # the share of optima that gdexp may fail to find
SEEDS_SHOWN = 40


def _seeds(seeds):
    return " ".join(map(str, seeds[:SEEDS_SHOWN])) + (" …" if len(seeds) > SEEDS_SHOWN else "")


def summarize(findings):
    """Print the totals, and say whether all is well."""
    for status, runs in Counter(finding.status for finding in findings).most_common():
        helped = [f.helped for f in findings if f.status == status and f.helped is not None]
        print(f"{status:14}{runs:6} runs, advice helped in {sum(helped)} of {len(helped)}")

    by_kind = defaultdict(list)
    for finding in findings:
        for kind in finding.faults:
            by_kind[kind].append(finding.seed)
    print(f"\nFaults in {sum(bool(f.faults) for f in findings)} of {len(findings)} problems")
    for kind, seeds in sorted(by_kind.items()):
        print(f"{len(seeds):6} {kind}: {_seeds(seeds)}")

    unhelped = [f.seed for f in findings if f.helped is False]
    advised = sum(f.helped is not None for f in findings)
    helped = 1 - len(unhelped) / max(advised, 1)
    print(f"\nAdvice helped in {helped:.1%} of {advised}; it must in {LEAST_HELPED:.0%}.")
    print(f"Not helped: {_seeds(unhelped) or 'none'}")

    missing = [f.seed for f in findings if f.knows_optimum is False]
    optima = sum(f.knows_optimum is not None for f in findings)
    unknown = len(missing) / max(optima, 1)
    print(
        f"\nThe optimum is unknown in {unknown:.2%} of {optima}; the limit is {MOST_UNKNOWN:.1%}."
    )
    print(f"Unknown: {_seeds(missing) or 'none'}")
    return not by_kind and helped >= LEAST_HELPED and unknown < MOST_UNKNOWN


def show(title, thing):
    print(f"\n{title}")
    if not isinstance(thing, Run):
        print(thing)
        if isinstance(thing, Case) and isinstance(fit := thing.problem, Fit):
            print(f"{len(fit.y)} rows, with y last:\n{np.column_stack([fit.x, fit.y])}")
        return
    result, oracle = thing.result, thing.oracle
    print(f"{result.status}: {result.reason}\nadvice: {result.advice}\nmetrics: {result.metrics}")
    print(f"θ: {result.theta}\noptimum: {result.optimum}")
    print(f"The oracle has J = {thing.loss}, J* = {oracle.least} and {thing.place}")


def main(words=None):
    parser = argparse.ArgumentParser(prog="python -m tests.audit", description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=5000, help="how many seeds")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--workers", type=int, help="processes; by default one for each core")
    parser.add_argument("--show", type=int, nargs="+", metavar="SEED", help="print these in detail")
    options = parser.parse_args(words)
    if options.show:
        with np.printoptions(threshold=60, linewidth=120, precision=10):
            findings = [audit(seed, show) for seed in options.show]
        print("", *findings, sep="\n")
        return int(any(finding.faults for finding in findings))
    seeds = range(options.first, options.first + options.count)
    with ProcessPoolExecutor(options.workers, initializer=threadpool_limits, initargs=(1,)) as pool:
        return int(not summarize(list(pool.map(audit, seeds, chunksize=10))))


if __name__ == "__main__":
    sys.exit(main())
