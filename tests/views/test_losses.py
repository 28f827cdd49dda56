"""The report draws and predicts what any loss fitted, from the facts that were stored."""

import numpy as np
import pytest

from gdexp.data.recipe import Input, Recipe
from gdexp.views.figures.fit import prediction_clause
from tests.support import TABLE_A, drawn

ON_FILE = "dataset=file", "dataset.path=a.csv", "report.write=true"


def traces(project, title):
    page = (project.folder / "report.html").read_text("utf-8")
    return {trace.get("name", trace.get("type")): trace for trace in drawn(page, title)}


def test_a_poisson_fit_is_drawn_and_predicts_as_its_mean(project):
    project.write("a.csv", "x,y\n0,3\n1,6\n2,12\n3,24\n4,48\n")  # The mean is 3·2ˣ.
    said = project.run(*ON_FILE, "objective=poisson", "optimizer=analytic", "report.point=[6]")
    assert "predicts 192 at (6)" in said.text
    fit = traces(project, "The fit")["fit"]
    assert fit["y"] == pytest.approx(3 * 2 ** np.array(fit["x"]))


def test_only_a_logit_link_gives_a_probability():
    def clause(link):
        recipe = Recipe([Input("x")], "y", True, 1, ["no", "yes"], link=link)
        return prediction_clause({"recipe": recipe.to_json(), "theta": [0.0, np.log(3)]}, [1])

    assert clause("logit").endswith("in class yes, with probability 0.75")
    assert clause("identity").endswith("in class yes")


def test_a_dots_area_follows_its_rows_weight(project):
    project.write("a.csv", "x,w,y\n1,1,3\n2,4,5\n3,1,8\n4,9,9\n")
    project.run(*ON_FILE, "dataset.sample_weight=w", "optimizer=analytic")
    data = traces(project, "The fit")["data"]
    sizes = np.array(data["marker"]["size"])[np.argsort(data["x"])]
    assert sizes / sizes[0] == pytest.approx([1, 2, 1, 3], rel=0.02)


def test_contours_stop_at_a_bound(project):
    project.write("a.csv", TABLE_A)  # Its slope would be 2.2.
    project.run(*ON_FILE, "objective.upper=1.5", "optimizer=fista")
    found = traces(project, "The path downhill")
    assert found["optimum"]["y"] == [1.5]
    is_outside = np.array(found["contour"]["y"]) > 1.5
    levels, tinted = (np.array(found[kind]["z"], float) for kind in ("contour", "heatmap"))
    assert is_outside.any()
    assert np.isnan(levels[is_outside]).all()
    assert np.isfinite(levels[~is_outside]).all()
    assert np.array_equal(tinted == 1, np.isnan(levels))


def test_bounds_are_models_to_choose_among_and_to_join(project):
    project.write("a.csv", "x,y\n" + "".join(f"{x},{2 * x + x % 2}\n" for x in range(20)))
    words = *ON_FILE, "optimizer=analytic", "dataset.test_fraction=0.3"
    said = project.run("-m", *words, "objective.upper=1,null,[1.5],0")
    assert "upper=null predicts best" in said.text
    losses = traces(project, "Training and test loss against upper")["test"]["y"]
    free, at_0, at_1, at_one_and_a_half = losses
    assert free < at_one_and_a_half < at_1 < at_0

    project.run(*words, "hydra.run.dir=free")
    project.run(*words, "objective.upper=0", "hydra.run.dir=bounded")
    project.run("report", "free", "bounded", "-o", "both.html")
    assert "The next, upper=0," in (project.root / "both.html").read_text("utf-8")
