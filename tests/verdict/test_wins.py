"""A win needs evidence. Chance alone must seldom give one, and a real lead must."""

import math

import numpy as np
import pytest
from scipy.stats import binomtest

import gdexp
from gdexp.ranking.comparison import comparisons
from gdexp.ranking.overall import records
from gdexp.ranking.record import Run
from gdexp.ranking.wins import MOST_SEEDS, Costs, beats, seeds_to_settle
from gdexp.verdict.levels import metric
from gdexp.views.summary.race import winner

LEVELS, BUDGET, NEVER = (1e-2, 1e-4, 1e-6, 1e-8), 100, math.inf


def record(name, seed, metrics, status, is_random=True):
    config = {
        "seed": seed,
        "objective": {"name": "o"},
        "optimizer": {"name": name, "_target_": name},
    }
    tags = {"gdexp.status": status, "gdexp.random": str(is_random).lower()}
    return Run(config, name, metrics=metrics, tags=tags)


def run(name, seed, cost, is_random=True):
    """A run that needs this many epochs for 1e-4, half as many for 1e-2, and holds no more."""
    metrics = {"final_gap": 1e-5, "final_loss": 1, "optimal_loss": 1, "iterations": 9}
    costs = {metric(1e-2): min(cost, BUDGET) / 2, metric(1e-4): cost}
    metrics |= {name: value for name, value in costs.items() if value <= BUDGET}
    return record(name, seed, metrics | {"epochs": BUDGET}, "noise_floor", is_random)


def race(is_random=True, **costs):
    runs = [
        run(name, seed, cost, is_random) for name in costs for seed, cost in enumerate(costs[name])
    ]
    return comparisons(runs, ["optimizer.name", "seed"], None)[0]


DRAWS = {
    "narrow": lambda random, n: random.normal(10, 0.5, n),
    "wide": lambda random, n: 10 * random.lognormal(0, 0.7, n),
    "often never": lambda random, n: BUDGET * random.lognormal(0, 0.7, n),
    "two values": lambda random, n: random.choice([3.0, 9.0], n),
    "whole epochs": lambda random, n: 1.0 + random.poisson(4, n),
}


@pytest.mark.parametrize("draw", DRAWS)
@pytest.mark.parametrize("seeds", [1, 2, 3, 4, 5, 6, 9, 12])
def test_two_copies_of_a_method_seldom_have_a_winner(draw, seeds):
    random, races = np.random.default_rng(seeds), 400
    wins = sum(
        bool(race(a=DRAWS[draw](random, seeds), b=DRAWS[draw](random, seeds)).winner)
        for _ in range(races)
    )
    assert wins <= 0.05 * races


@pytest.mark.parametrize("seeds", [1, 3, 5, 10])
def test_two_copies_of_sgd_seldom_have_a_winner(seeds, noisy_fits):
    random, races, wins = np.random.default_rng(0), 300, 0
    for _ in range(races):
        fits = random.choice(noisy_fits, (2, seeds), replace=False)
        runs = [
            record(name, seed, fit.metrics, fit.status)
            for name, own in zip("ab", fits, strict=True)
            for seed, fit in enumerate(own)
        ]
        wins += bool(comparisons(runs, ["optimizer.name", "seed"], None)[0].winner)
    assert wins <= 0.05 * races


@pytest.fixture(scope="module")
def noisy_fits():
    """SGD on many seeds, at an η whose noise floor is so near a level that some never hold it."""
    random = np.random.default_rng(0)
    x = random.normal(size=(200, 3))
    y = x @ [3, -2, 1] + random.normal(size=200)
    fits = [gdexp.fit(x, y, gdexp.SGD(lr=0.0018, max_epochs=40), seed=seed) for seed in range(60)]
    assert 10 < sum(metric(1e-4) in fit.metrics for fit in fits) < 50
    return fits


def costs(*by_seed):
    return Costs(list(by_seed), True, min(by_seed), False)


