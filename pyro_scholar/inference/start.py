"""Start values for the topics."""

from __future__ import annotations

import warnings

import numpy as np
import torch
from scipy import sparse
from sklearn.decomposition import NMF
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import normalize
from torch import Tensor

from pyro_scholar.core.recipe import Recipe
from pyro_scholar.core.sites import unwrap
from pyro_scholar.data.batch import Batch, Dataset
from pyro_scholar.inference.pair import Pair

MAX_DOCUMENTS = 30_000
ITERATIONS = 30
IDF_POWER = 1.6  # above 1, so that factors gather around specific words and not common ones


def start_topics(
    blank: Pair, data: Dataset, n_topics: int, recipe: Recipe, common: Tensor | None = None
) -> Tensor:
    """K x V deviations to start from. `blank` is the pair with its topics still at zero.

    NMF of tf-idf shares each document among the topics. A topic then starts from the log ratio
    of the words that its documents have to those that the rest of the model expects of them.
    `common` holds log frequencies that every topic must carry, in a model that has no background.
    """
    start = torch.nn.init.xavier_uniform_(torch.empty(n_topics, data.matrix.shape[1]))
    if recipe.start == "random":
        return start
    data = data.spread(MAX_DOCUMENTS)
    counts = data.matrix
    rest = _RestOfModel(blank, data, common)
    tfidf = TfidfTransformer(sublinear_tf=True, norm=None)
    weights = tfidf.fit_transform(counts.astype("float32"))
    weights.data *= tfidf.idf_[weights.indices] ** (IDF_POWER - 1) / rest.surplus()
    shares = _factorise(normalize(weights), min(n_topics, *counts.shape))
    observed, expected = (counts.T @ shares).T, rest.expected(shares)
    smoothing = 1 + recipe.start_smoothing * expected.mean()
    ratios = np.log((observed + smoothing) / (expected + smoothing))
    # Topics that the factorisation cannot fill keep their small random start.
    filled = np.flatnonzero(shares.any(axis=0))
    start[filled] = torch.tensor(recipe.start_scale * ratios[filled], dtype=start.dtype)
    return start if common is None else start + common - common.median()


def _factorise(weights: sparse.csr_matrix, rank: int) -> np.ndarray:
    # NNDSVD is deterministic but for the rounding of its SVD, so the fit's seed has no part here.
    nmf = NMF(rank, init="nndsvd", max_iter=ITERATIONS, random_state=0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.simplefilter("ignore", RuntimeWarning)
        loadings = nmf.fit_transform(weights) * np.linalg.norm(nmf.components_, axis=1)
    return normalize(np.nan_to_num(loadings), norm="l1")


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
