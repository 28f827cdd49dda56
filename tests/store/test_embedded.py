"""The SQLite store: its rows, its migrations, and projects that move."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from importlib.resources import files
from pathlib import Path
from threading import Event, Thread

import pytest
import sqlalchemy
from alembic.script import ScriptDirectory

from gdexp.errors import GdexpError
from gdexp.runner.execute import carry_out_chunk
from gdexp.runner.jobs import Job
from gdexp.store import embedded, schema, store
from gdexp.store.files import read_result
from gdexp.store.location import Location, sqlite_uri
from gdexp.store.new_run import NewRun
from tests.support import CHECKOUT, TABLE_A, downgrade, mounted, plan, posix_only

WORDS = "-m", "dataset=file", "dataset.path=a.csv", "optimizer=batch,sgd,analytic"


def contents(database):
    """Every row of every table, with ids, times and the store's folder made alike."""
    with closing(sqlite3.connect(database)) as db:
        names = dict(db.execute("select run_uuid, name from runs"))
        names |= dict(db.execute("select dataset_uuid, digest from datasets"))
        links = db.execute("select input_uuid, destination_id from inputs")
        names |= {link: f"input of {names[run]}" for link, run in links}
        names[database.parent.as_uri()] = "here"

        def plain(column, value):
            if "time" in column:
                return value is not None
            for old, new in names.items():
                value = value.replace(old, new) if isinstance(value, str) else value
            return value

        found = {}
        for (table,) in db.execute(
            "select name from sqlite_master where type = 'table'"
        ).fetchall():
            rows = db.execute(f"select * from {table}")
            columns = [column for column, *_ in rows.description]
            found[table] = sorted(repr(list(map(plain, columns, row))) for row in rows)
    return found


def test_a_batch_leaves_the_rows_and_files_that_the_client_does(project):
    words = "-m", "objective=least_squares,parabola", "optimizer=batch,adam", "optimizer.lr=0.1,9"
    jobs = [Job(run.config, project.root, 50, str(i)) for i, run in enumerate(plan(*words).runs)]
    carry_out_chunk(project.root, jobs)
    tags = {"note": "房" * 9000}
    runs = [
        NewRun.of(f"'第{job.key}", job.config, tags, *read_result(project.root / job.key))
        for job in jobs
    ]
    found = []
    for way in ("batch", "client"):
        target = store.Store(Location(project.root / way, None), create=True)
        target.use_experiment("one", create=True)
        assert target.takes_batches
        target.takes_batches = way == "batch"
        stored = [*target.record(runs[:3]), *target.record(runs[3:])]
        files = [sorted(snapshot(target.artifacts(s.run_id)).values()) for s in stored]
        found.append((contents(target.location.database), files))
    assert found[0] == found[1]
    assert [len(found[0][0][table]) for table in ("runs", "inputs", "datasets")] == [8, 4, 1]


def test_tables_with_other_columns_are_written_by_the_client(project):
    project.run("objective=parabola")
    project.sql("alter table metrics add column extra")
    target = store.Store(Location(project.root, None))
    target.use_experiment("gdexp")
    assert not target.takes_batches
    project.run("objective=rosenbrock")
    assert [run.data.metrics["iterations"] > 0 for run in project.runs()] == [True, True]


def test_each_target_of_one_file_is_a_dataset_of_its_own(project):
    project.write("a.csv", "a,b,c\n1,2,5\n2,3,4\n3,7,9\n4,1,1\n")
    project.run(*WORDS[:3], "dataset.target=b,c")
    for run in project.runs():
        profile = json.loads(run.inputs.dataset_inputs[0].dataset.profile)
        assert profile["target"] == run.data.params["dataset.target"]


