"""The numbers along a printed axis. They are plain text, since formulas are slow to draw."""

import math

import numpy as np
from matplotlib.axis import Axis
from matplotlib.ticker import Formatter, LogLocator, MaxNLocator, NullFormatter

from gdexp.text import number

_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_LEAST_IN_FULL, _MOST_IN_FULL = 1e-4, 1e5  # Between these, a number needs no power of ten.
_MOST_TICKS = {"x": 5, "y": 6}  # More labels would touch in one column of a paper.
_STEPS = 1, 2, 5, 10
_ROUNDING = 1e-9  # A tick within this share of the axis from 0 is 0.


class _LogTicks(LogLocator):
    """Powers of ten, with round numbers between them where the axis is short."""

    def __init__(self, most: int) -> None:
        super().__init__()
        self.most = most

    def tick_values(self, vmin: float, vmax: float) -> list[float]:
        low, high = sorted((vmin, vmax))
        powers = range(math.floor(math.log10(low)), math.floor(math.log10(high)) + 1)
        for multiples in ((1, 2, 5), (1, 3)):
            rounds = (float(f"{multiple}e{power}") for power in powers for multiple in multiples)
            ticks = [tick for tick in rounds if low <= tick <= high]
            if len(ticks) < 3 and len(multiples) == 3:
                return list(MaxNLocator(self.most - 1, steps=_STEPS).tick_values(low, high))
            if len(ticks) <= self.most:
                return ticks
        stride = math.ceil(math.log10(high / low) / (self.most + 1))
        return [float(f"1e{power}") for power in powers if power % stride == 0]


class _Labels(Formatter):
    """Numbers in full, such as 0.002 and 1,500, unless some tick in view needs a power of ten."""

    def format_ticks(self, values: list[float]) -> list[str]:
        return [self._label(value, values) for value in values]

    def __call__(self, x: float, pos: int | None = None) -> str:
        return self._label(x, [x])

    def _label(self, x: float, ticks: list[float]) -> str:
        low, high = sorted(self.axis.get_view_interval())  # type: ignore[union-attr]
        is_log = self.axis.get_scale() == "log"  # type: ignore[union-attr]
        if not is_log and abs(x) < _ROUNDING * (high - low):
            return "0"
        sizes = [abs(tick) for tick in ticks if low <= tick <= high and tick] or [abs(x)]
        least = min(sizes) if is_log else max(sizes)
        if least >= _LEAST_IN_FULL and max(sizes) <= _MOST_IN_FULL:
            return f"{x:,.10f}".rstrip("0").removesuffix(".").replace("-", "−")
        factor, power = np.format_float_scientific(x, 9, trim="-").split("e")
        start = "" if factor == "1" else f"{number(float(factor), 10)}×".replace("-", "−")
        return f"{start}10{str(int(power)).translate(_SUPERSCRIPTS)}"


def number_axis(axis: Axis, name: str) -> None:
    """Give the x or the y axis a few round ticks, which follow any later change of its limits."""
    most = _MOST_TICKS[name]
    is_log = axis.get_scale() == "log"
    axis.set_major_locator(_LogTicks(most) if is_log else MaxNLocator(most + 1, steps=_STEPS))
    axis.set_major_formatter(_Labels())
    axis.set_minor_formatter(NullFormatter())
    axis.minorticks_off()
