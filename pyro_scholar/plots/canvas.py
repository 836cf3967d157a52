"""The look that all figures share. It is set on each artist, so matplotlib's state is untouched."""

from __future__ import annotations

import io
import math
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import FuncFormatter, MaxNLocator

from pyro_scholar.analysis.fitted import Fitted
from pyro_scholar.analysis.views import captions
from pyro_scholar.errors import InputError
from pyro_scholar.plots.fonts import add_fonts
from pyro_scholar.plots.style import GREY, INK, PLAIN, RULE
from pyro_scholar.plots.text import LINE, count_lines, wrap

MAX_PANELS = 12
TITLE_WIDTH = 42  # letters in a line over an axis that has names beside it
PANEL_TITLE_WIDTH = 27
LABEL_WIDTH = 62
KEY_WIDTH = 26
FILLED = "Filled points have adjusted p < 0.05."
# matplotlib's default is Type 3, which many journals refuse. 42 is TrueType.
_EMBEDDED_FONTS: Any = {"pdf.fonttype": 42, "ps.fonttype": 42}


class _Figure(Figure):
    """A figure that pyplot does not hold on to, and that a notebook still shows."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        add_fonts(self)
        with warnings.catch_warnings(), matplotlib.rc_context(_EMBEDDED_FONTS):
            warnings.filterwarnings("ignore", "Glyph .* missing from")  # one for each character
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        self.savefig(image := io.BytesIO(), format="png")
        return image.getvalue()


def _new(width: float, height: float) -> Figure:
    return _Figure((width, height), layout=ConstrainedLayoutEngine(w_pad=0.09, h_pad=0.09))


def axis(ax: Axes | None, width: float, height: float, grid: str | None = "x") -> Axes:
    """The caller's axis or a new figure's, styled."""
    if ax is None:
        ax = _new(width, height).subplots()
    if not isinstance(ax, Axes):
        raise InputError(f"ax= must be one matplotlib Axes, not {type(ax).__name__}.")
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.spines["bottom"].set_color(GREY)
    ax.tick_params(colors=GREY, labelsize=8.5, length=3)
    ax.tick_params(axis="y", length=0)
    ax.set_axisbelow(True)
    ax.grid(False)
    if grid:
        ax.grid(axis="x" if grid == "x" else "y", color=RULE, linewidth=0.6)
    return ax


def panels(ax: Axes | None, count: int, extra: float = 0.0, title_lines: int = 1) -> list[Axes]:
    """A grid of small axes: a new figure's, or insets of the caller's axis."""
    columns = count if count <= 3 else 2 if count == 4 else 3 if count <= 9 else 4
    rows = math.ceil(count / columns)
    if count == 1:
        return [axis(ax, 6.5, 3.8, "y")]
    if ax is None:
        height = 1.9 + LINE * (title_lines - 1)
        figure = _new(2.7 * columns + 0.5, height * rows + 0.6 + extra)
        found = [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
    else:
        axis(ax, 0, 0).set_axis_off()
        corners = (divmod(place, columns) for place in range(count))
        size = 0.78 / columns, 0.66 / rows
        found = [
            ax.inset_axes(((column + 0.2) / columns, 1 - (row + 0.82) / rows, *size))
            for row, column in corners
        ]
    for panel in found:
        axis(panel, 0, 0, "y").yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    return found


def figure_of(ax: Axes) -> Figure:
    figure: Any = ax.figure
    while not isinstance(figure, Figure):  # a subfigure
        figure = figure.figure
    return figure


def describe(
    ax: Axes, title: object = "", x: object = "", y: object = "", small: bool = False
) -> None:
    """Write an axis's title and labels. Each line of `x` is wrapped by itself."""
    title = wrap(title, PANEL_TITLE_WIDTH if small else TITLE_WIDTH)
    x = "\n".join(wrap(line, LABEL_WIDTH) for line in str(x).splitlines())
    ax.set_title(title, loc="left", size=9 if small else 11, weight="bold", color=INK, **PLAIN)
    ax.set_xlabel(x, size=9, color=GREY, **PLAIN)
    ax.set_ylabel(wrap(y, 36), size=9, color=GREY, **PLAIN)
    if not small:
        make_room(ax, 1.2 * (count_lines([title]) - 1) + count_lines([x]) - 1)


def make_room(ax: Axes, lines: float) -> None:
    """Make a figure of ours higher by some lines of text. A caller's figure keeps its size."""
    figure = figure_of(ax)
    if isinstance(figure, _Figure):
        figure.set_figheight(figure.get_figheight() + LINE * lines)


def topic_ticks(fit: Fitted, ranking: str | None, n_words: int = 3) -> list[str]:
    """Each topic's caption and number."""
    ticks = []
    for topic, caption in enumerate(captions(fit, ranking, n_words)):
        unused = ", unused" if topic in fit.verdict_.dead_topics else ""
        ticks.append(f"{caption} ({topic}{unused})")
    return ticks


def percent(scale: Any) -> None:
    scale.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10]))
    scale.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:.4g}%"))


def colour_bar(ax: Axes, artist: Any) -> Any:
    # An inset, so that a caller's other axes keep their places.
    bar: Any = ax.figure.colorbar(artist, cax=ax.inset_axes((1.03, 0.15, 0.025, 0.7)))
    bar.outline.set_visible(False)
    bar.ax.tick_params(colors=GREY, labelsize=8.5, length=0)
    return bar


def mark_gaps(ax: Axes, x: Any, y: Any, missing: Any, rotation: int) -> None:
    """A bare point would pass for a very precise one."""
    shift, side, height = ((0, 7), "center", "bottom") if rotation else ((7, 0), "left", "center")
    style: Any = {"ha": side, "va": height, "rotation": rotation, "size": 7.5, "color": GREY}
    for point in np.column_stack([x, y])[np.asarray(missing)]:
        ax.annotate("no interval", tuple(point), shift, textcoords="offset points", **style)


def legend(owner: Any, handles: Sequence[Any], labels: Sequence[object], **options: Any) -> None:
    # matplotlib may drop an entry that starts with "_", so the texts are put in afterwards.
    box = owner.legend(handles, ["."] * len(labels), frameon=False, fontsize=8.5, **options)
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.update({"text": wrap(label, KEY_WIDTH), "color": INK, **PLAIN})