def test_resuming_stays_below_sqlites_limit_on_values(project, monkeypatch):
    words = "-m", "objective=parabola", "optimizer.lr=geomspace(0.1,0.4,70)"
    project.run(*words)
    project.sql("alter table metrics add column extra")  # Now only the client can read the store.

    def limit(connection, _):
        connection.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 32_766 // 500)

    monkeypatch.setattr(store, "_PAGE", store._PAGE // 500)
    sqlalchemy.event.listen(sqlalchemy.Engine, "connect", limit)
    try:
        assert "Reused 70 of 70" in project.run(*words).out
    finally:
        sqlalchemy.event.remove(sqlalchemy.Engine, "connect", limit)


def test_another_programs_database_is_never_changed(project):
    from mlflow import MlflowClient

    MlflowClient(uri := sqlite_uri(team := project.root / "team.db"))
    project.run("objective=parabola", f"tracking.uri={uri}")  # Using it does not make it gdexp's.
    downgrade(team)
    project.sql("create table prices (x)", file="shop.db")
    project.write("a.csv", TABLE_A)
    causes = {
        "team.db": "mlflow db upgrade",
        "shop.db": "no MLflow store",
        "a.csv": "not a database",
    }
    for name, cause in causes.items():
        before = (project.root / name).read_bytes()
        for words in (["predict", "0" * 20, "a.csv"], []):
            assert cause in project.run(*words, f"tracking.uri=sqlite:///{name}", status=1).err
        assert (project.root / name).read_bytes() == before


def test_gdexps_own_store_is_backed_up_and_migrated(project):
    words = "objective=parabola", "tracking.uri=sqlite:///mine.db"
    project.run(*words)
    downgrade(project.root / "mine.db")
    old = contents(project.root / "mine.db")
    said = project.run(*words)
    (backup,) = project.root.glob("mine.backup-*.db")
    assert "Reused 1 of 1" in said.out
    assert f"Its backup is {backup}" in said.err
    assert contents(backup) == old != contents(project.root / "mine.db")

    project.sql("update alembic_version set version_num = 'future'", file="mine.db")
    assert "newer than the installed MLflow" in project.run(*words, status=1).err


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_a_write_during_a_migration_waits_and_is_kept(project, monkeypatch, journal):
    project.run("objective=parabola")
    downgrade(database := project.root / "outputs/mlflow.db")
    schema.close_connections(database)
    project.sql(f"pragma journal_mode = {journal}")
    code = "import sqlite3; db = sqlite3.connect('outputs/mlflow.db', timeout=60)"
    code += "; print(flush=True)\n"
    code += "db.execute(\"insert into tags select 'late', '', run_uuid from runs\"); db.commit()"
    writers, upgrade = [], schema.upgrade

    def upgrade_beside_a_writer(draft):
        writers.append(subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE))
        writers[0].stdout.readline()
        with suppress(subprocess.TimeoutExpired):
            writers[0].wait(0.3)
        upgrade(draft)

    monkeypatch.setattr(schema, "upgrade", upgrade_beside_a_writer)
    assert "Migrated" in project.run("objective=parabola").err
    writers[0].communicate(timeout=60)
    assert project.sql("select count(*) from tags where key = 'late'") == [(1,)]


def test_a_command_waits_for_a_migration_longer_than_sqlite_would(project, monkeypatch):
    project.run("objective=parabola")
    monkeypatch.setattr(embedded, "_BUSY_SECONDS", 0.01)
    location, locked = Location(project.root, None), Event()

    def migrate():
        with location.lock(), embedded.opened(location.database) as db:
            db.execute("begin exclusive")
            locked.set()
            time.sleep(1)

    Thread(target=migrate).start()
    locked.wait()
    project.run("objective=rosenbrock")
    assert len(project.runs()) == 2


def test_a_database_server_takes_a_chinese_folder_and_names_one_that_is_too_long(project):
    """Only a server enforces the columns' widths. gdexp takes this driver's URI for one."""
    uri = f"sqlite+pysqlite:///{project.root.as_posix()}/team.db"
    job = Job(plan("objective=parabola").runs[0].config, project.root, 50, "result")
    carry_out_chunk(project.root, [job])
    run = NewRun.of("one", job.config, {}, *read_result(project.root / "result"))

    target = store.Store(Location(project.root / ("实验" * 6 + " a%41#"), uri), create=True)
    target.use_experiment("short", create=True)
    (stored,) = target.record([run])
    assert len(target.client.get_run(stored.run_id).info.artifact_uri) <= 200
    assert len(target.client.list_artifacts(stored.run_id)) == 3

    target = store.Store(Location(project.root / ("a" * 150), uri), create=True)
    with pytest.raises(GdexpError, match=r"room for 157\. Launch from a folder with a shorter"):
        target.use_experiment("long", create=True)
    assert target.client.get_experiment_by_name("long") is None


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def launch_in(project, monkeypatch, folder):
    project.root = folder
    project.write("a.csv", TABLE_A)
    monkeypatch.chdir(folder)
    project.run(*WORDS)
    return project.results[2]["run_id"]


def add_through_mlflow(project, run_id):
    """What a user may add to gdexp's store: models, versions of them, and runs of their own."""
    client, file = project.client(), str(project.root / "a.csv")
    run = client.get_run(run_id).info
    model = client.create_logged_model(run.experiment_id, "mine", run_id)
    client.log_model_artifact(model.model_id, file)
    client.create_registered_model("best")
    client.create_model_version("best", f"{run.artifact_uri}/model", run_id)
    without_files = client.create_run(run.experiment_id).info.run_id
    experiment = client.create_experiment("own", str(project.root / "mlruns"))
    client.log_artifact(client.create_run(experiment).info.run_id, file)
    return without_files


