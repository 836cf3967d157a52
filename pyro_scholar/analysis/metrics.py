"""Measures of a fit: perplexity, coherence, diversity, sparsity and the labels' own."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from pyro_scholar.analysis.fitted import Fitted, count, prepare, read_corpus, scorers
from pyro_scholar.analysis.labels.metrics import label_metrics
from pyro_scholar.analysis.likelihood import elbo, to_perplexity
from pyro_scholar.analysis.scoring import DRAWS, word_probabilities
from pyro_scholar.analysis.topics.words import components, top_indices
from pyro_scholar.data.batch import Dataset
from pyro_scholar.data.metadata.covariates import Embeddings
from pyro_scholar.errors import warn

TOP = 10


def evaluate(fit: Fitted, data: Any = None, reference: Any = None) -> dict[str, float]:
    """Measure the fit on documents, which should be ones that it was not trained on.

    Args:
        reference: The corpus in which NPMI counts co-occurrence. By default it is `data`.

    Returns:
        perplexity_bound: An upper bound on perplexity, from the ELBO with 20 draws.
        completion_perplexity: Of half of each document's tokens, given the other half.
        npmi: The coherence of each topic's top ten words, averaged over topics.
        npmi_used: The same, without the topics that the verdict calls barely used.
        diversity: The share of those words that are distinct.
        sparsity: The share of topic weights that are exactly zero.
        n_documents, unknown_share: How many were scored, and the share of unknown tokens.
        `LABEL.accuracy` and the like, for each label whose column the data has.
    """
    scored = prepare(fit, data).with_words()
    counts, weights = scored.data.matrix, components(fit)
    top = top_indices(weights, TOP)
    co_occurring = counts if reference is None else count(fit, read_corpus(fit, reference)).matrix
    coherence = npmi(top, co_occurring)
    used = np.delete(coherence, fit.verdict_.dead_topics)
    if absent := int((co_occurring.getnnz(axis=0)[np.unique(top)] == 0).sum()):
        warn(f"{absent} top words are not in the corpus for NPMI. Their pairs score 0.")
    return {
        "perplexity_bound": to_perplexity(elbo(fit, scored.data, DRAWS).sum(), counts.sum()),
        "completion_perplexity": completion_perplexity(fit, scored.data),
        "npmi": float(coherence.mean()),
        "npmi_used": float(used.sum() / max(len(used), 1)),
        "diversity": len(np.unique(top)) / top.size,
        "sparsity": float((weights == 0).mean()),
        "n_documents": len(scored.data),
        "unknown_share": scored.unknown_share,
    } | label_metrics(fit, scored)


def score(fit: Fitted, data: Any, y: Any = None) -> float:
    """Minus the log of the completion perplexity, so that higher is better. `y` is ignored."""
    return -math.log(completion_perplexity(fit, prepare(fit, data).with_words().data))


def completion_perplexity(fit: Fitted, data: Dataset) -> float:
    """Deal each token to a seen or a hidden half, and predict the hidden from the seen."""
    if any(isinstance(column, Embeddings) for column in fit.schema_.columns.values()):
        warn("Document embeddings have seen the hidden half, so completion perplexity is too low.")
    seen = data.matrix.copy()
    seen.data = np.random.RandomState(0).binomial(seen.data, 0.5).astype(seen.dtype)
    hidden = data.matrix - seen
    seen.eliminate_zeros()
    rows = np.flatnonzero(seen.getnnz(axis=1))
    hidden, total = hidden[rows], 0.0
    for scorer in scorers(fit, replace(data, matrix=seen).take(rows), on_device=True):
        cells = hidden[scorer.batch.rows.numpy(force=True)].tocoo()
        probabilities = word_probabilities(scorer).numpy(force=True)
        total += cells.data @ np.log(probabilities[cells.row, cells.col])
    if not hidden.sum():
        warn("The documents are too short to split in two, so completion perplexity is undefined.")
    return to_perplexity(total, hidden.sum())


def npmi(top: np.ndarray, counts: sparse.csr_matrix) -> np.ndarray:
    """Each topic's mean NPMI over the pairs of its top words, by presence in a document.

    As in the paper, a pair that never occurs together scores 0. One that is in every document
    scores 1, which is the limit as two words that always go together become common.
    """
    words, places = np.unique(top, return_inverse=True)
    present, size = (counts[:, words] > 0).astype(np.float64).tocsc(), counts.shape[0]
    first, second = np.triu_indices(top.shape[1], 1)
    scores = []
    for columns in places.reshape(top.shape):
        joint = (present[:, columns].T @ present[:, columns]).toarray()
        both, alone = joint[first, second], joint.diagonal()
        with np.errstate(divide="ignore", invalid="ignore"):
            pairs = np.log(size * both / (alone[first] * alone[second])) / np.log(size / both)
        scores.append(np.select([both == 0, both == size], [0, 1], pairs).sum() / max(len(both), 1))
    return np.array(scores)
