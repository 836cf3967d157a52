"""Word counts of a batch of documents, as sparse torch tensors."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import embedding_bag


@dataclass(frozen=True)
class SparseCounts:
    """A documents x words matrix that stores only its non-zero cells, row by row."""

    offsets: Tensor  # documents + 1: where each document's cells begin
    rows: Tensor  # cells: the document of each
    words: Tensor  # cells: the word of each
    values: Tensor  # cells
    shape: torch.Size

    @classmethod
    def from_scipy(
        cls, matrix: sparse.csr_matrix, dtype: torch.dtype = torch.float32
    ) -> SparseCounts:
        rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
        indices = (torch.from_numpy(a).long() for a in (matrix.indptr, rows, matrix.indices))
        offsets, row_of_cell, words = indices
        values = torch.tensor(matrix.data, dtype=dtype)
        return cls(offsets, row_of_cell, words, values, torch.Size(matrix.shape))

    @cached_property
    def lengths(self) -> Tensor:
        """The number of tokens in each document."""
        return self.row_sums(self.values)

    @cached_property
    def cells(self) -> Tensor:
        """Where each cell lies in the flattened dense matrix."""
        return self.rows * self.shape[1] + self.words

    def row_sums(self, values: Tensor) -> Tensor:
        """Add up one value for each cell by document."""
        if not values.is_cpu and values.is_floating_point():  # a GPU scatters in no fixed order
            return torch.segment_reduce(values, "sum", offsets=self.offsets, unsafe=True)
        return values.new_zeros(self.shape[0]).scatter_add_(0, self.rows, values)

    def take(self, rows: Tensor) -> SparseCounts:
        """These documents, which may repeat."""
        sizes = self.offsets.diff()[rows]
        offsets, owner = (
            torch.cat([sizes.new_zeros(1), sizes.cumsum(0)]),
            torch.repeat_interleave(sizes),
        )
        cells = torch.arange(len(owner), device=rows.device)
        cells += (self.offsets[rows] - offsets[:-1])[owner]
        shape = torch.Size([len(rows), self.shape[1]])
        return SparseCounts(offsets, owner, self.words[cells], self.values[cells], shape)

    def with_values(self, values: Tensor) -> SparseCounts:
        return replace(self, values=values)

    def scaled(self, factors: Tensor) -> SparseCounts:
        """With each cell's value multiplied by its own factor."""
        return self.with_values(self.values * factors)

    def to(self, device: torch.device) -> SparseCounts:
        parts = self.offsets, self.rows, self.words, self.values
        offsets, rows, words, values = (part.to(device, non_blocking=True) for part in parts)
        return SparseCounts(offsets, rows, words, values, self.shape)

    def to_observation(self, zeros: Tensor | None = None) -> Tensor:
        """Dense, as Pyro wants it, in `zeros` if given. Its `counts` serve a sparse likelihood."""
        tensor: Any = self.values.new_zeros(self.shape) if zeros is None else zeros
        tensor.view(-1).scatter_(0, self.cells, self.values)
        tensor.counts = self
        return tensor

    def to_dense(self) -> Tensor:
        return self.values.new_zeros(self.shape).index_put_((self.rows, self.words), self.values)

    def __matmul__(self, weights: Tensor) -> Tensor:
        """Multiply by a words x width matrix. Gradients flow to that matrix alone."""
        if not self.values.is_cpu:
            return self.to_dense() @ weights
        starts = self.offsets[:-1]
        return embedding_bag(
            self.words, weights, starts, mode="sum", per_sample_weights=self.values
        )
