"""The file of names that the report saves, and that users also type."""

from __future__ import annotations

import hashlib
import os
import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from pyro_scholar.analysis.fitted import Fitted, all_names, default_names
from pyro_scholar.analysis.topics.matching import match_topics
from pyro_scholar.analysis.topics.words import components, top_indices, top_words
from pyro_scholar.data.files.tables import read_sheet
from pyro_scholar.data.metadata.columns import as_flags, find_column, has_column
from pyro_scholar.errors import InputError, listing, warn

COLUMNS = ("topic", "name", "merged_as", "set_aside", "words", "fit")
IDENTIFYING = 30  # top words of each topic, by which its name finds it in another fit
SAME_WORDS = 0.3  # the least similarity of two topics' ranked words, for a name to carry over
FEWEST_KNOWN, AGREEING = 2, 0.75  # of a row's words, for them to confirm or deny its number
ECHOED = 8  # words beside each typed name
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
    words = top_words(fit, IDENTIFYING)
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
    source: str | os.PathLike[str] | pd.DataFrame, tag: str | None, fit: Fitted | None = None
) -> Curation:
    """`tag` is that of the fit to be named. Given the `fit`, a file from another can serve too."""
    table = read_sheet(source, "name")
    where = "The table of names" if isinstance(source, pd.DataFrame) else repr(str(source))
    table = table.rename(columns=lambda name: re.sub(r"[\s-]+", "_", str(name).strip()))
    unread = [name for name in table if name.casefold() not in COLUMNS]
    if unread:
        warn(
            f"{where} has columns that are not read: {listing(unread)}. "
            f"It may have {listing(COLUMNS)}."
        )
    tags = set(find_column(table, "fit")) - {""} if has_column(table, "fit") else set()
    is_foreign = bool(tag and tags - {tag})
    has_words = has_column(table, "words") and find_column(table, "words").any()
    if fit is not None and has_words and (is_foreign or not (tags or _words_agree(table, fit))):
        table = _by_words(table, fit, where)
    elif is_foreign:
        raise InputError(
            f"{where} was made for another fit, whose topics have other numbers. Name this fit's "
            "topics in its own report, and use the file that you save there."
        )
    else:
        table = _by_numbers(table, None if fit is None else all_names(fit), where)
        if fit is not None and not tags and not isinstance(source, pd.DataFrame):
            _echo(table, fit, where)
    topics = table.index

    names = [name or None for name in find_column(table, "name")]
    curation = Curation(dict(zip(topics.tolist(), names, strict=True)), None, None)
    if has_column(table, "set_aside"):
        flags = find_column(table, "set_aside").replace({"x": "yes", "X": "yes"})
        curation.junk = topics[as_flags(flags) == 1].tolist()
    if has_column(table, "merged_as"):
        _add_merges(curation, find_column(table, "merged_as"))
    return curation


def _by_numbers(table: pd.DataFrame, present: Sequence[str] | None, where: str) -> pd.DataFrame:
    topics = pd.Index([_topic(cell, present, where) for cell in find_column(table, "topic")])
    if topics.has_duplicates:
        raise InputError(f"{where} has two rows for topic {topics[topics.duplicated()][0]}.")
    return table.set_axis(topics)


def _echo(table: pd.DataFrame, fit: Fitted, where: str) -> None:
    """Nothing in a typed file says which fit it is for, so the user must see what it names."""
    words = top_words(fit, ECHOED)
    print(f"{where} names topics by their numbers. Check that each fits:", file=sys.stderr)
    for topic, name in zip(table.index, find_column(table, "name"), strict=True):
        if name:
            print(f"{topic:5}  {name}: {' '.join(words[topic])}", file=sys.stderr)


def _word_lists(table: pd.DataFrame) -> list[list[str]]:
    cells = (
        cell.split(",") if "," in cell else cell.split() for cell in find_column(table, "words")
    )
    return [[word.strip().casefold() for word in words] for words in cells]


def _words_agree(table: pd.DataFrame, fit: Fitted) -> bool:
    """Whether no row's words speak against its number. A user's own notes speak for nothing."""
    own = [{word.casefold() for word in words} for words in top_words(fit, IDENTIFYING)]
    anywhere = set().union(*own)
    for cell, words in zip(find_column(table, "topic"), _word_lists(table), strict=True):
        number = _NUMBER.fullmatch(cell.casefold())
        known = anywhere.intersection(words)
        if number and len(known) >= FEWEST_KNOWN:
            its_own = own[int(number[1])] if int(number[1]) < len(own) else set()
            if len(known & its_own) < AGREEING * len(known):
                return False
    return True


def _by_words(table: pd.DataFrame, fit: Fitted, where: str) -> pd.DataFrame:
    """The rows that have a match among the fit's topics, indexed by that match."""
    own = top_words(fit, IDENTIFYING)[: fit.schema_.n_topics]
    lists = [*_word_lists(table), *([word.casefold() for word in words] for words in own)]
    # Each word stands for the documents that have it, and counts for less as its rank falls.
    ranks = [{word: rank**-0.5 for rank, word in enumerate(words, start=1)} for words in lists]
    weights = pd.DataFrame(ranks).fillna(0).to_numpy().T
    pairs = match_topics(weights[:, : len(table)], weights[:, len(table) :]).pairs
    pairs = pairs[pairs["similarity"] >= SAME_WORDS]
    is_matched = table.index.isin(pairs["topic"])
    if not is_matched.any():
        raise InputError(
            f"{where} was made for another fit, and none of its topics is in this one."
        )
    if lost := [name for name in find_column(table, "name")[~is_matched] if name]:
        warn(
            f"{where} was made for another fit. These names match no topic of this one, and are "
            f"not used: {listing(lost, len(lost))}. Give them by hand if they fit one."
        )
    matched = table.iloc[pairs["topic"]].set_axis(pd.Index(pairs["match"].to_numpy()))
    if has_column(table, "merged_as"):
        merges = find_column(matched, "merged_as")
        is_alone = (merges != "") & ~merges.str.casefold().duplicated(keep=False)
        if is_alone.any():
            broken = listing(merges[is_alone])
            warn(f"Only one topic of {broken} is in this fit, so it is not merged. Check it.")
        matched = matched.assign(**{str(merges.name): merges.mask(is_alone, "")})
    return matched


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
