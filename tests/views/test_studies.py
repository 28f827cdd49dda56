"""Each study's conclusion follows from its recorded numbers, and its report says it."""

import html
import operator
import re

import numpy as np
import pytest

from gdexp.config.hydra_api import PACKAGED_CONFIGS
from gdexp.store.history import open_sweep
from gdexp.text import count, number
from gdexp.views.figures.growth import laws
from tests.support import METHODS, PUBLIC, TABLE_A, cases, needs_public_data, read_csv


def numbers(rows, name):
    return [float(row[name]) for row in rows]


PERCENTS = "99", "99.99", "99.9999", "99.999999"


def costs(rows, key):
    """For each value of a key, the median epochs to each level."""
    groups = {key(row): [r for r in rows if key(r) == key(row)] for row in rows}
    return {
        name: [np.median([float(r[f"epochs_to_{p}"] or "inf") for r in same]) for p in PERCENTS]
        for name, same in groups.items()
    }, groups


def race(rows, key):
    """The sentences about a race of several methods, or of several η, from its numbers."""
    cost, groups = costs(rows, key)
    level = max(i for i in range(4) if min(c[i] for c in cost.values()) < np.inf)
    best = min(cost, key=lambda name: cost[name][level])

    def is_ahead(name, other, i):
        """By 5%, and on every seed, as the sign test demands of six seeds."""
        both = (numbers(groups[key], f"epochs_to_{PERCENTS[i]}") for key in (name, other))
        return 1.05 * cost[name][i] <= cost[other][i] and all(map(operator.lt, *both))

    method = {name: same[0]["optimizer.name"] for name, same in groups.items()}
    others = [name for name in cost if method[name] != method[best]] or set(cost) - {best}
    rival = min(others, key=lambda name: cost[name][level])
    if not is_ahead(best, rival, level):
        return f"{best} and {rival} are too close to tell"
    ratio = number(cost[rival][level] / cost[best][level], 3)
    epochs = "a median of " * (len(groups[best]) > 1) + count(cost[best][level], "epoch")
    goal = f"cuts the gap to 1e-{2 * (level + 1)} of its start"
    return f"{best} wins: it {goal} in {epochs}, {ratio} times as fast as {rival}."


def learning_rate(project, rows):
    assert [row["status"] for row in rows] == ["max_iter", *["converged"] * 6, "diverged"]
    assert all((float(row["lr"]) > 0.2) == (row["status"] == "diverged") for row in rows)
    return race(rows, lambda row: f"η = {row['lr']}")


def overshoot(project, rows):
    for row, factor in zip(rows, (0.8, -0.6, -1.1), strict=True):  # w ← (1 − 2η)·w
        path = numbers(read_csv(project.artifact(row, "curve.csv"))[:5], "theta_0")
        assert path == pytest.approx([5 * factor**k for k in range(5)])
    page = (project.folder / "report.html").read_text("utf-8")
    assert "<td>1</td><td>-3</td><td>-6</td><td>1.8</td>" in page
    return (
        "The descent overshoots above η = 1/L = 0.5, and diverges above 2/L = 1. Here η = 0.1 "
        "descends smoothly; η = 0.8 overshoots and settles; η = 1.05 overshoots by more each time."
    )


def tolerance(project, rows):
    assert numbers(rows, "iterations") == sorted(numbers(rows, "iterations"))
    assert [row["status"] for row in rows] == ["stalled"] * 4 + ["converged"] * 4
    # Near the end a step is η·μ·‖θ − θ*‖, so a hundredth of the tolerance is a hundredth of that.
    distances = numbers(rows, "distance")
    assert distances[-2] / distances[-3] == pytest.approx(0.01, rel=0.05)
    loose, tight = (
        f"{int(rows[i]['iterations']):,} iterations for a distance of {number(distances[i], 2)}"
        for i in (4, -1)
    )
    return (
        f"tol = 1e-6 is the loosest that converges. It takes {loose}; 1e-12 takes {tight}; "
        "0.1, 0.01, 0.001, 0.0001 stop falsely."
    )


