"""The look that all figures share. It is set on each artist, so matplotlib's state is untouched."""

from __future__ import annotations

import io
import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import FuncFormatter, MaxNLocator

from pyro_scholar.analysis.fitted import Fitted
from pyro_scholar.analysis.views import captions, shorten
from pyro_scholar.errors import InputError
from pyro_scholar.plots.fonts import add_fonts

INK, GREY, RULE, WASH = "#1f2933", "#5f6b76", "#dfe3e7", "#f3f5f7"
# Dark and light by turns, so that neighbours differ in greyscale and to the colour-blind.
COLOURS = ["#14548c", "#e08a1e", "#222222", "#56b4e9", "#007a5a", "#cc79a7"]
BLUE, ORANGE = COLOURS[:2]
DASHES: list[Any] = [
    "-",
    (0, (4, 1.5)),
    (0, (1, 1.2)),
    (0, (5, 1.2, 1, 1.2)),
    (0, (8, 2)),
    (0, (2, 2)),
]
MARKERS = "osD^vP"
MAX_PANELS = 12
ROW = 0.25  # inches
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}  # so that $x$ stays text


class _Figure(Figure):
    """A figure that pyplot does not hold on to, and that a notebook still shows."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        add_fonts(self)
        with warnings.catch_warnings():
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


def panels(ax: Axes | None, count: int, extra: float = 0.0) -> list[Axes]:
    """A grid of small axes: a new figure's, or insets of the caller's axis."""
    columns = count if count <= 3 else 2 if count == 4 else 3 if count <= 9 else 4
    rows = math.ceil(count / columns)
    if count == 1:
        return [axis(ax, 6.5, 3.8, "y")]
    if ax is None:
        figure = _new(2.7 * columns + 0.5, 1.9 * rows + 0.6 + extra)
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
    size, width = (9, 32) if small else (11, 60)
    ax.set_title(shorten(title, width), loc="left", size=size, weight="bold", color=INK, **PLAIN)
    ax.set_xlabel(shorten(x, 90), size=9, color=GREY, **PLAIN)
    ax.set_ylabel(shorten(y, 60), size=9, color=GREY, **PLAIN)


def name_rows(ax: Axes, names: Sequence[object], width: int = 60) -> np.ndarray:
    """Label rows from the top down, and give their positions."""
    rows = np.arange(len(names))
    ax.set_yticks(rows, [shorten(name, width) for name in names], size=9, color=INK, **PLAIN)
    ax.set_ylim(len(names) - 0.4, -0.6)
    return rows


def stripe(ax: Axes, count: int) -> None:
    for row in range(0, count, 2):
        ax.axhspan(row - 0.5, row + 0.5, color=WASH, linewidth=0, zorder=0)


def topic_ticks(fit: Fitted, ranking: str | None, n_words: int = 3, width: int = 38) -> list[str]:
    texts = captions(fit, ranking, n_words)
    return [shorten(text, width) + number_of(fit, k) for k, text in enumerate(texts)]


def number_of(fit: Fitted, topic: int) -> str:
    return f" ({topic}, unused)" if topic in fit.verdict_.dead_topics else f" ({topic})"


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
        text.update({"text": shorten(label, 36), "color": INK, **PLAIN})
