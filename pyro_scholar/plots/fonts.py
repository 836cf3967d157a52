"""Fonts for scripts that matplotlib's own lacks, such as Chinese."""

from __future__ import annotations

from functools import cache

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text


def add_fonts(figure: Figure) -> None:
    """Add installed fonts to each text that needs them. matplotlib warns if there is none."""
    for text in figure.findobj(Text):
        if not text.get_text().isascii():
            own = font_manager.findfont(text.get_fontproperties())
            lacking = (sign for sign in text.get_text() if ord(sign) not in _signs(own))
            extra = filter(None, map(_family_with, lacking))
            text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *extra])))


@cache
def _signs(path: str) -> frozenset[int]:
    return frozenset(font_manager.get_font(path).get_charmap())


@cache
def _family_with(sign: str) -> str | None:
    fonts = (f for f in font_manager.fontManager.ttflist if "Last Resort" not in f.name)
    ranked = sorted(fonts, key=lambda font: ("Sans" not in font.name, font.name))
    usable = (f for f in ranked if f.size == "scalable" and ord(sign) in _signs(f.fname))
    return next((font.name for font in usable), None) if sign.isprintable() else None
