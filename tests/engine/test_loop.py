"""The loop and the monitor, under steppers whose paths are known."""

import numpy as np
import pytest

import gdexp
from gdexp.engine.design import Design
from gdexp.engine.loop import Caps, Chunk, Stepper, descend
from gdexp.engine.monitor import Rules, watch
from gdexp.engine.objective import Objective
from gdexp.reference.problems import make_problem
from gdexp.solver.solve import iterate
from gdexp.timing import Shared, Stopwatch, once
from tests.support import X, Y

PARABOLA = make_problem(gdexp.Parabola(), None)  # J = w²


class Counting(Stepper):
    """Adds 1 to θ, for the price of these rows."""

    def __init__(self, rows):
        self.rows = rows

    def can_compile(self):
        return False

    def step(self, theta, objective):
        objective.charge(self.rows)
        theta += 1


def snapshots(rows, caps):
    design = Design(X[:, None], Y, intercept=True, standardize=False, scale_target=False)
    objective = Objective(make_problem(gdexp.LeastSquares(), design), np.zeros(2), 0, rows, False)
    chunks = list(descend(Counting(rows), objective, np.zeros(2), lambda: caps, Stopwatch()))
    return Chunk(*(np.concatenate(part) for part in list(zip(*chunks, strict=True))[:-1]), None)


def test_full_steps_are_all_tested_and_the_curve_thins_out():
    seen = snapshots(5, Caps(30_000, None))
    assert seen.steps.tolist() == seen.epochs.tolist() == seen.thetas[:, 0].tolist()
    assert seen.steps.tolist() == list(range(1, 30_001))
    assert seen.tested.all()
    assert seen.kept.sum() == 10_000 + int(np.log(3) / np.log(1.01))


def test_sampled_steps_are_tested_once_in_a_pass_and_the_first_cap_ends_the_run():
    seen = snapshots(2, Caps(100, 4.1))
    assert seen.epochs.tolist() == [2 * k / 5 for k in range(1, 12)]
    assert seen.steps[seen.tested].tolist() == [3, 5, 8, 10]
    assert snapshots(2, Caps(7, 4.1)).steps[-1] == 7


def follow(path, stop="step", tol=0.0, sampled=False, cut=2):
    steps, yes = np.arange(1, len(path)), np.ones(len(path) - 1, bool)
    columns = steps, steps * 1.0, steps * 0.1, np.array(path[1:], float)[:, None], yes, yes
    parts = slice(cut), slice(cut, None)
    chunks = [Chunk(*(column[part] for column in columns), sampled) for part in parts]
    return watch(PARABOLA, np.array(path[:1], float), chunks, Rules(stop, tol, 1e6))


@pytest.mark.parametrize("cut", [1, 2, 3])
@pytest.mark.parametrize(
    ("stop", "tol", "last"),
    [("step", 1.5, 3), ("loss", 13, 2), ("gradient", 9, 1), ("gap", 0.5, 4)],
)
def test_the_rule_ends_a_run_wherever_the_chunks_are_cut(stop, tol, last, cut):
    trace = follow([8, 4, 2, 1, 0.5, 0.25], stop, tol, cut=cut)
    assert (trace.ending, trace.steps[-1], trace.theta[0]) == ("rule", last, 8 / 2**last)
    assert trace.seconds[-1] == pytest.approx(0.1 * last)


def test_a_blowup_keeps_the_last_finite_point():
    assert follow([1, 10, 2000, 1, 0]).gaps.tolist() == [1, 100, 4e6]
    trace = follow([1, 10, 100, np.nan, 0])
    assert (trace.ending, trace.theta[0]) == ("blowup", 100)


def test_a_level_counts_from_when_it_is_held():
    trace = follow([1, 0, 0.5, 0.05, 0.005, 0.02, 0.003])
    assert {level: at.epochs for level, at in trace.milestones.items()} == {1e-2: 3, 1e-4: 6}
    assert [at.seconds for at in trace.milestones.values()] == list(trace.seconds[[3, 6]])


def test_a_method_pays_for_shared_work_that_it_uses_and_for_no_other():
    class Work(Shared):
        @once
        def first(self):
            return sum(range(1000))

        @once
        def second(self):
            return self.first

    work = Work()
    assert work.second
    with Stopwatch() as both, Stopwatch() as inner:
        assert work.first
    with both:
        assert work.second
    assert (len(inner.shared), len(both.shared)) == (1, 2)
    assert both.total == both.seconds + sum(both.shared.values()) > both.seconds > 0


@pytest.mark.parametrize(
    ("optimizer", "pays_for"),
    [(gdexp.Batch(lr=0.01), vars(Design)["gram"]), (gdexp.SGD(lr=0.01), vars(Design)["matrix"])],
)
def test_a_compiled_method_pays_for_its_form_of_the_data(optimizer, pays_for):
    design = Design(X[:, None], Y, intercept=True, standardize=False, scale_target=False)
    charged = iterate(make_problem(gdexp.LeastSquares(), design), optimizer, 0).clock.shared
    assert {vars(Design)["gram"], vars(Design)["matrix"]} & charged.keys() == {pays_for}
