"""Predictions of labels, in their own values."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pyro_scholar.analysis.fitted import (
    FEW_DRAWS,
    Documents,
    Fitted,
    count,
    encode,
    read_corpus,
    scorers,
    stack,
    to_score,
)
from pyro_scholar.analysis.labels.predictive import Predictive
from pyro_scholar.analysis.likelihood import elbo
from pyro_scholar.core.arguments import check_level
from pyro_scholar.data.account import list_rows
from pyro_scholar.data.metadata.columns import find_column, has_column
from pyro_scholar.data.metadata.outcomes import Outcome
from pyro_scholar.errors import InputError, Option, listing, warn

INTERVAL = 0.9
MOST_COUNTS = 200  # columns of predict_proba
NEGLIGIBLE = 1e-6  # the probability that a document may have beyond the last column


def predict(fit: Fitted, data: Any = None, label: str | None = None) -> pd.Series | pd.DataFrame:
    """Predict a label: its likeliest level, its mean, or 0 and 1 for each level of a multilabel.

    `label` may be left out if the model has only one. It may also name a categorical covariate:
    each value is then tried, and the one that explains the words best is chosen. The data's own
    column of that name is never read.

    Predictions average over fixed draws from the document's posterior: eight, or 64 under the exact
    recipe, where the global latents are drawn too.
    """
    outcome = find_outcome(fit, label)
    if outcome.name not in fit.schema_.outcomes:
        return _choose(_try_each_level(fit, data, outcome), outcome)
    if outcome.levels:
        return _choose(predict_proba(fit, data, outcome.name), outcome)
    documents = _prepare(fit, data, outcome)
    return documents.frame(summarise(fit, documents, outcome), [outcome.name])[outcome.name]


def predict_proba(fit: Fitted, data: Any = None, label: str | None = None) -> pd.DataFrame:
    """The probability of each level, with a row for each document and a column for each level.

    For a count that stays below 200, the columns run from 0 to the last that any of these documents
    could have. A covariate is refused: the model takes every token for independent evidence of it,
    so its probabilities would be far too sure.
    """
    outcome = find_outcome(fit, label)
    if outcome.kind == "count":
        return _count_probabilities(fit, _prepare(fit, data, outcome), outcome)
    if not outcome.levels:
        raise InputError(f"The label {outcome.name!r} is a number. Use predict_interval.")
    if outcome.name not in fit.schema_.outcomes:
        raise InputError(
            f"{outcome.name!r} is a covariate, so the model takes every token for independent "
            "evidence of it, and its probabilities would be far too sure. `predict` gives the "
            "likeliest value. For probabilities, fit it as a label, with ",
            Option("labels", outcome.name),
            ".",
        )
    documents = _prepare(fit, data, outcome)
    return documents.frame(probabilities(fit, documents, outcome), outcome.levels)


def predict_interval(
    fit: Fitted, data: Any = None, label: str | None = None, level: float = INTERVAL
) -> pd.DataFrame:
    """For a number: its predictive `mean`, and the `lower` and `upper` ends of an interval.

    A distribution with no finite mean gives its median, with a warning.
    """
    outcome = find_outcome(fit, label)
    if outcome.levels:
        raise InputError(f"The label {outcome.name!r} has levels. Use predict_proba.")
    level = check_level(level)
    documents = _prepare(fit, data, outcome)
    return documents.frame(summarise(fit, documents, outcome, level), ["mean", "lower", "upper"])


def prediction_columns(fit: Fitted, documents: Documents) -> pd.DataFrame:
    """Every label's prediction, with its probabilities or its interval, indexed from 0."""
    tables = [pd.DataFrame(index=pd.RangeIndex(len(documents.corpus)))]
    for name, outcome in fit.schema_.outcomes.items():
        if outcome.levels:
            table = documents.frame(probabilities(fit, documents, outcome), outcome.levels)
            chosen: Any = _choose(table, outcome)
            if outcome.kind == "set":
                join, names = (outcome.separator or ";").join, table.columns.astype(str)
                chosen = [join(names[row]) for row in chosen.eq(1).to_numpy(bool, na_value=False)]
            table = table.add_prefix(f"p_{name}_")
            table.insert(0, f"predicted_{name}", pd.Series(chosen).convert_dtypes().array)
        else:
            columns = [f"predicted_{name}", f"lower_{name}", f"upper_{name}"]
            table = documents.frame(summarise(fit, documents, outcome, INTERVAL), columns)
        tables.append(table.reset_index(drop=True))
    return pd.concat(tables, axis=1)


