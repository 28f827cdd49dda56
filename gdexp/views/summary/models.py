"""A choice among models: its sentences and its table."""

import math
from statistics import fmean, stdev

from gdexp.ranking.choice import Candidate, Choice
from gdexp.ranking.labels import SCORES, short_key, short_value
from gdexp.text import count, listing, number


def verdict(choice: Choice) -> list[str]:
    """The winner, and how sure that is."""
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
    if rough := [c.name for c in choice.ranking if not all(run.is_fit_to_use for run in c.runs)]:
        sentences.append(
            f"The fits of {listing(rough, 3)} stopped short of their optimum, so the ranking may "
            "change with optimizer=analytic."
        )
    for key in choice.keys:
        values = sorted({c.runs[0].flat.get(key, 0) for c in choice.candidates})
        if len(values) > 2 and best.runs[0].flat.get(key) == values[-1]:
            sentences.append(f"Its {short_key(key, choice.keys)} is the largest tried.")
    return sentences


def _margin(best: Candidate, rival: Candidate) -> str:
    opening = f"The next, {rival.name}, has {number(rival.mean('test_loss'))}"
    if best.splits == 1:
        return (
            f'{opening}; add "dataset.seed=range(5)" to see whether that is the luck of one split.'
        )
    own = {run.flat["dataset.seed"]: run.metrics["test_loss"] for run in best.runs}
    leads = [run.metrics["test_loss"] - own[run.flat["dataset.seed"]] for run in rival.runs]
    unsure = fmean(leads) <= 2 * stdev(leads) / math.sqrt(len(leads))
    behind = f"is behind on {sum(lead > 0 for lead in leads)} of the splits"
    return f"{opening}, and {behind}{': too close to tell them apart' if unsure else ''}."


def table(choice: Choice, candidates: list[Candidate]) -> list[list[str]]:
    """A header, and a row for each. Losses are means over rows and splits, without the penalty."""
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
