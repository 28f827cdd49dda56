"""The problems of the studies `test_functions` and `test_problems`."""

import shlex

import numpy as np
import pytest
from omegaconf import OmegaConf
from scipy.optimize import minimize

import gdexp
from gdexp.config.hydra_api import PACKAGED_CONFIGS
from gdexp.data.builtin import built_in
from gdexp.data.datasets import Synthetic
from gdexp.objectives.notation import parse
from gdexp.reference.problems import make_problem
from tests.support import plan

# J at the start and at the minimum. Values with seven digits or more are from the benchmark of Moré
# and Wild (2009), and the other minima from Moré, Garbow and Hillstrom (1981). The other starts are
# worked out from the residuals.
T = np.arange(1, 14) / 10
BELL = np.array([9, 44, 175, 540, 1295, 2420, 3521, 3989]) / 1e4
BELL_ERRORS = 0.4 * np.exp(-((np.arange(7, -1, -1) / 2) ** 2) / 2) - BELL
BIGGS_ERRORS = np.exp(-T) - np.exp(-2 * T) + 5 * np.exp(-10 * T) - 3 * np.exp(-4 * T)
PUBLISHED = {
    "rosenbrock": (24.2, 0),
    "freudenstein_roth": (400.5, 0),
    "powell_badly_scaled": (1 + (np.exp(-1) - 1e-4) ** 2, 0),
    "brown_badly_scaled": (999_999**2 + 0.999998**2 + 1, 0),
    "beale": (1.5**2 + 2.25**2 + 2.625**2, 0),
    "jennrich_sampson": (4171.306, 124.3621823556148),
    "helical_valley": (2500, 0),
    "bard": (41.68170, 0.00821487730657897),
    "gaussian": (2 * BELL_ERRORS @ BELL_ERRORS - BELL_ERRORS[-1] ** 2, 1.12793e-8),
    "meyer": (1.693608e9, 87.945855170395831),
    "box_3d": (1031.154, 0),
    "powell_singular": (215, 0),
    "wood": (100**2 + 4**2 + 90 * 10**2 + 4**2 + 10 * 4**2, 0),
    "kowalik_osborne": (5.313172e-3, 0.00030750560384924),
    "brown_dennis": (7.926693e6, 85822.20162635),
    "osborne_1": (16.17411, 0.00005464894697483),
    "biggs_exp6": (BIGGS_ERRORS @ BIGGS_ERRORS, 0),
}


def formula(name, **changes):
    keys = OmegaConf.to_container(OmegaConf.load(PACKAGED_CONFIGS / f"objective/mgh/{name}.yaml"))
    del keys["_target_"]
    return gdexp.Formula(**keys | changes)


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_function_has_its_published_start_and_minimum(name):
    function, (first, least) = formula(name), PUBLISHED[name]
    expression = parse(function.f)
    f, gradient = expression.value_function(), expression.gradient_function()
    start = np.array(function.start)
    if name == "osborne_1":  # Moré and Wild start from another sign.
        start[2] *= -1
    assert f(start) == pytest.approx(first, rel=1e-6)

    near = 1.1 * np.array(function.minimizer) + 0.1 if function.minimizer else function.start
    with np.errstate(all="ignore"):
        found = minimize(f, near, jac=gradient, method="BFGS", options={"gtol": 1e-30})
    assert found.fun == pytest.approx(least, rel=1e-5, abs=1e-16)
    problem = make_problem(function, None)
    assert problem.optimum is not None
    assert problem.optimal_loss == pytest.approx(found.fun, rel=1e-9, abs=1e-16)


@pytest.mark.parametrize(
    ("study", "group", "folder"),
    [("test_functions", "objective", "mgh"), ("test_problems", "dataset", "generated")],
)
def test_a_study_has_every_problem_and_each_run_a_short_command(study, group, folder):
    runs = plan(f"experiment={study}", "optimizer=lbfgs").runs
    names = sorted(file.stem for file in PACKAGED_CONFIGS.glob(f"{group}/{folder}/*"))
    assert sorted(run.config[group]["name"] for run in runs) == names
    assert plan(*shlex.split(runs[-1].command)[1:]).runs[0].config == runs[-1].config
    assert len(runs[-1].command) < 150


def test_a_local_minimum_is_called_so_and_holds_no_level():
    result = gdexp.minimize(formula("freudenstein_roth"), None, gdexp.LBFGS())
    assert result.status == "local_minimum"
    assert result.metrics["final_gap"] == pytest.approx(48.98425367924)
    assert not [name for name in result.metrics if name.startswith("epochs_to")]


def test_a_run_that_gets_below_a_declared_minimum_withdraws_it():
    function = formula("freudenstein_roth", minimum=48.9842, minimizer=None)
    assert gdexp.minimize(function, None, gdexp.LBFGS()).metrics["final_gap"] < 1e-10
    lower = gdexp.minimize(function, [6, 5], gdexp.LBFGS())
    assert "final_gap" not in lower.metrics
    assert "found a lower loss" in lower.reason


