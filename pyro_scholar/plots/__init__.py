"""Figures. Each draws on `ax` if it is given, and returns its matplotlib figure.

Without `ax`, the figure is not registered with pyplot: a notebook shows it and `savefig` writes it,
but `plt.show()` does not know it. Topics are labelled by name, or else by their first words under
`ranking`. Names are drawn as typed, so `$x$` is not mathematics. PDFs have TrueType fonts, and a
script that matplotlib's own font lacks takes an installed one.
"""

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
