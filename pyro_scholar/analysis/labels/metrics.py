"""How well labels are predicted, by the measures usual for each kind."""

from __future__ import annotations

import math

import numpy as np
import pandas as pd
from sklearn import metrics

from pyro_scholar.analysis.fitted import Documents, Fitted
from pyro_scholar.analysis.labels.predictions import INTERVAL, probabilities, summarise
from pyro_scholar.analysis.labels.scores import label_scores
from pyro_scholar.data.metadata.columns import find_column, has_column
from pyro_scholar.data.metadata.outcomes import Outcome
from pyro_scholar.errors import InputError, listing

BINS = 10
MAX_PAIRED = 5000  # documents that are each compared with all the rest


def check_columns(fit: Fitted, frame: pd.DataFrame) -> None:
    """Refuse data that has a label, but not the columns without which it would be misread."""
    for name, outcome in fit.schema_.outcomes.items():
        needed = [column for column in (outcome.censored, *outcome.given) if column]
        absent = [column for column in needed if not has_column(frame, column)]
        if absent and has_column(frame, name):
            raise InputError(
                f"The label {name!r} cannot be measured without the column {listing(absent)}. Add "
                f"it to the data, or drop {name!r} to measure only the topics."
            )


def label_metrics(fit: Fitted, documents: Documents) -> dict[str, float]:
    """Each label's measures, on the documents for which the data gives it."""
    frame = documents.corpus.named_metadata.iloc[documents.rows]
    results: dict[str, float] = {}
    for name, outcome in fit.schema_.outcomes.items():
        if not has_column(frame, name):
            continue
        truth, known = outcome.read(find_column(frame, name))
        if not known.any():
            continue
        bounds = outcome.bounds(frame)[known]
        if outcome.levels:
            measure = _set_metrics if outcome.kind == "set" else _level_metrics
            probs = probabilities(fit, documents, outcome)[known]
            scores = measure(truth[known], probs)
            if outcome.kind == "ordered":
                scores["mae"] = _ordinal_error(outcome, truth[known], probs)
        else:
            summary = summarise(fit, documents, outcome, INTERVAL)[known]
            # A bound is no value, and the values that are not censored are not typical.
            scores = {} if bounds.any() else _number_metrics(truth[known], summary)
            if outcome.censored:
                scores["concordance"] = _concordance(truth[known], bounds, summary[:, 0])
        scores["log_loss"] = -label_scores(fit, documents, outcome).values[known].mean()
        results |= {f"{name}.{key}": float(value) for key, value in scores.items()}
    return results


def calibration_error(confidence: np.ndarray, correct: np.ndarray) -> float:
    """The mean gap between stated probability and observed frequency, over ten equal bins."""
    bins = np.minimum((confidence * BINS).astype(int), BINS - 1)
    return float(np.abs(np.bincount(bins, confidence - correct)).sum() / len(bins))


def _level_metrics(truth: np.ndarray, probs: np.ndarray) -> dict[str, float]:
    truth, chosen = truth.astype(int), probs.argmax(axis=1)
    scores = {
        "accuracy": (chosen == truth).mean(),
        "macro_f1": metrics.f1_score(truth, chosen, average="macro"),
        "calibration_error": calibration_error(probs.max(axis=1), chosen == truth),
    }
    if probs.shape[1] == len(np.unique(truth)) == 2:
        scores["auc"] = metrics.roc_auc_score(truth, probs[:, 1])
    return scores


def _ordinal_error(outcome: Outcome, truth: np.ndarray, probs: np.ndarray) -> float:
    """In the label's own units, as for any other family. Levels that are words are a step apart."""
    places = pd.to_numeric(pd.Series(outcome.levels), errors="coerce").to_numpy(float)
    if np.isnan(places).any():
        places = np.arange(len(places))
    return float(np.abs(places[probs.argmax(axis=1)] - places[truth.astype(int)]).mean())


def _set_metrics(truth: np.ndarray, probs: np.ndarray) -> dict[str, float]:
    truth, chosen = truth > 0, probs > 0.5
    each = [
        metrics.f1_score(t, c, zero_division=1.0) for t, c in zip(truth.T, chosen.T, strict=True)
    ]
    return {
        "accuracy": (chosen == truth).all(axis=1).mean(),
        "micro_f1": metrics.f1_score(truth.ravel(), chosen.ravel(), zero_division=1.0),
        "macro_f1": float(np.mean(each)),
        "calibration_error": calibration_error(probs.ravel(), truth.ravel()),
    }


def _number_metrics(truth: np.ndarray, summary: np.ndarray) -> dict[str, float]:
    mean, lower, upper = summary.T
    error = np.square(truth - mean).mean()
    return {
        "rmse": math.sqrt(error),
        "mae": np.abs(truth - mean).mean(),
        "r2": 1 - error / truth.var() if truth.var() else math.nan,
        "coverage_90": ((lower <= truth) & (truth <= upper)).mean(),
    }


def _concordance(truth: np.ndarray, bounds: np.ndarray, predicted: np.ndarray) -> float:
    """Harrell's C: of the pairs whose order is known, the share that is predicted in that order."""
    right = pairs = 0.0
    exact = np.flatnonzero(~bounds)
    for row in exact[:: 1 + len(exact) // MAX_PAIRED]:
        later = predicted[(truth > truth[row]) | ((truth == truth[row]) & bounds)]
        right, pairs = right + (1 + np.sign(later - predicted[row])).sum() / 2, pairs + len(later)
    return right / pairs if pairs else math.nan
