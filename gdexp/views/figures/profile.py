"""The performance profile of Dolan and Moré (2002), which compares methods on many problems."""

import numpy as np

from gdexp.store.sweeps import Sweep
from gdexp.text import number
from gdexp.views.figures.looks import method_pens, optimizers_of
from gdexp.views.figures.plot import PALETTE, Figure, axis, marked, pens_of
from gdexp.views.summary.fairness import handicaps
from gdexp.views.summary.overall import overall_legend
from gdexp.views.summary.race import with_symbols

_MARGIN = 1.5  # The axis goes on by this factor, so that the last step of each curve shows.
_MOST_TICKS = 8


def profile(sweep: Sweep) -> Figure | None:
    """For each method, the share of problems that it solves within a factor of the best cost."""
    records = sweep.records[: len(PALETTE)]
    if not (records and records[0].solved):
        return None
    largest = max(ratio for record in records for ratio, _ in record.profile)
    end = _MARGIN * max(largest, 2)  # The axis needs a second tick.
    # Where one method's settings compete, they have no pens of their own.
    pens = dict(zip((r.name for r in records), pens_of(len(records)), strict=True))
    pens |= method_pens(sweep)
    traces = []
    optimizers = optimizers_of(sweep)
    for record in sweep.style.ordered(records, lambda r: optimizers.get(r.name, "")):
        ratios, shares = zip(*record.profile, strict=True)
        x, y = np.repeat([*ratios, end], 2)[1:-1], np.repeat(shares, 2)
        traces.append(marked(x, y, with_symbols(record.name), pens[record.name], 5))
    doublings = int(np.log2(end)) + 1
    ticks = [2.0**k for k in range(0, doublings, -(-doublings // _MOST_TICKS))]
    layout = {
        "xaxis": axis(f"{sweep.cost}, relative to the best method", True, (1, end))
        | {"tickvals": ticks, "ticktext": [number(tick, 6) for tick in ticks]},
        "yaxis": axis("share of problems solved", span=(-0.02, 1.02)),
    }
    sentences = [
        "A higher curve is better. It starts at the share of problems on which the method is "
        "cheapest, and ends at the share that it solves.",
        overall_legend(sweep),
        *(handicaps(sweep.results) if sweep.cost == "seconds" else []),
    ]
    if len(records) < len(sweep.records):
        sentences.append(f"Only the best {len(records)} of {len(sweep.records)} are drawn.")
    return Figure("Performance profile", " ".join(sentences), traces, layout)
