"""Each study's conclusion follows from its recorded numbers, and its report says it."""

import html
import re

import numpy as np
import pytest

from gdexp.config.hydra_api import PACKAGED_CONFIGS
from tests.support import read_csv


def numbers(rows, name):
    return [float(row[name]) for row in rows]


def learning_rate(project, rows, finding):
    assert [row["status"] for row in rows] == ["max_iter", *["converged"] * 6, "diverged"]
    assert all((float(row["lr"]) > 0.2) == (row["status"] == "diverged") for row in rows)
    costs = numbers(rows[1:-1], "epochs_to_99.99")
    assert costs[0] > 100 * min(costs) < 100 * costs[-1]
    assert f"η = {rows[1 + costs.index(min(costs))]['lr']} wins" in finding


def overshoot(project, rows, finding):
    for row, factor in zip(rows, (0.8, -0.6, -1.1), strict=True):  # w ← (1 − 2η)·w
        path = numbers(read_csv(project.artifact(row, "curve.csv"))[:5], "theta_0")
        assert path == pytest.approx([5 * factor**k for k in range(5)])
    assert "η = 0.8 overshoots and settles" in finding
    page = (project.folder / "report.html").read_text("utf-8")
    assert "<td>1</td><td>-3</td><td>-6</td><td>1.8</td>" in page


def tolerance(project, rows, finding):
    assert numbers(rows, "iterations") == sorted(numbers(rows, "iterations"))
    assert [row["status"] for row in rows] == ["stalled"] * 4 + ["converged"] * 4
    # Near the end a step is η·μ·‖θ − θ*‖, so a hundredth of the tolerance is a hundredth of that.
    assert float(rows[-2]["distance"]) / float(rows[-3]["distance"]) == pytest.approx(
        0.01, rel=0.05
    )
    assert "tol = 1e-6 is the loosest" in finding


def batch_vs_sgd(project, rows, finding):
    batch, sgd = rows
    needed = round(float(sgd["epochs_to_99"]) * 300_000)
    assert needed < 5000
    assert (batch["status"], sgd["status"]) == ("converged", "noise_floor")
    assert float(sgd["final_gap"]) > 100 * float(batch["final_gap"])
    assert f"within {needed:,} rows of 300,000" in finding


def scaling(project, rows, finding):
    assert len(rows) == 36
    for method in {row["optimizer.name"] for row in rows}:
        own = [row for row in rows if row["optimizer.name"] == method]
        sizes = [np.log(numbers(own, f"dataset.{key}")) for key in ("n_samples", "n_features")]
        times = np.log(numbers(own, "solve_seconds"))
        a, b = (np.polyfit(size, times, 1)[0] for size in sizes)  # The grid is a full product.
        assert f"rows^{a:.1f} · features^{b:.1f} for {method}" in finding
    small = "dataset.n_samples=100,200,400", "dataset.n_features=2"
    assert not any("Reused" in project.run("experiment=scaling", *small).out for _ in range(2))


def optimizers(project, rows, finding):
    summary = {row["method"]: row for row in read_csv(project.folder / "summary.csv")}
    assert [(row["lr_on_edge"], row["seeds_reached"]) for row in summary.values()] == [
        ("no", "3")
    ] * 5
    cost = {name: float(row["median_epochs_to_99.99"]) for name, row in summary.items()}
    assert max(cost["momentum"], cost["nesterov"]) < cost["batch"]
    assert finding.startswith(min(cost, key=cost.get))


def local_minima(project, rows, finding):
    for row in rows:  # The ridge is at w ≈ 0.075.
        assert row["status"] == (
            "converged" if float(row["optimizer.init"]) < 0.075 else "local_minimum"
        )
    assert "from -1.7, -0.3 the descent ends in the lowest minimum" in finding


def classification(project, rows, finding):
    # Unit clouds 2.5 apart overlap so that the best line gets Φ(1.25) = 89% right.
    assert float(rows[0]["accuracy"]) == pytest.approx(0.894, abs=0.05)
    intercept, first, second = project.theta()
    assert f"(1, 0.5) in class {int(intercept + first + 0.5 * second > 0)}" in finding


@pytest.mark.parametrize(
    "name", sorted(file.stem for file in PACKAGED_CONFIGS.glob("experiment/*"))
)
def test_study(project, name):
    project.run(f"experiment={name}")
    heading = re.search("<h1>(.*)</h1>", (project.folder / "report.html").read_text("utf-8"))[1]
    globals()[name](project, project.results, " ".join(html.unescape(heading).split()))


@pytest.mark.parametrize(
    ("words", "sentence"),
    [
        (
            "dataset.n_samples=20,40,80 optimizer.lr=50 tracking.reuse=false",
            "Every setting diverged",
        ),
        ("optimizer=analytic,batch optimizer.lr=5,6", "Every setting diverged"),
        ("objective=himmelblau optimizer.init=[0,0],[-3,3]", "in the minimum at (-2.81, 3.13)"),
        ("objective=double_well optimizer.init=random seed=range(6)", "The seed decides"),
        ("objective=parabola optimizer.init=0 optimizer.lr=0.1,0.9", "ties with"),
    ],
)
def test_the_finding_follows_the_runs(project, words, sentence):
    assert sentence in project.run("-m", *words.split(), "report.write=true").text
