"""Carrying out jobs, here or on a cluster: each becomes a folder of files. No store is opened."""

import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from gdexp.config.run import build, is_tuned
from gdexp.data.prepare import Prepared, load
from gdexp.data.targets import TargetFacts
from gdexp.engine.lockstep import side_by_side, together
from gdexp.engine.problem import Problem
from gdexp.engine.threads import one_blas_thread, own_core
from gdexp.errors import OUT_OF_MEMORY, GdexpError, Unsuited
from gdexp.grouping import grouped
from gdexp.methods.base import Iterative
from gdexp.ranking.record import Run
from gdexp.redaction import on_record, screen_only, screen_wordings
from gdexp.reference.linear import LinearProblem
from gdexp.reference.problems import make_problem
from gdexp.runner.assess import assess
from gdexp.runner.jobs import Job, data_identity, problem_identity
from gdexp.runner.validate import cross_validated
from gdexp.settings import as_words, shown
from gdexp.solver.intervals import intervals_in
from gdexp.solver.solve import solve
from gdexp.solver.users_metrics import last_values, users_curves
from gdexp.store.curves import POINTS, for_storage, thinned
from gdexp.store.files import FORMAT, Artifacts, write_result
from gdexp.store.provenance import data_path, digest, file_stamp, plugin_targets

_THETAS_AS_METRICS = 16  # More would crowd MLflow's table, and theta.json has them all.


class ProblemCache:
    """Holds one dataset and one problem at a time. Jobs come sorted, so each is prepared once."""

    def __init__(self) -> None:
        self._data_identity: tuple[str, TargetFacts] | None = None
        self._problem_identity = ""
        self.data: Prepared | None = None
        self.problem: Problem | None = None
        self.generated_digest = ""

    def set_up(self, job: Job) -> Problem:
        config, path = job.config, data_path(job.config, job.root)
        objective = build(config, "objective", job.root)
        if problem_identity(job) != self._problem_identity:
            self._problem_identity, self.problem = "", None
        if (identity := (data_identity(job), TargetFacts.of(objective))) != self._data_identity:
            self._data_identity, self.data, self.generated_digest = None, None, ""
            self._stamp = path and file_stamp(path)
            if "dataset" in config:
                self.data = load(build(config, "dataset", job.root), path, objective)
                if not path:
                    self.generated_digest = digest(self.data.design.x.data, self.data.design.y.data)
            self._stamp_after = path and file_stamp(path)
            self._data_identity = identity
        if job.stamp and not job.stamp == self._stamp == self._stamp_after:
            raise GdexpError(f"{path} changed while the sweep ran. Repeat the command.")
        if self.problem is None:
            self.problem = make_problem(objective, self.data.design if self.data else None)
            self._problem_identity = problem_identity(job)
        return self.problem

    def warm_up(self, job: Job, is_idle: Callable[[], bool]) -> None:
        """Load and compile ahead, while the launching command is still opening the store."""
        with suppress(Exception), one_blas_thread():  # The real attempt will report it.
            if not plugin_targets(job.config):
                problem, optimizer = self.set_up(job), build(job.config, "optimizer", job.root)
                if isinstance(optimizer, Iterative):
                    optimizer = optimizer.at_rate(1.0) if optimizer.is_tuned else optimizer
                    optimizer = replace(optimizer, max_iter=1)
                if is_idle():
                    solve(problem, optimizer, 0)

    def carry_out(self, pending: Path, workers: int | None, jobs: Sequence[Job]) -> None:
        with one_blas_thread():
            for _, family in groupby(jobs, problem_identity):
                self._carry_out_family(pending, workers, list(family))

    def _carry_out_family(self, pending: Path, workers: int | None, jobs: list[Job]) -> None:
        try:
            problem = self.set_up(jobs[0])
        except (Exception, SystemExit) as error:
            for job in jobs:
                write_result(pending / job.key, _failure(error))
            return

        def one(job: Job) -> None:
            try:
                result = self._result(problem, job)
            except CancelledError:
                raise
            except (Exception, SystemExit) as error:
                result = _failure(error), None
            write_result(pending / job.key, *result)

        # Users' code may not be safe on threads, and would gain nothing from them. A loss of one
        # row is the exception, since it cannot change its own state.
        has_plugins = any(plugin_targets(job.config) for job in jobs)
        is_safe = isinstance(problem, LinearProblem) or not has_plugins
        # One worker keeps the order of the jobs, which tells whose run has killed the process.
        may_share = problem.is_large and is_safe and workers != 1
        may_share &= not (self.data and self.data.folds)  # Each fold has rows of its own.
        orders = {job.key: _row_order(problem, job) if may_share else None for job in jobs}
        apart = []
        for alike in grouped(jobs, lambda job: orders[job.key]):
            if orders[alike[0].key] and len(alike) > 1:
                together(problem, [partial(one, job) for job in alike], workers)
            else:
                apart += alike
        # Threads that all need the interpreter would only get in each other's way.
        threads = 1 if has_plugins or problem.interpreted else workers
        side_by_side([partial(one, job) for job in apart], threads)

    def _result(self, problem: Problem, job: Job) -> tuple[dict[str, Any], Artifacts | None]:
        config, data = job.config, self.data
        optimizer = build(config, "optimizer", job.root)
        accuracy = config.get("report", {}).get("accuracy")
        seed, intervals = config["seed"], intervals_in(config["optimizer"])
        fit = partial(solve, optimizer=optimizer, seed=seed, accuracy=accuracy, intervals=intervals)
        outcome = fit(problem)
        with own_core():
            outcome, notices = assess(problem, data, outcome, optimizer, curvature=True)
        objective = build(config, "objective", job.root)
        if data and data.folds:
            outcome, doubts = cross_validated(outcome, problem, objective, data.folds, fit)
            notices += doubts
        theta = outcome.theta.tolist()
        leading = {
            f"theta_{j}": v
            for j, v in enumerate(outcome.theta.flat[:_THETAS_AS_METRICS].tolist())
            if np.isfinite(v)
        }
        tags = {"gdexp.status": outcome.status, "gdexp.reason": outcome.reason}
        tags["gdexp.advice"] = " ".join(as_words(outcome.advice))
        tags["gdexp.sampled"] = shown(outcome.sampled)
        tags["gdexp.random"] = shown(outcome.is_random)
        tags["gdexp.interpreted"] = shown(outcome.is_interpreted)
        tags["gdexp.dense_steps"] = shown(outcome.takes_dense_steps)
        tags["gdexp.limit_is_sharp"] = shown(outcome.limit_is_sharp)
        if data and (data.test or data.folds):
            tags["gdexp.target"] = data.recipe.target
        if self.generated_digest:
            tags["gdexp.data_digest"] = self.generated_digest
        curve = outcome.curve
        if not job.whole_curve:
            run = Run(config, "", metrics=outcome.metrics, tags=tags)
            curve = for_storage(curve, run, max(POINTS, job.curve_points))
        with own_core():
            own, doubts = users_curves(outcome, optimizer, objective, curve["step"])
        curve, notices = curve | own, [*notices, *map(on_record, doubts)]
        if notices:
            tags["gdexp.notices"] = "\n".join(" ".join(notice.split("\n")) for notice in notices)
        logged = thinned(curve, job.curve_points)
        record = {
            "tags": tags,
            "metrics": outcome.metrics | leading | last_values(own),
            "steps": logged["step"].tolist(),
            "curves": {
                name: logged[name].tolist() for name in ("loss", "gap", *own) if name in curve
            },
            "dataset": data and _dataset_facts(job, data),
            "screen_wordings": (data.screen_wordings if data else {}) | screen_wordings(doubts),
        }
        model = {
            "format": FORMAT,
            "names": data.recipe.names if data else problem.variables,
            "theta": theta,
            "optimum": None if outcome.optimum is None else outcome.optimum.tolist(),
            "status": outcome.status,
            "recipe": data and data.recipe.to_json(),
            "notices": notices,
        }
        return record, Artifacts(model, curve, config, outcome.trials)


