"""Messages that quote the user's cells on the screen, and leave them out of every record.

The part of a message that may hold cells is marked with `screen_only`. A marked message is an
ordinary string, so it can be joined to others. It is resolved where it leaves the code that reads
tables, by `on_screen` or by `on_record`.
"""

import re

# Unicode reserves these noncharacters for a program's own use.
_START, _MIDDLE, _END = "\ufdd0", "\ufdd1", "\ufdd2"
_ANY_MARK = f"[{_START}-{_END}]"
_TEXT = f"([^{_START}-{_END}]*)"
_MARKED = re.compile(f"{_START}{_TEXT}{_MIDDLE}{_TEXT}{_END}")


def screen_only(text: object, instead: str = "") -> str:
    """Mark a text for the screen. Records get `instead` in its place."""
    return f"{_START}{re.sub(_ANY_MARK, '', str(text))}{_MIDDLE}{instead}{_END}"


def on_screen(message: str) -> str:
    return _MARKED.sub(r"\1", message)


def on_record(message: str) -> str:
    return _MARKED.sub(r"\2", message)


def screen_wordings(messages: list[str]) -> dict[str, str]:
    """From the recorded wording of each message that has two, to its wording on the screen."""
    return {on_record(text): on_screen(text) for text in messages if _MARKED.search(text)}
