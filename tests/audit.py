"""Verdicts and advice on random problems, against an independent solver.

python -m tests.audit 3000
"""

import sys
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, fields, replace
from itertools import product

import numpy as np
import scipy.sparse
from scipy.optimize import linprog, minimize
from scipy.special import logsumexp, softmax

import gdexp
from gdexp.errors import Unsuited
from gdexp.objectives.base import needs_data
from tests.support import METHODS, OBJECTIVES, option, with_ones

KINDS = "tall", "wide", "collinear", "scaled", "offset", "tiny", "outliers", "separable"
FUNCTIONS = {  # Each with its least value, by hand.
    gdexp.Parabola: (lambda w: w**2, 0.0),
    gdexp.DoubleWell: (lambda w: (w**2 - 1) ** 2 + 0.3 * w, -0.30542848374),
    gdexp.Rosenbrock: (lambda x, y: (1 - x) ** 2 + 100 * (y - x**2) ** 2, 0.0),
    gdexp.Himmelblau: (lambda x, y: (x**2 + y - 11) ** 2 + (x + y**2 - 7) ** 2, 0.0),
    gdexp.Formula: (lambda x, y: x**2 + 10 * y**2, 0.0),
}


def table(random, kind, classes):
    rows, columns = (
        (12, 20) if kind == "wide" else (random.integers(30, 150), random.integers(1, 6))
    )
    x = random.standard_normal((rows, columns))
    scores = x @ random.standard_normal((columns, max(classes, 1)))
    scores += (0.1 if kind == "separable" else 1.0) * random.standard_normal(scores.shape)
    y = scores.argmax(axis=1) * 1.0 if classes else scores[:, 0]
    y[: 2 * classes] = (
        np.arange(2 * classes) % classes if kind != "separable" and classes else y[: 2 * classes]
    )
    if kind == "collinear":
        x = np.column_stack(
            [x, x[:, 0] + 10 ** random.uniform(-6, -1) * random.standard_normal(rows)]
        )
    if kind == "scaled":
        x = x * 10 ** random.uniform(-4, 4, columns)
    if kind == "offset":
        x, y = (
            x + 10 ** random.uniform(1, 4, columns),
            y + (0 if classes else 10 ** random.uniform(0, 4)),
        )
    if kind == "tiny":
        x, y = (x * 1e-4, y) if classes else (x, y * 10 ** random.uniform(-9, -3))
    if kind == "outliers":
        x[-1] *= 10 ** random.uniform(1, 4)
    return x, y


