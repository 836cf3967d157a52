"""Copies of a text are one piece of evidence, so they share a cluster."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from pyro_scholar.data.batch import row_hashes

DISTINCTIVE = 5  # different words; two shorter documents may well be alike by chance
COMMON = 0.1  # of the longer documents: if so many are repeats, short ones are taken to be too


def join_copies(
    counts: sparse.csr_matrix, clusters: np.ndarray, cells: Iterable[np.ndarray]
) -> np.ndarray:
    """Join each cluster that is mostly copies to the others that hold them, and number them anew.

    Two speakers who share a few releases stay apart. `cells` holds the columns that are tested.
    """
    hashes, is_long = row_hashes(counts), counts.getnnz(axis=1) >= DISTINCTIVE
    repeats = pd.Index(hashes[is_long]).duplicated()
    keys = cells if repeats.sum() > COMMON * len(repeats) else [np.arange(len(hashes))]
    table = pd.DataFrame(dict(enumerate([hashes, *(key * ~is_long for key in keys)])))
    texts = table.groupby(list(table), sort=False).ngroup().to_numpy()
    is_shared = pd.Series(clusters).groupby(texts).transform("nunique").to_numpy() > 1
    links = is_shared & (np.bincount(clusters, is_shared) > np.bincount(clusters) / 2)[clusters]
    if not links.any():
        return clusters
    first, size = clusters.max() + 1, clusters.max() + texts.max() + 2
    edges = np.ones(links.sum()), (clusters[links], first + texts[links])
    parts = connected_components(sparse.csr_matrix(edges, (size, size)), directed=False)[1]
    return np.unique(parts[clusters], return_inverse=True)[1]
