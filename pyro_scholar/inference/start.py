"""Start values for the topics."""

from __future__ import annotations

import numpy as np
import torch
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import normalize
from torch import Tensor

from pyro_scholar.core.recipe import Recipe
from pyro_scholar.core.sites import unwrap
from pyro_scholar.data.batch import Batch, Dataset
from pyro_scholar.inference.factors import by_neighbours, by_words
from pyro_scholar.inference.pair import Pair

MAX_DOCUMENTS = 30_000
FEWEST_GRAPHED = 500  # documents. The graph was chosen on corpora of at least this size.
IDF_POWER = 1.6  # above 1, so that factors gather around specific words and not common ones
GRAPH_IDF_POWER = 1.3
GRAPH_SCALE = 0.75  # its groups are sharper, and a topic that starts too sharp is then barely used


def start_topics(
    blank: Pair,
    data: Dataset,
    n_topics: int,
    recipe: Recipe,
    common: Tensor | None = None,
    vectors: np.ndarray | None = None,
) -> tuple[Tensor, np.ndarray | None]:
    """K x V deviations to start from, and each topic's mean of any `vectors` of the documents.

    A factorisation shares each document among the topics. A topic then starts from the log ratio
    of the words that its documents have to those that the rest of the model expects of them.
    `blank` is the pair with its topics still at zero, and `data` has at most `MAX_DOCUMENTS`.
    `common` holds log frequencies that every topic must carry, in a model that has no background.
    """
    start = torch.nn.init.xavier_uniform_(torch.empty(n_topics, data.matrix.shape[1]))
    if recipe.start == "random":
        return start, None
    counts = data.matrix
    rest = _RestOfModel(blank, data, common)
    tfidf = TfidfTransformer(sublinear_tf=True, norm=None)
    weights = tfidf.fit_transform(counts.astype("float32"))
    is_graph = vectors is not None or (recipe.start == "graph" and len(data) >= FEWEST_GRAPHED)
    power, rank = GRAPH_IDF_POWER if is_graph else IDF_POWER, min(n_topics, *counts.shape)
    weights.data *= tfidf.idf_[weights.indices] ** (power - 1) / rest.surplus()
    weights = normalize(weights)
    shares = (
        by_neighbours(weights, tfidf.idf_, rank, vectors) if is_graph else by_words(weights, rank)
    )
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
    return start, np.pad(centres, ((0, n_topics - rank), (0, 0)))


class _RestOfModel:
    """The word probabilities of the model without its topics, which may differ by document."""

    def __init__(self, blank: Pair, data: Dataset, common: Tensor | None) -> None:
        self.blank, self.data, self.common = blank, data, common
        self.lengths = np.asarray(data.matrix.sum(axis=1))
        probs = self.probs(data.spread(256).batch())
        self.typical = probs.mean(axis=0)
        self.varies = not np.allclose(probs, self.typical, rtol=1e-3, atol=0)

    def probs(self, batch: Batch) -> np.ndarray:
        probs = unwrap(self.blank.read(batch)[0]["words"]["fn"]).probs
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
