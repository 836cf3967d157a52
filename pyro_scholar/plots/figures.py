"""Figures of one fit: its topics, loss, effects, trends and wording."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator

from pyro_scholar.analysis import views
from pyro_scholar.analysis.effects.estimates import Effects
from pyro_scholar.analysis.effects.wording import wording as wording_table
from pyro_scholar.analysis.fitted import Fitted, prepare
from pyro_scholar.analysis.scoring import topic_shares
from pyro_scholar.analysis.topics.words import topic_numbers
from pyro_scholar.errors import InputError
from pyro_scholar.plots import canvas
from pyro_scholar.plots.canvas import BLUE, GREY, INK, ORANGE, PLAIN, ROW

MAX_PANELS = 12


def topics(
    fit: Fitted, data: Any = None, *, n_words: int = 6, by: str = "weight", ax: Axes | None = None
) -> Figure:
    """Each topic's top words beside its mean share of the documents, largest first."""
    words = views.top_words(fit, n_words, by)
    shares = topic_shares(fit, prepare(fit, data).with_words().data).mean(axis=0, dtype=float)
    order, names = np.argsort(-shares, kind="stable"), views.given_names(fit)
    ticks = [f"{views.shorten(names[k], 30)} ({k})" if names[k] else f"Topic {k}" for k in order]
    ax = canvas.axis(ax, 7.4 + 0.07 * max(map(len, ticks)), 1 + ROW * len(order), grid=None)
    rows = canvas.name_rows(ax, ticks)
    ax.barh(rows, shares[order], 0.68, color=BLUE)
    for row, topic in zip(rows, order, strict=True):
        text = views.shorten(", ".join(words[topic]), 72)
        offset: Any = {"xytext": (5, 0), "textcoords": "offset points", "va": "center"}
        ax.annotate(text, (shares[topic], row), size=8.5, color=INK, **offset, **PLAIN)
    # The words need more room than the bars, and the scale ends where the bars do.
    marks = MaxNLocator(3, steps=[1, 2, 5, 10]).tick_values(0, shares.max())
    canvas.percent(ax.xaxis)
    ax.set_xticks(marks)
    ax.set_xlim(0, shares.max() * 3.4)
    ax.spines["bottom"].set_bounds(0, marks[-1])
    canvas.describe(ax, "Topics", "Mean share of a document")
    ax.xaxis.label.set(x=0, ha="left")
    return canvas.figure_of(ax)


