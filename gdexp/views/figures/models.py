"""The figures of a choice among models: training and test loss against each key that varies."""

import math

from gdexp.grouping import grouped
from gdexp.ranking.choice import Choice
from gdexp.ranking.labels import label, short_key, short_value
from gdexp.views.figures.plot import FEW, INK, STAR, Figure, axis, colors_of, scatter

_MOST_TICKS = 8  # More labels would overlap.
_LOG_AXIS_RATIO = 5  # Losses that differ by more than this factor get a log axis.


def loss_figures(choice: Choice) -> dict[str, Figure]:
    """A figure for each key, with a pair of lines for each of the best values of the others."""
    found, winner = {}, choice.ranking[0]
    for key in choice.keys:
        others = [other for other in choice.keys if other != key]
        families = grouped(choice.ranking, lambda c: label(c.runs[0].config, others))[: FEW // 2]  # noqa: B023
        values = choice.values(key)
        places = {c: values.index(choice.value(c, key)) for c in choice.candidates}
        tick_labels = [short_value(value) for value in values]
        traces = []
        for family, color in zip(families, colors_of(len(families)), strict=True):
            family.sort(key=places.__getitem__)
            x = [places[candidate] for candidate in family]
            for metric, kind, dash in (
                ("test_loss", "test", "solid"),
                ("train_loss", "training", "dash"),
            ):
                name = f"{kind} {label(family[0].runs[0].config, others)}".strip()
                y = [candidate.mean(metric) for candidate in family]
                traces.append(
                    scatter(
                        x, y, name, color, "lines+markers", line={"dash": dash}, marker={"size": 6}
                    )
                )
        traces.append(
            scatter(places[winner], winner.mean("test_loss"), "best", INK, "markers", marker=STAR)
        )
        stride = math.ceil(len(values) / _MOST_TICKS)
        ticks = {"tickvals": list(range(len(values)))[::stride], "ticktext": tick_labels[::stride]}
        heights = [y for trace in traces for y in trace["y"] if y is not None]
        log = 0 < _LOG_AXIS_RATIO * min(heights) < max(heights)
        name = short_key(key, choice.keys)
        layout = {"xaxis": axis(name) | ticks, "yaxis": axis("loss, without the penalty", log)}
        caption = "The values that were tried stand evenly apart."
        found[f"loss_{name}"] = Figure(
            f"Training and test loss against {name}", caption, traces, layout
        )
    return found
