"""The figure of the evidence for a number of topics."""

from __future__ import annotations

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pyro_scholar.analysis.topics.topic_count import TopicCount
from pyro_scholar.errors import InputError
from pyro_scholar.plots import canvas
from pyro_scholar.plots.style import BLUE, DASHES, ORANGE

HEADROOM = 1.15  # of the y axis, over the highest count


def topic_count(evidence: TopicCount, *, ax: Axes | None = None) -> Figure:
    """How many topics recur between halves, by the number that each half was given."""
    if not isinstance(evidence, TopicCount):
        raise InputError(
            'Pass the `topic_count_` of a fit with n_topics="auto", or the `topic_count` of a '
            "search of several values of K."
        )
    table = evidence.table
    ax = canvas.axis(ax, 6.5, 3.8, "y")
    tried = table["n_topics"]
    band = ax.fill_between(tried, table["fewest"], table["most"], color=BLUE, alpha=0.17, lw=0)
    (mean,) = ax.plot(tried, table["recurring"], color=BLUE, marker="o", markersize=4)
    chosen = ax.axhline(evidence.n_topics, color=ORANGE, linestyle=DASHES[1], linewidth=1.2)
    ax.set_ylim(0, HEADROOM * max(table["most"].max(), evidence.n_topics))
    ax.set_xlim(left=0)
    for scale in (ax.xaxis, ax.yaxis):
        scale.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    marks: list[Any] = [mean, band, chosen]
    labels = ["mean", "fewest to most", f"chosen: {evidence.n_topics}"]
    canvas.legend(ax, marks, labels, loc="best")
    canvas.describe(ax, "Topics that recur between halves", "Topics in each half", "Recurring")
    return canvas.figure_of(ax)
