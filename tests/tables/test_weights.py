"""Sample and class weights, against repeated rows, absent rows and scikit-learn."""

import json

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.sparse import csr_array
from sklearn.datasets import dump_svmlight_file, load_breast_cancer
from sklearn.linear_model import LinearRegression, LogisticRegression

import gdexp
from gdexp.data.datasets import File
from gdexp.data.prepare import load
from gdexp.redaction import on_record
from tests.support import read_csv, regression

EXACT = gdexp.Analytic()
X, Y = regression(3, rows=60)
WEIGHTS = np.random.default_rng(0).integers(0, 5, len(Y))
LABELS = (Y + np.random.default_rng(1).standard_normal(len(Y)) > np.quantile(Y, 0.7)).astype(int)
ON_FILE = "dataset=file", "dataset.path=表.csv", "optimizer=analytic"


@pytest.fixture
def read(tmp_path):
    def read(text, objective=gdexp.LeastSquares(), **keys):  # noqa: B008
        (path := tmp_path / "t.csv").write_text(text, "utf-8")
        return load(File(path="t.csv", **keys), path, objective)

    return read


@pytest.mark.parametrize(
    ("objective", "y", "form"),
    [
        (gdexp.LeastSquares(l2=0.3), Y, np.asarray),
        (gdexp.LeastSquares(l1=0.2, l2=0.1), Y, np.asarray),
        (gdexp.LeastSquares(l2=0.3), Y, csr_array),
        (gdexp.LeastSquares(l2=3, reduction="sum"), Y, np.asarray),
        (gdexp.Logistic(l1=0.01, l2=0.02), LABELS, np.asarray),
    ],
)
def test_whole_weights_equal_repeated_rows(objective, y, form):
    weighted = gdexp.fit(form(X), y, EXACT, objective, sample_weight=WEIGHTS)
    repeated = gdexp.fit(form(X.repeat(WEIGHTS, axis=0)), y.repeat(WEIGHTS), EXACT, objective)
    np.testing.assert_allclose(weighted.theta, repeated.theta, rtol=1e-7, atol=1e-10)
    for name in ("final_loss", "constant_loss", "accuracy" if objective.classifies else "r2"):
        assert weighted.metrics[name] == pytest.approx(repeated.metrics[name], rel=1e-8)
    zeros = np.count_nonzero(WEIGHTS == 0)
    notice = f"Rows are weighted by sample_weight, which leaves out {zeros} rows of weight 0."
    assert notice in weighted.notices


def test_every_way_to_pass_weights_gives_scikit_learns_fit():
    weights = np.random.default_rng(2).uniform(0.1, 9, len(Y))
    peer = LinearRegression().fit(X, Y, weights)
    frame = pd.DataFrame(X, np.arange(len(Y))[::-1], ["a", "sample_weight", "c"])
    with_column = frame.assign(权重=weights)[["a", "权重", "sample_weight", "c"]]
    for x, given in [
        (X, weights.tolist()),
        (X, weights[:, None] * 1e-200),
        (csr_array(X), weights),
        (frame, pd.Series(weights, frame.index, "Float64")),
        (frame.astype("Float64"), weights),
        (with_column, "权重"),
    ]:
        result = gdexp.fit(x, Y, EXACT, sample_weight=given)
        np.testing.assert_allclose(result.theta, [peer.intercept_, *peer.coef_], rtol=1e-8)
        assert result.metrics["r2"] == pytest.approx(peer.score(X, Y, weights))
        for rows in (x, X):
            np.testing.assert_allclose(result.predict(rows), peer.predict(X), rtol=1e-7)
    masked = gdexp.fit(frame.assign(w=WEIGHTS > 1), Y, EXACT, sample_weight="w")
    kept = gdexp.fit(X[WEIGHTS > 1], Y[WEIGHTS > 1], EXACT)
    np.testing.assert_allclose(masked.theta, kept.theta)


@pytest.mark.parametrize("weights", [None, WEIGHTS + 0.5])
def test_balanced_classes_are_scikit_learns(weights):
    keys = {"class_weight": "balanced"}
    peer = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12, **keys)
    peer.fit(X, LABELS, weights)
    result = gdexp.fit(X, LABELS, EXACT, gdexp.Logistic(), sample_weight=weights, **keys)
    np.testing.assert_allclose(result.theta, [*peer.intercept_, *peer.coef_[0]], rtol=1e-6)


