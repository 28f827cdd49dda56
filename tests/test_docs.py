"""The docs' files are written, and their `sh` and `python` blocks are run, in order.

Each line of a `text` block must be one that a command before it has printed.
"""

import math
import os
import re
import shlex
import shutil
import sys

import pandas as pd
import pytest
from jupyter_client.manager import run_kernel
from matplotlib import pyplot

from tests.support import CHECKOUT, read_csv

BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)
PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]


def blocks(page):
    return BLOCK.findall((CHECKOUT / page).read_text("utf-8"))


def commands(script):
    """The words after `gdexp` on each line."""
    for line in script.replace("\\\n", "").splitlines():
        program, *words = shlex.split(line)
        assert program == "gdexp"
        yield words


def follow(project, page, names=None, until=None):
    """The rows of each sweep in the page's blocks. RUN_ID is the best run of the first."""
    sweeps, printed, names = [], [], {} if names is None else names
    for language, title, content in blocks(page)[:until]:
        if sweeps:
            content = content.replace("RUN_ID", max(sweeps[0], key=lambda r: r["best"])["run_id"])
        if title:
            project.write(title, content)
        elif language == "python":
            exec(content, names)
        elif language == "sh":
            for words in commands(content):
                printed += (out := project.run(*words).out).splitlines()
                if "Results:" in out:
                    sweeps.append(project.results)
        elif language == "text" and printed:
            assert set(content.splitlines()) <= set(printed), "\n".join(printed)
    pyplot.close("all")
    return sweeps


def without_ids(screen):
    return re.sub(r"outputs\S+results|\b[0-9a-f]{8}\b", "", screen)


def page_inches(pdf):
    box = re.search(rb"/MediaBox \[ 0 0 (\S+) (\S+) \]", pdf.read_bytes())
    return [float(points) / 72 for points in box.groups()]


def statuses(rows):
    return [row["status"] for row in rows]


def test_the_tutorial(project):
    sweeps = follow(project, "docs/tutorial.md")
    assert statuses(sweeps[1]) == ["max_iter", "converged", "converged", "diverged"]
    assert any(row["reused"] == "true" for row in sweeps[2])
    assert all(
        250 < float(row["prediction"]) < 410 for row in read_csv(project.root / "predictions.csv")
    )


@pytest.mark.slow  # Each kind of plug-in has quicker tests of its own.
def test_the_plugins(project):
    *sweeps, own_curves, study, shared_rate = follow(project, "docs/extending.md")
    assert len(own_curves) == 1
    assert [row["optimizer.lr"] for row in shared_rate] == ["0.1", "0.01"]
    optimizers, (mine, svrg), scipy, liblinear, (saga, exact), objectives, group_lasso = sweeps
    assert statuses(scipy + liblinear) == ["converged"] * 4
    assert statuses(optimizers + objectives) == ["converged"] * 7
    assert len((project.root / "trial_search.py").read_text().splitlines()) < 30
    assert statuses([saga, exact]) == ["converged"] * 2
    assert statuses(group_lasso) == ["converged"] * 2
    assert [int(row["n_nonzero"]) for row in group_lasso] == [8, 8]  # The first group is dropped.
    assert len(study) == 9
    assert statuses([mine, svrg]) == ["converged"] * 2
    assert float(mine["epochs_to_99.99"]) == float(svrg["epochs_to_99.99"])


