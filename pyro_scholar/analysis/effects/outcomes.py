"""Topics as predictors of an outcome, net of covariates."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from pyro_scholar.analysis.effects.comparison import Comparison
from pyro_scholar.analysis.effects.intervals import Intervals, tabulate
from pyro_scholar.analysis.effects.regression import Regression
from pyro_scholar.analysis.effects.regressors import Regressors, check_terms, describe
from pyro_scholar.analysis.effects.supervision import guard_labels
from pyro_scholar.analysis.fitted import Fitted, shown_topics, with_names
from pyro_scholar.analysis.topics.shares import choose_scale, scale_words
from pyro_scholar.core.arguments import check_level
from pyro_scholar.data.metadata.columns import has_column
from pyro_scholar.data.metadata.factors import Category, Log
from pyro_scholar.data.metadata.formula import Formula, parse
from pyro_scholar.errors import InputError, must_be

STEP = 0.1


def outcome_effects(
    fit: Fitted,
    outcome: str,
    covariates: Formula | None = None,
    data: Any = None,
    cluster: str | None = None,
    weights: Any = None,
    level: float = 0.95,
    scale: str | None = None,
) -> pd.DataFrame:
    """Regress an outcome on the topics' shares, with the columns of `effects(...).table`.

    An estimate is the difference in the outcome between documents with the same covariates, of
    which one has 10 points more of the topic, and less of the others in proportion to their mean
    shares. Shares are measured with noise, which draws the estimates towards zero.

    Args:
        outcome: A column of numbers, "log(column)", or a column of two levels, for which the
            estimate is a difference in the probability of the second.
        covariates: A formula, as in `effects`, such as "s(year) + journal".
        data, cluster, weights, level, scale: As in `effects`.
    """
    level, scale = check_level(level), choose_scale(fit, scale)
    comparison = Comparison.of(fit, data, cluster, weights)
    if not isinstance(outcome, str):
        raise must_be("outcome", "a column's name", outcome)
    formula = [outcome] if has_column(comparison.frame, outcome) else outcome
    if [[v.function in ("", "log") for v in term.variables] for term in parse(formula)] != [[True]]:
        raise must_be("outcome", "one column, or its log()", outcome)
    comparison = comparison.complete(formula)
    if covariates is not None:
        check_terms(covariates)
        comparison = comparison.complete(covariates)
    seen = guard_labels(fit, comparison, _read(formula, comparison).by_column())
    comparison = comparison.without(seen, "repeat documents that the label supervised")
    comparison, shares = comparison.with_shares(fit, scale)
    name, y = _outcome(response := _read(formula, comparison))
    held, cells = np.ones((len(y), 1)), response.cells
    if covariates is not None:
        regressors = _read(covariates, comparison)
        if both := regressors.sources.keys() & response.sources.keys():
            raise InputError(f"{both.pop()!r} is the outcome, so it cannot be a covariate too.")
        held, cells = regressors.matrix, cells | regressors.cells
    means = np.average(shares, axis=0, weights=comparison.weights)
    # The shares sum to 1, so one is left out. The contrasts do not depend on which.
    free = np.arange(len(means)) != means.argmax()
    design = np.hstack([held, (shares - means)[:, free]])
    clusters = comparison.clusters(cells.values())
    comparison.note_groupings({name: y}, clusters)
    if len(y) < design.shape[1] + 2 or len(
        (regression := Regression(design, comparison.weights, clusters)).redundant()
    ):
        raise InputError(
            f"In these {len(y):,} documents, some covariate or topic is determined by the others. "
            "Drop a term, or set unused topics aside with merge_topics."
        )
    moves = STEP * (np.eye(len(means)) - means) / (1 - means[:, None])
    contrasts = np.hstack([np.zeros((len(means), held.shape[1])), moves[:, free]])
    term, spread = f"{name}: per {100 * STEP:g} points", y.std()
    intervals = Intervals(regression, y[:, None] / spread, comparison, level)
    columns = intervals.columns(contrasts, [term] * len(means), [False] * len(means))
    columns = {n: values.T * (1 if n == "p_value" else spread) for n, values in columns.items()}
    table = with_names(fit, tabulate(list(shown_topics(fit)), [term], columns))
    table.attrs |= {"scale": scale_words(fit, scale)[0], "outcome": name, "notes": comparison.notes}
    return table


def _read(formula: Formula, comparison: Comparison) -> Regressors:
    regressors = Regressors(formula, comparison.frame, comparison.weights)
    for doubt in regressors.doubts:
        comparison.note(doubt)
    return regressors


def _outcome(response: Regressors) -> tuple[str, np.ndarray]:
    (source,) = response.sources.values()
    values = response.cells[source.key].astype(float)
    if not isinstance(source, Category):
        return source.names[0], np.log(values) if isinstance(source, Log) else values
    if len(source.names) > 2:
        raise InputError(
            f"The outcome {source.column!r} has {len(source.names):,} levels. Give a number, or a "
            "column of two levels."
        )
    return f"P({source.column} = {describe(source, 1)})", values
