"""What a model's `forward` is given: some documents of a corpus, as tensors."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
import pyro
import torch
from scipy import sparse
from torch import Tensor

from pyro_scholar.core.sites import PLATE
from pyro_scholar.data.metadata.outcomes import Observed
from pyro_scholar.data.scratch import release
from pyro_scholar.data.text.blocks import keep_rows
from pyro_scholar.data.text.counts import SparseCounts


class Keyed(Protocol):
    @property
    def key(self) -> str: ...


@dataclass(frozen=True)
class Batch:
    """The few documents that one call of `forward` is given.

    Attributes:
        plate: The plate of documents.
        lengths: Each document's tokens.
        counts: Their sparse counts, for an encoder: `counts @ weights` or `counts.to_dense()`.
        words: The same counts as the observation of the `words` site, or None to draw them.
        rows: Their positions in the corpus.
        corpus_size: The number of documents that they stand for.
        progress: The share of training that is done. It is 1 when scoring.
        choices: The values of discrete latents, if the rows are copies that try each in turn.
    """

    counts: SparseCounts
    words: Tensor | None
    rows: Tensor
    corpus_size: int
    columns: Mapping[str, Any]
    progress: float = 1.0
    choices: Mapping[str, Tensor] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, column: Keyed) -> Any:
        """The documents' values of a column that the model asked its schema for."""
        return self.columns[column.key]

    @property
    def lengths(self) -> Tensor:
        return self.counts.lengths

    @property
    def plate(self) -> Any:
        """The plate of documents. It has the corpus's size, so Pyro scales what is inside it."""
        return pyro.plate(PLATE, self.corpus_size, subsample=self.rows, dim=-1)

    def to(self, device: torch.device) -> Batch:
        if device == self.rows.device:
            return self
        counts = self.counts.to(device)
        columns = {k: map_arrays(lambda t: t.to(device), c) for k, c in self.columns.items()}
        moved = replace(self, counts=counts, rows=self.rows.to(device), columns=columns)
        return replace(moved, words=counts.to_observation())

    def take(self, rows: Tensor) -> Batch:
        """The documents at these positions, which may repeat."""
        counts = self.counts.take(rows)
        columns = {k: map_arrays(lambda t: t[rows], c) for k, c in self.columns.items()}
        words = counts.to_observation()
        return replace(self, counts=counts, words=words, rows=self.rows[rows], columns=columns)

    def dense(self) -> Batch:
        """With `words` as a bare tensor, whose likelihood takes torch's usual path."""
        return replace(self, words=self.counts.to_dense())

    def unobserved(self) -> Batch:
        """Leave the words to be drawn."""
        return replace(self, words=None)


@dataclass(frozen=True)
class Dataset:
    """A whole corpus in a model's terms. A column is an array, or nested tuples of arrays.

    `corpus_size` is that of the whole, if this is one process's part.
    """

    matrix: sparse.csr_matrix
    columns: Mapping[str, Any]
    dtype: torch.dtype
    corpus_size: int | None = None

    def __len__(self) -> int:
        return int(self.matrix.shape[0])

    @property
    def size(self) -> int:
        return self.corpus_size or len(self)

    def take(self, rows: np.ndarray) -> Dataset:
        return Dataset(self.matrix[rows], self._columns_at(rows), self.dtype)

    def keep(self, mask: np.ndarray) -> Dataset:
        """Like `take`, for most of a corpus that may be too large to copy."""
        return Dataset(keep_rows(self.matrix, mask), self._columns_at(mask), self.dtype)

    def followed_by(self, other: Dataset) -> Dataset:
        columns = {key: _stacked(own, other.columns[key]) for key, own in self.columns.items()}
        return Dataset(_stacked(self.matrix, other.matrix), columns, self.dtype)

    def _columns_at(self, rows: np.ndarray) -> dict[str, Any]:
        return {key: map_arrays(lambda a: a[rows], c) for key, c in self.columns.items()}

    def arrays(self) -> list[np.ndarray]:
        """Every array that it holds, in a fixed order."""
        held: list[Any] = [self.matrix]
        map_arrays(held.append, tuple(self.columns.values()))
        each = ([a.indptr, a.indices, a.data] if sparse.issparse(a) else [a] for a in held)
        return [array for arrays in each for array in arrays]

    def spread(self, limit: int) -> Dataset:
        """At most `limit` documents, the same on every call and taken from the whole corpus."""
        if len(self) <= limit:
            return self
        return self.take(sample_rows(len(self), limit))

    def _tensor(self, array: Any) -> Tensor:
        array = array.astype(np.float32).toarray() if sparse.issparse(array) else array
        tensor = torch.from_numpy(array)
        return tensor.to(self.dtype) if tensor.is_floating_point() else tensor

    @torch.inference_mode(False)
    def batch(self, rows: Any = None, progress: float = 1.0, zeros: Tensor | None = None) -> Batch:
        """The documents at these positions, or all. Their `words` are put in `zeros`, if given."""
        rows = np.arange(len(self)) if rows is None else np.asarray(rows)
        chosen = self.take(rows)
        counts = SparseCounts.from_scipy(chosen.matrix, self.dtype)
        columns = {key: map_arrays(self._tensor, column) for key, column in chosen.columns.items()}
        words = counts.to_observation(zeros)
        return Batch(counts, words, torch.tensor(rows), self.size, columns, progress)

    def batches(self) -> Iterator[Batch]:
        """Every document once, in order, in batches whose dense word logits stay small."""
        size = int(np.clip(2**21 // self.matrix.shape[1], 16, 1024))
        for start in range(0, len(self), size):
            release(self.matrix.data, self.matrix.indices)
            yield self.batch(np.arange(start, min(start + size, len(self))))


def sample_rows(size: int, limit: int) -> np.ndarray:
    """At most `limit` of so many rows, in order. They are random, and the same on every call."""
    return np.sort(np.random.default_rng(0).choice(size, min(size, limit), replace=False))


def hide_outcomes(batch: Batch, share: float) -> Batch:
    """The same documents, with each outcome unknown for a random share of them."""
    outcomes = {key: c for key, c in batch.columns.items() if isinstance(c, Observed)}
    kept = {key: torch.rand(len(batch)) >= share for key in outcomes}
    hidden = {key: Observed(c.values, c.known & kept[key]) for key, c in outcomes.items()}
    return replace(batch, columns={**batch.columns, **hidden})


def _stacked(first: Any, second: Any) -> Any:
    if sparse.issparse(first):
        return sparse.vstack([first, second], "csr", first.dtype)
    if not isinstance(first, tuple):
        # A blank row of a design has one entry of zero, where a spline's or a walk's has several.
        second = np.broadcast_to(second, (len(second), *first.shape[1:]))
        return np.concatenate([first, second.astype(first.dtype)])
    parts = [_stacked(*pair) for pair in zip(first, second, strict=True)]
    return type(first)(*parts) if hasattr(first, "_fields") else tuple(parts)


def map_arrays(function: Any, column: Any) -> Any:
    if not isinstance(column, tuple):
        return function(column)
    parts = [map_arrays(function, part) for part in column]
    return type(column)(*parts) if hasattr(column, "_fields") else tuple(parts)
