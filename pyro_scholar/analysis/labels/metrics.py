"""How well labels are predicted, by the measures usual for each kind."""

from __future__ import annotations

import math

import numpy as np
import torch
from sklearn import metrics

from pyro_scholar.analysis.fitted import Documents, Fitted, scorers
from pyro_scholar.analysis.labels.predictions import INTERVAL, probabilities, summarise
from pyro_scholar.analysis.labels.predictive import Predictive
from pyro_scholar.data.metadata.columns import find_column, has_column
from pyro_scholar.data.metadata.outcomes import Outcome

BINS = 10


def label_metrics(fit: Fitted, documents: Documents) -> dict[str, float]:
    """Each label's measures, on the documents for which the data gives it."""
    frame = documents.corpus.metadata.set_axis(documents.corpus.ids).iloc[documents.rows]
    results: dict[str, float] = {}
    for name, outcome in fit.schema_.outcomes.items():
        if not has_column(frame, name):
            continue
        truth, known = outcome.read(find_column(frame, name))
        if not known.any():
            continue
        if outcome.levels:
            measure = _set_metrics if outcome.kind == "set" else _level_metrics
            scores = measure(truth[known], probabilities(fit, documents, outcome)[known])
        else:
            scores = _number_metrics(
                truth[known], summarise(fit, documents, outcome, INTERVAL)[known]
            )
        if outcome.kind == "ordered":
            chosen = probabilities(fit, documents, outcome).argmax(axis=1)
            scores["mae"] = np.abs(chosen - truth)[known].mean()
        scores["log_loss"] = _log_losses(fit, documents, outcome, outcome.encode(frame).values)[
            known
        ].mean()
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


def _log_losses(
    fit: Fitted, documents: Documents, outcome: Outcome, coded: np.ndarray
) -> np.ndarray:
    """Minus the log predictive probability of each value, or its density in the label's units."""
    values = torch.tensor(coded, dtype=documents.data.dtype)
    parts = [
        Predictive(scorer, outcome).log_prob(values[scorer.batch.rows])
        for scorer in scorers(fit, documents.data)
    ]
    return (math.log(outcome.sd) if outcome.kind == "real" else 0) - torch.cat(parts).numpy()
