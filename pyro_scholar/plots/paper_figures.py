"""The three figures of the paper's exploratory study."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from pyro_scholar.analysis import views
from pyro_scholar.analysis.fitted import Fitted
from pyro_scholar.analysis.labels import explanations
from pyro_scholar.analysis.labels.predictions import find_outcome
from pyro_scholar.analysis.topics import sides
from pyro_scholar.analysis.topics.words import top_words, topic_numbers
from pyro_scholar.core.arguments import check_whole
from pyro_scholar.errors import InputError, listing
from pyro_scholar.plots import canvas
from pyro_scholar.plots.style import BLUE, GREY, INK, PLAIN
from pyro_scholar.plots.text import GLUE, LINE, ROW, Rows, count_lines, wrap

DARK_ORANGE = "#a85800"  # the palette's is too pale for text
Cell = list[tuple[str, dict[str, Any]]]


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
    ticks, levels = canvas.topic_ticks(fit, ranking, 5), outcome.levels
    if level is None and len(levels) > 2:
        return _grid(ax, values, ticks, levels, outcome.name)
    place = -1 if level is None else views.choose("level", level, levels)
    order = np.argsort(-values[:, place], kind="stable")
    rows = Rows([ticks[k] for k in order], 50)
    shown = values[order, place]
    ax = canvas.axis(ax, 8.2, 1.1 + rows.inches)
    rows.label(ax)
    rows.stripe(ax)
    # The sets of documents are of one size, so their mean is near the corpus's.
    ax.axvline(shown.mean(), color=GREY, linewidth=0.9, linestyle=(0, (3, 2)))
    ax.hlines(rows.centres, shown.mean(), shown, colors=BLUE, linewidth=1.5)
    ax.scatter(shown, rows.centres, 36, BLUE, zorder=3, clip_on=False)
    if levels:
        ax.set_xlim(0, 1)
        canvas.percent(ax.xaxis)
    title = f"{outcome.name}: {levels[place]}" if levels else outcome.name
    measure = "probability" if levels else "mean"
    canvas.describe(ax, title, f"Predicted {measure} (dashed: mean of topics)")
    return canvas.figure_of(ax)


def topic_wording(
    fit: Fitted,
    a: Any = None,
    b: Any = None,
    *,
    data: Any = None,
    term: str | None = None,
    topics: Any = None,
    n_words: int = 6,
    ranking: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Each topic between the words that two levels favour in it, for a model with interactions.

    The words are those of `fit.interaction_words(among=80)` for these two levels: the model gives
    them to a level, and the documents that the topic leads agree. Each has both rates beside it.
    They have no intervals: `wording` with `topic=` tests them.

    Args:
        a, b: The levels. The defaults are the first and the last.
        data: The documents. None means the training corpus.
        term: The term of `interactions=`. The default is the first.
        topics: Numbers or names. The default is all.
    """
    check_whole("n_words", n_words, 1)
    terms = sides.interaction_terms(fit, data)
    chosen = terms[0 if term is None else views.choose("term", term, [t.name for t in terms])]
    first = 0 if a is None else views.choose("level", a, chosen.levels)
    second = len(chosen.levels) - 1 if b is None else views.choose("level", b, chosen.levels)
    if first == second:
        raise InputError(f"Name two different levels, from {listing(chosen.levels, 20)}.")
    by_topic = chosen.by_topic(n_words, [first, second], alone=True)
    names, shared = views.given_names(fit), top_words(fit, n_words, ranking)

    # A cell is a list of lines, each with its style.
    heads = chosen.levels[first], "Topic", chosen.levels[second]
    table = [[_lines(head, 26, size=10.5, weight="bold") for head in heads]]
    for topic in topic_numbers(fit, topics):
        name = f"{names[topic]} ({topic})" if names[topic] else f"Topic {topic}"
        middle = _lines(name, 28, size=9, weight="bold")
        middle += _lines(", ".join(shared[topic]), 34, size=8.5, color=GREY)
        left, right = map(_side_cell, by_topic[topic])
        table.append([left, middle, right])
    ax = _draw_cells(ax, table)
    label = f"Uses in {sides.PER:,} tokens (this side : the other)"
    canvas.describe(ax, x=label)
    return canvas.figure_of(ax)


def _lines(text: str, width: int, **style: Any) -> Cell:
    return [(line, style) for line in wrap(text, width).splitlines()]


def _side_cell(side: sides.Side) -> Cell:
    entries = [
        f"{each.word} ({views.rate(each.rate)} : {views.rate(each.other_rate)})"
        for each in side.words
    ]
    joined = ", ".join(entry.replace(" ", GLUE) for entry in entries)
    cell = _lines(joined or "No word", 44, size=8.5)
    return cell + _lines(views.size(side.n_documents, side.n_tokens), 44, size=7.5, color=GREY)


def _draw_cells(ax: Axes | None, table: list[list[Cell]]) -> Axes:
    """Three columns, under a row of heads."""
    rows = Rows([""] * len(table), lines=[max(map(len, cells)) for cells in table])
    ax = canvas.axis(ax, 9.4, 0.5 + rows.inches, grid=None)
    ax.set(xlim=(0, 1), ylim=(rows.edges[-1], rows.edges[0]), xticks=[], yticks=[])
    rows.stripe(ax)
    columns = (0.345, "right", BLUE), (0.5, "center", INK), (0.655, "left", DARK_ORANGE)
    for centre, cells in zip(rows.centres, table, strict=True):
        for cell, (x, side, colour) in zip(cells, columns, strict=True):
            for place, (line, style) in enumerate(cell):
                y = centre + (place - (len(cell) - 1) / 2) * LINE / ROW
                style = {"ha": side, "va": "center", "color": colour} | style
                ax.text(x, y, line, **style, **PLAIN)
    return ax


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
        text = views.shorten(found.levels[level], views.MAP_LABEL)
        style["ha"] = {"start": "left", "middle": "center", "end": "right"}[found.anchor(level)]
        ax.annotate(text, (x[level], y[level]), size=8, color=INK, **style, **PLAIN)
    ax.margins(0.08)
    canvas.describe(ax, found.term, *found.axes)
    return canvas.figure_of(ax)


def _grid(
    ax: Axes | None, values: np.ndarray, ticks: list[str], levels: list[Any], name: str
) -> Figure:
    order = np.lexsort((-values.max(axis=1), values.argmax(axis=1)))
    rows = Rows(ticks[k] for k in order)
    names = [wrap(level, 24) for level in levels]
    column = 0.2 + 0.2 * count_lines(names)  # inches
    width = 4.4 + np.clip(column * len(levels), 4, 13)
    ax = canvas.axis(ax, width, 2 + rows.inches, grid=None)
    edges = np.arange(len(levels) + 1) - 0.5, rows.edges
    cells = ax.pcolormesh(*edges, values[order], cmap="Blues", vmin=0, edgecolors="white", lw=1)
    rows.label(ax)
    slant: Any = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    slant = slant if max(map(len, names)) > 3 else {}
    ax.set_xticks(range(len(names)), names, color=INK, **slant, **PLAIN)
    ax.spines["bottom"].set_visible(False)
    bar = canvas.colour_bar(ax, cells)
    canvas.percent(bar.ax.yaxis)
    bar.set_label("Predicted probability", size=9, color=GREY)
    canvas.describe(ax, name)
    return canvas.figure_of(ax)
