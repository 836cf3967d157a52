"""Start values for the topics, from a factorisation of the documents' words and embeddings."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import sparse
from sklearn.decomposition import NMF, non_negative_factorization
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd
from torch import Tensor
from torch.nn.functional import embedding_bag

from pyro_scholar.core.recipe import Recipe
from pyro_scholar.core.sites import Sites, word_probs
from pyro_scholar.data.batch import Batch, Dataset

# Each of these was chosen on development splits of several corpora.
MAX_DOCUMENTS = 30_000  # that are factorised, which bounds the time
FEWEST_GRAPHED = 500  # documents. The graph was chosen on corpora of at least this size.
IDF_POWER = 1.6  # above 1, so that factors gather around specific words and not common ones
GRAPH_IDF_POWER = 1.3
GRAPH_SCALE = 0.75  # its groups are sharper, and a topic that starts too sharp is then barely used
ITERATIONS = 30  # of NMF. It is only a start, so it need not converge.
GRAPHED = 5000  # documents, or a hundred for each group if that is more
MOST_NEIGHBOURS = 150
SPECIFIC = 0.7  # a further power of idf, for judging which documents are alike
WORDS = 1.3  # the weight of a document's own words, beside that of its neighbours
WORDS_BESIDE_VECTORS, LSA_BESIDE_VECTORS = 0.5, 0.7
# Different words, from which on LSA has that weight in full. It places a headline by one or two of
# its words, and would outvote the embedding, which reads them all.
ENOUGH_FOR_LSA = 50


def start_topics(
    run_blank: Callable[[Batch], Sites],
    data: Dataset,
    n_topics: int,
    recipe: Recipe,
    common: Tensor | None = None,
    vectors: np.ndarray | None = None,
) -> tuple[Tensor, np.ndarray | None]:
    """K x V deviations to start from, and each topic's mean of any `vectors` of the documents.

    A factorisation shares each document among the topics. A topic then starts from the log ratio
    of the words that its documents have to those that the rest of the model expects of them.
    `run_blank` runs the model with its topics at zero, and `data` has at most `MAX_DOCUMENTS`.
    `common` holds log frequencies that every topic must carry, in a model that has no background.
    """
    start = torch.nn.init.xavier_uniform_(torch.empty(n_topics, data.matrix.shape[1]))
    if recipe.start == "random":
        return start, None
    counts = data.matrix
    rest = _RestOfModel(run_blank, data, common)
    is_graph = vectors is not None or (recipe.start == "graph" and len(data) >= FEWEST_GRAPHED)
    shares = share_out(counts, n_topics, is_graph, rest.surplus(), vectors)
    observed, expected = (counts.T @ shares).T, rest.expected(shares)
    smoothing = 1 + recipe.start_smoothing * expected.mean()
    ratios = np.log((observed + smoothing) / (expected + smoothing))
    ratios *= GRAPH_SCALE if is_graph else 1
    # Topics that the factorisation cannot fill keep their small random start.
    filled = np.flatnonzero(shares.any(axis=0))
    start[filled] = torch.tensor(recipe.start_scale * ratios[filled], dtype=start.dtype)
    start = start if common is None else start + common - common.median()
    if vectors is None:
        return start, None
    centres = shares.T @ vectors / (1 + shares.sum(axis=0)[:, None])
    return start, np.pad(centres, ((0, n_topics - len(centres)), (0, 0)))


def share_out(
    counts: sparse.csr_matrix,
    n_topics: int,
    is_graph: bool,
    surplus: np.ndarray | float = 1.0,
    vectors: np.ndarray | None = None,
) -> np.ndarray:
    """Documents x topics, or fewer columns if there are fewer documents or words than topics."""
    tfidf = TfidfTransformer(sublinear_tf=True, norm=None)
    weights = tfidf.fit_transform(counts.astype("float32"))
    power = GRAPH_IDF_POWER if is_graph else IDF_POWER
    weights.data *= tfidf.idf_[weights.indices] ** (power - 1) / surplus
    weights = normalize(weights)
    rank = min(n_topics, *counts.shape)
    if is_graph:
        return by_neighbours(weights, tfidf.idf_, rank, vectors)
    return by_words(weights, rank)


class _RestOfModel:
    """The word probabilities of the model without its topics, which may differ by document."""

    def __init__(
        self, run_blank: Callable[[Batch], Sites], data: Dataset, common: Tensor | None
    ) -> None:
        self.run_blank = run_blank
        self.data = data
        self.common = common
        self.lengths = np.asarray(data.matrix.sum(axis=1))
        probs = self.probs(data.spread(256).batch())
        self.typical = probs.mean(axis=0)
        self.varies = not np.allclose(probs, self.typical, rtol=1e-3, atol=0)

    def probs(self, batch: Batch) -> np.ndarray:
        probs = word_probs(self.run_blank(batch))
        return (probs if self.common is None else (probs.log() + self.common).softmax(-1)).numpy()

    def surplus(self) -> np.ndarray | float:
        """For each stored cell, how many times likelier than usual its word already is."""
        if not self.varies:
            return 1.0
        ratios = [
            (self.probs(batch) / self.typical).take(batch.counts.cells.numpy())
            for batch in self.data.batches()
        ]
        return np.concatenate(ratios).clip(min=1) ** 2

    def expected(self, shares: np.ndarray) -> np.ndarray:
        """The counts, topics x words, expected in each topic's share of the documents."""
        tokens = shares * self.lengths
        if not self.varies:
            return np.outer(tokens.sum(axis=0), self.typical)
        return np.sum([tokens[b.rows].T @ self.probs(b) for b in self.data.batches()], axis=0)


