"""The words that the model gives to each level of a column, where the texts bear it out.

Weights alone can mislead. A level with few documents in a topic may have a large weight for a word
that the other level uses far more, since the topic's own weight and the level's share the work.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from pyro_scholar.analysis.fitted import Documents, Fitted, to_score, unmerged, with_names
from pyro_scholar.analysis.topics import words as topics
from pyro_scholar.analysis.topics.shares import choose_scale, read_shares
from pyro_scholar.core.arguments import check_whole
from pyro_scholar.data.metadata.covariates import Covariates
from pyro_scholar.data.metadata.design import Design
from pyro_scholar.errors import InputError

OWN_WORDS = 80  # of a topic, among which levels are compared
PER = 10_000  # tokens, for which rates are given
MARGIN = 1.5  # times the other levels' rate, so that a near tie puts a word on no side
FEWEST = 3  # documents: of the level that have the word, and of the other levels in all


class Word(NamedTuple):
    """`rate` is its uses in `PER` tokens of the level, and `other_rate` of the other levels."""

    word: str
    weight: float
    rate: float
    other_rate: float


class Side(NamedTuple):
    """A level's words, and the size of its group and of the other levels' together."""

    level: str
    words: list[Word]
    n_documents: int
    n_tokens: int
    other_documents: int
    other_tokens: int


@dataclass
class Term:
    """A term of "content" or "interactions". A number has two levels: below its mean, and above.

    Attributes:
        weights: Levels x words, or levels x topics x words.
        codes: Each document's level, or -1.
    """

    fit: Fitted
    documents: Documents
    name: str
    levels: list[str]
    weights: np.ndarray
    codes: np.ndarray

    def largest_levels(self, most: int) -> list[int]:
        sizes = np.bincount(self.codes[self.codes >= 0], minlength=len(self.levels))
        return sorted(topics.top_indices(sizes, most).tolist())

    def overall(self, n_words: int, shown: Sequence[int]) -> list[Side]:
        """The sides of a content term, from all of the documents."""
        every_word = np.arange(self.weights.shape[-1])
        leans = self.weights - self.weights.mean(axis=0)
        return self._sides(self.codes >= 0, every_word, leans, leans, n_words, shown)

    def by_topic(
        self,
        n_words: int,
        shown: Sequence[int],
        among: int = OWN_WORDS,
        alone: bool = False,
        total: bool = False,
    ) -> list[list[Side]]:
        """The sides of an interaction, for each of the model's topics, from the texts it leads.

        Args:
            shown: The levels to give.
            alone: Whether to compare those with each other only.
            total: Whether to rank by the topic's own weight plus the level's.
        """
        fit = self.fit
        shares = read_shares(unmerged(fit), self.documents.data, choose_scale(fit, None))
        leaders = np.nan_to_num(shares).argmax(axis=1)
        compared = list(shown) if alone else list(range(len(self.levels)))
        is_compared = np.isin(self.codes, compared)
        # Over the whole vocabulary, the largest weights are of words that the topic hardly uses.
        size = min(among, fit.schema_.n_words // 2)
        own_words = topics.top_indices(topics.word_scores(fit, "frex"), size)
        components = topics.components(fit)

        found = []
        for topic, words in enumerate(own_words):
            weights = self.weights[:, topic, words]
            leans = weights - weights[compared].mean(axis=0)
            scores = leans + components[topic, words] if total else leans
            rows = is_compared & (leaders == topic)
            found.append(self._sides(rows, words, leans, scores, n_words, shown))
        return found

    def _sides(
        self,
        rows: np.ndarray,
        words: np.ndarray,
        leans: np.ndarray,
        scores: np.ndarray,
        n_words: int,
        shown: Sequence[int],
    ) -> list[Side]:
        """`leans` and `scores` are levels x `words`. The second ranks those that pass."""
        counts = self.documents.data.matrix[np.flatnonzero(rows)]
        codes = self.codes[rows]
        lengths = counts.sum(axis=1).A1
        counts = sparse.csr_matrix(counts[:, words])
        all_uses = counts.sum(axis=0).A1

        sides = []
        for level in shown:
            is_own = codes == level
            own = counts[is_own]
            n_tokens = int(lengths[is_own].sum())
            other_tokens = int(lengths[~is_own].sum())
            other_documents = int((~is_own).sum())
            uses = own.sum(axis=0).A1
            rates = PER * uses / max(n_tokens, 1)
            other_rates = PER * (all_uses - uses) / max(other_tokens, 1)

            agrees = (leans[level] > 0) & (rates >= MARGIN * other_rates)
            agrees &= (own.getnnz(axis=0) >= FEWEST) & (other_documents >= FEWEST)
            passed = np.flatnonzero(agrees)
            best = passed[topics.top_indices(scores[level, passed], n_words)]
            vocabulary = self.fit.schema_.vocabulary
            listed = [
                Word(vocabulary[words[at]], float(scores[level, at]), rates[at], other_rates[at])
                for at in best
            ]
            sizes = int(is_own.sum()), n_tokens, other_documents, other_tokens
            sides.append(Side(self.levels[level], listed, *sizes))
        return sides


def terms_of(fit: Fitted, documents: Documents, role: str) -> list[Term]:
    """Those of "content" or "interactions" whose levels are read from columns of the documents."""
    wanted = ["level"] if role == "content" else ["level", "topic"]
    terms = []
    for name, (axes, weights) in topics.term_weights(fit, role).items():
        if list(axes) != wanted:
            continue
        levels = list(axes["level"])
        codes = _codes(fit, documents, name, levels)
        if codes is None:
            continue
        if len(levels) == 1:
            levels = [f"low {levels[0]}", f"high {levels[0]}"]
            weights = np.concatenate([-weights, weights])
        terms.append(Term(fit, documents, name, levels, weights, codes))
    return terms


def interaction_terms(fit: Fitted, data: Any) -> list[Term]:
    topics.required_terms(fit, "interactions")
    terms = terms_of(fit, to_score(fit, data).with_words(), "interactions")
    if not terms:
        raise InputError("No term of this model's interactions has levels that documents hold.")
    return terms


def interaction_words(
    fit: Fitted, n_words: int = 10, total: bool = False, among: int | None = None, data: Any = None
) -> pd.DataFrame:
    """The largest weights of each level within each topic.

    The columns are `term`, `level`, `topic`, `rank`, `word` and `weight`. The weight is the
    level's deviation from the topic or, with `total`, the topic's own weight plus that deviation.
    A large weight does not show that the level uses the word more. For that, give `among`.

    Args:
        among: Rank only this many of each topic's own words, by FREX, and keep those that the
            level uses at 1.5 times the rate of the other levels in the documents that the topic
            leads. The table gains `rate` and `other_rate`, in 10,000 tokens, and the documents and
            tokens of both groups. A deviation is then from the mean of the levels. The report
            uses 80.
        data: The documents for `among`. None means the training corpus.
    """
    check_whole("n_words", n_words, 1)
    if among is None:
        base = topics.components(fit) if total else 0.0
        terms = topics.required_terms(fit, "interactions")
        shifted = {name: (axes, weights + base) for name, (axes, weights) in terms.items()}
        return topics.term_table(fit, shifted, n_words)

    check_whole("among", among, 1)
    rows = []
    for term in interaction_terms(fit, data):
        by_topic = term.by_topic(n_words, range(len(term.levels)), among, total=total)
        for of_level in zip(*by_topic, strict=True):
            for topic, (level, words, *sizes) in enumerate(of_level):
                for rank, word in enumerate(words, 1):
                    rows.append((term.name, level, topic, rank, *word, *sizes))
    columns = ["term", "level", "topic", "rank", *Word._fields, *Side._fields[2:]]
    return with_names(fit, pd.DataFrame(rows, columns=columns))


def _codes(fit: Fitted, documents: Documents, name: str, levels: list[str]) -> np.ndarray | None:
    """Each document's level, or -1. A model's own site may be named for a column, not a term."""
    designs = [each.design for each in fit.schema_.columns.values() if isinstance(each, Covariates)]
    for design in designs:
        for position, term in enumerate(design.terms):
            is_named = term.name == name or Design([term]).columns == [name]
            if is_named and levels[0] in term.names:
                frame = documents.corpus.metadata.iloc[documents.rows]
                columns, values = design.encode(frame)[position]
                return _nearest_levels(columns, values, term.names, levels)
    return None


def _nearest_levels(
    columns: np.ndarray, values: np.ndarray, names: list[str], levels: list[str]
) -> np.ndarray:
    """From a term's sparse design, whose columns have `names`. A walk may keep only some times."""
    if len(levels) == 1:
        return np.select([values[:, 0] < 0, values[:, 0] > 0], [0, 1], -1)
    heaviest = columns[np.arange(len(columns)), values.argmax(axis=1)]
    places = pd.Index(names).get_indexer(levels)
    known = np.flatnonzero(places >= 0)
    nearest = np.interp(heaviest, places[known], known).round().astype(int)
    return np.where(values.max(axis=1) > 0, nearest, -1)
