"""Effects on categories that were coded for a random sample (Egami, Hinck, Stewart and Wei 2023).

Each document's outcome is g + R (y - g) / p. Here y is 1 for its coded category and 0 for the rest,
R says whether it was coded, p is the probability of that, and g is the topics' prediction of y from
other documents' codes. Whatever g is, that has the mean y, so poor topics cost only precision.
"""

from __future__ import annotations

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from pyro_scholar.analysis.effects.comparison import Comparison, numbers_of
from pyro_scholar.analysis.effects.regression import Regression
from pyro_scholar.analysis.effects.supervision import guard_labels
from pyro_scholar.analysis.fitted import Fitted, unmerged
from pyro_scholar.data.alignment import by_id, in_order
from pyro_scholar.data.metadata.cells import name_rows
from pyro_scholar.data.metadata.columns import find_column
from pyro_scholar.data.metadata.levels import Levels
from pyro_scholar.errors import InputError, Option, listing, must_be

FOLDS = 10
PENALTIES = (0.01, 0.1, 1.0)  # scikit-learn's C, for standardised features
FEWEST, RARE = 20, 10  # coded documents: in all, and of one category


class Coded(NamedTuple):
    """`outcomes` is documents x categories, and `sample` the regression of the coded rows."""

    categories: list[Any]
    outcomes: np.ndarray
    sample: Regression


def correct(
    fit: Fitted, comparison: Comparison, regression: Regression, coded: Any, probability: Any
) -> Coded:
    levels = Levels.fit(series := _codes(comparison, coded))
    known = (codes := levels.codes(series)) >= 0
    truth = (codes[:, None] == np.arange(len(levels.names))).astype(float)
    _check_codes(comparison, series, levels.names, truth.sum(axis=0))
    guard_labels(fit, comparison, {str(series.name): truth})
    chance = _chances(comparison, probability, known)
    clusters = np.unique(regression.clusters[known], return_inverse=True)[1]
    design, weights = regression.design[known], (regression.weights / chance)[known]
    if known.sum() <= design.shape[1] or len(
        (sample := Regression(design, weights, clusters)).redundant()
    ):
        raise InputError(
            f"The {known.sum():,} coded documents do not reach every level and term of the "
            "formula, so their errors cannot correct it. Code more, or use a simpler formula."
        )
    _check_sampling(comparison, regression, known / chance - 1)
    predicted = _cross_fit(_features(fit, comparison), codes, truth, regression.clusters)
    outcomes = predicted + (known / chance)[:, None] * (truth - predicted)
    return Coded(levels.values, outcomes, sample)


def _codes(comparison: Comparison, coded: Any) -> pd.Series:
    if isinstance(coded, str):
        return find_column(comparison.frame, coded)
    if not isinstance(coded, pd.Series):
        raise must_be("coded", "a column's name, or a Series of codes by id", coded)
    corpus = comparison.corpus
    coded = (in_order if len(coded) == len(corpus) else by_id)(corpus, coded, "coded")
    return coded.set_axis(corpus.ids).iloc[comparison.rows].rename(coded.name or "code")


def _check_codes(comparison: Comparison, series: pd.Series, names: list[str], sizes: Any) -> None:
    if len(names) < 2 or sizes.sum() < FEWEST or 2 * len(names) > sizes.sum():
        raise InputError(
            f"Column {series.name!r} has {len(names):,} categories in {sizes.sum():,.0f} rows. "
            f"It needs two or more, in {FEWEST} rows or more, with most of them repeated. "
            "Leave it blank for documents that were not coded."
        )
    if rare := [name for name, size in zip(names, sizes, strict=True) if size < RARE]:
        comparison.note(
            f"Fewer than {RARE} documents are coded {listing(rare, 5)}, so those intervals are "
            "rough. Code more, or merge categories."
        )


def _chances(comparison: Comparison, probability: Any, known: np.ndarray) -> np.ndarray:
    if probability is None:
        return np.full(len(known), known.mean())
    series, values = numbers_of(comparison.corpus, probability, "probability")
    series, values = series.iloc[comparison.rows], values[comparison.rows]
    # An uncoded document's is never divided by, but at 0 nothing could correct its prediction.
    if (wrong := (values <= 0) | (values > 1) | (known & np.isnan(values))).any():
        problem = f" must be above 0 and at most 1, and is not in {name_rows(series, wrong)}."
        raise InputError(Option("probability"), problem)
    return np.nan_to_num(values, nan=1.0)


def _check_sampling(comparison: Comparison, regression: Regression, excess: np.ndarray) -> None:
    """R / p has a mean of 1 along every column of the design, if p is right."""
    scores = regression.design * (regression.weights * excess)[:, None]
    scores = np.column_stack([np.bincount(regression.clusters, each) for each in scores.T])
    # The score test, by the regression of a constant on the clusters' scores.
    statistic = (scores @ np.linalg.lstsq(scores, np.ones(len(scores)))[0]).sum()
    if stats.chi2.sf(statistic, scores.shape[1]) < 1e-4:
        comparison.note(
            "Which documents are coded does not agree with their probabilities of being coded, so "
            "the estimates may be biased. Give each document's own in ",
            Option("probability"),
            ".",
        )


def _features(fit: Fitted, comparison: Comparison) -> np.ndarray:
    plain, scales = unmerged(fit), ["theta"] + ["tokens"] * (fit.state_.profiles is not None)
    theta, *tokens = (np.nan_to_num(comparison.shares(plain, scale)) for scale in scales)
    features = np.hstack([np.log(theta + 1e-4), *map(np.sqrt, tokens)])
    return (features - features.mean(axis=0)) / (features.std(axis=0) + 1e-6)


def _cross_fit(
    features: np.ndarray, codes: np.ndarray, truth: np.ndarray, clusters: np.ndarray
) -> np.ndarray:
    """No document is predicted from its own code, nor from that of another in its cluster."""
    folds = np.random.default_rng(0).permutation(clusters.max() + 1)[clusters] % FOLDS
    known, tried = codes >= 0, np.zeros((len(PENALTIES), *truth.shape))
    for fold in np.unique(folds):
        out, taught = folds == fold, known & (folds != fold)
        if len(seen := np.unique(codes[taught])) < 2:
            continue
        model = LogisticRegression(warm_start=True)
        for predicted, penalty in zip(tried, PENALTIES, strict=True):
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                model.set_params(C=penalty).fit(features[taught], codes[taught])
            predicted[np.ix_(out, seen)] = model.predict_proba(features[out])
    return tried[np.square(tried[:, known] - truth[known]).sum(axis=(1, 2)).argmin()]