def test_rows_of_weight_0_are_absent_with_all_that_only_they_hold(read):
    header = "ID,x,颜色,flag,y,w\n"
    rows = [f"{i},{i * i % 7},{'红蓝'[i % 2]},1,{'ab'[i % 3 > 0]},{1 + i % 4}\n" for i in range(12)]
    ignored = ["12,oops,绿,0,c,0\n", *(f"{i},1,n{i},0,c,0\n" for i in range(13, 40))]
    keys = {"objective": gdexp.Logistic(), "sample_weight": "w", "test_fraction": 0.25}
    whole = read(header + "".join([*rows[:5], *ignored, *rows[5:]]), **keys)
    absent = read(header + "".join(rows), **keys)
    assert whole.recipe == absent.recipe
    assert (whole.recipe.names, whole.recipe.classes) == (["intercept", "x", "颜色=蓝"], ["a", "b"])
    np.testing.assert_equal(whole.test, absent.test)
    for part in ("x", "y", "sample_weights"):
        np.testing.assert_equal(getattr(whole.design, part), getattr(absent.design, part))


def test_rows_of_weight_0_do_not_hide_row_numbers_or_a_row_of_sums(read):
    table = np.column_stack([np.arange(60), abs(X[:, :2]), abs(Y), np.arange(60) % 3 == 0])
    text = "ID,a,b,y,w\n" + "\n".join(",".join(map(str, row)) for row in table)
    for added_up in (table, table[::3]):  # The sums may be of all rows, or of those that count.
        sums = ",".join(map(str, added_up[:, 1:].sum(axis=0)))
        data = read(f"{text}\n60,{sums}", sample_weight="w")
        assert (data.recipe.names, data.design.count) == (["intercept", "a", "b"], 20)


def test_weights_follow_their_rows_through_gaps_totals_and_the_split(read):
    rows = [f"{i + 1},{i + 1.5},{i % 5}" for i in range(20)]
    rows[3], rows[7], rows[11] = "4,,3", ",8.5,2", "合计,9,9"
    text = "\n".join(["ID,x,y", *rows])
    data = read(text, sample_weight=0, test_fraction=0.3)
    weights = [*data.design.sample_weights, *data.test.sample_weights]
    assert weights == [x - 0.5 for x in [*data.design.x[:, 0], *data.test.x[:, 0]]]
    assert sorted(weights) == [i for i in range(1, 21) if i not in (4, 8, 12)]
    assert "Left out 2 rows of 19 with a missing value (ID: 1, x: 1)." in data.notices
    constant = read("x,y,w\n1,3,2\n2,5,2\n3,8,2\n", sample_weight="w", exclude="w")
    assert (constant.recipe.target, constant.design.total_weight) == ("y", 6)


def test_held_out_scores_are_weighted():
    weights = WEIGHTS + 1.0
    result = gdexp.fit(X, Y, EXACT, sample_weight=weights, test_fraction=0.3)
    held = np.random.default_rng([0, 1]).permutation(len(Y)) < 18
    peer = LinearRegression().fit(X[~held], Y[~held], weights[~held])
    losses = (peer.predict(X) - Y) ** 2 / 2
    for name, rows in (("test_loss", held), ("train_loss", ~held)):
        assert result.metrics[name] == pytest.approx(
            np.average(losses[rows], weights=weights[rows])
        )
    assert result.metrics["test_r2"] == pytest.approx(peer.score(X[held], Y[held], weights[held]))


@pytest.mark.parametrize(
    ("cells", "keys", "message"),
    [
        (
            "1 -7.25 -3",
            {},
            "column 权重, row 3: -7.25 is negative, as in 1 other row. A sample wei",
        ),
        ("1 inf 1", {}, "weight is unusable in t.csv, column 权重, row 3: 'inf' is not a finite"),
        ("1 1e200 1", {}, "column 权重, row 3: 1e.200 is too large"),
        ("1 2 重", {}, "weight is unusable in t.csv, column 权重, row 4: '重' is not a number"),
        ("轻 重 重", {}, "weights must be numbers, but 权重 of t.csv holds text"),
        ("0 0 NA", {}, "Every sample weight in 权重 of t.csv is 0 or missing"),
        ("1 2 3", {"target": "权重"}, "both dataset.sample_weight and in dataset.target"),
        ("1 2 3", {"features": [0, 2]}, "both dataset.sample_weight and in dataset.features"),
        ("1 2 3", {"sample_weight": "重"}, "dataset.sample_weight=重 is no column"),
        ("1 2 3", {"class_weight": "balanced"}, "class_weight=balanced needs classes"),
    ],
)
def test_bad_weights_in_a_file_are_named(read, cells, keys, message):
    text = "x,y,权重\n1,3,{}\n2,5,{}\n3,8,{}\n".format(*cells.split())
    with pytest.raises(gdexp.GdexpError, match=message) as raised:
        read(text, **{"sample_weight": "权重"} | keys)
    assert "7.25" not in on_record(raised.value.marked)


