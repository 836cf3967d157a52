"""Reading topics: their documents, their names, their correlations and what they predict."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from pyro_scholar.analysis.fitted import (
    Documents,
    Fitted,
    default_names,
    prepare,
    readings,
    with_names,
)
from pyro_scholar.analysis.intervention import drivers, halfway_predictions
from pyro_scholar.analysis.predictions import find_outcome, probabilities, summarise
from pyro_scholar.analysis.scoring import topic_shares
from pyro_scholar.analysis.topics import check_count, top_indices, topic_numbers
from pyro_scholar.data.columns import UNSEEN, Levels, find_column
from pyro_scholar.data.corpus import Corpus
from pyro_scholar.data.outcomes import Outcome
from pyro_scholar.errors import InputError, listing, warn


def top_documents(
    fit: Fitted,
    topic: Any = None,
    n_documents: int = 5,
    *,
    data: Any = None,
    where: Any = None,
    typical: bool = False,
) -> pd.DataFrame:
    """The documents to read for each topic: `topic`, `rank`, `id`, `share` and the original `text`.

    Token lists are joined by spaces, and a corpus of counts has no text. Documents with no known
    word are never chosen.

    Args:
        topic: A topic's number or name, or a list of them. None means all.
        data: The documents. None means the training corpus.
        where: {column: a value or a list of values}, or one True or False for each document.
        typical: False gives the documents with the largest share. True gives, of those whose
            largest topic this is, the ones whose shares are nearest to that group's average.
    """
    topics = topic_numbers(fit, topic)
    check_count("n_documents", n_documents)
    documents = prepare(fit, data).with_words()
    corpus, rows, scored = documents.corpus, documents.rows, documents.data
    if where is not None:
        kept = np.flatnonzero(_mask(corpus, where)[rows])
        if not len(kept):
            raise InputError("No document that the model can score meets the conditions of where=.")
        rows, scored = rows[kept], scored.take(kept)
    shares = topic_shares(fit, scored)
    chosen = (typical_rows if typical else top_rows)(shares, n_documents)
    records = [
        (k, rank, corpus.ids[rows[i]], float(shares[i, k]), text_of(corpus, rows[i]))
        for k in topics
        for rank, i in enumerate(chosen[k], 1)
    ]
    return with_names(fit, pd.DataFrame(records, columns=["topic", "rank", "id", "share", "text"]))


def topic_correlations(fit: Fitted, data: Any = None) -> pd.DataFrame:
    """Topics x topics: which occur together more, or less, than the average pair does.

    Shares sum to 1, so even independent topics have a correlation of about -1 / (K - 1). These
    are correlations of shares with that part taken out: the covariance of a Dirichlet with the
    same means and total variance. Unrelated topics then score about 0.
    """
    n_topics = fit.schema_.n_topics
    if n_topics < 3:
        raise InputError("With two topics, each share is 1 minus the other. Fit three or more.")
    shares = topic_shares(fit, prepare(fit, data).with_words().data)
    if not np.ptp(shares, axis=0).max() > 1e-6:
        raise InputError("Correlations need several documents with different words.")
    names = pd.Index(fit.topic_names_)
    return pd.DataFrame(correlations(shares), names.rename("topic"), names)


def topic_labels(fit: Fitted, data: Any = None, label: str | None = None) -> pd.DataFrame:
    """What the model predicts for each topic's documents: `topic`, `label`, `level`, `estimate`.

    The estimate is the level's probability or, for a number, its mean. It is the average
    prediction for the 1/K of the documents in which the topic has the largest shares. It describes
    the model, and is no test. With a loaded model and no data, it is the prediction for a document
    that is half this topic and half an even mix of all. `label=None` gives every label.
    """
    outcomes = list(fit.schema_.outcomes.values())
    outcomes = outcomes if outcomes and label is None else [_label(fit, label)]
    if data is None and fit.corpus_ is None:
        warn(
            "A saved model holds no documents, so each estimate is for a made-up one that is half "
            "the topic and half an even mix of all. Pass data= to average over real documents."
        )
        estimates = [halfway_predictions(fit, outcome) for outcome in outcomes]
    else:
        documents = prepare(fit, data).with_words()
        shares = topic_shares(fit, documents.data)
        richest = top_rows(shares, max(1, len(shares) // shares.shape[1]))
        predictions = (_predictions(fit, documents, outcome) for outcome in outcomes)
        estimates = [np.array([p[rows].mean(axis=0) for rows in richest]) for p in predictions]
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


def explain(
    fit: Fitted, data: Any = None, label: str | None = None, n_topics: int = 3
) -> pd.DataFrame:
    """The topics that moved each document's prediction most, in either direction.

    The columns are `id`, `level`, `prediction`, `rank`, `topic`, `share` and `effect`. `level` is
    the predicted level, and `prediction` its probability. A number has its mean and no `level`,
    and a multilabel has rows for every level.

    `effect` is how much lower the prediction would be if the topic did not stand out: if its share
    were the geometric mean of the document's other shares. A topic may matter by its absence, and
    the effects do not add up to anything. `n_topics` is how many to give for each prediction.
    """
    outcome = _label(fit, label)
    check_count("n_topics", n_topics)
    halfway_predictions(fit, outcome)  # refuses a label that does not read the shares
    documents = prepare(fit, data).with_words()
    if len(left_out := np.flatnonzero(documents.status != "ok")):
        warn(
            f"{len(left_out):,} of {len(documents.corpus):,} documents have no known word or lack "
            f"a covariate, and are left out: {listing(documents.corpus.ids[left_out], 5)}."
        )
    predictions = _predictions(fit, documents, outcome)
    levels = predictions.argmax(axis=1)[:, None]
    if outcome.kind == "set":
        levels = np.broadcast_to(np.arange(predictions.shape[1]), predictions.shape)
    parts = [drivers(r, outcome, levels, n_topics) for r in readings(fit, documents.data)]
    topic, share, effect = (np.concatenate(part) for part in zip(*parts, strict=True))
    rows, places, ranks = np.indices(topic.shape).reshape(3, -1)
    table = pd.DataFrame({"id": documents.corpus.ids.to_flat_index()[documents.rows[rows]]})
    if outcome.levels:
        table["level"] = pd.Series(outcome.levels).array[levels[rows, places]]
    table["prediction"] = predictions[rows, levels[rows, places]]
    columns = {"topic": topic, "share": share.astype(float), "effect": effect.astype(float)}
    table = table.assign(rank=ranks + 1, **{name: c.ravel() for name, c in columns.items()})
    return with_names(fit, table)


def name_topics(fit: Fitted, names: Mapping[Any, str | None] | Sequence[str | None]) -> None:
    """Name topics, as in {0: "war", 3: "trade"}, or with a list of one name for each.

    A key is a topic's number or its present name, and the name None restores the default. Names
    become the columns of `transform`, appear in tables, figures and the report, and are saved.
    """
    defaults, result = default_names(fit.schema_.n_topics), list(fit.topic_names_)
    if isinstance(names, Mapping | pd.Series):
        changes = [(topic_numbers(fit, [topic])[0], name) for topic, name in names.items()]
    elif isinstance(names, list | tuple | np.ndarray | pd.Index) and len(names) == len(result):
        changes = list(enumerate(names))
    else:
        raise InputError(
            f'Give a dict such as {{0: "war"}} or a list of {len(result)} names, not {names!r:.60}.'
        )
    if len(dict(changes)) < len(changes):
        raise InputError("A topic is named twice: by its number and by its present name.")
    for topic, name in changes:
        if name is not None and not (isinstance(name, str) and name.strip()):
            raise InputError(f"A name must be text that is not blank, not {name!r:.60}.")
        result[topic] = defaults[topic] if name is None else " ".join(name.split())
    reserved = {_fold(column) for column in _other_columns(fit)}
    owners = {name: topic for topic, name in enumerate(defaults)}
    for topic, name in enumerate(result):
        if _fold(name) in reserved:
            raise InputError(f"{name!r} is another column of `documents()`. Choose another name.")
        if (owner := owners.setdefault(_fold(name), topic)) != topic:
            raise InputError(f"The name {name!r} would stand for both topic {owner} and {topic}.")
    fit.topic_names_ = result


def top_rows(shares: np.ndarray, n: int) -> list[np.ndarray]:
    # Copies, or each view would keep a whole corpus's order alive.
    return [top_indices(column, n).copy() for column in shares.T]


def typical_rows(shares: np.ndarray, n: int) -> list[np.ndarray]:
    """For each topic, the rows that it leads, nearest to their average in Hellinger distance."""
    leaders, chosen = shares.argmax(axis=1), []
    for topic in range(shares.shape[1]):
        rows = np.flatnonzero(leaders == topic)
        nearness = np.sqrt(shares[rows]) @ np.sqrt(shares[rows].sum(axis=0))
        chosen.append(rows[top_indices(nearness, n)])
    return chosen


def correlations(shares: np.ndarray) -> np.ndarray:
    # Not of logs: those are ruled by the tiniest shares, of which a document says least.
    covariance, means = np.cov(shares, rowvar=False), shares.mean(axis=0, dtype=float)
    # A Dirichlet has the covariances -c m_i m_j, and its variances sum to c (1 - sum of m^2).
    covariance += np.outer(means, means) * covariance.trace() / (1 - means @ means)
    spread = np.sqrt(covariance.diagonal()).clip(min=1e-100)
    return (covariance / np.outer(spread, spread)).clip(-1, 1)


def text_of(corpus: Corpus, row: int) -> str | None:
    if corpus.texts is not None:
        return corpus.texts[row]
    return None if corpus.tokens is None else " ".join(corpus.tokens[row])


def _mask(corpus: Corpus, where: Any) -> np.ndarray:
    if isinstance(where, Mapping):
        frame, mask = corpus.metadata.set_axis(corpus.ids), np.ones(len(corpus), bool)
        for column, values in where.items():
            mask &= _matches(find_column(frame, column), values)
        return mask
    if np.shape(where) != (len(corpus),) or pd.api.types.infer_dtype(where) != "boolean":
        raise InputError(
            'where= must be a dict such as {"party": "Whig"}, or one True or False for each of the '
            f"{len(corpus):,} documents, not {where!r:.60}."
        )
    index = where.index if isinstance(where, pd.Series) else corpus.ids
    in_order = index.equals(corpus.ids) or index.equals(pd.RangeIndex(len(corpus)))
    if not in_order and set(index) == set(corpus.ids):
        raise InputError("The mask has the ids in another order. Pass mask.loc[corpus.ids].")
    return pd.array(where, "boolean").to_numpy(bool, na_value=False)


def _matches(series: pd.Series, values: Any) -> np.ndarray:
    levels = Levels.fit(series)
    listed = list(values) if pd.api.types.is_list_like(values) else [values]
    wanted = pd.Series(listed, dtype=object)
    codes = levels.codes(wanted.rename(series.name))
    absent = codes == UNSEEN
    # A range of years may well have gaps, but a value that was typed is likely a slip.
    if absent.any() and (absent.all() or not isinstance(values, range)):
        raise InputError(
            f"Column {series.name!r} has no level {listing(wanted[absent], 5)} in these documents. "
            f"Its levels are {listing(levels.names, 20)}."
        )
    return np.isin(levels.codes(series), codes)


def _label(fit: Fitted, label: str | None) -> Outcome:
    if not fit.schema_.outcomes:
        raise InputError("The model has no label. Fit it with labels=.")
    outcome = find_outcome(fit, label)
    if outcome.name not in fit.schema_.outcomes:
        raise InputError(
            f"{outcome.name!r} is a covariate, which the topics do not predict. Use effects, or "
            f"choose from the labels {listing(fit.schema_.outcomes)}."
        )
    return outcome


def _predictions(fit: Fitted, documents: Documents, outcome: Outcome) -> np.ndarray:
    return (probabilities if outcome.levels else summarise)(fit, documents, outcome)


def _other_columns(fit: Fitted) -> Iterator[str]:
    yield from ("id", "status")
    for name, outcome in fit.schema_.outcomes.items():
        yield from (f"{prefix}_{name}" for prefix in ("predicted", "lower", "upper"))
        yield from (f"p_{name}_{level}" for level in outcome.levels)


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