def probabilities(fit: Fitted, documents: Documents, outcome: Outcome) -> np.ndarray:
    parts = (
        Predictive(r, outcome).probabilities() for r in scorers(fit, documents.data, on_device=True)
    )
    result = stack(parts, documents.data, len(outcome.levels)).astype(float)
    return result if outcome.kind == "set" else result / result.sum(axis=1, keepdims=True)


def summarise(
    fit: Fitted, documents: Documents, outcome: Outcome, level: float | None = None
) -> np.ndarray:
    """The mean in the label's units and, given a level, the ends of that central interval."""
    tails = () if level is None else ((1 - level) / 2, (1 + level) / 2)
    mixtures = (
        Predictive(scorer, outcome) for scorer in scorers(fit, documents.data, on_device=True)
    )
    parts = [mixture.summary(tails).numpy(force=True) for mixture in mixtures]
    result = outcome.to_units(np.concatenate([np.empty((0, 1 + len(tails))), *parts]))
    if (lacking := documents.lack_given(outcome)).any():
        rows = documents.corpus.row_names[documents.rows[lacking]]
        warn(
            f"{len(rows):,} of {len(lacking):,} documents lack {listing(outcome.given)}, so "
            f"{outcome.name!r} is not predicted for them: {list_rows(rows)}. Fill that in."
        )
        result[lacking] = np.nan
    return result


def find_outcome(fit: Fitted, label: str | None) -> Outcome:
    """A label of the model, or a categorical covariate in a label's terms."""
    labels = fit.schema_.outcomes
    if label is None and len(labels) == 1:
        return next(iter(labels.values()))
    known = {n: Outcome(n, "level", v) for n, v in fit.schema_.categories.items()} | labels
    names = pd.DataFrame(columns=list(known))
    if label is not None and has_column(names, label):
        return known[str(find_column(names, label).name)]
    if not known:
        raise InputError("The model has no label to predict. Fit it with ", Option("labels"), ".")
    problem = "Say what to predict with label=" if label is None else f"There is no label {label!r}"
    raise InputError(f"{problem}. The choices are {listing(known)}.")


def _prepare(fit: Fitted, data: Any, outcome: Outcome) -> Documents:
    documents = to_score(fit, data)
    for name in outcome.given:
        find_column(documents.corpus.metadata, name)
    documents.warn_of_gaps()
    return documents


def _count_probabilities(fit: Fitted, documents: Documents, outcome: Outcome) -> pd.DataFrame:
    parts = (
        Predictive(scorer, outcome).count_probabilities(MOST_COUNTS)
        for scorer in scorers(fit, documents.data, on_device=True)
    )
    probs = stack(parts, documents.data, MOST_COUNTS).astype(float)
    probs[documents.lack_given(outcome)] = np.nan
    is_reached = (1 - probs.cumsum(axis=1) > NEGLIGIBLE).any(axis=0)
    if is_reached[-1]:
        raise InputError(
            f"The label {outcome.name!r} is a number that can be over {MOST_COUNTS}, so it has too "
            "many values for a table. Use predict_interval."
        )
    size = int(is_reached.sum()) + 1
    return documents.frame(probs[:, :size], range(size))


def _choose(table: pd.DataFrame, outcome: Outcome) -> pd.Series | pd.DataFrame:
    scored = table.notna().all(axis=1).to_numpy()
    if outcome.kind == "set":
        chosen = (table > 0.5).astype(int)
        return chosen if scored.all() else chosen.astype("Int64").where(table.notna())
    values = pd.Series(outcome.levels).iloc[table.fillna(0).to_numpy().argmax(axis=1)]
    return values.set_axis(table.index).rename(outcome.name).where(scored)


def _try_each_level(fit: Fitted, data: Any, outcome: Outcome) -> pd.DataFrame:
    """The paper's other route: the ELBO under each value. It only ranks them."""
    corpus = read_corpus(fit, data)
    counts, bounds = count(fit, corpus), []
    for value in outcome.levels:
        supposed = replace(corpus, metadata=corpus.metadata.assign(**{outcome.name: value}))
        documents = encode(fit.schema_, supposed, counts)
        bounds.append(elbo(fit, documents.data, FEW_DRAWS))
    documents.warn_of_gaps()
    return documents.frame(np.column_stack(bounds), outcome.levels)
