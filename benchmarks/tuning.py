"""How well `lr=tune` holds on new seeds, against a fine grid: python -m benchmarks.tuning

It counts epochs, so its figures do not depend on the machine. The search's constants were chosen on
a9a and on problems below 106, and the figures in docs/mathematics.md come from others.
"""

import argparse
import math
from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from statistics import median
from typing import NamedTuple

import numpy as np

import gdexp
from gdexp.data.datasets import OwnTable
from gdexp.data.in_memory import as_table
from gdexp.data.prepare import from_arrays
from gdexp.engine.problem import Problem
from gdexp.engine.threads import one_blas_thread
from gdexp.methods.base import Iterative
from gdexp.reference.problems import make_problem
from gdexp.solver.solve import iterate, solve

SEEDS = 20  # The search's own seeds are others.
MOST_FAILURES = SEEDS // 10
GRID = 2 ** np.arange(-20, 10, 1 / 8)  # Neighbours are 9% apart.
REACH = 6  # The grid is run up to this factor from the tuned η, on either side.
METHODS = {
    "Constant η with noise": [
        gdexp.SGD(max_epochs=40),
        gdexp.SGD(batch_size=16, max_epochs=100),
        gdexp.Momentum(batch_size=8, max_epochs=40),
        gdexp.Adam(batch_size=4, max_epochs=40),
        gdexp.RMSProp(batch_size=8, max_epochs=40),
    ],
    "Noise that dies down": [
        gdexp.SAGA(max_epochs=60),
        gdexp.SVRG(max_epochs=60),
        gdexp.SGD(schedule="cosine", max_epochs=40),
        gdexp.AdaGrad(batch_size=8, max_epochs=40),
    ],
    "Full batches from random starts": [
        gdexp.Batch(init="random", max_iter=1000),
        gdexp.Momentum(init="random", max_iter=1000),
        gdexp.Adam(init="random", max_iter=1000),
    ],
}
Cost = Callable[[float, int], float]  # the epochs to one level, from η and the seed


class Search(NamedTuple):
    seeds_held: int
    ratio: float  # of its median cost to that of the grid's best η that holds
    work: float  # in runs at the η that it chose


def problem(index: int) -> Problem:
    """Least squares or logistic regression, of a random size, conditioning and noise."""
    random = np.random.default_rng(index)
    rows, columns = random.integers(100, 300), random.integers(3, 12)
    mixing = np.linalg.qr(random.standard_normal((columns, columns)))[0]
    scales = np.geomspace(1, 10 ** -random.uniform(0, 0.8), columns)
    x = random.standard_normal((rows, columns)) * scales @ mixing
    y = x @ random.standard_normal(columns)
    y += y.std() * 10 ** random.uniform(-1.3, -0.2) * random.standard_normal(rows)
    loss, y = (gdexp.Logistic(l2=0.01), 1.0 * (y > 0)) if index % 2 else (gdexp.LeastSquares(), y)
    data = from_arrays(as_table(x, "X"), as_table(y, "y"), OwnTable(), loss, None, None)
    return make_problem(loss, data.design)


def costs(on: Problem, method: Iterative, lr: float, seed: int) -> dict[float, float]:
    return iterate(on, method.at_rate(lr), seed).confirmed_epochs_to_level


def best_of_grid(cost: Cost, tuned: float) -> float:
    """The least median cost of an η that holds on nine seeds in ten."""
    best, rates = math.inf, GRID[abs(np.log(GRID / tuned)) < math.log(REACH)]
    # An η that is far behind on both of the first two seeds cannot have the best median.
    for first, lr in sorted((min(cost(lr, 0), cost(lr, 1)), lr) for lr in rates):
        if first == math.inf or first > 1.5 * best:
            break
        found: list[float] = []
        while len(found) < SEEDS and found.count(math.inf) <= MOST_FAILURES:
            found.append(cost(lr, len(found)))
        if found.count(math.inf) <= MOST_FAILURES:
            best = min(best, median(found))
    return best


def measure(
    on: Problem, method: Iterative, accuracy: float | None, run: Callable[..., dict[float, float]]
) -> Search | None:
    """None if the search says that no η holds the level."""
    metrics = solve(on, method.at_rate("tune"), 0, accuracy).metrics  # type: ignore[arg-type]
    if not (level := metrics.get("tune_accuracy")):
        return None

    def cost(lr: float, seed: int) -> float:
        return run(lr, seed).get(level, math.inf)

    found = [cost(metrics["lr"], seed) for seed in range(SEEDS)]
    held, best = sum(map(math.isfinite, found)), best_of_grid(cost, metrics["lr"])
    ratio = median(found) / best if best < math.inf else math.inf
    return Search(held, ratio, metrics["tune_epochs"] / metrics["epochs"])


def row(name: str, searches: list[Search | None]) -> str:
    made = [search for search in searches if search]
    holds = [search for search in made if search.seeds_held >= SEEDS - MOST_FAILURES]
    works = [search.work for search in made]
    cells = (
        f"{len(made)} of {len(searches)}",
        f"{sum(search.seeds_held for search in made) / SEEDS / len(made):.1%}",
        len(holds),
        sum(search.ratio <= 1.3 for search in holds),
        f"{median(s.ratio for s in made):.2f} and {max(s.ratio for s in holds):.2f}",
        f"{median(works):.1f} and {max(works):.1f}",
    )
    return f"| {name} | {' | '.join(map(str, cells))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", type=int, default=range(106, 112))
    results = defaultdict(list)
    for on in map(problem, parser.parse_args().problems):
        for name, methods in METHODS.items():
            for method in methods:
                run = cache(partial(costs, on, method))
                results[name] += [measure(on, method, level, run) for level in (1e-2, None)]
    print(
        "| Methods | Searches that claim a level | New seeds that hold it | Hold on 18 of 20 "
        "| And cost within 1.3× | Cost ratio: median and most | Work in runs: median and most |\n"
        "|---|--:|--:|--:|--:|--:|--:|"
    )
    for name, searches in results.items():
        print(row(name, searches))


if __name__ == "__main__":
    with one_blas_thread(), np.errstate(all="ignore"):
        main()
