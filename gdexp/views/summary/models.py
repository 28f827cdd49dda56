"""A choice among models: its sentences and its table."""

import math
from statistics import fmean, stdev

from gdexp.ranking.choice import Candidate, Choice
from gdexp.ranking.labels import SCORES, short_key, short_value
from gdexp.text import count, listing, number

_STANDARD_ERRORS = 2  # A mean difference within so many of them may well be chance.


def verdict(choice: Choice) -> list[str]:
    """Sentences that name the model that predicts best, and say how sure that is."""
    best, *others = choice.ranking
    rows = count(best.runs[0].metrics["test_n_samples"], "held-out row")
    where = (
        f"as the mean of {best.splits} splits with {rows} each" if best.splits > 1 else f"on {rows}"
    )
    sentences = [
        f"{best.name} predicts best: its test loss is {number(best.mean('test_loss'))} {where}."
    ]
    if others:
        sentences.append(_margin(best, others[0]))
    if unconverged := [
        c.name for c in choice.ranking if not all(run.is_fit_to_use for run in c.runs)
    ]:
        sentences.append(
            f"The fits of {listing(unconverged, 3)} stopped short of their optimum, so the "
            "ranking may change with optimizer=analytic."
        )
    for key in choice.keys:
        values = [value for value in choice.values(key) if isinstance(value, int | float)]
        if len(values) > 2 and choice.value(best, key) == values[-1]:
            sentences.append(f"Its {short_key(key, choice.keys)} is the largest tried.")
    return sentences


def _margin(best: Candidate, runner_up: Candidate) -> str:
    """How far the next best model is behind, judged by paired differences over the splits."""
    opening = f"The next, {runner_up.name}, has {number(runner_up.mean('test_loss'))}"
    if best.splits == 1:
        return (
            f'{opening}; add "dataset.seed=range(5)" to see whether that is the luck of one split.'
        )
    own = {run.flat["dataset.seed"]: run.metrics["test_loss"] for run in best.runs}
    differences = [
        run.metrics["test_loss"] - own[run.flat["dataset.seed"]] for run in runner_up.runs
    ]
    standard_error = stdev(differences) / math.sqrt(len(differences))
    unsure = fmean(differences) <= _STANDARD_ERRORS * standard_error
    behind = f"is behind on {sum(difference > 0 for difference in differences)} of the splits"
    return f"{opening}, and {behind}{': too close to tell them apart' if unsure else ''}."


def table(choice: Choice, candidates: list[Candidate]) -> list[list[str]]:
    """A header and each candidate's row. Losses are means over rows and splits, unpenalized."""
    scores = {k: v for k, v in SCORES.items() if k.startswith("test_") and k in choice.best.metrics}
    figures = {"train_loss": "training loss", "test_loss": "test loss", **scores}
    rows = [[*(short_key(key, choice.keys) for key in choice.keys), "status", *figures.values()]]
    for candidate in candidates:
        worst = max(
            candidate.runs, key=lambda run: (run.gap == math.inf, run.status != "converged")
        )
        status = worst.status if len(candidate.runs) == candidate.splits else "incomplete"
        keys = (short_value(worst.flat[key]) if key in worst.flat else "-" for key in choice.keys)
        means = map(candidate.mean, figures)
        rows.append([*keys, status, *("-" if math.isnan(m) else number(m, 6) for m in means)])
    return rows
