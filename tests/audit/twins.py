"""A run that takes the same steps in another guise must get the same status."""

from dataclasses import replace

import numpy as np

from tests.audit.cases import PLUG_INS, Descent

SHARE = 0.4  # of full-batch fits that are repeated on the same table in another form
SAME = 1e-9  # the relative difference in θ up to which two runs took the same steps


def twins(case, random):
    """Each twin of a case, after what was changed in it."""
    problem = case.problem
    if case.method in PLUG_INS:
        yield "being a plug-in", replace(case, method=case.steps_of)
    elif isinstance(problem, Descent):
        if (problem.scale, problem.offset) != (1, 0):
            yield "J's scale or offset", case.rescaled(1.0, 0.0)
    elif not case.batch and random.random() < SHARE:
        order = random.permutation(len(problem.y))
        yield "the rows' order", case.with_problem(x=problem.x[order], y=problem.y[order])
        # Standardizing centres dense columns beside an intercept, and a dense empty one is dropped.
        if not (problem.standardize and problem.intercept) and problem.x.any(axis=0).all():
            yield "sparse or dense", case.with_problem(sparse=not problem.sparse)


def same_steps(one, other):
    """Runs that are chaotic, or stop within rounding of their tolerance, fail this test."""
    close = np.abs(one.theta - other.theta) <= SAME * np.abs(one.theta).max()
    return one.iterations == other.iterations and close.all()


def faults(run, random):
    for change, twin in twins(run.case, random):
        _, other = twin.solve_or_start()
        if other.status != run.result.status and same_steps(run.result, other):
            yield f"status depends on {change}", f"{run.result.status}, and else {other.status}"
