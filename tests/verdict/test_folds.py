"""Cross-validation against scikit-learn, and the choice of the simplest model that is as good."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import huber
from scipy.stats import median_abs_deviation, sem
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import (
    Lasso,
    LinearRegression,
    LogisticRegression,
    PoissonRegressor,
    Ridge,
)
from sklearn.metrics import log_loss
from sklearn.model_selection import PredefinedSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import gdexp
from gdexp.data import folds as folds_module
from gdexp.data import prepare
from gdexp.data.datasets import Dataset
from gdexp.data.split import fold_numbers, held_out
from gdexp.errors import GdexpError
from gdexp.ranking.choice import choices
from gdexp.ranking.comparison import comparisons
from gdexp.ranking.record import Run
from gdexp.runner.execute import ProblemCache
from gdexp.runner.jobs import Job
from gdexp.store.files import read_json, read_result, write_json
from gdexp.views.summary import models
from tests.commands.test_plugins import Squares
from tests.objectives.users_losses import Squared
from tests.support import drawn, plan, read_csv, regression, with_ones

X, Y = regression(0, rows=60)  # Each of five folds leaves 48 rows to fit.
CLASSES = np.digitize(Y + np.random.default_rng(1).normal(0, 1, 60), np.quantile(Y, [0.2, 0.5]))
COUNTS = np.random.default_rng(2).poisson(np.exp((Y - Y.mean()) / Y.std()))
EXACT, SQUARES = gdexp.Analytic(), "neg_mean_squared_error"
SOLVED = {"solver": "newton-cholesky", "tol": 1e-12}


def splits(y, classifies=False):
    return PredefinedSplit(fold_numbers(y, Dataset(folds=5), classifies)[0])


def fold_losses(result):
    return np.array([result.metrics[f"cv_loss_{k}"] for k in range(1, 6)])


def scaled(model):
    return make_pipeline(StandardScaler(), model)


PEERS = {
    "ridge": (X, Y, gdexp.LeastSquares(l2=0.3), scaled(Ridge(0.3 * 48)), SQUARES),
    "sparse": (csr_array(X), Y, gdexp.LeastSquares(l2=0.3), scaled(Ridge(0.3 * 48)), SQUARES),
    "lasso": (
        *(X, Y, gdexp.LeastSquares(l1=0.2)),
        TransformedTargetRegressor(scaled(Lasso(0.2, tol=1e-12)), transformer=StandardScaler()),
        SQUARES,
    ),
    "poisson": (
        *(X, COUNTS, gdexp.Poisson(l2=0.1), scaled(PoissonRegressor(alpha=0.1, **SOLVED))),
        "neg_mean_poisson_deviance",
    ),
    "row loss": (X, Y, Squared(), LinearRegression(), SQUARES),
    "whole loss": (X, Y, Squares(), LinearRegression(), SQUARES),
}


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=() if n == "ridge" else pytest.mark.slow) for n in PEERS]
)
def test_each_folds_loss_is_that_of_a_scikit_learn_pipeline(name):
    x, y, objective, peer, scoring = PEERS[name]
    method = gdexp.Newton() if isinstance(objective, Squares) else EXACT
    result = gdexp.fit(x, y, method, objective, folds=5)
    expected = -cross_val_score(peer, X, y, cv=splits(y), scoring=scoring) / 2
    assert fold_losses(result) == pytest.approx(expected)
    assert result.metrics["cv_loss"] == pytest.approx(expected.mean())
    assert result.metrics["cv_loss_se"] == pytest.approx(sem(expected))
    if name != "whole loss":
        squares = -cross_val_score(peer, X, y, cv=splits(y), scoring=SQUARES)
        assert result.metrics["cv_rmse"] == pytest.approx(np.sqrt(squares.mean()))
    assert np.array_equal(result.theta, gdexp.fit(x, y, method, objective).theta)


@pytest.mark.parametrize("y", [CLASSES, 1 * (CLASSES > 1)])
def test_a_classifier_has_the_loss_and_accuracy_of_a_pipeline(y):
    result = gdexp.fit(X, y, EXACT, gdexp.Logistic(l2=0.1), folds=5)
    peer, cv = scaled(LogisticRegression(C=1 / (0.1 * 48), **SOLVED)), splits(y, True)
    losses = -cross_val_score(peer, X, y, cv=cv, scoring="neg_log_loss")
    assert fold_losses(result) == pytest.approx(losses)
    assert result.metrics["cv_accuracy"] == pytest.approx(cross_val_score(peer, X, y, cv=cv).mean())


def test_a_fold_learns_its_own_class_weights_and_is_scored_with_those_of_all_rows():
    y, given_weights = 1 * (CLASSES > 0), np.random.default_rng(3).integers(1, 5, 60)
    keys = {"folds": 5, "class_weight": "balanced", "sample_weight": given_weights}
    result = gdexp.fit(X, y, EXACT, gdexp.Logistic(l2=0.1), **keys)

    def balanced(rows):
        return given_weights[rows] / np.bincount(y[rows], given_weights[rows])[y[rows]]

    expected, of_all = [], balanced(slice(None))
    for train, test in splits(y, True).split():
        weights = balanced(train)
        scaler = StandardScaler().fit(X[train], sample_weight=weights)
        peer = LogisticRegression(C=1 / (0.1 * weights.sum()), **SOLVED)
        peer.fit(scaler.transform(X[train]), y[train], weights)
        chances = peer.predict_proba(scaler.transform(X[test]))
        expected.append(log_loss(y[test], chances, sample_weight=of_all[test]))
    assert fold_losses(result) == pytest.approx(expected)


@pytest.mark.slow
def test_a_fold_learns_its_own_delta_and_is_scored_with_that_of_all_rows():
    y, x, expected = Y + 3 * np.random.default_rng(4).standard_cauchy(60), with_ones(X), []

    def loss(theta, rows, delta):
        return huber(delta, x[rows] @ theta - y[rows]).mean()

    for train, test in splits(y).split():
        found = minimize(loss, np.zeros(4), (train, median_abs_deviation(y[train])), tol=1e-12)
        expected.append(loss(found.x, test, median_abs_deviation(y)))
    result = gdexp.fit(X, y, EXACT, gdexp.Huber(), folds=5)
    assert fold_losses(result) == pytest.approx(expected, rel=1e-5)


def test_test_rows_take_no_part_in_the_folds():
    kept = ~held_out(Y, Dataset(test_fraction=0.25), False)
    both = gdexp.fit(X, Y, EXACT, folds=5, test_fraction=0.25)
    assert both.metrics["cv_loss"] == gdexp.fit(X[kept], Y[kept], EXACT, folds=5).metrics["cv_loss"]


def test_leaving_one_out_gives_the_closed_form_and_records_no_rows_loss():
    x, y = with_ones(X[:12]), Y[:12]
    hat = x @ np.linalg.pinv(x)
    residuals = (y - hat @ y) / (1 - hat.diagonal())
    metrics = gdexp.fit(X[:12], y, EXACT, folds=12).metrics
    assert metrics["cv_rmse"] == pytest.approx(np.sqrt(np.mean(residuals**2)))
    assert "cv_loss_1" not in metrics


def test_a_category_that_a_fold_has_not_seen_adds_nothing_to_its_prediction():
    kind = np.where(np.arange(60) == 7, "z", np.where(np.arange(60) % 2, "a", "b"))
    table = pd.DataFrame({"x": X[:, 0], "kind": kind})
    x = pd.get_dummies(table, drop_first=True, dtype=float)
    expected = -cross_val_score(LinearRegression(), x, Y, cv=splits(Y), scoring=SQUARES) / 2
    assert fold_losses(gdexp.fit(table, Y, EXACT, folds=5)) == pytest.approx(expected)


@given(st.lists(st.integers(1, 12), min_size=1, max_size=5), st.integers(2, 7), st.integers(0, 9))
def test_every_class_is_dealt_evenly_and_keeps_a_training_row(sizes, folds, seed):
    y = np.random.default_rng(seed).permutation(np.repeat(range(len(sizes) + 1), [7, *sizes]))
    numbers, notices = fold_numbers(y * 1.0, Dataset(folds=folds, seed=seed), True)
    counts = np.array([np.bincount(y[numbers == k], minlength=y.max() + 1) for k in range(folds)])
    assert np.ptp(counts, axis=0).max() <= 1
    assert np.ptp(counts.sum(axis=1)) <= 1
    assert (counts < [7, *sizes]).all()
    assert list(counts.sum(axis=0)) == [7, *(size * (size > 1) for size in sizes)]
    assert bool(notices) == (min(sizes) < folds)


@pytest.mark.parametrize(
    ("folds", "message"), [(61, "only 60 can be held out"), (1, "from 2 to"), (2.5, "whole")]
)
def test_impossible_folds_are_refused(folds, message):
    with pytest.raises(GdexpError, match=message):
        gdexp.fit(X, Y, folds=folds)


def test_a_fold_that_goes_wrong_is_reported_though_the_whole_fit_converges():
    x, y = np.arange(10.0), [0, 0, 0, 0, 1, 0, 1, 1, 1, 1]  # Without row 4 or 5, they separate.
    with pytest.warns(UserWarning, match="a fit failed.*separated"):
        exact = gdexp.fit(x, y, EXACT, gdexp.Logistic(), folds=5)
    with pytest.warns(UserWarning, match="a fit has no optimum"):
        stepped = gdexp.fit(x, y, gdexp.Batch(), gdexp.Logistic(), folds=5)
    assert exact.status == stepped.status == "converged"
    assert "cv_loss" not in exact.metrics
    assert stepped.metrics["doubtful_folds"] in (1, 2)

    x = np.r_[np.ones(9), 0]  # The mean square is 0.9, and 1 without the last row.
    raw = {"standardize": False, "intercept": False, "folds": 5}
    with pytest.warns(UserWarning, match="a fit diverged"):
        result = gdexp.fit(x, y, gdexp.Batch(lr=2.1), **raw)
    assert result.status == "converged"
    assert "cv_loss" not in result.metrics


def hat_trace(x, ridge):
    z = StandardScaler().fit_transform(x)
    return np.trace(Ridge(ridge * len(x)).fit(z, np.eye(len(x))).predict(z))


@pytest.mark.parametrize(
    "keys", [{}, {"l2": 0.5}, {"l1": 0.3}, {"l1": 0.2, "l2": 0.5}, {"lower": 0.1, "l2": 0.5}]
)
@pytest.mark.parametrize("shape", [(60, 4), pytest.param((12, 1001), marks=pytest.mark.slow)])
def test_effective_parameters_are_the_trace_of_the_free_columns_hat_matrix(keys, shape):
    x, y = regression(5, *shape)
    result = gdexp.fit(x, y, EXACT, gdexp.LeastSquares(**keys), test_fraction=0.1)
    slopes, rows = result.theta[1:], ~held_out(y, Dataset(test_fraction=0.1), False)
    free = ~np.isclose(slopes, keys.get("lower", 0), atol=1e-12)
    assert free.all() == (keys.keys() <= {"l2"})
    expected = hat_trace(x[rows][:, free], keys.get("l2", 1e-9))
    assert result.metrics["effective_parameters"] == pytest.approx(expected)


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(150, 900), (2000, 600)])
def test_a_wide_sparse_tables_effective_parameters_are_near_the_trace(shape):
    random = np.random.default_rng(6)
    x = random.standard_normal(shape) * (random.random(shape) < 0.03)
    keys = {"objective": gdexp.LeastSquares(l2=2.0), "folds": 2}
    found = gdexp.fit(csr_array(x), random.standard_normal(len(x)), EXACT, **keys)
    assert 1 <= found.metrics["effective_parameters"] / hat_trace(x, 2.0) < 1.1


def test_parameters_that_change_no_prediction_do_not_count():
    twice = gdexp.fit(np.c_[X, 2 * X], Y, EXACT, folds=2)
    assert twice.metrics["effective_parameters"] == pytest.approx(4)
    softmax = gdexp.fit(X[:, :1], CLASSES, EXACT, gdexp.Logistic(), folds=2)
    assert softmax.metrics["effective_parameters"] == pytest.approx(2 * 2)


def choice_among(losses, sizes, size_metric="effective_parameters", folds=True, **more):
    """Made-up runs, with the losses of each degree on its folds or on its test splits."""
    runs = []
    for degree, (own, size) in enumerate(zip(losses, sizes, strict=True), 1):
        metrics = {"final_loss": 1, size_metric: size, "train_loss": 1 / degree, "n_samples": 8}
        held = (
            [({"folds": len(own)}, {"cv_loss": np.mean(own), "cv_loss_se": sem(own)})]
            if folds
            else [
                ({"test_fraction": 0.25, "seed": seed}, {"test_loss": loss, "test_n_samples": 2})
                for seed, loss in enumerate(own)
            ]
        )
        for keys, scores in held:
            config = {"seed": 0, "dataset": {"name": "a", "degree": degree, **keys}}
            config["optimizer"] = {"name": "analytic", "_target_": "gdexp.Analytic"}
            scores |= {name: values[degree - 1] for name, values in more.items()}
            runs.append(
                Run(config, "", metrics=metrics | scores, tags={"gdexp.status": "converged"})
            )
    varied = ["dataset.degree", "dataset.seed"]
    return choices(comparisons(runs, varied, None), varied)[0]


@pytest.mark.parametrize("folds", [True, False])
def test_the_choice_is_the_simplest_within_one_standard_error(folds):
    best = np.array([7.0, 11, 11, 11])  # Their mean is 10, with a standard error of 1.

    def chosen(leads, sizes, **more):
        losses = [best + lead for lead in leads]
        return choice_among(losses, sizes, folds=folds, **more).winner.name

    assert chosen([1.01, 0.014, 0], [2, 3, 4]) == "degree=2"
    assert chosen([0.99, 0.014, 0], [2, 3, 4]) == "degree=1"
    assert chosen([0, 0.5, 0.9], [4, 3.5, 3.9]) == "degree=2"
    # Older runs have only a count, and of equal ones the looser fit is the simpler.
    assert chosen([2, 0.5, 0], [3, 3, 3], size_metric="n_parameters") == "degree=2"


def test_rounding_does_not_choose_among_perfect_fits():
    choice = choice_among([[3e-30] * 2, [1e-31] * 2], [2, 3], constant_loss=[1, 1])
    assert choice.winner.name == "degree=1"


def test_more_splits_of_the_same_rows_do_not_shrink_the_standard_error_away():
    best = np.tile([7.0, 11, 11, 11], 25)
    assert choice_among([best + 0.5, best], [2, 3], folds=False).winner.name == "degree=1"


def test_a_verdict_names_the_models_whose_folds_are_in_doubt():
    losses = [[np.nan, 1], [2, 2], [3, 3]]
    choice = choice_among(losses, [1, 2, 3], doubtful_folds=[1, 1, 0])
    said = " ".join(models.verdict(choice))
    assert "Some fits of degree=2 stopped short" in said
    assert "Not ranked, since a fit diverged or is missing: degree=1." in said
    assert [c.status for c in choice.candidates] == ["fold failed", "fold short", "converged"]


def test_a_sweep_prepares_each_fold_once_and_gives_the_same_without_the_room(tmp_path, monkeypatch):
    runs = plan(
        "-m", "dataset.folds=3", "dataset=synthetic", "objective.l2=0,1", "optimizer=analytic"
    ).runs
    jobs = [Job(run.config, tmp_path, 100, str(key)) for key, run in enumerate(runs)]
    made, design, found = [], prepare.Design, []
    monkeypatch.setattr(prepare, "Design", lambda *a, **k: made.append(1) or design(*a, **k))
    for room, designs in ((2**30, 1 + 3), (0, 1 + 3 * 2)):
        monkeypatch.setattr(folds_module, "_MOST_KEPT_BYTES", room)
        made.clear()
        (pending := tmp_path / str(room)).mkdir()
        ProblemCache().carry_out(pending, 1, jobs)
        assert len(made) == designs
        found.append([read_result(pending / job.key)[0]["metrics"]["cv_loss"] for job in jobs])
    assert found[0] == found[1]


def test_a_sweep_chooses_refits_and_shows_the_same_model_everywhere(project):
    random = np.random.default_rng(10)
    x = random.uniform(-1, 1, (40, 1))
    y = x[:, 0] ** 2 + 0.1 * x[:, 0] ** 3 + random.normal(0, 0.1, 40)
    pd.DataFrame({"x": x[:, 0], "房价 ($)": y}).to_csv(project.root / "a.csv", index=False)
    peers = [make_pipeline(PolynomialFeatures(d), LinearRegression()) for d in (1, 2, 3)]
    line, square, cube = (
        -cross_val_score(peer, x, y, cv=splits(y), scoring=SQUARES) / 2 for peer in peers
    )
    limit = cube.mean() + sem(cube)
    assert cube.mean() < square.mean() < limit < line.mean()

    words = "-m dataset=file dataset.path=a.csv optimizer=analytic dataset.folds=5"
    said = project.run(*words.split(), "dataset.degree=3,2,1")
    (best,) = (row for row in project.results if row["best"] == "true")
    assert re.search(r"^\* 2 .* chosen$", said.out, re.MULTILINE)
    assert f"predict {best['run_id'][:8]} a.csv" in said.out
    assert f"RMSE of 房价 ($) is {np.sqrt(2 * square.mean()):.4g} over 5 folds" in said.text
    assert project.theta(best) == pytest.approx(np.polyfit(x[:, 0], y, 2)[::-1])
    rows = read_csv(project.folder / "model_choice.csv")
    assert [(row["best"], row["within_one_se"]) for row in rows] == [
        *(("false", "true"), ("true", "true"), ("false", "false"))
    ]
    assert float(rows[0]["standard_error"]) == pytest.approx(sem(cube))

    project.run("report")
    page = (project.folder / "report.html").read_text("utf-8")
    band, *_, threshold, star = drawn(page, "Training and validation loss against degree")
    assert band["y"][2:4] == pytest.approx([limit, cube.mean() - sem(cube)])
    assert threshold["y"] + star["y"] == pytest.approx([limit, limit, square.mean()])

    alone = project.run(*words.split()[1:], "dataset.degree=2").text
    assert "Reused 1 of 1" in alone
    assert f"Over 5 folds, the RMSE of 房价 ($) is {np.sqrt(2 * square.mean()):.4g}" in alone


@pytest.mark.slow
def test_an_export_marks_the_choice_and_reproduces_its_folds(project):
    words = "-m dataset=diabetes optimizer=analytic dataset.folds=5 objective.l2=0,0.1,100"
    project.run(*words.split())
    project.run("export", "-o", "paper")
    lines = (project.root / "paper" / "summary.tex").read_text("utf-8").splitlines()
    (chosen,) = (line for line in lines if "chosen" in line)
    assert chosen.startswith("0.1 &")
    assert r"$\pm$" in chosen
    assert (project.root / "paper" / "loss_l2.pdf").is_file()
    assert "3 runs identical" in project.run("reproduce", "paper").text
    manifest = read_json(file := project.root / "paper" / "sweep.json")
    manifest["runs"][0]["metrics"]["cv_loss"] *= 1.001
    write_json(file, manifest)
    assert "The validation loss was" in project.run("reproduce", "paper", status=1).text
