"""Check the three forms that documents come in: texts, token lists and counts."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Set
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pyro_scholar.errors import InputError, listing

_LISTS = (list, tuple, np.ndarray)


def as_list(values: Any, what: str) -> list[Any]:
    if isinstance(values, str | bytes | os.PathLike):
        raise InputError(
            f"Expected a list of {what}, not the single value {values!r:.60}. "
            "Put one document in a list, or read a file with Corpus.read(path)."
        )
    if isinstance(values, pd.DataFrame | Mapping | Set) or not isinstance(values, Iterable):
        raise InputError(f"Expected a list of {what}, not {type(values).__name__}.")
    return values.to_pylist() if hasattr(values, "to_pylist") else list(values)


def is_missing(value: object) -> bool:
    return pd.isna(value) is True or pd.isna(value) is np.True_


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
                "For counts, use Corpus.from_counts(counts, vocabulary)."
            )
    return lists


def as_count_matrix(counts: Any) -> sparse.csr_matrix:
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


def as_vocabulary(vocabulary: Iterable[str], width: int) -> list[str]:
    if isinstance(vocabulary, Mapping):  # such as CountVectorizer.vocabulary_, which is unordered
        if set(vocabulary.values()) != set(range(len(vocabulary))):
            raise InputError("A vocabulary given as a dict must map each word to its column.")
        vocabulary = sorted(vocabulary, key=vocabulary.__getitem__)
    words = [str(word) for word in as_list(vocabulary, "words")]
    if len(words) != width:
        raise InputError(
            f"The counts have {width:,} columns but the vocabulary has {len(words):,} words. "
            "Rows are documents and columns are words."
        )
    if repeated := [word for word, times in Counter(words).items() if times > 1]:
        raise InputError(f"These words are repeated in the vocabulary: {listing(repeated)}.")
    return words
