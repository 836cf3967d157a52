"""How many topics a corpus supports: as many as recur between halves of it.

Held-out perplexity is nearly flat in K, and coherence only falls. But a topic that the corpus holds
is found in each of two halves, and a surplus one is not. See docs/topics.md.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from tqdm.auto import tqdm

from pyro_scholar.analysis.topics.matching import match_topics
from pyro_scholar.analysis.topics.mixing import token_shares
from pyro_scholar.analysis.topics.profiles import find_profiles
from pyro_scholar.data.batch import sample_rows
from pyro_scholar.data.repeats import DISTINCTIVE, number_copies
from pyro_scholar.inference.start import FEWEST_GRAPHED, share_out

SIMILAR = 0.7  # Two topics' shares then have half of their variance in common.
# Numbers of topics to try. Steps may be wide, since a larger fit still finds the true topics.
TRIED = (3, 4, 6, 9, 13, 19, 27, 39, 56, 80, 115, 165)
# Far below the true number no topic may recur, so the search never stops short of this. Real text
# has ever finer topics, so it goes further only while nearly all recur, or their number leaps.
ALWAYS_TRIED = 56
NEARLY_ALL = 2 / 3
HALVINGS = 3
MOST_DOCUMENTS = 10_000  # that are halved, which bounds the time
MATCHED = 2_000  # documents, over which a correlation is good to about 0.02
DOCUMENTS_A_TOPIC = 20  # at least, so that each half has ten
FEWEST_DOCUMENTS = DOCUMENTS_A_TOPIC * TRIED[0]
FEWEST_TOPICS = 2  # that a model can have


@dataclass(frozen=True, repr=False)
class TopicCount:
    """The evidence for a number of topics. `str` gives it as a sentence for a paper's methods.

    Attributes:
        n_topics, range: The number that was chosen, and the least and most that would serve as
            well.
        table: For each size, the mean, fewest and most topics that recurred.
        is_supported, advice: Whether two topics or more recurred, and what to do.
        n_documents: How many were halved.
        tried: The numbers of topics that each half was given.
        recurring: For each of those, how many topics recurred in each halving.
    """

    n_documents: int
    tried: list[int]
    recurring: list[list[int]]

    @property
    def table(self) -> pd.DataFrame:
        """For each `n_topics` tried: the mean number `recurring`, and the `fewest` and `most`."""
        counts = np.array(self.recurring)
        columns = {"recurring": counts.mean(1), "fewest": counts.min(1), "most": counts.max(1)}
        return pd.DataFrame({"n_topics": self.tried, **columns})

    @property
    def n_topics(self) -> int:
        """The most that recurred at any size, on average over the halvings."""
        return max(round(float(np.mean(self._best))), FEWEST_TOPICS)

    @property
    def range(self) -> tuple[int, int]:
        """The numbers that would serve as well: the least and the most that one halving gave."""
        return max(min(self._best), FEWEST_TOPICS), max(max(self._best), FEWEST_TOPICS)

    @property
    def is_supported(self) -> bool:
        """False if too few recurred for any model, so that `n_topics` is only the least allowed."""
        return round(float(np.mean(self._best))) >= FEWEST_TOPICS

    @property
    def advice(self) -> str:
        """The conclusion alone, for someone who has yet to choose."""
        if not self.is_supported:
            return "Hardly any topic recurs between halves of the corpus, so it supports no K."
        low, high = self.range
        others = "" if low == high else f", and any number from {low} to {high} would serve as well"
        return f"The corpus supports {self.n_topics} topics{others}."

    @property
    def _best(self) -> list[int]:
        return max(self.recurring, key=sum)

    def __str__(self) -> str:
        method = (
            f"To choose the number of topics, we split {self.n_documents:,} documents into random "
            f"halves {len(self._best)} times, factorised each half into up to {self.tried[-1]} "
            "topics, and counted those that recurred in the other half (their shares correlated "
            f"at {SIMILAR} or more)."
        )
        if not self.is_supported:
            return f"{method} Fewer than {FEWEST_TOPICS} recurred, so the data support no number."
        low, high = self.range
        spread = "in every split" if low == high else f"on average ({low} to {high} by split)"
        result = f"The highest count was {self.n_topics} {spread}."
        if self.recurring.index(self._best) == len(self.tried) - 1:
            result += " It came at the largest size tried, so finer topics may recur too."
        return f"{method} {result}"

    def __repr__(self) -> str:
        return f"{self.table.round(1).to_string(index=False)}\n\n{self}"

    @classmethod
    def from_json(cls, saved: dict[str, Any] | None) -> TopicCount | None:
        return None if saved is None else cls(**saved)


def count_topics(counts: sparse.csr_matrix, verbose: bool = False) -> TopicCount | None:
    """From documents x words, or None if there are too few documents to halve."""
    counts = _distinct_sample(counts)
    size = counts.shape[0]
    if size < FEWEST_DOCUMENTS:
        return None
    generator = np.random.default_rng(0)
    halvings = [np.array_split(generator.permutation(size), 2) for _ in range(HALVINGS)]
    matched = counts[sample_rows(size, MATCHED)]
    possible = [n_topics for n_topics in TRIED if n_topics * DOCUMENTS_A_TOPIC <= size]

    recurring: list[list[int]] = []
    with tqdm(desc="Choosing K", unit="topic", disable=not verbose, leave=False) as bar:
        for n_topics in possible:
            if n_topics > ALWAYS_TRIED and not _is_still_rising(recurring):
                break
            # The time goes with the number of topics, and the end is not known beforehand.
            due = [each for each in possible if each <= max(n_topics, ALWAYS_TRIED)]
            bar.total = HALVINGS * sum(due)
            found = []
            for halves in halvings:
                first, second = (_shares(counts[rows], n_topics, matched) for rows in halves)
                found.append(_count_recurring(first, second))
                bar.update(n_topics)
            recurring.append(found)
    return TopicCount(size, possible[: len(recurring)], recurring)


def _distinct_sample(counts: sparse.csr_matrix) -> sparse.csr_matrix:
    """Documents with words, and one of each set of copies, which would recur as a topic."""
    worded = np.flatnonzero(counts.getnnz(axis=1))
    counts = counts[worded[sample_rows(len(worded), MOST_DOCUMENTS)]]
    is_copy = pd.Index(number_copies(counts)).duplicated()
    is_short = counts.getnnz(axis=1) < DISTINCTIVE  # Many may answer "jobs" of their own accord.
    return counts[~is_copy | is_short]


def _shares(half: sparse.csr_matrix, n_topics: int, matched: sparse.csr_matrix) -> np.ndarray:
    """Of the `matched` documents, under the topics from which a fit to this half would start.

    Training moves those so little that the same number recur, and would take several times as long.
    """
    groups = share_out(half, n_topics, is_graph=half.shape[0] >= FEWEST_GRAPHED)
    return token_shares(matched, find_profiles(half, groups))


def _count_recurring(first: np.ndarray, second: np.ndarray) -> int:
    return int((match_topics(first, second).pairs["similarity"] >= SIMILAR).sum())


def _is_still_rising(recurring: list[list[int]]) -> bool:
    """Whether, at the last size tried, nearly all topics recurred or their number had doubled."""
    before, last = np.mean(recurring[-2:], axis=1)
    n_topics = TRIED[len(recurring) - 1]
    return bool(last >= NEARLY_ALL * n_topics or last >= 2 * max(before, FEWEST_TOPICS))
