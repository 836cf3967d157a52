"""Check the three forms that documents come in: texts, token lists and counts."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pyro_scholar.data.frames import as_array, as_frame, is_frame
from pyro_scholar.data.text.texts import Texts
from pyro_scholar.errors import InputError, listing

_LISTS = (list, tuple, np.ndarray)


def as_list(values: Any, what: str) -> list[Any]:
    if isinstance(values, str | bytes | os.PathLike):
        raise InputError(
            f"Expected a list of {what}, not the single value {values!r:.60}. "
            "Put one document in a list, or read a file with Corpus.read(path)."
        )
    if is_frame(values):
        raise InputError(f"Expected a list of {what}, not a table. Use Corpus.from_frame(table).")
    if isinstance(values, Mapping | Set) or not isinstance(values, Iterable):
        raise InputError(f"Expected a list of {what}, not {type(values).__name__}.")
    return values.to_pylist() if hasattr(values, "to_pylist") else list(values)


def is_missing(value: object) -> bool:
    return pd.isna(value) is True or pd.isna(value) is np.True_


def take(documents: Sequence[Any], rows: np.ndarray) -> Any:
    """The texts or token lists at some positions."""
    if isinstance(documents, Texts):
        return documents.take(rows)
    return [documents[row] for row in rows]


def as_documents(values: list[Any], where: str) -> dict[str, Any]:
    """Read a column as texts or, if its cells are lists, as tokens."""
    others = [value for value in values if not isinstance(value, str) and not is_missing(value)]
    if any(isinstance(value, _LISTS) for value in others):
        return {"tokens": as_token_lists(values)}
    # A stray number among texts is an answer such as 42. A column of numbers is a mistake.
    numbers = all(isinstance(value, int | float | np.number) for value in others)
    if others and not (numbers and any(isinstance(value, str) for value in values)):
        odd = next((v for v in others if not isinstance(v, int | float | np.number)), others[0])
        raise InputError(f"{where} must hold texts, but has the {type(odd).__name__} {odd!r:.60}.")
    return {"texts": [str(v) if isinstance(v, str) or not is_missing(v) else "" for v in values]}


def as_token_lists(values: list[Any]) -> list[list[str]]:
    lists = []
    for row, value in enumerate(values):
        if isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping):
            lists.append(list(value))
        elif is_missing(value):
            lists.append([])
        else:
            raise InputError(f"Row {row} must be a list of tokens, not {value!r:.60}.")
    for kind in dict.fromkeys(map(type, chain.from_iterable(lists))):
        if not issubclass(kind, str):
            raise InputError(
                f"Tokens must be strings, not {kind.__name__}. "
                "For counts or gensim's pairs, use Corpus.from_counts(counts, vocabulary)."
            )
    return lists


def as_counts(counts: Any, vocabulary: Any) -> tuple[sparse.csr_matrix, list[str] | None]:
    """The matrix, and the words of its columns. A table's own names for them come first."""
    words = None if vocabulary is None else _as_words(vocabulary)
    if is_frame(counts):
        counts = as_frame(counts)
        if all(isinstance(name, str) for name in counts):
            words = list(counts) if words is None else words
            counts = _in_order_of(words, counts)
    counts = as_array(counts)
    if isinstance(counts, Iterable) and not hasattr(counts, "shape"):
        counts = _from_pairs(list(counts), words)
    matrix = _as_matrix(counts)
    if words is not None and len(words) != matrix.shape[1]:
        raise InputError(
            f"The counts have {matrix.shape[1]:,} columns but the vocabulary has {len(words):,} "
            "words. Rows are documents and columns are words."
        )
    return matrix, words


def _in_order_of(words: list[str], table: pd.DataFrame) -> pd.DataFrame:
    """Names that are no words, such as V1 and V2, leave the columns where they are."""
    if set(table) == set(words):
        return table[words]
    places = {word: place for place, word in enumerate(words)}
    if any(places.get(name, place) != place for place, name in enumerate(table)):
        odd = sorted(set(table) ^ set(words))
        raise InputError(
            f"Only one of the table's columns and the vocabulary has {listing(odd)}. Give both the "
            "same words, or pass None as the vocabulary to use the table's."
        )
    return table


def _from_pairs(rows: list[Any], words: list[str] | None) -> Any:
    """gensim has a list of (column, count) for each document. Other rows are left as they are."""
    cells = (cell for row in rows if isinstance(row, list | tuple) for cell in row)
    if not isinstance(next(cells, None), list | tuple):
        return rows
    try:
        columns, values = np.array(list(chain.from_iterable(rows)), float).T
        documents = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
        width = int(columns.max()) + 1 if words is None else len(words)
        return sparse.coo_matrix((values, (documents, columns.astype(int))), (len(rows), width))
    except (TypeError, ValueError):
        raise InputError(
            "Each pair must be a word's place in the vocabulary and its count, as in gensim."
        ) from None


def _as_matrix(counts: Any) -> sparse.csr_matrix:
    try:
        counts = counts if sparse.issparse(counts) else np.asarray(counts)
        if counts.dtype.kind == "O" or counts.dtype == np.float16:
            counts = counts.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"Counts must be a matrix of numbers: {error}") from None
    if counts.ndim != 2 or counts.dtype.kind not in "biuf":
        raise InputError(
            "Counts must be a documents x words matrix of numbers, "
            f"not {counts.dtype} of shape {counts.shape}."
        )
    matrix = sparse.csr_matrix(counts)
    with np.errstate(invalid="ignore"):
        whole = matrix.data.astype(np.int32)
    wrong = np.flatnonzero((whole != matrix.data) | (whole < 0))
    if wrong.size:
        value, row = matrix.data[wrong[0]], np.searchsorted(matrix.indptr, wrong[0], "right") - 1
        fault = "negative" if value < 0 else "too large" if value >= 2**31 else "fractional"
        raise InputError(
            f"Counts must be whole numbers, 0 or more, but {value} in row {row}, column "
            f"{matrix.indices[wrong[0]]} is {fault if np.isfinite(value) else 'not finite'}. "
            "Pass raw counts, not tf-idf weights or shares."
        )
    matrix = sparse.csr_matrix((whole, matrix.indices.copy(), matrix.indptr.copy()), matrix.shape)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def _as_words(vocabulary: Any) -> list[str]:
    """From a list, scikit-learn's {word: column} or gensim's {column: word}."""
    if isinstance(vocabulary, Mapping):
        columns = range(len(vocabulary))
        if set(vocabulary) == set(columns):
            vocabulary = [vocabulary[column] for column in columns]
        elif set(vocabulary.values()) == set(columns):
            vocabulary = sorted(vocabulary, key=vocabulary.__getitem__)
        else:
            raise InputError("A vocabulary given as a dict must map each word to its column.")
    words = [str(word) for word in as_list(vocabulary, "words")]
    if repeated := [word for word, times in Counter(words).items() if times > 1]:
        raise InputError(f"These words are repeated in the vocabulary: {listing(repeated)}.")
    return words
