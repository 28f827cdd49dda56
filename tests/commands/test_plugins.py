import os
from dataclasses import dataclass

import numpy as np
import pytest

import gdexp
from tests.support import X, Y, plan

PLUGIN = """
import os
from dataclasses import dataclass

@dataclass
class Mine:
    lr: float = 0.1
    mood: str = "calm"

    def step(self, theta, objective):
        from helper import FACTOR

        if self.mood == "raise":
            raise RuntimeError("no luck")
        if self.mood == "die":
            os._exit(9)
        if self.mood == "ask":
            input()
        objective.loss(theta)
        return theta - FACTOR * self.lr * objective.gradient(theta)

@dataclass
class Loner:
    seed: int = 0

    def step(self, theta, objective):
        return theta * 0.001 * self.seed

@dataclass
class Quartic:
    start: tuple = (2.0,)
    minima: tuple = ()

    def loss(self, theta):
        return theta[0] ** 4 / 4 - theta[0]

    def gradient(self, theta):
        return theta**3 - 1
"""
MINE = "--config-dir", "conf", "-m"


@pytest.fixture
def lab(project):
    project.write("mine.py", PLUGIN)
    project.write("helper.py", "FACTOR = 1.0\n")
    project.write("conf/optimizer/mine.yaml", "_target_: mine.Mine\n")
    project.write("conf/objective/quartic.yaml", "_target_: mine.Quartic\n")
    return project


def test_a_plugin_pays_for_each_evaluation_and_is_never_served_stale(lab):
    words = *MINE, "optimizer=mine,batch", "optimizer.lr=0.1", "optimizer.tol=1e-6"
    lab.run(*words)
    mine, batch = lab.results
    assert (mine["status"], mine["iterations"]) == ("converged", batch["iterations"])
    assert float(mine["epochs_to_99.99"]) == 2 * float(batch["epochs_to_99.99"])
    assert lab.theta(mine) == pytest.approx(lab.theta(batch))

    before = (lab.root / "helper.py").stat()
    os.utime(lab.write("helper.py", "FACTOR = 0.5\n"), ns=(before.st_atime_ns, before.st_mtime_ns))
    said = lab.run("reproduce", mine["run_id"], status=1)
    assert "different" in said.out
    assert "Changed since: the code." in said.text
    lab.run(*words)
    assert [row["reused"] for row in lab.results] == ["false", "true"]
    assert int(lab.results[0]["iterations"]) > 1.5 * int(mine["iterations"])
    lab.write("mine.py", "def broken(")
    assert "SyntaxError" in lab.run("reproduce", mine["run_id"], status=1).text


@pytest.mark.slow
def test_a_death_on_a_large_table_is_not_blamed_on_a_run_that_could_share_its_rows(lab):
    large = "dataset=synthetic", "dataset.n_samples=43000", "dataset.n_features=50"
    runs = "optimizer=newton,batch,mine", "optimizer.mood=die", "optimizer.max_iter=20"
    lab.run(*MINE, *large, *runs, "workers=1", status=1)
    assert [row["status"] == "failed" for row in lab.results] == [False, False, True]


def test_a_plugin_that_raises_or_dies_fails_alone(lab):
    said = lab.run(*MINE, "optimizer=mine", "optimizer.mood=raise,die,calm", status=1)
    assert [row["status"] for row in lab.results] == ["failed", "failed", "converged"]
    assert "mood=raise: RuntimeError: no luck" in said.err
    assert "mood=die: The run killed its process" in said.err
    assert (
        "optimizer.lr of Mine must be of type float"
        in lab.run(*MINE, "optimizer=mine", "optimizer.lr=x", status=1).err
    )


@pytest.mark.slow  # The test above has a death without a launcher.
def test_a_death_in_a_launchers_pool_fails_one_run(lab):
    lab.run(*MINE, "optimizer=mine", "optimizer.mood=die,calm", "hydra/launcher=joblib", status=1)
    assert [row["status"] for row in lab.results] == ["failed", "converged"]


def test_nothing_waits_on_the_workers_standard_input(lab):
    assert "EOFError" in lab.run(*MINE, "optimizer=mine", "optimizer.mood=ask", status=1).err


def test_seeds_reach_plugins_and_uncounted_work_is_not_ranked(lab):
    lab.write("conf/optimizer/loner.yaml", "_target_: mine.Loner\n")
    lab.run(*MINE, "objective=parabola", "optimizer=loner,batch", "seed=range(5)")
    assert [row["optimizer.seed"] for row in lab.results] == [*"01234", ""]
    assert [row["best"] for row in lab.results] == ["false"] * 5 + ["true"]
    assert "never called the objective" in lab.results[0]["reason"]


