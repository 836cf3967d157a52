"""Documents with their ids and metadata, before any vocabulary is chosen."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pyro_scholar.core.team import ALONE, Team
from pyro_scholar.data.alignment import in_order
from pyro_scholar.data.files.headers import column_name, require_column
from pyro_scholar.data.files.processed import is_processed, read_processed
from pyro_scholar.data.files.stray_rows import count_headings, warn_of_strays
from pyro_scholar.data.files.tables import find_shards, read_table
from pyro_scholar.data.frames import as_frame, is_frame
from pyro_scholar.data.metadata.disguises import typed
from pyro_scholar.data.split import split
from pyro_scholar.data.text.documents import (
    as_count_matrix,
    as_documents,
    as_list,
    as_token_lists,
    as_vocabulary,
)
from pyro_scholar.data.text.texts import Texts
from pyro_scholar.errors import InputError, listing, warn


@dataclass(eq=False, repr=False)
class Corpus:
    """Documents as texts, token lists or counts. Build one with `read` or a `from_` method.

    Attributes:
        ids: One id for each row.
        metadata: The other columns, the id column among them, indexed from 0.
        texts, tokens, counts: The documents. Exactly one of these is not None. The texts of a
            file are a read-only sequence that stays out of memory; `list(texts)` loads them.
        vocabulary: The words of the columns of `counts`, if they are named.
        text_column, id_column: The columns' names, as found.
        frame_index: The index of the table that the rows came from, by which a Series is matched.
        read_options: The keywords that `read` was given, which a report's methods repeat.
    """

    ids: pd.Index
    metadata: pd.DataFrame
    texts: Sequence[str] | None = None
    tokens: list[list[str]] | None = None
    counts: sparse.csr_matrix = None
    vocabulary: list[str] | None = None
    text_column: str | None = None
    id_column: str | None = None
    frame_index: pd.Index | None = None
    read_options: dict[str, Any] | None = None
    is_indexed: bool = field(default=False, init=False)  # the caller passed pandas, and not this
    team: Team = field(default=ALONE, init=False)  # the processes that have the other parts
    whole_size: int | None = field(default=None, init=False)  # if this is a random sample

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
        """Read CSV, JSON, Parquet, Excel, ODS, Stata or SPSS, zipped or not, or a folder.

        A folder holds either .txt files of one document each, or tables that make one corpus.
        A folder from the authors' scripts gives its training split, and its PREFIX.npz another.

        Args:
            text: The column of texts.
            id: The column of ids. By default "id" if there is one, else row numbers from 0.
            sep: The separator. By default the one that the header uses.
            encoding: The text encoding. By default UTF-8, or UTF-16 if a byte-order mark says so.
            sheet: A workbook's sheet, by name or by position from 0.
            header: The header's line number, from 1. By default the line that names `text`.
                With 0 there is none, and each line of a text file is one document.
            decimal: "," to rewrite decimal commas in metadata, or "." never to.
            missing: Spellings that mean a missing value in metadata.
        """
        if is_processed(path):
            return cls.from_counts(*read_processed(path, id))
        options = {"sep": sep, "encoding": encoding, "sheet": sheet, "header": header}
        return cls._read(path, ALONE, text, id, **options, decimal=decimal, missing=missing)

    @classmethod
    def _read(
        cls, path: Any, team: Team, text: str = "text", id: str | None = None, **options: Any
    ) -> "Corpus":
        missing = options.pop("missing", ())
        missing = [*map(str, [missing] if isinstance(missing, str) else missing)]
        table, id = read_table(path, text, id, missing=missing, team=team, **options)
        options["missing"] = missing or None
        ids = table.metadata.index if id is None else pd.Index(table.metadata[id])
        names: dict[str, Any] = {"text_column": table.text_column, "id_column": id}
        return cls(
            ids,
            table.metadata.reset_index(drop=True),
            **table.documents,
            **names,
            frame_index=table.metadata.index,
            read_options={name: value for name, value in options.items() if value is not None},
        )

    @classmethod
    def from_frame(cls, df: pd.DataFrame, text: str = "text", id: str | None = None) -> "Corpus":
        """Take texts from one column. Ids default to an "id" column, else the frame's index."""
        df = as_frame(df)
        text = require_column(df.columns, text, "text", "the data")
        id = require_column(df.columns, id, "id", "the data") if id is not None else _id_column(df)
        corpus = cls(
            df.index.to_flat_index() if id is None else pd.Index(df[id]),
            df.drop(columns=[text]).reset_index(drop=True),
            **as_documents(df[text].tolist(), f"Column {text!r}"),
            text_column=text,
            id_column=id,
            frame_index=df.index,
        )
        if count := count_headings(df.columns, df.iloc[:2].to_numpy(object).tolist()):
            warn(
                f"The data starts with {count} row{'s' * (count > 1)} of a survey's headings. Pass "
                f"data[{count}:], or read the file with Corpus.read, which leaves them out."
            )
        else:
            warn_of_strays(corpus.texts or corpus.tokens or (), corpus.metadata, "the data")
        return corpus

    @classmethod
    def from_texts(cls, texts: Iterable[str], metadata: pd.DataFrame | None = None) -> "Corpus":
        """Take one string for each document. A Series keeps its index as the ids."""
        values = as_list(texts, "texts")
        return cls._assemble(texts, len(values), metadata, **as_documents(values, "The input"))

    @classmethod
    def from_tokens(
        cls, token_lists: Iterable[Iterable[str]], metadata: pd.DataFrame | None = None
    ) -> "Corpus":
        """Take tokens as given. Only the frequency limits of `Preprocessing` apply."""
        tokens = as_token_lists(as_list(token_lists, "token lists"))
        return cls._assemble(token_lists, len(tokens), metadata, tokens=tokens)

    @classmethod
    def from_counts(
        cls, counts: Any, vocabulary: Iterable[str] | None, metadata: pd.DataFrame | None = None
    ) -> "Corpus":
        """Take a documents x words matrix, sparse or dense, with no filtering."""
        matrix = as_count_matrix(counts)
        words = None if vocabulary is None else as_vocabulary(vocabulary, matrix.shape[1])
        return cls._assemble(counts, matrix.shape[0], metadata, counts=matrix, vocabulary=words)

    @classmethod
    def _assemble(
        cls, source: object, size: int, metadata: pd.DataFrame | None, **documents: Any
    ) -> "Corpus":
        indexed = source.index if isinstance(source, pd.Series | pd.DataFrame) else None
        ids = pd.RangeIndex(size) if indexed is None else indexed.to_flat_index()
        if indexed is None and isinstance(metadata, pd.Series | pd.DataFrame):
            indexed = metadata.index if len(metadata) == size else None
        rows = pd.DataFrame(index=pd.RangeIndex(size))
        corpus = cls(ids, rows, **documents, frame_index=indexed)
        if metadata is None:
            return corpus
        corpus.is_indexed = isinstance(source, pd.Series | pd.DataFrame)  # for this match alone
        return corpus.with_metadata(metadata)

    def with_metadata(self, frame: pd.DataFrame) -> "Corpus":
        """Give the same documents with other metadata, matched by index or else by position."""
        if isinstance(frame, Mapping):
            frame = pd.DataFrame(
                {k: _values(in_order(self, v, "metadata")) for k, v in frame.items()}
            )
        else:
            frame = as_frame(frame.to_frame() if isinstance(frame, pd.Series) else frame)
            frame = in_order(self, frame, "metadata")
        if len(frame) != len(self):
            raise InputError(
                f"There are {len(self):,} documents but {len(frame):,} rows of metadata."
            )
        name = _id_column(frame) if self.id_column is None else self.id_column
        ids = pd.Index(frame[name]) if name is not None and name in frame else self.ids
        return replace(self, ids=ids, metadata=frame.reset_index(drop=True), id_column=name)

    def typed_metadata(self) -> pd.DataFrame:
        """The metadata with numbers and dates as formulas read them. Ids stay as typed."""
        frame = self.metadata.set_axis(self.ids)
        columns = {n: c if n == self.id_column else typed(c) for n, c in frame.items()}
        return pd.DataFrame({n: c.array for n, c in columns.items()}, self.metadata.index)

    def with_embeddings(self, vectors: Any, column: str = "embedding") -> "Corpus":
        """Add a documents x dimensions array as a metadata column, for the contextual guide."""
        vectors = np.asarray(in_order(self, vectors, "vectors"))
        if vectors.ndim != 2 or len(vectors) != len(self):
            raise InputError(
                f"Embeddings need one row for each of the {len(self):,} documents, but their "
                f"shape is {vectors.shape}."
            )
        return replace(self, metadata=self.metadata.assign(**{column: list(vectors)}))

    def take(self, rows: Any) -> "Corpus":
        """Give the rows at some positions, in a slice or under a boolean mask."""
        if isinstance(rows, pd.Series) and rows.dtype.kind == "b":
            rows = in_order(self, rows, "rows")
            if rows.nunique() == 1:
                _warn_of_numbers_as_text(self.metadata, rows.name)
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
            frame_index=None if self.frame_index is None else self.frame_index[chosen],
            metadata=self.metadata.iloc[chosen].reset_index(drop=True),
            texts=_take(self.texts, chosen),
            tokens=_take(self.tokens, chosen),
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


