"""A run as it is recorded. Rankings and views know nothing else of it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from gdexp.settings import Config, dotted
from gdexp.verdict.status import Status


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

    @cached_property
    def flat(self) -> dict[str, Any]:
        return dotted(self.config)

    @property
    def status(self) -> Status:
        return Status(self.tags["gdexp.status"])

    @property
    def reason(self) -> str:
        return self.tags.get("gdexp.reason", "")

    @property
    def notices(self) -> list[str]:
        return self.tags.get("gdexp.notices", "").splitlines()

    @property
    def samples(self) -> bool:
        if "gdexp.sampled" in self.tags:
            return self.tags["gdexp.sampled"] == "true"
        return 0 < (self.flat.get("optimizer.batch_size") or 0) < self.metrics.get("n_samples", 0)

    @property
    def limit_is_sharp(self) -> bool:
        """Whether descent diverges past `lr_limit`. For sampling and logistic it need not."""
        if "gdexp.limit_is_sharp" in self.tags:
            return self.tags["gdexp.limit_is_sharp"] == "true"
        return "lr_limit" in self.metrics and not self.samples and "accuracy" not in self.metrics

    def take(self, stored: Stored) -> None:
        self.run_id, self.metrics, self.tags = stored.run_id, stored.metrics, stored.tags

    def fail(self, reason: str, skipped: bool = False) -> None:
        self.tags = {
            "gdexp.status": Status.SKIPPED if skipped else Status.FAILED,
            "gdexp.reason": reason,
        }
