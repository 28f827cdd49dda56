"""A result beside the truth, with what can be measured about the run through the public API."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gdexp import Result
from tests.audit.cases import ENDING_SCHEDULES, VARIANCE_REDUCED, Case, Fit
from tests.audit.function_oracle import FunctionOracle
from tests.audit.table_oracle import TableOracle


def oracle_for(problem):
    return TableOracle(problem) if isinstance(problem, Fit) else FunctionOracle(problem)


@dataclass
class Run:
    case: Case
    result: Result
    oracle: TableOracle | FunctionOracle

    @classmethod
    def of(cls, case):
        return cls(*case.solve_or_start(), oracle_for(case.problem))

    @cached_property
    def start(self):
        init = self.case.keys.get("init", "auto")
        if init == "auto" and not self.oracle.starts_at_constant:
            return self.oracle.default_start
        return self.case.at_start().solve().theta if isinstance(init, str) else np.array(init)

    @cached_property
    def place(self):
        return self.oracle.place(self.result, self.start)

    @cached_property
    def loss(self):
        """At the end. It is infinite where it overflows."""
        loss = self.oracle.loss(self.result.theta)
        return np.inf if np.isnan(loss) else loss

    @cached_property
    def rise(self):
        """By what factor the loss has grown. It is negative for a fall."""
        initial = self.oracle.loss(self.start)
        return (self.loss - initial) / (
            abs(initial) + abs(self.oracle.least or 0) + self.oracle.precision
        )

    def losses(self, first, last):
        """The recorded curve over a share of the run."""
        shares = self.result.curve["step"] / max(self.result.iterations, 1)
        low, high = np.searchsorted(shares, [first, last])
        return self.result.curve["loss"][low : high + 1]

    # How it ended

    @property
    def cap_used(self):
        """The share of its cap that the run took. Every drawn case has one cap."""
        keys, metrics = self.case.keys, self.result.metrics
        if "max_epochs" in keys:
            return metrics["epochs"] / keys["max_epochs"] + 1e-9
        cap = keys.get("max_iter", 100_000)
        return self.result.iterations / cap if cap else 1.0

    @property
    def ran_out(self):
        """Whether a cap may have ended it, or a schedule had all but ended."""
        return self.cap_used >= (0.85 if self.case.schedule in ENDING_SCHEDULES else 1)

    @cached_property
    def met_rule(self):
        """None where that cannot be told. At the cap, a run with a higher cap tells."""
        if self.case.method == "analytic" or not self.result.iterations:
            return None
        if not self.ran_out:
            return True
        if self.case.schedule in ENDING_SCHEDULES or self.case.keys.get("lr") == "tune":
            return None
        caps = {key: 2 * cap for key, cap in self.case.keys.items() if key.startswith("max_")}
        return self.case.with_keys(**caps).solve().iterations == self.result.iterations

    # Theory

    @property
    def stability(self):
        """η over the documented limit, for a full batch that has one. Below 1 it converges."""
        case, metrics, oracle = self.case, self.result.metrics, self.oracle
        if case.batch or oracle.curvature is None or "lr" not in metrics:
            return None
        beta = metrics.get("beta", 0)
        limits = {"batch": 2, "sgd": 2}
        if oracle.quadratic:
            limits |= {"momentum": 2 * (1 + beta), "nesterov": 2 * (1 + beta) / (1 + 2 * beta)}
        limit = limits.get(case.steps_of)
        return limit and metrics["lr"] * oracle.curvature / limit

    @property
    def is_stable(self):
        return bool(self.stability and self.stability < 0.999)

    def is_unstable(self, margin):
        """Whether η is past a limit that is exact, by this factor."""
        exact = self.oracle.quadratic and self.case.schedule == "constant"
        return bool(exact and self.result.iterations and (self.stability or 0) > margin)

    # Noise

    @property
    def is_noisy(self):
        """Whether it samples rows, with nothing to cancel the noise of that."""
        return bool(self.case.batch) and self.case.steps_of not in VARIANCE_REDUCED