def effects(
    fit: Fitted, result: Effects | pd.DataFrame, term: str | None = None, *, ax: Axes | None = None
) -> Figure:
    """A forest of one term's effect on each topic's share, with intervals.

    Args:
        result: What `fit.effects` returned, its `table`, a `contrast`, or some rows of either.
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
    ticks = canvas.topic_ticks(fit)
    ax = canvas.axis(ax, 7.5, 1.5 + ROW * len(table))
    canvas.name_rows(ax, [ticks[k] for k in topic_numbers(fit, table["topic"])])
    found = table["p_adjusted"].to_numpy() < 0.05
    _forest(ax, table[["estimate", "lower", "upper"]] * 100, found, np.where(found, BLUE, GREY))
    coverage = f"{result.level * 100:g}% " if isinstance(result, Effects) else ""
    canvas.describe(ax, term, f"Difference in share, in points, with {coverage}intervals")
    _key(ax, BLUE)
    return canvas.figure_of(ax)


def trends(
    fit: Fitted,
    result: Effects,
    column: str,
    by: str | None = None,
    *,
    topics: Any = None,
    ax: Axes | None = None,
) -> Figure:
    """Expected shares along a column, with pointwise bands, in one panel for each topic.

    Each panel has its own scale, which cuts a band off at twice the curve's peak.

    Args:
        result: What `fit.effects` returned.
        column, by: As in its `curve`. `by` may have up to six levels.
        topics: Numbers or names. The default is all, or the twelve that change most.
        ax: With several topics, the panels are set inside it.
    """
    if not isinstance(result, Effects):
        raise InputError(f"Pass the result of fit.effects(...), not {type(result).__name__}.")
    curve = result.curve(column, by)
    along, *split = curve.columns[-4 if by is None else -5 : -3]
    levels = list(curve[split[0]].unique()) if split else []
    if len(levels) > len(canvas.COLOURS):
        raise InputError(
            f"{by!r} has {len(levels)} levels, and a reader can tell {len(canvas.COLOURS)} curves "
            "apart. Merge levels, or estimate the effects on the documents of a few."
        )
    change = curve.groupby("topic")["estimate"].agg(np.ptp).nlargest(MAX_PANELS)
    chosen = sorted(change.index) if topics is None else topic_numbers(fit, topics)
    found, captions = canvas.panels(ax, len(chosen), 0.3 * bool(split)), views.captions(fit)
    several = len(found) > 1
    for panel, topic in zip(found, chosen, strict=True):
        own = curve[curve["topic"] == topic]
        parts = [own[own[split[0]] == level] for level in levels] or [own]
        lines = _curves(panel, parts, along)
        title = f"{views.shorten(captions[topic], 26 if several else 50)} ({topic})"
        canvas.describe(panel, title, small=several)
    figure = canvas.figure_of(found[0])
    names = [views.level_name(str(by), level) for level in levels]
    y = f"Expected share, with a {result.level * 100:g}% band"
    if several and ax is None:
        figure.supxlabel(views.shorten(column, 60), size=9, color=GREY, **PLAIN)
        figure.supylabel(y if len(found) > 3 else "Expected share", size=9, color=GREY, **PLAIN)
        if split:
            canvas.legend(figure, lines, names, loc="outside upper left", ncols=3)
    else:
        canvas.describe(found[-1], title, column, "" if several else y, small=several)
        if split:
            canvas.legend(found[0], lines, names)
    return figure


def wording(
    fit: Fitted, column: str, a: Any, b: Any, *, ax: Axes | None = None, **options: Any
) -> Figure:
    """The words that separate two levels, with intervals. `options` are those of `fit.wording`."""
    table = wording_table(fit, column, a, b, **options).sort_values("estimate", ascending=False)
    ax = canvas.axis(ax, 7, 1.6 + 0.2 * len(table))
    counts = zip(table["word"], table["count_a"], table["count_b"], strict=True)
    canvas.name_rows(ax, [f"{views.shorten(w, 24)} ({m:,} : {n:,})" for w, m, n in counts])
    colours = np.where(table["estimate"] > 0, BLUE, ORANGE)
    doublings = table[["estimate", "lower", "upper"]] / np.log(2)
    _forest(ax, doublings, table["p_adjusted"].to_numpy() < 0.05, colours)
    # A count of zero has an interval that runs far off, which would flatten all the others.
    reach = doublings["estimate"].abs().max() * 1.35 + 0.5
    ax.set_xlim(-reach, reach)
    ax.xaxis.set_major_locator(MaxNLocator(8, integer=True, symmetric=True))
    ax.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{2 ** abs(x):,.4g}×"))
    first, second = (views.shorten(views.level_name(column, level), 22) for level in (a, b))
    title = f"{first} : {second}"
    if (topic := options.get("topic")) is not None:
        title += f", in {canvas.topic_ticks(fit, width=22)[topic_numbers(fit, topic)[0]]}"
    canvas.describe(ax, title)
    ax.set_xlabel(f"← more in {second}     Ratio of rates     more in {first} →")
    _key(ax, INK)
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


def _forest(ax: Axes, table: pd.DataFrame, filled: np.ndarray, colours: Any) -> None:
    rows = np.arange(len(table))
    canvas.stripe(ax, len(rows))
    ax.axvline(0, color=GREY, linewidth=0.9)
    ax.hlines(rows, table["lower"], table["upper"], colors=list(colours), linewidth=1.5)
    _mark_gaps(ax, table["estimate"], rows, table["lower"].isna(), rotation=0)
    faces = list(np.where(filled, colours, "white"))
    ax.scatter(
        table["estimate"], rows, 30, faces, edgecolors=list(colours), linewidths=1.2, zorder=3
    )


def _mark_gaps(ax: Axes, x: Any, y: Any, missing: Any, rotation: int) -> None:
    """A bare point would pass for a very precise one."""
    shift, side, height = ((0, 7), "center", "bottom") if rotation else ((7, 0), "left", "center")
    style: Any = {"ha": side, "va": height, "rotation": rotation, "size": 7.5, "color": GREY}
    for point in np.column_stack([x, y])[np.asarray(missing)]:
        ax.annotate("no interval", tuple(point), shift, textcoords="offset points", **style)


def _key(ax: Axes, colour: str) -> None:
    marks = [
        Line2D([], [], marker="o", linestyle="", markersize=5.5, color=edge, markerfacecolor=face)
        for edge, face in ((colour, colour), (GREY, "white"))
    ]
    # Rows are sorted, so this corner is the emptiest. The key has a row of its own there.
    ax.set_ylim(ax.get_ylim()[0] + 1, None)
    labels = "adjusted p < 0.05", "p ≥ 0.05"
    options = {"handletextpad": 0, "columnspacing": 0.6, "borderaxespad": 0, "ncols": 2}
    canvas.legend(ax, marks, labels, loc="lower right", **options)


def _curves(ax: Axes, parts: list[pd.DataFrame], along: str) -> list[Any]:
    is_date = parts[0][along].dtype.kind == "M"
    is_number = parts[0][along].dtype.kind in "iuf"
    # A line between the two values of a treatment would show doses that nobody had.
    has_levels = not is_date and (not is_number or all(len(part) == 2 for part in parts))
    handles: list[Any] = []
    for number, part in enumerate(parts):
        x, colour = part[along].to_numpy(), canvas.COLOURS[number]
        x = dates.date2num(x) if is_date else x
        if has_levels or len(part) == 1:
            if has_levels:
                x = np.arange(len(part)) + (number - (len(parts) - 1) / 2) * 0.6 / len(parts)
            ax.vlines(x, part["lower"], part["upper"], colors=colour, linewidth=1.4)
            handles += ax.plot(x, part["estimate"], canvas.MARKERS[number], color=colour, ms=4.5)
            _mark_gaps(ax, x, part["estimate"], part["lower"].isna(), rotation=90)
        else:
            ax.fill_between(x, part["lower"], part["upper"], color=colour, alpha=0.18, linewidth=0)
            dashes = canvas.DASHES[number]
            middle = part.iloc[[len(part) // 2]]
            _mark_gaps(ax, x[[len(x) // 2]], middle["estimate"], middle["lower"].isna(), 0)
            handles += ax.plot(x, part["estimate"], color=colour, linestyle=dashes, linewidth=1.6)
    if has_levels:
        names = [views.shorten(f"{x:g}" if is_number else x, 22) for x in parts[0][along]]
        slant: Any = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
        ax.set_xticks(range(len(names)), names, **(slant if len(names) > 2 else {}), **PLAIN)
        ax.set_xlim(-0.6, len(names) - 0.4)
    elif is_date:
        ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=2, maxticks=5))
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    else:
        ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10]))
        ax.ticklabel_format(axis="x", useOffset=False)
    # A band from few clusters may reach 100%, which would flatten the curve itself.
    highest = max(part["estimate"].max() for part in parts)
    ax.set_ylim(0, min(1.06 * ax.get_ylim()[1], 2 * highest, 1))
    canvas.percent(ax.yaxis)
    return handles
