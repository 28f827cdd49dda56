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
    # not solve the problem.
    ratios: dict[Comparison, float]
    not_run: list[Comparison]
    wins: int

    @property
    def problems(self) -> int:
        return len(self.ratios)

    @property
    def solved(self) -> list[float]:
        """The ratios on the problems that it solved, the smallest first."""
        return sorted(filter(math.isfinite, self.ratios.values()))

    @property
    def typical(self) -> float:
        return median(self.solved or [math.inf])

    @property
    def worst(self) -> Comparison:
        """Of the problems that some method solved, the one with its largest ratio."""
        return max(
            self.ratios, key=lambda p: (bool(p.leaders), self.ratios[p], p not in self.not_run)
        )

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
    races = {
        problem: {name: s for name, s in named.items() if not problem.is_unmeasured(s)}
        for problem, named in zip(problems, entrants, strict=True)
    }
    names = dict.fromkeys(name for named in races.values() for name in named)
    if len(problems) < 2 or len(names) < 2:
        return []
    ratios = {problem: _ratios(problem, named) for problem, named in races.items()}
    found = [
        Record(
            name,
            {problem: ratios[problem].get(name, math.inf) for problem in problems},
            [problem for problem in problems if name not in races[problem]],
            sum(_wins(problem, named[name]) for problem, named in races.items() if name in named),
        )
        for name in names
    ]
    return sorted(found, key=lambda record: (-len(record.solved), record.typical, -record.wins))


def _wins(problem: Comparison, setting: SeedGroup) -> bool:
    """The win is shared by settings that get there by the same steps, and only stop elsewhere."""
    if not (winner := problem.winner) or setting in problem.outclassed - {winner}:
        return False
    is_as_quick = problem.costs(setting).median == problem.costs(winner).median
    return setting.path == winner.path and is_as_quick


def _ratios(problem: Comparison, named: dict[str, SeedGroup]) -> dict[str, float]:
    """A start at the optimum costs nothing. It ranks with the best, but is no yardstick."""
    costs = {
        name: math.inf if setting in problem.outclassed else problem.costs(setting).median
        for name, setting in named.items()
    }
    least = min((cost for cost in costs.values() if 0 < cost < math.inf), default=1.0)
    return {name: max(cost / least, 1.0) for name, cost in costs.items()}
