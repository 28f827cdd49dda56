"""Counters, totals, products with categories and the test split, from files and from Python."""

from itertools import combinations_with_replacement, product

import numpy as np
import pandas as pd
import pytest

import gdexp
from gdexp import Analytic, LeastSquares, Logistic
from gdexp.config.run import build
from gdexp.data.datasets import File
from gdexp.data.prediction import new_rows, score
from gdexp.data.prepare import load
from gdexp.data.recipe import Input, Recipe
from gdexp.data.sums import sum_row
from tests.support import X, Y

TOTALLED = pd.DataFrame(
    {"a": [1, 2, 3, 4, 5, 15], "b": [7, 3, 9, 1, 4, 24], "y": [13, 5, 18, 19, 32, 87]}
)
GROUPS = pd.DataFrame(
    {"x": [1, 2, 3, 4] * 2, "g": list("aaaabbbb"), "y": [1, 2, 3, 4, 3, 6, 9, 12]}
)
WIDTHS = [3.1, 2.2, 4.5, 1.9, 3.3, 2.8] * 4


@pytest.fixture
def read(tmp_path):
    def prepared(columns, objective=LeastSquares(), header=True, **keys):  # noqa: B008
        pd.DataFrame(columns).to_csv(path := tmp_path / "t.csv", index=False, header=header)
        return load(File(path="t.csv", **keys), path, objective)

    return prepared


def numbered(heading, values=range(1, 25)):
    return {heading: list(values), "width": WIDTHS, "y": [0] * 12 + [1] * 12}


@pytest.mark.parametrize(
    "heading", ["ID", "PassengerId", "student_id", "用户ID", "序号", "No.", "Sl. No", "index", "#"]
)
def test_a_counter_is_left_out_of_a_file_and_of_a_frame(read, heading):
    data = read(numbered(heading), Logistic())
    assert data.recipe.names == ["intercept", "width"]
    assert any(f"Left out 1 column (row numbers): {heading}" in line for line in data.notices)
    frame = pd.DataFrame(numbered(heading))
    with pytest.warns(UserWarning, match="row numbers"):
        result = gdexp.fit(frame.iloc[:, :2], frame["y"], Analytic(), Logistic())
    # Both classes have the same widths, so nothing tells them apart.
    assert result.predict_proba(frame) == pytest.approx([0.5] * 24)


@pytest.mark.parametrize(
    "values", [np.arange(24)[::-1], 2024001 + np.arange(24), np.delete(np.arange(30), np.s_[::5])]
)
def test_an_id_may_be_out_of_order_or_have_gaps(read, values):
    assert read(numbered("id", values)).recipe.names == ["intercept", "width"]


@pytest.mark.parametrize(
    ("heading", "values"),
    [
        *((name, range(1, 25)) for name in ("t", "x", "week no", "day_id", "acid", "月份序号")),
        *((name, range(1, 25)) for name in ("ID (mm)", "step_id")),
        ("year", range(2001, 2025)),
        ("NO", range(10, 250, 10)),  # nitric oxide
        ("index", np.arange(24) / 2),
        ("id", [1, 2, 3] * 8),
    ],
)
def test_a_measurement_or_a_time_stays(read, heading, values):
    assert read(numbered(heading, values)).recipe.names[1] == heading


@pytest.mark.parametrize(
    ("heading", "values", "stays"),
    [
        ("NO", [12, 15, 11, 18, 14], True),
        ("Index", [100, 102, 101, 105, 104], True),
        ("ID", [1, 2, 4, 5, 7], False),
        ("ID号", [3, 1, 5, 2, 4], False),
    ],
)
def test_a_few_ids_ascend_or_have_no_gaps(read, heading, values, stays):
    assert (heading in read({heading: values, "width": WIDTHS[:5], "y": Y}).recipe.names) == stays


def test_a_nameless_counter_needs_twenty_rows_and_other_features(read):
    frame = pd.DataFrame(numbered("ID"))
    assert read(frame[:20], header=False).recipe.names == ["intercept", "x1"]
    assert read(frame[:19], header=False).recipe.names == ["intercept", "x0", "x1"]
    assert read(numbered("", range(2001, 2025)), header=False).recipe.names[1] == "x0"
    for header, name in ((True, "ID"), (False, "x0")):
        assert read(frame.assign(width=1), header=header).recipe.names == ["intercept", name]
    assert len(gdexp.fit(frame.to_numpy()[:, :2], frame["y"], Analytic()).theta) == 3


@pytest.mark.parametrize("keys", [{"drop_counters": False}, {"features": ["ID", "width"]}])
def test_a_key_keeps_the_counter(read, keys):
    assert read(numbered("ID"), **keys).recipe.names == ["intercept", "ID", "width"]


def test_an_unlabelled_total_is_left_out(read):
    data = read(TOTALLED)
    assert data.design.y.tolist() == [13, 5, 18, 19, 32]
    assert any("Left out row 7, which is the sum" in line for line in data.notices)
    assert read(TOTALLED, drop_sums=False).design.count == 6
    for x in (TOTALLED[["a", "b"]], TOTALLED[["a", "b"]].to_numpy()):
        with pytest.warns(UserWarning, match="Left out row 5"):
            result = gdexp.fit(x, TOTALLED["y"], Analytic())
        assert result.metrics["r2"] == pytest.approx(0.808, abs=5e-4)


