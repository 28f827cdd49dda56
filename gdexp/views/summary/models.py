"""A choice among models: its sentences and its table."""

import math

from gdexp.ranking.choice import Candidate, Choice, is_sound
from gdexp.ranking.labels import short_key, short_value
from gdexp.ranking.record import Run
from gdexp.text import count, listing, number
from gdexp.views.summary.cells import Cell

LOSS_NAMES = {"cv": "validation loss", "test": "test loss"}
_MOST_NAMES = 3  # models that one sentence names


def _score(run: Run, kind: str) -> tuple[str, str] | None:
    """The metric that says most to the user about held-out rows, and its name."""
    target = run.tags.get("gdexp.target", "y")
    # Older runs have only R², and a user's loss(theta, X, y) has no score at all.
    names = {"accuracy": "accuracy", "rmse": f"RMSE of {target}", "r2": "R²"}
    known = ((f"{kind}_{score}", name) for score, name in names.items())
    return next((pair for pair in known if pair[0] in run.metrics), None)


def _shown(metric: str, value: float) -> str:
    if math.isnan(value):
        return "-"
    return f"{value:.1%}" if metric.endswith("accuracy") else number(value)


def validation(run: Run) -> list[str]:
    """A sentence on one model's cross-validated scores, if it has them."""
    if "cv_loss" not in run.metrics:
        return []
    loss = f"{number(run.metrics['cv_loss'])} ± {number(run.metrics['cv_loss_se'], 2)}"
    score = _score(run, "cv")
    plain = f"{score[1]} is {_shown(score[0], run.metrics[score[0]])} and the " if score else ""
    folds = run.flat["dataset.folds"]
    return [f"Over {folds} folds, the {plain}validation loss is {loss} (one standard error)."]


def verdict(choice: Choice) -> list[str]:
    """Sentences that name the chosen model, and say why it is chosen and how sure that is."""
    winner, lowest, name = choice.winner, choice.ranking[0], LOSS_NAMES[choice.kind]
    if winner is not lowest:
        size = "parameters" if choice.size_metric == "n_parameters" else "effective parameters"
        claim = f"has the fewest {size} of the models within one standard error of the best"
    else:
        claim = "predicts best"
    score = _score(choice.best, choice.kind)
    metric, called = score or (winner.loss_metric, name)
    sentences = [
        f"{winner.name} {claim}: the {called} is {_shown(metric, winner.mean(metric))} "
        f"{_where(winner)}.",
        *_margin(choice),
        *_doubts(choice),
    ]
    for key in choice.keys:
        values = [value for value in choice.values(key) if isinstance(value, int | float)]
        if len(values) > 2 and choice.value(winner, key) == values[-1]:
            sentences.append(f"The chosen {short_key(key, choice.keys)} is the largest tried.")
    if choice.kind == "cv":
        sentences.append(_refit(choice))
    return sentences


def _where(model: Candidate) -> str:
    run = model.runs[0]
    if folds := run.flat.get("dataset.folds"):
        return f"over {folds} folds" + f", drawn {model.splits} times" * (model.splits > 1)
    rows = count(run.metrics["test_n_samples"], "held-out row")
    return f"over {model.splits} splits with {rows} each" if model.splits > 1 else f"on {rows}"


def _margin(choice: Choice) -> list[str]:
    """How the chosen model stands to the one with the lowest loss, or else to the next."""
    winner, (lowest, *others), name = choice.winner, choice.ranking, LOSS_NAMES[choice.kind]
    if math.isnan(lowest.standard_error):
        return [
            f"The next, {other.name}, has a {name} of {number(other.loss)} against "
            f"{number(lowest.loss)}. That may be the luck of one split: add dataset.folds=5."
            for other in others[:1]
        ]
    least = f"{number(lowest.loss)} ± {number(lowest.standard_error, 2)}"
    if winner is not lowest:
        return [
            f"Its {name} is {number(winner.loss)}, and the lowest is {least}, at {lowest.name}."
        ]
    rivals = "no simpler model" if choice.contenders[1:] else "no other model"
    return [f"Its {name} is {least}, and {rivals} is within that standard error."]


def _doubts(choice: Choice) -> list[str]:
    sentences = []
    if short := [c.name for c in choice.ranking if not all(map(is_sound, c.runs))]:
        sentences.append(
            f"Some fits of {listing(short, _MOST_NAMES)} stopped short of an optimum, so the "
            "choice may not hold."
        )
    if unranked := [c.name for c in choice.candidates if c not in choice.ranking]:
        sentences.append(
            f"Not ranked, since a fit diverged or is missing: {listing(unranked, _MOST_NAMES)}."
        )
    return sentences


def _refit(choice: Choice) -> str:
    metrics = choice.best.metrics
    rows = count(metrics["n_samples"], "row")
    if "test_loss" not in metrics:
        return f"The chosen model is fitted on all {rows}."
    metric, called = _score(choice.best, "test") or ("test_loss", "loss")
    # Another seed's folds hold some of the first one's test rows.
    part = "took no part in the choice" if choice.winner.splits == 1 else "other seeds did fit"
    return (
        f"The chosen model is fitted on {rows}. "
        f"On the {count(metrics['test_n_samples'], 'test row')}, "
        f"which {part}, the {called} is {_shown(metric, metrics[metric])}."
    )


def table(choice: Choice, candidates: list[Candidate]) -> list[list[str]]:
    """A header and each candidate's row. Losses are means over rows and splits, unpenalized."""
    figures = {
        choice.size_metric: "parameters",
        "train_loss": "training loss",
        choice.winner.loss_metric: LOSS_NAMES[choice.kind],
    }
    figures |= [score] if (score := _score(choice.best, choice.kind)) else []
    names = (short_key(key, choice.keys) for key in choice.keys)
    rows = [[*names, "status", *figures.values(), "choice"]]
    marks = dict.fromkeys(choice.contenders, "close") | {choice.ranking[0]: "lowest"}
    marks[choice.winner] = "chosen"
    for model in candidates:
        cells = {metric: _shown(metric, model.mean(metric)) for metric in figures}
        if not math.isnan(model.standard_error):
            cells[model.loss_metric] += f" ± {number(model.standard_error, 2)}"
        flat = model.runs[0].flat
        keys = (Cell(short_value(flat[k]), flat[k]) if k in flat else "-" for k in choice.keys)
        scores = (Cell(text, model.mean(metric)) for metric, text in cells.items())
        rows.append([*keys, model.status, *scores, marks.get(model, "")])
    return rows
