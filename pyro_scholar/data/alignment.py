"""Put a Series or a DataFrame that was passed beside some documents in their order."""

from typing import Any, Protocol

import numpy as np
import pandas as pd

from pyro_scholar.data.files.headers import column_name
from pyro_scholar.errors import InputError, Option, listing, warn

_Pair = tuple[pd.Index, pd.Index]  # the keys of what was given, and those of the documents


class Rows(Protocol):
    """What a `Corpus` knows its rows by."""

    ids: pd.Index
    metadata: pd.DataFrame
    id_column: str | None
    frame_index: pd.Index | None


def in_order(rows: Rows, given: Any, option: str) -> Any:
    """Match by ids, by the index of the documents' frame, or by that of their metadata.

    A list or an array goes by position, as does an index that has nothing to do with theirs.
    """
    if not isinstance(given, pd.Series | pd.DataFrame):
        return given
    ids, labels = _id_pairs(rows, given), _label_pairs(rows, given)
    if (by_ids := _reorder(given, ids)) is not None:
        return by_ids
    if given.index.is_(rows.metadata.index) or given.index.equals(rows.frame_index):
        return given

    by_label = _reorder(given, labels)
    # A column of the metadata counts from 0, even after sorting, whatever the frame's index was.
    is_numbered = len(given) == len(rows.ids) and given.index.dtype.kind in "iu"
    is_numbered = is_numbered and _counts_from_0(given.index.sort_values())
    by_number = given.sort_index() if is_numbered else None
    if by_label is not None:
        return _label_or_number(rows, given, by_label, by_number, option)
    if by_number is not None and _agreement(rows, by_number) > _agreement(rows, given):
        return by_number
    if len(given) == len(rows.ids):  # The caller refuses any other length.
        _refuse_partial_match(rows, given, ids, labels, option)
    return given


def by_id(rows: Rows, given: pd.Series, option: str) -> pd.Series:
    """A value for each document, from a Series that has some of their ids. The rest are blank."""
    keys, ids = _as_text(given.index), _as_text(rows.ids)
    if keys.has_duplicates or ids.has_duplicates:
        raise InputError(Option(option), " is matched by id, and the ids are not all different.")
    if len(unknown := keys[~keys.isin(ids)]):
        problem = f" has ids that these documents lack: {listing(unknown, 5)}."
        raise InputError(Option(option), problem, " Pass the documents that it was made from.")
    return given.astype(object).set_axis(keys).reindex(ids).set_axis(rows.ids)


def positions(rows: Rows, chosen: Any) -> np.ndarray:
    """Of the rows in a slice, at some positions, or where a mask is true and not missing."""
    everything = np.arange(len(rows.ids))
    if isinstance(chosen, slice):
        return everything[chosen]
    if isinstance(chosen, pd.Series) and pd.api.types.infer_dtype(chosen) == "boolean":
        mask = in_order(rows, chosen, "rows")
        _check_numbers_as_text(rows, mask)
        chosen = mask.array
    if np.ndim(chosen) == 1 and pd.api.types.infer_dtype(chosen) == "boolean":
        chosen = pd.array(chosen, "boolean").fillna(False).to_numpy(bool)
    chosen = np.atleast_1d(chosen)
    if chosen.ndim > 1 or (chosen.size and chosen.dtype.kind not in "biu"):
        raise InputError("Rows are chosen by their positions or by a boolean mask.")
    if chosen.dtype.kind == "b" and len(chosen) != len(everything):
        raise InputError(f"The mask has {len(chosen):,} values for {len(everything):,} documents.")
    return everything[chosen] if chosen.size else everything[:0]


def _id_pairs(rows: Rows, given: Any) -> list[_Pair]:
    """Keys that say what they are: a column of ids, or an index that is named for a column."""
    name, id = given.index.name, rows.id_column or rows.ids.name
    pairs = []
    if name is not None and name in ("id", id):
        pairs.append((given.index, rows.ids))
    elif name is not None and name in rows.metadata:
        pairs.append((given.index, pd.Index(rows.metadata[name])))
    # An index of numbers with no name may be mere row numbers.
    if id is not None or rows.ids.dtype.kind not in "iu":
        pairs += [(keys, rows.ids) for keys in _column(given, id or "id")]
    return [(_as_text(keys), _as_text(own)) for keys, own in pairs]


