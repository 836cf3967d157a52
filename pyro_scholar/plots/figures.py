"""Figures of one fit: its topics, loss, effects and wording."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from pyro_scholar.analysis import views
from pyro_scholar.analysis.effects.result import Effects
from pyro_scholar.analysis.effects.wording import wording as wording_table
from pyro_scholar.analysis.fitted import Fitted, shown_topics
from pyro_scholar.analysis.topics.shares import choose_scale, read_shares, read_texts, scale_words
from pyro_scholar.analysis.topics.sides import PER
from pyro_scholar.analysis.topics.words import top_words, topic_numbers
from pyro_scholar.errors import InputError
from pyro_scholar.plots import canvas
from pyro_scholar.plots.canvas import FILLED, LABEL_WIDTH, MAX_PANELS
from pyro_scholar.plots.style import BLUE, GREY, INK, ORANGE, PLAIN
from pyro_scholar.plots.text import Rows, count_lines, wrap

WORDS_WIDTH = 64  # letters that fit beside the longest bar


def topics(
    fit: Fitted,
    data: Any = None,
    *,
    n_words: int = 6,
    by: str | None = None,
    ranking: str | None = None,
    scale: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Each topic's top words beside its mean share of the documents, largest first.

    `ranking`, or `by`, is one of those of `fit.topics`, and `scale` one of those of `fit.shares`.
    """
    scale = choose_scale(fit, scale)
    each = read_shares(fit, read_texts(fit, data, scale).with_words().data, scale)
    shares = pd.Series(np.nanmean(each, axis=0, dtype=float), list(shown_topics(fit)))
    return draw_topics(fit, shares, n_words, ranking or by, scale, ax)


def draw_topics(
    fit: Fitted, shares: pd.Series, n_words: int, ranking: str | None, scale: str, ax: Axes | None
) -> Figure:
    shares = shares.sort_values(ascending=False, kind="stable")
    names = views.given_names(fit)
    ticks = [f"{names[k]} ({k})" if names[k] else f"Topic {k}" for k in shares.index]
    words = top_words(fit, n_words, ranking)
    lists = [wrap(", ".join(words[k]), WORDS_WIDTH) for k in shares.index]
    rows = Rows(ticks, 30, [count_lines([text]) for text in lists])
    ax = canvas.axis(ax, 6.4 + 0.07 * min(30, max(map(len, ticks))), 1 + rows.inches, grid=None)
    rows.label(ax)
    ax.barh(rows.centres, shares, 0.68, color=BLUE)
    offset: Any = {"xytext": (5, 0), "textcoords": "offset points", "va": "center"}
    for centre, share, text in zip(rows.centres, shares, lists, strict=True):
        ax.annotate(text, (share, centre), size=8.5, color=INK, **offset, **PLAIN)
    # The words need more room than the bars, and the scale ends where the bars do.
    marks = MaxNLocator(3, steps=[1, 2, 5, 10]).tick_values(0, shares.max())
    canvas.percent(ax.xaxis)
    ax.set_xticks(marks)
    ax.set_xlim(0, shares.max() * 3.4)
    ax.spines["bottom"].set_bounds(0, marks[-1])
    canvas.describe(ax, "Topics", f"Mean {scale_words(fit, scale)[0]}")
    ax.xaxis.label.set(x=0, ha="left")
    return canvas.figure_of(ax)


