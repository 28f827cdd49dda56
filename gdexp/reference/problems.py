"""The problem that an objective, built in or a user's, sets on a design."""

from dataclasses import replace
from typing import Any

import numpy as np

from gdexp.engine.design import Design
from gdexp.engine.problem import Problem
from gdexp.engine.users_penalty import UsersPenalty
from gdexp.errors import GdexpError
from gdexp.introspection import has_method
from gdexp.objectives.base import Landscape
from gdexp.objectives.custom.loss import CustomLoss
from gdexp.objectives.formula import Formula
from gdexp.objectives.row_loss import RowLoss
from gdexp.reference.composite.checks import users_penalty
from gdexp.reference.composite.problem import composite_problem
from gdexp.reference.functions.landscapes import LandscapeProblem
from gdexp.reference.functions.users import UsersProblem
from gdexp.reference.glm import GLMProblem
from gdexp.reference.least_squares import LeastSquaresProblem

_PART_OF_J = "it is only the smooth part of J"  # So no search is made for its own optimum.


@np.errstate(all="ignore")  # A user's objective is tried far from where it is meant to work.
def make_problem(objective: Any, design: Design | None) -> Problem:
    if isinstance(objective, Landscape):
        return LandscapeProblem(objective)
    if isinstance(objective, Formula):
        from gdexp.reference.functions.formulas import FormulaProblem

        return FormulaProblem(objective)
    if isinstance(objective, RowLoss) and design:
        return _row_problem(objective, design)
    return _users_problem(objective, design)


def _row_problem(objective: RowLoss, design: Design) -> Problem:
    if not (isinstance(objective, CustomLoss) and (users := _penalty_of_row_loss(objective.loss))):
        general = GLMProblem(design, objective)
        has_closed_form = general.quadratic and not design.sparse
        return LeastSquaresProblem(design, objective) if has_closed_form else general
    _check_keys_are_not_shared(objective, users, design.size)
    smooth = GLMProblem(design, objective, withdrawn=_PART_OF_J)
    if smooth.needs_prox:
        key = "objective.l1" if objective.l1 else "objective.lower or objective.upper"
        raise GdexpError(
            f"{users.name}.prox cannot be combined with {key}, since the proximal step of a sum is "
            "not one step after the other. Make that a part of your own penalty and prox."
        )
    return composite_problem(smooth, users)


def _check_keys_are_not_shared(objective: CustomLoss, users: UsersPenalty, size: int) -> None:
    """gdexp itself applies a field named l1 or l2, so the user's penalty must not use it too."""
    theta = np.arange(1.0, size + 1)
    for key in {"l1", "l2"} & {*objective.shared_keys}:
        changed = UsersPenalty(replace(objective.loss, **{key: getattr(objective, key) + 1}))
        if changed.value(theta) != users.value(theta):
            raise GdexpError(
                f"{users.name}.penalty depends on its field {key}, but gdexp itself applies "
                f"objective.{key}, so it would count twice. Rename that field."
            )


def _penalty_of_row_loss(loss: Any) -> UsersPenalty | None:
    users = users_penalty(loss)
    if not users and has_method(loss, "penalty", 1):
        raise GdexpError(
            f"{type(loss).__name__} has penalty but no method prox(self, theta, step). Add it, or "
            "for a ridge or a lasso set objective.l2 or objective.l1."
        )
    return users


def _users_problem(objective: Any, design: Design | None) -> Problem:
    users = users_penalty(objective)
    problem = UsersProblem(objective, design, withdrawn=_PART_OF_J if users else "")
    if users and problem.loss_includes_penalty:
        raise GdexpError(
            f"{users.name}.loss calls penalty, which would then count twice. Beside a prox, loss "
            "and gradient describe only the smooth part."
        )
    problem.check_gradient()
    return composite_problem(problem, users) if users else problem
