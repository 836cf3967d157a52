"""Names for topics."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pyro_scholar.analysis.fitted import (
    Fitted,
    default_names,
)
from pyro_scholar.analysis.topics.words import topic_numbers
from pyro_scholar.errors import InputError


def name_topics(fit: Fitted, names: Mapping[Any, str | None] | Sequence[str | None]) -> None:
    """Name topics, as in {0: "war", 3: "trade"}, or with a list of one name for each.

    A key is a topic's number or its present name, and the name None restores the default. Names
    become the columns of `transform`, appear in tables, figures and the report, and are saved.
    """
    defaults, result = default_names(fit.schema_.n_topics), list(fit.topic_names_)
    if isinstance(names, Mapping | pd.Series):
        changes = [(topic_numbers(fit, [topic])[0], name) for topic, name in names.items()]
    elif isinstance(names, list | tuple | np.ndarray | pd.Index) and len(names) == len(result):
        changes = list(enumerate(names))
    else:
        raise InputError(
            f'Give a dict such as {{0: "war"}} or a list of {len(result)} names, not {names!r:.60}.'
        )
    if len(dict(changes)) < len(changes):
        raise InputError("A topic is named twice: by its number and by its present name.")
    for topic, name in changes:
        if name is not None and not (isinstance(name, str) and name.strip()):
            raise InputError(f"A name must be text that is not blank, not {name!r:.60}.")
        result[topic] = defaults[topic] if name is None else " ".join(name.split())
    reserved = {_fold(column) for column in _other_columns(fit)}
    owners = {name: topic for topic, name in enumerate(defaults)}
    for topic, name in enumerate(result):
        if _fold(name) in reserved:
            raise InputError(f"{name!r} is another column of `documents()`. Choose another name.")
        if (owner := owners.setdefault(_fold(name), topic)) != topic:
            raise InputError(f"The name {name!r} would stand for both topic {owner} and {topic}.")
    fit.topic_names_ = result


def _other_columns(fit: Fitted) -> Iterator[str]:
    yield from ("id", "status")
    for name, outcome in fit.schema_.outcomes.items():
        yield from (f"{prefix}_{name}" for prefix in ("predicted", "lower", "upper"))
        yield from (f"p_{name}_{level}" for level in outcome.levels)


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
