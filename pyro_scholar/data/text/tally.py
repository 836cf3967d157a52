"""Count every word of a corpus in one pass, and move the counts to a vocabulary's columns."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count

import numpy as np
from scipy.sparse import csr_matrix

from pyro_scholar.data.text import blocks


class Numbering:
    """Numbers for words, in order of first appearance."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = defaultdict(count().__next__)

    def pack(self, tokens: Iterable[str]) -> bytes:
        """The tokens' numbers as int32. Bytes can be joined faster than any other sequence."""
        return array("i", map(self._numbers.__getitem__, tokens)).tobytes()

    def tally(self, documents: Iterable[bytes]) -> tuple[csr_matrix, list[str]]:
        """The counts of packed documents, and the word of each column."""
        matrix = blocks.stack_rows(map(self._count, _groups(documents)))
        return matrix, [str(word) for word in self._numbers]

    def _count(self, documents: list[bytes]) -> csr_matrix:
        # One sort of (document, word) keys is several times faster than SciPy's sum_duplicates.
        firsts = np.arange(len(documents) + 1, dtype=np.int64) << 32
        keys = np.repeat(firsts[:-1], [len(document) // 4 for document in documents])
        keys += np.frombuffer(b"".join(documents), np.int32)
        cells, values = np.unique(keys, return_counts=True)
        parts = values, cells.astype(np.int32), cells.searchsorted(firsts)
        return csr_matrix(parts, shape=(len(documents), len(self._numbers)))


def _groups(documents: Iterable[bytes]) -> Iterator[list[bytes]]:
    group, size = [], 0
    for document in documents:
        group.append(document)
        size += len(document) + 4
        if size > blocks.BLOCK_CELLS:
            yield group
            group, size = [], 0
    yield group


def align(matrix: csr_matrix, words: list[str], vocabulary: list[str]) -> tuple[csr_matrix, float]:
    """Move each column to its word's place, adding any that share one.

    Give also the share of tokens that have none.
    """
    if words == vocabulary:
        return matrix, 0.0
    places = {word: column for column, word in enumerate(vocabulary)}
    columns = np.array([places.get(word, -1) for word in words], np.int32)
    total = kept = 0

    def move(block: csr_matrix) -> csr_matrix:
        nonlocal total, kept
        moved = columns[block.indices]
        known = np.flatnonzero(moved >= 0)
        parts = block.data[known], moved[known], known.searchsorted(block.indptr)
        total += int(block.data.sum(dtype=np.int64))
        kept += int(parts[0].sum(dtype=np.int64))
        # There and back sorts each row, in linear time.
        result = csr_matrix(parts, shape=(block.shape[0], len(vocabulary))).tocsc().tocsr()
        result.sum_duplicates()
        return result

    aligned = blocks.stack_rows((move(b) for _, b in blocks.row_blocks(matrix)), len(vocabulary))
    return aligned, (total - kept) / max(total, 1)
