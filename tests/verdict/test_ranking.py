"""Rankings and levels, on made-up records."""

import numpy as np

import gdexp
from gdexp.ranking.comparison import comparisons
from gdexp.ranking.record import Run
from gdexp.verdict.levels import from_curve, metric
from gdexp.views.summary.race import winner
from tests.support import X, Y


def run(name, status, gap, *costs):
    config = {"seed": 0, "objective": {"name": "o"}, "optimizer": {"name": name, "_target_": name}}
    metrics = {
        "final_gap": gap,
        "final_loss": 1 + gap,
        "optimal_loss": 1,
        "iterations": 9,
        "epochs": 99,
    }
    metrics |= dict(zip(map(metric, (1e-2, 1e-4, 1e-6, 1e-8)), costs, strict=False))
    return Run(config, name, metrics=metrics, tags={"gdexp.status": status})


def compared(*runs, accuracy=None):
    return comparisons(list(runs), ["optimizer.name"], accuracy)[0]


QUICK = run("quick", "noise_floor", 0.5, 1, 2)
SLOW, SLOWER = (
    run("slow", "converged", 1e-9, 5, 10, 20),
    run("slower", "converged", 1e-10, 6, 12, 40),
)


def test_the_finest_level_that_is_held_decides_unless_one_is_fixed():
    race = compared(QUICK, SLOWER, SLOW)
    assert (race.level, race.best, race.usable) == (1e-6, SLOW, SLOW)
    assert winner(race) == (
        "slow wins: it cuts the gap to 1e-6 of its start in 20 epochs, 2 times as fast as slower."
    )
    fixed = compared(QUICK, SLOWER, SLOW, accuracy=1e-2)
    assert (fixed.best, fixed.usable) == (QUICK, SLOWER)
    assert compared(QUICK, SLOWER, SLOW, accuracy=1e-8).best is SLOW


def test_a_false_stop_never_beats_a_converged_run():
    false = run("false", "stalled", 1e-12, 1, 2, 3, 4)
    assert compared(false, SLOW).best is SLOW
    assert compared(false, QUICK).best is false


def test_without_any_level_the_smallest_gap_wins_and_divergence_never():
    near, far, gone = (
        run("near", "max_iter", 2),
        run("far", "max_iter", 3),
        run("gone", "diverged", 1),
    )
    assert compared(far, gone, near).best is near
    assert compared(gone).best is compared(gone).usable is None


def test_a_last_dip_is_no_level_but_a_last_descent_is():
    epochs = np.arange(41.0)
    assert from_curve(epochs, np.array([1, *[0.1] * 37, 0.05, 0.2, 1e-3]), False) == {}
    assert from_curve(epochs, 0.89**epochs, False) == {"epochs_to_99": 40}


def test_one_pass_through_the_optimum_closes_nothing_when_sampling():
    result = gdexp.fit(X, Y, gdexp.Adam(lr=0.3, batch_size=1))
    assert result.curve["gap"].min() < 1e-4 * result.curve["gap"][0]
    assert "epochs_to_99.99" not in result.metrics


def test_a_run_without_an_optimum_makes_all_compare_by_their_losses():
    lower = run("lower", "converged", 0)
    lower.metrics = {"final_loss": 0.5, "minimum_loss": 0.5, "iterations": 9, "epochs": 500}
    race = compared(SLOW, lower)
    assert (race.best, "by their losses alone" in winner(race)) == (lower, True)


def test_the_lower_of_two_minima_wins_at_any_scale():
    for scale in (1, 1e-12):
        f, runs = f"{scale}*(x^4 - 3x^2 + x) + {scale}", []
        for name, start in (("sooner", 1.13), ("lower", -3), ("lower and sooner", -1.3)):
            result = gdexp.minimize(f, start, gdexp.Batch(lr=0.01 / scale))
            runs.append(run(name, result.status, 0))
            runs[-1].metrics = result.metrics
        assert [group.name for group in compared(*runs).ranking()] == [
            "lower and sooner",
            "lower",
            "sooner",
        ]
