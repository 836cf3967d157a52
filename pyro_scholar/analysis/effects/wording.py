"""The words that separate two levels of a column, with intervals that allow for bursts."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, stats
from scipy.special import betainc, betaincinv, logit, ndtr, ndtri
from sklearn.linear_model import LogisticRegression

from pyro_scholar.analysis.effects.clusters import describe_errors, find_clusters
from pyro_scholar.analysis.effects.regression import Regression
from pyro_scholar.analysis.effects.study import Study
from pyro_scholar.analysis.effects.supervision import guard_labels
from pyro_scholar.analysis.fitted import Fitted, shown_topics
from pyro_scholar.analysis.topics.shares import merge
from pyro_scholar.analysis.topics.words import topic_numbers
from pyro_scholar.core.arguments import check_level, check_whole
from pyro_scholar.data.metadata.columns import find_column
from pyro_scholar.data.metadata.levels import Levels
from pyro_scholar.errors import InputError, listing

MIN_DOCUMENTS = 5  # that a word must occur in, to be tested


def wording(
    fit: Fitted,
    column: str,
    a: Any,
    b: Any,
    data: Any = None,
    topic: int | str | None = None,
    cluster: str | bool | None = None,
    n_words: int | None = 15,
    level: float = 0.95,
) -> pd.DataFrame:
    """The words that level `a` of a column uses at another rate than level `b`.

    The columns are `word`, `count_a`, `count_b`, `estimate` (the natural log of a's rate per token
    over b's), `std_error`, `lower`, `upper`, `p_value` and `p_adjusted` (Benjamini-Hochberg, across
    all words in five documents or more). Rows run from the strongest evidence for `a` to the
    strongest for `b`. The counts are the documents' own, so the model need not have `content=`.

    Args:
        data: The documents. None means the training corpus.
        topic: A topic's number or name. Only documents in which it has the largest share are
            compared, and they are weighted so that both levels have the same mix of topics.
        cluster: As in `effects`. The table's `attrs["errors"]` says which was used.
        n_words: How many words to give for each side, or None for all.
        level: The coverage of the intervals.
    """
    level = check_level(level)
    if n_words is not None:
        check_whole("n_words", n_words, 1, bools=True)
    study = Study.of(fit, data, cluster, weights=False)
    return TwoLevels(study, column, a, b).compare(topic, n_words, level)


class TwoLevels:
    """The documents of two levels, read once for any number of comparisons."""

    def __init__(self, study: Study, column: str, a: Any, b: Any) -> None:
        study = replace(study, weights=np.ones(len(study))).begin()
        study = study.without(study.counts.getnnz(axis=1) == 0, "have no known word")
        self.name, sides = _sides(study.frame, column, a, b)
        self.levels = a, b
        self.study = study.take(sides >= 0)
        self.rows_of_a = study.rows[sides == 0]
        # The units are those of the whole comparison, within any topic too.
        self.clusters = find_clusters(self.study, {self.name: sides[sides >= 0]})[0]

    @cached_property
    def scored(self) -> Study:
        """The documents that may be compared within a topic, with the model's own topics."""
        is_a = np.isin(self.study.rows, self.rows_of_a)
        study = guard_labels(self.study, {self.name: is_a[:, None].astype(float)})
        return study.of_own_topics(study.scale).with_shares()

    def compare(self, topic: Any, n_words: int | None, level: float = 0.95) -> pd.DataFrame:
        study, fit = self.study, self.study.fit
        a, b = self.levels
        if topic is not None:
            number = topic_numbers(fit, [topic], merged=True)[0]
            study = self.scored.take(self._leads(number))
        is_a = np.isin(study.rows, self.rows_of_a)
        where = "" if topic is None else f" whose largest topic is {topic!r}"
        if min(is_a.sum(), (~is_a).sum()) < 2:
            raise InputError(
                f"Each level needs two documents or more{where}, but {a!r} has {is_a.sum():,} and "
                f"{b!r} has {(~is_a).sum():,}."
            )
        codes = self.clusters.codes[np.isin(self.study.rows, study.rows)]
        clusters = np.unique(codes, return_inverse=True)[1]
        if min(len(np.unique(clusters[side])) for side in (is_a, ~is_a)) < 2:
            raise InputError(
                f"The documents{where} of {a!r} or of {b!r} all lie in one cluster of "
                f"{self.clusters.column or 'copies'!r}, so that level's wording cannot be told "
                "from the cluster's."
            )
        lengths = study.counts.sum(axis=1).A1.astype(float)
        balance = np.ones(len(study)) if topic is None else _balance(study.shares, is_a, lengths)
        tested = np.flatnonzero(study.counts.getnnz(axis=0) >= MIN_DOCUMENTS)
        if not len(tested):
            raise InputError(f"No word occurs in {MIN_DOCUMENTS} of the documents{where}.")
        table = _compare(study.counts[:, tested], lengths, is_a, balance, clusters, level)
        table.insert(0, "word", np.array(fit.schema_.vocabulary, object)[tested])
        table = table.sort_values("score", ascending=False, kind="stable")
        score = table.pop("score")
        sides_shown = table[score > 0].iloc[:n_words], table[score <= 0].iloc[::-1][:n_words][::-1]
        table = pd.concat(sides_shown, ignore_index=True)
        table.attrs |= {"cluster": self.clusters.column, "errors": describe_errors([self.clusters])}
        table.attrs["n_documents"] = [int(side.sum()) for side in (is_a, ~is_a)]
        table.attrs["n_tokens"] = [int(lengths[side].sum()) for side in (is_a, ~is_a)]
        return table

    def _leads(self, topic: int) -> np.ndarray:
        """Whether a topic has each document's largest share. One that is not shown is as it was."""
        shown = list(shown_topics(self.study.fit))
        if topic not in shown:
            return self.scored.shares.argmax(axis=1) == topic
        return merge(self.study.fit, self.scored.shares).argmax(axis=1) == shown.index(topic)


