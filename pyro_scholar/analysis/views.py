"""What the figures and the page both show, before anything is drawn."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyro_scholar.analysis.fitted import Fitted, all_names, default_names
from pyro_scholar.analysis.topics import words as topics
from pyro_scholar.core.arguments import check_whole
from pyro_scholar.data.metadata.levels import Levels
from pyro_scholar.errors import InputError, listing


def shorten(text: object, width: int) -> str:
    """One line of at most `width` characters."""
    line = " ".join(str(text).split())
    if len(line) <= width:
        return line
    end = line.rfind(" ", width // 3, width)  # between words, unless that loses most of the line
    return line[: end if end > 0 else width - 1].rstrip(" ,") + "…"


def given_names(fit: Fitted) -> list[str | None]:
    """This list and the next two go by number, so merged topics come last."""
    pairs = zip_longest(all_names(fit), default_names(fit.schema_.n_topics))
    return [None if name == default else name for name, default in pairs]


def top_words(fit: Fitted, n_words: int, ranking: str | None = None) -> list[list[str]]:
    check_whole("n_words", n_words, 1)
    scores = topics.merged_scores(fit, topics.choose_ranking(fit, ranking))
    return np.array(fit.schema_.vocabulary, object)[topics.top_indices(scores, n_words)].tolist()


def captions(fit: Fitted, ranking: str | None = None, n_words: int = 3) -> list[str]:
    """Each topic's name, or else its first words."""
    pairs = zip(given_names(fit), top_words(fit, n_words, ranking), strict=True)
    return [name or ", ".join(words) for name, words in pairs]


def curve_points(splines: dict[str, int]) -> int:
    return max(50, 4 * max(splines.values(), default=0))


def choose(what: str, wanted: Any, choices: Sequence[Any]) -> int:
    """The position of a value among choices, matched as levels are."""
    if isinstance(wanted, str) and wanted in choices:
        return choices.index(wanted)
    code = Levels(list(choices)).codes(pd.Series([wanted], dtype=object, name=what))[0]
    if code < 0:
        raise InputError(f"There is no {what} {wanted!r}. The choices are {listing(choices, 20)}.")
    return int(code)


def choose_term(table: pd.DataFrame, term: str | None) -> str:
    """A term of a table of effects. A column's name stands for its comparison, if it has one."""
    terms = list(table["term"].unique())
    if term is not None and term not in terms:
        if not (own := [t for t in terms if t.startswith(f"{term}: ") and " × " not in t]):
            return terms[choose("term", term, terms)]
        terms, term = own, None
    if term is None and len(terms) > 1:
        raise InputError(f"Choose one term= from {listing(terms, 20)}.")
    return terms[0] if term is None else term


def directions(term: str) -> tuple[str, str]:
    """What a negative and a positive estimate of a comparison mean."""
    if " × " in term:
        first, second = (_sides_of(part) for part in term.split(" × ", 1))
        if first and second and term.count(" × ") == 1:
            effect = term.split(" × ")[0].partition(": ")[0]
            return f"{effect} adds more {second[0]}", f"{effect} adds more {second[1]}"
    elif sides := _sides_of(term):
        return f"more {sides[0]}", f"more {sides[1]}"
    return "negative", "positive"


def _sides_of(term: str) -> tuple[str, str] | None:
    """None where a name's own colon or "vs" leaves the term in doubt."""
    column, _, change = term.partition(", at ")[0].partition(": ")
    if term.count(": ") == 1 and change.count(" vs ") == 1:
        a, b = (level_name(column, level) for level in change.split(" vs "))
        return f"with {b}", f"with {a}"
    if term.count(": ") == 1 and change.startswith("per "):
        return f"with lower {column}", f"with higher {column}"
    return None


def level_name(column: str, level: Any) -> str:
    """A bare 0 or 1 tells a reader nothing, so a number is shown with its column."""
    text = f"{level:g}" if isinstance(level, float) else str(level)
    is_code = re.fullmatch(r"-?[\d.]+|true|false", text, re.IGNORECASE)
    return f"{shorten(column, 14)} = {text}" if is_code else text


class Sides(NamedTuple):
    """Two levels of a term, and for each topic the words of each."""

    term: str
    levels: tuple[str, str]
    words: list[tuple[list[str], list[str]]]


