"""Lasso, softmax, products and sparse data, against scikit-learn and published results."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse
import scipy.special
import sklearn
from numpy.testing import assert_allclose
from packaging.version import Version
from sklearn.datasets import dump_svmlight_file, load_iris
from sklearn.linear_model import ElasticNet, LogisticRegression

import gdexp
from gdexp import Analytic, LeastSquares, Logistic
from tests.support import METHODS, PUBLIC, cases, needs_public_data, read_csv, regression

L1 = {"penalty": "elasticnet"} if Version(sklearn.__version__) < Version("1.8") else {}
PROXIMAL = [method for method in METHODS if method().traits.is_proximal]


def raw(*given, **more):
    return gdexp.fit(*given, standardize=False, **more)


def labelled(y, classes):
    noisy = y + 2 * np.sin(np.arange(len(y)))
    return np.digitize(noisy, np.quantile(noisy, np.arange(1, classes) / classes))


@pytest.mark.parametrize("l2", [0, 0.1])
@pytest.mark.parametrize("shape", [(60, 12), (15, 40)])
def test_the_elastic_net_is_scikit_learns_with_its_zeros(shape, l2):
    x, y = regression(1, *shape)
    peer = ElasticNet(alpha=0.4 + l2, l1_ratio=0.4 / (0.4 + l2), tol=1e-13, max_iter=10**6).fit(
        x, y
    )
    for method in (Analytic, *PROXIMAL):
        result = raw(x, y, method(), LeastSquares(l1=0.4, l2=l2))
        assert result.status == "converged", result.reason
        assert_allclose(result.theta[1:], peer.coef_, atol=1e-9 if method is Analytic else 1e-4)
        assert ((result.theta[1:] == 0) == (peer.coef_ == 0)).all()
        assert result.metrics["n_nonzero"] == np.count_nonzero(peer.coef_) < shape[1]
    with pytest.raises(gdexp.GdexpError, match="no proximal steps"):
        raw(x, y, gdexp.Adam(), LeastSquares(l1=0.4))


@pytest.mark.parametrize(
    ("method", "classes"),
    cases(
        (Analytic, *PROXIMAL),
        (2, 3),
        quick=lambda method, classes: (
            method in (Analytic, {2: gdexp.Coordinate, 3: gdexp.SAGA}[classes])
        ),
    ),
)
def test_sparse_logistic_regression_is_scikit_learns(method, classes):
    x, y = regression(2, 80, 6)
    y = labelled(y, classes)
    peer = LogisticRegression(
        C=1 / (0.05 * 80), l1_ratio=1, solver="saga", tol=1e-12, max_iter=10**5, **L1
    )
    expected = peer.fit(x, y).coef_
    result = raw(x, y, method(), Logistic(l1=0.05))
    assert result.status == "converged", result.reason
    assert_allclose(np.atleast_2d(result.theta)[:, 1:], expected, atol=1e-5)


def test_iris_has_its_known_optimum_and_a_probability_for_each_class():
    x, codes = load_iris(return_X_y=True)
    y = np.array(["山鸢尾", "杂色", "维吉尼亚"])[codes]
    result = raw(x, y, Analytic(), Logistic(l2=1 / 150))
    peer = LogisticRegression(solver="newton-cg", tol=1e-12).fit(x, y)
    assert result.metrics["final_loss"] == pytest.approx(0.192575444, abs=5e-10)
    assert "no closed form" in result.reason
    assert_allclose(result.theta, np.column_stack([peer.intercept_, peer.coef_]), atol=1e-6)
    assert_allclose(result.predict_proba(x), peer.predict_proba(x), atol=1e-7)
    assert (result.predict(x) == peer.predict(x)).all()
    assert gdexp.fit(x, y, gdexp.Batch(max_iter=5), Logistic()).status == "no_optimum"


def test_a_likely_mistake_is_no_set_of_classes():
    x, y = regression(0, 300)
    with pytest.raises(gdexp.GdexpError, match="too many to be classes"):
        gdexp.fit(x, y, objective=Logistic())
    with pytest.raises(gdexp.GdexpError, match="occur once: ye"):
        gdexp.fit(x[:7], ["yes", "no"] * 3 + ["ye"], objective=Logistic())


def test_interactions_are_all_products_and_two_values_get_no_powers():
    x = np.column_stack([regression(0)[0][:, :2], np.arange(40) % 2])
    y = 1 + 2 * x[:, 0] * x[:, 1] - x[:, 1] ** 2 + 3 * x[:, 0] * x[:, 2]
    result = gdexp.fit(x, y, Analytic(), degree=2, interactions=True)
    assert result.names[4:] == ["x0^2", "x0*x1", "x0*x2", "x1^2", "x1*x2"]
    assert_allclose(result.theta, [1, 0, 0, 0, 0, 2, 3, -1, 0], atol=1e-12)
    assert_allclose(result.predict(x), y)
    with pytest.raises(gdexp.GdexpError, match="GB of memory"):
        gdexp.fit(*regression(0, 40, 30), degree=30, interactions=True)


def thin(rows, columns, density):
    random = np.random.default_rng(0)  # With a bare seed, SciPy would shuffle every cell.
    x = scipy.sparse.random_array((rows, columns), density=density, random_state=random).tocsr()
    return x, x @ np.sin(np.arange(columns)) + 0.2 * np.cos(np.arange(rows))


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("penalty", [{}, {"l2": 0.01}, {"l1": 0.003}])
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_a_sparse_table_has_the_optimum_of_the_dense_one(classes, penalty, standardize):
    x, y = thin(200, 8, 0.3)
    y, objective = (
        (labelled(y, classes), Logistic(**penalty)) if classes else (y, LeastSquares(**penalty))
    )
    sparse, dense = (
        gdexp.fit(t, y, Analytic(), objective, standardize=standardize) for t in (x, x.toarray())
    )
    assert_allclose(sparse.theta, dense.theta, atol=1e-8)
    assert sparse.metrics["final_loss"] == pytest.approx(dense.metrics["final_loss"], rel=1e-12)
    assert_allclose(sparse.predict(x), dense.predict(x), atol=1e-8)


# These cover the ways to read sparse rows: all at once, a sample, or a column at a time.
ON_SPARSE_ROWS = gdexp.Batch, gdexp.SGD, gdexp.Adam, gdexp.SAGA, gdexp.SVRG, gdexp.Coordinate


@pytest.mark.parametrize(
    "method", cases(METHODS, quick=lambda method: method in (*ON_SPARSE_ROWS, gdexp.Newton))
)
def test_every_method_takes_sparse_rows(method):
    x, y = thin(200, 8, 0.3)
    sparse, dense = (raw(t, y, method(), LeastSquares(l2=0.01)) for t in (x, x.toarray()))
    assert sparse.status == dense.status
    assert sparse.metrics["final_loss"] == pytest.approx(dense.metrics["final_loss"], rel=1e-4)
    assert sparse.metrics["L"] == pytest.approx(dense.metrics["L"])


def test_sampled_steps_touch_only_their_rows_and_memory_follows_the_entries():
    x, y = thin(3000, 100_000, 5e-5)  # 2.4 GB in full
    for optimizer in (gdexp.SGD(batch_size=3), gdexp.SAGA(), gdexp.SVRG()):
        start = np.ones(100_001)
        keys = vars(optimizer) | {"init": start, "max_iter": 1, "lr": 0.01}
        moved = raw(x, y, type(optimizer)(**keys), LeastSquares(l2=0.1)).theta != start
        assert 0 < moved.sum() < 50
    tracemalloc.start()
    result = raw(x, y, gdexp.Adam(batch_size=500, max_epochs=1), LeastSquares(l2=0.1))
    assert tracemalloc.get_traced_memory()[1] < 1e8
    tracemalloc.stop()
    assert "all 100,001 parameters" in result.notices[0]


def test_a_libsvm_file_of_three_classes_goes_through_every_command(project):
    x, y = thin(90, 2, 0.9)
    dump_svmlight_file(x.toarray(), y := labelled(30 * y, 3), "三类.svm", zero_based=False)
    words = "dataset=file", "dataset.path=三类.svm", "objective=logistic", "objective.l2=0.01"
    project.run("-m", *words, "optimizer=analytic,saga", "report.write=true")
    assert "2: x2 " in project.run("show", project.results[1]["run_id"]).out
    assert "The decision boundary" in (project.folder / "report.html").read_text("utf-8")
    project.run("predict", project.results[1]["run_id"], "三类.svm", "-o", "out.csv")
    expected = gdexp.fit(x.toarray(), y, Analytic(), Logistic(l2=0.01)).predict_proba(x)
    rows = read_csv(project.root / "out.csv")
    assert_allclose(
        [[float(r[f"probability_{k}"]) for k in range(3)] for r in rows], expected, atol=1e-6
    )
    assert "2 runs identical" in project.run("reproduce", str(project.folder)).out


@needs_public_data
@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (
            f"path={PUBLIC}/course/ex2data2.txt degree=6 interactions=true",
            {"n_samples": 118, "final_loss": 0.529003, "accuracy": 98 / 118},
        ),
        (
            f"path={PUBLIC}/libsvm/a9a intercept=false",
            {"n_samples": 32_560, "final_loss": 0.323389202763},
        ),
    ],
)
def test_published_optima(project, words, expected):
    keys = (f"dataset.{word}" for word in (*words.split(), "standardize=false"))
    penalty = f"objective.l2={1 / expected['n_samples']}"
    project.run("dataset=file", *keys, "objective=logistic", penalty, "optimizer=analytic")
    found = {name: float(project.results[0][name]) for name in expected}
    assert found == pytest.approx(expected, abs=5e-7 if "accuracy" in expected else 1e-12)


@pytest.mark.parametrize("sparse", [False, True])
def test_coordinate_descent_takes_the_plain_steps_though_it_skips_columns(sparse):
    random = np.random.default_rng(0)
    x = random.standard_normal((30, 80)) * (random.random((30, 80)) < 0.6) + 0.01
    y, theta = x[:, :5].sum(axis=1) + random.standard_normal(30), np.zeros(80)
    for j in [*range(80)] * 40:
        curvature = x[:, j] @ x[:, j] / 30
        moved = theta[j] - x[:, j] @ (x @ theta - y) / 30 / curvature
        theta[j] = np.sign(moved) * max(abs(moved) - 0.05 / curvature, 0)
    settings = gdexp.Coordinate(tol=0, max_iter=40), gdexp.LeastSquares(l1=0.05)
    rows = scipy.sparse.csr_array(x) if sparse else x
    result = gdexp.fit(rows, y, *settings, intercept=False, standardize=False)
    assert result.theta == pytest.approx(theta, abs=1e-12)


@pytest.mark.parametrize("rare", [0, 2])
def test_a_sampled_hessian_misses_no_rare_column(rare):
    random = np.random.default_rng(0)
    x = random.standard_normal((40_000, 4))
    y = (x[:, 0] + random.logistic(size=40_000) > 0) * 1.0
    if rare:
        x[:, 3], y[:3] = np.arange(40_000) <= rare, (0, 1, 1)
    theta = gdexp.fit(x, y, gdexp.Analytic(), gdexp.Logistic()).theta
    errors = 1 / (1 + np.exp(-theta[0] - x @ theta[1:])) - y
    assert np.abs([errors.sum(), *errors @ x]).max() < 1e-6


@pytest.mark.parametrize("mixing", [0, 0.999])
def test_the_optimum_of_many_columns_has_no_slope_however_alike_they_are(mixing):
    random = np.random.default_rng(0)
    x = random.standard_normal((900, 500))
    y = (x[:, :9].sum(axis=1) + random.logistic(size=900) > 0) * 1.0
    x = (1 - mixing) * x + mixing * np.repeat(x[:, :20], 25, axis=1)
    objective = gdexp.Logistic(l2=1e-6 if mixing else 0.01)
    theta = gdexp.fit(x, y, gdexp.Analytic(), objective, intercept=False, standardize=False).theta
    slope = (1 / (1 + np.exp(-x @ theta)) - y) @ x / 900 + objective.l2 * theta
    assert np.abs(slope).max() < 1e-10


def test_coordinate_descent_on_a_softmax_takes_the_plain_steps():
    random = np.random.default_rng(0)
    x, y, theta = random.standard_normal((40, 3)), np.arange(40) % 4, np.zeros((4, 3))
    for k, j in [*np.ndindex(4, 3)] * 3:
        errors = scipy.special.softmax(x @ theta.T, axis=1)[:, k] - (y == k)
        theta[k, j] -= x[:, j] @ errors / (x[:, j] @ x[:, j] / 2)
    settings = gdexp.Coordinate(tol=0, max_iter=3), gdexp.Logistic()
    result = gdexp.fit(x, y, *settings, intercept=False, standardize=False)
    assert result.theta == pytest.approx(theta, abs=1e-14)
