"""The figure of a recovery."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pyro_scholar.analysis.checking.recovery import Recovery
from pyro_scholar.errors import InputError
from pyro_scholar.plots import canvas
from pyro_scholar.plots.style import BLUE, GREY, INK, ORANGE

SHOWN = 150  # numbers in a panel
BEHIND = {"facecolor": "white", "edgecolor": "none", "pad": 1}


def recovery(result: Recovery, *, ax: Axes | None = None) -> Figure:
    """Estimates and their intervals against the truth, with a panel for each site.

    A large site shows a random sample of its numbers.
    """
    if not isinstance(result, Recovery):
        raise InputError(f"Pass the result of recover(...), not {type(result).__name__}.")
    table = result.table[result.table["site"].isin(result.numbers["site"])]
    found = canvas.panels(ax, len(table), 0.5 * len(table) ** 0.5)
    for panel, row in zip(found, table.to_dict("records"), strict=True):
        own = result.numbers[result.numbers["site"] == row["site"]]
        _draw(panel, own.sample(min(len(own), SHOWN), random_state=0))
        measures = [f"size {row['size']:.2f}"] if np.isfinite(row["size"]) else []
        measures += [f"covers {row['coverage']:.0%}"] if np.isfinite(row["coverage"]) else []
        canvas.describe(panel, row["site"], "Truth", "Estimate", small=True)
        place: Any = {"transform": panel.transAxes, "va": "top", "size": 8.5, "color": INK}
        panel.text(0.03, 0.98, ", ".join(measures), bbox=BEHIND, **place)
    figure = canvas.figure_of(found[0])
    if ax is None:
        marks = [
            Line2D([], [], color=GREY, linewidth=0.9),
            Line2D([], [], color=ORANGE, marker="D", markersize=3.5, linestyle=""),
        ]
        labels = "estimate = truth", f"the {100 * result.level:.4g}% interval misses"
        canvas.legend(figure, marks, labels, loc="outside lower center", ncols=2)
    return figure


def _draw(panel: Axes, numbers: pd.DataFrame) -> None:
    missed = (numbers["truth"] < numbers["lower"]) | (numbers["truth"] > numbers["upper"])
    for part, colour, marker in (numbers[~missed], BLUE, "o"), (numbers[missed], ORANGE, "D"):
        panel.vlines(part["truth"], part["lower"], part["upper"], colour, linewidth=0.7, alpha=0.4)
        panel.scatter(part["truth"], part["estimate"], 7, colour, marker=marker, lw=0, zorder=3)
    values = numbers[["truth", "estimate"]].to_numpy()
    ends = values.min(), values.max()
    panel.plot(ends, ends, color=GREY, linewidth=0.9)
    low, high = panel.get_ylim()
    panel.set_ylim(low, high + 0.12 * (high - low))  # room for the measures
