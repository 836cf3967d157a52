"""The file of names that the report saves, and that users also type."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from pyro_scholar.analysis.fitted import Fitted, default_names
from pyro_scholar.analysis.topics.words import components, top_indices, top_words
from pyro_scholar.data.files.tables import read_sheet
from pyro_scholar.data.metadata.columns import as_flags, find_column, has_column
from pyro_scholar.errors import InputError, listing, warn

COLUMNS = ("topic", "name", "merged_as", "set_aside", "words", "fit")
_DEFAULT_MERGED = re.compile(r"topic_\d+(\+\d+)+", re.IGNORECASE)
_NUMBER = re.compile(r"(?:topic_)?(\d{1,9})(?:\.0)?")  # a spreadsheet may add the decimal


@dataclass
class Curation:
    """What a file asks for. `merged` and `junk` are None where it has no such column."""

    names: dict[int, str | None]
    merged: dict[str, list[int]] | None
    junk: list[int] | None


def default_merged_name(members: Iterable[int]) -> str:
    """Such as topic_2+5. Like topic_2, it stands for no name, so it cannot go out of date."""
    return "topic_" + "+".join(map(str, sorted(members)))


def is_default_merged_name(name: str) -> bool:
    return _DEFAULT_MERGED.fullmatch(name) is not None


def fit_tag(fit: Fitted) -> str:
    """Tells one fit's topics from another's. Words, unlike weights, are the same on any machine."""
    top = top_indices(components(fit), 3)
    words = repr([sorted(fit.schema_.vocabulary[word] for word in row) for row in top])
    return "fit-" + hashlib.sha256(words.encode()).hexdigest()[:8]


def file_rows(fit: Fitted) -> list[dict[str, Any]]:
    """The file for a fit as it stands. The page changes three of its cells, and saves the rest."""
    state = fit.state_
    merged_as = {topic: name for name, members in state.merged.items() for topic in members}
    defaults = default_names(fit.schema_.n_topics)
    words = top_words(fit, 3)
    tag = fit_tag(fit)
    return [
        {
            "topic": topic,
            "name": "" if name == defaults[topic] else name,
            "merged_as": merged_as.get(topic, ""),
            "set_aside": "yes" if topic in state.junk else "",
            "words": ", ".join(words[topic]),
            "fit": tag,
        }
        for topic, name in enumerate(state.topic_names)
    ]


def read_names(
    source: str | os.PathLike[str] | pd.DataFrame,
    tag: str | None,
    present: Sequence[str] | None = None,
) -> Curation:
    """`tag` is the `fit_tag` that it must have, and `present` the topics' names, if known."""
    table = read_sheet(source, "name")
    where = "The table of names" if isinstance(source, pd.DataFrame) else repr(str(source))
    table = table.rename(columns=lambda name: re.sub(r"[\s-]+", "_", str(name).strip()))
    unread = [name for name in table if name.casefold() not in COLUMNS]
    if unread:
        warn(
            f"{where} has columns that are not read: {listing(unread)}. "
            f"It may have {listing(COLUMNS)}."
        )
    if tag and has_column(table, "fit") and set(find_column(table, "fit")) - {"", tag}:
        raise InputError(
            f"{where} was made for another fit, whose topics are not these. To use it all the "
            "same, delete its column 'fit'."
        )
    topics = pd.Index([_topic(cell, present, where) for cell in find_column(table, "topic")])
    if topics.has_duplicates:
        raise InputError(f"{where} has two rows for topic {topics[topics.duplicated()][0]}.")
    table = table.set_axis(topics)

    names = [name or None for name in find_column(table, "name")]
    curation = Curation(dict(zip(topics.tolist(), names, strict=True)), None, None)
    if has_column(table, "set_aside"):
        flags = find_column(table, "set_aside").replace({"x": "yes", "X": "yes"})
        curation.junk = topics[as_flags(flags) == 1].tolist()
    if has_column(table, "merged_as"):
        _add_merges(curation, find_column(table, "merged_as"))
    return curation


def _topic(cell: str, present: Sequence[str] | None, where: str) -> int:
    number = _NUMBER.fullmatch(cell.casefold())
    if number and (present is None or int(number[1]) < len(present)):
        return int(number[1])
    by_name = {name.casefold(): topic for topic, name in enumerate(present or ())}
    if cell.casefold() in by_name:
        return by_name[cell.casefold()]
    known = "Give its number" if present is None else f"Topics run from 0 to {len(present) - 1}"
    raise InputError(f"{where} has the topic {cell!r}. {known}.")


def _add_merges(curation: Curation, cells: pd.Series) -> None:
    """A member that is set aside leaves its merge. If one is left, it stands for the merge."""
    curation.merged = {}
    taken = {name.casefold() for name in curation.names.values() if name}
    cells = cells[cells != ""]
    for _, group in cells.groupby(cells.str.casefold(), sort=False):
        name = group.iloc[0]
        members = [topic for topic in group.index.tolist() if topic not in (curation.junk or ())]
        if len(members) >= 2 or len(members) == len(group):
            curation.merged[name] = members
        elif members and not is_default_merged_name(name) and name.casefold() not in taken:
            curation.names[members[0]] = curation.names[members[0]] or name
