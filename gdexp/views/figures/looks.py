"""Which settings a figure shows, and in what colour. A method keeps its colour through a sweep."""

import colorsys
import math
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from gdexp.grouping import grouped
from gdexp.ranking.comparison import Comparison, SeedGroup
from gdexp.store.sweeps import COLOR_TAG, Sweep
from gdexp.views.figures.plot import DASHES, FEW, PALETTE, colors_of
from gdexp.views.summary.race import setting_name

Colors = dict[str, str]  # by the name of a method
_MOST_CURVES = 200  # More would only make the page slow.


class Look(NamedTuple):
    """How one setting is drawn."""

    setting: SeedGroup
    name: str
    color: str
    dash: str = "solid"


def method_colors(sweep: Sweep) -> Colors:
    names = dict.fromkeys(m.name for comparison in sweep.comparisons for m in comparison.methods)
    if sweep.unlabelled:  # A label changes no colour.
        return dict(zip(names, method_colors(sweep.unlabelled).values(), strict=True))
    return dict(zip(names, colors_of(len(names)), strict=True))


def run_colors(sweep: Sweep, in_use: set[str]) -> dict[str, str]:
    """A colour of its own for each run id, for MLflow's UI.

    A run keeps its colour unless another in the sweep has it. It then gets one that is not
    `in_use` by any run, since it is in the view of another sweep too.
    """
    stored = {run.run_id: run.tags.get(COLOR_TAG) for run in sweep.results}
    owners = {color: run_id for run_id, color in stored.items() if color}
    colors = {run_id: color for color, run_id in owners.items()}
    taken = set(owners)
    free = (color for color in _endless_colors() if color not in taken)
    unused = (color for color in _endless_colors() if color not in taken and color not in in_use)
    for run_id, old in stored.items():
        if run_id not in colors:
            colors[run_id] = next(unused if old else free)
            taken.add(colors[run_id])
    return colors


def _endless_colors() -> Iterator[str]:
    """The palette, then colours that irrational steps spread over hue, lightness and saturation."""
    yield from PALETTE
    for index in count():
        hue, light, vivid = (index * math.sqrt(prime) % 1 for prime in (2, 3, 7))
        channels = colorsys.hls_to_rgb(hue, 0.3 + 0.35 * light, 0.5 + 0.5 * vivid)
        yield "#" + "".join(f"{round(255 * channel):02X}" for channel in channels)


def looks(comparison: Comparison, colors: Colors) -> list[Look]:
    """The settings to draw. Colours tell one optimizer's settings apart, or else dashes do."""
    settings, methods = comparison.settings, comparison.methods
    if len({setting.method for setting in settings}) > 1:
        crowded = len(settings) > FEW or any(len(m.settings) > len(DASHES) for m in methods)
        return [
            Look(setting, setting_name(setting, always=True), colors[method.name], dash)
            for method in methods[:_MOST_CURVES]
            for setting, dash in zip(
                [method.best] if crowded else method.settings, DASHES, strict=False
            )
        ]
    if len(settings) == len(methods) <= FEW:
        return [Look(m.best, setting_name(m.best, always=True), colors[m.name]) for m in methods]
    if len(settings) > FEW:
        # A tolerance only cuts the same path short, so the longest run of each η shows them all.
        paths = grouped(settings, lambda setting: setting.path)
        settings = [max(path, key=lambda s: s.typical.metrics["iterations"]) for path in paths]
        settings = sorted(settings, key=lambda setting: setting.lr or 0)
    settings = settings[:: math.ceil(len(settings) / _MOST_CURVES) or 1]
    shades = colors_of(len(settings), ordered=len(methods) > 1 or len(settings) > FEW)
    return [
        Look(s, setting_name(s, always=True), color)
        for s, color in zip(settings, shades, strict=True)
    ]
