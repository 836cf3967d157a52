"""Each topic's word distribution, from which the shares of the scale `tokens` are read.

It is the mean word rates of the training documents that the topic leads, less what the other
topics contribute to them. A fixed part of every distribution is the corpus's own word rates.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse

from pyro_scholar.data.text.blocks import row_hashes

FEWEST = 10  # documents: a topic that leads fewer takes those in which its theta is largest
ANCHORS = 0.04  # of a topic's tokens: its most exclusive words, which show it in other documents
RIDGE = 0.02  # so that two topics that are alike can still be told apart
NOVELTY = 4  # tokens of background for each different word that a topic's documents hold


class Profiles(NamedTuple):
    """The distributions, and what it takes to work them out again without any one document.

    Attributes:
        rates: K x V: the sum of the word rates of each topic's documents. A row sums to their
            number.
        mixture: K x V: the distributions, with the background in them.
        unmixing: K x K: turns the mean rates of each topic's documents into its part of `mixture`.
        background: The part of `mixture` that is the corpus's own word rates.
        hashes: The sorted fingerprints of the documents in `rates`.
        members: Those documents x K: the part of each that went to each topic.
        ceilings: K x V, or one number for all: the highest typical score that a word may have.
        earlier_sizes: Those that the vocabulary had before updates added words to its end.
    """

    rates: np.ndarray
    mixture: np.ndarray
    unmixing: np.ndarray
    background: np.ndarray
    hashes: np.ndarray
    members: np.ndarray
    ceilings: np.ndarray = np.array(np.inf, np.float32)
    earlier_sizes: np.ndarray = np.empty(0, np.int64)

    @classmethod
    def without_documents(cls, rates: np.ndarray, mixture: np.ndarray) -> Profiles:
        """Distributions whose documents are not known, so that every document counts as new."""
        n_topics = len(rates)
        return cls(
            rates,
            mixture,
            unmixing=np.eye(n_topics, dtype=np.float32),
            background=np.zeros((), np.float32),
            hashes=np.empty(0, np.int64),
            members=np.empty((0, n_topics), np.float16),
        )

    def membership(self, counts: sparse.csr_matrix) -> np.ndarray:
        """Documents x K: each document's row of `members`, or zeros for a new document."""
        found = np.zeros((counts.shape[0], len(self.rates)), np.float32)
        for hashes in self.fingerprints(counts) if len(self.hashes) else ():
            places = self.hashes.searchsorted(hashes).clip(max=len(self.hashes) - 1)
            is_member = self.hashes[places] == hashes
            found[is_member] = self.members[places[is_member]]
        return found

    def fingerprints(self, counts: sparse.csr_matrix) -> list[np.ndarray]:
        """The documents' hashes under each vocabulary that the fit has had, in order."""
        return [*(row_hashes(counts[:, :size]) for size in self.earlier_sizes), row_hashes(counts)]


def find_profiles(counts: sparse.csr_matrix, theta: np.ndarray) -> Profiles:
    """From training documents that have words, and their theta from the text alone."""
    rates, hashes, members, n_tokens = _pool(counts, theta, n_filled=0)
    return _from_rates(rates, hashes, members, n_tokens)


def add_to_profiles(
    earlier: Profiles, n_documents: int, length: float, counts: sparse.csr_matrix, theta: np.ndarray
) -> Profiles:
    """With more documents, and perhaps more topics and words.

    The earlier profiles stand for `n_documents` of this mean `length`.
    """
    n_topics, n_words = earlier.rates.shape
    rates, hashes, members, n_tokens = _pool(counts, theta, n_filled=n_topics)
    if n_documents > 2 * earlier.rates.sum() and not len(earlier.hashes):  # predicted, not pooled
        rates[:n_topics, :n_words] += earlier.rates * n_documents / earlier.rates.sum()
    else:
        rates[:n_topics, :n_words] += earlier.rates
    added_topics = (0, 0), (0, len(rates) - n_topics)
    members = np.concatenate([np.pad(earlier.members, added_topics), members])
    hashes, first = np.unique(np.concatenate([earlier.hashes, hashes]), return_index=True)
    profiles = _from_rates(rates, hashes, members[first], n_tokens + n_documents * length)
    sizes = np.union1d(earlier.earlier_sizes, [n_words])
    return profiles._replace(earlier_sizes=sizes[sizes < rates.shape[1]])