def _label_pairs(rows: Rows, given: Any) -> list[_Pair]:
    """Keys that may be the labels of the documents' frame, or their ids."""
    index, own = given.index, rows.frame_index
    pairs = []
    if own is not None:
        has_same_levels = (
            own.nlevels > 1 and None not in own.names and {*own.names} == {*index.names}
        )
        pairs.append((index.reorder_levels(own.names) if has_same_levels else index, own))
    if rows.id_column is not None:
        pairs.append((_as_text(index), _as_text(rows.ids)))
    elif not _counts_from_0(rows.ids):
        pairs += [(_as_text(keys), _as_text(rows.ids)) for keys in _column(given, "id")]
    return pairs


def _column(given: Any, name: str) -> list[pd.Index]:
    found = column_name(given, name) if isinstance(given, pd.DataFrame) else None
    return [] if found is None else [pd.Index(given[found])]


def _reorder(given: Any, pairs: list[_Pair]) -> Any:
    """By the first keys that have every document once, or None."""
    for keys, own in pairs:
        if keys.equals(own):
            return given
        if keys.is_unique and keys.nlevels == own.nlevels and own.isin(keys).all():
            return given.iloc[keys.get_indexer(own)]
    return None


def _label_or_number(rows: Rows, given: Any, by_label: Any, by_number: Any, option: str) -> Any:
    """0, 1, 2, ... may be labels or mere positions. A column of the same name shows which."""
    score = _agreement(rows, by_label)
    if by_number is None:  # It may come from the metadata of a larger corpus.
        has_namesake = pd.DataFrame(given).columns.isin(rows.metadata.columns).any()
        is_clear = score > 0 or not has_namesake
    elif (rival := _agreement(rows, by_number)) > score:
        return by_number
    else:
        is_clear = score > rival or np.array_equal(by_label.map(repr), by_number.map(repr))
    if is_clear or not _counts_from_0(given.index):
        return by_label
    raise InputError(
        Option(option),
        " is numbered 0, 1, 2, ..., and the documents have those labels in another order. To match "
        "by label, pass its .loc[frame.index]; by position, its .to_numpy().",
    )


def _refuse_partial_match(
    rows: Rows, given: Any, ids: list[_Pair], labels: list[_Pair], option: str
) -> None:
    # Some ids may have been edited in place. Any that moved cannot be trusted.
    has_moved = any((keys.isin(own) & (keys != own)).any() for keys, own in ids)
    indexes = given.index, rows.frame_index
    are_labelled = all(index is not None and not _counts_from_0(index) for index in indexes)
    if has_moved or (are_labelled and any(keys.isin(own).any() for keys, own in labels)):
        problem = " has an index or ids that match only some documents, or repeat a label. "
        raise InputError(Option(option), problem, "To match by position, pass its .to_numpy().")


def _agreement(rows: Rows, given: Any) -> int:
    """How many columns equal their namesakes, or follow from them as `party == "Whig"` does."""
    frame = pd.DataFrame(given).reset_index(drop=True)
    score = 0
    for name in frame.columns.intersection(rows.metadata.columns):
        values, namesake = frame[name].map(repr), rows.metadata[name].map(repr)
        score += int(values.equals(namesake))
        score += int(values.groupby(namesake).nunique().max() == 1)
    return score


def _check_numbers_as_text(rows: Rows, mask: pd.Series) -> None:
    """One word keeps a column of numbers as text, and then `column != 1` is true in every row."""
    if mask.nunique() != 1 or mask.name not in rows.metadata:
        return
    cells = rows.metadata[mask.name].dropna()
    if not pd.api.types.is_string_dtype(cells) or not cells.str.isdecimal().mean() > 0.5:
        return
    words = cells[pd.to_numeric(cells, errors="coerce").isna()]
    problem = f"The mask is the same for every document, and column {mask.name!r} holds text, which"
    if len(words):
        raise InputError(
            f"{problem} equals no number, since it has {listing(words.unique(), 3)}. Make those "
            "missing, or compare with text. If the mask is right, pass its .to_numpy()."
        )
    # Ids and codes such as 007 are meant to be text, so this mask may well be right.
    warn(f"{problem} equals no number. Compare it with text, such as {cells.iloc[0]!r}.")


def _as_text(index: pd.Index) -> pd.Index:
    """A file's ids are text, where pandas would read numbers."""
    texts = index.to_flat_index().map(str)
    return texts.str.removesuffix(".0") if index.dtype.kind == "f" and len(index) else texts


def _counts_from_0(index: pd.Index) -> bool:
    return index.equals(pd.RangeIndex(len(index)))
