"""Stores as released versions wrote them. Their runs fitted y = 11 + 2x − 10·[城市 = 北京]."""

import json
import math
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from gdexp.data.datasets import Dataset
from gdexp.errors import GdexpError
from gdexp.store.files import FORMAT, read_json, write_json
from gdexp.store.history import open_sweep, open_sweeps
from gdexp.store.location import Location
from gdexp.store.store import Store
from tests.support import TABLE_A, downgrade, read_csv


def restore(project, version, state="as it was"):
    shutil.copytree(Path(__file__).with_name(f"format_{version}"), project.root, dirs_exist_ok=True)
    outputs = project.root / "outputs"
    with closing(sqlite3.connect(draft := outputs / "draft")) as database:
        database.execute(f"pragma journal_mode = {'wal' if 'WAL' in state else 'off'}")
        database.executescript(
            f"pragma synchronous = off; {(outputs / 'mlflow.sql').read_text('utf-8')}"
        )
        for file in outputs.glob(f"{draft.name}*"):  # As a kill leaves it: the rows are in the log.
            if not file.name.endswith("shm"):
                shutil.copy(file, outputs / file.name.replace("draft", "mlflow.db"))
    if "older" in state:
        downgrade(outputs / "mlflow.db")
    return outputs


@pytest.mark.parametrize("state", ["as it was", "in WAL mode", "under an older MLflow"])
@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_an_old_store_opens_reports_predicts_and_takes_new_runs(project, version, state):
    outputs = restore(project, version, state)
    batch, analytic = read_csv(outputs / "sweep" / "results.csv")

    history = project.client().get_metric_history(batch["run_id"], "loss")
    assert len(history) == int(batch["iterations"]) + 1
    assert "batch (converged)" in project.run("report").text
    project.write("new.csv", "x,城市\n10,北京\n")
    predicted = project.run("predict", analytic["run_id"], "new.csv").out.split(",")[-1]
    assert float(predicted) == pytest.approx(21)
    project.run("objective=parabola")
    assert len(project.runs()) == 3
    assert len(project.client().list_artifacts(batch["run_id"])) == (3 if version == 1 else 4)
    assert project.sql("pragma journal_mode") == [("delete",)]
    assert len(list(outputs.glob("mlflow.backup-*"))) == ("older" in state)


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_the_tables_read_as_the_client_reads_them(project, version):
    outputs = restore(project, version)
    old = [row["run_id"] for row in read_csv(outputs / "sweep" / "results.csv")]
    words = "-m", "objective=parabola", "optimizer.lr=0.1,0.2,0.3,0.4,9", "tracking.reuse=false"
    sweeps = []
    for experiment in ("gdexp", "gdexp", "other"):
        project.run(*words, f"tracking.experiment={experiment}")
        sweeps.append([run.run_id for run in open_sweep(None, None).entries])
    first, second, elsewhere = sweeps
    client = project.client()
    client.delete_run(second[0])
    client.set_terminated(second[1], "KILLED")
    shutil.rmtree(outputs / "artifacts" / second[2])
    for name, value in (("nan", math.nan), ("inf", math.inf), ("final_loss", 7.0)):
        client.log_metric(old[0], name, value, step=1)
    client.set_tag(old[0], "note", "房")

    store = Store(Location(project.root, None))
    store.use_experiment("gdexp")
    assert store.reads_tables
    keys = [client.get_run(run).data.tags["gdexp.key"] for run in old + first]
    answers = []
    for store.reads_tables in (True, False):
        found = store.finished([*keys, "no-such"]), store.by_ids(old + first + second + elsewhere)
        assert [found[0][key].run_id for key in keys] == old + first[:3] + second[3:]
        assert found[1].keys() == {*old, *first, *second[1:]}
        answers.append(json.dumps(found, default=vars, sort_keys=True))  # As text, NaN is NaN.
    assert answers[0] == answers[1]


def test_a_format_1_run_is_ranked_by_the_levels_that_its_curve_holds(project):
    outputs = restore(project, 1)
    run = read_csv(outputs / "sweep" / "results.csv")[0]["run_id"]
    file = outputs / "artifacts" / run / "artifacts" / "curve.csv"
    gaps = [1, 1e-9, 1, 1e-3, 1e-5, 1e-5]  # It passes through the optimum at step 1.
    rows = (f"{step},{step},{gap},{gap}" for step, gap in enumerate(gaps))
    file.write_text("\n".join(["step,epoch,loss,gap", *rows]))
    project.run("export", "-o", "out")
    for folder in (outputs / "sweep", project.root / "out"):
        assert open_sweep(folder, None).comparisons[0].settings[0].held == {1e-2: 3, 1e-4: 4}
    for name in ("theta.json", "sweep.json"):  # Old notices may quote cells, so none is exported.
        exported = [file.read_text("utf-8") for file in project.root.glob(f"out/**/{name}")]
        assert exported
        assert "Target:" not in "".join(exported)


@pytest.mark.parametrize("version", [1, 2])
def test_old_runs_compete_with_new_ones_on_the_same_table(project, version):
    old = restore(project, version) / "sweep"
    project.run("dataset=file", "dataset.path=a.csv", "optimizer=newton", "hydra.run.dir=new")
    (problem,) = open_sweeps([old, project.root / "new"], None).comparisons
    assert {run.flat["optimizer.name"] for run in problem.runs} == {"batch", "analytic", "newton"}

    project.write("a.csv", TABLE_A)
    project.run("dataset=file", "dataset.path=a.csv", "optimizer=newton", "hydra.run.dir=later")
    with pytest.raises(GdexpError, match="met different data"):
        open_sweeps([old, project.root / "later"], None)


@pytest.mark.parametrize(
    ("table", "words", "key"),
    [
        ("ID,x,y\n1,7,3\n2,3,5\n3,9,8\n4,1,9\n", [], "drop_counters"),
        ("x,y\n7,13\n3,5\n9,18\n1,19\n20,55\n", [], "drop_sums"),
        (
            "x,y\n7,0\n3,0\n9,1\n1,1\n5,0\n4,1\n",
            ["objective=logistic", "objective.l2=1", "dataset.test_fraction=0.3"],
            "stratify",
        ),
    ],
)
def test_old_runs_that_fitted_other_rows_or_columns_stay_apart(project, table, words, key):
    project.write("t.csv", table)
    words = "dataset=file", "dataset.path=t.csv", "optimizer=analytic", *words
    project.run(*words, f"dataset.{key}=false", "hydra.run.dir=old")
    project.run(*words, "hydra.run.dir=new")
    manifest = read_json(file := project.root / "old" / "sweep.json")
    for newer in Dataset.newer_keys:
        manifest["runs"][0]["config"]["dataset"].pop(newer, None)
    write_json(file, manifest)
    old, new = open_sweeps([project.root / "old", project.root / "new"], None).comparisons
    assert f"{key}=false" in old.name
    assert f"{key}=true" in new.name
