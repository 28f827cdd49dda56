"""When one setting has beaten another, and is not just luckier in its seeds.

The rule assumes nothing about how costs are distributed, since one seed may need ten times as long
as the next, or never get there.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist, median, stdev

# A smaller lead is no win, however sure it is. Times shift by a quarter with the machine's load.
LEAST_LEAD = {"epochs": 1.05, "seconds": 1.25}
# The sign test's level. It is below the promised 5%, because the runs also decide at which accuracy
# they are compared.
_SIGNIFICANCE = 0.04
_LEAST_FOR_SIGN_TEST = 6  # Even five wins of five come by chance in one race of 16.
# With fewer seeds, the winner's slowest must beat the other's fastest by this factor. For four
# seeds, chance parts two equal settings like that in one race of 35.
_CLEAR_LEAD = {1: 10.0, 2: 4.0, 3: 2.0, 4: 1.0, 5: 1.0}
# From so many seeds on, their spread says something, and twice its width is margin enough. On
# fewer, even a miss shows only that the cost exceeds the work that was done.
_LEAST_FOR_SPREAD = 3
_MOSTLY = 0.75  # the share of seeds on which a setting must succeed to beat one that is far off
MOST_SEEDS = 1000


@dataclass(frozen=True)
class Costs:
    """What one setting paid for a level of accuracy."""

    by_seed: list[float]  # in the seeds' order, and infinite where it never got there
    is_random: bool  # whether another seed would change the cost
    at_least: float  # the least of the costs, where a miss counts as the work that the run did
    is_far_off: bool  # whether every seed has missed even a level that is a hundred times coarser

    @property
    def median(self) -> float:
        return median(self.by_seed)

    @property
    def spread(self) -> float:
        """The greatest cost over the least."""
        least = min(self.by_seed)
        return max(self.by_seed) / least if 0 < least < math.inf else math.inf

    @property
    def reached(self) -> int:
        return sum(map(math.isfinite, self.by_seed))


def beats(first: Costs, second: Costs, least_lead: float) -> bool:
    if not (first.median < second.median and first.median * least_lead <= second.median):
        return False
    if not (first.is_random or second.is_random):
        return True
    if second.is_far_off and first.reached >= _MOSTLY * len(first.by_seed):
        return True
    pairs = _pairs(first, second)
    if len(pairs) >= _LEAST_FOR_SIGN_TEST:
        return _passes_sign_test(sum(a < b for a, b in pairs), sum(a > b for a, b in pairs))
    slowest, margin = max(first.by_seed), _CLEAR_LEAD[len(pairs)]
    if len(pairs) < _LEAST_FOR_SPREAD:
        return slowest * margin < second.at_least
    return slowest * min(margin, max(first.spread, second.spread) ** 2) < min(second.by_seed)


def seeds_to_settle(first: Costs, second: Costs, least_lead: float) -> int | None:
    """About how many seeds would show a win, if the lead and the spread stay as they are.

    A lead that is too small to be a win is taken to be just large enough. The answer is None where
    it is surely too small, and `MOST_SEEDS` where even those may not do.
    """
    if not (first.is_random or second.is_random):
        return None
    pairs, least = _pairs(first, second), math.log(least_lead)
    leads = [math.log(b / a) for a, b in pairs if 0 < min(a, b) <= max(a, b) < math.inf]
    spread = stdev(leads) if leads[1:] else 0.0
    if len(leads) == len(pairs) > 1 and max(leads) + spread < least:
        return None
    # This is the chance of winning a seed on which both get there.
    chance = NormalDist().cdf(max(median(leads), least) / spread) if spread else 1.0
    wins = sum(a < b == math.inf for a, b in pairs) + chance * len(leads)
    losses = sum(b < a == math.inf for a, b in pairs) + (1 - chance) * len(leads)
    seeds = max(len(pairs) + 1, _LEAST_FOR_SIGN_TEST)
    while seeds < MOST_SEEDS:
        if _passes_sign_test(round(wins * seeds / len(pairs)), round(losses * seeds / len(pairs))):
            return seeds
        seeds += 10 ** int(math.log10(seeds / 2))  # It is a rough figure, so larger steps will do.
    return MOST_SEEDS


def _pairs(first: Costs, second: Costs) -> list[tuple[float, float]]:
    """The two costs on each seed. A setting that is not random has the same cost on all."""
    seeds = min(len(costs.by_seed) for costs in (first, second) if costs.is_random)
    both = (c.by_seed[:seeds] if c.is_random else [c.median] * seeds for c in (first, second))
    return list(zip(*both, strict=True))


def _passes_sign_test(wins: int, losses: int) -> bool:
    """Whether a fair coin would seldom fall so unevenly, to either side."""
    ways = sum(math.comb(wins + losses, k) for k in range(losses + 1))
    return wins > losses and 2 * ways / 2 ** (wins + losses) <= _SIGNIFICANCE
