"""Choosing among models by their loss on the same held-out rows.

The choice is the simplest model within one standard error of the lowest loss (Breiman, Friedman,
Olshen and Stone, 1984). The rows are those of a run's folds, or else of its test split.
"""

import json
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from gdexp.grouping import grouped
from gdexp.ranking.comparison import Comparison
from gdexp.ranking.held_out import is_at_optimum, mean_score, standard_error
from gdexp.ranking.labels import PROBLEM_GROUPS, label, short_key, subject
from gdexp.ranking.record import Run
from gdexp.verdict.status import Status

# These keys change the model but not its loss on a held-out row, so that loss can compare them.
# A loss's own keys, such as Huber's `delta`, change the yardstick itself.
MODEL_KEYS = (
    *("dataset.degree", "dataset.interactions"),
    *("objective.l1", "objective.l2", "objective.lower", "objective.upper"),
)
_SPLIT = "dataset.seed"
_PERFECT = 1e-12  # of the constant model's loss. Fits of exact data differ by less than this.
_DIGITS = 6  # Fits of one model agree to so many, and a difference beyond them means nothing.


def is_sound(run: Run) -> bool:
    """Whether a run and the fits of all its folds are at their optima."""
    return is_at_optimum(run.status, run.metrics) and not run.metrics.get("doubtful_folds")


def _kind(run: Run) -> str:
    """How the names of its held-out metrics start. Beside folds, test rows take no part."""
    return "cv" if run.flat.get("dataset.folds") else "test"


@dataclass(frozen=True, eq=False)
class Candidate:
    """One model, with a comparison of optimizers on each split."""

    name: str
    comparisons: list[Comparison]
    splits: int  # how many the sweep has

    @cached_property
    def runs(self) -> list[Run]:
        """For each split, the one that stands for the model."""
        preferred = (filter(None, [c.reference, c.usable, *c.runs]) for c in self.comparisons)
        return [
            max(runs, key=lambda run: (is_sound(run), "cv_loss" in run.metrics))
            for runs in preferred
        ]

    @property
    def status(self) -> str:
        """The worst of its fits."""
        if len(self.runs) < self.splits:
            return "incomplete"
        worst = max(
            self.runs, key=lambda run: (run.gap == math.inf, run.status != Status.CONVERGED)
        )
        if worst.status == Status.CONVERGED and not all(map(is_sound, self.runs)):
            return "fold failed" if math.isnan(self.loss) else "fold short"
        return worst.status

    @property
    def loss_metric(self) -> str:
        return f"{_kind(self.runs[0])}_loss"

    @cached_property
    def loss(self) -> float:
        """Its mean loss on held-out rows."""
        return self.mean(self.loss_metric)

    @cached_property
    def standard_error(self) -> float:
        if math.isnan(self.loss):
            return math.nan
        if _kind(self.runs[0]) == "cv":  # Drawing the folds again brings no new rows.
            return self.mean("cv_loss_se")
        losses = [run.metrics["test_loss"] for run in self.runs]
        return standard_error(losses, self.runs[0].flat["dataset.test_fraction"])

    def mean(self, metric: str) -> float:
        """NaN unless it has been fitted on every split, which alone makes it comparable."""
        if len(self.runs) < self.splits or any(run.gap == math.inf for run in self.runs):
            return math.nan
        return mean_score(metric, [run.metrics.get(metric, math.nan) for run in self.runs])


@dataclass(frozen=True, eq=False)
class Choice:
    name: str
    keys: list[str]  # that tell the candidates apart
    candidates: list[Candidate]

    @cached_property
    def ranking(self) -> list[Candidate]:
        """The candidates that have a held-out loss, the lowest first."""
        scored = (c for c in self.candidates if not math.isnan(c.loss))
        return sorted(scored, key=lambda candidate: candidate.loss)

    @property
    def kind(self) -> str:
        return _kind(self.candidates[0].runs[0])

    @cached_property
    def limit(self) -> float:
        """The lowest loss plus its standard error, where it has one."""
        lowest = self.ranking[0]
        rounding = _PERFECT * abs(lowest.runs[0].metrics.get("constant_loss", 0))
        error = 0 if math.isnan(lowest.standard_error) else lowest.standard_error
        return lowest.loss + max(error, rounding)

    @cached_property
    def contenders(self) -> list[Candidate]:
        return [c for c in self.candidates if c.loss <= self.limit]

    @cached_property
    def size_metric(self) -> str:
        """Older runs have only counted their parameters."""
        runs = (run for candidate in self.ranking for run in candidate.runs)
        is_measured = all("effective_parameters" in run.metrics for run in runs)
        return "effective_parameters" if is_measured else "n_parameters"

    @cached_property
    def winner(self) -> Candidate:
        """Of equally large contenders, the simplest is the one that bends least to its rows."""

        def complexity(candidate: Candidate) -> list[float]:
            figures = candidate.mean(self.size_metric), -candidate.mean("train_loss")
            return [float(f"{figure:.{_DIGITS}g}") for figure in figures]

        return min(self.contenders, key=complexity)

    @property
    def best(self) -> Run:
        """The winner's run on the first split, not on its luckiest."""
        return self.winner.runs[0]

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
    flats = [comparison.runs[0].flat for comparison in comparisons]
    if not (keys and all(f.get("dataset.folds") or f.get("dataset.test_fraction") for f in flats)):
        return []
    others = [key for key in varied if key.startswith(PROBLEM_GROUPS)]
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
