"""Curves of shares along a column, and of the difference between two levels."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pyro_scholar.analysis import views
from pyro_scholar.analysis.effects.result import Effects
from pyro_scholar.analysis.fitted import Fitted
from pyro_scholar.analysis.topics.words import topic_numbers
from pyro_scholar.errors import InputError, Option, must_be
from pyro_scholar.plots import canvas
from pyro_scholar.plots.canvas import MAX_PANELS, PANEL_TITLE_WIDTH
from pyro_scholar.plots.style import COLOURS, DASHES, GREY, MARKERS, PLAIN
from pyro_scholar.plots.text import count_lines, wrap


def trends(
    fit: Fitted,
    result: Effects,
    column: str,
    by: str | None = None,
    *,
    contrast: tuple[str, Any, Any] | None = None,
    topics: Any = None,
    ranking: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Expected shares along a column, with pointwise bands, in one panel for each topic.

    Hollow dots are the documents' own means. Each panel has its own axis, which cuts a band off at
    twice the curve's peak.

    Args:
        result: What `fit.effects` returned.
        column, by: As in its `curve`. `by` may have up to six levels.
        contrast: `(other column, a, b)`, to draw the share at `a` minus that at `b` instead.
        topics: Numbers or names. The default is all, or the twelve that change most.
        ax: With several topics, the panels are set inside it.
    """
    curve, means = _tables(result, column, by, contrast)
    along, *split = curve.columns[-4 if by is None else -5 : -3]
    levels = list(curve[split[0]].unique()) if split else []
    if len(levels) > len(COLOURS):
        raise InputError(
            f"{by!r} has {len(levels)} levels, and a reader can tell {len(COLOURS)} curves "
            "apart. Merge levels, or estimate the effects on the documents of a few."
        )
    titles = _titles(fit, curve, topics, ranking)
    title_lines = count_lines(wrap(title, PANEL_TITLE_WIDTH) for title in titles.values())
    found = canvas.panels(ax, len(titles), title_lines=title_lines)
    several = len(found) > 1

    def by_level(table: pd.DataFrame, topic: Any) -> list[pd.DataFrame]:
        own = table[table["topic"] == topic]
        return [own[own[split[0]] == level] for level in levels] or [own]

    for panel, (topic, title) in zip(found, titles.items(), strict=True):
        parts, seen = by_level(curve, topic), [] if means is None else by_level(means, topic)
        lines = _curves(panel, parts, seen, along)
        if contrast:
            panel.axhline(0, color=GREY, linewidth=0.9)
        else:  # a band from few clusters may reach 100%, which would flatten the curve itself
            peaks = (2 * pd.concat(parts)["estimate"].max(), 1.06 * pd.concat(seen)["mean"].max())
            panel.set_ylim(0, min(1.06 * panel.get_ylim()[1], max(*peaks, 1e-3), 1))
        if several:
            canvas.describe(panel, title, small=True)

    figure = canvas.figure_of(found[0])
    names = [views.level_name(str(by), level) for level in levels]
    x, y = _axis_labels(result, curve, column, contrast)
    if not several:
        canvas.describe(found[0], title, x, y)
    elif ax is not None:
        canvas.describe(found[-1], title, column, y, small=True)
    else:
        x = wrap(x, round(12 * figure.get_figwidth()))  # 12 letters to the inch
        figure.supxlabel(x, size=9, color=GREY, **PLAIN)
        figure.supylabel(wrap(y, 30 if len(found) < 4 else 60), size=9, color=GREY, **PLAIN)
        canvas.make_room(found[0], count_lines([x]) - 1)
    # The key stands outside the axes, where no curve can run through it.
    if split and several and ax is None:
        canvas.legend(figure, lines, names, loc="outside upper left", ncols=min(len(found), 3))
        canvas.make_room(found[0], 1 + count_lines(wrap(name, canvas.KEY_WIDTH) for name in names))
    elif split:
        canvas.legend(ax or found[0], lines, names, loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def _axis_labels(
    result: Effects, curve: pd.DataFrame, column: str, contrast: Any
) -> tuple[str, str]:
    scale = curve.attrs["scale"]
    bands = f"Bands are {result.level * 100:g}%."
    bands += "".join(f" {caveat.flag}." for caveat in views.caveats(curve))
    if contrast:
        return f"{curve.attrs['term']}, by {column}. {bands}", f"Gap in {scale}"
    return f"{column}. {bands} Dots are observed means.", scale.capitalize()


def _tables(
    result: Effects, column: str, by: str | None, contrast: Any
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """What to draw, which ends with `estimate`, `lower` and `upper`, and any observed means."""
    if not isinstance(result, Effects):
        raise InputError(f"Pass the result of fit.effects(...), not {type(result).__name__}.")
    if contrast is None:
        return result.curve(column, by, views.curve_points(result.splines)), result.observed(
            column, by
        )
    if isinstance(contrast, str) or len(contrast) != 3:
        raise must_be("contrast", "(column, a, b)", contrast)
    if by is not None:
        raise InputError("Give ", Option("by"), " or ", Option("contrast"), ", not both.")
    name, a, b = contrast
    table = result.contrast(name, a, b, along=column, points=views.curve_points(result.splines))
    table.attrs["term"] = table["term"].iloc[0]
    return table.drop(columns=["std_error", "p_value", "p_adjusted"]), None


def _titles(fit: Fitted, curve: pd.DataFrame, topics: Any, ranking: str | None) -> dict[Any, str]:
    """For each topic or category to draw, its title."""
    change = curve.groupby("topic", sort=False)["estimate"].agg(np.ptp)
    chosen = list(change.index[change.rank(ascending=False, method="first") <= MAX_PANELS])
    if curve.attrs.get("coded"):
        if topics is not None:
            wanted, known = (
                topics if pd.api.types.is_list_like(topics) else [topics],
                [*change.index],
            )
            chosen = [known[views.choose("category", each, known)] for each in wanted]
        return {category: str(category) for category in chosen}
    chosen = chosen if topics is None else topic_numbers(fit, topics, merged=True)
    if gone := [topic for topic in chosen if topic not in change.index]:
        raise InputError(f"Topic {gone[0]} is merged or set aside, so it has no curve of its own.")
    ticks = canvas.topic_ticks(fit, ranking)
    return {topic: ticks[topic] for topic in chosen}


def _curves(
    ax: Axes, parts: list[pd.DataFrame], means: list[pd.DataFrame], along: str
) -> list[Any]:
    is_date = parts[0][along].dtype.kind == "M"
    is_number = parts[0][along].dtype.kind in "iuf"
    # A line between the two values of a treatment would show doses that nobody had.
    has_levels = not is_date and (not is_number or all(len(part) == 2 for part in parts))
    levels, handles = pd.Index(pd.concat(parts)[along].unique()), list[Any]()
    for number, part in enumerate(parts):
        x, colour = part[along].to_numpy(), COLOURS[number]
        x = dates.date2num(x) if is_date else x
        if has_levels:
            x = levels.get_indexer(x) + (number - (len(parts) - 1) / 2) * 0.6 / len(parts)
        for seen in means[number : number + 1]:
            at = dates.date2num(seen[along].to_numpy()) if is_date else seen[along].to_numpy()
            if has_levels:
                at = pd.Series(x, part[along]).reindex(at).to_numpy() + 0.2 / len(parts)
            ax.scatter(at, seen["mean"], 10, "white", edgecolors=colour, linewidths=0.7, zorder=1.5)
        if has_levels or len(part) == 1:
            ax.vlines(x, part["lower"], part["upper"], colors=colour, linewidth=1.4)
            handles += ax.plot(x, part["estimate"], MARKERS[number], color=colour, ms=4.5)
            canvas.mark_gaps(ax, x, part["estimate"], part["lower"].isna(), rotation=90)
        else:
            ax.fill_between(x, part["lower"], part["upper"], color=colour, alpha=0.18, linewidth=0)
            dashes = DASHES[number]
            middle = part.iloc[[len(part) // 2]]
            canvas.mark_gaps(ax, x[[len(x) // 2]], middle["estimate"], middle["lower"].isna(), 0)
            handles += ax.plot(x, part["estimate"], color=colour, linestyle=dashes, linewidth=1.6)
    if has_levels:
        names = [wrap(f"{x:g}" if is_number else x, 22 if len(levels) > 2 else 14) for x in levels]
        slant: Any = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
        ax.set_xticks(range(len(names)), names, **(slant if len(names) > 2 else {}), **PLAIN)
        ax.set_xlim(-0.6, len(names) - 0.4)
    elif is_date:
        ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=2, maxticks=5))
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    else:
        ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10]))
        ax.ticklabel_format(axis="x", useOffset=False)
    canvas.percent(ax.yaxis)
    return handles
