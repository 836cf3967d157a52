"""Which of several fits predicts new documents best. See docs/checking.md."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pyro_scholar.analysis.fitted import Documents, Fitted, to_score
from pyro_scholar.analysis.labels.metrics import check_columns
from pyro_scholar.analysis.labels.predictions import find_outcome
from pyro_scholar.analysis.labels.scores import label_scores
from pyro_scholar.analysis.likelihood import word_log_scores
from pyro_scholar.analysis.seen import is_seen
from pyro_scholar.core.arguments import check_whole
from pyro_scholar.data.metadata.columns import has_column
from pyro_scholar.data.metadata.outcomes import Outcome
from pyro_scholar.data.repeats import DISTINCTIVE, number_copies
from pyro_scholar.data.split import level_codes
from pyro_scholar.data.text.blocks import document_lengths
from pyro_scholar.errors import InputError, Option, listing, must_be, warn

WORDS = "words"
DRAWS = 500  # for each document, as in `log_likelihood`
# Of the documents. So many may repeat a training text by accident, and are left out.
MOST_SEEN = 0.1
FEW_UNITS = 20  # below which two standard errors are well short of a 95% interval


def log_scores(fit: Fitted, data: Any, target: str = WORDS, *, draws: int = DRAWS) -> pd.Series:
    """Each held-out document's log predictive probability in nats, by id. Higher is better.

    The document's own latents are integrated out. Training documents are refused. A document with
    no known word or without the label has NaN, and so has a stray copy of a training document.

    Any likelihood of the words is put on one scale: a multinomial coefficient is taken out, and an
    embedding is hidden. A censored value gets the probability of all that lies above it.

    Args:
        target: "words", for the tokens given the metadata, or a label's column, for its value
            given the text. A continuous family gives a whole-number rating the mass that rounds
            to it, and any other value a density.
        draws: For the words, the importance samples of each document.
    """
    documents, n_copies = _held_out(fit, data, "The fit")
    outcome = _find_target(fit, target)
    values, _ = _score(fit, documents, outcome, draws)
    table = documents.frame(values[:, None], [target])
    table.attrs["notes"] += _describe_copies(n_copies)
    return table[target]


def compare(
    fits: Mapping[Any, Fitted],
    data: Any,
    target: str = WORDS,
    *,
    cluster: str | bool | None = None,
    draws: int = DRAWS,
) -> pd.DataFrame:
    """Rank fits by how well they predict documents that none was trained on.

    Up to a tenth of the documents may be copies of training documents, and those are left out.
    Survey weights have no part. Where a calibrated family of levels meets a family of numbers, it
    is scored without its temperature, so that the families alone are compared.

    Scores that are not comparable are refused: the words under different vocabularies, a
    probability beside a density, a censored family beside one that takes the bounds for values, and
    `beta` beside another family if a share is 0 or 1.

    Args:
        fits: {name: fitted model}.
        target, draws: As in `Scholar.log_scores`.
        cluster: A column of the units that were sampled, such as speakers, or False. The default
            is the fits' own `cluster`.

    Returns:
        A row for each fit, by name and best first. `score` is the sum of its `log_scores`,
        `difference` is how far that falls below the best, and `se` is the standard error of that
        difference. `attrs["notes"]` says what was scored, and on which documents.
    """
    _check_fits(fits)
    outcomes = {name: _find_target(fit, target) for name, fit in fits.items()}
    if target == WORDS:
        _check_vocabularies(fits)
    documents, n_copies = {}, {}
    for name, fit in fits.items():
        documents[name], n_copies[name] = _held_out(fit, data, f"The fit {name!r}")
    if target == WORDS:
        _check_lengths(documents)
    first = next(iter(documents.values()))
    cluster = _choose_cluster(fits, cluster)
    units = _units(first, cluster)
    outcomes, notes = _calibrate_alike(outcomes)

    columns, meanings = [], {}
    for name, fit in fits.items():
        values, meanings[name] = _score(fit, documents[name], outcomes[name], draws)
        columns.append(documents[name].to_all_rows(values))
    meaning = _common_meaning(meanings, target)
    scores = np.column_stack(columns)
    is_scored = ~np.isnan(scores).any(axis=1)
    units = np.unique(units[is_scored], return_inverse=True)[1]
    table = _rank(scores[is_scored], units)
    table.index = pd.Index(list(fits), name="name", tupleize_cols=False)

    what = "the words" if target == WORDS else repr(target)
    counted = f"{is_scored.sum():,} of the {len(is_scored):,} documents"
    scored = f"Scored {what} in {counted}, each by the log of {meaning}."
    notes = [
        scored,
        *_describe_copies(max(n_copies.values())),
        _describe_errors(units, cluster),
        *notes,
    ]
    table = table.sort_values("score", ascending=False, kind="stable")
    table.attrs = {"target": target, "n_documents": int(is_scored.sum()), "notes": notes}
    return table


def _score(
    fit: Fitted, documents: Documents, outcome: Outcome | None, draws: int
) -> tuple[np.ndarray, str]:
    """The documents' scores, and what they are logs of."""
    check_whole("draws", draws, 2)
    if outcome is None:
        return word_log_scores(fit, documents.data, draws), "a probability"
    check_columns(fit, documents.corpus.metadata)
    return label_scores(fit, documents, outcome)


def _rank(scores: np.ndarray, units: np.ndarray) -> pd.DataFrame:
    """From documents x fits, and each document's independent unit as a number from 0."""
    n_units = len(np.unique(units))
    if n_units < 2:
        raise InputError(
            "A standard error takes at least two independent documents or clusters that every "
            f"fit can score, and there are {n_units}. Pass more documents."
        )
    totals = scores.sum(axis=0)
    gaps = scores[:, [totals.argmax()]] - scores
    by_unit = pd.DataFrame(gaps - gaps.mean(axis=0)).groupby(units).sum(skipna=False).to_numpy()
    variances = np.square(by_unit).sum(axis=0) * n_units / (n_units - 1)
    return pd.DataFrame({"score": totals, "difference": gaps.sum(axis=0), "se": np.sqrt(variances)})


