"""Find documents that are copies of each other, or nearly so, such as a form letter.

Two independent samples of the same word rates differ by a chi-square of about 1 for each word that
either has. Near-copies differ by much less. MinHash proposes the pairs, so that the work grows with
the corpus and not with its square.
"""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from pyro_scholar.data.text.blocks import row_blocks, row_hashes

DISTINCTIVE = 5  # different words: two shorter documents may well be alike by chance
MOST_DIFFERENT = 1 / 3  # chi-square for each word. If no word recurs, two thirds are shared.
# A pair at that limit has one key in common with a chance of 98%, and unrelated ones seldom do.
KEYS, HASHES_IN_A_KEY = 12, 3
PAIRS_AT_ONCE = 5000


def number_copies(counts: sparse.csr_matrix) -> np.ndarray:
    """A number from 0 for each document, which it shares with its copies and near-copies.

    A document of fewer than `DISTINCTIVE` words shares it only with exact copies.
    """
    texts, _ = pd.factorize(row_hashes(counts))
    originals = np.unique(texts, return_index=True)[1]
    is_long = np.diff(counts.indptr)[originals] >= DISTINCTIVE
    first, second = _likely_pairs(_keys(counts), originals[is_long])
    is_near = np.zeros(len(first), bool)
    for start in range(0, len(first), PAIRS_AT_ONCE):
        some = slice(start, start + PAIRS_AT_ONCE)
        is_near[some] = _are_near(counts[first[some]], counts[second[some]])
    return linked(len(originals), texts[first[is_near]], texts[second[is_near]])[texts]


def linked(size: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Number `size` things, so that those which a chain of these pairs links have one number."""
    graph = sparse.csr_matrix((np.ones(len(first)), (first, second)), (size, size))
    return connected_components(graph, directed=False)[1]


def _keys(counts: sparse.csr_matrix) -> np.ndarray:
    """`KEYS` x documents. Two documents have the same key more often the more words they share."""
    generator = np.random.default_rng(0)
    odd_numbers = generator.integers(2**63, size=(KEYS, HASHES_IN_A_KEY), dtype=np.uint64) | 1
    keys = np.zeros((KEYS, counts.shape[0]), np.uint64)
    for rows, block in row_blocks(counts):
        has_words = np.diff(block.indptr) > 0
        starts = block.indptr[:-1][has_words]
        words = pd.util.hash_array(block.indices.astype(np.int64) + 1)
        for key, multipliers in zip(keys[:, rows], odd_numbers, strict=True):
            for multiplier in multipliers:  # each puts the words in another random order
                key[has_words] += np.minimum.reduceat(words * multiplier, starts)
    return keys


def _likely_pairs(keys: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """2 x pairs: of the rows that share a key, each with the next."""
    pairs = []
    for place, key in enumerate(keys):
        order = rows[np.lexsort((keys[place - 1][rows], key[rows]))]
        is_shared = key[order[:-1]] == key[order[1:]]
        pairs.append(np.stack([order[:-1], order[1:]])[:, is_shared])
    return np.unique(np.sort(np.hstack(pairs), axis=0), axis=1)


def _are_near(first: sparse.csr_matrix, second: sparse.csr_matrix) -> np.ndarray:
    both = (first + second).astype(float)
    difference = (first - second).astype(float)
    chi_square = difference.power(2).multiply(both.power(-1)).sum(axis=1).A1
    n_either = both.getnnz(axis=1)
    n_shared = first.getnnz(axis=1) + second.getnnz(axis=1) - n_either
    return (n_shared >= DISTINCTIVE) & (chi_square <= MOST_DIFFERENT * n_either)
