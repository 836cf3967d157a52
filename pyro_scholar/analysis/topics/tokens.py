"""The scale `tokens`: the part of a document's topical words that each topic accounts for.

Each topic has a word distribution: the mean word rates of the training documents that it leads,
less what the other topics contribute to them. A fixed part of every document is background. A
document's shares are the mixture of the topics that makes its words likeliest.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse

from pyro_scholar.data.text.blocks import row_blocks

FEWEST = 10  # documents: a topic that leads fewer takes those in which its theta is largest
ANCHORS = 0.04  # of a topic's tokens: its most exclusive words, which show it in other documents
RIDGE = 0.02  # so that two topics that are alike can still be told apart
NOVELTY = 3  # tokens of background for each different word that a topic's documents hold
MEANING_TOKENS = 10
STRIDES = (1.0, *[1.6] * 22, 1.0, 1.0)  # of EM. Above 1 is quicker, and from 2 up it would swing.
CELLS = 2**18  # documents x their words x topics, so that a block stays in the cache


class Profiles(NamedTuple):
    """Both are K x V.

    Attributes:
        rates: The sum of the word rates of each topic's documents, so a row sums to their number.
        mixture: The word distributions that `token_shares` mixes, with the background in them.
    """

    rates: np.ndarray
    mixture: np.ndarray


def find_profiles(counts: sparse.csr_matrix, theta: np.ndarray) -> Profiles:
    """From training documents that have words, and their theta from the text alone."""
    size, n_topics = theta.shape
    member = theta.argmax(axis=1)[:, None] == np.arange(n_topics)
    fewest = int(np.clip(size // (2 * n_topics), 1, FEWEST))
    for topic in np.flatnonzero(member.sum(axis=0) < fewest):
        member[np.argsort(-theta[:, topic], kind="stable")[:fewest], topic] = True
    lengths = counts.sum(axis=1).A1
    rates = (sparse.csr_matrix(member.T) @ sparse.diags(1 / lengths) @ counts).toarray()
    # The fewer tokens there are for each different word, the more is left to the background.
    novel = NOVELTY * np.count_nonzero(rates)
    weight = novel / (novel + lengths @ member.sum(axis=1))
    mixture = (1 - weight) * _unmix(_normalise(rates)) + weight * _normalise(rates.sum(axis=0))
    return Profiles(rates.astype(np.float32), mixture.astype(np.float32))


def token_shares(counts: sparse.csr_matrix, mixture: np.ndarray) -> np.ndarray:
    """Documents x topics. A document with no word has NaN."""
    columns = torch.from_numpy(np.ascontiguousarray(mixture.T.clip(min=1e-20), np.float32))
    result = np.full((counts.shape[0], len(mixture)), np.nan, np.float32)
    for rows, block in row_blocks(counts):
        sizes = np.diff(block.indptr)
        left = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
        while len(left):  # documents of about one length go together, padded with counts of zero
            places = np.arange(sizes[left[0]])
            now, left = np.split(left, [max(1, CELLS // (len(places) * len(mixture)))])
            is_word = places < sizes[now, None]
            cells = block.indptr[now, None] + places * is_word
            times = torch.from_numpy((block.data[cells] * is_word).astype(np.float32))
            words = torch.from_numpy(block.indices[cells].astype(np.int64))
            result[rows.start + now] = _likeliest(times, columns[words]).numpy()
    return result


def with_meaning(
    shares: np.ndarray, lengths: np.ndarray, theta: np.ndarray, is_embedded: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """An embedding counts as ten more tokens, dealt out by theta cubed, which has no floor."""
    more = MEANING_TOKENS * is_embedded
    tokens = lengths[:, None] * np.nan_to_num(shares) + more[:, None] * _normalise(theta**3)
    with np.errstate(invalid="ignore"):
        return _normalise(tokens).astype(np.float32), lengths + more


def typicality(rates: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """A word's rate in a topic's documents, discounted by the part that any document would have.

    With the power 1 some common words top several topics, and with 2 rare ones take their place.
    """
    own, usual = _normalise(rates), _normalise(usual)
    excess = (own - usual) / np.maximum(own, usual).clip(min=1e-30)
    return np.maximum(own, usual) * excess * np.sqrt(abs(excess))


def _likeliest(times: torch.Tensor, chances: torch.Tensor) -> torch.Tensor:
    """`times` is documents x words, and `chances` adds a dimension of topics."""
    rates = (times / times.sum(-1, keepdim=True))[:, None]
    shares = chances.new_ones(len(times), 1, chances.shape[-1])
    with torch.autocast("cpu", enabled=False):
        for stride in STRIDES:
            shares = (
                shares * ((rates / (shares @ chances.mT)) @ chances).clamp(1e-6, 1e12) ** stride
            )
            shares = (shares / shares.sum(-1, keepdim=True)).clamp(min=1e-10)
    return shares[:, 0]


def _unmix(rates: np.ndarray) -> np.ndarray:
    """Take out of each row as much of the others as their most exclusive words show to be in it.

    Without this, a topic would stand for its average document, and in a corpus of mixed documents
    every difference in shares would come out too large.
    """
    order = np.argsort(-rates / rates.sum(axis=0).clip(min=1e-30), kind="stable")
    ranked, anchors = np.take_along_axis(rates, order, 1), np.zeros_like(rates)
    np.put_along_axis(anchors, order, ranked.cumsum(axis=1) - ranked < ANCHORS, 1)
    shown = rates @ anchors.T
    pure = (np.linalg.pinv(shown + RIDGE * np.diag(shown.diagonal())) @ rates).clip(min=0)
    return _normalise(pure + 1e-9 * rates)


def _normalise(values: np.ndarray) -> np.ndarray:
    return values / values.sum(axis=-1, keepdims=True)
