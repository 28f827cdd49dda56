"""Columns that only number the rows. Fitted, they give away whatever the rows were sorted by."""

import re

import numpy as np

from gdexp.engine.arrays import Array
from gdexp.tables.cells import loose

# The numbers cannot tell an ID from a time such as `year` or `t`, so the heading has to say it.
# "No" or "index" says it only as the whole heading, since `week no` is a time.
_COUNTER_HEADING = re.compile(
    r"(?:.* )?id|id .*|.*(?:序号|序號|编号|編號|学号|學號|工号|行号|[^a-z]id)|#|№|unnamed: \d+"
    r"|(?:(?:id|row|serial|record|sample|case|obs|roll|student|s|sl|sr|lfd) ?)?(?:no|nr|num)"
    r"|(?:row|serial|record|sample|case|observation|roll|student) ?number"
    r"|index|idx|row|row ?names?|obs|serial|s/n"
)
# A heading such as `day_id` numbers times, and a trend over them is a real feature.
_TIME = re.compile(r"\b(?:time|hour|day|date|week|month|quarter|year|period)\b|[年月周日期]|时间")
_INDEX_HEADINGS = "", "Unnamed: 0"  # as pandas and R write their index, and as pandas reads it
# In a shorter table without a header, 1, 2, 3, … is as likely to be an exercise's x.
_FEWEST_NAMELESS_ROWS = 20
# IDs of a filtered table have gaps, but still fill this share of their range.
_LEAST_FILL = 0.5


def is_saved_index(headings: list[str] | None, j: int, values: Array) -> bool:
    """Distinct whole numbers in a first column whose heading was left empty."""
    unnamed = j == 0 and headings is not None and headings[0] in _INDEX_HEADINGS
    return unnamed and _are_distinct_and_whole(values)


def is_counter(headings: list[str] | None, j: int, values: Array) -> bool:
    """A column that is headed like an ID and numbers the rows, or a nameless first that counts."""
    if headings is None:
        return j == 0 and len(values) >= _FEWEST_NAMELESS_ROWS and counts_rows(values)
    return (
        names_a_counter(headings[j])
        and _are_distinct_and_whole(values)
        and bool(len(values) >= _LEAST_FILL * (np.ptp(values) + 1))
    )


def names_a_counter(heading: str) -> bool:
    words = loose(re.sub(r"(?<=[a-z])(?=[A-Z])|[_.-]", " ", heading))  # as in PassengerId or row_no
    return bool(_COUNTER_HEADING.fullmatch(words)) and not _TIME.search(words)


def counts_rows(values: Array) -> bool:
    """Whether the values are 0, 1, 2, … or 1, 2, 3, …"""
    spans = values[0] in (0, 1) and values[-1] - values[0] == len(values) - 1 > 2
    return bool(spans and (np.diff(values) == 1).all())


def _are_distinct_and_whole(values: Array) -> bool:
    return bool((values % 1 == 0).all()) and len(np.unique(values)) == len(values)
