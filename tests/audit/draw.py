"""One case from one seed. Only methods that suit the problem are drawn."""

from dataclasses import replace

import numpy as np

from tests.audit import tables
from tests.audit.cases import PLUG_INS, VARIANCE_REDUCED, Case, Descent, Fit, keys_of
from tests.audit.combinations import COMBINATIONS, ON_FUNCTIONS, drawn_methods
from tests.audit.functions import DECLARED, TYPED
from tests.audit.losses import LOSSES
from tests.audit.table_loss import TableLoss
from tests.audit.table_oracle import TableOracle

SCHEDULES = "constant", "cosine", "inverse_time", "inverse_sqrt", "linear"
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
    problem = _fit(random) if random.random() < 0.8 else _descent(random)
    method = pick(random, *(drawn_methods(problem) if isinstance(problem, Fit) else ON_FUNCTIONS))
    case = Case(problem, method, {} if method == "analytic" else _keys(random, problem, method))
    if "lr" in keys_of(method):
        case = _with_rate(random, case)
    if isinstance(problem, Descent) and not problem.function.landscape:
        # A power of two, from 1e-12 to 1e16, leaves every step exactly as it was.
        scale = pick(random, 1.0, 2.0 ** int(random.integers(-40, 54)))
        case = case.rescaled(scale, pick(random, 0.0, 0.0, -1.0, 3.0, 100.0))
    return case


def _fit(random):
    shares = np.array([each.share for each in COMBINATIONS])
    loss, layouts, term, *_ = COMBINATIONS[random.choice(len(shares), p=shares / shares.sum())]
    fit = _table(random, loss, layouts)
    if fit.facts.form == "table":
        return fit
    fit = replace(fit, reduction=pick(random, "mean", "mean", "mean", "sum"))
    fit = replace(fit, l2=pick(random, 0.0, 0.0, 0.0, 1e-3, 0.1, 10 ** random.uniform(-10, -4)))
    if random.random() < 0.25:
        weights = tables.weights(random, len(fit.y))
        fit = replace(fit, weights=weights, ignored=pick(random, 0, 0, 2))
    fit = replace(fit, balanced=bool(fit.classifies and random.random() < 0.15))
    if loss == "huber" and random.random() < 0.5:
        fit = replace(fit, delta=float(fit.y.std() * 10 ** random.uniform(-2, 0.5)))
    if term in ("l1", "group_l1") or (term == "bounds" and random.random() < 0.25):
        share = 10 ** pick(random, random.uniform(-9, -2), random.uniform(-2, 0.5))
        key = "group_l1" if term == "group_l1" else "l1"
        fit = replace(fit, **{key: share * TableLoss(fit).largest_useful_l1})
    return _bounded(random, fit) if term == "bounds" else fit


def _table(random, loss, layouts):
    facts = LOSSES[loss]
    classes = {"classes": pick(random, 2, 2, 3, 3, 4), "two classes": 2}.get(facts.target, 0)
    while True:
        kind = pick(random, *tables.KINDS) if facts.convex else "two groups"
        if facts.convex:
            x, y = tables.table(random, kind, classes, counts=facts.target == "counts")
        else:
            x, y = tables.two_groups(random)
        sparse_share = {"sparse": 0.8, "dates": 0.5, "timestamps": 0.5}.get(kind, 0.15)
        sparse = bool(random.random() < sparse_share or not x.any(axis=0).all())
        if ("sparse" if sparse else "dense") in layouts:
            break
    design = {"standardize": pick(random, True, False), "intercept": bool(random.random() < 0.8)}
    return Fit(x, y, loss, sparse=sparse, kind=kind, **design)


def _bounded(random, fit):
    """Signs, a box, or a list. Some bounds are met and some are not, and some leave out 0."""
    table = TableLoss(fit)
    spreads = table.deviation(table.columns)[table.penalized].astype(float)
    sizes = (fit.y.std() if fit.facts.target == "real" else 1.0) / np.where(spreads, spreads, 1)
    # A bound that leaves out 0 moves the start, whose scores should stay of an ordinary size.
    safe = sizes * spreads / np.maximum(np.abs(fit.x).max(axis=0), 1e-300) / len(sizes)
    listed = [
        pick(random, (None, None), (0.0, None), (None, 0.0), (-size, size), (near, None))
        if random.random() < 0.9
        else (-near, -near)
        for size, near in zip((sizes * random.random()).tolist(), safe.tolist(), strict=True)
    ]
    listed[0] = (0.0, None) if listed[0] == (None, None) else listed[0]
    box = float(np.median(sizes) * 10 ** random.uniform(-1.5, 0.5))
    lists = tuple(map(list, zip(*listed, strict=True)))
    lower, upper = pick(random, (0.0, None), (0.0, None), (None, 0.0), (-box, box), lists, lists)
    return replace(fit, lower=lower, upper=upper)


