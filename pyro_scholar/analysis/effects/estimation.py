"""The one regression behind a result of `effects`: its documents, design and outcomes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from pyro_scholar.analysis.effects.clusters import Clusters, find_clusters
from pyro_scholar.analysis.effects.coded import correct, sample_regression
from pyro_scholar.analysis.effects.intervals import Intervals, Widest
from pyro_scholar.analysis.effects.regression import Regression
from pyro_scholar.analysis.effects.regressors import Regressors, check_terms
from pyro_scholar.analysis.effects.smoothness import widen_splines
from pyro_scholar.analysis.effects.study import Study
from pyro_scholar.analysis.effects.supervision import guard_labels
from pyro_scholar.analysis.effects.wording_variance import WordingVariance, wording_columns
from pyro_scholar.analysis.fitted import shown_topics
from pyro_scholar.analysis.topics.words import components
from pyro_scholar.data.metadata.formula import Formula
from pyro_scholar.errors import InputError, Option


@dataclass
class Estimation:
    """`outcomes` is documents x `topics`, which are numbers or else coded categories.

    Attributes:
        worded: The columns whose errors allow for wording that passes for a topic.
        n_coded: How many of the documents were coded, if the outcomes are categories.
    """

    study: Study
    regressors: Regressors
    topics: list[Any]
    outcomes: np.ndarray
    intervals: Widest
    worded: set[str]
    n_coded: int | None = None


def regress_shares(study: Study, formula: Formula, level: float) -> Estimation:
    check_terms(formula)
    study = study.begin().complete(formula).with_shares()
    regressors = Regressors(formula, study.frame, study.weights)
    study = guard_labels(study, regressors.by_column())
    if len(study) < len(regressors.matrix):
        regressors = Regressors(formula, study.frame, study.weights)
    shares = study.shares
    clusterings = find_clusters(study, regressors.tested)
    _regress(regressors, clusterings[0])  # a formula that is refused costs no cross-validation
    regressors = widen_splines(regressors, shares, clusterings[0].codes)
    worded = wording_columns(study, regressors.tested)

    each_way = []
    for clusters in clusterings:
        regression = _regress(regressors, clusters)
        intervals = Intervals(regression, shares, study, clusters, level)
        intervals.heaviness = regression.heaviness(intervals.residuals, intervals.correlation)
        if worded:
            intervals.wording = WordingVariance(
                regression, study.counts, intervals.residuals, _word_weights(study)
            )
        each_way.append(intervals)
    topics = list(shown_topics(study.fit))
    return Estimation(study, regressors, topics, shares, Widest(each_way), worded)


def regress_codes(
    study: Study, formula: Formula, level: float, coded: Any, probability: Any
) -> Estimation:
    check_terms(formula)
    study = study.begin(needs_words=False).complete(formula)
    regressors = Regressors(formula, study.frame, study.weights)
    clusterings = find_clusters(study, regressors.tested)
    regressions = [_regress(regressors, clusters) for clusters in clusterings]
    corrected = correct(study, regressions[0], coded, probability)

    each_way = []
    for regression, clusters in zip(regressions, clusterings, strict=True):
        intervals = Intervals(regression, corrected.outcomes, study, clusters, level)
        intervals.sample = sample_regression(regression, corrected.is_coded, corrected.chances)
        each_way.append(intervals)
    return Estimation(
        study,
        regressors,
        corrected.categories,
        corrected.outcomes,
        Widest(each_way),
        worded=set(),
        n_coded=int(corrected.is_coded.sum()),
    )


def _word_weights(study: Study) -> np.ndarray:
    """K x V: what each word says for each topic, on the study's scale."""
    if study.scale != "tokens":
        return components(study.fit)
    mixture = study.fit.state_.profiles.mixture
    return mixture / mixture.sum(axis=0).clip(min=1e-30)


def _regress(regressors: Regressors, clusters: Clusters) -> Regression:
    regression = Regression(regressors.matrix, regressors.weights, clusters.codes)
    if len(redundant := regression.redundant()):
        raise InputError(
            f"The term {regressors.terms[redundant[0] - 1].name} is collinear with the terms "
            "before it: they determine it, or some of their levels never occur together. "
            "Drop a term or merge levels. A column of speakers or sources belongs in ",
            Option("cluster"),
            ".",
        )
    return regression
