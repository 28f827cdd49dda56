"""The command line, with a real store."""

import json
import math
import os
import re
import shlex
import shutil
import subprocess
from decimal import Decimal

import pytest
import yaml
from rich.cells import cell_len

import gdexp
from gdexp.runner import execute
from gdexp.runner.jobs import Job, in_working_order
from tests.support import (
    CHECKOUT,
    MAIN_SWEEP,
    PUBLIC,
    TABLE_A,
    needs_public_data,
    plan,
    read_csv,
)

FILE = "dataset=file", "dataset.path=a.csv"
SPY = """
import pathlib, sys

def spy(event, details):
    if event in ("socket.connect", "socket.getaddrinfo"):
        pathlib.Path(__file__).with_name("contacted").write_text(repr(details))
        raise OSError

sys.addaudithook(spy)
pathlib.Path(__file__).with_name("spying").touch()
"""


def column(project, name):
    return [row[name] for row in project.results]


def test_the_main_sweep_contacts_nothing_and_reads_back_complete(project, tmp_path_factory):
    """One command serves both, since a first sweep in a new process takes seconds."""
    home = tmp_path_factory.mktemp("home")
    (home / "sitecustomize.py").write_text(SPY)
    # MLflow keeps quiet by itself when it sees CI or pytest, which would hide a fault.
    clean = ["env", "-i", f"HOME={home}", f"PYTHONPATH={home}:{CHECKOUT}"]
    said = project.shell(*MAIN_SWEEP, prefix=clean if os.name == "posix" else [])
    assert (home / "spying").exists() == (os.name == "posix")
    assert not (home / "contacted").exists()
    assert not [*home.rglob("*telemetry*"), *project.root.rglob("*telemetry*")]

    assert max(map(cell_len, said.out.splitlines())) <= 80
    assert "\x1b" not in said.out + said.err
    assert all(line.startswith("Compiling") for line in said.err.splitlines())
    assert "* 0.1 converged" in said.text
    assert "any η below 0.2 is stable" in said.text
    assert [path.name for path in project.root.iterdir()] == ["outputs"]

    client, runs = project.client(), project.runs()
    assert {run.info.run_name for run in runs} == {"lr=0.1", "lr=0.01", "lr=0.001"}
    assert {run.info.run_id for run in runs} == set(column(project, "run_id"))
    for run in runs:
        params, metrics, tags = run.data.params, run.data.metrics, run.data.tags
        assert (run.info.status, tags["gdexp.status"], tags["gdexp.format"]) == (
            "FINISHED",
            "converged",
            "3",
        )
        assert tags["gdexp.sweep"] == project.folder.name
        assert (params["optimizer.name"], params["dataset.name"], params["objective.name"]) == (
            "batch",
            "synthetic",
            "least_squares",
        )
        assert (float(params["optimizer.lr"]), float(params["optimizer.tol"]), params["seed"]) == (
            metrics["lr"],
            1e-8,
            "0",
        )
        assert (metrics["L"], metrics["mu"], metrics["lr_limit"]) == pytest.approx((10, 1, 0.2))
        assert {"epochs", "optimal_loss", "distance", "solve_seconds", "r2", "theta_10"} < set(
            metrics
        )
        assert all(map(math.isfinite, metrics.values()))
        assert run.inputs.dataset_inputs[0].dataset.name == "synthetic"
        for name in ("loss", "gap"):
            history = sorted(
                client.get_metric_history(run.info.run_id, name), key=lambda point: point.step
            )
            assert [point.step for point in history[:3]] == [0, 1, 2]
            assert 90 <= len(history) <= 100
            assert (history[-1].step, history[-1].value) == (
                metrics["iterations"],
                metrics[f"final_{name}"],
            )
        files = project.root / client.download_artifacts(run.info.run_id, "")
        assert (
            json.loads((files / "theta.json").read_text("utf-8"))["theta"][3] == metrics["theta_3"]
        )
        assert (
            yaml.safe_load((files / "config.yaml").read_text("utf-8"))["optimizer"]["lr"]
            == metrics["lr"]
        )
        steps = [int(point["step"]) for point in read_csv(files / "curve.csv")]
        assert min(metrics["iterations"], 450) < len(steps) <= 500
        assert (steps[:6], steps[-1]) == ([*range(6)], metrics["iterations"])


