"""What a loss declares about its target and its link, from the table to the prediction."""

import json
from dataclasses import dataclass

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import gdexp
from gdexp.data.datasets import File
from gdexp.data.prediction import predicted_columns
from gdexp.data.prepare import load
from gdexp.data.recipe import Input, Recipe
from gdexp.redaction import on_record
from gdexp.runner import execute
from gdexp.runner.jobs import Job
from tests.support import plan, read_csv

# The mean count is 2 at x = 0 and 6 at x = 1, so Poisson regression predicts 2 · 3ˣ.
X, COUNTS = [0, 0, 0, 1, 1], [0, 1.5, 4.5, 5, 7]
NEW, MEANS = [0, 2, 1000], [2, 18, np.nan]


@dataclass
class SquaredHinge:
    classes: tuple[int, int] | None = (0, 1)

    def value(self, score, y):
        return max(1 - (2 * y - 1) * score, 0.0) ** 2 / 2

    def derivative(self, score, y):
        return -(2 * y - 1) * max(1 - (2 * y - 1) * score, 0.0)


def test_the_log_link_predicts_the_mean_in_every_way(project):
    result = gdexp.fit(X, COUNTS, gdexp.Analytic(), gdexp.Poisson())
    overflow = "No prediction for 1 row with numbers too large"
    for rows in (NEW, csr_array(np.array([NEW]).T)):
        with pytest.warns(UserWarning, match=overflow):
            np.testing.assert_allclose(result.predict(rows), MEANS)
    with pytest.raises(gdexp.GdexpError, match="has no classes"):
        result.predict_proba([1])

    pd.DataFrame({"x": X, "次数": COUNTS}).to_csv("t.csv", index=False)
    (new := pd.DataFrame({"x": NEW})).to_csv("new.csv", index=False)
    project.run("dataset=file", "dataset.path=t.csv", "objective=poisson", "optimizer=analytic")
    (run,) = project.results
    assert json.loads(project.artifact(run, "theta.json").read_bytes())["recipe"]["link"] == "log"
    assert overflow in project.run("predict", run["run_id"], "new.csv", "-o", "out.csv").err
    found = [float(row["prediction"] or "nan") for row in read_csv(project.root / "out.csv")]
    np.testing.assert_allclose(found, MEANS)
    model = mlflow.pyfunc.load_model(str(project.artifact(run, "model")))
    with pytest.warns(UserWarning, match=overflow):
        np.testing.assert_allclose(model.predict(new)["prediction"], MEANS)


def test_a_classifier_without_the_logit_link_gives_classes_and_no_probabilities():
    x, y = [-3, -2, -1, 1, 2, 3], ["no", "no", "yes", "no", "yes", "yes"]
    result = gdexp.fit(x, y, gdexp.Analytic(), SquaredHinge())
    assert result.predict([-1, 1]).tolist() == ["no", "yes"]
    assert result.notices == ["A positive score predicts class yes, against no."]
    scores = np.array([[-1.0], [np.nan], [1.0]])
    assert predicted_columns(result.recipe, scores) == {"prediction": ["no", "", "yes"]}
    with pytest.raises(gdexp.GdexpError, match='does not declare link = "logit"'):
        result.predict_proba([1])
    with pytest.raises(gdexp.GdexpError, match=r"takes two classes, but y has 3 \(a, b, c\)"):
        gdexp.fit(x, list("aabbcc"), objective=SquaredHinge())


@pytest.mark.parametrize(("classes", "link"), [(None, "identity"), (["a", "b"], "logit")])
def test_a_recipe_from_before_links_has_the_link_that_it_was_trained_with(classes, link):
    stored = Recipe([Input("x")], "y", True, 1, classes).to_json()
    del stored["link"], stored["weight"]
    assert Recipe.from_json(stored).link == link


def test_a_negative_count_is_named_by_its_row_in_the_file(tmp_path):
    (path := tmp_path / "t.csv").write_text("调查\n\nx,次数\n1,2\n,3\n3,-4.5\n4,1\n", "utf-8")
    message = "t.csv, column 次数, row 6: -4.5 is negative. This objective takes counts"
    with pytest.raises(gdexp.GdexpError, match=message) as raised:
        load(File(path="t.csv"), path, gdexp.Poisson())
    assert "row 6: the cell is negative" in on_record(raised.value.marked)


@pytest.mark.parametrize("form", [np.array, csr_array])
def test_counts_in_python_must_not_be_negative_or_all_0(form):
    x = form([[1.0], [2], [3], [4]])
    with pytest.raises(gdexp.GdexpError, match="y, row 2: -1 is negative"):
        gdexp.fit(x, [-5, 1, -1, 2], objective=gdexp.Poisson(), sample_weight=[0, 1, 1, 1])
    with pytest.raises(gdexp.GdexpError, match="y is 0 in every training row"):
        gdexp.fit(x, [0, 0, 0, 0], objective=gdexp.Poisson())


def test_objectives_of_one_class_share_a_design_only_if_they_declare_the_same(
    monkeypatch, tmp_path
):
    monkeypatch.setattr(execute, "make_problem", lambda objective, design: design)
    config, cache = plan("dataset=blobs").runs[0].config, execute.ProblemCache()
    target = f"{__name__}.SquaredHinge"
    first, same, other = (
        cache.set_up(Job(config | {"objective": {"_target_": target, **keys}}, tmp_path, 2))
        for keys in ({}, {"l2": 1.0}, {"classes": None})
    )
    assert first is same
    assert (first.classes, other.classes) == (2, 0)
