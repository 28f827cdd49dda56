"""Choosing among models on held-out rows."""

import re

import mlflow
import numpy as np
import pandas as pd
import pytest

import gdexp
from tests.support import read_csv


def test_models_are_compared_by_their_mean_test_loss(project):
    x = np.linspace(-1, 1, 40)
    y = x**2 + np.random.default_rng(0).normal(0, 0.1, 40)
    pd.DataFrame({"x": x, "y": y}).to_csv(project.root / "a.csv", index=False)
    words = "-m dataset=file dataset.path=a.csv dataset.test_fraction=0.3 dataset.degree=1,2,14"
    said = project.run(
        *words.split(), "optimizer=analytic,batch", "optimizer.max_iter=3", "dataset.seed=0,1,2"
    )
    exact = pd.DataFrame(project.results).query("`optimizer.name` == 'analytic'")
    means = exact.astype({"test_loss": float}).groupby("dataset.degree")["test_loss"].mean()
    models = read_csv(project.folder / "model_choice.csv")
    assert {m["dataset.degree"]: float(m["test_loss"]) for m in models} == pytest.approx(
        dict(means)
    )
    assert float(models[2]["train_loss"]) < float(models[1]["train_loss"]) < 0.01
    (best,) = (row for row in project.results if row["best"] == "true")
    assert best["name"] == "degree=2 analytic dataset.seed=0"
    assert re.search(r"^\* 2 .* chosen$", said.out, re.MULTILINE)
    assert f"predict {best['run_id'][:8]} a.csv" in said.out
    assert "degree=2 predicts best" in project.run("report").text

    assert "stopped short" in project.run(*words.split(), "optimizer.max_iter=3").text


def test_an_mlflow_model_gives_what_predict_gives(project):
    rows = "".join(f"{i},{'北京上海'[i % 2 * 2 :][:2]},{i * 7 % 3}\n" for i in range(30))
    project.write("a.csv", f"x,城市,y\n{rows}")
    project.write("new.csv", "城市,x\n上海,3\n北京,\n广州,1\n")
    project.run("dataset=file", "dataset.path=a.csv", "objective=logistic", "optimizer=analytic")
    run = project.results[0]["run_id"]
    project.run("predict", run, "new.csv", "-o", "out.csv")
    mlflow.set_tracking_uri(project.client().tracking_uri)
    with pytest.warns(UserWarning, match="No prediction for 1 row"):
        found = mlflow.pyfunc.load_model(f"runs:/{run}/model").predict(pd.read_csv("new.csv"))
    pd.testing.assert_frame_equal(found, pd.read_csv("out.csv").iloc[:, 2:])


def test_results_and_sweeps_plot_and_display(project):
    result = gdexp.fit(pd.DataFrame({"<b>": [1, 2, 4]}), [3, 5, 10])
    assert "standardized data" in result._repr_html_()
    assert "<b>" not in result._repr_html_()
    assert result.plot().lines[0].get_ydata()[0] == pytest.approx(result.curve["gap"][0])
    legend = gdexp.plot({"$_a": result}).get_legend()
    legend.figure.canvas.draw()
    assert legend.get_texts()[0].get_text() == "$_a"
    table = gdexp.sweep("optimizer.lr=0.1,0.01,0.001")
    names = [text.get_text() for text in gdexp.plot(table[:2]).get_legend().get_texts()]
    assert names == ["η = 0.1", "η = 0.01", "exact theory"]
