"""The file of names that the report saves, and that users also type."""

from __future__ import annotations

import hashlib
import os
import re
from dataclasses import dataclass

import pandas as pd

from pyro_scholar.analysis.fitted import Fitted, all_names
from pyro_scholar.analysis.topics.words import components, top_indices
from pyro_scholar.data.files.tables import read_sheet
from pyro_scholar.data.metadata.columns import as_flags, find_column, has_column
from pyro_scholar.errors import InputError, listing, warn

COLUMNS = ("topic", "name", "merged_as", "set_aside", "words", "fit")


@dataclass
class Curation:
    """What a file asks for. `merged` and `junk` are None where it has no such column."""

    names: dict[int, str | None]
    merged: dict[str, list[int]] | None
    junk: list[int] | None


def fit_tag(fit: Fitted) -> str:
    """Tells one fit's topics from another's. Words, unlike weights, are the same on any machine."""
    top = top_indices(components(fit), 3)
    words = repr([sorted(fit.schema_.vocabulary[word] for word in row) for row in top])
    return "fit-" + hashlib.sha256(words.encode()).hexdigest()[:8]


def read_names(fit: Fitted, source: str | os.PathLike[str] | pd.DataFrame) -> Curation:
    table = read_sheet(source, "name")
    where = "The table of names" if isinstance(source, pd.DataFrame) else repr(str(source))
    table = table.rename(columns=lambda name: re.sub(r"[\s-]+", "_", str(name).strip()))
    if unread := [name for name in table if name.casefold() not in COLUMNS]:
        warn(
            f"{where} has columns that are not read: {listing(unread)}. "
            f"It may have {listing(COLUMNS)}."
        )
    if has_column(table, "fit") and set(find_column(table, "fit")) - {"", fit_tag(fit)}:
        raise InputError(
            f"{where} was made for another fit, whose topics are not these. To use it all the "
            "same, delete its column 'fit'."
        )
    known = {name.casefold(): topic for topic, name in enumerate(all_names(fit))}
    known |= {f"{topic}{end}": topic for topic in known.values() for end in ("", ".0")}
    known |= {f"topic_{topic}": topic for topic in range(fit.schema_.n_topics)}
    typed = find_column(table, "topic")
    topics = typed.str.casefold().map(known)
    if topics.isna().any():
        raise InputError(
            f"{where} has the topic {typed[topics.isna()].iloc[0]!r}. Topics run from 0 to "
            f"{len(all_names(fit)) - 1}."
        )
    table = table.set_axis(pd.Index(topics.astype(int).tolist()))
    if table.index.has_duplicates:
        raise InputError(f"{where} has two rows for topic {topics[topics.duplicated()].iloc[0]}.")
    names = [name or None for name in find_column(table, "name")]
    curation = Curation(dict(zip(table.index, names, strict=True)), None, None)
    if has_column(table, "merged_as"):
        groups: dict[str, tuple[str, list[int]]] = {}
        for topic, name in zip(table.index, find_column(table, "merged_as"), strict=True):
            if name:
                groups.setdefault(name.casefold(), (name, []))[1].append(topic)
        curation.merged = dict(groups.values())
    if has_column(table, "set_aside"):
        flags = find_column(table, "set_aside").replace({"x": "yes", "X": "yes"})
        curation.junk = table.index[as_flags(flags) == 1].tolist()
    return curation
