"""Carrying out jobs, here or on a cluster: each becomes a folder of files. No store is opened."""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from gdexp.config.run import build, is_tuned
from gdexp.data.prepare import Prepared, load
from gdexp.data.targets import TargetFacts
from gdexp.engine.lockstep import side_by_side, together
from gdexp.engine.problem import Problem
from gdexp.engine.threads import one_blas_thread
from gdexp.errors import GdexpError
from gdexp.grouping import grouped
from gdexp.methods.base import Iterative
from gdexp.reference.linear import LinearProblem
from gdexp.reference.problems import make_problem
from gdexp.runner.jobs import Job, data_identity, problem_identity
from gdexp.runner.results import failure_of, result_of
from gdexp.solver.solve import solve
from gdexp.store.files import Artifacts, write_result
from gdexp.store.provenance import data_path, digest, file_stamp, plugin_targets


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
                write_result(pending / job.key, failure_of(error))
            return

        def one(job: Job) -> None:
            result: tuple[dict[str, Any], Artifacts | None]
            try:
                result = result_of(job, problem, self.data, self.generated_digest)
            except CancelledError:
                raise
            except (Exception, SystemExit) as error:
                result = failure_of(error), None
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


def _row_order(problem: Problem, job: Job) -> str | None:
    """The job's order of rows, if it has a single descent that can go in step with others."""
    with suppress(Exception, SystemExit):  # The run itself will report it.
        optimizer = build(job.config, "optimizer", job.root)
        if isinstance(optimizer, Iterative) and not is_tuned(job.config):
            return optimizer.row_order(problem, job.config["seed"])
    return None


def carry_out_chunk(pending: Path, jobs: Sequence[Job]) -> None:
    """One job of a launcher, which has taken the cores into account already."""
    ProblemCache().carry_out(pending, 1, jobs)
