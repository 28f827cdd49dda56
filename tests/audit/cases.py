"""A case is a problem, a method and the keys that a user would type for it."""

from dataclasses import dataclass, field, fields, replace

import numpy as np
import scipy.sparse

import gdexp
from tests.audit import plugins
from tests.audit.functions import Function
from tests.audit.losses import LOSSES

BUILT_IN = {
    "batch": gdexp.Batch,
    "sgd": gdexp.SGD,
    "momentum": gdexp.Momentum,
    "nesterov": gdexp.Nesterov,
    "adam": gdexp.Adam,
    "adagrad": gdexp.AdaGrad,
    "rmsprop": gdexp.RMSProp,
    "fista": gdexp.FISTA,
    "saga": gdexp.SAGA,
    "svrg": gdexp.SVRG,
    "line_search": gdexp.LineSearch,
    "cg": gdexp.CG,
    "lbfgs": gdexp.LBFGS,
    "newton": gdexp.Newton,
    "coordinate": gdexp.Coordinate,
    "analytic": gdexp.Analytic,
}
PLUG_INS = {
    "barzilai_borwein": plugins.BarzilaiBorwein,
    # Each of these takes the steps of the built-in method whose name follows "my_".
    "my_batch": plugins.MyBatch,
    "my_sgd": plugins.MySGD,
    "my_svrg": plugins.MySVRG,
}
ADAPTIVE = "adam", "adagrad", "rmsprop"
VARIANCE_REDUCED = "saga", "svrg"
ENDING_SCHEDULES = "cosine", "linear"  # They reach 0 at the cap.


def keys_of(method):
    """The keys that a method takes."""
    if method in PLUG_INS:
        rate = {"lr", "schedule", "decay", "warmup"} if fields(PLUG_INS[method]) else set()
        return rate | {"stop", "tol", "max_iter", "max_epochs", "init"}
    return {key.name for key in fields(BUILT_IN[method])}


@dataclass(frozen=True)
class Fit:
    """A loss over the rows of a table."""

    x: np.ndarray = field(repr=False)
    y: np.ndarray = field(repr=False)
    loss: str = "least_squares"
    l2: float = 0.0
    l1: float = 0.0
    reduction: str = "mean"
    standardize: bool = True
    intercept: bool = True
    sparse: bool = False
    kind: str = "given"
    lower: float | list | None = None
    upper: float | list | None = None
    group_l1: float = 0.0  # the strength of the group lasso
    delta: float | None = None  # Huber's, or None for its default
    weights: np.ndarray | None = field(default=None, repr=False)
    balanced: bool = False
    ignored: int = 0  # how many more rows gdexp is given, with a weight of 0

    @property
    def facts(self):
        return LOSSES[self.loss]

    @property
    def is_users(self):
        return self.facts.form != "built-in"

    @property
    def classifies(self):
        return "classes" in self.facts.target

    @property
    def is_bounded(self):
        return self.lower is not None or self.upper is not None

    @property
    def needs_prox(self):
        return bool(self.l1 or self.group_l1 or self.is_bounded)

    @property
    def table(self):
        return scipy.sparse.csr_array(self.x) if self.sparse else self.x

    def of_rows(self, rows):
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, x=self.x[rows], y=self.y[rows], weights=weights)

    def objective(self):
        if self.facts.form == "table":
            return self.facts.objective()
        keys = {key: getattr(self, key) for key in ("l2", "l1", "reduction", "lower", "upper")}
        if not self.is_users:
            return self.facts.objective(**keys, **({"delta": self.delta} if self.delta else {}))
        own = (self.group_l1, int(self.intercept)) if self.loss == "group_lasso" else ()
        return gdexp.CustomLoss(loss=self.facts.objective(*own), **keys)

    def solve(self, optimizer):
        given = self
        if self.ignored:  # They would change the fit and the scales, if they counted.
            x, y = np.r_[1e3 * self.x[: self.ignored], self.x], np.r_[[0] * self.ignored, self.y]
            given = replace(self, x=x, y=y, weights=np.r_[[0] * self.ignored, self.weights])
        design = {"standardize": self.standardize, "intercept": self.intercept}
        if self.weights is not None:
            design["sample_weight"] = given.weights
        if self.balanced:
            design["class_weight"] = "balanced"
        return gdexp.fit(given.table, given.y, optimizer, self.objective(), **design)


@dataclass(frozen=True)
class Descent:
    """J = scale · (function + offset). Only a typed function has a scale or an offset."""

    function: Function
    scale: float = 1.0
    offset: float = 0.0

    def solve(self, optimizer):
        text = self.function.text
        if (self.scale, self.offset) != (1, 0):
            text = f"{self.scale!r}*({text}+({self.offset!r}))"
        return gdexp.minimize(self.function.landscape or text, None, optimizer)


@dataclass(frozen=True)
class Case:
    problem: Fit | Descent
    method: str
    keys: dict = field(default_factory=dict)

    def solve(self):
        keys = {key: value for key, value in self.keys.items() if key in keys_of(self.method)}
        try:
            if self.method in PLUG_INS:
                method = PLUG_INS[self.method](*[keys.pop("lr")] if "lr" in keys else [])
                return self.problem.solve(gdexp.Custom(method=method, **keys))
            return self.problem.solve(BUILT_IN[self.method](**keys))
        except Exception as error:
            error.add_note(f"It was raised by {self}")
            raise

    def solve_or_start(self):
        """The case and its result, or its start where gdexp rightly refuses for want of θ*."""
        try:
            return self, self.solve()
        except gdexp.GdexpError:
            if self.method == "analytic" or self.keys.get("stop") == "gap":
                start = self.at_start()
                if (result := start.solve()).optimum is None:
                    return start, result
            raise

    def with_keys(self, **keys):
        return replace(self, keys=self.keys | keys)

    def with_problem(self, **keys):
        return replace(self, problem=replace(self.problem, **keys))

    def at_start(self):
        """A case that takes no step, and so shows the start and what gdexp knows beforehand."""
        return Case(self.problem, "batch", {"max_iter": 0, "init": self.keys.get("init", "auto")})

    def rescaled(self, scale, offset):
        """The same steps on a function with another scale and offset."""
        factor, keys = scale / self.problem.scale, dict(self.keys)
        if self.method in ADAPTIVE:
            keys["eps"] = keys.get("eps", 1e-8) * factor
        elif isinstance(keys.get("lr"), float):
            keys["lr"] /= factor
        if (stop := keys.get("stop", "step")) != "step":
            keys["tol"] = keys.get("tol", 1e-8 if stop == "gradient" else 1e-14) * factor
        return Case(replace(self.problem, scale=scale, offset=offset), self.method, keys)

    @property
    def steps_of(self):
        """The built-in method whose steps it takes."""
        return self.method.removeprefix("my_")

    @property
    def batch(self):
        """The rows in a sampled step, or None for a full batch."""
        size = self.keys.get("batch_size", 1 if self.steps_of in ("sgd", "saga", "svrg") else None)
        return size if size and size < len(self.problem.y) else None

    @property
    def has_constant_rate(self):
        return self.schedule == "constant" and not self.keys.get("warmup")

    @property
    def schedule(self):
        """Under `auto`, η decays only where the steps would not die down by themselves."""
        if self.keys.get("schedule", "auto") != "auto" and "schedule" in keys_of(self.method):
            return self.keys["schedule"]
        noisy = self.batch and self.steps_of not in VARIANCE_REDUCED
        decays = (noisy and not self.keys.get("average")) or self.method in ("adam", "rmsprop")
        return "cosine" if decays and self.keys.get("lr", "auto") == "auto" else "constant"