@dataclass(frozen=True)
class Fit:
    x: np.ndarray
    y: np.ndarray
    objective: object
    standardize: bool
    sparse: bool

    def run(self, optimizer):
        x = scipy.sparse.csr_array(self.x) if self.sparse else self.x
        return gdexp.fit(x, self.y, optimizer, self.objective, standardize=self.standardize)

    @property
    def targets(self):
        """A column for each score."""
        if not self.objective.classifies:
            return self.y[:, None]
        hot = (self.y[:, None] == np.unique(self.y)) * 1.0
        return hot[:, 1:] if hot.shape[1] == 2 else hot

    def rows(self, scores):
        """The mean loss of some scores, and its slope in each."""
        targets = self.targets
        if not self.objective.classifies:
            return np.mean((scores - targets) ** 2) / 2, (scores - targets) / len(scores)
        every = np.column_stack([0 * scores, scores]) if scores.shape[1] == 1 else scores
        loss = np.mean(logsumexp(every, axis=1) - (scores * targets).sum(axis=1))
        return loss, (softmax(every, axis=1)[:, -scores.shape[1] :] - targets) / len(scores)

    @property
    def penalties(self):
        """l2 and l1 for each slope in the table's own units."""
        scale = self.x.std(axis=0) if self.standardize else np.ones(self.x.shape[1])
        unit = self.y.std() if self.standardize and not self.objective.classifies else 1
        return self.objective.l2 * scale**2, self.objective.l1 * scale * unit

    def loss(self, theta):
        theta, (l2, l1) = np.atleast_2d(theta), self.penalties
        penalty = (theta[:, 1:] ** 2 @ l2 / 2 + np.abs(theta[:, 1:]) @ l1).sum()
        return self.rows(with_ones(self.x) @ theta.T)[0] + penalty

    @property
    def constant(self):
        if not self.objective.classifies:
            return self.y.var() / 2
        shares = np.unique(self.y, return_counts=True)[1] / len(self.y)
        return -shares @ np.log(shares)

    def least(self):
        """By SciPy's L-BFGS-B on whitened columns, or on θ = u − v under an l1 penalty."""
        (l2, l1), centred = self.penalties, self.x - self.x.mean(axis=0)
        outputs, unit = self.targets.shape[1], np.sqrt(self.constant)
        if l1.any():
            basis = np.diag(1 / np.sqrt(centred.var(axis=0) + l2))
            basis, l1 = np.hstack([basis, -basis]), np.tile(l1 @ basis, 2)
        else:
            stacked = np.vstack([centred / np.sqrt(len(centred)), np.diag(np.sqrt(l2))])
            norms = np.linalg.norm(stacked, axis=0)
            _, values, vectors = np.linalg.svd(stacked / norms, full_matrices=False)
            kept = values > 1e-12 * values[0]
            basis, l1 = (vectors[kept] / norms).T / values[kept], np.zeros(kept.sum())
        shift = 0 if self.objective.classifies else self.y.mean()

        def loss(flat):
            z = unit * flat.reshape(outputs, -1)
            slopes = z[:, 1:] @ basis.T
            value, each = self.rows(centred @ slopes.T + z[:, 0] + shift)
            gradient = np.column_stack(
                [each.sum(axis=0), (each.T @ centred + l2 * slopes) @ basis + l1]
            )
            value += (slopes**2 @ l2 / 2 + z[:, 1:] @ l1).sum()
            return value / unit**2, gradient.ravel() / unit

        bounds = ([(None, None)] + [(0 if l1.any() else None, None)] * len(l1)) * outputs
        options = {"ftol": 1e-16, "gtol": 1e-11, "maxiter": 3000, "maxcor": 30}
        found = minimize(
            loss, np.zeros(len(bounds)), jac=True, method="L-BFGS-B", bounds=bounds, options=options
        )
        return found.fun * unit**2

    def has_no_optimum(self):
        """By a linear program: some θ puts no row behind, and some ahead."""
        if not self.objective.classifies or self.objective.l2 or self.objective.l1:
            return False
        left = np.linalg.svd(with_ones((self.x - self.x.mean(axis=0)) / self.x.std(axis=0)), False)[
            0
        ]
        hot = (self.y[:, None] == np.unique(self.y)) * 1.0
        pairs = [
            np.kron(own - other, row / np.linalg.norm(row))
            for row, own in zip(left, hot, strict=True)
            for other in np.eye(len(own))
        ]
        best = linprog(
            -np.sum(pairs, axis=0), A_ub=-np.array(pairs), b_ub=np.zeros(len(pairs)), bounds=(-1, 1)
        )
        return -best.fun > 1e-6

    def is_unstable(self, result):
        """Whether η·L is past the least limit of any method that has an exact one."""
        x = (
            (self.x - (0 if self.sparse else self.x.mean(axis=0))) / self.x.std(axis=0)
            if self.standardize
            else self.x
        )
        largest = np.linalg.norm(with_ones(x), 2) ** 2 / len(x)
        return (
            not self.objective.classifies
            and result.metrics["lr"] * (largest + self.objective.l2) > 4 / 3
        )


@dataclass(frozen=True)
class Descent:
    objective: object
    constant = 1.0

    def run(self, optimizer):
        return gdexp.minimize(self.objective, None, optimizer)

    def loss(self, theta):
        return FUNCTIONS[type(self.objective)][0](*theta)

    def least(self):
        return FUNCTIONS[type(self.objective)][1]

    def has_no_optimum(self):
        return False

    def is_unstable(self, result):
        curvature = {gdexp.Parabola: 2, gdexp.Formula: 20}.get(type(self.objective), 0)
        return result.metrics["lr"] * curvature > 4 / 3