def _sides(frame: pd.DataFrame, column: str, a: Any, b: Any) -> tuple[str, np.ndarray]:
    """The column's name, and for each row 0 if it is `a`, 1 if it is `b`, and otherwise -1."""
    series = find_column(frame, column)
    levels = Levels.fit(series)
    codes, wanted = levels.codes(series), levels.codes(pd.Series([a, b], dtype=object, name=column))
    for value, code in zip((a, b), wanted, strict=True):
        if code < 0:
            raise InputError(
                f"Column {column!r} has no level {value!r} in these documents. Its levels are "
                f"{listing(levels.names, 20)}."
            )
    if wanted[0] == wanted[1]:
        raise InputError(f"A contrast needs two different levels, not {a!r} and {b!r}.")
    return str(series.name), np.select([codes == wanted[0], codes == wanted[1]], [0, 1], -1)


def _balance(shares: np.ndarray, is_a: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Overlap weights: each document's probability of the other level, given its shares.

    Without them, a level that dwells more on a topic would seem to prefer all of its words.
    """
    features = (shares - shares.mean(axis=0)) / (shares.std(axis=0).max() + 1e-9)
    model = LogisticRegression(max_iter=1000).fit(features, is_a, lengths / lengths.mean())
    weights = np.abs(is_a - model.predict_proba(features)[:, 1]).clip(min=1e-9)
    for side in (is_a, ~is_a):  # so that a level's weighted counts say how much it has to go on
        weights[side] *= (lengths @ (side * weights)) / (lengths @ (side * weights**2))
    return weights


def _compare(
    counts: sparse.csr_matrix,
    lengths: np.ndarray,
    is_a: np.ndarray,
    balance: np.ndarray,
    clusters: np.ndarray,
    level: float,
) -> pd.DataFrame:
    """Count each word in independent bursts, and ask what share of the bursts are a's.

    A burst's size is the word's clustered variance over its Poisson variance. The share gets a
    Jeffreys interval, which unlike a normal one holds for rare words and for counts of zero.
    """
    design = np.column_stack([is_a, ~is_a]).astype(float)
    weighted = design * balance[:, None]
    totals, tokens = (counts.T @ weighted).T, lengths @ weighted
    poisson = (counts.T @ weighted**2).T
    frequencies, rates = sparse.diags(1 / lengths) @ counts, totals / tokens[:, None]

    def dispersion(regression: Regression, contrast: np.ndarray) -> np.ndarray:
        variance = regression.sparse_variance(contrast, frequencies, design, rates)
        return variance / ((contrast / tokens) ** 2 @ poisson)

    regression = Regression(design, balance * lengths, clusters, precisions=True)
    difference = np.array([1.0, -1.0])
    # The difference's variance comes mostly from the smaller level, which may have seen no burst
    # by chance. So it is not allowed below that of both levels' counts together. That one is by
    # document where the levels share clusters, whose habits then cancel in the difference.
    shared = len(np.intersect1d(clusters[is_a], clusters[~is_a])) > (clusters.max() + 1) / 2
    each = np.arange(len(is_a))
    pooled = Regression(design, balance * lengths, each, precisions=True) if shared else regression
    ratio = np.maximum(dispersion(regression, difference), dispersion(pooled, difference * tokens))
    burst = ratio.clip(min=1) * poisson.sum(axis=0) / totals.sum(axis=0)
    first, second = totals / burst + 0.5
    degrees = regression.degrees_of_freedom(difference[None], 0.0)[0]
    # The burst's size is itself estimated, so normal scores are read as Student's.
    tail = ndtr(-min(stats.t.isf((1 - level) / 2, degrees), 15))
    even, offset = tokens / tokens.sum(), np.log(tokens[0] / tokens[1])
    below, above = betainc(first, second, even[0]), betainc(second, first, even[1])
    estimate, error = np.log(first / second) - offset, np.sqrt(1 / first + 1 / second)
    score = np.where(below < above, -ndtri(below), ndtri(above))
    score = np.where(np.isfinite(score), score, np.sign(score) * (40 + np.abs(estimate) / error))
    p_values = 2 * stats.t.sf(np.abs(score), degrees)
    return pd.DataFrame(
        {
            "count_a": counts[is_a].sum(axis=0).A1,
            "count_b": counts[~is_a].sum(axis=0).A1,
            "estimate": estimate,
            "std_error": error,
            "lower": logit(betaincinv(first, second, tail)) - offset,
            "upper": -logit(betaincinv(second, first, tail)) - offset,
            "p_value": p_values,
            "p_adjusted": stats.false_discovery_control(p_values),
            "score": score,
        }
    )
