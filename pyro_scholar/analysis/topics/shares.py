"""A document's shares of the topics, on each of three scales, after any merging."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pyro_scholar.analysis.fitted import (
    MANY_DRAWS,
    Fitted,
    all_names,
    count,
    prepare,
    read_corpus,
    scorers,
    shown_topics,
    stack,
    text_alone,
    without_metadata,
)
from pyro_scholar.analysis.scoring import topic_shares
from pyro_scholar.analysis.topics.tokens import token_shares, with_meaning
from pyro_scholar.analysis.topics.words import profiles
from pyro_scholar.data.batch import Dataset
from pyro_scholar.data.corpus import Corpus
from pyro_scholar.data.text.blocks import document_lengths
from pyro_scholar.errors import listing, must_be, warn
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


def scale_words(fit: Fitted, scale: str) -> tuple[str, str]:
    """The scale's name in a label, and its meaning."""
    name, meaning = SCALES[scale]
    if not fit.state_.junk:
        return name, meaning
    return f"{name} among kept topics", f"{meaning}, rescaled without the topics that are set aside"


def shares(fit: Fitted, data: Any = None, scale: str = "tokens") -> pd.DataFrame:
    """Each document's shares of the topics, by id. Rows sum to 1.

    Topics that `merge_topics` joined come as one, and junk is left out. A document with no known
    word, or with nothing but junk, has NaN. On the scale "theta" the former has its prior's.

    Args:
        data: The documents. None means the training corpus.
        scale: "tokens" is the part of the document's topical words that each topic accounts for.
            It reads no metadata. "main" is the posterior probability that a topic has the
            largest theta. "theta" is as in `transform`.
    """
    if (scale := choose_scale(fit, scale)) == "tokens":
        corpus = read_corpus(fit, data)
        counts = count(fit, corpus)
        values = read_shares(fit, for_tokens(fit, corpus, slice(None), counts.matrix), scale)
        ids = corpus.ids.rename("id")
        if counts.unknown_share > 0.5 and not fit.schema_.meaning:
            warn(f"{counts.unknown_share:.0%} of the tokens are outside the model's vocabulary.")
        if (blank := np.isnan(values[:, 0])).any():
            warn(
                f"{blank.sum():,} of {len(blank):,} documents have no known word of any topic, so "
                f"they have no shares: {listing(ids[blank], 5)}."
            )
        return pd.DataFrame(values, ids, shown_names(fit), copy=False)
    documents = prepare(fit, data)
    documents.warn_of_gaps()
    return documents.frame(read_shares(fit, documents.data, scale), shown_names(fit))


def choose_scale(fit: Fitted, scale: str | None) -> str:
    """None is "tokens", but a model that the first release saved keeps its "theta"."""
    if scale is None:
        return "theta" if fit.state_.profiles is None else "tokens"
    if not isinstance(scale, str) or scale not in SCALES:
        raise must_be("scale", f"one of {listing(SCALES)}", scale)
    return scale


def shown_names(fit: Fitted) -> list[str]:
    names = all_names(fit)
    return [names[topic] for topic in shown_topics(fit)]


def read_shares(fit: Fitted, data: Dataset, scale: str) -> np.ndarray:
    """Documents x `shown_topics`."""
    if scale == "tokens":
        return _tokens(fit, data)
    if scale == "theta":
        return merge(fit, topic_shares(fit, data))
    noise, topics = Noise(MANY_DRAWS, even=True), np.arange(fit.schema_.n_topics)
    draws = (joint_draws(s.pair, s.batch, ["theta"], noise)["theta"] for s in scorers(fit, data))
    leaders = (np.where(np.isin(topics, fit.state_.junk), -1, theta).argmax(-1) for theta in draws)
    chances = ((each[..., None] == topics).mean(axis=0) for each in leaders)
    return merge(fit, stack(chances, data, len(topics)))


def merge(fit: Fitted, values: np.ndarray) -> np.ndarray:
    """Shares of the K topics, as shares of those that are shown."""
    if not (fit.state_.merged or fit.state_.junk):
        return values
    values = np.stack([values[..., own].sum(-1) for own in shown_topics(fit).values()], -1)
    return values / values.sum(-1, keepdims=True).clip(min=1e-30)


def for_tokens(fit: Fitted, corpus: Corpus, rows: Any, counts: sparse.csr_matrix) -> Dataset:
    """`text_alone`, without the cost of texts and embeddings that the scale does not read."""
    return (
        text_alone(fit, corpus, rows, counts) if fit.schema_.meaning else fit.schema_.blank(counts)
    )


def _tokens(fit: Fitted, data: Dataset) -> np.ndarray:
    values, lengths = (
        token_shares(data.matrix, profiles(fit).mixture),
        document_lengths(data.matrix),
    )
    if meaning := fit.schema_.meaning:
        theta = topic_shares(fit, without_metadata(fit.schema_, data))
        values, lengths = with_meaning(
            values, lengths, theta, data.columns[meaning.column.key].any(1)
        )
    if junk := fit.state_.junk:  # under half a token is left, so its shares would be rounding
        values[lengths * (1 - values[:, junk].sum(axis=1)) < 0.5] = np.nan
    return merge(fit, values)