def test_on_diabetes_two_rates_reach_the_cap_and_say_why(project):
    said = project.run(*MAIN_SWEEP, "dataset=diabetes")
    assert column(project, "status") == ["converged", "max_iter", "max_iter"]
    assert said.text.count("Reached the cap of 100,000 iterations") == 1
    assert all("Reached the cap of 100,000" in row["reason"] for row in project.results[1:])
    best = re.search(r"show (\w+)", said.out)[1]
    assert "bmi 5.60296" in project.run("show", best).text


def test_a_diverged_run_is_a_closed_result_and_never_best(project):
    project.run(
        "-m", "optimizer.lr=0.01,0.21,0.001", "hydra.job.chdir=true", "dataset.test_fraction=0.2"
    )
    assert column(project, "status") == ["converged", "diverged", "converged"]
    assert column(project, "best") == ["true", "false", "false"]
    assert [run.info.status for run in project.runs()] == ["FINISHED"] * 3
    assert list(project.root.rglob("*.db")) == [project.root / "outputs" / "mlflow.db"]
    assert 0.99 < float(project.results[0]["test_r2"]) < 1


def test_bad_files_fail_only_their_own_runs(project):
    project.write("a.csv", TABLE_A)
    project.write("bad.csv", TABLE_A.replace("8", "abc"))
    (project.root / "folder").mkdir()
    said = project.run(
        "-m", "dataset=file", "dataset.path=missing.csv,a.csv,bad.csv,folder", status=1
    )
    assert column(project, "status") == ["failed", "converged", "failed", "failed"]
    for cause in ("missing.csv does not exist", "column y, row 4: 'abc'", "is a folder"):
        assert cause in said.err
    assert len(project.runs()) == 1
    said = project.run(*FILE, "dataset.target=price", status=1)
    assert "dataset.target=price is no column of a.csv. Choose from: x, y" in said.err


def test_a_wide_table_still_fits_and_repeats_no_notice(project):
    project.write("房价 (1).csv", TABLE_A.replace("x,y", "面积,[red]价格") + "6,\n")
    keys = (
        "lr=0.012345678,0.1",
        "stop=gradient,loss",
        "schedule=inverse_time,constant",
        "max_iter=123456,5",
    )
    said = project.run(
        "-m", "dataset=file", "dataset.path=房价 (1).csv", *(f"optimizer.{key}" for key in keys)
    )
    assert (
        max(
            cell_len(line)
            for line in said.out.splitlines()
            if not line.startswith(("Predict", "Try"))
        )
        <= 80
    )
    assert said.text.count("Left out 1 row") == said.text.count("Target: [red]价格") == 1
    assert "Left out 1 row" in project.runs()[0].data.tags["gdexp.notices"]


def test_the_summary_has_each_method_at_its_best_rate(project):
    said = project.run(
        "-m",
        "optimizer=batch,sgd",
        "optimizer.lr=0.0001,0.003,0.1",
        "seed=range(3)",
        "optimizer.max_epochs=30",
    )
    sgd, batch = read_csv(project.folder / "summary.csv")  # The best comes first.
    assert (batch["best_lr"], batch["lr_on_edge"], sgd["best_lr"], sgd["lr_on_edge"]) == (
        "0.1",
        "largest",
        "0.003",
        "no",
    )
    costs = sorted(
        float(row["epochs_to_99.99"]) for row in project.results if "sgd lr=0.003" in row["name"]
    )
    assert [float(sgd[f"{which}_epochs_to_99.99"]) for which in ("min", "median", "max")] == costs
    assert (sgd["seeds_reached"], sgd["seeds"]) == ("3", "3")
    assert "The best η is the largest tried for batch." in said.text