class WholeLoss:
    def loss(self, theta, x, y):
        return float(np.mean((x @ theta - y) ** 2))

    def gradient(self, theta, x, y):
        return 2 * x.T @ (x @ theta - y) / len(y)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"sample_weight": [1, -1, 1]}, "sample_weight, row 1: -1 is negative"),
        ({"sample_weight": [1, 1, np.inf]}, "sample_weight, row 2: inf is too large"),
        ({"sample_weight": [0, 0, 0]}, "Every sample weight"),
        ({"sample_weight": ["a", "b", "a"]}, "sample_weight holds text"),
        ({"sample_weight": [1, 2]}, "Give one sample_weight for each row"),
        ({"sample_weight": 2}, "a weight for each row"),
        ({"sample_weight": "w"}, "X has no column names"),
        ({"sample_weight": pd.Series([1, 2, 3], [2, 1, 0])}, "y and sample_weight have the same"),
        ({"sample_weight": [1, 2, 3], "objective": WholeLoss()}, "cannot take dataset.sample_w"),
        ({"class_weight": {0: 2}}, "class_weight must be balanced or null"),
    ],
)
def test_bad_weights_in_python_are_named(keys, message):
    with pytest.raises(gdexp.GdexpError, match=message):
        gdexp.fit([1, 2, 3], pd.Series([3, 5, 8]), EXACT, **keys)


def test_a_missing_weight_leaves_its_row_out_with_a_warning():
    with pytest.warns(UserWarning, match=r"Left out 1 row of 4 .*sample_weight: 1"):
        result = gdexp.fit([1, 2, 3, 4], [3, 0, 7, 9], EXACT, sample_weight=[1, None, 2, 3])
    np.testing.assert_allclose(result.theta, [1, 2])


def test_an_index_of_a_libsvm_file_can_hold_the_weights(tmp_path):
    only_unweighted = (WEIGHTS == 0) * 1.0
    rows = np.column_stack([WEIGHTS, X, only_unweighted])
    dump_svmlight_file(rows, Y, str(path := tmp_path / "t.svm"), zero_based=False)
    data = load(File(path="t.svm", sample_weight="x1"), path, gdexp.LeastSquares())
    assert data.recipe.names == ["intercept", "x2", "x3", "x4"]
    np.testing.assert_allclose(data.design.x.toarray(), X[WEIGHTS > 0])
    np.testing.assert_equal(data.design.sample_weights, WEIGHTS[WEIGHTS > 0])


def test_a_weighted_run_predicts_with_or_without_its_weights(project):
    frame = pd.DataFrame({"人数(个)": WEIGHTS, "a": X[:, 0], "b": X[:, 1], "y": Y})
    frame.to_csv("表.csv", index=False)
    said = project.run(*ON_FILE, "dataset.sample_weight=人数(个)")
    assert "Rows are weighted by 人数(个)" in said.text
    run = project.results[0]["run_id"]
    expected = LinearRegression().fit(X[:, :2], Y, WEIGHTS).predict(X[:, :2])
    for columns, header in ((frame, True), (frame, False), (["b", "a"], True), (["a", "b"], False)):
        frame[list(columns)].to_csv("new.csv", index=False, header=header)
        project.run("predict", run, "new.csv", "-o", "out.csv")
        found = [float(row["prediction"]) for row in read_csv(project.root / "out.csv")]
        np.testing.assert_allclose(found, expected)
        (project.root / "out.csv").unlink()
    # Three columns without a header may lack the weights or the target.
    frame[["a", "b", "y"]].to_csv("new.csv", index=False, header=False)
    assert "Cannot match the 3 columns" in project.run("predict", run, "new.csv", status=1).err

    project.run(*ON_FILE, "dataset.sample_weight=null", "dataset.class_weight=null")
    config = yaml.safe_load(project.artifact(project.results[0], "config.yaml").read_bytes())
    assert "weight" not in json.dumps(config["dataset"])


def test_a_built_in_dataset_can_be_balanced(project):
    keys = "dataset=breast_cancer", "optimizer=analytic"
    project.run("-m", *keys, "dataset.class_weight=null,balanced")
    plain, balanced = project.results
    assert plain["name"] != balanced["name"] == "class_weight=balanced"
    x, y = load_breast_cancer(return_X_y=True)
    theta = np.array(project.theta(balanced))
    errors = 1 / (1 + np.exp(-theta[0] - x @ theta[1:])) - y
    # The intercept has no penalty, so at the optimum the two classes' mean errors cancel.
    assert errors[y == 0].mean() == pytest.approx(-errors[y == 1].mean(), rel=1e-6)
