"""The problem that an objective, built in or a user's, sets on a design."""

from typing import Any

import numpy as np

from gdexp.engine.design import Design
from gdexp.engine.problem import Problem
from gdexp.objectives.base import Landscape
from gdexp.objectives.formula import Formula
from gdexp.objectives.row_loss import RowLoss
from gdexp.reference.functions.landscapes import LandscapeProblem
from gdexp.reference.functions.users import UsersProblem
from gdexp.reference.glm import GLMProblem
from gdexp.reference.least_squares import LeastSquaresProblem


@np.errstate(all="ignore")  # A user's objective is tried far from where it is meant to work.
def make_problem(objective: Any, design: Design | None) -> Problem:
    if isinstance(objective, Landscape):
        return LandscapeProblem(objective)
    if isinstance(objective, Formula):
        from gdexp.reference.functions.formulas import FormulaProblem

        return FormulaProblem(objective)
    if isinstance(objective, RowLoss) and design:
        has_closed_form = (
            objective.is_quadratic(design.size - design.intercept) and not design.sparse
        )
        return (LeastSquaresProblem if has_closed_form else GLMProblem)(design, objective)
    problem = UsersProblem(objective, design)
    problem.check_gradient()
    problem.find_minima()
    return problem
