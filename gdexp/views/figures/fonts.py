"""Fonts for users' names in printed figures, which are often Chinese."""

from contextlib import suppress
from functools import cache

import matplotlib
from matplotlib import font_manager, patheffects
from matplotlib.font_manager import FontProperties
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

# Of Noto's collection, Matplotlib before 3.11 sees only the first face, which is the Japanese.
_CHINESE = (
    *("Noto Sans CJK SC", "Microsoft YaHei", "PingFang SC", "SimHei", "WenQuanYi Zen Hei"),
    "Noto Sans CJK JP",
)


def families_for(words: str) -> list[str]:
    """Matplotlib's font families, followed by Chinese ones if these words need them."""
    usual = list(matplotlib.rcParams["font.family"])
    return usual + _chinese_families() if _fonts_used(words, usual)[1] else usual


def prepare_for_pdf(label: Text) -> set[str]:
    """Make a label safe for a PDF, and return the characters that none of its fonts has.

    Matplotlib embeds every font as TrueType, which breaks the PDF if the font is of another kind,
    such as Noto Sans CJK. A label in such a font is drawn as outlines instead.
    """
    fonts, lacking = _fonts_used(label.get_text(), label.get_fontfamily())
    if not all(map(_is_truetype, fonts)):
        label.set_path_effects([patheffects.Normal()])
    return lacking


def _fonts_used(words: str, families: list[str]) -> tuple[list[FT2Font], set[str]]:
    """The fonts that the words need, and the characters that none of these families has.

    Each character is set in the first family that has it.
    """
    fonts, left = [], {sign for sign in words if sign.isprintable()}
    for family in families:
        font = font_manager.get_font(font_manager.findfont(FontProperties(family=[family])))
        if found := {sign for sign in left if font.get_char_index(ord(sign))}:
            fonts.append(font)
            left -= found
    return fonts, left


def _is_truetype(font: FT2Font) -> bool:
    """OpenType's `maxp` table has version 1.0 for TrueType outlines, and 0.5 for CFF."""
    table = font.get_sfnt_table("maxp")
    return table is not None and table["version"][0] == 1


@cache
def _chinese_families() -> list[str]:
    manager = font_manager.fontManager
    if set(_CHINESE).isdisjoint(manager.get_font_names()):
        # Matplotlib lists the fonts once, and never notices one that is installed later.
        for file in set(font_manager.findSystemFonts()) - {font.fname for font in manager.ttflist}:
            with suppress(OSError, RuntimeError):  # It cannot read every kind.
                manager.addfont(file)
    installed = manager.get_font_names()
    return [family for family in _CHINESE if family in installed]