def has_shards(path: Path, text: str, encoding: str | None) -> bool:
    return not is_processed(path) and bool(find_shards(path, text, encoding, noting=False))


def read_part(path: Path, team: Team, **options: Any) -> Corpus:
    """As `Corpus.read`, but of a folder of tables each process gets only its own."""
    if team.size == 1 or not has_shards(path, options.get("text", "text"), options.get("encoding")):
        return Corpus.read(path, **options)
    corpus = Corpus._read(path, team, **options)
    corpus.team = team
    return corpus


def as_corpus(data: Any, text: str = "text", id: str | None = None) -> Corpus:
    """Accept documents in any of the forms that the estimator takes."""
    if isinstance(data, Corpus):
        return data
    if is_frame(data) or hasattr(type(data), "collect"):
        corpus = Corpus.from_frame(data, text, id)
        corpus.is_indexed = True
        return corpus
    if sparse.issparse(data):
        return Corpus.from_counts(data, None)
    if hasattr(data, "__array__") and not hasattr(data, "__iter__"):
        data = np.asarray(data)
    if isinstance(data, np.ndarray) and data.ndim == 2:
        if data.dtype.kind in "biufc" or (data[:, 1:].size and not isinstance(data[0, 0], str)):
            return Corpus.from_counts(data, None)
        if data.shape[1] != 1:
            raise InputError(f"An array of texts must have one column, not {data.shape[1]}.")
        data = data[:, 0]
    corpus = Corpus.from_texts(data)
    corpus.is_indexed = isinstance(data, pd.Series)
    return corpus


def _values(column: Any) -> Any:
    return column.array if isinstance(column, pd.Series) else column


def _take(documents: Sequence[Any] | None, rows: np.ndarray) -> Any:
    if isinstance(documents, Texts):
        return documents.take(rows)
    return None if documents is None else [documents[row] for row in rows]


def _warn_of_numbers_as_text(metadata: pd.DataFrame, name: Any) -> None:
    """A file's cells stay text, so `column == 1` is false in every row, and `!= 1` true."""
    if name not in metadata or not pd.api.types.is_string_dtype(cells := metadata[name].dropna()):
        return
    if cells.nunique() > 1 and pd.to_numeric(cells, errors="coerce").notna().mean() > 0.5:
        warn(
            f"The mask is the same for every document. Column {name!r} holds numbers as text, such "
            f"as {cells.iloc[0]!r}, so if you compared it with a number, convert it first: "
            f"corpus.typed_metadata()[{name!r}]."
        )


def _id_column(frame: pd.DataFrame) -> str | None:
    return column_name(frame.columns, "id")
