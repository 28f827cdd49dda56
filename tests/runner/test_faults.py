"""Faults caused for real: signals, races, and file systems that refuse."""

import signal
import sqlite3
import time
from contextlib import closing, suppress

import numpy as np
import pandas as pd
import psutil
import pytest

from tests.support import MAIN_SWEEP, cases, is_gone, mounted, posix_only, wait_until

pytestmark = posix_only
MANY = "-m", "objective=parabola", "optimizer.lr=geomspace(0.01,0.4,80)"


def stored(project, status):
    """A glance that is quick enough to time a signal by."""
    database = project.root / "outputs" / "mlflow.db"
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect(f"file:{database}?mode=ro", uri=True, timeout=0)) as db,
    ):
        return db.execute("select count(*) from runs where status = ?", [status]).fetchone()[0]
    return 0


def interruptible():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # A test runner in the background ignores it.


@pytest.mark.parametrize("launcher", ["basic", pytest.param("joblib", marks=pytest.mark.slow)])
def test_ctrl_c_stops_a_compiled_loop_and_keeps_what_finished(project, launcher):
    project.create_store()
    words = "-m", "optimizer.tol=0", f"hydra/launcher={launcher}"
    process = project.start(*words, "optimizer.max_iter=10,1e14", preexec_fn=interruptible)
    # The brief run is recorded while the endless one goes on.
    wait_until(lambda: stored(project, "FINISHED") == 1)
    time.sleep(0.3)
    family = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal.SIGINT)
    _, err = process.communicate(timeout=2)
    assert process.returncode == 130
    assert "Repeat the command" in err
    assert "Traceback" not in err
    wait_until(lambda: all(map(is_gone, family)), 5)
    assert [row["status"] for row in project.results] == ["max_iter", "pending"]
    assert "Reused 1 of 2" in project.run(*words, "optimizer.max_iter=10,20").out


def adding(project):
    """Whether a batch is on its way into the store."""
    return any(project.root.glob("outputs/.mlflow.db.adding-*"))


@pytest.mark.slow  # The next test kills a command at one stage.
def test_after_kills_at_every_stage_one_whole_run_stands_for_each_config(project):
    moments = [
        lambda: (project.root / "outputs" / ".store.lock").exists(),  # creating the store
        lambda: (project.root / "outputs" / "mlflow.db").exists(),
        lambda: adding(project) or stored(project, "FINISHED"),
        lambda: stored(project, "FINISHED"),
    ]
    for moment in moments:
        process = project.start(*MANY)
        wait_until(moment)
        family = psutil.Process(process.pid).children(recursive=True)
        process.kill()
        process.communicate()
        wait_until(lambda family=family: all(map(is_gone, family)), 5)
    project.run(*MANY)
    assert not list(project.root.glob("outputs/mlflow.db-*"))
    runs = project.runs()
    assert [run.info.status for run in runs] == ["FINISHED"] * 80
    assert len({run.data.params["optimizer.lr"] for run in runs}) == 80
    assert all("loss" in run.data.metrics for run in runs)
    files = project.root.glob("outputs/artifacts/*")
    assert {folder.name for folder in files} == {run.info.run_id for run in runs}


def test_a_kill_before_the_commit_leaves_neither_rows_nor_files(project):
    project.run("objective=parabola")
    with closing(sqlite3.connect(project.root / "outputs" / "mlflow.db")) as reader:
        reader.execute("begin")
        reader.execute("select * from runs").fetchall()  # A reader holds every commit up.
        process = project.start(*MANY)
        wait_until(lambda: (project.root / "outputs" / "mlflow.db-journal").exists())
        process.kill()
        process.communicate()
    assert len(project.runs()) == 1 < len(list(project.root.glob("outputs/artifacts/*")))
    project.run("objective=rosenbrock")
    assert len(project.runs()) == 2 == len(list(project.root.glob("outputs/artifacts/*")))


@pytest.mark.parametrize(
    "library",
    cases(
        ["pydantic_core", "_multiarray_umath", "_sqlite3"],
        quick=lambda name: name == "pydantic_core",
    ),
)
def test_ctrl_c_while_libraries_load_is_no_traceback(project, library):
    process = project.start(preexec_fn=interruptible)
    wait_until(lambda: any(library in m.path for m in psutil.Process(process.pid).memory_maps()))
    process.send_signal(signal.SIGINT)
    _, err = process.communicate(timeout=20)
    assert (process.returncode, "Traceback" in err) == (130, False), err


