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

from pyro_scholar.analysis.effects.groupings import lies_within
from pyro_scholar.analysis.effects.regression import Regression
from pyro_scholar.analysis.effects.study import Study, numbers_of
from pyro_scholar.analysis.effects.supervision import guard_codes
from pyro_scholar.data.alignment import by_id, in_order
from pyro_scholar.data.metadata.cells import name_rows
from pyro_scholar.data.metadata.columns import find_column
from pyro_scholar.data.metadata.levels import Levels
from pyro_scholar.errors import InputError, Option, listing, must_be

FOLDS = 10
PENALTIES = (0.01, 0.1, 1.0)  # scikit-learn's C, for standardised features
FEWEST, RARE = 20, 10  # coded documents: in all, and of one category
UNEVEN = 1e-3  # the p-value below which a sample is not taken to be random


class Corrected(NamedTuple):
    """`outcomes` is documents x categories, and `chances` each one's of being coded."""

    categories: list[Any]
    outcomes: np.ndarray
    is_coded: np.ndarray
    chances: np.ndarray


def correct(study: Study, regression: Regression, coded: Any, probability: Any) -> Corrected:
    series = _codes(study, coded)
    levels = Levels.fit(series)
    codes = levels.codes(series)
    is_coded = codes >= 0
    truth = (codes[:, None] == np.arange(len(levels.names))).astype(float)
    _check_codes(study, series, levels.names, truth.sum(axis=0))
    guard_codes(study, series, truth)
    chances = _chances(study, probability, is_coded)
    sample_regression(regression, is_coded, chances)  # its refusal says more than the next one
    features = _features(study)
    _check_sampling(regression, features, is_coded / chances - 1, probability is not None)
    predicted = _cross_fit(features, codes, truth, regression.clusters)
    outcomes = predicted + (is_coded / chances)[:, None] * (truth - predicted)
    return Corrected(levels.values, outcomes, is_coded, chances)


def sample_regression(
    regression: Regression, is_coded: np.ndarray, chances: np.ndarray
) -> Regression:
    """That of the coded rows alone, on whose degrees of freedom the errors rest."""
    design = regression.design[is_coded]
    if len(design) > design.shape[1]:
        clusters = np.unique(regression.clusters[is_coded], return_inverse=True)[1]
        sample = Regression(design, (regression.weights / chances)[is_coded], clusters)
        if not len(sample.redundant()):
            return sample
    raise InputError(
        f"The {len(design):,} coded documents do not reach every level and term of the formula, "
        "so their errors cannot correct it. Code more, or use a simpler formula."
    )


def _codes(study: Study, coded: Any) -> pd.Series:
    if isinstance(coded, str):
        return find_column(study.frame, coded)
    if not isinstance(coded, pd.Series):
        raise must_be("coded", "a column's name, or a Series of codes by id", coded)
    corpus = study.corpus
    coded = (in_order if len(coded) == len(corpus) else by_id)(corpus, coded, "coded")
    return coded.set_axis(corpus.ids).iloc[study.rows].rename(coded.name or "code")


def _check_codes(study: Study, series: pd.Series, names: list[str], sizes: Any) -> None:
    if len(names) < 2 or sizes.sum() < FEWEST or 2 * len(names) > sizes.sum():
        raise InputError(
            f"Column {series.name!r} has {len(names):,} categories in {sizes.sum():,.0f} rows. "
            f"It needs two or more, in {FEWEST} rows or more, with most of them repeated. "
            "Leave it blank for documents that were not coded."
        )
    if rare := [name for name, size in zip(names, sizes, strict=True) if size < RARE]:
        study.note(
            f"Fewer than {RARE} documents are coded {listing(rare, 5)}, so those intervals are "
            "rough. Code more, or merge categories."
        )


def _chances(study: Study, probability: Any, known: np.ndarray) -> np.ndarray:
    if probability is None:
        return np.full(len(known), known.mean())
    series, values = numbers_of(study.corpus, probability, "probability")
    series, values = series.iloc[study.rows], values[study.rows]
    # An uncoded document's is never divided by, but at 0 nothing could correct its prediction.
    if (wrong := (values <= 0) | (values > 1) | (known & np.isnan(values))).any():
        problem = f" must be above 0 and at most 1, and is not in {name_rows(series, wrong)}."
        raise InputError(Option("probability"), problem)
    return np.nan_to_num(values, nan=1.0)


def _check_sampling(
    regression: Regression, features: np.ndarray, excess: np.ndarray, is_given: bool
) -> None:
    """If p is right, R / p has a mean of 1 along every column of the design and every topic."""
    weighted = (regression.weights * excess)[:, None]
    # Were the documents drawn one by one, few clusters would hide even a gross unevenness.
    for columns in (regression.design, features):
        scores = columns * weighted
        if _are_whole_clusters(regression.clusters, excess):
            scores = pd.DataFrame(scores).groupby(regression.clusters).sum().to_numpy()
        # The score test, by the regression of a constant on the scores.
        fitted = scores @ np.linalg.lstsq(scores, np.ones(len(scores)))[0]
        if stats.chi2.sf(fitted.sum(), scores.shape[1]) < UNEVEN:
            expected = "these probabilities" if is_given else "one chance for all"
            raise InputError(
                "Some kinds of document were coded more often than others, beyond what "
                f"{expected} would give, so the estimates would be biased. Give each document's "
                "own chance of being coded in ",
                Option("probability"),
                ", or code a random sample.",
            )


def _are_whole_clusters(clusters: np.ndarray, excess: np.ndarray) -> bool:
    """Whether clusters were coded whole or not at all."""
    return lies_within(clusters, (excess > -1).astype(int))


def _features(study: Study) -> np.ndarray:
    theta = study.of_own_topics("theta").shares
    tokens = np.nan_to_num(study.of_own_topics("tokens").shares)
    features = np.hstack([np.log(theta + 1e-4), np.sqrt(tokens)])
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
