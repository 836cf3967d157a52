"""Documents with their ids and metadata, before any vocabulary is chosen."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pyro_scholar.data.headers import find_column, require_column
from pyro_scholar.data.processed import is_processed, read_processed
from pyro_scholar.data.split import split
from pyro_scholar.data.tables import read_table
from pyro_scholar.errors import InputError, listing, warn

_LISTS = (list, tuple, np.ndarray)


@dataclass(eq=False, repr=False)
class Corpus:
    """Documents as texts, token lists or counts. Build one with `read` or a `from_` method.

    Attributes:
        ids: One id for each row.
        metadata: The other columns, the id column among them, indexed from 0.
        texts, tokens, counts: The documents. Exactly one of these is not None.
        vocabulary: The words of the columns of `counts`, if they are named.
        text_column, id_column: The columns' names, as found.
    """

    ids: pd.Index
    metadata: pd.DataFrame
    texts: list[str] | None = None
    tokens: list[list[str]] | None = None
    counts: sparse.csr_matrix = None
    vocabulary: list[str] | None = None
    text_column: str | None = None
    id_column: str | None = None

    @classmethod
    def read(
        cls,
        path: str | os.PathLike[str],
        text: str = "text",
        id: str | None = None,
        *,
        sep: str | None = None,
        encoding: str | None = None,
        sheet: str | int | None = None,
        header: int | None = None,
        decimal: str | None = None,
        missing: Sequence[str] = (),
    ) -> "Corpus":
        """Read CSV, TSV, JSON Lines, Parquet or Excel (gzipped too), or a folder of .txt files.

        A folder from the authors' scripts gives its training split, and its PREFIX.npz another.

        Args:
            text: The column of texts.
            id: The column of ids. By default "id" if there is one, else row numbers from 0.
            sep: The separator. By default the one that the header uses.
            encoding: The text encoding. By default UTF-8.
            sheet: A workbook's sheet, by name or by position from 0.
            header: The header's line number, from 1. By default the line that names `text`.
            decimal: "," to rewrite decimal commas in metadata, or "." never to.
            missing: Spellings that mean a missing value in metadata.
        """
        if is_processed(path):
            return cls.from_counts(*read_processed(path, id))
        frame = read_table(path, text, id, sep, encoding, sheet, header, decimal, missing)
        return cls.from_frame(frame, text, id)

    @classmethod
    def from_frame(cls, df: pd.DataFrame, text: str = "text", id: str | None = None) -> "Corpus":
        """Take texts from one column. Ids default to an "id" column, else the frame's index."""
        _check_frame(df)
        text = require_column(df.columns, text, "text", "the data")
        id = require_column(df.columns, id, "id", "the data") if id is not None else _id_column(df)
        return cls(
            df.index if id is None else pd.Index(df[id]),
            df.drop(columns=[text]).reset_index(drop=True),
            **_documents(df[text].tolist(), f"Column {text!r}"),
            text_column=text,
            id_column=id,
        )

    @classmethod
    def from_texts(cls, texts: Iterable[str], metadata: pd.DataFrame | None = None) -> "Corpus":
        """Take one string for each document. A Series keeps its index as the ids."""
        values = _as_list(texts, "texts")
        return cls._assemble(texts, len(values), metadata, **_documents(values, "The input"))

    @classmethod
    def from_tokens(
        cls, token_lists: Iterable[Iterable[str]], metadata: pd.DataFrame | None = None
    ) -> "Corpus":
        """Take tokens as given. Only the frequency limits of `Preprocessing` apply."""
        tokens = _token_lists(_as_list(token_lists, "token lists"))
        return cls._assemble(token_lists, len(tokens), metadata, tokens=tokens)

    @classmethod
    def from_counts(
        cls, counts: Any, vocabulary: Iterable[str] | None, metadata: pd.DataFrame | None = None
    ) -> "Corpus":
        """Take a documents x words matrix, sparse or dense, with no filtering."""
        matrix = _count_matrix(counts)
        words = None if vocabulary is None else _vocabulary(vocabulary, matrix.shape[1])
        return cls._assemble(counts, matrix.shape[0], metadata, counts=matrix, vocabulary=words)

    @classmethod
    def _assemble(
        cls, source: object, size: int, metadata: pd.DataFrame | None, **documents: Any
    ) -> "Corpus":
        indexed = source.index if isinstance(source, pd.Series | pd.DataFrame) else None
        ids = pd.RangeIndex(size) if indexed is None else indexed
        corpus = cls(ids, pd.DataFrame(index=pd.RangeIndex(size)), **documents)
        if metadata is None:
            return corpus
        corpus = corpus.with_metadata(metadata)
        other = metadata.index if isinstance(metadata, pd.Series | pd.DataFrame) else ids
        if indexed is not None and not ids.equals(other) and set(ids) == set(other):
            warn(
                "The documents and the metadata have the same index in different orders. They "
                "are matched by position; to match by index, pass metadata.loc[documents.index]."
            )
        return corpus

    def with_metadata(self, frame: pd.DataFrame) -> "Corpus":
        """Give the same documents with other metadata, matched by position."""
        if isinstance(frame, Mapping | pd.Series):
            frame = pd.DataFrame(frame)
        _check_frame(frame)
        if len(frame) != len(self):
            raise InputError(
                f"There are {len(self):,} documents but {len(frame):,} rows of metadata."
            )
        name = _id_column(frame) if self.id_column is None else self.id_column
        ids = pd.Index(frame[name]) if name is not None and name in frame else self.ids
        return replace(self, ids=ids, metadata=frame.reset_index(drop=True), id_column=name)

    def with_embeddings(self, vectors: Any, column: str = "embedding") -> "Corpus":
        """Add a documents x dimensions array as a metadata column, for the contextual guide."""
        vectors = np.asarray(vectors)
        if vectors.ndim != 2 or len(vectors) != len(self):
            raise InputError(
                f"Embeddings need one row for each of the {len(self):,} documents, but their "
                f"shape is {vectors.shape}."
            )
        return replace(self, metadata=self.metadata.assign(**{column: list(vectors)}))

    def take(self, rows: Any) -> "Corpus":
        """Give the rows at some positions, in a slice or under a boolean mask."""
        if not isinstance(rows, slice):
            rows = np.atleast_1d(rows)
            if rows.ndim > 1 or (rows.size and rows.dtype.kind not in "biu"):
                raise InputError("Rows are chosen by their positions or by a boolean mask.")
            if rows.dtype.kind == "b" and len(rows) != len(self):
                raise InputError(f"The mask has {len(rows):,} values for {len(self):,} documents.")
            rows = rows if rows.size else slice(0)
        chosen = np.arange(len(self))[rows]
        return replace(
            self,
            ids=self.ids[chosen],
            metadata=self.metadata.iloc[chosen].reset_index(drop=True),
            texts=None if self.texts is None else [self.texts[row] for row in chosen],
            tokens=None if self.tokens is None else [self.tokens[row] for row in chosen],
            counts=None if self.counts is None else self.counts[chosen],
        )

    split = split

    def __getitem__(self, rows: Any) -> "Corpus":
        # scikit-learn's splitters index whatever has a shape as `data[rows, ...]`.
        return self.take(rows[0] if isinstance(rows, tuple) and rows[-1] is ... else rows)

    @property
    def shape(self) -> tuple[int]:
        return (len(self),)

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        kind = "texts" if self.texts is not None else "token lists"
        if self.counts is not None:
            kind = f"documents as counts of {self.counts.shape[1]:,} words"
        return f"<Corpus of {len(self):,} {kind}; metadata: {listing(self.metadata) or 'none'}>"


