"""Put a Series that was passed beside some documents in their order."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pyro_scholar.errors import InputError, Option, listing, warn

if TYPE_CHECKING:
    from pyro_scholar.data.corpus import Corpus


def in_order(corpus: Corpus, given: Any, option: str) -> Any:
    """Match a Series or a DataFrame by its ids, or by the index of the documents' frame.

    Anything else goes by position, as does an index that has nothing to do with theirs.
    """
    if not isinstance(given, pd.Series | pd.DataFrame):
        return given
    index, own = given.index, corpus.frame_index
    pairs = named = _named_keys(corpus, given)
    if own is not None:
        is_swapped = own.nlevels > 1 and None not in own.names and {*own.names} == {*index.names}
        pairs = [*pairs, (index.reorder_levels(own.names) if is_swapped else index, own)]
    if corpus.id_column is not None:
        pairs = [*pairs, (_as_text(index), _as_text(corpus.ids))]
    for place, (keys, labels) in enumerate(pairs):
        if keys.equals(labels):
            return given
        if keys.is_unique and keys.nlevels == labels.nlevels and labels.isin(keys).all():
            aligned = given.iloc[keys.get_indexer(labels)]
            if place < len(named) or len(given) != len(corpus):
                return aligned
            if _only_counts(index):
                return _labels_or_positions(corpus, aligned, given, option)
            return _or_as_metadata(corpus, given, aligned)
    if len(given) != len(corpus):
        return given
    if (restored := _or_as_metadata(corpus, given, given)) is not given:
        return restored
    is_tangled = own is not None and not (_only_counts(own) or _only_counts(index))
    # Some ids may have been edited in place. Any that moved cannot be trusted.
    if any((keys.isin(labels) & (keys != labels)).any() for keys, labels in named) or (
        is_tangled and any(keys.isin(labels).any() for keys, labels in pairs[len(named) :])
    ):
        problem = " has an index or ids that match only some documents, or repeat a label. "
        raise InputError(Option(option), problem, "To match by position, pass its .to_numpy().")
    return given


def _named_keys(corpus: Corpus, given: Any) -> list[tuple[pd.Index, pd.Index]]:
    """Its ids, or an index that is named for a column, each beside the documents' own."""
    name, id, pairs = given.index.name, corpus.id_column or corpus.ids.name, []
    if name is not None and name in ("id", id):
        pairs.append((given.index, corpus.ids))
    elif name is not None and name in corpus.metadata:
        pairs.append((given.index, pd.Index(corpus.metadata[name])))
    if isinstance(given, pd.DataFrame) and id is not None and id in given:
        pairs.append((pd.Index(given[id]), corpus.ids))
    return [(_as_text(keys), _as_text(labels)) for keys, labels in pairs]


def _or_as_metadata(corpus: Corpus, given: Any, chosen: Any) -> Any:
    """A column of `corpus.metadata` counts from 0, whatever the index of the documents' frame."""
    if given.index.dtype.kind not in "iu" or _only_counts(given.index):
        return chosen
    if not _only_counts((restored := given.sort_index()).index):
        return chosen
    return restored if _agreement(corpus, restored) > _agreement(corpus, chosen) else chosen


def by_id(corpus: Corpus, given: pd.Series, option: str) -> pd.Series:
    """A value for each document, from a Series that has some of their ids. The rest are blank."""
    keys, ids = _as_text(given.index), _as_text(corpus.ids)
    if keys.has_duplicates or ids.has_duplicates:
        raise InputError(Option(option), " is matched by id, and the ids are not all different.")
    if len(unknown := keys[~keys.isin(ids)]):
        problem = f" has ids that these documents lack: {listing(unknown, 5)}."
        raise InputError(Option(option), problem, " Pass the documents that it was made from.")
    return given.astype(object).set_axis(keys).reindex(ids).set_axis(corpus.ids)


def _as_text(index: pd.Index) -> pd.Index:
    """A file's ids are text, where pandas would read numbers."""
    texts = index.to_flat_index().map(str)
    return texts.str.removesuffix(".0") if index.dtype.kind == "f" and len(index) else texts


def _only_counts(index: pd.Index) -> bool:
    return index.equals(pd.RangeIndex(len(index)))


def _labels_or_positions(corpus: Corpus, aligned: Any, given: Any, option: str) -> Any:
    """0, 1, 2, ... may be either. A column of the same name shows which, if there is one."""
    by_label, by_position = (_agreement(corpus, each) for each in (aligned, given))
    if by_label != by_position or np.array_equal(aligned, given):
        return aligned if by_label > by_position else given
    doubt = " is numbered 0, 1, 2, ..., and the documents have those labels in another order."
    advice = " To match by label, pass its .loc[frame.index]; by position, its .to_numpy()."
    if corpus.is_indexed:
        raise InputError(Option(option), doubt, advice)
    warn(Option(option), doubt, " It is matched by position, as corpus.metadata is.", advice)
    return given


def _agreement(corpus: Corpus, given: Any) -> int:
    """How many columns equal their namesakes, or follow from them as `party == "Whig"` does."""
    frame, score = pd.DataFrame(given).reset_index(drop=True), 0
    for name in frame.columns.intersection(corpus.metadata.columns):
        own, other = frame[name].map(repr), corpus.metadata[name].map(repr)
        score += own.equals(other) + int(own.groupby(other).nunique().max() == 1)
    return score
