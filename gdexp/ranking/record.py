"""A run as it is recorded. Rankings and views know nothing else of it."""

import json
import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from gdexp.engine.loop import Caps
from gdexp.methods.base import caps_of
from gdexp.ranking.labels import PROBLEM_GROUPS
from gdexp.settings import Config, dotted
from gdexp.verdict.levels import metric
from gdexp.verdict.status import Status

# Keys that are off where a run of format 1 lacks them.
_SINCE_FORMAT_2 = "dataset.interactions", "dataset.positive", "objective.l1", "optimizer.average"
MISSING = "It was deleted from the store, or never finished."  # the reason of such a run


@dataclass(frozen=True)
class Stored:
    run_id: str
    metrics: dict[str, float]
    tags: dict[str, str]


@dataclass
class Run:
    """One run of a sweep. Where a run of gdexp 0.1 lacks a tag, the fact comes from its keys."""

    config: Config
    name: str
    run_id: str = ""
    reused: bool = False
    metrics: dict[str, float] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=lambda: {"gdexp.status": "pending"})
    # How the screen words a notice or a reason that quotes cells. It is never written anywhere.
    screen_wordings: dict[str, str] = field(default_factory=dict)

    @cached_property
    def flat(self) -> dict[str, Any]:
        return dotted(self.config)

    @property
    def status(self) -> Status:
        return Status(self.tags["gdexp.status"])

    @property
    def has_failed(self) -> bool:
        """Whether it was tried and ended in an error."""
        return self.status == Status.FAILED and self.reason != MISSING

    @property
    def reason(self) -> str:
        return self.tags.get("gdexp.reason", "")

    @property
    def advice(self) -> list[str]:
        return self.tags.get("gdexp.advice", "").split()

    @property
    def notices(self) -> list[str]:
        return self.tags.get("gdexp.notices", "").splitlines()

    def on_screen(self, message: str) -> str:
        return self.screen_wordings.get(message, message)

    @property
    def samples(self) -> bool:
        if "gdexp.sampled" in self.tags:
            return self.tags["gdexp.sampled"] == "true"
        return 0 < (self.flat.get("optimizer.batch_size") or 0) < self.metrics.get("n_samples", 0)

    @property
    def caps(self) -> Caps:
        keys = self.config["optimizer"]
        return caps_of(keys.get("max_iter", "auto"), keys.get("max_epochs", "auto"), self.samples)

    @property
    def is_random(self) -> bool:
        """Whether it drew on its seed."""
        if "gdexp.random" in self.tags:
            return self.tags["gdexp.random"] == "true"
        return self.samples or self.flat.get("optimizer.init") == "random"

    @property
    def limit_is_sharp(self) -> bool:
        """Whether descent diverges past `lr_limit`. For sampling and logistic it need not."""
        if "gdexp.limit_is_sharp" in self.tags:
            return self.tags["gdexp.limit_is_sharp"] == "true"
        return "lr_limit" in self.metrics and not self.samples and "accuracy" not in self.metrics

    @cached_property
    def problem(self) -> str:
        """Equal for runs that can be compared."""
        return self._keys(*PROBLEM_GROUPS)

    @cached_property
    def setting(self) -> str:
        """Equal for runs on one problem that differ only in their seed."""
        return self._keys("optimizer.", "report.")

    @property
    def seeds(self) -> tuple[int, str]:
        """The run's, and a plug-in's own."""
        return self.config["seed"], str(self.flat.get("optimizer.seed"))

    def _keys(self, *groups: str) -> str:
        own = {k: v for k, v in self.flat.items() if k.startswith(groups) and k != "optimizer.seed"}
        return json.dumps(
            {k: v for k, v in own.items() if v or k not in _SINCE_FORMAT_2}, sort_keys=True
        )

    @property
    def tuned_values(self) -> dict[str, float]:
        """What a search chose for the optimizer's keys that were given as intervals."""
        tuned = (name for name in self.metrics if name.startswith("tuned_"))
        return {name.removeprefix("tuned_"): self.metrics[name] for name in tuned}

    @property
    def searched_keys(self) -> list[str]:
        return sorted({*self.tuned_values, *["lr"] * (self.flat.get("optimizer.lr") == "tune")})

    @property
    def is_analytic(self) -> bool:
        return str(self.config["optimizer"]["_target_"]).endswith(".Analytic")

    @property
    def is_uncounted(self) -> bool:
        """Whether it moved without ever asking the objective."""
        return bool(self.metrics["iterations"] and not self.metrics["epochs"])

    @property
    def gap(self) -> float:
        """Without an optimum, the loss ranks runs as the gap would."""
        return self.metrics.get("final_gap", self.loss) if self.loss < math.inf else math.inf

    @property
    def loss(self) -> float:
        return math.inf if self.status == Status.DIVERGED else self.metrics["final_loss"]

    def has_converged_to(self, loss: float) -> bool:
        """Whether it converged, and to a minimum that may be as low as this loss."""
        if self.status != Status.CONVERGED:
            return False
        guess = self.loss - 1e-6 * max(abs(self.loss), 1)  # Formats 1 and 2 did not record it.
        minimum = self.metrics.get("minimum_loss", self.metrics.get("optimal_loss", guess))
        return minimum <= loss

    @property
    def is_fit_to_use(self) -> bool:
        """Whether its θ predicts as well as θ*: J is within 1% of J*, or R² within 0.001."""
        if "final_gap" not in self.metrics or self.status == Status.CONVERGED:
            return self.status in (Status.CONVERGED, Status.NO_OPTIMUM)
        least, constant = self.metrics["optimal_loss"], self.metrics.get("constant_loss", 0)
        return self.gap <= max(0.01 * least, 1e-3 * constant)

    def cost(self, level: float, unit: str = "epochs") -> float:
        """The epochs or the seconds until it held a level."""
        epochs = self.metrics.get(metric(level), math.inf)
        if unit == "seconds" and 0 < epochs < math.inf and metric(level, unit) not in self.metrics:
            return self.total(unit) * epochs / self.total("epochs")  # Older runs lack the metric.
        return self.metrics.get(metric(level, unit), epochs)

    def total(self, unit: str) -> float:
        """The epochs or the seconds of the whole run."""
        return self.metrics["solve_seconds" if unit == "seconds" else "epochs"]

    def take(self, stored: Stored) -> None:
        self.run_id, self.metrics, self.tags = stored.run_id, stored.metrics, stored.tags

    def fail(self, reason: str, skipped: bool = False) -> None:
        self.tags = {
            "gdexp.status": Status.SKIPPED if skipped else Status.FAILED,
            "gdexp.reason": reason,
        }
