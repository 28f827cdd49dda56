"""Choosing among models by their loss on the same held-out rows."""

import json
import math
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from gdexp.grouping import grouped
from gdexp.ranking.comparison import Comparison
from gdexp.ranking.labels import label, subject
from gdexp.ranking.record import Run

MODEL_KEYS = "dataset.degree", "dataset.interactions", "objective.l1", "objective.l2"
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


def choices(comparisons: list[Comparison], varied: list[str]) -> list[Choice]:
    """Empty unless every problem of the sweep holds rows out, and has rival models."""
    keys = [key for key in varied if key in MODEL_KEYS]
    if not (keys and all(c.runs[0].flat.get("dataset.test_fraction") for c in comparisons)):
        return []
    others = [key for key in varied if key.startswith(("dataset.", "objective."))]
    others = [key for key in others if key not in (*keys, _SPLIT)]

    def alike(among: list[Comparison], by: list[str]) -> list[list[Comparison]]:
        return grouped(among, lambda c: json.dumps([c.runs[0].flat.get(key) for key in by]))

    found = []
    for rivals in alike(comparisons, others):
        splits, config = len(alike(rivals, [_SPLIT])), rivals[0].runs[0].config
        models = [
            Candidate(label(m[0].runs[0].config, keys), m, splits) for m in alike(rivals, keys)
        ]
        found.append(Choice(label(config, others) or subject(config), keys, models))
    return found if all(choice.ranking and choice.candidates[1:] for choice in found) else []