def effects(
    fit: Fitted,
    result: Effects | pd.DataFrame,
    term: str | None = None,
    *,
    ranking: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """A forest of one term's effect on each topic's share, with intervals.

    Args:
        result: What `fit.effects` returned, its `table`, a `contrast`, the table of
            `outcome_effects`, or some rows of any of them.
        term: A value of the table's `term`, or a column that has only one. It may be left out if
            the table has only one.
    """
    table = result.table if isinstance(result, Effects) else result
    needed = {"topic", "term", "estimate", "lower", "upper", "p_adjusted"}
    if not isinstance(table, pd.DataFrame) or not needed <= set(table.columns):
        raise InputError("Pass the result of fit.effects(...), its table, or one of its contrasts.")
    if table.empty:
        raise InputError("The table has no rows. Draw a spline with trends, or pass a contrast.")
    term = views.choose_term(table, term)
    table = table[table["term"] == term].sort_values("estimate", ascending=False)
    names, ticks = list(table["topic"]), canvas.topic_ticks(fit, ranking)
    if not table.attrs.get("coded"):
        names = [ticks[k] for k in topic_numbers(fit, names, merged=True)]
    rows = Rows(names)
    ax = canvas.axis(ax, 7.5, 1.1 + rows.inches)
    found = table["p_adjusted"].to_numpy() < 0.05
    scale = table.attrs.get("scale", "share")
    outcome = table.attrs.get("outcome")
    numbers = table[["estimate", "lower", "upper"]] * (1 if outcome else 100)
    found |= term == views.MEAN  # a test against zero says nothing of a mean
    _forest(ax, rows, numbers, found, np.where(found, BLUE, GREY))

    coverage = f"{100 * table.attrs['level']:g}% " if "level" in table.attrs else ""
    if term == views.MEAN:
        label = f"Mean {scale}, in percent, with {coverage}intervals."
    elif outcome:
        label = f"Difference in the outcome, by {scale}, with {coverage}intervals. {FILLED}"
    else:
        label = f"{_arrows(*views.directions(term))}\n"
        label += f"Difference in {scale}, in points, with {coverage}intervals. {FILLED}"
    label += "".join(f" {caveat.flag}." for caveat in views.caveats(table, term))
    canvas.describe(ax, term, label)
    return canvas.figure_of(ax)


def wording(
    fit: Fitted,
    column: str,
    a: Any,
    b: Any,
    *,
    ranking: str | None = None,
    ax: Axes | None = None,
    **options: Any,
) -> Figure:
    """The words that separate two levels, with intervals. `options` are those of `fit.wording`."""
    table, within = wording_table(fit, column, a, b, **options), ""
    if (topic := options.get("topic")) is not None:
        ticks = canvas.topic_ticks(fit, ranking)
        within = f", in {ticks[topic_numbers(fit, topic, merged=True)[0]]}"
    return draw_wording(table, [views.level_name(column, level) for level in (a, b)], within, ax)


def draw_wording(table: pd.DataFrame, levels: list[str], within: str, ax: Axes | None) -> Figure:
    table = views.with_rates(table).sort_values("estimate", ascending=False)
    rates = zip(table["word"], table["rate_a"], table["rate_b"], strict=True)
    rows = Rows(f"{word} ({views.rate(a)} : {views.rate(b)})" for word, a, b in rates)
    ax = canvas.axis(ax, 7.2, 1.1 + 0.85 * rows.inches)
    colours = np.where(table["estimate"] > 0, BLUE, ORANGE)
    doublings = table[["estimate", "lower", "upper"]] / np.log(2)
    _forest(ax, rows, doublings, table["p_adjusted"].to_numpy() < 0.05, colours)
    # A count of zero has an interval that runs far off, which would flatten all the others.
    reach = doublings["estimate"].abs().max() * 1.35 + 0.5
    ax.set_xlim(-reach, reach)
    ax.xaxis.set_major_locator(MaxNLocator(8, integer=True, symmetric=True))
    ax.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{2 ** abs(x):,.4g}×"))
    first, second = levels
    lines = [
        _arrows(f"more in {second}", f"more in {first}"),
        f"Ratio of rates. {FILLED}",
        f"In brackets, uses in {PER:,} tokens. {views.group_sizes(table, levels)}",
    ]
    canvas.describe(ax, f"{first} : {second}{within}", "\n".join(lines))
    return canvas.figure_of(ax)


def loss(fit: Fitted, *, ax: Axes | None = None) -> Figure:
    """The loss and its largest terms over training, in nats per token, each on its own scale."""
    history = views.smoothed_history(fit).iloc[:, :MAX_PANELS]
    found = canvas.panels(ax, history.shape[1])
    for panel, (name, values) in zip(found, history.items(), strict=True):
        panel.plot(values.index, values, color=INK if name == "loss" else BLUE, linewidth=1.3)
        panel.yaxis.set_major_formatter("{x:.5g}")
        panel.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        canvas.describe(panel, "Total" if name == "loss" else name, small=True)
    figure = canvas.figure_of(found[0])
    if ax is None:
        figure.supxlabel("Step", size=9, color=GREY)
        figure.supylabel("Nats per token", size=9, color=GREY)
    else:
        found[0].set_ylabel("Nats per token", size=9, color=GREY)
        found[-1].set_xlabel("Step", size=9, color=GREY)
    return figure


def _forest(ax: Axes, rows: Rows, table: pd.DataFrame, filled: np.ndarray, colours: Any) -> None:
    rows.label(ax)
    rows.stripe(ax)
    ax.axvline(0, color=GREY, linewidth=0.9)
    y, edges = rows.centres, list(colours)
    ax.hlines(y, table["lower"], table["upper"], colors=edges, linewidth=1.5)
    canvas.mark_gaps(ax, table["estimate"], y, table["lower"].isna(), rotation=0)
    faces = list(np.where(filled, colours, "white"))
    ax.scatter(table["estimate"], y, 30, faces, edgecolors=edges, linewidths=1.2, zorder=3)


def _arrows(left: str, right: str) -> str:
    """On one line if there is room."""
    line = f"← {left} | {right} →"
    return line if count_lines([wrap(line, LABEL_WIDTH)]) == 1 else f"← {left}\n{right} →"
