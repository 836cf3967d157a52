"""A document's shares of the topics, on each of three scales, after any merging.

Every scale reads the text alone. A share that had seen a covariate would show its effect, whether
or not the words do.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pyro_scholar.analysis.fitted import (
    MANY_DRAWS,
    Documents,
    Fitted,
    all_names,
    count,
    read_corpus,
    scorers,
    shown_topics,
    stack,
    text_alone,
    without_metadata,
)
from pyro_scholar.analysis.scoring import read_theta
from pyro_scholar.analysis.topics.mixing import token_shares, with_meaning
from pyro_scholar.data.batch import Dataset
from pyro_scholar.data.corpus import Corpus
from pyro_scholar.data.text.blocks import document_lengths, keep_rows
from pyro_scholar.errors import listing, must_be
from pyro_scholar.inference.sampling import Noise, joint_draws

# What a figure calls each scale, and its meaning in a sentence.
SCALES = {
    "tokens": (
        "share of tokens",
        "the part of a document’s topical words that each topic accounts for",
    ),
    "main": ("chance of being main", "the probability that a topic is the document’s main one"),
    "theta": (
        "theta",
        "the model’s own mixing weights, which leave every topic a floor and understate changes",
    ),
}


def shares(fit: Fitted, data: Any = None, scale: str | None = None) -> pd.DataFrame:
    """Each document's shares of the topics, by id. Rows sum to 1.

    Topics that `merge_topics` joined come as one, and junk is left out. A document with no known
    word, or with nothing but junk, has NaN. No scale reads any metadata.

    Args:
        data: The documents. None means the training corpus.
        scale: "tokens", the default, is the part of the document's topical words that each topic
            accounts for. "theta" is the model's own mixing weight. "main" is the posterior
            probability that a topic has the largest theta.
    """
    scale = choose_scale(fit, scale)
    documents = read_texts(fit, data, scale)
    table = documents.frame(read_shares(fit, documents.data, scale), shown_names(fit))
    if not fit.schema_.meaning:
        documents.warn_of_unknown_words()
    return table.rename_axis(columns=other_scale(fit, scale))


def choose_scale(fit: Fitted, scale: str | None) -> str:
    if scale is None:
        return fit.state_.scale
    if not isinstance(scale, str) or scale not in SCALES:
        raise must_be("scale", f"one of {listing(SCALES)}", scale)
    return scale


def other_scale(fit: Fitted, scale: str) -> str | None:
    """The name by which a table's columns say that they do not hold the reported share."""
    return None if scale == fit.state_.scale else scale


def scale_words(fit: Fitted, scale: str) -> tuple[str, str]:
    """The scale's name in a label, and its meaning."""
    name, meaning = SCALES[scale]
    if not fit.state_.junk:
        return name, meaning
    return f"{name} among kept topics", f"{meaning}, rescaled without the topics that are set aside"


def shown_names(fit: Fitted) -> list[str]:
    names = all_names(fit)
    return [names[topic] for topic in shown_topics(fit)]


def read_texts(fit: Fitted, data: Any, scale: str) -> Documents:
    """The documents that have shares, with as much of them as this scale reads."""
    corpus = read_corpus(fit, data)
    counts = count(fit, corpus)
    has_words = counts.status == "ok"
    rows = np.flatnonzero(has_words)
    texts = for_scale(fit, corpus, rows, keep_rows(counts.matrix, has_words), scale)
    return Documents(corpus, counts.status, rows, texts, counts.unknown_share)


def for_scale(
    fit: Fitted, corpus: Corpus, rows: np.ndarray, counts: sparse.csr_matrix, scale: str
) -> Dataset:
    """`text_alone`, without the cost of texts and embeddings that the scale does not read."""
    if scale == "tokens" and not fit.schema_.meaning:
        return fit.schema_.blank(counts)
    return text_alone(fit, corpus, rows, counts)


def read_shares(fit: Fitted, data: Dataset, scale: str) -> np.ndarray:
    """Documents x `shown_topics`."""
    data = without_metadata(fit.schema_, data)
    if scale == "tokens":
        return _tokens(fit, data)
    if scale == "theta":
        return merge(fit, read_theta(fit, data))
    return merge(fit, _chances_of_leading(fit, data))


def merge(fit: Fitted, values: np.ndarray) -> np.ndarray:
    """Shares of the K topics, as shares of those that are shown."""
    if not (fit.state_.merged or fit.state_.junk):
        return values
    values = np.stack([values[..., own].sum(-1) for own in shown_topics(fit).values()], -1)
    return values / values.sum(-1, keepdims=True).clip(min=1e-30)


def _tokens(fit: Fitted, data: Dataset) -> np.ndarray:
    values = token_shares(data.matrix, fit.state_.profiles)
    lengths = document_lengths(data.matrix)
    if meaning := fit.schema_.meaning:
        is_embedded = data.columns[meaning.column.key].any(1)
        values, lengths = with_meaning(values, lengths, read_theta(fit, data), is_embedded)
    if junk := fit.state_.junk:  # under half a token is left, so its shares would be rounding
        values[lengths * (1 - values[:, junk].sum(axis=1)) < 0.5] = np.nan
    return merge(fit, values)


def _chances_of_leading(fit: Fitted, data: Dataset) -> np.ndarray:
    noise = Noise(MANY_DRAWS, even=True)
    topics = np.arange(fit.schema_.n_topics)
    is_junk = np.isin(topics, fit.state_.junk)
    chances = []
    for scorer in scorers(fit, data):
        theta = joint_draws(scorer.pair, scorer.batch, ["theta"], noise)["theta"]
        leaders = np.where(is_junk, -1, theta).argmax(-1)
        chances.append((leaders[..., None] == topics).mean(axis=0))
    return stack(iter(chances), data, len(topics))
