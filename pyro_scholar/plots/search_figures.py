"""Figures of a search."""

from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pyro_scholar.analysis import views
from pyro_scholar.analysis.effects.robustness import Search
from pyro_scholar.errors import InputError
from pyro_scholar.plots import canvas
from pyro_scholar.plots.style import BLUE, GREY
from pyro_scholar.plots.text import GLUE, Rows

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
    order = medians.sort_values(ascending=False).index
    by_topic = [table[table["topic"] == topic] for topic in order]
    counts = [GLUE.join(["", str(own["found"].sum()), "of", str(len(runs))]) for own in by_topic]
    names = [f"{_caption(own)}:{count}" for own, count in zip(by_topic, counts, strict=True)]
    rows = Rows(names, 56, lines=np.clip(0.4 * len(runs) - 0.6, 1, 5))  # high enough for every run
    ax = canvas.axis(ax, 8.6, 1.1 + rows.inches)
    for centre, height, own in zip(rows.centres, np.diff(rows.edges), by_topic, strict=True):
        own = own[own["found"]]
        places = (np.searchsorted(runs, own["run"]) + 0.5) / len(runs) - 0.5
        y = centre + 0.8 * height * places
        ax.hlines(y, 100 * own["lower"], 100 * own["upper"], colors=BLUE, linewidth=0.8)
        faces = [BLUE if p < 0.05 else "white" for p in own["p_adjusted"]]
        ax.scatter(100 * own["estimate"], y, 13, facecolors=faces, edgecolors=BLUE, zorder=3)
    rows.label(ax)
    rows.stripe(ax)
    ax.axvline(0, color=GREY, linewidth=0.9)
    scale = table.attrs.get("scale", "share")
    canvas.describe(ax, term, f"Difference in {scale}, in points, by run.\n{canvas.FILLED}")
    return canvas.figure_of(ax)


def _caption(rows: pd.DataFrame) -> str:
    """Of the topic that these rows are about."""
    first = rows.iloc[0]
    default = f"topic_{first['topic']}"
    name = first.get("name", default)
    return f"{first['words'] if name == default else name} ({first['topic']})"
