"""Keep the wording of a few speakers out of a topic's typical words.

A topic's documents may come mostly from one speaker, whose name and habits then fill them. A model
with `content` or `interactions` has told those words from the topic's own. So a word may be no more
typical than the model makes it at most levels of each such term: at both, if there are two.
"""

from __future__ import annotations

import numpy as np

from pyro_scholar.analysis.fitted import Fitted
from pyro_scholar.analysis.topics.profiles import Profiles, normalise, typicality
from pyro_scholar.analysis.topics.words import predicted_words, term_weights

# The model's halfway document is not the mean of a topic's own, so their scores differ even for
# shared words. At 3, senators' names return to their topics. At 1, sound words are lost.
LEEWAY = 2
MAX_LEVELS = 15  # of a term, evenly spaced, which are enough for a median


def with_ceilings(fit: Fitted, profiles: Profiles) -> Profiles:
    shifts = _shifts(fit)
    if not shifts:
        return profiles
    probability = predicted_words(fit)
    shared = []
    for shift in shifts:
        by_level = [_scores(normalise(probability * np.exp(level))) for level in shift]
        shared.append(np.quantile(by_level, 0.5, axis=0, method="lower"))

    # A model whose topics differ less than their documents do would cap every word.
    observed = _scores(profiles.rates.astype(float)).sum(axis=1, keepdims=True)
    predicted = _scores(probability).sum(axis=1, keepdims=True)
    stretch = np.maximum(1, observed / predicted.clip(min=1e-12))
    ceilings = LEEWAY * stretch * np.min(shared, axis=0)
    return profiles._replace(ceilings=ceilings.astype(np.float32))


def _scores(rates: np.ndarray) -> np.ndarray:
    return typicality(rates, rates.sum(axis=0)).clip(min=0)


def _shifts(fit: Fitted) -> list[np.ndarray]:
    """For each term, levels x topics x words: what a level adds to a halfway document's logits."""
    n_topics = fit.schema_.n_topics
    halfway_shares = (np.eye(n_topics) + 1 / n_topics) / 2
    shifts: dict[tuple[str, int], np.ndarray] = {}
    for role in ("content", "interactions"):
        for term, (axes, weights) in term_weights(fit, role).items():
            if list(axes) not in (["level"], ["level", "topic"]):
                continue
            n_levels = len(weights)
            if n_levels == 1:  # a number, at one standard deviation on either side of its mean
                weights = np.concatenate([-weights, weights])
            elif n_levels > MAX_LEVELS:
                weights = weights[np.linspace(0, n_levels - 1, MAX_LEVELS).astype(int)]
            shift = halfway_shares @ weights if "topic" in axes else weights[:, None]
            # A term that stands in both roles has one shift, the sum of the two.
            shifts[term, n_levels] = shifts.get((term, n_levels), 0) + shift
    return list(shifts.values())
