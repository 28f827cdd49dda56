"""No output replaces an input."""

import os

import pytest

from tests.support import TABLE_A


@pytest.mark.parametrize("name", ["results.csv", "summary.csv", "report.html", "sweep.json"])
@pytest.mark.parametrize("as_data", [True, False])
def test_a_sweeps_folder_may_hold_the_users_files(project, name, as_data):
    own = project.write(name, TABLE_A)
    words = ("dataset=file", f"dataset.path={name}") if as_data else ()
    assert "would replace" in project.run(*words, "hydra.run.dir=.", status=1).err
    assert own.read_text() == TABLE_A


def test_a_sweep_replaces_an_earlier_one_unless_it_reads_it(project):
    for rates in ("0.1,0.05", "0.1,0.05,0.02"):
        project.run("-m", f"optimizer.lr={rates}", "hydra.sweep.dir=.", "report.write=true")
    before = (project.root / "results.csv").read_text("utf-8")
    assert len(before.splitlines()) == 4
    project.run("dataset=file", "dataset.path=results.csv", "hydra.run.dir=.", status=1)
    assert (project.root / "results.csv").read_text("utf-8") == before


def test_no_command_writes_over_what_gdexp_reads(project):
    for name in ("train.csv", "earlier.csv", "new.csv", "mine.py", "conf/a.yaml", "old.out"):
        project.write(name, TABLE_A)
    os.link("train.csv", "alias.csv")
    for name in ("earlier.csv", "train.csv"):
        project.run("dataset=file", f"dataset.path={name}", "dataset.seed=" + str(len(name)))
    row = project.results[0]
    stored = "outputs/mlflow.db", project.artifact(row, "curve.csv"), project.folder / "sweep.json"
    for words in (["predict", row["run_id"], "new.csv"], ["report"]):
        for name in ("train.csv", "alias.csv", "earlier.csv", "mine.py", "conf/a.yaml", *stored):
            before = (project.root / name).read_bytes()
            project.run(*words, "-o", str(name), status=1)
            assert (project.root / name).read_bytes() == before
    project.run("predict", row["run_id"], "new.csv", "-o", "old.out")
    assert (project.root / "old.out").read_text().startswith("x,y,prediction")
