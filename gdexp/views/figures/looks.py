"""Which settings a figure shows, and with which pen. A method keeps its pen everywhere."""

import colorsys
import math
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple, TypeVar

from gdexp.grouping import grouped
from gdexp.ranking.comparison import Comparison, SeedGroup
from gdexp.store.sweeps import COLOR_TAG, Sweep
from gdexp.text import listing, number
from gdexp.views.figures.plot import DASHES, FEW, PALETTE, Pen, pen, pens_of
from gdexp.views.summary.race import setting_name, with_symbols

T = TypeVar("T")
Pens = dict[str, Pen]  # by the name of a method
_MOST_CURVES = 200  # More would only make the page slow.
# Each has the pen of its place. Those that race most often have the most distinct ones.
_BUILT_IN = (
    *("batch", "sgd", "saga", "lbfgs", "adam", "svrg", "momentum", "newton", "nesterov"),
    *("fista", "cg", "line_search", "adagrad", "rmsprop", "coordinate"),
)


class Look(NamedTuple):
    """How one setting is drawn."""

    setting: SeedGroup
    name: str
    pen: Pen


def pens_for(optimizers: list[str]) -> list[Pen]:
    """A different pen for each entry. A built-in optimizer's first entry gets its usual one."""
    if len(optimizers) > len(PALETTE):
        return pens_of(len(optimizers))
    usual = {optimizers.index(name): i for i, name in enumerate(_BUILT_IN) if name in optimizers}
    free = [index for index in range(len(PALETTE)) if index not in usual.values()]
    # A plug-in takes its pen from the end, so that it seldom depends on who else is in the race.
    return [
        pen(usual[i] if i in usual else free.pop(0 if name in _BUILT_IN else -1))
        for i, name in enumerate(optimizers)
    ]


def optimizers_of(sweep: Sweep) -> dict[str, str]:
    """The optimizer behind each method's name, which may also hold its swept keys."""
    return {m.name: m.best.method for problem in sweep.comparisons for m in problem.methods}


def method_pens(sweep: Sweep) -> Pens:
    optimizers = optimizers_of(sweep)
    if sweep.unlabelled:  # A label changes no pen.
        return dict(zip(optimizers, method_pens(sweep.unlabelled).values(), strict=True))
    return dict(zip(optimizers, pens_for(list(optimizers.values())), strict=True))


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


def selection(items: list[T], most: int, kept: T | None) -> list[T]:
    """At most so many items, evenly spread from first to last. `kept` replaces the nearest."""
    if len(items) <= most:
        return items
    places = [round(k * (len(items) - 1) / (most - 1)) for k in range(most)]
    for own in (index for index, item in enumerate(items) if item is kept):
        places[round(own * (most - 1) / (len(items) - 1))] = own
    return [items[place] for place in places]


def fewer(shown: list[Look], most: int, comparison: Comparison) -> list[Look]:
    """An even selection of the settings that includes the best."""
    best = next((look for look in shown if look.setting is comparison.in_order[0]), None)
    return selection(shown, most, best)


def looks(comparison: Comparison, pens: Pens) -> list[Look]:
    """The settings to draw, named by what varies among them. The best is always one."""
    settings, methods = comparison.settings, comparison.methods
    is_race = len({setting.method for setting in settings}) > 1
    crowded = len(settings) > FEW or any(len(m.settings) > len(DASHES) for m in methods)
    if (is_race and crowded) or len(settings) == len(methods) <= FEW:
        names = (with_symbols(m.name) if is_race else setting_name(m.best) for m in methods)
        bests = [Look(m.best, name, pens[m.name]) for m, name in zip(methods, names, strict=True)]
        return fewer(bests, _MOST_CURVES, comparison)
    if is_race:  # A method's settings share its colour and its mark.
        return [
            Look(setting, setting_name(setting), _dashed(pens[method.name], index))
            for method in methods
            for index, setting in enumerate(method.settings)
        ]
    best = comparison.in_order[0]
    if len(settings) > FEW:
        # A tolerance only cuts the same path short, so the longest run of each η shows them all.
        paths = grouped(settings, lambda setting: setting.path)
        settings = [
            max(path, key=lambda s: (s is best, s.typical.metrics["iterations"])) for path in paths
        ]
        settings = sorted(settings, key=lambda setting: setting.lr or 0)
    settings = selection(settings, _MOST_CURVES, best)
    shades = pens_of(len(settings), ordered=len(methods) > 1 or len(settings) > FEW)
    return [Look(s, setting_name(s), own) for s, own in zip(settings, shades, strict=True)]


def _dashed(own: Pen, steps: int) -> Pen:
    """The pen with the dashes that come so many places after its own."""
    return own._replace(dash=DASHES[(DASHES.index(own.dash) + steps) % len(DASHES)])


def left_out(shown: list[Look], comparison: Comparison) -> str:
    """A caption's sentence on the settings that are not drawn."""
    drawn, total = {look.setting for look in shown}, len(comparison.settings)
    if len(drawn) == total:
        return ""
    if drawn == {method.best for method in comparison.methods}:
        return f"Of the {total:,} settings, only each method's best is drawn."
    return f"Of the {total:,} settings, {len(drawn)} are drawn, including the best."


def unnamed_rates(shown: list[Look]) -> str:
    """A caption's sentence on the values of η that the legend does not give."""
    rates = {k.name: number(k.setting.lr) for k in shown if k.setting.lr and "η = " not in k.name}
    if len(rates) == len(shown) and len(set(rates.values())) == 1:
        return f"η is {next(iter(rates.values()))}."
    each = listing((f"{rate} for {name}" for name, rate in rates.items()), len(PALETTE))
    return f"η is {each}." if rates else ""