def as_corpus(data: Any, text: str = "text", id: str | None = None) -> Corpus:
    """Accept documents in any of the forms that the estimator takes."""
    if isinstance(data, Corpus):
        return data
    if isinstance(data, pd.DataFrame):
        return Corpus.from_frame(data, text, id)
    if sparse.issparse(data):
        return Corpus.from_counts(data, None)
    if isinstance(data, np.ndarray) and data.ndim == 2:
        if data.dtype.kind in "biufc":
            return Corpus.from_counts(data, None)
        if data.shape[1] != 1:
            raise InputError(f"An array of texts must have one column, not {data.shape[1]}.")
        data = data[:, 0]
    return Corpus.from_texts(data)


def _check_frame(frame: object) -> None:
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"Expected a pandas DataFrame, not {type(frame).__name__}.")
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()].unique()
        raise InputError(f"These column names are repeated: {listing(repeated)}.")


def _id_column(frame: pd.DataFrame) -> str | None:
    return find_column(frame.columns, "id")


def _as_list(values: Any, what: str) -> list[Any]:
    if isinstance(values, str | bytes | os.PathLike):
        raise InputError(
            f"Expected a list of {what}, not the single value {values!r:.60}. "
            "Put one document in a list, or read a file with Corpus.read(path)."
        )
    if isinstance(values, pd.DataFrame | Mapping | Set) or not isinstance(values, Iterable):
        raise InputError(f"Expected a list of {what}, not {type(values).__name__}.")
    return list(values)


def _is_missing(value: object) -> bool:
    return pd.isna(value) is True or pd.isna(value) is np.True_


def _documents(values: list[Any], where: str) -> dict[str, Any]:
    """Read a column as texts or, if its cells are lists, as tokens."""
    others = [value for value in values if not isinstance(value, str) and not _is_missing(value)]
    if any(isinstance(value, _LISTS) for value in others):
        return {"tokens": _token_lists(values)}
    # A stray number among texts is an answer such as 42. A column of numbers is a mistake.
    numbers = all(isinstance(value, int | float | np.number) for value in others)
    if others and not (numbers and any(isinstance(value, str) for value in values)):
        odd = next((v for v in others if not isinstance(v, int | float | np.number)), others[0])
        raise InputError(f"{where} must hold texts, but has the {type(odd).__name__} {odd!r:.60}.")
    return {"texts": [str(v) if isinstance(v, str) or not _is_missing(v) else "" for v in values]}


def _token_lists(values: list[Any]) -> list[list[str]]:
    lists = []
    for row, value in enumerate(values):
        if isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping):
            lists.append(list(value))
        elif _is_missing(value):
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


def _count_matrix(counts: Any) -> sparse.csr_matrix:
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


def _vocabulary(vocabulary: Iterable[str], width: int) -> list[str]:
    if isinstance(vocabulary, Mapping):  # such as CountVectorizer.vocabulary_, which is unordered
        if set(vocabulary.values()) != set(range(len(vocabulary))):
            raise InputError("A vocabulary given as a dict must map each word to its column.")
        vocabulary = sorted(vocabulary, key=vocabulary.__getitem__)
    words = [str(word) for word in _as_list(vocabulary, "words")]
    if len(words) != width:
        raise InputError(
            f"The counts have {width:,} columns but the vocabulary has {len(words):,} words. "
            "Rows are documents and columns are words."
        )
    if repeated := [word for word, times in Counter(words).items() if times > 1]:
        raise InputError(f"These words are repeated in the vocabulary: {listing(repeated)}.")
    return words
