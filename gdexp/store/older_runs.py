"""Joining runs of older formats, which lack some dataset keys, with those of today."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from gdexp.data.datasets import Dataset
from gdexp.grouping import grouped
from gdexp.ranking.record import Run
from gdexp.store.files import read_theta

Artifacts = Callable[[str], Path]


def with_newer_keys(runs: list[Run], artifacts: Artifacts) -> list[Run]:
    """The runs, with the keys that older ones lack filled in.

    An older run was prepared as if they were false. On most tables they change nothing, and then it
    takes the values of a newer run, so that the two compete on one problem.
    """
    carried_out = (run for run in runs if run.metrics)
    examples = [same[0] for same in grouped(carried_out, lambda run: run.problem)]
    newer = [run for run in examples if _newer_keys(run)]
    filled: dict[str, dict[str, bool]] = {}
    for old in (run for run in examples if "dataset" in run.config and not _newer_keys(run)):
        for new in newer:
            keys = _newer_keys(new)
            if _with_keys(old, keys).problem != new.problem:
                continue
            filled[old.problem] = dict.fromkeys(keys, False)
            # Runs on different files also become one problem, so that joining refuses them.
            if _file_changed(old, new) or _fitted_alike(old, new, artifacts):
                filled[old.problem] = keys
                break
    return [_with_keys(run, filled[run.problem]) if run.problem in filled else run for run in runs]


def _newer_keys(run: Run) -> dict[str, bool]:
    dataset = run.config.get("dataset", {})
    return {key: dataset[key] for key in Dataset.newer_keys if key in dataset}


def _with_keys(run: Run, keys: dict[str, bool]) -> Run:
    return replace(run, config=run.config | {"dataset": run.config["dataset"] | keys})


def _file_changed(old: Run, new: Run) -> bool:
    before, after = (run.tags.get("gdexp.data_digest") for run in (old, new))
    return "dataset.path" in new.flat and before != after


def _fitted_alike(old: Run, new: Run, artifacts: Artifacts) -> bool:
    """Whether both runs had the same rows and columns. Stratifying changes only classes."""
    old_model, new_model = (read_theta(artifacts(run.run_id)) for run in (old, new))
    if new.flat.get("dataset.stratify") and new_model["recipe"]["classes"]:
        return False
    same_rows = old.metrics["n_samples"] == new.metrics["n_samples"]
    return same_rows and old_model["names"] == new_model["names"]
