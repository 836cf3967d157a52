"""The three figures of the paper's exploratory study."""

from __future__ import annotations

import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from pyro_scholar.analysis import views
from pyro_scholar.analysis.fitted import Fitted
from pyro_scholar.analysis.labels import explanations
from pyro_scholar.analysis.labels.predictions import find_outcome
from pyro_scholar.analysis.topics.words import topic_numbers
from pyro_scholar.plots import canvas
from pyro_scholar.plots.canvas import BLUE, GREY, INK, PLAIN, ROW

DARK_ORANGE = "#a85800"  # the palette's is too pale for text


def topic_labels(
    fit: Fitted,
    data: Any = None,
    label: str | None = None,
    level: Any = None,
    *,
    ranking: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Topics beside the label that the model predicts for them, from `fit.topic_labels`.

    It shows the probability of `level`, or a number's mean. Without `level`, a label with two
    levels shows its second, and one with more shows a grid of all.
    """
    table = explanations.topic_labels(fit, data, label)
    outcome = find_outcome(fit, label)
    values = table["estimate"].to_numpy().reshape(fit.schema_.n_topics, -1)
    ticks, levels = canvas.topic_ticks(fit, ranking, 5, 48), outcome.levels
    if level is None and len(levels) > 2:
        return _grid(ax, values, ticks, levels, outcome.name)
    place = -1 if level is None else views.choose("level", level, levels)
    order = np.argsort(-values[:, place], kind="stable")
    ax = canvas.axis(ax, 7.8, 1.1 + ROW * len(order))
    rows, shown = canvas.name_rows(ax, [ticks[k] for k in order]), values[order, place]
    canvas.stripe(ax, len(rows))
    # The sets of documents are of one size, so their mean is near the corpus's.
    ax.axvline(shown.mean(), color=GREY, linewidth=0.9, linestyle=(0, (3, 2)))
    ax.hlines(rows, shown.mean(), shown, colors=BLUE, linewidth=1.5)
    ax.scatter(shown, rows, 36, BLUE, zorder=3, clip_on=False)
    if levels:
        ax.set_xlim(0, 1)
        canvas.percent(ax.xaxis)
    title = f"{outcome.name}: {levels[place]}" if levels else outcome.name
    measure = "probability" if levels else "mean"
    canvas.describe(ax, views.shorten(title, 40), f"Predicted {measure} (dashed: mean of topics)")
    return canvas.figure_of(ax)


def topic_wording(
    fit: Fitted,
    a: Any = None,
    b: Any = None,
    *,
    term: str | None = None,
    topics: Any = None,
    n_words: int = 6,
    ranking: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Each topic between the words that two levels favour in it, for a model with interactions.

    The topic's 80 top words by FREX are ranked by the difference of the two levels' interaction
    weights. These are estimates without intervals: `wording` with `topic=` tests them.

    Args:
        a, b: The levels. The defaults are the first and the last.
        term: The term of `interactions=`. The default is the first.
        topics: Numbers or names. The default is all.
    """
    sides, chosen = views.sides(fit, term, a, b, n_words), topic_numbers(fit, topics)
    names, shared = views.given_names(fit), views.top_words(fit, n_words, ranking)
    lines = -(-n_words // 3)
    ax = canvas.axis(ax, 9, 0.6 + len(chosen) * (0.38 + 0.17 * lines), grid=None)
    ax.set_axis_off()
    ax.set(xlim=(0, 1), ylim=(len(chosen) - 0.5, -1.05))
    canvas.stripe(ax, len(chosen))
    columns = (0.31, "right", BLUE), (0.5, "center", INK), (0.69, "left", DARK_ORANGE)

    def write(column: int, y: float, text: str, **style: Any) -> None:
        x, side, colour = columns[column]
        style = {"ha": side, "va": "center", "color": colour} | style
        ax.text(x, y, text, **style, **PLAIN)

    for column, head in enumerate((sides.levels[0], "Topic", sides.levels[1])):
        write(column, -0.8, views.shorten(head, 26), size=10.5, weight="bold")
    ax.axhline(-0.5, color=INK, linewidth=0.8)
    for row, topic in enumerate(chosen):
        name = f"{views.shorten(names[topic], 30)} ({topic})" if names[topic] else f"Topic {topic}"
        write(1, row - 0.38, name, size=9, weight="bold", va="top")
        write(1, row + 0.16, _wrap(shared[topic], lines), size=8.5, color=GREY)
        for column, words in zip((0, 2), sides.words[topic], strict=True):
            write(column, row, _wrap(words, lines + 1), size=9)
    return canvas.figure_of(ax)


def embeddings(fit: Fitted, term: str | None = None, *, ax: Axes | None = None) -> Figure:
    """The map of the vectors that a term such as `embed(year, 2)` learned for its levels.

    Levels that are numbers are shaded in order, and as many are labelled as there is room for.
    More than two dimensions are shown by their first two principal components. The default `term`
    is the first.
    """
    found = views.embedding_map(fit, term)
    ax = canvas.axis(ax, 7.2, 5.4, grid=None)
    ax.spines["left"].set(visible=True, color=GREY)
    ax.tick_params(axis="y", length=3)
    x, y = found.points.T
    style: dict[str, Any] = {"s": 34, "edgecolors": "white", "linewidths": 0.5}
    if found.values is None:
        ax.scatter(x, y, color=BLUE, **style)
    else:
        dots = ax.scatter(x, y, c=found.values, cmap="cividis", **style)
        canvas.colour_bar(ax, dots)
    box = ax.get_window_extent()
    size = 8 * ax.figure.dpi / 72
    style = {"xytext": (0, 4), "textcoords": "offset points", "ha": "center", "va": "bottom"}
    style["path_effects"] = [withStroke(linewidth=2.2, foreground="white")]
    for level in found.to_label(0.9 * size / box.width, 2.6 * size / box.height):
        text = views.shorten(found.levels[level], 20)
        ax.annotate(text, (x[level], y[level]), size=8, color=INK, **style, **PLAIN)
    ax.margins(0.08)
    canvas.describe(ax, found.term, *found.axes)
    return canvas.figure_of(ax)


def _grid(
    ax: Axes | None, values: np.ndarray, ticks: list[str], levels: list[Any], name: str
) -> Figure:
    order = np.lexsort((-values.max(axis=1), values.argmax(axis=1)))
    ax = canvas.axis(ax, 5.2 + min(0.4 * len(levels), 12), 2 + ROW * len(order), grid=None)
    edges = np.arange(len(levels) + 1) - 0.5, np.arange(len(order) + 1) - 0.5
    cells = ax.pcolormesh(*edges, values[order], cmap="Blues", vmin=0, edgecolors="white", lw=1)
    canvas.name_rows(ax, [ticks[k] for k in order])
    names = [views.shorten(level, 22) for level in levels]
    slant: Any = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    slant = slant if max(map(len, names)) > 3 else {}
    ax.set_xticks(range(len(names)), names, color=INK, **slant, **PLAIN)
    ax.spines["bottom"].set_visible(False)
    bar = canvas.colour_bar(ax, cells)
    canvas.percent(bar.ax.yaxis)
    bar.set_label("Predicted probability", size=9, color=GREY)
    canvas.describe(ax, views.shorten(name, 30))
    return canvas.figure_of(ax)


def _wrap(words: list[str], lines: int) -> str:
    text = ", ".join(views.shorten(word, 24) for word in words)
    return textwrap.fill(text, 36, max_lines=lines, placeholder=" …")
