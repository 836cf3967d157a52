"""Refuse to test a label against topics that were trained to predict it on the same documents."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import linalg, stats

from pyro_scholar.analysis.effects.comparison import Comparison
from pyro_scholar.analysis.effects.copies import DISTINCTIVE
from pyro_scholar.analysis.fitted import Fitted
from pyro_scholar.data.batch import row_hashes
from pyro_scholar.data.metadata.columns import find_column, has_column
from pyro_scholar.data.metadata.outcomes import Outcome
from pyro_scholar.errors import InputError

STRAY_SHARE = 0.05  # up to this share of training documents are duplicates, and are left out
COPY, RELATED = 0.95, 0.05  # squared correlations with a label
PLAIN_LEVELS = {"yes", "no", "true", "false", "y", "n", "low", "medium", "high"}
REMEDY = "Fit on one part of corpus.split() and pass the other as data=, or fit without the label."


def guard_labels(
    fit: Fitted, comparison: Comparison, terms: Mapping[str, np.ndarray]
) -> np.ndarray:
    """Refuse or warn, and give the rows to leave out. `terms` has each column's design."""
    nothing = np.zeros(len(comparison), bool)
    if not fit.schema_.outcomes:
        return nothing
    hashes, n_words = row_hashes(comparison.counts), comparison.counts.getnnz(axis=1)
    matched = np.isin(hashes, fit.schema_.tensors["supervised"].numpy())
    if not matched.any():
        return nothing
    distinctive = n_words >= DISTINCTIVE
    seen = matched & distinctive
    supervised = (
        comparison.corpus is fit.corpus_
        or seen.sum() > STRAY_SHARE * distinctive.sum()
        or (matched.all() and len(np.unique(hashes[n_words > 1])) >= 20)
    )
    left_out = nothing
    for outcome in fit.schema_.outcomes.values():
        label = _label_values(fit, comparison, outcome, hashes)
        for column, design in terms.items():
            kinship = _kinship(outcome, label, find_column(comparison.frame, column), design)
            if kinship == "copy" and supervised:
                same = "" if column == outcome.name else f" {column!r} repeats that label."
                raise InputError(
                    f"The topics were trained to predict {outcome.name!r} on these documents, so "
                    f"a test of it would find what training put there.{same} {REMEDY}"
                )
            if kinship == "copy":
                left_out = seen
                if matched.mean() > 0.5:
                    comparison.note(
                        "These documents are too short to tell from those on which the topics "
                        f"learned to predict {outcome.name!r}. If they are the same, the effects "
                        f"of {column!r} are overstated."
                    )
            elif kinship and supervised:
                comparison.note(
                    f"The topics were trained to predict {outcome.name!r} on these documents, and "
                    f"{column!r} {kinship} related to it, which overstates its effects. {REMEDY}"
                )
    return left_out


def _label_values(
    fit: Fitted, comparison: Comparison, outcome: Outcome, hashes: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """The label's values and where they are known: from the training corpus, or else the data."""
    if fit.corpus_ is not None and fit.state_.counts is not None:
        trained = row_hashes(fit.state_.counts.matrix)
        places, found = comparison.rows, np.ones(len(comparison), bool)
        if comparison.corpus is not fit.corpus_:
            distinct, first, times = np.unique(trained, return_index=True, return_counts=True)
            nearest = np.searchsorted(distinct, hashes).clip(max=len(distinct) - 1)
            places, found = first[nearest], (distinct[nearest] == hashes) & (times[nearest] == 1)
        if found.mean() > 0.5 or not has_column(comparison.frame, outcome.name):
            series = find_column(fit.corpus_.metadata, outcome.name).iloc[places]
            values, known = outcome.read(series)
            return values, known & found
    return _read(outcome, comparison.frame, outcome.name)


def _read(
    outcome: Outcome, frame: pd.DataFrame, column: str
) -> tuple[np.ndarray, np.ndarray] | None:
    try:
        return outcome.read(find_column(frame, column))
    except InputError:  # there is no such column, or its values are not the label's
        return None


def _kinship(
    outcome: Outcome,
    label: tuple[np.ndarray, np.ndarray] | None,
    series: pd.Series,
    design: np.ndarray,
) -> str:
    """Whether a column is a "copy" of the label, "is" or "may be" related to it, or is not: ""."""
    if has_column(series.to_frame(), outcome.name):
        return "copy"
    if label is None or label[1].sum() < design.shape[1] + 10:
        return "copy" if _looks_like(outcome, series) else "may be"
    values, known = label[0][label[1]], label[1]
    if values.ndim == 1:
        distinct, codes = np.unique(values, return_inverse=True)
        few = outcome.levels or len(distinct) <= min(20, len(values) // 5)
        ranks = np.column_stack([values, stats.rankdata(values)])
        values = np.eye(len(distinct))[codes] if few else ranks
    left, right = (linalg.orth(x - x.mean(axis=0), 1e-9) for x in (values, design[known]))
    if not left.size or not right.size:
        return ""
    # The largest squared canonical correlation, less what chance would give.
    chance = (left.shape[1] ** 0.5 + right.shape[1] ** 0.5) ** 2 / len(values)
    strength = linalg.svdvals(left.T @ right)[0] ** 2
    if strength > COPY:
        return "copy"
    return "is" if strength > RELATED + 2 * chance else ""


def _looks_like(outcome: Outcome, series: pd.Series) -> bool:
    """With the label's column gone, only its levels, or its mean and spread, are left to go by."""
    read = _read(outcome, series.to_frame(), str(series.name))
    if read is None:
        return False
    if not outcome.levels:
        values = read[0][read[1]]
        moments = values.mean() - outcome.mean, values.std() - outcome.sd
        return bool(np.allclose(moments, 0, atol=1e-6 * outcome.sd))
    names = {str(level).strip().lower() for level in outcome.levels}
    return any(name[:1].isalpha() and name not in PLAIN_LEVELS for name in names)