def _descent(random):
    return Descent(pick(random, *(DECLARED if random.random() < 0.25 else TYPED)))


def _keys(random, problem, method):
    on_rows, own = isinstance(problem, Fit), keys_of(method)
    keys = {key: pick(random, *values) for key, values in OPTIONS.items() if key in own}
    if on_rows:
        has_gap = problem.facts.convex and problem.facts.smooth
    else:
        has_gap = problem.function.has_declared_minima
    keys["stop"] = pick(random, *["step"] * 4, "loss", "gradient", "gap" if has_gap else "step")
    if random.random() < 0.4:
        keys["tol"] = pick(random, 1e-2, 1e-2, 1e-4, 1e-4, 1e-11, 0.0)
    keys["init"] = _init(random, problem) if on_rows else _start(random, problem.function)
    if on_rows and "batch_size" in own:
        sizes = 1, 4, *[None] * (method != "sgd"), pick(random, 1, None)
        keys["batch_size"] = pick(random, *((1, 1, 4, 5) if method in VARIANCE_REDUCED else sizes))

    # Interpreted steps are slow, so they get low caps.
    interpreted = method in PLUG_INS or not on_rows or problem.facts.form == "table"
    if Case(problem, method, keys).batch:
        epochs = pick(random, 3, 10) if interpreted else pick(random, 3, 20.5, 100)
        return keys | {"max_epochs": epochs}
    return keys | {"max_iter": pick(random, 20, 300, 1000 if interpreted else 3000)}


def _init(random, fit):
    table = TableLoss(fit)
    if not fit.facts.convex:
        return pick(random, "auto", (fit.y.max() * np.eye(len(table.means))[0]).tolist())
    # A listed start gives scores of about 1, and is 0 on an empty column as a random one is.
    sizes = np.abs(table.design).max(axis=0)
    listed = random.standard_normal(table.origin.shape) / np.where(sizes, sizes, np.inf)
    listed = np.clip(listed, table.lower, table.upper).ravel()
    # From a random start on large raw columns, a count's mean overflows, which is rightly refused.
    overflows = fit.facts.target == "counts" and not fit.standardize and sizes.sum() > 100
    return pick(random, *["auto"] * 6, "auto" if overflows else "random", listed.tolist())


def _start(random, function):
    """Anywhere, or at 0 in one variable, from where symmetry leads to a saddle or a maximum."""
    start = random.uniform(-3, 3, function.size)
    if random.random() < 0.3:
        start[random.integers(function.size)] = 0.0
    return start.round(pick(random, 0, 2, 2, 2)).tolist()


def _with_rate(random, case):
    """Mostly a number, from far below gdexp's own choice to far above it."""
    problem, chance = case.problem, random.random()
    if random.random() < 0.35:
        case = case.with_keys(schedule=pick(random, *SCHEDULES))
    if random.random() < 0.12:  # The shortest run that is drawn, of `svrg`, has two steps.
        is_long = not case.batch or case.keys["max_epochs"] >= 20
        case = case.with_keys(warmup=pick(random, 3, 10) if is_long else 1)
    if case.method not in PLUG_INS:
        if chance < 0.3:
            return case
        built_in_loss = isinstance(problem, Fit) and not problem.is_users
        if chance < 0.32 and built_in_loss:
            return case.with_keys(lr="tune")
        quadratic = built_in_loss and TableOracle(problem).quadratic
        takes_optimal = case.method in ("batch", "momentum") and not case.batch
        if chance < 0.45 and quadratic and takes_optimal and not problem.sparse:
            return case.with_keys(lr="optimal")
    first_step = Case(
        problem, case.steps_of, case.keys | {"max_iter": 1, "stop": "step", "warmup": 0}
    )
    factor = 10 ** pick(random, random.uniform(-3, 2), random.uniform(-0.5, 1))
    return case.with_keys(lr=first_step.solve().metrics["lr"] * factor)