def delete_everything_and_collect(project, uri="sqlite:///outputs/mlflow.db"):
    from mlflow.cli import gc

    client = project.client(uri)
    for experiment in client.search_experiments():
        if experiment.name != "Default":
            client.delete_experiment(experiment.experiment_id)
    uri = client.tracking_uri
    try:
        gc.main(["--backend-store-uri", uri, "--tracking-uri", uri], standalone_mode=False)
    finally:
        sys.modules["mlflow"].set_tracking_uri(None)
    assert not client.search_runs(["1", "2"], run_view_type=3)


@pytest.mark.parametrize(
    "name", ["new", pytest.param("My Project 旧/inside", marks=pytest.mark.slow)]
)
def test_a_copy_keeps_to_itself_and_so_does_mlflows_gc(project, monkeypatch, name):
    old, new = project.root / "My Project 旧", project.root / name
    run_id = launch_in(project, monkeypatch, old)
    without_files = add_through_mlflow(project, run_id)
    copy = shutil.copytree(old, old.with_name("copy"))
    project.client().log_artifact(without_files, "a.csv")  # The original goes on being used.
    before = snapshot(old)
    monkeypatch.chdir(copy.rename(new))
    project.root = new
    project.run("list")
    places = "select artifact_uri from runs union select artifact_location from experiments "
    places += "union select artifact_location from logged_models union select source from "
    places += "model_versions union select storage_location from model_versions"
    assert len(found := project.sql(places)) == 9
    assert all(place.startswith((new.as_uri(), str(new))) for (place,) in found)

    assert float(project.run("predict", run_id, "a.csv").out.split(",")[-1]) == pytest.approx(11.8)
    project.run("report")
    assert "The fit" in (project.folder / "report.html").read_text("utf-8")
    assert "identical" in project.run("reproduce", run_id).out
    assert "Reused 3 of 4" in project.run(*WORDS[:-1], WORDS[-1] + ",momentum").out
    client = project.client()
    assert [len(client.list_artifacts(row["run_id"])) for row in project.results] == [4] * 4
    delete_everything_and_collect(project)
    assert not [*snapshot(new / "outputs/artifacts"), *snapshot(new / "mlruns")]
    assert {k: v for k, v in snapshot(old).items() if not k.is_relative_to(new)} == before


def test_a_copy_whose_runs_alone_were_pointed_at_it_is_finished(project, monkeypatch):
    """That is how gdexp 0.2 left one."""
    old, new = project.root / "a%41/old", project.root / "a%41/new"
    add_through_mlflow(project, launch_in(project, monkeypatch, old))
    monkeypatch.chdir(shutil.copytree(old, new))
    project.root = new
    for table, column in (("runs", "artifact_uri"), ("experiments", "artifact_location")):
        project.sql(f"update {table} set {column} = replace({column}, '/old/', '/new/')")
    project.run("list")
    assert "/old/" not in str(project.sql("select * from logged_models, model_versions"))


def test_a_database_copied_without_its_files_gets_its_own(project, monkeypatch):
    run_id = launch_in(project, monkeypatch, project.root / "old")
    shutil.copy("outputs/mlflow.db", "alone.db")
    before, uri = snapshot(Path("outputs")), "sqlite:///alone.db"
    said = project.run("predict", run_id, "a.csv", f"tracking.uri={uri}")
    assert float(said.out.split(",")[-1]) == pytest.approx(11.8)
    assert "came without 3 folders" in said.err
    delete_everything_and_collect(project, uri)
    assert snapshot(Path("outputs")) == before


@posix_only
def test_a_read_only_copy_in_wal_mode_reports_and_predicts(project, monkeypatch):
    new = project.root / "new"
    run_id = launch_in(project, monkeypatch, project.root / "old")
    project.sql("pragma journal_mode = wal")
    project.root = project.root.rename(new)
    prefix = mounted(new, '--bind -o ro "$PWD"')
    said = project.shell("predict", run_id, "a.csv", prefix=prefix)
    assert float(said.out.split(",")[-1]) == pytest.approx(11.8)
    said = project.shell("report", prefix=prefix, env={"TMPDIR": str(new.parent)})
    assert "The fit" in Path(said.out.split()[1]).read_text("utf-8")


def test_new_and_reused_runs_and_their_report_need_no_mlflow(project):
    project.run("optimizer.lr=0.1")
    project.write("blocked/mlflow.py", "raise ImportError")
    blocked = {"PYTHONPATH": os.pathsep.join([str(project.root / "blocked"), str(CHECKOUT)])}
    assert "Reused 1 of 3" in project.shell("-m", "optimizer.lr=0.1,0.05,0.02", env=blocked).out
    project.shell("report", env=blocked)
    assert "Reused 3 of 3" in project.run("-m", "optimizer.lr=0.1,0.05,0.02").out


def test_the_latest_revision_is_told_as_alembic_tells_it():
    scripts = ScriptDirectory(str(files("mlflow.store") / "db_migrations"))
    revisions = [script.revision for script in scripts.walk_revisions()]
    assert list(filter(schema.is_latest, [*revisions, "0123456789ab"])) == scripts.get_heads()