BORROWER = """
from dataclasses import dataclass
from toolbox import some_rows

@dataclass
class Borrower:
    name: str = "short"

    def step(self, theta, objective):
        lr = {"short": 0.01, "none": 0.0}[self.name]
        return theta - lr * objective.gradient(theta, some_rows(objective))
"""


def test_a_plugin_gets_its_seeds_its_name_and_the_callers_import_path(lab, monkeypatch):
    lab.write("library/toolbox.py", "def some_rows(objective): return objective.sample()")
    monkeypatch.syspath_prepend(lab.root / "library")
    lab.write("borrower.py", BORROWER)
    lab.write("conf/optimizer/borrower.yaml", "_target_: borrower.Borrower\n")
    words = *MINE, "optimizer=borrower", "optimizer.max_epochs=1", "optimizer.name=short,none"
    lab.run(*words, "seed=range(3)")
    losses = [row["final_loss"] for row in lab.results]
    assert (len(losses), len({*losses[:3]}), len({*losses[3:]})) == (6, 3, 1)
    run = plan(*words, root=lab.root).runs[1]
    assert plan(*run.words, root=lab.root).runs[0].config == run.config
    lab.write("borrower.py", BORROWER.replace('str = "short"', "int = 1"))
    assert "must be text" in lab.run(*MINE, "optimizer=borrower", status=1).text


def test_a_plugin_objective_is_judged_as_far_as_it_is_known(lab):
    lab.run(
        *MINE, "objective=quartic", "objective.minima=[],[[1]]", "optimizer=batch,nesterov,mine"
    )
    assert [row["status"] for row in lab.results] == ["converged"] * 6
    assert [lab.theta(row)[0] for row in lab.results] == pytest.approx([1] * 6, abs=1e-5)
    assert ["nothing certifies" in row["reason"] for row in lab.results] == [True] * 3 + [False] * 3
    lab.run(*MINE, "objective=quartic", "optimizer.lr=10")
    assert lab.results[0]["status"] == "diverged"


@dataclass
class Squares:
    def loss(self, theta, X, y):
        return np.mean((X @ theta - y) ** 2) / 2

    def gradient(self, theta, X, y):
        return X.T @ (X @ theta - y) / len(y)


@dataclass
class Halving:
    """Returns θ unchanged when its trial fails."""

    size: float = 100.0

    def step(self, theta, objective):
        trial = theta - self.size * objective.gradient(theta)
        if objective.loss(trial) < objective.loss(theta):
            return trial
        self.size /= 2
        return theta


@pytest.mark.parametrize(
    "optimizer", [gdexp.Batch(), gdexp.SGD(lr=0.01, batch_size=2, max_epochs=20)]
)
def test_a_users_loss_takes_the_same_steps_as_the_compiled_one(optimizer):
    own, built_in = (
        gdexp.fit(X, Y, optimizer, loss, standardize=False)
        for loss in (Squares(), gdexp.LeastSquares())
    )
    assert own.theta == pytest.approx(built_in.theta)


def test_a_users_loss_is_scored_on_the_held_out_rows():
    own, built_in = (
        gdexp.fit(X, Y, objective=loss, test_fraction=0.4)
        for loss in (Squares(), gdexp.LeastSquares())
    )
    assert own.metrics["test_loss"] == pytest.approx(built_in.metrics["test_loss"])


def test_a_refused_trial_does_not_end_a_run():
    method = Halving()
    result = gdexp.fit(X, Y, method)
    assert (result.status, method.size) == ("converged", 100)
    assert result.curve["epoch"][1] == 3 * 7  # 100 is halved six times before a step falls.
    assert gdexp.fit(X, Y, gdexp.Custom(method=method, max_epochs=6)).status == "max_iter"


def test_a_plugin_is_found_afresh_wherever_it_lives(lab, monkeypatch):
    def iterations(*words):
        return gdexp.sweep("objective=parabola", *words)["iterations"][0]

    def step(factor):
        return PLUGIN.replace("from helper import FACTOR", f"FACTOR = {factor}")

    lab.write("library/team/__init__.py", "from .inner import Mine\n")
    monkeypatch.syspath_prepend(lab.root / "library")
    for factor, expected in ((5, 2), (1, 84)):  # w shrinks by 1 − 2η from 5, until a step of 1e-8
        lab.write("library/team/inner.py", step(factor))
        assert iterations("optimizer=analytic", "optimizer._target_=team.Mine") == expected

    assert iterations("--config-dir=conf", "optimizer=mine") == 84
    lab.write("other/mine.py", step(1).replace("lr: float = 0.1", "lr: float = 0.5"))
    monkeypatch.chdir(lab.root / "other")
    assert iterations("--config-dir=../conf", "optimizer=mine") == 2
