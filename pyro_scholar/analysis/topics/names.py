"""Names for topics, and topics that are merged or set aside."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pyro_scholar.analysis.fitted import Fitted, default_names, unmerged
from pyro_scholar.analysis.topics.name_files import (
    Curation,
    default_merged_name,
    fit_tag,
    is_default_merged_name,
    read_names,
)
from pyro_scholar.analysis.topics.words import topic_numbers
from pyro_scholar.errors import InputError, must_be


def name_topics(fit: Fitted, names: Any) -> None:
    """Name topics, as in {0: "war", 3: "trade"}, or with a list of one name for each.

    A key is a topic's number or its present name, and the name None restores the default. Names
    become the columns of `transform`, appear in tables, figures and the report, and are saved.
    A name may not repeat another, whatever its letter case, or a column of `documents`.

    `names` may also be a file or a table with the columns `topic` and `name`. If it has
    `merged_as` and `set_aside`, as the report's file does, they take the place of `merge_topics`.
    The report's file also has each topic's words, by which its names follow the topics into
    another fit. A file with numbers alone is echoed, so that you can check it.
    """
    if isinstance(names, os.PathLike | pd.DataFrame) or (isinstance(names, str) and "." in names):
        return _curate(fit, read_names(names, fit_tag(fit), fit))
    defaults, result = default_names(fit.schema_.n_topics), list(fit.topic_names_)
    if isinstance(names, Mapping | pd.Series):
        changes = [(topic_numbers(fit, [topic])[0], name) for topic, name in names.items()]
    elif isinstance(names, list | tuple | np.ndarray | pd.Index) and len(names) == len(result):
        changes = list(enumerate(names))
    else:
        raise InputError(
            f'Give a dict such as {{0: "war"}}, a list of {len(result)} names or a file, '
            f"not {names!r:.60}."
        )
    if len(dict(changes)) < len(changes):
        raise InputError("A topic is named twice: by its number and by its present name.")
    for topic, name in changes:
        result[topic] = defaults[topic] if name is None else _clean(name)
    _check_distinct(fit, result, fit.state_.merged.items(), fit.state_.junk)
    fit.state_ = replace(fit.state_, topic_names=result)


def merge_topics(fit: Fitted, merged: Mapping[str, Any] | None = None, junk: Any = ()) -> None:
    """Join topics, as in {"economy": [2, 5]}, and set others aside, before shares are tested.

    `shares`, `effects`, `topics`, the figures and the report then have each merged topic in place
    of its members, numbered from K, and no junk: the other shares are rescaled to sum to 1. The
    model itself and `transform` stay as they are. A call replaces the last one, and is saved.
    A merged topic may take the name of one of its members.
    """
    if merged is not None and not isinstance(merged, Mapping):
        raise must_be("merged", 'a dict such as {"economy": [2, 5]}', merged)
    _merge(fit, (merged or {}).items(), junk)


def _merge(fit: Fitted, merged: Iterable[tuple[Any, Any]], junk: Any) -> None:
    groups = []
    for given, chosen in merged:
        name, members = _clean(given), _numbers(fit, chosen)
        if len(members) < 2:
            raise InputError(
                f"{name!r} must have two topics or more. To name one, use name_topics."
            )
        if is_default_merged_name(name):
            name = default_merged_name(members)
        groups.append((name, members))
    aside = _numbers(fit, junk)

    placed = pd.Index([topic for _, members in groups for topic in members] + aside)
    if placed.has_duplicates:
        twice = placed[placed.duplicated()][0]
        raise InputError(f"Topic {twice} is given twice. It has one place.")
    _check_distinct(fit, fit.topic_names_, groups, aside)
    if fit.schema_.n_topics - len(placed) + len(groups) < 2:
        raise InputError("Shares sum to 1, so at least two topics must be left.")
    fit.state_ = replace(fit.state_, merged=dict(groups), junk=aside)


def _numbers(fit: Fitted, chosen: Any) -> list[int]:
    if chosen is None or (pd.api.types.is_list_like(chosen) and not len(chosen)):
        return []
    return sorted(topic_numbers(fit, chosen))


def _curate(fit: Fitted, wanted: Curation) -> None:
    """All of it or, after an error, none."""
    size = fit.schema_.n_topics
    trial = unmerged(fit)
    name_topics(trial, {topic: name for topic, name in wanted.names.items() if topic < size})
    if wanted.merged is None:
        earlier = enumerate(fit.state_.merged.items(), size)
        merged = [(wanted.names.get(topic) or name, members) for topic, (name, members) in earlier]
    else:
        merged = list(wanted.merged.items())
    _merge(trial, merged, fit.state_.junk if wanted.junk is None else wanted.junk)
    fit.state_ = trial.state_


def _clean(name: Any) -> str:
    if not (isinstance(name, str) and name.strip()):
        raise InputError(f"A name must be text that is not blank, not {name!r:.60}.")
    return " ".join(name.split())


def _check_distinct(
    fit: Fitted, names: list[str], merged: Iterable[tuple[str, list[int]]], junk: list[int]
) -> None:
    """A merged topic may take the name of a member, or of a topic that is set aside."""
    reserved = {_fold(column) for column in other_columns(fit)}
    owners = {name: topic for topic, name in enumerate(default_names(fit.schema_.n_topics))}
    alone = [(name, [topic]) for topic, name in enumerate(names)]
    joined = [(name, members + junk) for name, members in merged]
    for topic, (name, may_share) in enumerate([*alone, *joined]):
        if _fold(name) in reserved:
            raise InputError(f"{name!r} is another column of `documents()`. Choose another name.")
        owner = owners.get(_fold(name))
        if owner is not None and owner not in may_share:
            raise InputError(f"The name {name!r} would stand for both topic {owner} and {topic}.")
        owners[_fold(name)] = topic


def other_columns(fit: Fitted) -> Iterator[str]:
    yield from ("id", "status")
    for name, outcome in fit.schema_.outcomes.items():
        yield from (f"{prefix}_{name}" for prefix in ("predicted", "lower", "upper"))
        yield from (f"p_{name}_{level}" for level in outcome.levels)


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
