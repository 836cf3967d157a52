"""Documents with their ids and metadata, before any vocabulary is chosen."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from pyro_scholar.data.account import Account
from pyro_scholar.data.alignment import in_order, positions
from pyro_scholar.data.files.headers import column_name
from pyro_scholar.data.files.options import Options
from pyro_scholar.data.files.reading import read_frame, read_path
from pyro_scholar.data.files.records import Table
from pyro_scholar.data.frames import as_array, as_frame, is_frame
from pyro_scholar.data.joining import joined_fields
from pyro_scholar.data.metadata.columns import typed
from pyro_scholar.data.split import split
from pyro_scholar.data.text.documents import as_counts, as_documents, as_list, as_token_lists, take
from pyro_scholar.errors import InputError, listing, must_be


@dataclass(eq=False, repr=False)
class Corpus:
    """Documents as texts, token lists or counts. Build one with `read` or a `from_` method.

    `corpus[:100]` and `corpus[mask]` select rows. A Series or a DataFrame that is passed beside
    documents, such as a mask, weights or `y`, is matched by their ids, by an index that is named
    for one of their columns, or by the index of their frame. It is refused if its numbers could be
    either labels or positions. A list or an array is matched by position.

    Attributes:
        ids: One id for each row.
        metadata: The other columns, the id column among them, indexed from 0. Plain numbers, and
            true and false, have those types. Ids, dates, codes such as `007` and numbers of over
            15 digits stay as typed.
        texts, tokens, counts: The documents. Exactly one of these is not None. The texts of a
            file are a read-only sequence that stays out of memory; `list(texts)` loads them.
        vocabulary: The words of the columns of `counts`, if they are named.
        text_column, id_column: The columns' names, as found.
        frame_index: The index of the table that the rows came from, by which a Series is matched.
        places: Where each row lies in its file, if that has no ids.
        read_options: The keywords that `read` was given, which a report's methods repeat.
        account: What was read and what was left out. A selection of rows keeps that of the whole.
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
    places: pd.Index | None = None
    read_options: dict[str, Any] | None = None
    account: Account = field(default_factory=Account)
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
        missing: Sequence[Any] | Mapping[str, Any] = (),
    ) -> "Corpus":
        """Read CSV, JSON, Parquet, Excel, ODS, Stata or SPSS, zipped or not, or a folder.

        A folder holds either .txt, .md or .docx files of one document each, or one corpus's tables.
        A folder from the authors' scripts gives its training split, and its PREFIX.npz another.

        Args:
            text: The column of texts.
            id: The column of ids. By default "id" if there is one, else row numbers from 0.
            sep: The separator. By default the one that the header uses.
            encoding: The text encoding. By default UTF-8, or UTF-16 if a byte-order mark says so.
            sheet: A workbook's sheet, by name or by position from 0.
            header: The header's line number, from 1. By default the line that names `text`.
                With 0 there is none, and each line of a text file is one document.
            decimal: The decimal mark, "." or ",". By default the one that the numbers show: beside
                `1,5`, the cell `1.200` is 1200.
            missing: Codes that mean a missing value: a list for all the metadata, or a dict such
                as {"age": ["960"]} for single columns. A list may hold such dicts too.
                Blank cells, R's unquoted `NA`, and `NA` or `null` among numbers, dates or codes
                are always missing.
        """
        options = Options(text, id, sep, encoding, sheet, header, decimal, missing)
        return cls._from_table(read_path(path, options), options.given())

    @classmethod
    def from_frame(cls, df: pd.DataFrame, text: str = "text", id: str | None = None) -> "Corpus":
        """Take texts from one column of a pandas, polars, Arrow or Hugging Face table.

        The ids are those of an "id" column, or else the frame's index.
        """
        return cls._from_table(read_frame(as_frame(df), text, id))

    @classmethod
    def _from_table(cls, table: Table, read_options: dict[str, Any] | None = None) -> Self:
        frame, id = table.metadata, table.id_column
        return cls(
            frame.index.to_flat_index() if id is None else pd.Index(frame[id]),
            frame.reset_index(drop=True),
            **table.documents,
            text_column=table.text_column,
            id_column=id,
            frame_index=frame.index,
            places=table.places if id is None else None,
            read_options=read_options,
            account=table.account,
        )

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
        """Take a documents x words matrix or table, or gensim's pairs, with no filtering."""
        matrix, words = as_counts(counts, vocabulary)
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
        corpus = cls(ids, rows, **documents, frame_index=indexed, account=Account(size))
        return corpus if metadata is None else corpus.with_metadata(metadata)

    @classmethod
    def join(cls, parts: Mapping[Any, Any] | Sequence[Any], column: str = "part") -> "Corpus":
        """Put corpora one after another, with a new `column` that says which each row came from.

        Give a dict by name, or a list, whose parts are named "1", "2" and so on. A column is blank
        in the parts that lack it. If ids repeat, each gets its part's name in front, as "2/17".
        """
        if not isinstance(parts, Mapping | list | tuple) or not parts:
            raise must_be("parts", "a dict or a list of corpora", parts)
        if not isinstance(parts, Mapping):
            parts = {str(number): part for number, part in enumerate(parts, start=1)}
        return cls(**joined_fields({name: as_corpus(p) for name, p in parts.items()}, column))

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
        name = column_name(frame, "id") if self.id_column is None else self.id_column
        ids = pd.Index(frame[name]) if name is not None and name in frame else self.ids
        return replace(self, ids=ids, metadata=frame.set_axis(self.metadata.index), id_column=name)

    @property
    def row_names(self) -> pd.Index:
        """What a message calls each row: its id, or else its place in the file."""
        if self.id_column is not None:
            return self.ids.rename("id")
        return self.ids if self.places is None else self.places

    @property
    def named_metadata(self) -> pd.DataFrame:
        """Indexed by `row_names`, so that whatever refuses a column can name its rows."""
        return self.metadata.set_axis(self.row_names)

    def typed_metadata(self) -> pd.DataFrame:
        """The metadata with numbers and dates as formulas read them. Ids stay as typed."""
        columns = {n: c if n == self.id_column else typed(c) for n, c in self.metadata.items()}
        return pd.DataFrame(columns, self.metadata.index)

    def with_embeddings(self, vectors: Any, column: str = "embedding") -> "Corpus":
        """Add a documents x dimensions array as a metadata column, for `embeddings=`."""
        vectors = np.asarray(in_order(self, vectors, "vectors"))
        if vectors.ndim != 2 or len(vectors) != len(self):
            raise InputError(
                f"Embeddings need one row for each of the {len(self):,} documents, but their "
                f"shape is {vectors.shape}."
            )
        return replace(self, metadata=self.metadata.assign(**{column: list(vectors)}))

    def take(self, rows: Any) -> "Corpus":
        """Give the rows at some positions, in a slice or under a boolean mask."""
        chosen = positions(self, rows)
        return replace(
            self,
            ids=self.ids[chosen],
            frame_index=None if self.frame_index is None else self.frame_index[chosen],
            places=None if self.places is None else self.places[chosen],
            metadata=self.metadata.iloc[chosen].reset_index(drop=True),
            texts=None if self.texts is None else take(self.texts, chosen),
            tokens=None if self.tokens is None else take(self.tokens, chosen),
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
        if self.account.left_out:
            kind += " (its .account says what was left out)"
        return f"<Corpus of {len(self):,} {kind}; metadata: {listing(self.metadata) or 'none'}>"


def as_corpus(data: Any, text: str = "text", id: str | None = None) -> Corpus:
    """Accept documents in any of the forms that the estimator takes."""
    if isinstance(data, Corpus):
        return data
    if is_frame(data):
        return Corpus.from_frame(data, text, id)
    data = as_array(data)
    if sparse.issparse(data):
        return Corpus.from_counts(data, None)
    if isinstance(data, np.ndarray) and data.ndim == 2:
        if data.dtype.kind in "biufc" or (data[:, 1:].size and not isinstance(data[0, 0], str)):
            return Corpus.from_counts(data, None)
        if data.shape[1] != 1:
            raise InputError(f"An array of texts must have one column, not {data.shape[1]}.")
        data = data[:, 0]
    return Corpus.from_texts(data)


def _values(column: Any) -> Any:
    return column.array if isinstance(column, pd.Series) else column
