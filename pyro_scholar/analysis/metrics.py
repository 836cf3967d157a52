"""Measures of a fit: perplexity, coherence, diversity, sparsity and the labels' own."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from pyro_scholar.analysis.fitted import FEW_DRAWS, Documents, Fitted, Scorer, scorers, to_score
from pyro_scholar.analysis.labels.metrics import label_metrics
from pyro_scholar.analysis.likelihood import (
    elbo,
    to_perplexity,
    without_embeddings,
    word_likelihood,
)
from pyro_scholar.analysis.scoring import DRAWS, word_probabilities
from pyro_scholar.analysis.topics.words import components, top_indices
from pyro_scholar.core.sites import unwrap
from pyro_scholar.data.batch import Dataset
from pyro_scholar.data.text.counts import SparseCounts
from pyro_scholar.errors import warn
from pyro_scholar.inference.word_likelihood import independent_log_prob
from pyro_scholar.parts.words import BagOfWords

TOP = 10


def topic_measures(fit: Fitted, counts: sparse.csr_matrix) -> dict[str, float]:
    """Those that describe the topics. NPMI counts co-occurrence in these documents."""
    weights = components(fit)
    top = top_indices(weights, TOP)
    coherence = npmi(top, counts)
    used = np.delete(coherence, fit.verdict_.dead_topics)
    if absent := int((counts.getnnz(axis=0)[np.unique(top)] == 0).sum()):
        warn(
            f"{absent} top words are not in the corpus for NPMI, so their pairs score 0. Count "
            "it in a larger corpus."
        )
    return {
        "npmi": float(coherence.mean()),
        "npmi_used": float(used.sum() / max(len(used), 1)),
        "diversity": len(np.unique(top)) / top.size,
        "sparsity": float((weights == 0).mean()),
    }


def predictive_measures(fit: Fitted, unseen: Documents) -> dict[str, float]:
    """Those that would flatter the fit on documents that it was trained on."""
    n_tokens = unseen.data.matrix.sum()
    return {
        "perplexity_bound": to_perplexity(elbo(fit, unseen.data, DRAWS).sum(), n_tokens),
        "completion_perplexity": completion_perplexity(fit, unseen.data),
    } | label_metrics(fit, unseen)


def score(fit: Fitted, data: Any, y: Any = None) -> float:
    """Minus the log of the completion perplexity, so that higher is better. `y` is ignored."""
    return -math.log(completion_perplexity(fit, to_score(fit, data).with_words().data))


def completion_perplexity(fit: Fitted, data: Dataset) -> float:
    """Deal each token to a seen or a hidden half, and predict the hidden from the seen.

    An embedding has read both halves, so it is hidden too.
    """
    data = without_embeddings(fit, data)
    seen = data.matrix.copy()
    seen.data = np.random.RandomState(0).binomial(seen.data, 0.5).astype(seen.dtype)
    hidden = data.matrix - seen
    seen.eliminate_zeros()
    rows = np.flatnonzero(seen.getnnz(axis=1))
    total = 0.0
    for scorer in scorers(fit, replace(data, matrix=seen).take(rows), on_device=True):
        own = rows[scorer.batch.rows.numpy(force=True)]
        cells = hidden[own].tocoo()
        probabilities = word_probabilities(scorer).numpy(force=True)
        total += cells.data @ np.log(probabilities[cells.row, cells.col])
        total += _gain_from_bursts(scorer, hidden[own], data.matrix[own])
    return to_perplexity(total, hidden[rows].sum())


def _gain_from_bursts(scorer: Scorer, hidden: sparse.csr_matrix, both: sparse.csr_matrix) -> float:
    """What a likelihood adds to the hidden tokens' log probability by letting tokens depend.

    Under a Dirichlet-multinomial, a word that has been used is likelier to be used again. The
    scorer's batch has the seen tokens, and `both` adds the hidden ones to them.
    """
    words = word_likelihood(scorer)
    if words.is_density or type(unwrap(scorer.centre()["words"]["fn"])) is BagOfWords:
        return 0.0
    seen = scorer.batch.counts
    more = SparseCounts.from_scipy(hidden, seen.values.dtype).to(seen.values.device)
    whole = SparseCounts.from_scipy(both, seen.values.dtype).to(seen.values.device)
    gains = []
    for model, _ in scorer.draws(FEW_DRAWS):
        site = model["words"]
        with scorer.pair.isolated(device=seen.values.device):
            together = words.log_prob(site, whole.to_observation())
            given_seen = together - words.log_prob(site, scorer.batch.words)
        gains.append(float((given_seen - independent_log_prob(site, more)).double().sum()))
    return float(np.mean(gains))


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
