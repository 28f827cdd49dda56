import shutil

import pytest

from tests.support import CHECKOUT, TABLE_A

WORDS = "-m", "dataset=file", "dataset.path=a.csv", "optimizer=batch,sgd,analytic"


def test_reproduce_compares_the_numbers_and_names_what_changed(
    project, monkeypatch, tmp_path_factory
):
    project.write("a.csv", TABLE_A)
    project.run(*WORDS)
    folder, run_id = str(project.folder), project.results[0]["run_id"]
    monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
    said = project.run("reproduce", folder)
    assert "3 runs identical" in said.out
    assert "Changed" not in said.out

    store = f"tracking.uri=sqlite:///{project.root.as_posix()}/outputs/mlflow.db"
    project.write("a.csv", TABLE_A.replace("12", "12.00000000001"))
    project.client().set_tag(run_id, "gdexp.libraries", '{"numpy": "1.0"}')
    said = project.run("reproduce", run_id[:8], store)
    assert "equal within 1e-9" in said.text
    assert "the data, libraries (numpy 1.0 →" in said.text

    project.write("a.csv", TABLE_A.replace("12", "13"))
    assert "3 runs different" in project.run("reproduce", folder, status=1).out
    (project.root / "a.csv").unlink()
    assert "does not exist" in project.run("reproduce", folder, status=1).text
    assert len(project.runs()) == 3


def test_an_edit_to_gdexp_is_served_by_neither_old_runs_nor_old_machine_code(project):
    for part in ("gdexp", "conf"):
        shutil.copytree(CHECKOUT / part, project.root / part)  # `python -m` finds this copy first.
    words = "objective=parabola", "optimizer.lr=0.1", "optimizer.max_iter=1"
    project.shell(*words)
    assert project.theta() == [4]
    rules = project.root / "gdexp" / "core" / "rules.py"
    rules.write_bytes(
        rules.read_bytes().replace(b"-= rate * gradient[j]", b"-= 2 * rate * gradient[j]")
    )
    assert "Compiling" in project.shell(*words).err
    assert project.theta() == [3]


def test_a_moved_project_works_and_leaves_the_old_place_alone(project, monkeypatch):
    old, new = project.root / "旧 a%41", project.root / "new"
    project.write(f"{old.name}/a.csv", TABLE_A)
    project.root = old
    project.shell(*WORDS)
    run_id = project.results[2]["run_id"]
    project.root = old.rename(new)
    monkeypatch.chdir(new)
    assert float(project.run("predict", run_id, "a.csv").out.split(",")[-1]) == pytest.approx(11.8)
    project.run("report")
    assert "The fit" in (project.folder / "report.html").read_text("utf-8")
    assert "identical" in project.run("reproduce", run_id).out
    assert "Reused 3 of 4" in project.run(*WORDS[:-1], WORDS[-1] + ",momentum").out
    assert project.theta(project.results[3]) == pytest.approx([0.8, 2.2], abs=1e-4)
    assert not old.exists()
