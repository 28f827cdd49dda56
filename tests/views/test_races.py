"""A race gives the same numbers everywhere, says what was unequal, and sums up many problems."""

import html
import re
from statistics import median

import pytest

from gdexp.text import amount
from tests.support import drawn, read_csv

PLUG_IN = """
from dataclasses import dataclass

@dataclass
class Plain:
    lr: float = 0.1
    jitter: float = 0.0

    def step(self, theta, objective):
        noise = self.jitter and self.jitter * objective.rng.normal()
        return theta - self.lr * (1 + noise) * objective.gradient(theta)
"""


def with_plug_in(project):
    project.write("plain.py", PLUG_IN)
    project.write("my/optimizer/plain.yaml", "_target_: plain.Plain\njitter: 0.0\n")
    return "--config-dir", "my", "-m"


def report_text(project):
    project.run("report")
    page = (project.folder / "report.html").read_text("utf-8")
    body = re.sub("<script.*?</script>|<.*?>", " ", page, flags=re.DOTALL)
    return " ".join(html.unescape(body).split())


def by_seed(rows, column, **keys):
    own = (row for row in rows if all(row[key] == value for key, value in keys.items()))
    return [float(row[column] or "inf") for row in own]


def test_every_output_has_the_same_medians_ranges_and_order(project):
    words = "optimizer=sgd,batch,saga", "optimizer.lr=0.001,0.002", "optimizer.max_epochs=30"
    said = project.run("-m", *words, "seed=range(5)", "report.accuracy=1e-4", "report.write=true")
    rows, expected = project.results, []
    for method in ("sgd", "batch", "saga"):
        each = (
            by_seed(rows, "epochs_to_99.99", **{"optimizer.name": method, "optimizer.lr": lr})
            for lr in ("0.001", "0.002")
        )
        best = min(each, key=median)
        expected.append((median(best), min(best), max(best), method))
    expected.sort()
    assert expected[-1] == (float("inf"),) * 3 + ("batch",)
    lines = [
        rf"{name}\b.*? {amount(mid)} .*?{amount(low)} to {amount(high)}"
        for mid, low, high, name in expected[:2]
    ]
    pattern = re.compile(".*?".join([*lines, r"batch\b.*? never"]), re.DOTALL)

    page = (project.folder / "report.html").read_text("utf-8")
    table = page.partition("<h3>Each method at its best η</h3>")[2].partition("</table>")[0]
    summary = read_csv(project.folder / "summary.csv")
    project.run("export", "-o", "paper")
    assert pattern.search(said.out.partition("results.csv has")[0])
    assert pattern.search(html.unescape(re.sub("<.*?>", " ", table)))
    assert pattern.search((project.root / "paper/summary.tex").read_text("utf-8"))
    kinds = "median", "min", "max"
    assert expected == [
        (*(float(row[f"{kind}_epochs_to_accuracy"] or "inf") for kind in kinds), row["method"])
        for row in summary
    ]


def test_what_was_unequal_is_said_once(project):
    words = "optimizer=sgd,saga,lbfgs", "optimizer.batch_size=32", "seed=range(3)"
    said = project.run("-m", *words, "dataset.condition=10,20").text
    project.run("report")
    page = (project.folder / "report.html").read_text("utf-8")
    for sentence in (
        "optimizer.batch_size did not reach lbfgs.",
        "Budgets differ: 100 epochs for sgd; 100,000 epochs for saga; 100,000 iterations for",
    ):
        assert said.count(sentence) == page.count(sentence) == 1
    # A step of sgd takes one of 1,000 rows.
    words = "-m", "optimizer=sgd,batch", "optimizer.lr=0.001"
    assert "0.05 epochs for sgd; 50 iter" in project.run(*words, "optimizer.max_iter=50").text
    assert "differ" not in project.run(*words, "optimizer.max_epochs=5").text


def test_joined_sweeps_say_that_tuning_and_seeds_differ(project):
    project.run("-m", "optimizer=sgd", "optimizer.lr=0.001,0.002", "seed=range(3)")
    first = project.folder
    project.run("optimizer=saga")
    project.run("report", str(first), str(project.folder), "-o", "both.html")
    page = (project.root / "both.html").read_text("utf-8")
    assert "the best of 2 values of lr for sgd; an lr that is not tuned for saga" in page
    assert "Seeds differ: 3 seeds for sgd; 1 seed for saga." in page


