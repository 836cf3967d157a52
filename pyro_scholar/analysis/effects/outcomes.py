"""Topics as predictors of an outcome, net of covariates."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from pyro_scholar.analysis.effects.clusters import find_clusters
from pyro_scholar.analysis.effects.halves import half_shares
from pyro_scholar.analysis.effects.intervals import Intervals, Widest, tabulate
from pyro_scholar.analysis.effects.regression import Regression
from pyro_scholar.analysis.effects.regressors import Regressors, check_terms, describe
from pyro_scholar.analysis.effects.study import Study
from pyro_scholar.analysis.effects.supervision import guard_labels
from pyro_scholar.analysis.fitted import Fitted, shown_topics, with_names
from pyro_scholar.analysis.topics.shares import scale_words
from pyro_scholar.core.arguments import check_level
from pyro_scholar.data.metadata.columns import has_column
from pyro_scholar.data.metadata.factors import Category
from pyro_scholar.data.metadata.formula import Formula, parse
from pyro_scholar.errors import InputError, must_be

STEP = 0.1
# Errors that more documents do not remove, as standard deviations, from simulated corpora. A
# topic's pure end is only estimated, and a share from very few words is stopped at 0 and 1.
OF_SLOPE, OF_CORRECTION = 0.03, 0.1


def outcome_effects(
    fit: Fitted,
    outcome: str,
    covariates: Formula | None = None,
    data: Any = None,
    cluster: str | bool | None = None,
    weights: Any = None,
    level: float = 0.95,
    scale: str | None = None,
) -> pd.DataFrame:
    """Regress an outcome on the topics' shares, with the columns of `effects(...).table`.

    An estimate is the difference in the outcome between documents with the same covariates, of
    which one has 10 points more of the topic, and less of the others in proportion to their mean
    shares.

    A share is read from a few words, and its noise would draw the estimates towards zero. So the
    shares that one half of the vocabulary gives are instruments for those that the other gives. On
    the scales "theta" and "main", which the model has shrunk already, it is a plain regression.

    Args:
        outcome: A column of numbers, "log(column)", or a column of two levels, for which the
            estimate is a difference in the probability of the second.
        covariates: A formula, as in `effects`, such as "s(year) + journal".
        data, cluster, weights, level, scale: As in `effects`.
    """
    level = check_level(level)
    study = Study.of(fit, data, cluster, weights, scale).begin()
    formula = _as_formula(outcome, study.frame)
    study = study.complete(formula)
    if covariates is not None:
        check_terms(covariates)
        study = study.complete(covariates)
    study = guard_labels(study, _read(formula, study).by_column()).with_shares()
    if study.scale == "tokens":
        study = study.without(study.counts.getnnz(axis=1) < 2, "have too few words to be halved")
    response = _read(formula, study)
    name, y = _outcome(response)
    held = np.ones((len(y), 1))
    if covariates is not None:
        regressors = _read(covariates, study)
        if both := regressors.sources.keys() & response.sources.keys():
            raise InputError(f"{both.pop()!r} is the outcome, so it cannot be a covariate too.")
        held = regressors.matrix

    spread = y.std()
    pseudo, allowance = _slopes(study, y / spread, held)

    # The estimates are the means of these, and so have the errors of means.
    constant = np.ones((len(y), 1))
    each_way = []
    for clusters in find_clusters(study, response.tested):
        regression = Regression(constant, study.weights, clusters.codes)
        each_way.append(Intervals(regression, pseudo, study, clusters, level))
        each_way[-1].allowance = allowance
    intervals = Widest(each_way)
    term = f"{name}: per {100 * STEP:g} points"
    columns = intervals.columns(constant[:1], [term], [False])
    columns = {n: values * (1 if n == "p_value" else spread) for n, values in columns.items()}
    table = with_names(fit, tabulate(list(shown_topics(fit)), [term], columns))
    table.attrs |= {
        "scale": scale_words(fit, study.scale)[0],
        "outcome": name,
        "cluster": intervals.clusters.column,
        "errors": str(intervals),
        "notes": study.notes,
    }
    return table


def _slopes(study: Study, y: np.ndarray, held: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Documents x topics of pseudo-values, and the variance that each slope has beyond theirs."""
    means = np.average(study.shares, axis=0, weights=study.weights)
    # The shares sum to 1, so one is left out. The contrasts do not depend on which.
    is_free = np.arange(len(means)) != means.argmax()
    moves = STEP * (np.eye(len(means)) - means) / (1 - means[:, None])
    contrasts = np.hstack([np.zeros((len(means), held.shape[1])), moves[:, is_free]])
    _check_rank(study, np.hstack([held, study.shares[:, is_free]]))

    def estimate(readings: Iterable[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        free = [(first[:, is_free], second[:, is_free]) for first, second in readings]
        return _pseudo_values(y, held, free, study.weights) @ contrasts.T

    pseudo = estimate([(study.shares, study.shares)])
    allowance = np.zeros(len(means))
    if study.scale == "tokens":
        plain = np.average(pseudo, axis=0, weights=study.weights)
        pseudo = estimate(half_shares(study))
        corrected = np.average(pseudo, axis=0, weights=study.weights)
        allowance = (OF_SLOPE * corrected) ** 2 + (OF_CORRECTION * (corrected - plain)) ** 2
    return pseudo, allowance


def _pseudo_values(
    y: np.ndarray,
    held: np.ndarray,
    readings: list[tuple[np.ndarray, np.ndarray]],
    weights: np.ndarray,
) -> np.ndarray:
    """Documents x coefficients: the coefficients, plus each document's influence on them.

    Each of a pair of readings is in turn the instrument for the other. The influence is that of the
    whole estimate, so it carries the noise of the correction too.
    """

    def designs() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for first, second in readings:
            is_read = ~np.isnan(first[:, :1] + second[:, :1])
            left, right = (is_read * np.hstack([held, np.nan_to_num(s)]) for s in (first, second))
            yield left, right
            yield right, left

    weights = weights[:, None] / weights.sum()
    products = sum((weights * instrument).T @ design for instrument, design in designs())
    inverse = np.linalg.pinv(products)
    coefficients = inverse @ sum((weights * instrument).T @ y for instrument, _ in designs())
    scores = sum(
        instrument * (y - design @ coefficients)[:, None] for instrument, design in designs()
    )
    # Residuals are smaller than errors by the coefficients that were fitted.
    inflation = np.sqrt((len(y) - 1) / (len(y) - len(coefficients)))
    return coefficients + inflation * scores @ inverse.T


def _check_rank(study: Study, design: np.ndarray) -> None:
    alone = np.arange(len(design))
    is_short = len(design) < design.shape[1] + 2
    if is_short or len(Regression(design, study.weights, alone).redundant()):
        raise InputError(
            f"In these {len(design):,} documents, some covariate or topic is determined by the "
            "others. Drop a term, or set unused topics aside with merge_topics."
        )


def _as_formula(outcome: Any, frame: pd.DataFrame) -> Formula:
    if not isinstance(outcome, str):
        raise must_be("outcome", "a column's name", outcome)
    formula = [outcome] if has_column(frame, outcome) else outcome
    if [[not v.function for v in term.variables] for term in parse(formula)] != [[True]]:
        raise must_be("outcome", "one column, or arithmetic on it such as log(x)", outcome)
    return formula


def _read(formula: Formula, study: Study) -> Regressors:
    return Regressors(formula, study.frame, study.weights)


def _outcome(response: Regressors) -> tuple[str, np.ndarray]:
    (source,) = response.sources.values()
    if not isinstance(source, Category):
        return source.label, source.filled(response.cells)
    if len(source.names) > 2:
        raise InputError(
            f"The outcome {source.column!r} has {len(source.names):,} levels. Give a number, or a "
            "column of two levels."
        )
    return f"P({source.column} = {describe(source, 1)})", response.cells[source.key].astype(float)
