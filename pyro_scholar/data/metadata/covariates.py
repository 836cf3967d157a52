"""The inputs that a model or guide can ask a schema for, and the arrays that each becomes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyro_scholar.data.corpus import Corpus
from pyro_scholar.data.metadata.columns import find_column, has_column
from pyro_scholar.data.metadata.design import Design
from pyro_scholar.data.metadata.factors import Cells
from pyro_scholar.data.metadata.terms import Encoded
from pyro_scholar.data.text.embedder import embed_documents, embed_starts, signature
from pyro_scholar.errors import InputError, listing

ROUNDING = 0.02  # of a vector's length: more than another device or half precision moves it


class Rows(NamedTuple):
    """One term's sparse design: document i has `value[i, j]` in column `columns[i, j]`."""

    columns: Any
    value: Any
    novelty: Any  # see Term.novelty


@dataclass
class Covariates:
    """A formula's terms."""

    key: str
    design: Design

    def encode(self, frame: pd.DataFrame) -> Any:
        return self.arrays(self.design.encode(frame), self.design.novelty(frame))

    def from_cells(self, cells: Cells) -> Any:
        """The same, for values that have been read and checked."""
        terms = self.design.terms
        return self.arrays([t.encode(cells) for t in terms], [t.novelty(cells) for t in terms])

    def arrays(self, encoded: list[Encoded], novelty: list[Any]) -> Any:
        return tuple(Rows(*rows, new) for rows, new in zip(encoded, novelty, strict=True))

    def blank(self, size: int) -> Any:
        """Rows on which no term has any effect."""
        zeros = np.zeros((size, 1), np.float32)
        return (Rows(zeros.astype(np.int64), zeros, zeros[:, 0]),) * len(self.design.terms)

    def probes(self, size: int) -> Iterator[Any]:
        """For each term, rows on which it alone has an effect, spread over its columns."""
        blank = self.blank(size)
        for place, term in enumerate(self.design.terms):
            columns = np.linspace(0, term.width - 1, size).astype(np.int64)[:, None]
            rows = blank[place]._replace(columns=columns, value=np.ones((size, 1), np.float32))
            yield (*blank[:place], rows, *blank[place + 1 :])


@dataclass
class Column(Covariates):
    """One column, as positions among its levels or as standardised numbers."""

    kind: str

    def __post_init__(self) -> None:
        (self.term,) = self.design.terms
        if self.kind == "number" and self.term.levels:
            raise InputError(
                f"The model needs numbers or dates in the column {self.design.columns[0]!r}, but "
                f"it holds {listing(self.term.names)}."
            )

    @property
    def levels(self) -> list[str]:
        return [*self.term.names, "(unseen)"] if self.kind == "group" else list(self.term.names)

    @property
    def size(self) -> int:
        return len(self.levels)

    def arrays(self, encoded: list[Encoded], novelty: list[Any]) -> np.ndarray:
        ((columns, value),) = encoded
        if self.kind == "number":
            return value[:, 0]
        if self.kind == "category" and not value.all() and self.design.missing != "latent":
            raise InputError(
                f"The column {self.design.columns[0]!r} has missing values, and had none in "
                "training, so the model has no level for them."
            )
        return np.where(value[:, 0] > 0, columns[:, 0], self.size - 1)

    def blank(self, size: int) -> np.ndarray:
        return np.zeros(size, np.float32) if self.kind == "number" else np.full(size, self.size - 1)

    def probes(self, size: int) -> Iterator[np.ndarray]:
        blank = self.blank(size)
        yield np.linspace(0, 1 if self.kind == "number" else self.size - 1, size).astype(
            blank.dtype
        )


@dataclass
class Embedder:
    """Where texts are embedded, and whether progress is shown. It is not saved."""

    device: str = "cpu"
    verbose: bool = False


@dataclass
class Embeddings:
    """A vector for each document: a metadata column of vectors, or a model's name.

    Attributes:
        signature: The model's in training, by which another under its name is noticed.
        is_whole: Whether a model reads the whole of each text, and not only its start.
    """

    source: str
    is_column: bool
    size: int
    signature: list[float] | None = None
    is_whole: bool = True
    embedder: Embedder = field(default_factory=Embedder)

    @property
    def key(self) -> str:
        return f"embeddings {self.source} whole" if self.is_whole else f"embeddings {self.source}"

    @staticmethod
    def fit(source: str, corpus: Corpus, embedder: Embedder) -> dict[str, Any]:
        if "/" not in source or has_column(corpus.metadata, source):
            size = Embeddings(source, True, 0)._read(corpus[:1]).shape[1]
            return {"source": source, "is_column": True, "size": size}
        size = embed_starts(source, [], embedder.device).shape[1]
        numbers = signature(source, embedder.device)
        return {"source": source, "is_column": False, "size": size, "signature": numbers}

    def encode(self, corpus: Corpus) -> np.ndarray:
        vectors = self._read(corpus) if len(corpus) else self.blank(0)
        if vectors.shape[1] != self.size:
            raise InputError(
                f"The document embeddings have {vectors.shape[1]} dimensions, and had "
                f"{self.size} in training."
            )
        return vectors

    def blank(self, size: int) -> np.ndarray:
        return np.zeros((size, self.size), np.float32)

    def _check_model(self) -> None:
        if self.signature is None:
            return
        then, now = np.array(self.signature), np.array(signature(self.source, self.embedder.device))
        if then.shape != now.shape or np.linalg.norm(now - then) > ROUNDING * np.linalg.norm(then):
            raise InputError(
                f"The embedding model {self.source!r} is not the one that this fit was made with: "
                "it gives other vectors. Put the earlier one back under that name, or fit again."
            )

    def _read(self, corpus: Corpus) -> np.ndarray:
        # A search or a simulation keeps a model's vectors in a column that has its name.
        if not self.is_column and not has_column(corpus.metadata, self.source):
            if corpus.texts is None:
                raise InputError(f"{self.source} embeds texts, and this corpus has none.")
            self._check_model()
            if self.is_whole:
                return embed_documents(self.source, corpus.texts, **vars(self.embedder))
            return embed_starts(self.source, corpus.texts, self.embedder.device)
        cells = find_column(corpus.metadata, self.source).tolist()
        try:
            vectors = np.array(cells, np.float32)
        except (TypeError, ValueError):
            vectors = np.empty(0, np.float32)
        if vectors.ndim != 2 or not np.isfinite(vectors).all():
            raise InputError(
                f"The column {self.source!r} must hold a vector of finite numbers for each "
                "document, all of one length. Corpus.with_embeddings(array) makes such a column."
            )
        return vectors
