"""Figures. Each draws on `ax` if it is given, and returns its matplotlib figure."""

from pyro_scholar.plots.comparison_figure import compare
from pyro_scholar.plots.correlation_figure import correlations
from pyro_scholar.plots.figures import effects, loss, topics, wording
from pyro_scholar.plots.paper_figures import embeddings, topic_labels, topic_wording
from pyro_scholar.plots.recovery_figure import recovery
from pyro_scholar.plots.search_figures import search, search_effects
from pyro_scholar.plots.topic_count_figure import topic_count
from pyro_scholar.plots.trend_figure import trends

__all__ = [
    "compare",
    "correlations",
    "effects",
    "embeddings",
    "loss",
    "recovery",
    "search",
    "search_effects",
    "topic_count",
    "topic_labels",
    "topic_wording",
    "topics",
    "trends",
    "wording",
]