def _pool(
    counts: sparse.csr_matrix, theta: np.ndarray, n_filled: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """The topics' sums of word rates, the documents' hashes and topics, and the tokens used."""
    hashes, first, copy_of = np.unique(row_hashes(counts), return_index=True, return_inverse=True)
    members = _assign(theta[first], n_filled)
    member_rows = sparse.csr_matrix(members[copy_of].astype(float))
    lengths = counts.sum(axis=1).A1
    rates = (member_rows.T @ sparse.diags(1 / lengths) @ counts).toarray()
    return rates, hashes, members, float((lengths @ member_rows).sum())


def _from_rates(
    rates: np.ndarray, hashes: np.ndarray, members: np.ndarray, n_tokens: float
) -> Profiles:
    # The fewer tokens there are for each different word, the more is left to the background.
    novel = NOVELTY * np.count_nonzero(rates)
    background = novel / (novel + n_tokens)
    means = normalise(rates)
    unmixing = (1 - background) * _unmixing(means)
    mixture = (unmixing @ means).clip(min=0) + background * normalise(rates.sum(axis=0))
    return Profiles(
        rates.astype(np.float32),
        mixture.astype(np.float32),
        unmixing.astype(np.float32),
        np.asarray(background, np.float32),
        hashes,
        members,
    )


def typicality(rates: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """A word's rate in a topic's documents, discounted by the part that any document would have.

    With the power 1 some common words top several topics, and with 2 rare ones take their place.
    """
    own, usual = normalise(rates), normalise(usual)
    excess = (own - usual) / np.maximum(own, usual).clip(min=1e-30)
    return np.maximum(own, usual) * excess * np.sqrt(abs(excess))


def normalise(values: np.ndarray) -> np.ndarray:
    return values / values.sum(axis=-1, keepdims=True)


def _assign(theta: np.ndarray, n_filled: int) -> np.ndarray:
    """Documents x K: 1 for the topic that leads a document, and for any topic that borrows it.

    The first `n_filled` topics have documents already, so they borrow none.
    """
    size, n_topics = theta.shape
    members = theta.argmax(axis=1)[:, None] == np.arange(n_topics)
    fewest = int(np.clip(size // (2 * n_topics), 1, FEWEST))
    is_lacking = (members.sum(axis=0) < fewest) & (np.arange(n_topics) >= n_filled)
    for topic in np.flatnonzero(is_lacking):
        richest = np.argsort(-theta[:, topic], kind="stable")[:fewest]
        members[richest, topic] = True
    return members.astype(np.float16)


def _unmixing(means: np.ndarray) -> np.ndarray:
    """Takes out of each row as much of the others as their most exclusive words show to be in it.

    Without this, a topic would stand for its average document, and in a corpus of mixed documents
    every difference in shares would come out too large.
    """
    exclusivity = means / means.sum(axis=0).clip(min=1e-30)
    order = np.argsort(-exclusivity, kind="stable")
    ranked = np.take_along_axis(means, order, 1)
    anchors = np.zeros_like(means)
    np.put_along_axis(anchors, order, ranked.cumsum(axis=1) - ranked < ANCHORS, 1)
    shown = means @ anchors.T
    unmixing = np.linalg.pinv(shown + RIDGE * np.diag(shown.diagonal()))
    unmixing += 1e-9 * np.eye(len(means))  # so that no row is left with no word at all
    totals = (unmixing @ means).clip(min=0).sum(axis=1, keepdims=True)
    return unmixing / totals