def sides(fit: Fitted, term: str | None, a: Any, b: Any, n_words: int) -> Sides:
    """Rank each topic's own words by the difference of two levels' interaction weights.

    Over the whole vocabulary, the largest differences are of words that the topic hardly uses.
    Without `a` and `b`, the first level and the last are taken. A number has a low and a high.
    """
    check_whole("n_words", n_words, 1)
    terms = topics.term_weights(fit, "interactions")
    term = list(terms)[0 if term is None else choose("term", term, list(terms))]
    axes, weights = terms[term]
    levels = list(axes.get("level", ()))
    if len(levels) == 1:  # a number, whose two sides are its ends
        levels, weights = (
            [f"low {levels[0]}", f"high {levels[0]}"],
            np.concatenate([-weights, weights]),
        )
    if list(axes) != ["level", "topic"] or len(levels) < 2:
        raise InputError(f"The term {term} has no two levels to compare. Use interaction_words.")
    first = 0 if a is None else choose("level", a, levels)
    second = len(levels) - 1 if b is None else choose("level", b, levels)
    if first == second:
        raise InputError(f"Name two different levels, from {listing(levels, 20)}.")
    vocabulary = np.array(fit.schema_.vocabulary, object)
    own, words = topics.own_words(fit), []
    for rows, lean in zip(own, weights[first] - weights[second], strict=True):
        order = rows[np.argsort(-lean[rows], kind="stable")]
        ends = order[lean[order] > 0], order[lean[order] < 0][::-1]
        words.append((list(vocabulary[ends[0][:n_words]]), list(vocabulary[ends[1][:n_words]])))
    return Sides(term, (levels[first], levels[second]), words)


class Map(NamedTuple):
    """The levels of an embedded column on a plane. `values` holds them as numbers, if they are."""

    term: str
    levels: list[str]
    points: np.ndarray
    axes: tuple[str, str]
    values: np.ndarray | None

    def to_label(self, width: float, height: float) -> list[int]:
        """Levels whose labels keep clear of each other, given one letter's share of the plane."""
        places = (self.points - self.points.min(axis=0)) / (np.ptp(self.points, axis=0) + 1e-12)
        halves = np.array([min(len(level), 20) + 1.5 for level in self.levels]) * width / 2
        if self.values is None:  # those far from the centre say most
            order = np.argsort(-np.square(places - places.mean(axis=0)).sum(axis=1))
        else:  # the ends, then round numbers
            roundness = sum(self.values % step == 0 for step in (5, 10, 20, 50, 100))
            roundness = roundness + 9 * np.isin(self.values, [min(self.values), max(self.values)])
            order = np.argsort(-roundness, kind="stable")
        kept: list[int] = []
        for level in order[:2000]:
            gap = np.abs(places[kept] - places[level])
            if not ((gap[:, 0] < halves[kept] + halves[level]) & (gap[:, 1] < height)).any():
                kept.append(int(level))
        return kept


def embedding_map(fit: Fitted, term: str | None = None) -> Map:
    table = topics.covariate_embeddings(fit)
    full = table["role"] + "." + table["term"]
    if term is not None:
        names = full if term in set(full) else table["term"]
        choices = list(names.unique())
        full = full[names == choices[choose("term", term, choices)]]
    table = table.loc[full.index[full == full.iloc[0]]]
    points = table["value"].to_numpy(float).reshape(-1, table["dimension"].nunique())
    levels = table["level"].iloc[:: points.shape[1]].tolist()
    numbers = pd.to_numeric(pd.Series(levels), errors="coerce").to_numpy(float)
    values = numbers if np.isfinite(numbers).all() else None
    axes = "Dimension 0", "Dimension 1"
    if points.shape[1] == 1:
        along = np.argsort(np.argsort(points[:, 0])) if values is None else values
        points = np.column_stack([along, points[:, 0]])
        axes = "Rank" if values is None else "Level", "Dimension 0"
    elif points.shape[1] > 2:
        left, spread, _ = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
        points, axes = (
            (left * spread)[:, :2],
            ("First principal component", "Second principal component"),
        )
    return Map(table["term"].iloc[0], levels, points, axes, values)


def smoothed_history(fit: Fitted, points: int = 60) -> pd.DataFrame:
    """The loss and its terms, largest first, as means over runs of steps."""
    history = fit.history_.reset_index()
    means = history.groupby(np.arange(len(history)) * points // len(history)).mean()
    means = means.set_index("step")
    terms = means.drop(columns="loss").iloc[-1].abs().sort_values(ascending=False)
    return means[["loss", *terms.index]]
