"""Cross-validation: a run's fit is repeated without each fold, and scored on that fold."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from gdexp.data.folds import Folds
from gdexp.engine.problem import Problem
from gdexp.errors import GdexpError
from gdexp.ranking.held_out import is_at_optimum, mean_score, standard_error
from gdexp.redaction import on_record
from gdexp.reference.problems import make_problem
from gdexp.solver.solve import Outcome, finite
from gdexp.verdict.status import Status

DOUBT = "Without one of the folds,"  # Every notice about a fold's fit starts so.
_FEWEST_ROWS_ON_RECORD = 10  # The loss of a smaller fold would tell too much of its rows.
_NO_SCORE = "so there is no cross-validated score."
_DOUBTS = {
    Status.DIVERGED: f"a fit diverged, {_NO_SCORE} Lower optimizer.lr.",
    Status.NO_OPTIMUM: "a fit has no optimum, so its score depends on where it stopped. "
    "Raise objective.l2.",
}
_STOPPED_SHORT = (
    "a fit stopped short of its optimum, so its score is in doubt. Allow more steps, or choose "
    "another optimizer."
)


def cross_validated(
    outcome: Outcome,
    problem: Problem,
    objective: Any,
    folds: Folds,
    fit: Callable[[Problem], Outcome],
) -> tuple[Outcome, list[str]]:
    """Add the folds' scores to the outcome of the fit on all rows, and give notices about them."""
    scores, doubts = zip(
        *(_scored(problem, objective, folds, fit, fold) for fold in range(folds.count)), strict=True
    )
    losses = [found.get("loss", math.nan) for found in scores]
    metrics: dict[str, float] = {"doubtful_folds": sum(map(bool, doubts))}
    if folds.fewest_rows >= _FEWEST_ROWS_ON_RECORD:
        metrics |= {f"cv_loss_{fold}": loss for fold, loss in enumerate(losses, 1)}
    if all(scores):
        metrics["cv_loss_se"] = standard_error(losses, 1 / folds.count)
        for name in sorted(scores[0].keys() & {"loss", "rmse", "accuracy"}):
            metrics[f"cv_{name}"] = mean_score(name, [found[name] for found in scores])
    notices = [f"{DOUBT} {doubt}" for doubt in dict.fromkeys(doubts) if doubt]
    return replace(outcome, metrics=outcome.metrics | finite(metrics)), notices


def _scored(
    whole: Problem, objective: Any, folds: Folds, fit: Callable[[Problem], Outcome], fold: int
) -> tuple[dict[str, float], str]:
    """A fold's scores, if it has any, and what is doubtful about them."""

    def set_up() -> Problem:
        return make_problem(objective, folds.design(fold))

    try:
        outcome = fit(whole.remembered(f"fold {fold}", set_up) if fold < folds.kept else set_up())
    except GdexpError as error:
        return {}, f"a fit failed, {_NO_SCORE} {on_record(error.marked)}"
    if outcome.status == Status.DIVERGED:
        return {}, _DOUBTS[outcome.status]
    # The fit has its own class weights and its own `auto` keys. Those of all rows only measure it,
    # so that every fold's loss is on one scale.
    with np.errstate(all="ignore"):
        scores = whole.held_out_metrics(outcome.theta, *folds.held_out(fold))
    if not math.isfinite(scores["loss"]):
        return {}, f"a fit's loss on that fold is not finite, {_NO_SCORE} Look for extreme rows."
    is_sound = is_at_optimum(outcome.status, outcome.metrics)
    return scores, "" if is_sound else _DOUBTS.get(outcome.status, _STOPPED_SHORT)
