"""The log predictive probability of each document's label, on a scale that families share."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from pyro_scholar.analysis.fitted import Documents, Fitted, scorers
from pyro_scholar.analysis.labels.predictive import Predictive
from pyro_scholar.data.metadata.columns import find_column
from pyro_scholar.data.metadata.outcomes import EDGE, Outcome

FINEST_STEP = 0.5  # of a rating, as in half stars


class LabelScores(NamedTuple):
    """A score for each document, or NaN where its label is missing.

    Two fits' scores can be compared only if they have the same `meaning`.
    """

    values: np.ndarray
    meaning: str


def label_scores(fit: Fitted, documents: Documents, outcome: Outcome) -> LabelScores:
    """A continuous family gives a rating the mass of all that would round to it."""
    frame = documents.corpus.named_metadata.iloc[documents.rows]
    truth, known = outcome.read(find_column(frame, outcome.name))
    is_bound = outcome.bounds(frame)
    step = rating_step(outcome, truth[known])

    columns = outcome.arrays(frame, observe=True)
    coded = torch.tensor(columns[outcome.key].values)
    columns[outcome.key] = outcome.blank(len(frame))  # The guide must not see what it predicts.
    data = replace(documents.data, columns={**documents.data.columns, **columns})
    unit = outcome.sd if outcome.kind == "real" else 1.0  # The model sees it standardised.

    parts: list[Any] = []
    for scorer in scorers(fit, data):
        predictive = Predictive(scorer, outcome)
        rows = scorer.batch.rows
        scores = predictive.log_prob(coded[rows])
        if step:
            uncensored = predictive.log_mass(coded[rows], step / unit)
        else:
            uncensored = scores - math.log(unit)
        # A bound's score is the probability of all that lies above it, which has no unit.
        parts.append(np.where(is_bound[rows.numpy()], scores, uncensored))
    values = np.where(known, np.concatenate(parts), np.nan)
    return LabelScores(values, _meaning(outcome, truth[known], is_bound, step))


def rating_step(outcome: Outcome, values: np.ndarray) -> float | None:
    """The gap between the values that a label can have, if they are all whole numbers or halves.

    It is 1 for stars, and 10 for ratings of 10, 20 and 30. The training values that the outcome
    remembers count too, so that a few documents give the same step as many.
    """
    if outcome.kind not in ("real", "positive"):
        return None
    trained = [value for value, _ in outcome.tails.get(outcome.name, [])]
    halves = np.unique(np.append(values, trained)) / FINEST_STEP
    is_countable = np.abs(halves) < 2**53  # Every float that is larger is whole.
    if len(halves) < 2 or not (is_countable & (halves == halves.round())).all():
        return None
    return FINEST_STEP * float(np.gcd.reduce(np.diff(halves.astype(np.int64))))


def _meaning(outcome: Outcome, values: np.ndarray, is_bound: np.ndarray, step: float | None) -> str:
    is_discrete = bool(outcome.levels) or outcome.kind == "count" or step is not None
    meaning = "a probability" if is_discrete else "a density"
    if outcome.kind == "share" and ((values < EDGE) | (values > 1 - EDGE)).any():
        meaning += " of shares that are moved away from 0 and 1"
    if is_bound.any():
        meaning += f", with the values under {outcome.censored!r} taken as bounds"
    return meaning
