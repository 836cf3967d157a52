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
from pyro_scholar.analysis.effects.estimates import Effects
from pyro_scholar.analysis.fitted import Fitted
from pyro_scholar.analysis.topics.words import topic_numbers
from pyro_scholar.errors import InputError, Option, must_be
from pyro_scholar.plots import canvas
from pyro_scholar.plots.canvas import GREY, MAX_PANELS, PLAIN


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
    if len(levels) > len(canvas.COLOURS):
        raise InputError(
            f"{by!r} has {len(levels)} levels, and a reader can tell {len(canvas.COLOURS)} curves "
            "apart. Merge levels, or estimate the effects on the documents of a few."
        )
    titles = _titles(fit, curve, topics, ranking)
    found = canvas.panels(ax, len(titles), 0.3 * bool(split or contrast))
    several = len(found) > 1

    def by_level(table: pd.DataFrame, topic: Any) -> list[pd.DataFrame]:
        own = table[table["topic"] == topic]
        return [own[own[split[0]] == level] for level in levels] or [own]

    for panel, (topic, (caption, number)) in zip(found, titles.items(), strict=True):
        parts, seen = by_level(curve, topic), [] if means is None else by_level(means, topic)
        lines = _curves(panel, parts, seen, along)
        if contrast:
            panel.axhline(0, color=GREY, linewidth=0.9)
        else:  # a band from few clusters may reach 100%, which would flatten the curve itself
            peaks = (2 * pd.concat(parts)["estimate"].max(), 1.06 * pd.concat(seen)["mean"].max())
            panel.set_ylim(0, min(1.06 * panel.get_ylim()[1], max(*peaks, 1e-3), 1))
        title = views.shorten(caption, (31 if several else 55) - len(number)) + number
        canvas.describe(panel, title, small=several)
    figure = canvas.figure_of(found[0])
    names = [views.level_name(str(by), level) for level in levels]
    y, band = f"{curve.attrs['scale'].capitalize()}", f"Bands are {result.level * 100:g}%."
    x = f"{views.shorten(column, 40)}. {band}" + " Dots are observed means." * (not contrast)
    if contrast:
        x, y = f"{views.shorten(curve.attrs['term'], 40)}, by {x}", f"Gap in {y.lower()}"
    if several and ax is None:
        figure.supxlabel(x, size=9, color=GREY, **PLAIN)
        figure.supylabel(y, size=9, color=GREY, **PLAIN)
        if split:
            canvas.legend(figure, lines, names, loc="outside upper left", ncols=3)
    else:
        canvas.describe(found[-1], title, column if several else x, y, small=several)
        if split:
            canvas.legend(found[0], lines, names)
    return figure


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


def _titles(
    fit: Fitted, curve: pd.DataFrame, topics: Any, ranking: str | None
) -> dict[Any, tuple[str, str]]:
    """For each topic or category to draw, its caption and its number."""
    change = curve.groupby("topic", sort=False)["estimate"].agg(np.ptp)
    chosen = list(change.index[change.rank(ascending=False, method="first") <= MAX_PANELS])
    if curve.attrs.get("coded"):
        if topics is not None:
            wanted, known = (
                topics if pd.api.types.is_list_like(topics) else [topics],
                [*change.index],
            )
            chosen = [known[views.choose("category", each, known)] for each in wanted]
        return {category: (str(category), "") for category in chosen}
    chosen = chosen if topics is None else topic_numbers(fit, topics, merged=True)
    if gone := [topic for topic in chosen if topic not in change.index]:
        raise InputError(f"Topic {gone[0]} is merged or set aside, so it has no curve of its own.")
    captions = views.captions(fit, ranking)
    return {topic: (captions[topic], canvas.number_of(fit, topic)) for topic in chosen}


def _curves(
    ax: Axes, parts: list[pd.DataFrame], means: list[pd.DataFrame], along: str
) -> list[Any]:
    is_date = parts[0][along].dtype.kind == "M"
    is_number = parts[0][along].dtype.kind in "iuf"
    # A line between the two values of a treatment would show doses that nobody had.
    has_levels = not is_date and (not is_number or all(len(part) == 2 for part in parts))
    levels, handles = pd.Index(pd.concat(parts)[along].unique()), list[Any]()
    for number, part in enumerate(parts):
        x, colour = part[along].to_numpy(), canvas.COLOURS[number]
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
            handles += ax.plot(x, part["estimate"], canvas.MARKERS[number], color=colour, ms=4.5)
            canvas.mark_gaps(ax, x, part["estimate"], part["lower"].isna(), rotation=90)
        else:
            ax.fill_between(x, part["lower"], part["upper"], color=colour, alpha=0.18, linewidth=0)
            dashes = canvas.DASHES[number]
            middle = part.iloc[[len(part) // 2]]
            canvas.mark_gaps(ax, x[[len(x) // 2]], middle["estimate"], middle["lower"].isna(), 0)
            handles += ax.plot(x, part["estimate"], color=colour, linestyle=dashes, linewidth=1.6)
    if has_levels:
        names = [views.shorten(f"{x:g}" if is_number else x, 22) for x in levels]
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
