"""What one job leaves behind: the record for the store, and the content of its files."""

import traceback
from pathlib import Path
from typing import Any

from gdexp.config.run import build
from gdexp.data.prepare import Prepared
from gdexp.engine.problem import Problem
from gdexp.engine.threads import own_core
from gdexp.errors import OUT_OF_MEMORY, GdexpError, Unsuited
from gdexp.ranking.record import Run
from gdexp.redaction import on_record, screen_only, screen_wordings
from gdexp.runner.assess import solve_and_assess
from gdexp.runner.jobs import Job
from gdexp.settings import as_words, shown
from gdexp.solver.intervals import intervals_in
from gdexp.solver.solve import Outcome, finite
from gdexp.solver.users_metrics import last_values, users_curves
from gdexp.store.curves import POINTS, for_storage, thinned
from gdexp.store.files import FORMAT, Artifacts

_THETAS_AS_METRICS = 16  # More would crowd MLflow's table, and theta.json has them all.


def result_of(
    job: Job, problem: Problem, data: Prepared | None, generated_digest: str
) -> tuple[dict[str, Any], Artifacts]:
    """Run a job on its problem. `generated_digest` is empty unless the data was generated."""
    config = job.config
    optimizer, objective = (build(config, group, job.root) for group in ("optimizer", "objective"))
    outcome, notices = solve_and_assess(
        problem,
        data,
        objective,
        optimizer,
        seed=config["seed"],
        accuracy=config.get("report", {}).get("accuracy"),
        intervals=intervals_in(config["optimizer"]),
        curvature=True,
    )
    tags, curve = _tags(outcome, data, generated_digest), outcome.curve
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
        "metrics": outcome.metrics | _leading_thetas(outcome) | last_values(own),
        "steps": logged["step"].tolist(),
        "curves": {name: logged[name].tolist() for name in ("loss", "gap", *own) if name in curve},
        "dataset": data and _dataset_facts(job, data),
        "screen_wordings": (data.screen_wordings if data else {}) | screen_wordings(doubts),
    }
    model = {
        "format": FORMAT,
        "names": data.recipe.names if data else problem.variables,
        "theta": outcome.theta.tolist(),
        "optimum": None if outcome.optimum is None else outcome.optimum.tolist(),
        "status": outcome.status,
        "recipe": data and data.recipe.to_json(),
        "notices": notices,
    }
    return record, Artifacts(model, curve, config, outcome.trials)


def _tags(outcome: Outcome, data: Prepared | None, generated_digest: str) -> dict[str, str]:
    tags = {
        "gdexp.status": outcome.status,
        "gdexp.reason": outcome.reason,
        "gdexp.advice": " ".join(as_words(outcome.advice)),
        "gdexp.sampled": shown(outcome.sampled),
        "gdexp.random": shown(outcome.is_random),
        "gdexp.interpreted": shown(outcome.is_interpreted),
        "gdexp.dense_steps": shown(outcome.takes_dense_steps),
        "gdexp.limit_is_sharp": shown(outcome.limit_is_sharp),
    }
    if data and (data.test or data.folds):
        tags["gdexp.target"] = data.recipe.target
    if generated_digest:
        tags["gdexp.data_digest"] = generated_digest
    return tags


def _leading_thetas(outcome: Outcome) -> dict[str, float]:
    leading = outcome.theta.flat[:_THETAS_AS_METRICS].tolist()
    return finite({f"theta_{j}": value for j, value in enumerate(leading)})


def _dataset_facts(job: Job, data: Prepared) -> dict[str, Any]:
    name, path = job.config["dataset"]["name"], job.config["dataset"].get("path")
    profile = {"rows": data.design.count, "target": data.recipe.target}
    return {"name": Path(path).name if path else name, "source": path or name, "profile": profile}


def failure_of(error: BaseException) -> dict[str, Any]:
    """The record of a job that an error has ended."""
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
