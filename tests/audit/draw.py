"""One case from one seed. Only methods that suit the problem are drawn."""

from dataclasses import replace

import numpy as np

from tests.audit import tables
from tests.audit.cases import BUILT_IN, PLUG_INS, Case, Descent, Fit, keys_of
from tests.audit.functions import DECLARED, TYPED
from tests.audit.table_oracle import TableOracle

PROXIMAL = "batch", "fista", "saga", "coordinate", "analytic", "my_batch"
NEED_BUILT_IN_LOSS = "saga", "coordinate", "analytic"
NEED_ROWS = *NEED_BUILT_IN_LOSS, "sgd", "svrg", "my_sgd", "my_svrg"
OPTIONS = {
    "average": (False, False, True),
    "beta": (0.9, 0.9, 0.5, 0.99),
    "beta1": (0.9, 0.9, 0.5),
    "beta2": (0.999, 0.999, 0.9),
    "decay": (0.1, 0.01, 1.0),
    "eps": (1e-8, 1e-8, 1e-3),
    "memory": (10, 1, 3),
    "restart": (False, True),
    "rho": (0.99, 0.9),
    "shrink": (0.5, 0.1, 0.8),
    "shuffle": (True, True, False),
    "sufficient": (0.3, 1e-4),
}


def pick(random, *choices):
    return choices[random.integers(len(choices))]


def draw(seed):
    """The same seed gives the same case, as long as gdexp chooses the same η for `auto`."""
    random = np.random.default_rng(seed)
    problem = _fit(random) if random.random() < 0.72 else _descent(random)
    method = pick(random, *_suited_methods(problem))
    case = Case(problem, method, {} if method == "analytic" else _keys(random, problem, method))
    if "lr" in keys_of(method):
        case = _with_rate(random, case)
    if isinstance(problem, Descent) and not problem.function.landscape:
        # A power of two, from 1e-12 to 1e16, leaves every step exactly as it was.
        scale = pick(random, 1.0, 2.0 ** int(random.integers(-40, 54)))
        case = case.rescaled(scale, pick(random, 0.0, 0.0, -1.0, 3.0, 100.0))
    return case


def _fit(random):
    loss = pick(random, *["least_squares", "logistic"] * 8, "huber", "log_cosh", "cauchy")
    classes = pick(random, 2, 2, 3, 3, 4) if loss == "logistic" else 0
    kind = "two groups" if loss == "cauchy" else pick(random, *tables.KINDS)
    x, y = tables.two_groups(random) if loss == "cauchy" else tables.table(random, kind, classes)
    sparse_share = {"sparse": 0.8, "dates": 0.5, "timestamps": 0.5}.get(kind, 0.15)
    sparse = bool(random.random() < sparse_share or not x.any(axis=0).all())
    design = {"standardize": pick(random, True, False), "intercept": bool(random.random() < 0.8)}
    fit = Fit(x, y, loss, sparse=sparse, kind=kind, **design)
    if fit.is_users:
        return fit
    fit = replace(fit, reduction=pick(random, "mean", "mean", "mean", "sum"))
    fit = replace(fit, l2=pick(random, 0.0, 0.0, 0.0, 1e-3, 0.1, 10 ** random.uniform(-10, -4)))
    if random.random() < 0.2:
        share = 10 ** pick(random, random.uniform(-9, -2), random.uniform(-2, 0.5))
        fit = replace(fit, l1=share * TableOracle(fit).largest_useful_l1)
    return fit


def _descent(random):
    return Descent(pick(random, *(DECLARED if random.random() < 0.25 else TYPED)))


def _suited_methods(problem):
    # Plain and sampled steps have the most verdicts to tell apart, so they come more often.
    methods = [*BUILT_IN, *PLUG_INS, "batch", "sgd"]
    if isinstance(problem, Descent):
        return [method for method in methods if method not in NEED_ROWS]
    if problem.is_users:
        return [method for method in methods if method not in NEED_BUILT_IN_LOSS]
    if problem.reduction == "sum":  # There a plug-in's sampled gradient is not that of `sgd`.
        methods.remove("my_sgd")
    return [method for method in methods if method in PROXIMAL or not problem.l1]


def _keys(random, problem, method):
    on_rows, own = isinstance(problem, Fit), keys_of(method)
    keys = {key: pick(random, *values) for key, values in OPTIONS.items() if key in own}
    has_gap = problem.loss != "cauchy" if on_rows else problem.function.has_declared_minima
    keys["stop"] = pick(random, *["step"] * 4, "loss", "gradient", "gap" if has_gap else "step")
    if random.random() < 0.4:
        keys["tol"] = pick(random, 1e-2, 1e-2, 1e-4, 1e-4, 1e-11, 0.0)
    keys["init"] = _init(random, problem) if on_rows else _start(random, problem.function)
    if on_rows and "batch_size" in own:
        keys["batch_size"] = pick(random, 1, 4, *[None] * (method != "sgd"), pick(random, 1, None))

    # Interpreted steps are slow, so they get low caps.
    interpreted = method in PLUG_INS or not on_rows or problem.is_users
    if Case(problem, method, keys).batch:
        epochs = pick(random, 3, 10) if interpreted else pick(random, 3, 20.5, 100)
        return keys | {"max_epochs": epochs}
    return keys | {"max_iter": pick(random, 20, 300, 1000 if interpreted else 3000)}


def _init(random, fit):
    classes = len(np.unique(fit.y)) if fit.loss == "logistic" else 1
    size = (fit.x.shape[1] + fit.intercept) * (classes if classes > 2 else 1)
    if fit.loss == "cauchy":
        return pick(random, "auto", (fit.y.max() * np.eye(size)[0]).tolist())
    # A listed start gives scores of about 1, and is 0 on an empty column as a random one is.
    sizes = np.abs(np.column_stack([np.ones((len(fit.x), int(fit.intercept))), fit.x])).max(axis=0)
    listed = random.standard_normal(size) / np.resize(np.where(sizes, sizes, np.inf), size)
    return pick(random, *["auto"] * 6, "random", listed.tolist())


def _start(random, function):
    """Anywhere, or at 0 in one variable, from where symmetry leads to a saddle or a maximum."""
    start = random.uniform(-3, 3, function.size)
    if random.random() < 0.3:
        start[random.integers(function.size)] = 0.0
    return start.round(pick(random, 0, 2, 2, 2)).tolist()


def _with_rate(random, case):
    """Mostly a number, from far below gdexp's own choice to far above it."""
    problem, chance = case.problem, random.random()
    if case.method not in PLUG_INS:
        if random.random() < 0.3:
            case = case.with_keys(schedule=pick(random, "constant", "cosine", "inverse_time"))
        if chance < 0.3:
            return case
        built_in_loss = isinstance(problem, Fit) and not problem.is_users
        if chance < 0.32 and built_in_loss:
            return case.with_keys(lr="tune")
        quadratic = built_in_loss and problem.loss == "least_squares" and not problem.l1
        takes_optimal = case.method in ("batch", "momentum") and not case.batch
        if chance < 0.45 and quadratic and takes_optimal and not problem.sparse:
            return case.with_keys(lr="optimal")
    first_step = Case(problem, case.steps_of, case.keys | {"max_iter": 1, "stop": "step"})
    factor = 10 ** pick(random, random.uniform(-3, 2), random.uniform(-0.5, 1))
    return case.with_keys(lr=first_step.solve().metrics["lr"] * factor)