def test_a_design_above_the_address_space_gets_a_message(project):
    project.create_store()
    words = "dataset.n_samples=5000000", "dataset.n_features=50"
    said = project.shell(
        *words, status=1, prefix=["sh", "-c", 'ulimit -v 5000000; exec "$@"', "sh"]
    )
    assert "this process may use" in said.err


def test_a_killed_command_leaves_no_worker_in_a_long_loop(project):
    project.create_store()
    process = project.start("-m", "optimizer.tol=0", "optimizer.max_iter=10,1e14")
    wait_until(lambda: stored(project, "FINISHED") == 1)
    family = psutil.Process(process.pid).children(recursive=True)
    assert family
    process.kill()
    process.communicate()
    wait_until(lambda: all(map(is_gone, family)), 5)


@pytest.mark.slow  # The next test runs two commands together.
def test_four_commands_start_together_on_a_new_store(project):
    processes = [
        project.start(*MAIN_SWEEP, f"optimizer.tol=1e-{digits}") for digits in (7, 8, 9, 10)
    ]
    outputs = [process.communicate(timeout=200) for process in processes]
    assert [process.returncode for process in processes] == [0] * 4, outputs
    assert sorted(e.name for e in project.client().search_experiments()) == ["Default", "gdexp"]
    assert [run.info.status for run in project.runs()] == ["FINISHED"] * 12


def test_large_sweeps_can_share_a_store(project):
    project.create_store()
    processes = [project.start(*MANY, f"optimizer.tol=1e-{digits}") for digits in (2, 3)]
    outputs = [process.communicate(timeout=200) for process in processes]
    assert [process.returncode for process in processes] == [0] * 2, outputs
    assert [run.info.status for run in project.runs()] == ["FINISHED"] * 160


def test_a_deleted_experiment_is_named(project):
    project.run()
    project.client().delete_experiment(project.runs()[0].info.experiment_id)
    assert "experiment gdexp was deleted" in project.run(status=1).err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("ro", "folder that you can write to"),
        pytest.param("size=200k", "Free some", marks=pytest.mark.slow),
        ("size=1500k", "Free some"),
    ],
)
def test_a_full_or_read_only_disk_gets_a_clear_message(project, options, message):
    said = project.shell(
        *MANY, status=1, prefix=mounted(project.root, f"-t tmpfs -o {options} none")
    )
    assert message in said.err
    assert "Traceback" not in said.err
    assert len(said.err.splitlines()) < 5


@pytest.mark.slow
@pytest.mark.parametrize("method", [["optimizer=momentum"], ["optimizer=sgd", "seed=3"]])
def test_runs_that_share_a_large_table_stop_resume_and_keep_their_bits(project, method):
    random = np.random.default_rng(0)
    x = random.standard_normal((45_000, 50))
    table = pd.DataFrame(x).add_prefix("x").assign(y=x[:, 0] + random.logistic(size=len(x)) > 0)
    table.to_parquet(project.root / "large.parquet")
    project.create_store()
    words = ["-m", "dataset=file", "dataset.path=large.parquet", "objective=logistic", *method]
    words += ["objective.l2=0.01", "optimizer.tol=0", "optimizer.lr=0.001,0.01,1e9"]

    process = project.start(*words, "optimizer.max_epochs=2,1e9", preexec_fn=interruptible)
    # The brief runs and the diverging one are recorded while two endless ones go on.
    wait_until(lambda: stored(project, "FINISHED") == 4, 120)
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=2)
    assert process.returncode == 130
    assert [row["status"] for row in project.results].count("pending") == 2

    def answers():
        names = "status", "iterations", "final_loss", "theta_0", "theta_15"
        return [[row[name] for name in names] for row in project.results]

    assert "Reused 3 of 6" in project.run(*words, "optimizer.max_epochs=2,3").out
    together = answers()
    project.run(*words, "optimizer.max_epochs=2,3", "workers=1", "tracking.reuse=false")
    assert answers() == together