class _Quick(sparse.csr_matrix):
    """A matrix whose products with thin dense ones are torch's, which are several times as fast."""

    def __matmul__(self, other: Any) -> Any:
        if not isinstance(other, np.ndarray) or other.ndim != 2 or other.dtype != self.dtype:
            return super().__matmul__(other)
        parts = self.indices, np.ascontiguousarray(other), self.indptr[:-1], self.data
        columns, dense, offsets, values = map(torch.from_numpy, parts)
        return embedding_bag(columns, dense, offsets, mode="sum", per_sample_weights=values).numpy()

    @cached_property
    def T(self) -> _Quick:
        return _Quick(sparse.csr_matrix(self).T)


def by_words(weights: sparse.csr_matrix, rank: int) -> np.ndarray:
    """Documents x groups, from the NMF of the rows."""
    # NNDSVD is deterministic but for the rounding of its SVD, so the fit's seed has no part here.
    nmf = NMF(rank, init="nndsvd", max_iter=ITERATIONS, random_state=0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.simplefilter("ignore", RuntimeWarning)
        loadings = nmf.fit_transform(weights) * np.linalg.norm(nmf.components_, axis=1)
    return normalize(np.nan_to_num(loadings), norm="l1")


def by_neighbours(
    weights: sparse.csr_matrix, idf: np.ndarray, rank: int, vectors: np.ndarray | None
) -> np.ndarray:
    """The same, with each document described by its nearest neighbours as well as by its words.

    NMF of words alone spends factors on small knots of documents that quote each other. Each
    document has about a group's worth of neighbours, so these groups are of more even size.
    """
    size = weights.shape[0]
    rows = np.sort(np.random.default_rng(0).permutation(size)[: max(GRAPHED, 100 * rank)])
    specific = normalize(weights[rows] @ sparse.diags(idf**SPECIFIC))
    left, values, _ = randomized_svd(
        _Quick(specific), max(30, 5 * rank // 2), n_iter=4, random_state=0
    )
    places, own = normalize(left * values), WORDS
    if vectors is not None:
        trust = (specific.getnnz(axis=1)[:, None] / ENOUGH_FOR_LSA).clip(max=1)
        places = np.hstack([normalize(vectors[rows]), LSA_BESIDE_VECTORS * trust * places])
        places = normalize(places)
        own = WORDS_BESIDE_VECTORS
    graph = _neighbours(places, int(np.clip(len(rows) / max(rank, 8), 1, MOST_NEIGHBOURS)))
    both = sparse.hstack([graph, own * weights[rows]], "csr", np.float32)
    found = by_words(_Quick(both), rank)
    if len(rows) == size:
        return found
    groups = normalize(found.T @ weights[rows]).astype(weights.dtype)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        shares = non_negative_factorization(weights, H=groups, update_H=False, max_iter=10)[0]
    shares = normalize(shares**2, norm="l1")  # about as sharp as those from the graph
    shares[rows] = found
    return shares


def _neighbours(places: np.ndarray, count: int) -> sparse.csr_matrix:
    """Rows of unit length. A document that is everyone's neighbour counts for less."""
    places, size, count = places.astype(np.float32), len(places), min(count, len(places) - 1)
    columns, values = np.empty((size, count), np.int32), np.empty((size, count), np.float32)
    for start in range(0, size, 500):
        rows = slice(start, start + 500)
        likeness = places[rows] @ places.T
        np.fill_diagonal(likeness[:, start:], -1)
        columns[rows] = np.argpartition(likeness, -count)[:, -count:]
        values[rows] = np.take_along_axis(likeness, columns[rows], 1).clip(min=0)
    parts = values.ravel(), columns.ravel(), np.arange(size + 1) * count
    graph = sparse.csr_matrix(parts, (size, size))
    graph = (graph + graph.T).power(2)
    return normalize(graph @ sparse.diags((graph.sum(axis=0).A1 + 1e-9) ** -0.5))