@pytest.mark.slow  # Tuning, `export` and `reproduce` have quicker tests of their own.
def test_the_paper(project, tmp_path_factory, monkeypatch):
    (rows,) = follow(project, "docs/paper.md", until=-1)  # The last block is the co-author's.
    assert len(rows) == 3 * 4 * 6
    for name in ("profile", "1_gap_passes", "3_gap_passes", "1_cost_of_lr"):
        assert (project.root / "paper" / f"{name}.pdf").read_bytes().startswith(b"%PDF")
        assert ">clipped" in (project.root / "paper" / f"{name}.svg").read_text("utf-8")
    hardest = (project.root / "paper" / "3_cost_of_lr.svg").read_text("utf-8")
    assert "do not hold this level: clipped, sgd" in hardest
    costs = pd.DataFrame(rows).replace("", "inf").astype({"epochs_to_99": float})
    medians = costs.groupby(["objective.l2", "optimizer.name"])["epochs_to_99"].median().unstack()
    ratios = medians.div(medians.min(axis=1), axis=0)
    corners = read_csv(project.root / "paper" / "profile.csv")
    assert {corner["method"] for corner in corners} == {"clipped", "sgd", "saga", "lbfgsb"}
    for corner in corners:
        within = ratios[corner["method"]] <= float(corner["ratio"]) * (1 + 1e-12)
        assert float(corner["share"]) == within.mean()

    other = tmp_path_factory.mktemp("co-author")
    for name in ("paper", "odd.svm", "clipped.py", "lbfgsb.py"):
        shutil.move(project.root / name, other)
    shutil.rmtree(project.root / "outputs")
    monkeypatch.chdir(other)
    reproduced, reported = (
        project.run(*words) for words in commands(blocks("docs/paper.md")[-1][2])
    )
    assert "72 runs identical" in reproduced.text
    assert "Written: paper" in reported.text
    assert not (other / "outputs").exists()


def test_teaching_in_a_jupyter_kernel(project):
    rows, (other,) = follow(project, "docs/teaching.md")
    assert float(other["optimal_loss"]) == pytest.approx(2 - 2 * math.log(2))
    assert statuses(rows) == ["converged", "converged", "diverged"]
    assert page_inches(project.root / "handout" / "path.pdf") == [6, 4]
    handout = (project.root / "handout" / "path.svg").read_text("utf-8")
    assert all(f"η = {lr}" in handout for lr in (0.01, 0.09, 0.11))
    shown = []
    with run_kernel(cwd=project.root, env=os.environ | {"PYTHONPATH": str(CHECKOUT)}) as kernel:
        for cell in (
            code for language, _, code in blocks("docs/teaching.md") if language == "python"
        ):
            shown.append(data := {})
            reply = kernel.execute_interactive(
                cell, output_hook=lambda m, data=data: data.update(m["content"].get("data", {}))
            )
            assert reply["content"]["status"] == "ok", reply
    figure, student, step = shown
    assert "image/png" in figure
    # The residuals of θ = (0.5, 2.3) give J = 0.09, and J* is 0.08.
    assert "<td>gap to the optimum</td><td>0.01</td>" in student["text/html"]
    assert "<td>intercept</td><td>0.074</td><td>0.8</td>" in step["text/html"]
    assert "standardized" not in step["text/html"]


def test_the_figures(project):
    with pyplot.rc_context():  # The page changes Matplotlib's defaults.
        follow(project, "docs/figures.md", names := {})
    paper = project.root / "paper"
    assert page_inches(paper / "gap_passes.pdf") == [5, 3]
    assert ">Polyak" in (paper / "gap_passes.svg").read_text("utf-8")
    assert ">momentum" in (paper / "cost_of_lr.svg").read_text("utf-8")  # from the first export
    assert page_inches(project.root / "two_panels.pdf") == pytest.approx([7, 2.8])
    assert b"/Type3" not in (project.root / "two_panels.pdf").read_bytes()
    assert names["fig"].axes == [names["left"], names["right"]]
    assert all(len(panel.lines) >= 3 for panel in names["fig"].axes)


def test_choosing_a_model(project):
    (rows,) = follow(project, "docs/choosing.md", names := {})
    (best,) = (row for row in rows if row["best"] == "true")
    assert (best["dataset.degree"], best["objective.l2"]) == ("3", "0.01")
    predicted = float(read_csv(project.root / "predicted.csv")[0]["prediction"])
    assert predicted == pytest.approx(-1, abs=0.3)
    assert (
        names["model"].predict(names["pd"].DataFrame({"dose": [1]}))["prediction"][0] == predicted
    )


def test_the_readme_shows_what_its_sweep_prints(project):
    (_, _, session), *_ = blocks("README.md")
    typed, shown = session.split("\n", 1)
    (words,) = commands(typed.removeprefix("$ python -m "))
    project.create_store()
    printed = project.shell(*words).out.replace(sys.executable, "python")
    assert without_ids(printed) == without_ids(shown)


def test_the_readme_and_the_python_example(project):
    assert [len(rows) for rows in follow(project, "README.md")] == [1, 9, 8]
    follow(project, "docs/reference.md")
    assert statuses(project.results) == ["converged"] * 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([\w./]*)#?([\w-]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
