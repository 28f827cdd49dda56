"""Choosing among models by their loss on the same held-out rows."""

import json
import math
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

from gdexp.grouping import grouped
from gdexp.ranking.comparison import Comparison
from gdexp.ranking.labels import label, short_key, subject
from gdexp.ranking.record import Run

# These keys change the model but not its loss on a held-out row, so that loss can compare them.
# A loss's own keys, such as Huber's `delta`, change the yardstick itself.
MODEL_KEYS = (
    *("dataset.degree", "dataset.interactions"),
    *("objective.l1", "objective.l2", "objective.lower", "objective.upper"),
)
_SPLIT = "dataset.seed"


@dataclass(frozen=True, eq=False)
class Candidate:
    """One model, with a comparison of optimizers on each split."""

    name: str
    comparisons: list[Comparison]
    splits: int  # how many the sweep has

    @cached_property
    def runs(self) -> list[Run]:
        """For each split, the one that stands for the model."""
        return [c.reference or c.usable or c.runs[0] for c in self.comparisons]

    def mean(self, metric: str) -> float:
        """NaN unless it has been fitted on every split, which alone makes it comparable."""
        if len(self.runs) < self.splits or any(run.gap == math.inf for run in self.runs):
            return math.nan
        return fmean(run.metrics.get(metric, math.nan) for run in self.runs)


@dataclass(frozen=True, eq=False)
class Choice:
    name: str
    keys: list[str]  # that tell the candidates apart
    candidates: list[Candidate]

    @cached_property
    def ranking(self) -> list[Candidate]:
        scored = (c for c in self.candidates if not math.isnan(c.mean("test_loss")))
        return sorted(scored, key=lambda candidate: candidate.mean("test_loss"))

    @property
    def best(self) -> Run:
        """The winner's run on the first split, not on its luckiest."""
        return self.ranking[0].runs[0]

    def value(self, candidate: Candidate, key: str) -> Any:
        """A candidate's value of a key. If the key is off, that is False for a flag, else None."""
        is_flag = any(isinstance(c.runs[0].flat.get(key), bool) for c in self.candidates)
        return candidate.runs[0].flat.get(key, False if is_flag else None)

    def values(self, key: str) -> list[Any]:
        """The values that were tried: None, then the numbers in order, then lists as typed."""
        tried = (self.value(candidate, key) for candidate in self.candidates)
        distinct = [
            same[0] for same in grouped(tried, lambda v: tuple(v) if isinstance(v, list) else v)
        ]
        numbers = sorted(value for value in distinct if isinstance(value, int | float))
        lists = [value for value in distinct if isinstance(value, list)]
        return [None] * (None in distinct) + numbers + lists


def choices(comparisons: list[Comparison], varied: list[str]) -> list[Choice]:
    """Empty unless every problem of the sweep holds rows out, and has rival models."""
    keys = [key for key in varied if key in MODEL_KEYS]
    if not (keys and all(c.runs[0].flat.get("dataset.test_fraction") for c in comparisons)):
        return []
    others = [key for key in varied if key.startswith(("dataset.", "objective."))]
    others = [key for key in others if key not in (*keys, _SPLIT)]

    def alike(among: list[Comparison], by: list[str]) -> list[list[Comparison]]:
        return grouped(among, lambda c: json.dumps([c.runs[0].flat.get(key) for key in by]))

    found, all_off = [], " ".join(f"{short_key(key, keys)}=null" for key in keys)
    for rivals in alike(comparisons, others):
        splits, config = len(alike(rivals, [_SPLIT])), rivals[0].runs[0].config
        models = [
            Candidate(label(m[0].runs[0].config, keys) or all_off, m, splits)
            for m in alike(rivals, keys)
        ]
        found.append(Choice(label(config, others) or subject(config), keys, models))
    return found if all(choice.ranking and choice.candidates[1:] for choice in found) else []
