"""The one regression behind a result of `effects`: its documents, design and outcomes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from pyro_scholar.analysis.effects.coded import correct
from pyro_scholar.analysis.effects.comparison import Comparison
from pyro_scholar.analysis.effects.intervals import Intervals
from pyro_scholar.analysis.effects.regression import Regression
from pyro_scholar.analysis.effects.regressors import Regressors, check_terms
from pyro_scholar.analysis.effects.smoothness import widen_splines
from pyro_scholar.analysis.effects.supervision import guard_labels
from pyro_scholar.analysis.effects.wording_variance import WordingVariance, wording_columns
from pyro_scholar.analysis.fitted import Fitted, shown_topics
from pyro_scholar.analysis.topics.words import components, profiles
from pyro_scholar.data.metadata.formula import Formula
from pyro_scholar.errors import InputError, Option


@dataclass
class Study:
    """`outcomes` is documents x `topics`, which are numbers or else coded categories."""

    comparison: Comparison
    regressors: Regressors
    topics: list[Any]
    outcomes: np.ndarray
    intervals: Intervals
    worded: set[str]


def study(
    fit: Fitted,
    formula: Formula,
    comparison: Comparison,
    level: float,
    scale: str,
    coded: Any,
    probability: Any,
) -> Study:
    check_terms(formula)
    comparison = comparison.complete(formula)
    regressors = Regressors(formula, comparison.frame, comparison.weights)
    if coded is None:
        seen = guard_labels(fit, comparison, regressors.by_column())
        comparison = comparison.without(seen, "repeat documents that the label supervised")
        comparison, outcomes = comparison.with_shares(fit, scale)
        if len(comparison) < len(regressors.matrix):
            regressors = Regressors(formula, comparison.frame, comparison.weights)
    clusters = comparison.clusters(regressors.cells.values())
    regression = _regress(regressors, clusters)
    for doubt in regressors.doubts:
        comparison.note(doubt)
    cells = {name: regressors.cells[s.key] for name, s in regressors.sources.items()}
    comparison.note_groupings(cells, clusters)
    if coded is not None:
        categories, outcomes, sample = correct(fit, comparison, regression, coded, probability)
        intervals = Intervals(regression, outcomes, comparison, level)
        intervals.sample = sample
        return Study(comparison, regressors, categories, outcomes, intervals, set())
    if scale != "theta":  # on that scale a spline has the first release's six columns
        wider = widen_splines(regressors, outcomes, clusters)
        if wider is not regressors:
            regressors, regression = wider, _regress(wider, clusters)
    intervals = Intervals(regression, outcomes, comparison, level)
    if scale != "theta":
        intervals.heaviness = regression.heaviness(intervals.residuals, intervals.correlation)
    if worded := wording_columns(fit, comparison, cells):
        readers = components(fit)
        if scale == "tokens":  # a token is shared out by its chance under each topic
            readers = (mixture := profiles(fit).mixture) / mixture.sum(axis=0).clip(min=1e-30)
        intervals.wording = WordingVariance(
            regression, comparison.counts, intervals.residuals, readers
        )
    return Study(comparison, regressors, list(shown_topics(fit)), outcomes, intervals, worded)


def _regress(regressors: Regressors, clusters: np.ndarray) -> Regression:
    regression = Regression(regressors.matrix, regressors.weights, clusters)
    if len(redundant := regression.redundant()):
        raise InputError(
            f"The term {regressors.terms[redundant[0] - 1].name} is collinear with the terms "
            "before it: they determine it, or some of their levels never occur together. "
            "Drop a term or merge levels. A column of speakers or sources belongs in ",
            Option("cluster"),
            ".",
        )
    return regression
