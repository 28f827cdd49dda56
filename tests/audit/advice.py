"""Following a result's advice, and whether that helps."""

from dataclasses import replace

from tests.audit.cases import PLUG_INS, keys_of
from tests.audit.run import Run, oracle_for

MOST_INTERPRETED_STEPS = 500_000  # These take about ten seconds.


def followed(case, advice):
    """As the command line would take the advice, typed after the case's own keys."""
    for dotted, value in advice.items():
        group, _, key = dotted.partition(".")
        if not key:
            case = replace(case, method=value)
        elif group == "optimizer":
            case = case.with_keys(**{key: value})
        else:
            case = case.with_problem(**{key: value})
    typed = {dotted.partition(".")[2] for dotted in advice if dotted.startswith("optimizer.")}
    if unused := typed - keys_of(case.method):
        raise ValueError(f"The advice sets {unused}, which {case.method} does not take.")
    return case


def is_affordable(run):
    """Whether the advice can be followed in seconds. A plug-in's steps are not compiled."""
    case = followed(run.case, run.result.advice)
    if case.method not in PLUG_INS or not case.batch:
        return True
    return case.keys["max_epochs"] * len(case.problem.y) <= MOST_INTERPRETED_STEPS


def next_run(run):
    case = followed(run.case, run.result.advice)
    oracle = run.oracle if case.problem is run.case.problem else oracle_for(case.problem)
    return Run(*case.solve_or_start(), oracle)


def helps(run, after):
    """Whether the next run has truly converged, or has at most half the gap.

    Where the advice changes the loss, as a penalty does, both gaps are those of the new loss. Where
    it names another start, or the function has no minimum, any lower place will do.
    """
    oracle = after.oracle
    if after.result.status == "converged" and after.place.at_minimum is not False:
        return True
    before = run.loss if oracle is run.oracle else oracle.loss(run.result.theta)
    floor = oracle.floor(after.result.theta)
    if floor is None or "optimizer.init" in run.result.advice:
        return bool(after.loss < before - oracle.precision)
    if abs(before - floor) < 1e-3 * oracle.precision:  # The oracle cannot resolve so small a gap.
        gaps = [each.result.metrics.get("final_gap") for each in (run, after)]
        return None not in gaps and gaps[1] <= gaps[0] / 2
    return bool(after.loss - floor <= (before - floor) / 2)
