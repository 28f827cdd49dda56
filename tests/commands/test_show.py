import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.store.test_server import SECRET, free_port, mlflow_server
from tests.store.test_stored_formats import restore
from tests.support import CHECKOUT, TABLE_A, posix_only

TABLE = TABLE_A.replace("x,y", "面积 (m²),价格$")
FIT = "dataset=file", "dataset.path=二手 房.csv", "dataset.target=价格$", "optimizer.lr=0.5"


def test_a_run_is_shown_with_its_verdict_config_and_theta(project):
    project.write("二手 房.csv", TABLE)
    project.run(*FIT)
    said = project.run("show", project.results[0]["run_id"][:6])
    assert f"converged: {project.results[0]['reason']}" in said.text
    assert "below 1e-8 of its start" in said.text
    assert "path=二手 房.csv" in said.out
    assert re.search(r"intercept +0.8 +0.8\n +面积 \(m²\) +2.2 +2.2\n", said.out)
    assert "No run id starts with" in project.run("show", "f" * 12, status=1).err


def test_a_long_theta_is_cut_to_its_largest_entries(project):
    project.run("dataset.n_features=50", "optimizer=analytic")
    lines = project.run("show", project.results[0]["run_id"]).out.split("θ*\n")[-1].splitlines()
    shown = [float(line.split()[-2]) for line in lines[: lines.index("")]]
    assert shown == pytest.approx(sorted(project.theta(), key=abs)[::-1][:20], rel=1e-5)


@pytest.mark.parametrize("version", [1, 2])
def test_runs_of_older_formats_are_shown(project, version):
    restore(project, version)
    runs = project.runs()
    assert runs
    for run in runs:
        said = project.run("show", run.info.run_id[:8])
        assert f"{run.data.tags['gdexp.status']}: {run.data.tags['gdexp.reason']}" in said.text
        assert re.search(r"intercept \S+ 11 城市=北京 \S+ -10 x \S+ 2 ", said.text)
        command = said.out.splitlines()[-1]
        project.run(*shlex.split(command[command.index("dataset=") :]), "hydra.run.dir=outputs/z")
        assert project.results[0]["run_id"] != run.info.run_id
        assert project.theta() == pytest.approx(project.theta({"run_id": run.info.run_id}))


@posix_only
@pytest.mark.slow
def test_the_command_of_a_run_on_a_server_repeats_it_in_a_shell(project, tmp_path_factory):
    port, elsewhere = free_port(), tmp_path_factory.mktemp("elsewhere")
    uri = f"tracking.uri=http://mei:{SECRET}@127.0.0.1:{port}"
    project.write("二手 房.csv", TABLE)
    project.write("conf/optimizer/mine.yaml", "defaults: [sgd, _self_]\nmax_epochs: 3\n")
    with mlflow_server(tmp_path_factory.mktemp("server"), port):
        project.run(*FIT, "optimizer=mine", "seed=3", uri)
        first = project.results[0]
        said = project.shell("show", first["run_id"][:8], uri, cwd=elsewhere)
    kept = [file.read_text("utf-8") for file in project.folder.glob(".hydra/*")]
    assert len(kept) == 3
    assert not any(SECRET in text for text in [said.out, *kept])

    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PYTHONPATH": str(CHECKOUT), "PATH": path}
    pasted = said.out.split("To repeat it:\n")[1]
    subprocess.run(["sh", "-ec", pasted], cwd=elsewhere, env=environment, check=True, timeout=200)
    assert project.results[0]["run_id"] != first["run_id"]
    assert project.results[0]["final_loss"] == first["final_loss"]