def test_from_six_seeds_on_the_rule_is_the_sign_test():
    for seeds in range(6, 40):
        for won in range(seeds // 2 + 1, seeds + 1):
            first = costs(*[1] * won, *[3] * (seeds - won))
            assert beats(first, costs(*[2] * seeds), 1.05) == (binomtest(won, seeds).pvalue <= 0.04)


def test_a_lead_on_every_seed_wins_however_much_the_seeds_differ():
    own = [1, 2, 5, 9, 20, 40]
    assert race(a=own, b=[1.2 * cost for cost in own]).winner.name == "a"
    assert not race(a=own, b=[1.2 * cost for cost in reversed(own)]).winner
    assert 'About 6 seeds might settle it: "seed=range(6)"' in winner(
        race(a=own[:5], b=[1.2 * cost for cost in own[:5]])
    )


@pytest.mark.parametrize(
    ("a", "b", "wins"),
    [
        ([2], [21], True),
        ([2], [19], False),
        ([2], [NEVER], True),
        ([50], [NEVER], False),  # The other may have been only just short of the level.
        ([10, 10.1, 10.2], [12, 12.1, 12.2], True),
        ([8, 10, 12], [13, 15, 17], False),
        ([8, 9, 10, 12], [13, 15, 17, NEVER], True),
        ([8, 9, 10, 12, NEVER], [13, 15, 17, 19, 21], False),
    ],
)
def test_few_seeds_need_a_clear_lead(a, b, wins):
    found = race(a=a, b=b)
    assert (found.standings[0].name, bool(found.winner)) == ("a", wins)
    undecided = "a leads without a sure win" if b == [NEVER] else "too close to tell"
    assert (undecided in winner(found)) != wins


def test_the_winner_must_beat_every_rival_and_not_only_the_second():
    found = race(a=[10] * 6, b=[12] * 6, c=[1, 1, 20, 20, 20, 20])
    assert [setting.name for setting in found.leaders] == ["a", "c"]


def test_a_rival_that_never_holds_the_level_is_no_leader_even_if_it_is_unbeaten():
    found = race(a=[40, 50, 60, NEVER, NEVER], b=[NEVER] * 5)
    assert ([setting.name for setting in found.leaders], found.winner) == (["a"], None)
    assert "60 epochs, but does so on only 3 of 5 seeds" in winner(found)


def test_one_per_cent_is_no_win_even_without_chance():
    assert winner(race(False, a=[50], b=[50.5])) == (
        "a and b are too close to tell: a cuts the gap to 1e-4 of its start in 50 epochs, and b "
        "in 50.5 epochs. A win needs a lead of 5%."
    )
    assert race(False, a=[50], b=[53]).winner.name == "a"


def test_the_seeds_that_are_asked_for_often_settle_the_race():
    random, settled = np.random.default_rng(0), []

    def draw(seeds):
        return (
            costs(*random.lognormal(math.log(typical), 0.3, seeds).tolist()) for typical in (10, 13)
        )

    while len(settled) < 200:
        first, second = draw(5)
        if first.median < second.median and not beats(first, second, 1.05):
            settled.append(beats(*draw(seeds_to_settle(first, second, 1.05)), 1.05))
    assert np.mean(settled) > 0.35  # Five more seeds would settle about one in five.
    assert seeds_to_settle(costs(1, 30, 2), costs(30, 1, 2), 1.05) == MOST_SEEDS


def test_a_seed_that_failed_is_a_miss_and_keeps_the_others_paired():
    def race_with(failing):
        own = [1.5**seed for seed in range(10)]
        runs = [run("a", seed, cost) for seed, cost in enumerate(own)]
        runs += [run("b", seed, 1.2 * cost) for seed, cost in enumerate(own)]
        for index in failing:
            runs[index].metrics = {}
            runs[index].fail("ValueError")
        return comparisons(runs, ["optimizer.name", "seed"], None)[0]

    assert race_with([10]).winner.name == "a"
    found = race_with(range(1, 10))
    assert [method.name for method in found.standings] == ["b", "a"]
    assert found.costs(found.standings[1].best).by_seed == [1] + [NEVER] * 9


def test_nobody_wins_at_a_level_that_nobody_holds():
    found = comparisons([run("a", 0, 2), run("b", 0, 80)], ["optimizer.name"], 1e-8)[0]
    assert found.leaders == []
    assert winner(found) == (
        "No setting cuts the gap to 1e-8 of its start; a gets nearest, to 1e-4 in 2 epochs."
    )


def test_a_start_at_the_optimum_and_uncounted_work_do_not_spoil_the_others_records():
    runs = []
    for problem, own in (("p", (0, 20, 40)), ("q", (10, 20, 40))):
        runs += [run(name, 0, cost, False) for name, cost in zip("abc", own, strict=True)]
        runs.append(run("uncounted", 0, NEVER, False))
        runs[-1].metrics["epochs"] = 0
        for one in runs[-4:]:
            one.config["objective"]["name"] = problem
    found = records(comparisons(runs, ["objective.name", "optimizer.name"], None))
    assert [(r.name, r.solved) for r in found] == [("a", [1, 1]), ("b", [1, 2]), ("c", [2, 4])]


def test_settings_that_differ_only_in_where_they_stop_share_their_wins():
    runs = []
    for problem in "pq":
        for name, cost, tol in (("a", 10, 1e-3), ("a", 10, 1e-9), ("b", 30, 1e-9)):
            runs.append(run(name, 0, cost, False))
            runs[-1].config["objective"]["name"] = problem
            runs[-1].config["optimizer"]["tol"] = tol
    varied = ["objective.name", "optimizer.name", "optimizer.tol"]
    assert [record.wins for record in records(comparisons(runs, varied, None))] == [2, 2, 0]


def test_seeds_that_diverge_do_not_speak_for_the_others():
    def sentence(*names):
        runs = [run(name, seed, 10) for name in names for seed in range(2)]
        for one in runs[1::2]:
            one.tags |= {"gdexp.status": "diverged", "gdexp.reason": "It grew."}
        return winner(comparisons(runs, ["optimizer.name", "seed"], None)[0])

    assert sentence("a") == "The seed decides how a ends: 1 as noise_floor, 1 as diverged."
    assert sentence("a", "b") == (
        "Every setting diverged on at least half of its seeds, so none wins. It grew."
    )
