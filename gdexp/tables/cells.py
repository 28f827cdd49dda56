"""What a cell looks like. The patterns serve both Python's `re` and Arrow's regex engine."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

MISSING = ("", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "?", "#N/A", "<NA>")

SYMBOL = r"(?:(?:US|HK|NT|R|[AC])?\$|[€£¥₹₩₽元%]|USD|EUR|GBP|CNY|RMB|CHF|JPY)"
_EXPONENT = r"(?:[eE][+-]?[0-9]+)?"
# A number as programs write it.
PLAIN = re.compile(rf"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+){_EXPONENT}")
_SPACED = r"[1-9][0-9]{0,2}(?:[ '’][0-9]{3})+"
# Digits with a decimal point, and with a decimal comma. Commas may also group by two, as in India.
POINT = (
    rf"(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:,[0-9]{{2,3}})*,[0-9]{{3}}|{_SPACED})(?:\.[0-9]*)?"
    rf"|\.[0-9]+){_EXPONENT}"
)
COMMA = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:\.[0-9]{{3}})+|{_SPACED})(?:,[0-9]+)?{_EXPONENT}"


def decorated(digits: str) -> str:
    """Digits with a sign, a currency or a percent, or in an accountant's brackets."""
    before, after = rf"(?:{SYMBOL} *)?", rf"(?: *{SYMBOL})?"
    return (
        rf"(?:(?:[+\-−]?{before}|{SYMBOL} *[+\-−])(?:{digits}){after}"
        rf"|{before}\({before}(?:{digits}){after}\))"
    )


_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sept?(?:ember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_DATE = re.compile(
    r"(?:\d{1,4}([-/.])\d{1,2}\1\d{1,4}|(?:19|20)\d\d[-/]\d\d?|\d{1,2}/\d{4}|\d{4}年\d+月(?:\d+日)?"
    rf"|\d+月\d+日|\d\d?:\d\d(?::\d\d)?|\d\d?[ -]{_MONTH}(?:[ -]\d+)?|{_MONTH}[ -]\d+(?:,? \d+)?)"
    r"(?:[ T.].*)?",
    re.IGNORECASE,
)
_AS_POINT, _AS_COMMA = re.compile(decorated(POINT)), re.compile(decorated(COMMA))
_INFINITY = re.compile(r"[+-]?(?:inf|infinity|∞)", re.IGNORECASE)
_NUMBER = decorated(f"{POINT}|{COMMA}")
_UNIT = r" *(?:[^\d\s.,+-][^\d\s]{0,9}[23]?(?: [a-z]{1,2})?|[+-]|D[+-]\d+)"
_QUANTITY = re.compile(rf"{_NUMBER}{_UNIT}|(?:[约~≈']|=\"|Rs\.?) *{_NUMBER}(?:{_UNIT})?")
_KNOWN_UNIT = re.compile(
    r"(?i)(?<=\d) *(?:[kcmµμnd]?[mgl][23]?|[kmgt](?:b|w|wh|hz|pa)?|[whsv°%]|°[cf]|ms|hz|cc|hp|ha"
    r"|oz|lbs?|ft|in|mi|km/h|mph|kmpl|sq.*|square .*|(?:sec|min|hr|hour|day|week|month|year|yr)s?"
    r"|[万亿千]?[元米克吨斤岁天年人个次度分秒升]?|平方?米?|公[斤里顷]|[厘毫][米克升]"
    r"|个月|小时|分钟)\.?$"
)
_CODE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])(?!.*[a-z]{4}|[a-z]+[ .])[\w ./#-]+", re.ASCII)
_LONGEST = 400  # A cell with more characters is only text. That bounds the patterns' work.
_MONTH_AND_YEAR = re.compile(r"[01]?\d\.(?:19|20)\d\d")


def _plain(cell: str) -> str:
    return "" if len(cell) > _LONGEST else unicodedata.normalize("NFKC", cell)


def loose(name: str) -> str:
    """The name without the differences that typing makes: case, width and spacing."""
    plain = re.sub(r"[\x00-\x1f]", " ", unicodedata.normalize("NFKC", name))
    return " ".join(plain.casefold().split())


def is_number(cell: str) -> bool:
    cell = _plain(cell)
    return any(pattern.fullmatch(cell) for pattern in (_AS_POINT, _AS_COMMA, _INFINITY))


def is_quantity(cell: str) -> bool:
    """Whether the cell is a number with a unit, such as 14㎡."""
    return bool(_QUANTITY.fullmatch(_plain(cell))) and not is_date(cell)


def has_unit(cell: str) -> bool:
    """Whether a number ends in a known unit. Any other ending may be a code's, as in 2Story."""
    found = _KNOWN_UNIT.search(_plain(cell))
    return bool(found and found[0].strip(" .") and is_quantity(cell))


def is_unit(cell: str) -> bool:
    """Whether the cell is a unit alone, such as kg or (cm), as a row under the header has them."""
    return (
        has_unit(f"1{cell}")
        or is_number(f"1{cell}")
        or bool(re.fullmatch(r"[(（\[].*[)）\]]", cell))
    )


def is_identifier(cell: str) -> bool:
    """Whether it mixes letters and digits, as B/2 310 does, and is no phrase or measurement."""
    return bool(_CODE.fullmatch(_plain(cell))) and not has_unit(cell)


def is_date(cell: str) -> bool:
    return bool(_DATE.fullmatch(cell[:_LONGEST]))


def is_comment(row: list[str]) -> bool:
    """Whether the row starts with #, but not with an error such as #N/A or a label such as #7."""
    return bool(re.match(r"#(?![A-Z/0]+[!?]$|N/A$|\d+$)", row[0]))


def is_note(row: list[str]) -> bool:
    """Whether it is a comment, a lone phrase such as a source, or only `label: value` cells."""
    filled = [cell for cell in row if cell]
    if not filled or is_number(filled[0]) or is_quantity(filled[0]):
        return False
    if " " not in filled[0] and any(map(PLAIN.fullmatch, re.split("[,;|\t]", filled[0]))):
        return False  # It is a row with another delimiter.
    return len(filled) == 1 or filled[0].startswith("# ") or all(map(is_caption, filled))


def is_caption(cell: str) -> bool:
    return bool(re.search(r"[^\d][:：]", cell))


def decimal_votes(cells: Iterable[str]) -> Counter[str]:
    """How many cells are numbers only with a decimal point, or only with a decimal comma."""
    votes: Counter[str] = Counter()
    for cell in map(_plain, cells):
        point, comma = bool(_AS_POINT.fullmatch(cell)), bool(_AS_COMMA.fullmatch(cell))
        if point != comma and not _MONTH_AND_YEAR.fullmatch(cell):
            votes["point" if point else "comma"] += 1
    return votes
