"""What the topics have to do with a label's predictions."""

from __future__ import annotations

from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from pyro_scholar.analysis.fitted import (
    Documents,
    Fitted,
    scorers,
    to_score,
    unmerged,
    with_names,
)
from pyro_scholar.analysis.intervention import check_reads_theta, columns_read, drivers
from pyro_scholar.analysis.labels.predictions import find_outcome, probabilities, summarise
from pyro_scholar.analysis.topics.documents import top_rows
from pyro_scholar.analysis.topics.shares import read_shares
from pyro_scholar.core.arguments import check_whole
from pyro_scholar.data.batch import sample_rows
from pyro_scholar.data.metadata.gaps import Gaps
from pyro_scholar.data.metadata.outcomes import Outcome
from pyro_scholar.data.text.blocks import document_lengths
from pyro_scholar.errors import InputError, Option, listing

MAX_DOCUMENTS = 10_000  # since each is run through the model several times


def topic_labels(fit: Fitted, data: Any = None, label: str | None = None) -> pd.DataFrame:
    """What the model predicts for each topic's documents: `topic`, `label`, `level`, `estimate`.

    The estimate is the level's probability or, for a number, its mean. It is the average
    prediction for the 1/K of the documents in which the topic has the largest shares. Where the
    label also depends on covariates, every topic's documents are given the same ones, drawn from
    the whole corpus. It describes the model, and `outcome_effects` is the test.

    Args:
        data: The documents, of which at most 10,000 are read. None means the training corpus, for
            which a saved model keeps the estimates.
        label: None gives every label.
    """
    outcomes = list(fit.schema_.outcomes.values())
    outcomes = outcomes if outcomes and label is None else [_label(fit, label)]
    if data is None and fit.corpus_ is None and fit.state_.topic_labels:
        estimates = [np.array(fit.state_.topic_labels[outcome.name]) for outcome in outcomes]
    else:
        estimates = label_estimates(fit, data, outcomes)
    records = [
        (topic, outcome.name, level, float(value))
        for outcome, estimate in zip(outcomes, estimates, strict=True)
        for (topic, level), value in zip(
            product(range(len(estimate)), outcome.levels or [None]), estimate.flat, strict=True
        )
    ]
    # As objects, or beside a label without levels the level 1 would become 1.0.
    table = pd.DataFrame(records, columns=["topic", "label", "level", "estimate"], dtype=object)
    return with_names(fit, table.astype({"topic": int, "label": str, "estimate": float}))


def label_estimates(fit: Fitted, data: Any, outcomes: list[Outcome]) -> list[np.ndarray]:
    """For each label, topics x levels: the numbers of `topic_labels`."""
    documents = to_score(fit, data).with_words()
    drawn = sample_rows(len(documents.rows), MAX_DOCUMENTS)
    documents = replace(documents, rows=documents.rows[drawn], data=documents.data.take(drawn))
    shares = read_shares(unmerged(fit), documents.data, fit.state_.scale)
    size = max(1, len(shares) // shares.shape[1])
    richest = top_rows(shares, document_lengths(documents.data.matrix), size)
    return [_averages(fit, documents, outcome, richest) for outcome in outcomes]


def explain(
    fit: Fitted, data: Any = None, label: str | None = None, n_topics: int = 3
) -> pd.DataFrame:
    """The topics that moved each document's prediction most, in either direction.

    The columns are `id`, `level`, `prediction`, `rank`, `topic`, `share` and `effect`. `level` is
    the predicted level, and `prediction` its probability. A number has its mean and no `level`,
    and a multilabel has rows for every level.

    `effect` is how much lower the prediction would be if the topic did not stand out: if its theta
    were the geometric mean of the document's others. A topic may matter by its absence, and
    the effects do not add up to anything. `n_topics` is how many to give for each prediction.

    It runs the model once for each topic, so give it few documents. It is no test of the label.
    """
    outcome = _label(fit, label)
    check_whole("n_topics", n_topics, 1)
    check_reads_theta(fit, outcome)
    documents = to_score(fit, data).with_words()
    predictions = _predictions(fit, documents, outcome)
    levels = predictions.argmax(axis=1)[:, None]
    if outcome.kind == "set":
        levels = np.broadcast_to(np.arange(predictions.shape[1]), predictions.shape)
    parts = [drivers(r, outcome, levels, n_topics) for r in scorers(fit, documents.data)]
    topic, effect = (np.concatenate(part) for part in zip(*parts, strict=True))
    shares = read_shares(unmerged(fit), documents.data, fit.state_.scale)
    share = np.take_along_axis(shares[:, None], topic, -1)
    rows, places, ranks = np.indices(topic.shape).reshape(3, -1)
    table = pd.DataFrame({"id": documents.corpus.ids.to_flat_index()[documents.rows[rows]]})
    if outcome.levels:
        table["level"] = pd.Series(outcome.levels).array[levels[rows, places]]
    table["prediction"] = predictions[rows, levels[rows, places]]
    columns = {"topic": topic, "share": share.astype(float), "effect": effect.astype(float)}
    table = table.assign(rank=ranks + 1, **{name: c.ravel() for name, c in columns.items()})
    table.attrs["notes"] = documents.notes
    return with_names(fit, table)


def _label(fit: Fitted, label: str | None) -> Outcome:
    if not fit.schema_.outcomes:
        raise InputError("The model has no label. Fit it with ", Option("labels"), ".")
    outcome = find_outcome(fit, label)
    if outcome.name not in fit.schema_.outcomes:
        raise InputError(
            f"{outcome.name!r} is a covariate, which the topics do not predict. Use effects, or "
            f"choose from the labels {listing(fit.schema_.outcomes)}."
        )
    return outcome


def _averages(
    fit: Fitted, documents: Documents, outcome: Outcome, groups: list[np.ndarray]
) -> np.ndarray:
    """Groups x levels: the mean prediction in each, with the label's covariates alike in all."""
    data, rows = documents.data, np.concatenate(groups)
    drawn = np.random.default_rng(0).permutation(len(data))[: len(groups[0])]
    own, alike = data.take(rows), data.take(np.tile(drawn, len(groups))).columns
    keys = columns_read(fit, outcome.key).keys()
    changes = {key: alike[key] for key in (keys and keys | alike.keys() & {Gaps.key})}
    own = replace(own, columns={**own.columns, **changes})
    predictions = _predictions(
        fit, replace(documents, rows=documents.rows[rows], data=own), outcome
    )
    return predictions.reshape(len(groups), len(drawn), -1).mean(axis=1)


def _predictions(fit: Fitted, documents: Documents, outcome: Outcome) -> np.ndarray:
    return (probabilities if outcome.levels else summarise)(fit, documents, outcome)
