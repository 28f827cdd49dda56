"""Stores as released versions wrote them. Their runs fitted y = 11 + 2x − 10·[城市 = 北京]."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from gdexp.tracking.files import FORMAT
from tests.support import read_csv


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_an_old_store_opens_reports_predicts_and_takes_new_runs(project, version):
    shutil.copytree(Path(__file__).with_name(f"format_{version}"), project.root, dirs_exist_ok=True)
    outputs = project.root / "outputs"
    with closing(sqlite3.connect(outputs / "mlflow.db")) as database:
        database.executescript((outputs / "mlflow.sql").read_text("utf-8"))
    batch, analytic = read_csv(outputs / "sweep" / "results.csv")

    history = project.client().get_metric_history(batch["run_id"], "loss")
    assert len(history) == int(batch["iterations"]) + 1
    assert "batch (converged)" in project.run("report").text
    project.write("new.csv", "x,城市\n10,北京\n")
    predicted = project.run("predict", analytic["run_id"], "new.csv").out.split(",")[-1]
    assert float(predicted) == pytest.approx(21)
    project.run("objective=parabola")
    assert len(project.runs()) == 3