def _held_out(fit: Fitted, data: Any, subject: str) -> tuple[Documents, int]:
    """The documents that have words, and how many stray copies of training ones are left out."""
    documents = to_score(fit, data).with_words()
    seen = is_seen(fit, documents.data.matrix) | (data is None)
    if seen.mean() > MOST_SEEN:
        raise InputError(
            f"{subject} was trained on {seen.sum():,} of these {len(seen):,} documents, or on "
            "copies of them, which would flatter it. Score documents that were held out before "
            "the fit, as by `train, test = corpus.split()`."
        )
    documents.warn_of_unknown_words()
    return documents.keep(~seen), int(seen.sum())


def _find_target(fit: Fitted, target: Any) -> Outcome | None:
    """The label that is to be scored, or None for the words."""
    if not isinstance(target, str):
        raise must_be("target", '"words" or the column of a label', target)
    if target == WORDS:
        return None
    labels = fit.schema_.outcomes
    if not has_column(pd.DataFrame(columns=list(labels)), target):
        raise InputError(
            f"A fit has no label {target!r}, so it cannot be scored on that. Its choices for ",
            Option("target"),
            f" are {listing([WORDS, *labels])}.",
        )
    return find_outcome(fit, target)


def _check_fits(fits: Any) -> None:
    if not isinstance(fits, Mapping) or len(fits) < 2:
        raise InputError('Pass two or more fitted models by name, as in {"a": fit, "b": other}.')
    for name, fit in fits.items():
        if not isinstance(fit, Fitted) or not hasattr(fit, "state_"):
            raise InputError(f"{name!r} is not a fitted model. Fit each before you compare them.")


def _check_vocabularies(fits: Mapping[Any, Fitted]) -> None:
    """A fit that knows fewer words has fewer tokens to predict, and fewer to choose among."""
    (first_name, first), *others = fits.items()
    for name, fit in others:
        unshared = set(first.schema_.vocabulary) ^ set(fit.schema_.vocabulary)
        if unshared:
            raise InputError(
                f"The vocabularies of {first_name!r} and {name!r} differ, in "
                f"{listing(sorted(unshared), 5)}, so their scores cannot be compared. Fit them to "
                "the same documents, with the same preprocessing."
            )


def _check_lengths(documents: Mapping[Any, Documents]) -> None:
    """One vocabulary may still be counted in two ways, as with another tokeniser."""
    lengths = pd.DataFrame(
        each.to_all_rows(document_lengths(each.data.matrix).astype(float))
        for each in documents.values()
    )
    differ = lengths.max() != lengths.min()
    if differ[lengths.notna().all()].any():
        raise InputError(
            "These fits find different tokens in the same documents, so their scores cannot be "
            "compared. Fit them with the same preprocessing."
        )


def _calibrate_alike(
    outcomes: dict[Any, Outcome | None],
) -> tuple[dict[Any, Outcome | None], list[str]]:
    """Only a family of levels can have a temperature, and it must not win by that alone."""
    labels = {name: outcome for name, outcome in outcomes.items() if outcome is not None}
    calibrated = [name for name, outcome in labels.items() if outcome.temperature != 1]
    if not calibrated or all(outcome.levels for outcome in labels.values()):
        return outcomes, []
    plain = {name: replace(labels[name], temperature=1.0) for name in calibrated}
    note = f"The calibration of {listing(calibrated)} is left out, as a family of numbers has none."
    return outcomes | plain, [note]


def _common_meaning(meanings: Mapping[Any, str], target: str) -> str:
    (first_name, first), *others = meanings.items()
    for name, meaning in others:
        if meaning != first:
            raise InputError(
                f"Of the label {target!r}, {first_name!r} gives {first}, and {name!r} gives "
                f"{meaning}. Those cannot be compared. Choose families that read the values alike."
            )
    return first


def _choose_cluster(fits: Mapping[Any, Fitted], cluster: Any) -> str | None:
    if cluster is False:
        return None
    if isinstance(cluster, str):
        return cluster
    if cluster is not None:
        raise must_be("cluster", "a column's name, or False", cluster)
    own = sorted({fit.cluster for fit in fits.values() if isinstance(fit.cluster, str)})
    if len(own) > 1:
        problem = f"These fits have the clusters {listing(own)}. Choose one with "
        raise InputError(problem, Option("cluster"), ".")
    return own[0] if own else None


def _units(documents: Documents, cluster: str | None) -> np.ndarray:
    """For each row of the corpus, a number that it shares with those that it depends on."""
    if cluster is not None:
        return level_codes(documents.corpus.named_metadata, cluster, "cluster")
    counts = documents.data.matrix
    size = len(documents.corpus)
    units = np.arange(size)
    is_long = counts.getnnz(axis=1) >= DISTINCTIVE  # Many may answer "jobs" of their own accord.
    units[documents.rows[is_long]] = size + number_copies(counts)[is_long]
    return units


def _describe_copies(n_copies: int) -> list[str]:
    return [f"Left out as copies of training documents: {n_copies:,}."] if n_copies else []


def _describe_errors(units: np.ndarray, cluster: str | None) -> str:
    n_units = int(units.max()) + 1
    if n_units < FEW_UNITS:
        warn(f"The errors rest on only {n_units} documents or clusters, so they are rough.")
    if cluster is not None:
        return f"Errors are clustered by {cluster!r} ({n_units:,} clusters)."
    return "Errors are those of independent documents, in which copies count as one."