def test_a_method_that_does_not_suit_is_skipped_in_a_sweep_and_an_error_alone(project):
    said = project.run("-m", "objective=himmelblau", "optimizer=batch,sgd", "report.write=true")
    assert column(project, "status") == ["converged", "skipped"]
    assert "Skipped in sgd: This objective has no rows" in said.err
    assert (
        "Error: This objective" in project.run("objective=parabola", "optimizer=sgd", status=1).err
    )


def test_resume_carries_out_only_what_is_missing(project):
    project.write("a.csv", TABLE_A)
    project.run("-m", *FILE, "optimizer.lr=0.1,0.2")
    first = column(project, "run_id")
    said = project.run("-m", *FILE, "optimizer.lr=0.1,0.2,0.3")
    assert "Reused 2 of 3 runs" in said.out
    assert column(project, "run_id")[:2] == first
    assert len(project.runs()) == 3

    project.client().delete_run(first[0])
    project.client().set_terminated(first[1], "FAILED")
    project.run("-m", *FILE, "optimizer.lr=0.1,0.2,0.3")
    assert column(project, "reused") == ["false", "false", "true"]

    before = (project.root / "a.csv").stat()
    os.utime(
        project.write("a.csv", TABLE_A.replace("12", "17")),
        ns=(before.st_atime_ns, before.st_mtime_ns),
    )
    project.run(*FILE, "optimizer.lr=0.3")
    assert project.theta() == pytest.approx([-1.2, 3.2])


def test_a_run_is_found_among_many_of_its_problem(project):
    project.run("-m", "objective=parabola", "optimizer.lr=geomspace(0.1,0.4,31)")
    project.run("-m", "objective=parabola", "optimizer.lr=0.1,0.4,0.45")
    assert column(project, "reused") == ["true", "true", "false"]


def test_a_config_gives_the_same_bits_however_it_is_run(project):
    words = (
        "dataset.n_samples=40000",
        "dataset.n_features=40",
        "optimizer.max_epochs=3",
        "tracking.reuse=false",
    )
    project.run("-m", "optimizer=batch,sgd,adam,analytic", *words)
    expected = project.bits()
    project.run("-m", "optimizer=analytic,adam,sgd,batch", *words, "workers=1")
    assert project.bits() == expected
    project.run(
        "-m",
        "optimizer=batch,sgd,adam,analytic",
        *words,
        "hydra/launcher=joblib",
        "hydra.launcher.n_jobs=2",
    )
    assert project.bits() == expected
    command = project.client().get_run(project.results[1]["run_id"]).data.tags["gdexp.command"]
    one_core = (
        {"preexec_fn": lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])}
        if hasattr(os, "sched_setaffinity")
        else {}
    )
    project.shell(*shlex.split(command)[1:], **one_core)
    assert list(project.bits().values()) == [expected["sgd"]]


def test_runs_record_the_commit_and_whether_the_tree_was_dirty(project):
    def git(*words):
        identity = "-c", "user.name=test", "-c", "user.email=test@example.org"
        return subprocess.check_output(["git", *identity, *words], text=True).strip()

    project.write("a.csv", TABLE_A)
    git("init", "-q"), git("add", "."), git("commit", "-qm", "data")
    for dirty in ("false", "true"):
        project.run(*FILE)
        tags = project.runs()[0].data.tags
        assert (tags["mlflow.source.git.commit"], tags["gdexp.git_dirty"]) == (
            git("rev-parse", "HEAD"),
            dirty,
        )
        assert {"numpy", "numba", "mlflow", "python"} < set(json.loads(tags["gdexp.libraries"]))
        project.write("a.csv", TABLE_A + "6,14\n")


