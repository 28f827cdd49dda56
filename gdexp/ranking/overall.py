"""One answer from many problems: how often each method succeeds, and at what relative cost."""

import math
from dataclasses import dataclass
from statistics import median

from gdexp.ranking.comparison import Comparison, SeedGroup


@dataclass(frozen=True)
class Record:
    """How one method did on each problem of a sweep."""

    name: str
    # By problem: its median cost over the least of any method's. It is infinite if the method did
    # not solve the problem, and absent if it did not run.
    ratios: dict[Comparison, float]
    wins: int
    problems: int

    @property
    def solved(self) -> list[float]:
        """The ratios on the problems that it solved, the smallest first."""
        return sorted(filter(math.isfinite, self.ratios.values()))

    @property
    def typical(self) -> float:
        return median(self.solved or [math.inf])

    @property
    def worst(self) -> Comparison:
        """The problem with its largest ratio. Of those unsolved, one that another method solved."""
        return max(self.ratios, key=lambda problem: (self.ratios[problem], problem.is_solved))

    @property
    def profile(self) -> list[tuple[float, float]]:
        """The corners of its performance profile (Dolan and Moré, 2002).

        Each is a ratio, and the share of all problems that it solved within that ratio.
        """
        solved = self.solved
        corners = sorted({1.0, *solved})
        return [(ratio, sum(own <= ratio for own in solved) / self.problems) for ratio in corners]


def records(problems: list[Comparison]) -> list[Record]:
    """A record for each method, best first. Empty unless there are several problems and methods.

    With only one method, its settings compete instead.
    """
    entrants = [{method.name: method.best for method in problem.methods} for problem in problems]
    if len({name for named in entrants for name in named}) == 1:
        entrants = [{setting.name: setting for setting in problem.settings} for problem in problems]
    names = list(dict.fromkeys(name for named in entrants for name in named))
    if len(problems) < 2 or len(names) < 2:
        return []
    ratios: dict[str, dict[Comparison, float]] = {name: {} for name in names}
    wins = dict.fromkeys(names, 0)
    for problem, named in zip(problems, entrants, strict=True):
        for name, ratio in _ratios(problem, named).items():
            ratios[name][problem] = ratio
            wins[name] += named[name] is problem.winner
    found = [Record(name, ratios[name], wins[name], len(problems)) for name in names]
    return sorted(found, key=lambda record: (-len(record.solved), record.typical, -record.wins))


def _ratios(problem: Comparison, named: dict[str, SeedGroup]) -> dict[str, float]:
    costs = {
        name: math.inf if setting in problem.outclassed else problem.costs(setting).median
        for name, setting in named.items()
    }
    least = min(costs.values(), default=math.inf)

    def ratio(cost: float) -> float:
        if cost == least < math.inf:  # That may be 0, for a start at the optimum.
            return 1.0
        return cost / least if 0 < least < math.inf else math.inf

    return {name: ratio(cost) for name, cost in costs.items()}
