"""The figures of a choice among models: training and held-out loss against each key that varies."""

import math
from typing import Any

from gdexp.grouping import grouped
from gdexp.ranking.choice import Candidate, Choice
from gdexp.ranking.labels import label, short_key, short_value
from gdexp.views.figures.plot import FEW, INK, STAR, Figure, Trace, axis, marked, pens_of, scatter
from gdexp.views.summary.models import LOSS_NAMES

_MOST_TICKS = 8  # More labels would overlap.
_LOG_AXIS_RATIO = 5  # Losses that differ by more than this factor get a log axis.
_DEEPEST_BAND = 0.9  # The band reaches down by at most this share of the loss.


def loss_figures(choice: Choice) -> dict[str, Figure]:
    """A figure for each key, with a pair of lines for each of the best values of the others."""
    found, winner = {}, choice.winner
    held_out, has_errors = LOSS_NAMES[choice.kind], not math.isnan(winner.standard_error)
    models = list(dict.fromkeys([winner, *choice.ranking]))
    for key in choice.keys:
        others = [other for other in choice.keys if other != key]
        every = grouped(models, lambda c: label(c.runs[0].config, others))  # noqa: B023
        families = every[: FEW // 2]
        values = choice.values(key)
        places = {c: values.index(choice.value(c, key)) for c in choice.candidates}
        tick_labels = [short_value(value) for value in values]
        traces = []
        for family, pen in zip(families, pens_of(len(families)), strict=True):
            family.sort(key=places.__getitem__)
            x = [places[candidate] for candidate in family]
            if has_errors and winner in family:
                traces.append(_band(x, family, pen.color))
            for metric, kind, dash in (
                (winner.loss_metric, held_out.removesuffix(" loss"), "solid"),
                ("train_loss", "training", "dash"),
            ):
                name = f"{kind} {label(family[0].runs[0].config, others)}".strip()
                y = [candidate.mean(metric) for candidate in family]
                traces.append(marked(x, y, name, pen._replace(dash=dash), 9, line={"width": 1.8}))
        if has_errors:
            ends, style = [0, len(values) - 1], {"dash": "dot", "width": 1.5}
            traces.append(scatter(ends, [choice.limit] * 2, "lowest + 1 SE", INK, line=style))
        traces.append(scatter(places[winner], winner.loss, "chosen", INK, "markers", marker=STAR))
        stride = math.ceil(len(values) / _MOST_TICKS)
        ticks = {"tickvals": list(range(len(values)))[::stride], "ticktext": tick_labels[::stride]}
        heights = [y for trace in traces for y in trace["y"] if y is not None]
        log = 0 < _LOG_AXIS_RATIO * min(heights) < max(heights)
        name = short_key(key, choice.keys)
        layout = {"xaxis": axis(name) | ticks, "yaxis": axis("loss, without the penalty", log)}
        caption = "The values that were tried stand evenly apart." + has_errors * (
            " The band is one standard error (SE) to each side, and the star marks the model "
            "with the fewest effective parameters under the dotted line."
        )
        if len(families) < len(every):
            caption += (
                f" Of {len(every)} settings of other keys, the best {len(families)} are drawn."
            )
        found[f"loss_{name}"] = Figure(
            f"Training and {held_out} against {name}", caption, traces, layout
        )
    return found


def _band(x: list[int], family: list[Candidate], color: str) -> Trace:
    """A loss that one wild split makes up has an error as large, which no log axis could show."""
    upper = [c.loss + c.standard_error for c in family]
    lower = [c.loss - min(c.standard_error, _DEEPEST_BAND * abs(c.loss)) for c in family]
    look: dict[str, Any] = {"fill": "toself", "fillcolor": f"{color}30", "hoverinfo": "skip"}
    return scatter(x + x[::-1], upper + lower[::-1], "", color, "none", showlegend=False, **look)