def batch_vs_sgd(project, rows):
    batch, sgd = rows
    needed, gaps = round(float(sgd["epochs_to_99"]) * 300_000), numbers(rows, "final_gap")
    assert (batch["status"], sgd["status"]) == ("converged", "noise_floor")
    assert needed < 0.03 * 300_000
    assert gaps[1] > 100 * gaps[0]
    first_step = float(read_csv(project.artifact(batch, "curve.csv"))[1]["gap"])
    page = (project.folder / "report.html").read_text("utf-8")
    early = re.search(r"one epoch sgd is ahead, with a gap of (\S+) against (\S+) for batch", page)
    assert early[2] == number(first_step, 2)
    assert float(early[1]) == pytest.approx(float(sgd["predicted_floor"]), rel=1)
    return "batch wins: it cuts the gap to 1e-6 of its start"


def exponents(rows, keys, value):
    """For each method. The grids are full products, so each key can be fitted alone."""
    return {
        name: [
            np.polyfit(np.log(numbers(own, key)), np.log(numbers(own, value)), 1)[0] for key in keys
        ]
        for name, own in costs(rows, lambda row: row["optimizer.name"])[1].items()
    }


def scaling(project, rows):
    assert len(rows) == 36
    found = exponents(rows, ("dataset.n_samples", "dataset.n_features"), "solve_seconds")
    laws = (f"rows^{a:.1f} · features^{b:.1f} for {name}" for name, (a, b) in found.items())
    return f"Time grows as {', '.join(laws)}."


def conditioning(project, rows):
    found = exponents(rows, ["dataset.condition"], "epochs_to_99.999999")
    assert np.ravel(list(found.values())) == pytest.approx([1, 0.5, 0.5], abs=0.12)
    laws = ", ".join(f"κ^{power:.1f} for {name}" for name, (power,) in found.items())
    return f"With the condition number κ, the cost of cutting the gap to 1e-8 grows as {laws}."


def optimizers(project, rows):
    assert len(rows) == 6 * len(METHODS)
    return race(rows, lambda row: row["optimizer.name"])


def variance_reduction(project, rows):
    assert [row["status"] for row in rows] == ["noise_floor"] * 6 + ["converged"] * 12
    assert "predicted floor" in (project.folder / "report.html").read_text("utf-8")
    return race(rows, lambda row: row["optimizer.name"])


def local_minima(project, rows):
    for row in rows:  # The ridge is at w ≈ 0.075.
        lowest = float(row["optimizer.init"]) < 0.075
        assert row["status"] == ("converged" if lowest else "local_minimum")
    return (
        "The start decides how the descent ends. From -1.7, -0.3 it ends in the lowest minimum; "
        "from 0.2, 0.5, 1.6 it ends in a local minimum."
    )


def classification(project, rows):
    # Unit clouds 2.5 apart overlap so that the best line gets Φ(1.25) = 89% right.
    assert (accuracy := float(rows[0]["accuracy"])) == pytest.approx(0.894, abs=0.05)  # noqa: RUF018
    score = np.dot(project.theta(), [1, 1, 0.5])
    return (
        f"The fit classifies {accuracy:.1%} of the rows correctly, and puts the new point (1, 0.5) "
        f"in class {int(score > 0)}, with probability {1 / (1 + np.exp(-abs(score))):.3g}."
    )


# test_many_problems.py has the others.
STUDIES = sorted(
    file.stem for file in PACKAGED_CONFIGS.glob("experiment/*") if file.stem[:5] != "test_"
)


# The scaling study must run long enough to be timed.
@pytest.mark.parametrize("name", cases(STUDIES, quick=lambda name: name != "scaling"))
def test_study(project, name):
    project.run(f"experiment={name}")
    page = (project.folder / "report.html").read_text("utf-8")
    opening = re.search('<h1>(.*)</h1>(?:\n<p class="lead">(.*)</p>)?', page).groups("")
    finding = " ".join(html.unescape(" ".join(opening)).split())
    assert finding.startswith(globals()[name](project, project.results))


