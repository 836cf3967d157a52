"""The figure of a comparison of fits."""

from __future__ import annotations

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pyro_scholar.errors import InputError
from pyro_scholar.plots import canvas
from pyro_scholar.plots.style import BLUE, GREY
from pyro_scholar.plots.text import Rows

ERRORS = 2  # standard errors on each side of a point


def compare(table: pd.DataFrame, *, ax: Axes | None = None) -> Figure:
    """How far each fit falls below the best, with two standard errors on each side."""
    is_comparison = isinstance(table, pd.DataFrame) and {"difference", "se"} <= set(table.columns)
    if not is_comparison or table.empty:
        raise InputError("Pass the table that compare(...) gives, or some of its rows.")
    rows = Rows(table.index, lines=1.6)
    ax = canvas.axis(ax, 6.5, 1.2 + rows.inches)
    centres = -table["difference"].to_numpy()
    reach = ERRORS * table["se"].to_numpy()
    faces = [BLUE if is_clear else "white" for is_clear in centres + reach < 0]
    ax.axvline(0, color=GREY, linewidth=0.9)
    ax.hlines(rows.centres, centres - reach, centres + reach, colors=BLUE, linewidth=1.4)
    ax.scatter(centres, rows.centres, 32, facecolors=faces, edgecolors=BLUE, zorder=3)
    rows.label(ax)
    rows.stripe(ax)
    target = table.attrs.get("target")
    title = f"Held-out score: {target}" if target else "Held-out score"
    label = "Log score minus the best, in nats, with two standard errors.\n"
    canvas.describe(ax, title, label + "Filled points are worse by more than that.")
    return canvas.figure_of(ax)
