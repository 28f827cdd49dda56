import os
import shutil
import subprocess
import sys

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


@pytest.mark.slow  # Stale runs and stale machine code each have a quicker test.
def test_an_edit_to_gdexp_is_served_by_neither_old_runs_nor_old_machine_code(project):
    for part in ("gdexp", "conf"):
        shutil.copytree(CHECKOUT / part, project.root / part)  # `python -m` finds this copy first.
    project.create_store()
    words = "objective=parabola", "optimizer.lr=0.1", "optimizer.max_iter=1"
    project.shell(*words)
    assert project.theta() == [4]
    with (project.root / "gdexp" / "views" / "figures" / "curves.py").open("a") as views:
        views.write("# Only code that computes makes a run stale.")
    assert "Reused 1" in project.shell(*words).out
    rules = project.root / "gdexp" / "methods" / "batch.py"
    rules.write_bytes(rules.read_bytes().replace(b"-rate", b"-2 * rate"))
    assert "Compiling" in project.shell(*words).err
    assert project.theta() == [3]


ONE_KERNEL = """
from gdexp import jit
from gdexp.engine import elementary
print(2 * jit.run_compiled(elementary.exp.source, 0.0))
"""
WHOLE_FIT = "import gdexp; print(gdexp.fit([1, 2, 4], [2, 4, 8], gdexp.Analytic()).theta[1])"


@pytest.mark.parametrize(
    "code", [ONE_KERNEL, pytest.param(WHOLE_FIT, marks=pytest.mark.slow)], ids=["kernel", "fit"]
)
def test_a_damaged_cache_is_mended_and_each_cpu_has_its_own_entries(code, tmp_path):
    def fit(**more):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)} | more
        said = subprocess.check_output([sys.executable, "-c", code], env=environment, cwd=CHECKOUT)
        assert float(said) == pytest.approx(2)
        return set(tmp_path.rglob("*.nbi"))

    indexes = fit()
    for index in indexes:
        index.write_bytes(b"")
    assert fit() == indexes
    assert all(index.stat().st_size for index in indexes)
    assert len(fit(NUMBA_CPU_NAME="generic")) == 2 * len(indexes) > 0
