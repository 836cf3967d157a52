"""What the model says of each document: its topics and its words."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from pyro_scholar.analysis.fitted import Fitted, Scorer, scorers, stack, to_score
from pyro_scholar.core.sites import word_probs
from pyro_scholar.data.batch import Dataset

DRAWS = 20


def transform(fit: Fitted, data: Any = None) -> pd.DataFrame:
    """Theta at the centre of each document's posterior, with a row for each input row, by id.

    It is given all that the model reads, covariates too. For numbers to report or test, use
    `shares`. A document with no known word gets its prior's theta, with a warning. `data=None`
    means the training corpus.
    """
    documents = to_score(fit, data)
    documents.warn_of_gaps()
    return documents.frame(read_theta(fit, documents.data), fit.topic_names_)


def predict_words(fit: Fitted, data: Any = None) -> np.ndarray:
    """Documents x words: each document's posterior predictive distribution of one more token.

    Under a bursty likelihood this leaves out the pull of the words that the document already has.
    """
    scored = to_score(fit, data)
    parts = map(word_probabilities, scorers(fit, scored.data, on_device=True))
    return scored.to_all_rows(stack(parts, scored.data, fit.schema_.n_words))


def read_theta(fit: Fitted, data: Dataset) -> np.ndarray:
    parts = (scorer.centre()["theta"]["value"] for scorer in scorers(fit, data, on_device=True))
    return stack(parts, data, fit.schema_.n_topics)


def word_probabilities(scorer: Scorer) -> Tensor:
    total: Any = sum(word_probs(model) for model, _ in scorer.draws(DRAWS))
    return (total / DRAWS).clamp(min=1e-30)