@pytest.mark.parametrize(
    ("words", "sentence"),
    [
        (
            "dataset.n_samples=20,40,80 optimizer.lr=50 tracking.reuse=false",
            "On all 3 problems, every setting diverged",
        ),
        ("optimizer=analytic,batch optimizer.lr=5,6", "Every setting diverged"),
        ("objective=himmelblau optimizer.init=[0,0],[-3,3]", "in the minimum at (-2.81, 3.13)"),
        ("objective=double_well optimizer.init=random seed=range(6)", "The seed decides"),
        ("objective=parabola optimizer.init=0 optimizer.lr=0.1,0.9", "too close to tell: each"),
        (
            "dataset=diabetes optimizer.lr=0.01 optimizer.tol=1e-4,1e-8,1e-10",
            "tol = 1e-8 and tol = 1e-10 are too close to tell",
        ),
        ("dataset=blobs dataset.n_samples=100,200,400 tracking.reuse=false", "Written:"),
        ("optimizer.lr=0.01,0.1", "The best η is the largest tried; any η below 0.2 is stable."),
        ("objective=formula objective.f=x^4+x optimizer=batch,cg", "No optimum is certified"),
        ("dataset=diabetes,synthetic optimizer=batch,cg", "On both problems, cg is best"),
        ("dataset.intercept=false", "(centred"),
    ],
)
def test_the_finding_follows_the_runs(project, words, sentence):
    assert sentence in project.run("-m", *words.split(), "report.write=true").text


def test_an_exponent_is_fitted_only_to_times_that_bear_it(project):
    project.run("-m", "dataset.n_samples=20,200,2000", "tracking.reuse=false", "optimizer=analytic")
    sweep = open_sweep(None, None)

    def finding(*times):
        for run, seconds in zip(sweep.results, times, strict=True):
            run.metrics["solve_seconds"] = seconds
        return laws(sweep).sentences[0]

    assert "^1.0 for analytic" in finding(1, 10, 100)
    assert "too small or too uneven" in finding(1e-7, 1e-6, 1e-5)
    assert "too small or too uneven" in finding(1, 1000, 100)


@needs_public_data
def test_the_classification_study_is_logistic_on_a_file_too(project):
    words = (
        "experiment=classification",
        "dataset=file",
        f"dataset.path={PUBLIC}/course/ex2data1.txt",
    )
    assert "probability 0.776" in project.run(*words, "report.point=[45,85]").text
    assert "report.point needs" in project.run(*words, "report.point=[45]", status=1).err


def test_theta_and_the_next_commands_come_from_runs_that_deserve_it(project):
    project.write("a.csv", TABLE_A)
    words = "-m", "dataset=file", "dataset.path=a.csv", "optimizer=batch", "optimizer.lr=0.01,0.3"
    said = project.run(
        *words,
        "optimizer.schedule=inverse_time",
        "optimizer.decay=9",
        "optimizer.max_iter=50",
    )
    command = re.search("Try: .*? (dataset=.*)", said.out)[1].split()
    project.run(*command)
    assert project.results[0]["status"] == "converged"

    words = *words[:3], "optimizer=batch,sgd", "optimizer.lr=0.25", "optimizer.max_epochs=300"
    said = project.run(*words, "report.accuracy=1e-2")
    batch, sgd = project.results
    assert (sgd["best"], batch["best"]) == ("true", "false")
    assert "not fit to use" in said.text
    assert f"show {batch['run_id'][:8]}" in said.out
    assert "Predict:" not in said.out


def test_a_large_sweep_stays_short(project):
    said = project.run(
        "-m",
        "optimizer=batch,momentum",
        "optimizer.lr=geomspace(1e-6,10,60)",
        "optimizer.max_iter=300",
    )
    assert len(said.out.splitlines()) < 50
    assert "results.csv has all 120 runs" in said.out
    assert len(project.results) == 120
