"""The audit of one seed."""

import traceback
import warnings
from dataclasses import dataclass, field

import numpy as np

import gdexp
from tests.audit import advice, figures, replay, statuses, twins
from tests.audit.draw import draw
from tests.audit.run import Run


@dataclass
class Finding:
    seed: int
    status: str = "failed"
    faults: dict = field(default_factory=dict)  # from each kind to its detail
    knows_optimum: bool | None = None  # None unless there is one that gdexp should know
    helped: bool | None = None  # None without advice that was followed


def faults(run):
    return dict([*figures.faults(run), *replay.faults(run), *statuses.faults(run)])


def audit(seed, show=lambda title, thing: None):
    """`show` is told of each thing as it is worked out."""
    finding = Finding(seed)
    # Diverging runs overflow, and so does the oracle when it looks at them.
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        try:
            _fill(finding, show)
        except Exception as error:
            kind = "refusal" if isinstance(error, gdexp.GdexpError) else "crash"
            finding.faults[kind] = repr(error)
            show("Traceback", traceback.format_exc())
    return finding


def _fill(finding, show):
    case = draw(finding.seed)
    show("Case", case)
    run = Run.of(case)
    show("Run", run)
    finding.status, finding.faults = run.result.status, faults(run)
    if run.oracle.should_know_optimum:
        finding.knows_optimum = run.result.optimum is not None
    finding.faults |= twins.faults(run, np.random.default_rng([finding.seed, 1]))
    if run.result.advice and advice.is_affordable(run):
        finding.helped = False  # It stays so if the advice is refused.
        after = advice.next_run(run)
        show("After the advice", after)
        finding.helped = advice.helps(run, after)
