"""What the model says of each document: its topics and its words."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from pyro_scholar.analysis.fitted import Fitted, Scorer, prepare, scorers, stack
from pyro_scholar.analysis.labels.predictions import prediction_columns
from pyro_scholar.core.sites import unwrap
from pyro_scholar.data.batch import Dataset

DRAWS = 20


def transform(fit: Fitted, data: Any = None) -> pd.DataFrame:
    """Theta at the centre of each document's posterior, with a row for each input row, by id.

    For numbers to report, see `shares`. A document with no known word gets its prior's theta, with
    a warning. `data=None` means the training corpus.
    """
    documents = prepare(fit, data)
    documents.warn_of_gaps()
    return documents.frame(topic_shares(fit, documents.data), fit.topic_names_)


def documents(fit: Fitted, data: Any = None) -> pd.DataFrame:
    """One row for each input row: `id`, `status`, theta, then any predictions.

    The status is "ok", "empty", "no_known_words" or "missing_covariate". Rows that are not "ok"
    have no results.
    """
    scored = prepare(fit, data, wordless=False)  # such a row's metadata must not stop the rest
    scored.warn_of_unknown_words()
    shares = scored.frame(topic_shares(fit, scored.data), fit.topic_names_).reset_index(drop=True)
    results = pd.concat([shares, prediction_columns(fit, scored)], axis=1)
    results = results.where(pd.Series(scored.status == "ok"), axis=0)
    results.insert(0, "status", scored.status)
    results.insert(0, "id", scored.corpus.ids)
    return results


def predict_words(fit: Fitted, data: Any = None) -> np.ndarray:
    """Documents x words: each document's posterior predictive distribution of one more token."""
    scored = prepare(fit, data)
    parts = map(word_probabilities, scorers(fit, scored.data, on_device=True))
    return scored.to_all_rows(stack(parts, scored.data, fit.schema_.n_words))


def topic_shares(fit: Fitted, data: Dataset) -> np.ndarray:
    parts = (scorer.centre()["theta"]["value"] for scorer in scorers(fit, data, on_device=True))
    return stack(parts, data, fit.schema_.n_topics)


def word_probabilities(scorer: Scorer) -> Tensor:
    total: Any = sum(unwrap(model["words"]["fn"]).probs for model, _ in scorer.draws(DRAWS))
    return (total / DRAWS).clamp(min=1e-30)
