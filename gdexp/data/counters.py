"""Columns that only number the rows. Fitted, they give away whatever the rows were sorted by."""

import re

import numpy as np

from gdexp.engine.arrays import Array
from gdexp.tables.cells import loose

# The numbers cannot tell an ID from a time such as `year` or `t`, so the heading has to say it.
# "No" or "index" says it only as the whole heading, since `week no` is a time.
# With a unit, as in `ID (mm)`, it is a measurement.
_COUNTER_HEADING = re.compile(
    r"(?:.* )?id|id [^(\[].*|#|№|unnamed: \d+"
    r"|id号|.*(?:序号|序號|编号|編號|学号|學號|工号|行号|[^a-z]id)"
    r"|(?:(?:id|row|serial|record|sample|case|obs|roll|student|s|sl|sr|lfd) ?)?(?:no|nr|num)"
    r"|(?:row|serial|record|sample|case|observation|roll|student) ?number"
    r"|index|idx|row|row ?names?|obs|serial|s/n"
)
# A heading such as `day_id` numbers times, and a trend over them is a real feature.
_TIME = re.compile(
    r"\b(?:time|hour|day|date|week|month|quarter|year|period|step|epoch)\b|[年月周日期]|时间"
)
# pandas and R write their index without a heading, and pandas reads that back as "Unnamed: 0".
_INDEX_HEADINGS = "", "Unnamed: 0"
# In a shorter table, 1, 2, 3, … without a header is as likely to be an exercise's x, and measured
# whole numbers, as under `NO` or `Index`, are often distinct and close together by chance.
_FEWEST_ROWS = 20
# IDs of a filtered table have gaps, but still fill this share of their range.
_LEAST_FILL = 0.5


def is_saved_index(headings: list[str] | None, j: int, values: Array) -> bool:
    """Whether it is a first column of distinct whole numbers, whose heading was left empty."""
    unnamed = j == 0 and headings is not None and headings[0] in _INDEX_HEADINGS
    return unnamed and _are_distinct_and_whole(values)


def is_counter(headings: list[str] | None, j: int, values: Array) -> bool:
    """Whether it numbers the rows, and is headed like an ID or comes first without a header."""
    if headings is None:
        return j == 0 and len(values) >= _FEWEST_ROWS and counts_rows(values)
    if not (names_a_counter(headings[j]) and _are_distinct_and_whole(values)):
        return False
    fill = len(values) / (np.ptp(values) + 1)
    may_be_chance = len(values) < _FEWEST_ROWS and not (np.diff(values) > 0).all()
    return bool(fill >= (1 if may_be_chance else _LEAST_FILL))


def names_a_counter(heading: str) -> bool:
    # PassengerId and row_no each have two words.
    words = loose(re.sub(r"(?<=[a-z])(?=[A-Z])|[_.-]", " ", heading))
    return bool(_COUNTER_HEADING.fullmatch(words)) and not _TIME.search(words)


def counts_rows(values: Array) -> bool:
    """Whether the values are 0, 1, 2, … or 1, 2, 3, …"""
    spans = values[0] in (0, 1) and values[-1] - values[0] == len(values) - 1 > 2
    return bool(spans and (np.diff(values) == 1).all())


def _are_distinct_and_whole(values: Array) -> bool:
    return bool((values % 1 == 0).all()) and len(np.unique(values)) == len(values)
