"""Figures of a search."""

from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pyro_scholar.analysis import views
from pyro_scholar.analysis.effects.robustness import Search
from pyro_scholar.errors import InputError
from pyro_scholar.plots import canvas
from pyro_scholar.plots.canvas import BLUE, GREY

MEASURES = {
    "completion_perplexity": "Perplexity (lower is better)",
    "npmi": "Coherence (NPMI)",
    "exclusivity": "Exclusivity",
    "found_share": "Topics found in another run",
}


def search(result: Search, *, ax: Axes | None = None) -> Figure:
    """Held-out fit, coherence, exclusivity and agreement by K: each run, and a line of means."""
    if not isinstance(result, Search):
        raise InputError(f"Pass the result of search(...), not {type(result).__name__}.")
    table, found = result.table, canvas.panels(ax, len(MEASURES), 0.3)
    means = table.groupby("n_topics")[list(MEASURES)].mean()
    for panel, (name, title) in zip(found, MEASURES.items(), strict=True):
        panel.plot(means.index, means[name], color=BLUE, linewidth=1.5)
        panel.scatter(table["n_topics"], table[name], 20, "none", edgecolors=GREY, clip_on=False)
        panel.set_xticks(means.index[:: 1 + len(means) // 9])
        canvas.describe(panel, title, "Number of topics" if panel in found[2:] else "", small=True)
    found[-1].set_ylim(0, 1)
    canvas.percent(found[-1].yaxis)
    return canvas.figure_of(found[0])


def search_effects(
    table: pd.DataFrame, term: str | None = None, *, ax: Axes | None = None
) -> Figure:
    """One effect in every run that found the topic, from a search's `effects` or some of its rows.

    `term` is as in `effects`.
    """
    needed = {"topic", "words", "run", "found", "term", "estimate", "lower", "upper", "p_adjusted"}
    if not isinstance(table, pd.DataFrame) or not needed <= set(table.columns) or table.empty:
        raise InputError("Pass the table that a search's effects(...) gives, or some of its rows.")
    term = views.choose_term(table, term)
    table = table[table["term"] == term]
    runs = np.unique(table["run"])
    medians = table["estimate"].where(table["found"]).groupby(table["topic"]).median()
    ax = canvas.axis(ax, 7.8, 1.6 + len(medians) * np.clip(0.06 * len(runs), 0.25, 0.9))
    names = []
    for row, topic in enumerate(medians.sort_values(ascending=False).index):
        own = table[table["topic"] == topic]
        first, own = own.iloc[0], own[own["found"]]
        named = first.get("name", f"topic_{topic}") != f"topic_{topic}"
        caption = views.shorten(first["name" if named else "words"], 34)
        names.append(f"{caption} ({topic}): {len(own)} of {len(runs)}")
        y = row + 0.8 * ((np.searchsorted(runs, own["run"]) + 0.5) / len(runs) - 0.5)
        ax.hlines(y, 100 * own["lower"], 100 * own["upper"], colors=BLUE, linewidth=0.8)
        faces = [BLUE if p < 0.05 else "white" for p in own["p_adjusted"]]
        ax.scatter(100 * own["estimate"], y, 13, facecolors=faces, edgecolors=BLUE, zorder=3)
    canvas.name_rows(ax, names)
    canvas.stripe(ax, len(names))
    ax.axvline(0, color=GREY, linewidth=0.9)
    scale = table.attrs.get("scale", "share")
    canvas.describe(ax, term, f"Difference in {scale}, in points, by run")
    marks = [
        Line2D([], [], marker="o", linestyle="", markersize=4, color=BLUE, markerfacecolor=face)
        for face in (BLUE, "white")
    ]
    ax.set_ylim(len(names) + 0.3, None)
    labels = "adjusted p < 0.05", "p ≥ 0.05"
    canvas.legend(ax, marks, labels, loc="lower right", ncols=2, borderaxespad=0, handletextpad=0)
    return canvas.figure_of(ax)
