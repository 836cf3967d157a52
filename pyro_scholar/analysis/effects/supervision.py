"""Tests on the documents that a label supervised, whose topics differ by it whatever the truth.

A column that mostly repeats the label is refused. Shares of tokens leave each document out of its
own topics, so for a weaker relation little is left, and the errors allow for that.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import linalg, stats

from pyro_scholar.analysis.effects.study import Study
from pyro_scholar.analysis.seen import is_seen
from pyro_scholar.data.metadata.columns import (
    as_dates,
    as_numbers,
    column_kind,
    find_column,
    has_column,
)
from pyro_scholar.data.metadata.outcomes import Outcome
from pyro_scholar.data.text.blocks import row_hashes
from pyro_scholar.errors import InputError

STRAY_SHARE = 0.05  # up to this share of training documents are duplicates, and are left out
COPY, MOSTLY, RELATED = 0.95, 0.5, 0.05  # squared correlations with a label
# The variance that a random label adds to its own effect, over that of independent documents. It
# was from 0.4 to 3.4 in corpora of 1,000 down to 170 documents.
LEAK = 3.0
REMEDY = "Fit on one part of corpus.split() and pass the other as data=, or fit without the label."


def guard_labels(study: Study, terms: Mapping[str, np.ndarray]) -> Study:
    """Refuse, leave out a few documents that training saw, or set `leak`.

    `terms` has each tested column's design.
    """
    seen = _supervised(study)
    if not seen.any():
        return study
    leaves_itself_out = study.scale == "tokens" and len(study.fit.state_.profiles.hashes) > 0
    strongest = 0.0
    for outcome in study.fit.schema_.outcomes.values():
        label = _label_values(study, outcome)
        for name, design in terms.items():
            series = find_column(study.frame, name)
            strength = _strength(outcome, label, series, design)
            if strength == 0:
                continue
            if seen.mean() <= STRAY_SHARE:
                return study.without(seen, "repeat documents that the label supervised")
            # A curve can follow a label that has its seasons, and yet not repeat it.
            is_curve = design.shape[1] > 1 and len(np.unique(design, axis=0)) > design.shape[1] + 1
            straight = _strength(outcome, label, series, _line(series)) if is_curve else strength
            if (
                strength is None
                or strength > COPY
                or (straight or 0) > MOSTLY
                or not leaves_itself_out
            ):
                raise _refusal(outcome, name, strength)
            strongest = max(strongest, strength)
    return replace(study, leak=LEAK * strongest)


def guard_codes(study: Study, codes: pd.Series, truth: np.ndarray) -> None:
    """Codes correct any prediction, but for one that was trained on those very codes."""
    if _supervised(study).mean() <= STRAY_SHARE:
        return
    is_coded = truth.any(axis=1)
    for outcome in study.fit.schema_.outcomes.values():
        label = _label_values(study, outcome)
        # A label that every document has is no sample, and has only improved the predictions.
        is_the_sample = label is None or label[1].sum() < 2 * is_coded.sum()
        strength = _strength(outcome, label, codes, truth) if is_the_sample else 0
        if strength is not None and strength > MOSTLY:
            raise _refusal(outcome, str(codes.name), strength)


def _supervised(study: Study) -> np.ndarray:
    if not study.fit.schema_.outcomes:
        return np.zeros(len(study), bool)
    return is_seen(study.fit, study.whole.matrix)[study.rows]


def _line(series: pd.Series) -> np.ndarray:
    numbers = as_dates(series) if column_kind(series) == "date" else as_numbers(series)
    return numbers[:, None]


def _refusal(outcome: Outcome, column: str, strength: float | None) -> InputError:
    if column == outcome.name:
        cause = ""
    elif strength is None:
        cause = f" Without the label's own column, {column!r} cannot be told apart from it."
    else:
        cause = f" {column!r} {'repeats' if strength > COPY else 'is related to'} that label."
    return InputError(
        f"The topics were trained to predict {outcome.name!r} on these documents, so a test of it "
        f"would find what training put there.{cause} {REMEDY}"
    )


def _label_values(study: Study, outcome: Outcome) -> tuple[np.ndarray, np.ndarray] | None:
    """The label's values and where they are known: from the training corpus, or else the data."""
    fit = study.fit
    if fit.corpus_ is not None and fit.state_.counts is not None:
        hashes = row_hashes(study.counts)
        trained = row_hashes(fit.state_.counts.matrix)
        places, found = study.rows, np.ones(len(study), bool)
        if study.corpus is not fit.corpus_:
            distinct, first, times = np.unique(trained, return_index=True, return_counts=True)
            nearest = np.searchsorted(distinct, hashes).clip(max=len(distinct) - 1)
            places, found = first[nearest], (distinct[nearest] == hashes) & (times[nearest] == 1)
        if found.mean() > 0.5 or not has_column(study.frame, outcome.name):
            series = find_column(fit.corpus_.metadata, outcome.name).iloc[places]
            values, known = outcome.read(series)
            return values, known & found
    return _read(outcome, study.frame, outcome.name)


def _read(
    outcome: Outcome, frame: pd.DataFrame, column: str
) -> tuple[np.ndarray, np.ndarray] | None:
    try:
        return outcome.read(find_column(frame, column))
    except InputError:  # there is no such column, or its values are not the label's
        return None


def _strength(
    outcome: Outcome,
    label: tuple[np.ndarray, np.ndarray] | None,
    series: pd.Series,
    design: np.ndarray,
) -> float | None:
    """A column's squared correlation with the label: 0 if it is slight, None if it is unknown."""
    if has_column(series.to_frame(), outcome.name):
        return 1.0
    if label is None or label[1].sum() < design.shape[1] + 10:
        return None
    values, known = label[0][label[1]], label[1]
    if values.ndim == 1:
        distinct, codes = np.unique(values, return_inverse=True)
        few = outcome.levels or len(distinct) <= min(20, len(values) // 5)
        ranks = np.column_stack([values, stats.rankdata(values)])
        values = np.eye(len(distinct))[codes] if few else ranks
    left, right = (linalg.orth(x - x.mean(axis=0), 1e-9) for x in (values, design[known]))
    if not left.size or not right.size:
        return 0.0
    # The largest squared canonical correlation, which must be beyond what chance would give.
    chance = (left.shape[1] ** 0.5 + right.shape[1] ** 0.5) ** 2 / len(values)
    strength = linalg.svdvals(left.T @ right)[0] ** 2
    return float(strength) if strength > min(RELATED + 2 * chance, COPY) else 0.0
