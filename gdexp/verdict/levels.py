"""Levels of accuracy: shares of the initial gap. One counts only if it is held."""

from typing import Any

from gdexp.settings import LEVELS

USUAL_LEVEL = 1e-4


def metric(level: float) -> str:
    return f"epochs_to_{LEVELS[level]}"


def held(since: dict[float, float], epochs: Any, gaps: Any, at_rest: bool) -> dict[float, float]:
    """Those of the epochs `since` which the curve has stayed below each level that count.

    A run that was cut off while its gap went up and down may have dipped there by chance, so what
    it reached only in its last tenth does not count.
    """
    late = 0.9 * epochs[-1]
    tail = gaps[max(epochs.searchsorted(late) - 1, 0) :]
    steady = at_rest or bool((tail[1:] <= tail[:-1]).all())
    return {level: cost for level, cost in since.items() if steady or cost <= late}


def from_curve(epochs: Any, gaps: Any, at_rest: bool) -> dict[str, float]:
    """The metrics of a stored curve."""
    since = {}
    for level in LEVELS:
        above = (gaps > level * gaps[0]).nonzero()[0]
        if len(above) and above[-1] + 1 < len(gaps):
            since[level] = float(epochs[above[-1] + 1])
    return {metric(level): cost for level, cost in held(since, epochs, gaps, at_rest).items()}