@pytest.mark.parametrize(
    "columns",
    [
        {"x": [1, 2, 3], "y": [2, 4, 6]},
        {"x": [1, 2, 3, 4, 10], "y": [2, 4, 6, 8, 20]},
        {"conc": [0, 1, 2, 3, 4, 10], "y": [0, 0.101, 0.198, 0.302, 0.399, 1]},
        {"mass": [10, 20, 30, 40, 100], "y": [3.7, 7.4, 11.2, 14.8, 37.1]},
        {"x": 2 ** np.arange(25), "y": 3 + 2 ** np.arange(1, 26)},
        {**dict(zip("abcd", np.c_[np.eye(4), np.ones(4)], strict=True)), "y": [1, 2, 3, 4, 10]},
        {"a": [1, 2, 3, 4, 10], "b": [2, 1, 1, 3, 7], "c": [5, 1, 2, 2, 4], "y": [1, 5, 2, 7, 9]},
    ],
)
def test_a_row_that_adds_up_by_its_nature_or_by_chance_stays(read, columns):
    assert read(columns).design.count == len(columns["y"])


def test_the_total_of_many_rows_near_a_line_is_left_out(read):
    x = np.arange(50.0, 70)
    y = 2 * x + x % 3
    assert read({"area": [*x, x.sum()], "y": [*y, y.sum()]}).design.count == 20


def test_small_random_tables_keep_their_rows():
    random = np.random.default_rng(0)
    tables = (random.integers(0, 10, (random.integers(5, 9), 3)).astype(float) for _ in range(5000))
    assert not any((found := sum_row([table])) and found.is_certain for table in tables)


@pytest.mark.parametrize(
    ("names", "rows"),
    [("a b c d Max", 5), ("a b c Min Max", 5), ("a b c d Sum", 5), ("a b c Max Average", 4)],
)
def test_a_student_called_max_is_kept(read, names, rows):
    data = read({"name": names.split(), "hours": X, "score": Y})
    assert data.design.y.tolist() == Y[:rows].tolist()


def test_a_sum_of_rounded_cells_is_no_student(read):
    hours, scores = [1.2, 2.2, 3.2, 4.2, 11.0], [3.1, 5.1, 8.1, 9.1, 25.5]
    data = read({"name": ["a", "b", "c", "d", "Sum"], "hours": hours, "score": scores})
    assert data.design.y.tolist() == scores[:4]


def test_interactions_take_in_categories(read):
    result = gdexp.fit(GROUPS[["x", "g"]], GROUPS["y"], Analytic(), degree=2, interactions=True)
    assert result.names == ["intercept", "x", "g=b", "x^2", "x*g=b"]
    assert result.theta == pytest.approx([0, 1, 0, 0, 2], abs=1e-12)
    assert result.metrics["r2"] == pytest.approx(1)
    assert result.predict(pd.DataFrame({"g": ["b", "a"], "x": 10})) == pytest.approx([30, 10])
    apart = read(GROUPS, degree=2, interactions=True, cross_categories=False)
    assert apart.recipe.names == ["intercept", "x", "g=b", "x^2"]


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("degree", [2, 3])
def test_the_products_span_every_product_of_columns_once(read, intercept, degree):
    frame = pd.DataFrame(product("abc", range(5), "uv", [0, 2]), columns=list("gxhz"))
    data = read(frame.assign(y=1.5), degree=degree, interactions=True, intercept=intercept)
    ours = np.column_stack([*[np.ones(60)] * intercept, data.design.x])
    plain = pd.get_dummies(frame).to_numpy(float).T
    every = np.transpose([np.prod(c, axis=0) for c in combinations_with_replacement(plain, degree)])
    rank = np.linalg.matrix_rank
    assert len(data.recipe.names) == rank(ours) == rank(every) == rank(np.c_[ours, every])


def test_a_run_of_format_2_is_prepared_and_predicts_as_it_was_trained(tmp_path):
    inputs = [Input("x"), Input("g", ["a", "b"])]
    stored = Recipe(inputs, "y", True, 2, interactions=True).to_json()
    del stored["cross_categories"], stored["libsvm_indices"]
    recipe = Recipe.from_json(stored)
    rows = new_rows(recipe, pd.DataFrame({"x": [3], "g": ["b"]}))
    assert score(recipe, np.array([1.0, 2, 10, 100]), rows).values.tolist() == [[917]]

    GROUPS.assign(ID=range(8)).to_csv(path := tmp_path / "t.csv", index=False)
    keys = {"path": "t.csv", "target": "y", "degree": 2, "interactions": True}
    settings = build({"dataset": {"_target_": "gdexp.data.datasets.File", **keys}}, "dataset", path)
    names = load(settings, path, LeastSquares()).recipe.names
    assert names == ["intercept", "x", "g=b", "ID", "x^2", "x*ID", "ID^2"]


def test_every_split_holds_out_the_same_share_of_each_class(read):
    columns = {"x": np.arange(62) / 2, "y": np.repeat([0, 1, 2, 3], [20, 20, 20, 2])}
    splits = [read(columns, Logistic(), test_fraction=0.4, seed=seed) for seed in range(12)]
    for data in splits:
        assert np.bincount(data.test[1].astype(int)).tolist() == [8, 8, 8, 1]
        assert sorted([*data.design.x[:, 0], *data.test[0][:, 0]]) == columns["x"].tolist()
    assert len({tuple(data.test[0][:, 0]) for data in splits}) == 12
    most = read(columns, Logistic(), test_fraction=0.97)
    assert np.bincount(most.design.y.astype(int)).tolist() == [1, 1, 1, 1]
    # Without classes to go by, the rows are drawn as for a quantity.
    plain, quantity = (
        read(columns, objective, test_fraction=0.4, stratify=False).test[0]
        for objective in (Logistic(), LeastSquares())
    )
    assert plain.tolist() == quantity.tolist() != splits[0].test[0].tolist()