def test_a_seed_that_fails_is_mentioned_even_with_one_method(project):
    words = with_plug_in(project)
    failing = "noise = 0 / int(objective.rng.random() < 0.995) + self.jitter and"
    project.write("plain.py", PLUG_IN.replace("noise = self.jitter and", failing))
    said = project.run(*words, "optimizer=plain", "optimizer.lr=0.1", "seed=range(8)", status=1)
    assert re.search(r"An error ended \d runs? of plain", said.text)


def test_one_seed_is_enough_only_for_a_plug_in_that_draws_no_random_numbers(project):
    words = *with_plug_in(project), "optimizer=plain", "optimizer.lr=0.1,0.05"
    assert "η = 0.1 wins" in project.run(*words).text
    assert "too close to tell" in project.run(*words, "optimizer.jitter=0.01").text


def test_a_race_by_seconds_repeats_every_method_and_ranks_by_time(project):
    words = *with_plug_in(project), "optimizer=plain,batch", "optimizer.lr=0.1", "seed=range(3)"
    project.run(*words)
    said = project.run(*words, "report.cost=seconds")
    rows = project.results
    assert [row["reused"] for row in rows] == ["false"] * 6
    times = {
        name: median(by_seed(rows, "seconds_to_99.999999", **{"optimizer.name": name}))
        for name in ("plain", "batch")
    }
    summary = read_csv(project.folder / "summary.csv")
    found = [(row["method"], float(row["median_seconds_to_accuracy"])) for row in summary]
    assert found == sorted(times.items(), key=lambda pair: pair[1])
    assert said.text.count("The steps of plain ran in Python") == 1
    project.run("report")
    page = (project.folder / "report.html").read_text("utf-8")
    caption = page.partition("against time</h3>")[2].partition("</figure>")[0]
    assert "The steps of plain ran in Python" in caption


@pytest.mark.slow  # It draws nine figures. The next test checks the same numbers.
def test_the_export_has_the_profile(project):
    project.run("-m", *PARABOLAS)
    project.run("export", "-o", "paper")
    corners = [tuple(row.values()) for row in read_csv(project.root / "paper/profile.csv")]
    own = [(float(ratio), float(share)) for name, ratio, share in corners if name == "lr=0.125"]
    assert own == list(zip(*SLOW_PROFILE, strict=True))
    assert (project.root / "paper/profile.pdf").read_bytes().startswith(b"%PDF")
    assert "lr=0.25 & 2 of 4 & 2" in (project.root / "paper/overall.tex").read_text("utf-8")


# On c·w²/2, each step multiplies the gap by (1 − ηc)². So 1e-8 takes ⌈ln 1e-4 / ln |1 − ηc|⌉ steps:
#              c = 1   2   12      40
#   η = 0.25      33  14   never   never
#   η = 0.125     69  33   14      never
PARABOLAS = "objective=parabola", "objective.curvature=1,2,12,40", "optimizer.lr=0.25,0.125"
SLOW_PROFILE = [1, 69 / 33, 33 / 14], [0.25, 0.5, 0.75]


def test_many_problems_end_in_one_table_and_a_profile(project):
    said = project.run("-m", *PARABOLAS, "report.write=true").text
    assert (
        "lr=0.125 lr=0.25 curvature=1 1e-8 69 33* curvature=2 1e-8 33 14* "
        "curvature=12 1e-8 14* diverged curvature=40 1e-4 diverged diverged" in said
    )
    # Nobody solves the last problem, so it is nobody's worst.
    assert (
        "lr=0.125 3 of 4 1 2.09× 2.36× curvature=2 lr=0.25 2 of 4 2 1× never curvature=12"
        in report_text(project)
    )
    assert "Of 4 problems, lr=0.125 solves 3 and wins 1; lr=0.25 solves 2 and wins 2." in said
    slow, quick = drawn((project.folder / "report.html").read_text("utf-8"), "Performance profile")
    assert (slow["x"][::2], slow["y"][::2]) == tuple(map(pytest.approx, SLOW_PROFILE))
    assert set(quick["y"]) == {0.5}


def test_a_method_that_did_not_run_has_not_solved_the_problem(project):
    said = project.run("-m", "objective.l1=0,0.1", "optimizer=fista,lbfgs").text
    assert re.search(r"l1=0.1 1e-8 \d+\* not run", said)
    said = report_text(project)
    assert re.search("fista 2 of 2 .* lbfgs 1 of 2 .* not run l1=0.1", said)
    assert "lbfgs did not run on 1 problem, counted as unsolved." in said


def test_a_problem_that_no_method_can_take_is_mentioned(project):
    said = project.run("-m", "objective.l1=0,0.1", "dataset.condition=10,20", "optimizer=cg,lbfgs")
    assert "Skipped in" in said.err
    assert "No method ran on 2 further problems." in report_text(project)
