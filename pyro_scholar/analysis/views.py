"""What the figures and the page both show, before anything is drawn."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyro_scholar.analysis.effects.study import Caveat
from pyro_scholar.analysis.fitted import Fitted, default_names
from pyro_scholar.analysis.topics import words as topics
from pyro_scholar.analysis.topics.name_files import is_default_merged_name
from pyro_scholar.analysis.topics.sides import PER
from pyro_scholar.data.metadata.levels import Levels
from pyro_scholar.errors import InputError, listing

MEAN = "mean"  # the one term of the formula ~ 1, which compares nothing
SHORT_LABEL, MAP_LABEL = 12, 44  # characters: one that may be centred, and half a map's width


def shorten(text: object, width: int) -> str:
    """One line of at most `width` characters."""
    line = " ".join(str(text).split())
    if len(line) <= width:
        return line
    end = line.rfind(" ", width // 3, width)  # between words, unless that loses most of the line
    return line[: end if end > 0 else width - 1].rstrip(" ,") + "…"


def given_names(fit: Fitted) -> list[str | None]:
    """By number, so merged topics come last. One with no name has its members', if all have one."""
    pairs = zip(fit.topic_names_, default_names(fit.schema_.n_topics), strict=True)
    names = [None if name == default else name for name, default in pairs]
    for name, members in fit.state_.merged.items():
        own = [given for topic in members if (given := names[topic])]
        if not is_default_merged_name(name):
            names.append(name)
        else:
            names.append(" + ".join(own) if len(own) == len(members) else None)
    return names


def captions(fit: Fitted, ranking: str | None = None, n_words: int = 3) -> list[str]:
    """Each topic's name, or else its first words."""
    pairs = zip(given_names(fit), topics.top_words(fit, n_words, ranking), strict=True)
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


def caveats(table: pd.DataFrame, term: str | None = None) -> list[Caveat]:
    """Those of a term of a table of effects, or all of a curve's."""
    by_term = table.attrs.get("caveats", {})
    return [Caveat(*each) for name, own in by_term.items() if term in (None, name) for each in own]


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
    return f"{column} = {text}" if is_code else text


def with_rates(table: pd.DataFrame) -> pd.DataFrame:
    """A table of `wording` with `rate_a` and `rate_b`, less any word that they contradict.

    Within a topic the estimate weighs the documents, so it may disagree with the plain counts.
    """
    tokens_a, tokens_b = table.attrs["n_tokens"]
    table = table.assign(
        rate_a=PER * table["count_a"] / tokens_a, rate_b=PER * table["count_b"] / tokens_b
    )
    return table[np.sign(table["rate_a"] - table["rate_b"]) == np.sign(table["estimate"])]


def rate(value: float) -> str:
    """With two digits or more."""
    return f"{value:,.0f}" if value >= 9.95 or value == 0 else f"{value:#.2g}"


def size(n_documents: int, n_tokens: int) -> str:
    documents = "document" if n_documents == 1 else "documents"
    return f"{n_documents:,} {documents}, {n_tokens:,} tokens"


def group_sizes(table: pd.DataFrame, levels: Sequence[str]) -> str:
    """Two sentences on the groups of a table of `wording`."""
    groups = zip(levels, table.attrs["n_documents"], table.attrs["n_tokens"], strict=True)
    return " ".join(f"{level}: {size(documents, tokens)}." for level, documents, tokens in groups)


class Map(NamedTuple):
    """The levels of an embedded column on a plane. `values` holds them as numbers, if they are."""

    term: str
    levels: list[str]
    points: np.ndarray
    axes: tuple[str, str]
    values: np.ndarray | None

    def anchor(self, level: int) -> str:
        """Which part of its label stands at a point, so that a long one stays on the plane."""
        if len(self.levels[level]) <= SHORT_LABEL:
            return "middle"
        x = self.points[:, 0]
        return "start" if x[level] < (x.min() + x.max()) / 2 else "end"

    def to_label(self, width: float, height: float) -> list[int]:
        """Levels whose labels keep clear of each other, given one letter's share of the plane."""
        places = (self.points - self.points.min(axis=0)) / (np.ptp(self.points, axis=0) + 1e-12)
        halves = np.array([min(len(level), MAP_LABEL) + 1.5 for level in self.levels]) * width / 2
        shifts = [{"start": 1, "middle": 0, "end": -1}[self.anchor(i)] for i in range(len(halves))]
        places[:, 0] += shifts * halves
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
    if fit.history_.empty:
        raise InputError("A loop of your own trained this model, so it has no record of the loss.")
    history = fit.history_.reset_index()
    means = history.groupby(np.arange(len(history)) * points // len(history)).mean()
    means = means.set_index("step")
    terms = means.drop(columns="loss").iloc[-1].abs().sort_values(ascending=False)
    return means[["loss", *terms.index]]
