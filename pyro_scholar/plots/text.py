"""Text that fits a figure. Names are wrapped, not cut, since two may differ only at the end."""

from __future__ import annotations

import re
import textwrap
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from pyro_scholar.plots.style import INK, PLAIN, WASH

ROW = 0.25  # inches, of a row with one line
LINE = 0.15  # inches, of each further line
NAME_WIDTH = 40  # letters, in a line of a row's name
GLUE = "\0"  # a space at which no line breaks
_NUMBER = re.compile(r" (?=\(\d+\)$)")  # before a topic's, which should not stand alone


def wrap(text: object, width: int) -> str:
    """Lines that are about as wide as `width` lower-case letters at most."""
    line = " ".join(str(text).split())
    if not line:
        return line
    mean_width = sum(map(_width, line)) / len(line)
    line = _NUMBER.sub(GLUE, line)
    lines = textwrap.fill(line, max(1, int(width / mean_width)), break_on_hyphens=False)
    return lines.replace(GLUE, " ")


def count_lines(texts: Iterable[str]) -> int:
    """Of the longest."""
    return max((text.count("\n") + 1 for text in texts), default=1)


def _width(sign: str) -> float:
    if unicodedata.east_asian_width(sign) in "WF":
        return 2.0
    return 1.5 if sign in "mwMW" else 1.25 if sign.isupper() else 1.0


class Rows:
    """Named rows from the top down, each as high as its name needs.

    Attributes:
        edges, centres: On the y axis, where a row of one line is 1 high and the first lies at 0.
        inches: The height of them all.
    """

    def __init__(self, names: Iterable[object], width: int = NAME_WIDTH, lines: Any = 1) -> None:
        """`lines` is the least for each row."""
        self.names = [wrap(name, width) for name in names]
        lines = np.maximum([count_lines([name]) for name in self.names], lines)
        heights = 1 + (lines - 1) * LINE / ROW
        self.edges = np.append(0, heights.cumsum()) - 0.5
        self.centres = self.edges[1:] - heights / 2
        self.inches = float(ROW * heights.sum())

    def label(self, ax: Axes) -> None:
        ax.set_yticks(self.centres, self.names, size=9, color=INK, **PLAIN)
        ax.set_ylim(self.edges[-1] + 0.1, self.edges[0] - 0.1)

    def stripe(self, ax: Axes) -> None:
        for top, bottom in zip(self.edges[:-1:2], self.edges[1::2], strict=True):
            ax.axhspan(top, bottom, color=WASH, linewidth=0, zorder=0)
