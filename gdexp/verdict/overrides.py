"""The overrides that advice is made of, and how they are put into words."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

from gdexp.methods.learning_rate import Descent
from gdexp.reference.local import NEAR
from gdexp.settings import shown
from gdexp.text import amount, number
from gdexp.verdict.evidence import Evidence

Overrides = dict[str, Any]


class Advice(NamedTuple):
    text: str
    overrides: Overrides


def advise(run: Evidence, overrides: Overrides, cause: str = "", aside: str = "") -> Advice:
    schedule = run.schedule and run.schedule.name

    def phrase(key: str, value: Any) -> str:
        before = {"optimizer.lr": run.lr, "optimizer.tol": run.optimizer.tolerance}.get(key)
        if before and isinstance(value, float) and "optimizer.stop" not in overrides:
            name = "η" if key == "optimizer.lr" else key
            return f"{'raise' if value > before else 'lower'} {name} to {number(value)}"
        if key.startswith("optimizer.max_"):
            return f"raise {key} to {amount(value)}"
        if (key, value) == ("optimizer.schedule", "cosine") and "optimizer.lr" not in overrides:
            return "lower η as it goes with optimizer.schedule=cosine"
        return f"set {key}={shown(value)}"

    *first, last = (phrase(*item) for item in overrides.items() if item[1] != schedule)
    words = f"{', '.join(first)} and {last}" if first else last
    return Advice(f"{cause}, so {words}{aside}" if cause else words + aside, overrides)


def rounded(value: float, upwards: bool = False) -> float:
    """To two digits."""
    unit = 10.0 ** (math.floor(math.log10(value)) - 1)
    units = math.ceil(value / unit - 1e-9) if upwards else math.floor(value / unit + 1e-9)
    return float(f"{units * unit:.2g}")


def with_rate(run: Evidence, lr: float) -> Overrides:
    """With the run's schedule, which a numeric η would by default turn off."""
    kept = {"optimizer.schedule": run.schedule.name} if run.schedule and run.decays else {}
    return {"optimizer.lr": rounded(lr), **kept}


def safe_rate(run: Evidence) -> float:
    optimizer, objective = run.optimizer, run.objective
    if not isinstance(optimizer, Descent):
        return 1 / (objective.L_max if run.trace.sampled else objective.L)
    safe = replace(optimizer, lr="auto").default_lr(run.start, objective)
    if objective.is_sampling and run.rate:  # A batch is less steep than its steepest row.
        safe *= objective.L_max / (objective.L + (objective.L_max - objective.L) / objective.batch)
    return safe


def raised_caps(run: Evidence, steps: float) -> Overrides:
    """Whichever must rise, for about this many iterations."""
    most_steps, most_epochs = run.optimizer.caps(run.trace.sampled)
    epochs = steps * run.trace.epochs[-1] / max(run.iterations, 1)
    wanted = {"max_iter": (steps, most_steps), "max_epochs": (epochs, most_epochs)}
    return {
        f"optimizer.{key}": math.ceil(rounded(needed, upwards=True))
        for key, (needed, cap) in wanted.items()
        if cap is not None and needed > cap
    }


def tighter_rule(run: Evidence) -> Overrides:
    """A tolerance that lets the run get well past where it is."""
    trace, tol = run.trace, run.optimizer.tolerance
    if run.near or not tol:
        return {}
    by_gap = math.sqrt(run.good_gap / 100 / run.gap) if run.gap > 0 else 1.0
    shrink = min(NEAR / 30 / (run.distance or 1.0), by_gap, 0.01)
    shrink = shrink**2 if run.optimizer.stop in ("loss", "gap") else shrink
    wanted = max(trace.measure, 1e-6 * tol) * shrink
    needed = trace.ending == "rule" or (30 * wanted < tol and (tol > 1e-8 or not run.is_noisy))
    return {"optimizer.tol": rounded(wanted)} if needed and wanted > 0 else {}


def usual_rule(run: Evidence, scale: float = 1.0) -> Overrides:
    """The default stop rule, for parameters of this size, where the run had another."""
    tol = 1e-8 if scale > 0.01 else rounded(1e-8 * max(scale, 1e-100))
    stop = {} if run.optimizer.stop == "step" else {"optimizer.stop": "step"}
    return stop | ({"optimizer.tol": tol} if stop or not 0 < run.optimizer.tolerance <= tol else {})
