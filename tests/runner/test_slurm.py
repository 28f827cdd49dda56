"""A real Slurm cluster. `.ci/run` starts one; elsewhere these tests need `sbatch` to work."""

import os
import shutil
import signal
import subprocess

import pytest

from tests.support import wait_until

WORDS = "-m", "optimizer=batch,sgd,analytic", "optimizer.max_epochs=50"
SLURM = "hydra/launcher=submitit_slurm"
MORTAL = """
import os, time
from dataclasses import dataclass

@dataclass
class Mortal:
    dies: bool = False

    def step(self, theta, objective):
        if self.dies:
            os.kill(os.getpid(), 9)
        time.sleep(0.02)
        return theta - 0.1 * objective.gradient(theta)
"""


@pytest.fixture(autouse=True)
def cluster():
    configured = os.environ.get("SLURM_CONF") or os.environ.get("GDEXP_TEST_SLURM")
    if not (configured and shutil.which("sbatch")):
        pytest.skip("no Slurm cluster: set SLURM_CONF, or GDEXP_TEST_SLURM=1")


def queue():
    return subprocess.check_output(["squeue", "--noheader", "--me", "--format=%j %T"], text=True)


def test_a_cluster_gives_the_bits_the_table_and_the_resume_of_a_local_sweep(project):
    remote = project.shell(*WORDS, SLURM)
    bits = project.bits()
    assert len(list(project.folder.glob("jobs/.submitit/*/*_result.pkl"))) >= 2
    assert "Reused 3 of 4" in project.shell(*WORDS, SLURM, "seed=0,1").out
    local = project.shell(*WORDS, "tracking.reuse=false")
    assert project.bits() == bits
    assert local.out.split("\n\n")[0] == remote.out.split("\n\n")[0]


def test_a_job_that_dies_fails_only_its_own_runs(project):
    project.write("mortal.py", MORTAL)
    project.write("conf/optimizer/mortal.yaml", "_target_: mortal.Mortal\n")
    words = "--config-dir=conf", "-m", "optimizer=mortal", "optimizer.dies=true,false"
    assert "died. Its log is" in project.shell(*words, SLURM, status=1).err
    assert [row["status"] for row in project.results] == ["failed", "converged"]
    assert not queue()


def test_ctrl_c_takes_the_jobs_off_the_queue_under_any_name(project):
    wait_until(lambda: not queue())
    words = SLURM, "optimizer.tol=0", "optimizer.max_iter=1e14", "hydra.launcher.name=mine"
    process = project.start(*words, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    wait_until(lambda: "RUNNING" in queue())
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=2)
    wait_until(lambda: not queue())


def test_a_refused_job_is_explained(project):
    said = project.shell(*WORDS, SLURM, "hydra.launcher.partition=nowhere", status=1)
    assert "invalid partition" in said.err.lower()