def test_sweep_in_python_can_be_called_again_and_again(project):
    first = gdexp.sweep("optimizer.lr=0.1,0.01")
    assert first["optimizer.lr"].tolist() == [0.1, 0.01]
    assert first["status"].tolist() == ["converged"] * 2
    assert gdexp.sweep("optimizer.lr=0.1,0.01")["run_id"].equals(first["run_id"])
    with pytest.raises(gdexp.GdexpError, match="must be a number"):
        gdexp.sweep("optimizer.lr=-1")
    if os.name == "posix":
        shutil.rmtree(project.root / "outputs")
        assert not gdexp.sweep("optimizer.lr=0.1")["reused"].any()
        # The run is in the new file, and not in the deleted one that MLflow had open.
        assert project.sql("select status from runs") == [("FINISHED",)]
        assert gdexp.sweep("optimizer.lr=0.1")["reused"].all()


@needs_public_data
def test_the_published_course_results(project):
    def run(name, *words):
        project.run("dataset=file", f"dataset.path={PUBLIC / 'course' / name}", *words)
        return project.results[0]

    def predicted(row, cells):
        project.write("new.csv", cells)
        return (
            project.run("predict", row["run_id"][:8], "new.csv").out.splitlines()[1].split(",")[2:]
        )

    row = run(
        "ex1data1.txt", "dataset.standardize=false", "optimizer.lr=0.01", "optimizer.max_iter=1500"
    )
    assert project.theta() == pytest.approx([-3.6303, 1.1664], abs=5e-5)
    assert float(read_csv(project.artifact(row, "curve.csv"))[0]["loss"]) == pytest.approx(
        32.07, abs=5e-3
    )
    assert row["status"] == "max_iter"

    row = run("ex1data2.txt", "optimizer=analytic")
    assert project.theta() == pytest.approx([89597.9095, 139.2107, -8738.0191], abs=5e-5)
    assert float(predicted(row, "1650,3\n")[0]) == pytest.approx(293081.46, abs=5e-3)

    row = run("ex2data1.txt", "objective=logistic")
    assert project.theta() == pytest.approx([-25.161, 0.206, 0.201], abs=5e-4)
    assert (float(row["final_loss"]), float(row["accuracy"])) == pytest.approx(
        (0.203, 0.89), abs=5e-4
    )
    label, probability = predicted(row, "45,85\n")
    assert (label, float(probability)) == ("1", pytest.approx(0.776, abs=5e-4))


@needs_public_data
def test_the_nist_sets_get_their_certified_digits(project):
    for name, facts in json.loads((PUBLIC / "nist" / "certified.json").read_text()).items():
        keys = (
            f"path={PUBLIC / 'nist' / name}.csv",
            "target=y",
            f"degree={facts['degree']}",
            f"intercept={facts['intercept']}",
        )
        project.run("dataset=file", "optimizer=analytic", *(f"dataset.{key}" for key in keys))
        pairs = zip(project.theta(), map(Decimal, facts["theta"]), strict=True)
        worst = max(abs(Decimal(found) / certified - 1) for found, certified in pairs)
        assert worst < (1e-7 if name == "Filip" else 1e-13), name


def test_each_dataset_is_prepared_once_whatever_the_order_of_the_keys(project, monkeypatch):
    runs = plan("-m", "objective.l2=0,0.1", "dataset=synthetic,diabetes").runs
    jobs = [Job(run.config, project.root, 100, str(i)) for i, run in enumerate(runs)]
    loaded, load = [], execute.load
    monkeypatch.setattr(execute, "load", lambda *given: loaded.append(given[0]) or load(*given))
    execute.carry_out_chunk(project.root, in_working_order(jobs))
    assert [type(settings).__name__ for settings in loaded] == ["Synthetic", "Diabetes"]
    assert all((project.root / job.key / "artifacts").is_dir() for job in jobs)
