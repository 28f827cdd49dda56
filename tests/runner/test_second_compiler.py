"""A kernel that is wanted while another compiles goes to a second process."""

import os
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from tests.support import CHECKOUT, is_gone, posix_only, wait_until

# The main thread holds the compiler's lock throughout, and only ever lets a kernel be loaded.
WHILE_BUSY = """
import time
from concurrent.futures import ThreadPoolExecutor
import numpy as np, psutil
from gdexp.engine.models import Quadratic
from gdexp.jit import SECOND_COMPILER
from gdexp.jit.turns import COMPILING, RunsErrands

model, out = Quadratic(np.diag([2.0, 3.0]), np.ones(2), np.zeros(2), 0.0), np.empty(2)
with ThreadPoolExecutor() as pool, SECOND_COMPILER.allowed(), COMPILING:
    call = pool.submit(model.gradient, np.array([1.0, 10.0]), np.arange(1), 1.0, out)
    while not call.done():
        RunsErrands().on_start(None)
        time.sleep(0.01)
    assert len(psutil.Process().children()) == 1
assert out.tolist() == [1, 29]
assert not psutil.Process().children()
"""


def test_a_kernel_arrives_while_the_compiler_is_busy(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONPATH": str(CHECKOUT)}
    subprocess.run([sys.executable, "-c", WHILE_BUSY], env=environment, check=True, timeout=100)


def second_compiler_of(command):
    for process in psutil.Process(command.pid).children(recursive=True):
        # The command also starts brief processes, such as git, which may have ended by now.
        with suppress(psutil.NoSuchProcess):
            if "from gdexp.jit.cache import serve; serve()" in process.cmdline():
                return process
    return None


def start_cold_race(project):
    """Return the command and its second compiler, as soon as that has started."""
    project.create_store()
    words = "-m", "objective=parabola", "optimizer=batch,momentum", "optimizer.lr=0.1", "workers=2"
    command = project.start(*words, env={"NUMBA_CACHE_DIR": str(project.root / "cache")})
    return command, wait_until(lambda: second_compiler_of(command))


@posix_only
def test_the_second_compiler_dies_with_the_command(project):
    command, second = start_cold_race(project)
    command.kill()
    command.communicate()
    wait_until(lambda: is_gone(second), 5)


@pytest.mark.slow
@posix_only
def test_a_race_does_without_a_second_compiler_that_was_killed(project):
    command, second = start_cold_race(project)
    second.kill()
    command.communicate(timeout=100)
    assert [row["status"] for row in project.results] == ["converged", "converged"]
