"""The problem that an objective, built in or a user's, sets on a design."""

from typing import Any

from gdexp.engine.design import Design
from gdexp.engine.problem import Problem
from gdexp.objectives.base import DataLoss, Landscape
from gdexp.reference.functions import LandscapeProblem
from gdexp.reference.least_squares import LeastSquaresProblem
from gdexp.reference.logistic import LogisticProblem
from gdexp.reference.users import UsersProblem


def pose(objective: Any, design: Design | None) -> Problem:
    if isinstance(objective, Landscape):
        return LandscapeProblem(objective)
    if isinstance(objective, DataLoss) and design:
        return (LogisticProblem if objective.classifies else LeastSquaresProblem)(design, objective)
    return UsersProblem(objective, design)