def _row_order(problem: Problem, job: Job) -> str | None:
    """The job's order of rows, if it has a single descent that can go in step with others."""
    with suppress(Exception, SystemExit):  # The run itself will report it.
        optimizer = build(job.config, "optimizer", job.root)
        if isinstance(optimizer, Iterative) and not is_tuned(job.config):
            return optimizer.row_order(problem, job.config["seed"])
    return None


def _dataset_facts(job: Job, data: Prepared) -> dict[str, Any]:
    name, path = job.config["dataset"]["name"], job.config["dataset"].get("path")
    profile = {"rows": data.design.count, "target": data.recipe.target}
    return {"name": Path(path).name if path else name, "source": path or name, "profile": profile}


def _failure(error: BaseException) -> dict[str, Any]:
    cause = _cause(error)
    return {
        "failure": on_record(cause),
        "skipped": isinstance(error, Unsuited),
        "screen_wordings": screen_wordings([cause]),
    }


def _cause(error: BaseException) -> str:
    if isinstance(error, GdexpError):
        return error.marked
    if isinstance(error, MemoryError):
        return OUT_OF_MEMORY
    place = traceback.extract_tb(error.__traceback__)[-1]
    text = screen_only(f": {error}")  # A library or a plug-in may quote the data.
    return f"{type(error).__name__}{text} ({place.filename}, line {place.lineno})."


def carry_out_chunk(pending: Path, jobs: Sequence[Job]) -> None:
    """One job of a launcher, which has taken the cores into account already."""
    ProblemCache().carry_out(pending, 1, jobs)
