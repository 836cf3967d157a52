"""Put a Series that was passed beside some documents in their order."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pyro_scholar.errors import InputError, Option, listing, warn

if TYPE_CHECKING:
    from pyro_scholar.data.corpus import Corpus


def in_order(corpus: Corpus, given: Any, option: str) -> Any:
    """Match a Series or a DataFrame by its index: that of the documents' frame, or their ids.

    Anything else goes by position, as does an index that has nothing to do with theirs.
    """
    if not isinstance(given, pd.Series | pd.DataFrame):
        return given
    index, own = given.index, corpus.frame_index
    is_by_id = index.name is not None and index.name in ("id", corpus.id_column)
    pairs = [] if own is None else [(index, own)]
    if is_by_id or corpus.id_column is not None:
        pairs.insert(0 if is_by_id else 1, (_as_text(index), _as_text(corpus.ids)))
    for keys, labels in pairs:
        if keys.equals(labels):
            return given
        if keys.is_unique and keys.nlevels == labels.nlevels and labels.isin(keys).all():
            aligned = given.iloc[keys.get_indexer(labels)]
            if is_by_id or len(given) != len(corpus) or not _only_counts(index):
                return aligned
            return _labels_or_positions(corpus, aligned, given, option)
    is_tangled = own is not None and not (_only_counts(own) or _only_counts(index))
    if len(given) == len(corpus) and any(
        (is_by_id or is_tangled) and keys.isin(labels).any() for keys, labels in pairs
    ):
        problem = " has an index that matches only some documents, or repeats a label. "
        raise InputError(Option(option), problem, "To match by position, pass its .to_numpy().")
    return given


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
    return index.to_flat_index().map(str)


def _only_counts(index: pd.Index) -> bool:
    return index.equals(pd.RangeIndex(len(index)))


def _labels_or_positions(corpus: Corpus, aligned: Any, given: Any, option: str) -> Any:
    """0, 1, 2, ... may be either. A column of the same name shows which, if there is one."""
    by_label, by_position = (_agreement(corpus, each) for each in (aligned, given))
    if by_label != by_position or np.array_equal(aligned, given):
        return aligned if by_label > by_position else given
    doubt = " is numbered 0, 1, 2, ..., and the documents have those labels in another order."
    advice = " To match by label, pass its .loc[frame.index]; by position, its .to_numpy()."
    if corpus.is_frame:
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
