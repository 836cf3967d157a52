"""Which topics occur together."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.cluster.hierarchy import leaves_list, linkage

from pyro_scholar.analysis.fitted import Fitted, shown_topics
from pyro_scholar.analysis.topics.documents import topic_correlations
from pyro_scholar.analysis.topics.shares import choose_scale, scale_words
from pyro_scholar.plots import canvas
from pyro_scholar.plots.style import GREY, INK
from pyro_scholar.plots.text import ROW, Rows


def correlations(
    fit: Fitted,
    data: Any = None,
    *,
    scale: str | None = None,
    ranking: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """A grid of `fit.topic_correlations`, ordered so that topics that go together are adjacent."""
    values = topic_correlations(fit, data, scale := choose_scale(fit, scale)).to_numpy()
    size = len(values)
    distances = 1 - values[np.triu_indices(size, 1)]
    order = leaves_list(linkage(distances, "average", optimal_ordering=True))
    values = np.where(np.eye(size), np.nan, values[np.ix_(order, order)])
    numbers, ticks = np.array(list(shown_topics(fit)))[order], canvas.topic_ticks(fit, ranking)
    rows = Rows(ticks[k] for k in numbers)
    ax = canvas.axis(ax, 4.4 + ROW * max(size, 16), 1.2 + max(rows.inches, 2), grid=None)
    edges, reach = np.arange(size + 1) - 0.5, max(np.nanmax(abs(values)), 0.1)
    style: dict[str, Any] = {"cmap": "RdBu", "vmin": -reach, "vmax": reach}
    cells = ax.pcolormesh(edges, rows.edges, values, edgecolors="white", lw=1, **style)
    rows.label(ax)
    ax.set_xticks(range(size), numbers, color=INK)
    ax.spines["bottom"].set_visible(False)
    canvas.colour_bar(ax, cells).set_label("Correlation", size=9, color=GREY)
    canvas.describe(ax, "Topics that occur together", f"Topic. Scale: {scale_words(fit, scale)[0]}")
    return canvas.figure_of(ax)
