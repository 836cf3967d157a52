"""Work on a matrix of counts a few rows at a time.

SciPy's own sums and selections copy or widen every cell at once, which for a large corpus takes
more memory than the rest of a fit.
"""

from collections.abc import Iterable, Iterator
from hashlib import shake_128
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix

from pyro_scholar.data.scratch import Scratch, release

BLOCK_CELLS = 2**20


def row_blocks(matrix: csr_matrix) -> Iterator[tuple[slice, csr_matrix]]:
    """Every row once, in order: each block's rows, and a copy of them."""
    start, starts = 0, matrix.indptr
    while start < matrix.shape[0]:
        end = starts.dtype.type(min(int(starts[start]) + BLOCK_CELLS, matrix.nnz))
        stop = max(start + 1, int(starts.searchsorted(end, "right")) - 1)
        block = matrix[start:stop]
        release(matrix.indices, matrix.data)
        yield slice(start, stop), block
        start = stop


def stack_rows(blocks: Iterable[csr_matrix], width: int = 0) -> csr_matrix:
    """Join blocks of counts into a matrix as wide as the widest. A large one is memory-mapped."""
    columns, values, sizes = Scratch(), Scratch(), [np.zeros(1, np.int64)]
    for block in blocks:
        columns.write(block.indices.astype(np.int32, copy=False).tobytes())
        values.write(block.data.astype(np.int32, copy=False).tobytes())
        sizes.append(np.diff(block.indptr))
        width = max(width, block.shape[1])
    starts = np.concatenate(sizes).cumsum()
    parts = values.array(np.int32), columns.array(np.int32), starts
    return csr_matrix(parts, shape=(len(starts) - 1, width))


def keep_rows(matrix: csr_matrix, mask: NDArray[np.bool_]) -> csr_matrix:
    """`matrix[mask]`. If only empty rows are left out, it shares its cells with `matrix`."""
    if np.diff(matrix.indptr)[~mask].any():
        return stack_rows((b[mask[rows]] for rows, b in row_blocks(matrix)), matrix.shape[1])
    starts = matrix.indptr[np.concatenate([[True], mask])]
    return csr_matrix((matrix.data, matrix.indices, starts), (len(starts) - 1, matrix.shape[1]))


def row_hashes(matrix: csr_matrix) -> np.ndarray:
    """A 64-bit fingerprint of each document's counts, the same on every machine."""
    codes = shake_128(b"words").digest(8 * matrix.shape[1])
    hashes = [
        block.astype(np.int64) @ np.frombuffer(codes, "<i8") for _, block in row_blocks(matrix)
    ]
    return np.concatenate([np.empty(0, np.int64), *hashes])


def word_counts(matrix: csr_matrix) -> NDArray[np.int64]:
    """Each word's tokens: `matrix.sum(axis=0)`."""
    total = np.zeros(matrix.shape[1], np.int64)
    for _, block in row_blocks(matrix):
        total += np.bincount(block.indices, block.data, len(total)).astype(np.int64)
    return total


def document_counts(matrix: csr_matrix) -> NDArray[np.int64]:
    """The number of documents that each word is in: `matrix.getnnz(axis=0)`."""
    total = np.zeros(matrix.shape[1], np.int64)
    for _, block in row_blocks(matrix):
        total += np.bincount(block.indices, minlength=len(total))
    return total


def document_lengths(matrix: csr_matrix) -> NDArray[np.int64]:
    """Each document's tokens: `matrix.sum(axis=1)`."""
    lengths = np.zeros(matrix.shape[0], np.int64)
    for rows, block in row_blocks(matrix):
        lengths[rows] = block.sum(axis=1).A1
    return lengths


def weighted_counts(weights: Any, matrix: csr_matrix) -> NDArray[np.float64]:
    """`weights @ matrix` as a dense array, for sparse or dense weights of groups x documents."""
    by_document = csr_matrix(weights.T)
    total = np.zeros((weights.shape[0], matrix.shape[1]))
    for rows, block in row_blocks(matrix):
        part = (by_document[rows].T.tocsr() @ block).tocoo()
        total[part.row, part.col] += part.data
    return total
