"""Fonts for scripts that matplotlib's own lacks, such as Chinese."""

from __future__ import annotations

from functools import cache

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text

from pyro_scholar.errors import warn


def add_fonts(figure: Figure) -> None:
    """Add installed fonts to each text that needs them, and warn once if there is none."""
    is_whole = True
    for text in figure.findobj(Text):
        if not text.get_text().isascii():
            own = _signs(font_manager.findfont(text.get_fontproperties()))
            lacking = (s for s in text.get_text() if s.isprintable() and ord(s) not in own)
            extra = list(map(_family_with, lacking))
            is_whole &= None not in extra
            text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *filter(None, extra)])))
    if not is_whole:
        warn(
            "No installed font has some characters of a figure, so they are drawn as boxes. "
            "Install one for their script, such as Noto, and delete matplotlib's cache of fonts."
        )


@cache
def _signs(path: str) -> frozenset[int]:
    return frozenset(font_manager.get_font(path).get_charmap())


@cache
def _family_with(sign: str) -> str | None:
    fonts = (f for f in font_manager.fontManager.ttflist if "Last Resort" not in f.name)
    ranked = sorted(fonts, key=lambda font: ("Sans" not in font.name, font.name))
    usable = (f for f in ranked if f.size == "scalable" and ord(sign) in _signs(f.fname))
    return next((font.name for font in usable), None)
