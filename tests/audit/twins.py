"""A run that takes the same steps in another guise must get the same status."""

from dataclasses import replace

import numpy as np

from tests.audit.cases import Descent
from tests.audit.combinations import drawn_methods

SHARE = 0.4  # of full-batch fits that are repeated on the same table in another form
SAME = 1e-9  # the relative difference in θ up to which two runs took the same steps


def twins(case, random):
    """Each twin of a case, after what was changed in it."""
    problem = case.problem
    if case.method != case.steps_of:
        yield "being a plug-in", replace(case, method=case.steps_of)
    elif isinstance(problem, Descent):
        if (problem.scale, problem.offset) != (1, 0):
            yield "J's scale or offset", case.rescaled(1.0, 0.0)
    elif not case.batch and random.random() < SHARE:
        order = random.permutation(len(problem.y))
        yield "the rows' order", replace(case, problem=problem.of_rows(order))
        if problem.weights is not None and (problem.weights % 1 == 0).all():
            repeated = problem.of_rows(np.repeat(order, problem.weights[order].astype(int)))
            repeated = replace(repeated, weights=None, ignored=0)
            yield "weights or repeated rows", replace(case, problem=repeated)
        # Standardizing centres dense columns beside an intercept, and a dense empty one is dropped.
        if not (problem.standardize and problem.intercept) and problem.x.any(axis=0).all():
            other = case.with_problem(sparse=not problem.sparse)
            if case.method in drawn_methods(other.problem):
                yield "sparse or dense", other


def same_steps(one, other):
    """Runs that are chaotic, or stop within rounding of their tolerance, fail this test."""
    close = np.abs(one.theta - other.theta) <= SAME * np.abs(one.theta).max()
    return one.iterations == other.iterations and close.all()


def faults(run, random):
    for change, twin in twins(run.case, random):
        _, other = twin.solve_or_start()
        if other.status != run.result.status and same_steps(run.result, other):
            yield f"status depends on {change}", f"{run.result.status}, and else {other.status}"