@pytest.mark.parametrize(
    ("f", "minimum", "reason"),
    [
        ("(x - 2)^4 + 1/3", 0.333, ""),
        ("(x - 2)^4 + 1/3", 0.3335, "objective.minimum is 0.3335, but J is 0.3333333"),
        ("(x - 2)^4", 0, ""),
        ("(x - 2)^4 + 1e-6", 0, "objective.minimizer says where"),
        ("(x - 2)^2 + 1", 1, ""),
        ("(x - 2)^2 + 1", 2, "objective.minimum is 2, but J is 1 "),
        ("exp(-x)", 0, "finds no minimum"),
    ],
)
def test_a_declared_minimum_is_checked(f, minimum, reason):
    result = gdexp.minimize(gdexp.Formula(f=f, minimum=minimum), None, gdexp.Newton(max_iter=200))
    assert reason in result.reason
    assert ("final_gap" in result.metrics) == (not reason)


@pytest.mark.parametrize(
    ("name", "theta", "status"),
    [
        # These lie in the valley, to either side of the minimum at x2 = 9.106.
        ("powell_badly_scaled", [1e-4 / 9.01, 9.01], "max_iter"),
        ("powell_badly_scaled", [1e-4 / 9.15, 9.15], "max_iter"),
        # A sum of squares that is 0 wherever x1 = x2 and x3 = 0.
        ("box_3d", [27.1, 27.1, 0], "converged"),
        ("box_3d", [34.2, 34.2, 0], "converged"),
    ],
)
def test_a_valley_with_steep_walls_is_no_endless_fall(name, theta, status):
    function = gdexp.Formula(f=formula(name).f)
    assert gdexp.minimize(function, theta, gdexp.LBFGS(max_iter=0)).status == status


def test_a_badly_scaled_minimum_is_found_without_being_declared():
    function = formula("powell_badly_scaled", minimum=None)
    assert gdexp.minimize(function, None, gdexp.Newton()).status == "converged"


def test_a_function_with_a_known_minimum_is_not_said_to_have_none():
    result = gdexp.minimize(formula("box_3d"), [20, 21, 0.01], gdexp.Batch(lr=1e-3, max_iter=5))
    assert result.status == "max_iter"


def test_a_high_wall_beside_the_optimum_is_no_convergence():
    result = gdexp.minimize(formula("brown_badly_scaled"), [1e6, 1], gdexp.Batch(lr=1e-22))
    assert result.status == "stalled"
    assert "1e12 above" in result.reason


def test_dense_data_is_as_it_was_before_it_could_be_sparse():
    sample = built_in(Synthetic(n_samples=3, n_features=1))
    assert sample.y == pytest.approx(
        [-1.5960604600550674, 1.1019453181282064, -0.9581584003112333], rel=1e-12
    )
    assert {"density", "classes"}.isdisjoint(plan().runs[0].config["dataset"])


def test_sparse_rows_have_the_density_and_the_scales_asked_for():
    sample = built_in(Synthetic(n_samples=50_000, n_features=3, density=0.2, classes=True))
    assert sample.x.nnz == 30_000
    hessian = (sample.x.T @ sample.x).toarray() / 50_000
    assert np.linalg.eigvalsh(hessian) == pytest.approx([1, 10**0.5, 10], rel=0.07)
    assert np.bincount(sample.y.astype(int)).tolist() == [25_000, 25_000]


PLUGINS = """
from dataclasses import dataclass

@dataclass
class Plain:
    lr: float = 1e-9

    def step(self, theta, objective):
        return theta - self.lr * objective.gradient(theta)

@dataclass
class Halving:
    def step(self, theta, objective):
        return theta / 2
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("study", "problems", "own"),
    [
        ("test_functions", "objective=mgh/beale,mgh/gaussian", "line_search adam cg lbfgs newton"),
        ("test_problems", "dataset=generated/noiseless", "batch sgd saga lbfgs"),
    ],
)
def test_users_methods_join_a_study_with_one_override(project, study, problems, own):
    project.write("methods.py", PLUGINS)
    for name in ("Plain", "Halving"):
        project.write(f"mine/optimizer/{name.lower()}.yaml", f"_target_: methods.{name}")
    words = f"experiment={study}", problems, "optimizer.max_epochs=1000"  # enough for all to solve
    project.run("--config-dir", "mine", *words, "+optimizer=plain,halving")
    solved = {row["optimizer.name"] for row in project.results if row["epochs_to_99.9999"]}
    assert solved == {*own.split(), "plain"}  # At its own η, `plain` would get nowhere.
    assert "halving" in {row["optimizer.name"] for row in project.results}