def draw(seed):
    """Every method meets every objective in turn. Tables count for more than landscapes."""
    objectives = [o for o in OBJECTIVES for _ in range(8 if needs_data(o) else 1)]
    pairs = list(product(METHODS, objectives))
    (method, objective), random = pairs[seed * 101 % len(pairs)], np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    keys = {"tol": pick("auto", "auto", "auto", 1e-2, 1e-4), "max_iter": pick(20, 300, 5000)}
    keys["stop"] = pick("step", "step", "step", "loss", "gradient")
    own = {field.name for field in fields(method)}
    if needs_data(objective):
        kind, classes = pick(*KINDS), pick(2, 2, 3) if objective.classifies else 0
        while True:
            x, y = table(random, kind, classes)
            if not classes or np.bincount(y.astype(int), minlength=classes).min() > 1:
                break
        penalty = {"l2": pick(0, 0, 1e-3, 0.1), "l1": pick(0, 0, 0.01) if method.proximal else 0}
        problem = Fit(x, y, objective(**penalty), pick(True, False), pick(*[False] * 7, True))
        if "batch_size" in own:
            keys["batch_size"] = pick(1, 8, None if method().batch_size is None else 1)
    else:
        problem = Descent(objective())
        keys["init"] = random.uniform(-3, 3, FUNCTIONS[objective][0].__code__.co_argcount).tolist()
    if method(**keys).rows_per_step:
        keys |= {"max_iter": "auto", "max_epochs": pick(3, 100)}
    optimizer = method(**keys)
    if "lr" in own and random.random() < 0.7:
        auto = problem.run(replace(optimizer, max_iter=1)).metrics["lr"]
        schedule = pick("auto", "auto", "auto", "cosine", "inverse_time")
        optimizer = replace(optimizer, lr=auto * 10 ** random.uniform(-3, 2), schedule=schedule)
    return problem, optimizer


def follow(problem, optimizer, advice):
    """As the command line would, with the advice after the first keys."""
    method = option("optimizer", advice["optimizer"]) if "optimizer" in advice else type(optimizer)
    keys = vars(optimizer) | {
        key[10:]: v for key, v in advice.items() if key.startswith("optimizer.")
    }
    if "dataset.standardize" in advice:
        problem = replace(problem, standardize=True)
    if "objective.l2" in advice:
        problem = replace(problem, objective=replace(problem.objective, l2=advice["objective.l2"]))
    return problem.run(
        method(**{field.name: keys[field.name] for field in fields(method) if field.name in keys})
    )


def audit(seed):
    """The status, what is false about it, and whether its advice helped."""
    with warnings.catch_warnings(action="ignore"):
        try:
            problem, optimizer = draw(seed)
            result = problem.run(optimizer)
        except Unsuited:
            return "skipped", "", None
        status, separable = result.status, problem.has_no_optimum()
        loss, least = problem.loss(result.theta), 0.0 if separable else problem.least()
        start = result.curve["loss"][0]
        allowed = 1.01e-4 * (problem.constant if isinstance(problem, Fit) else 1e3) + 1e-12 * abs(
            least
        )
        faults = {
            "false converged": status == "converged" and (separable or not loss - least <= allowed),
            "false diverged": status == "diverged"
            and loss <= start
            and not problem.is_unstable(result),
            "false no_optimum": status == "no_optimum" and not separable,
            "wrong optimum": result.metrics.get("optimal_loss", -np.inf)
            > least + 1e-7 * problem.constant,
            "missed optimum": "optimal_loss" not in result.metrics and not separable,
        }
        helped = None
        if result.advice:
            after = follow(problem, optimizer, result.advice)
            least = min(least, result.metrics.get("optimal_loss", least))
            halved = not separable and problem.loss(after.theta) - least <= (loss - least) / 2
            tiny = (
                not separable
                and after.metrics.get("final_gap", np.inf)
                <= result.metrics.get("final_gap", 0) / 2
                < 1e-10 * problem.constant
            )
            helped = bool(after.status == "converged" or halved or tiny)
    return status, ", ".join(fault for fault, found in faults.items() if found), helped


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        found = list(pool.map(audit, range(int(sys.argv[1])), chunksize=20))
    for status, runs in Counter(status for status, _, _ in found).most_common():
        advised = [helped for s, _, helped in found if s == status and helped is not None]
        print(f"{status:14}{runs:6} runs, advice helped in {sum(advised)} of {len(advised)}")
    faults = {seed: fault for seed, (_, fault, _) in enumerate(found) if fault}
    share = np.mean([helped for _, _, helped in found if helped is not None])
    print(f"False verdicts, by seed: {faults or 'none'}. Advice helped in {share:.1%}.")
    print(
        "Unhelped seeds:", *(seed for seed, (_, _, helped) in enumerate(found) if helped is False)
    )
    sys.exit(bool(faults) or bool(share < 0.95))
