"""The scale `tokens`: the mixture of the topics' profiles that makes a document's words likeliest.

A training document helped to make those profiles, and would find its own rare words in them. So it
is read against the profiles that the other documents give, just as a new document is.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from pyro_scholar.analysis.topics.profiles import Profiles, normalise
from pyro_scholar.data.text.blocks import row_blocks

STRIDES = (1.0, *[1.6] * 22, 1.0, 1.0)  # of EM. Above 1 is quicker, and from 2 up it would swing.
CELLS = 2**18  # documents x their words x topics, so that a block stays in the cache
LEAST_CHANCE = 1e-20  # so that a word which no topic has favours none
ROUNDING = 1e-4  # of a document's own rate: when less than this is left, no other had the word
RAREST = 1e-3  # of an average word's chance, so that no one word decides a document's score
MEANING_TOKENS = 10


def token_shares(
    counts: sparse.csr_matrix, profiles: Profiles, among: np.ndarray | None = None
) -> np.ndarray:
    """Documents x topics. A document with no word has NaN.

    Args:
        among: A mask of the vocabulary, to estimate the same shares from those words alone.
    """
    n_topics, n_words = profiles.mixture.shape
    is_read = torch.tensor(np.ones(n_words) if among is None else among, dtype=torch.float32)
    mixture = torch.tensor(profiles.mixture, dtype=torch.float32)
    # The part of each topic's tokens that is read.
    coverage = (is_read @ mixture.T.contiguous() / mixture.sum(1)).clamp(min=LEAST_CHANCE)

    result = np.full((counts.shape[0], n_topics), np.nan, np.float32)
    for rows, words, times, chances in _chances(counts, profiles):
        chances = (chances / coverage).clamp(min=LEAST_CHANCE)
        shares = _likeliest(times * is_read[words], chances) / coverage
        result[rows] = (shares / shares.sum(-1, keepdim=True)).numpy()
    return result


def token_scores(counts: sparse.csr_matrix, profiles: Profiles) -> np.ndarray:
    """Each document's mean log probability of a token, under its likeliest mixture."""
    least = RAREST / counts.shape[1]
    result = np.full(counts.shape[0], np.nan)
    for rows, _, times, chances in _chances(counts, profiles):
        chances = chances.clamp(min=least)
        of_words = (chances * _likeliest(times, chances)[:, None]).sum(-1)
        result[rows] = ((times * of_words.log()).sum(-1) / times.sum(-1)).numpy()
    return result


def _chances(
    counts: sparse.csr_matrix, profiles: Profiles
) -> Iterator[tuple[np.ndarray, Tensor, Tensor, Tensor]]:
    """For groups of documents: their rows, words and counts, and each word's chance by topic."""
    mixture = torch.tensor(profiles.mixture.T, dtype=torch.float32).contiguous()
    rates = torch.tensor(profiles.rates.T, dtype=torch.float32).contiguous()
    sizes = rates.sum(0)
    for rows, block in row_blocks(counts):
        membership = torch.from_numpy(profiles.membership(block))
        for chosen, words, times in _padded_groups(block, len(sizes)):
            chances = mixture[words]
            if (is_member := membership[chosen].any(-1)).any():
                own = membership[chosen][is_member]
                chances[is_member] = _without_own(
                    profiles, sizes, rates[words[is_member]], times[is_member], own
                )
            yield rows.start + chosen, words, times, chances


def with_meaning(
    shares: np.ndarray, lengths: np.ndarray, theta: np.ndarray, is_embedded: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """An embedding counts as ten more tokens, dealt out by theta cubed, which has no floor."""
    more = MEANING_TOKENS * is_embedded
    tokens = lengths[:, None] * np.nan_to_num(shares) + more[:, None] * normalise(theta**3)
    with np.errstate(invalid="ignore"):
        return normalise(tokens).astype(np.float32), lengths + more


def _padded_groups(
    block: sparse.csr_matrix, n_topics: int
) -> Iterator[tuple[np.ndarray, Tensor, Tensor]]:
    """Documents of about one length: their rows, words and counts, padded with counts of zero."""
    sizes = np.diff(block.indptr)
    waiting = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    while len(waiting):
        places = np.arange(sizes[waiting[0]])
        room = max(1, CELLS // (len(places) * n_topics))
        chosen, waiting = np.split(waiting, [room])
        is_word = places < sizes[chosen, None]
        cells = block.indptr[chosen, None] + places * is_word
        words = torch.from_numpy(block.indices[cells].astype(np.int64))
        times = torch.from_numpy((block.data[cells] * is_word).astype(np.float32))
        yield chosen, words, times


def _without_own(
    profiles: Profiles, sizes: Tensor, rates: Tensor, times: Tensor, membership: Tensor
) -> Tensor:
    """The profiles' `mixture` at each document's words, had that document not been among them.

    `sizes` counts each topic's documents. `rates` is documents x words x topics, `times` documents
    x words, and `membership` documents x topics.
    """
    own = (times / times.sum(-1, keepdim=True))[:, :, None] * membership[:, None, :]
    others = rates - own
    others = others * (others > ROUNDING * own)
    sizes = sizes - membership
    sizes = sizes.clamp(min=1)[:, None, :]
    with torch.autocast("cpu", enabled=False):
        topical = (others / sizes) @ torch.from_numpy(profiles.unmixing).T
    usual = others.sum(-1, keepdim=True) / sizes.sum(-1, keepdim=True)
    return topical.clamp(min=0) + float(profiles.background) * usual


def _likeliest(times: Tensor, chances: Tensor) -> Tensor:
    """By EM. `times` is documents x words, and `chances` adds a dimension of topics."""
    rates = (times / times.sum(-1, keepdim=True))[:, None]
    shares = chances.new_ones(len(times), 1, chances.shape[-1])
    with torch.autocast("cpu", enabled=False):
        for stride in STRIDES:
            growth = (rates / (shares @ chances.mT)) @ chances
            shares = shares * growth.clamp(1e-6, 1e12) ** stride
            shares = (shares / shares.sum(-1, keepdim=True)).clamp(min=1e-10)
    return shares[:, 0]
