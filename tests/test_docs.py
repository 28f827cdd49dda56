"""The docs' files are written, and their `sh` and `python` blocks are run, in order."""

import os
import re
import shlex
import shutil

import pandas as pd
import pytest
from jupyter_client.manager import run_kernel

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
    sweeps, names = [], {} if names is None else names
    for language, title, content in blocks(page)[:until]:
        if sweeps:
            content = content.replace("RUN_ID", max(sweeps[0], key=lambda r: r["best"])["run_id"])
        if title:
            project.write(title, content)
        elif language == "python":
            exec(content, names)
        elif language == "sh":
            for words in commands(content):
                if "Results:" in project.run(*words).out:
                    sweeps.append(project.results)
    return sweeps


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
    (rows,) = follow(project, "docs/teaching.md")
    assert statuses(rows) == ["converged", "converged", "diverged"]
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


def test_choosing_a_model(project):
    (rows,) = follow(project, "docs/choosing.md", names := {})
    (best,) = (row for row in rows if row["best"] == "true")
    assert (best["dataset.degree"], best["objective.l2"]) == ("3", "0.01")
    predicted = float(read_csv(project.root / "predicted.csv")[0]["prediction"])
    assert predicted == pytest.approx(-1, abs=0.3)
    assert (
        names["model"].predict(names["pd"].DataFrame({"dose": [1]}))["prediction"][0] == predicted
    )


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
