"""No output replaces an input, and none that fails damages an older one."""

import os
import stat
from contextlib import contextmanager
from pathlib import Path

import pytest

from gdexp.store.history import open_sweep
from gdexp.store.replacing import write_whole
from gdexp.views.files.csv_files import write_tables
from tests.support import TABLE_A, posix_only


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


@pytest.mark.parametrize(
    "manifest", ['{"format": 3, "runs": [{"config": {"files": []}}]}', '{"format": 3, "ru']
)
def test_a_sweep_with_a_key_called_files_or_a_damaged_one_is_no_export(project, manifest):
    project.write("again/sweep.json", manifest)
    assert "converged" in project.run("objective=parabola", "hydra.run.dir=again").out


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


@contextmanager
def files_of_at_most(size):
    """The system fails a write past this size part of the way through, as on a full disk."""
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@posix_only
def test_a_write_that_fails_leaves_every_older_file(project):
    project.write("a.csv", TABLE_A)
    project.write("new.csv", "x\n" + "1\n2\n" * 9000)
    project.run("-m", "dataset=file", "dataset.path=a.csv", "optimizer.lr=0.1,0.5")
    commands = [
        ("report",),
        ("report", "-o", "old.html"),
        ("export", "-o", "out"),
        ("predict", project.results[0]["run_id"], "new.csv", "-o", "old.csv"),
    ]
    for words in commands:
        project.run(*words)
    sweep = open_sweep(None, None)

    def everything():
        return {path: path.is_file() and path.read_bytes() for path in project.root.rglob("*")}

    before = everything()
    for words in commands:
        with files_of_at_most(20_000):
            said = project.run(*words, status=1)
        assert "too large" in said.err
        assert ".draft" not in said.err
    for write in (sweep.save, lambda: write_tables(sweep, sweep.folder)):
        with pytest.raises(OSError, match="too large"), files_of_at_most(100):
            write()
    assert everything() == before


@posix_only
def test_a_replaced_file_keeps_its_link_and_its_privacy_and_a_pipe_stays_one(project):
    (private := project.write("far/private.csv", "old")).chmod(0o600)
    (link := Path("link.csv")).symlink_to(private)
    write_whole(link, b"new")
    assert link.is_symlink()
    assert (private.read_text(), stat.S_IMODE(private.stat().st_mode)) == ("new", 0o600)

    os.mkfifo(pipe := Path("pipe"))
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_whole(pipe, b"rows")
        assert reader.read() == b"rows"
