"""What a fit keeps of its training documents: a verdict, and its topics' word rates."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from pyro_scholar.analysis.drift import usual_fit
from pyro_scholar.analysis.fitted import Fitted, count, text_alone, without_metadata
from pyro_scholar.analysis.scoring import read_theta
from pyro_scholar.analysis.state import FitState
from pyro_scholar.analysis.topics.ceilings import with_ceilings
from pyro_scholar.analysis.topics.languages import language_doubts
from pyro_scholar.analysis.topics.mixing import token_shares
from pyro_scholar.analysis.topics.profiles import Profiles, add_to_profiles, find_profiles
from pyro_scholar.analysis.topics.words import components
from pyro_scholar.analysis.verdict import Verdict, judge
from pyro_scholar.data.batch import Dataset
from pyro_scholar.parts.labels import unpooled_terms

PROFILED = 50_000  # documents, at most, from which the topics' word rates are found
JUDGED = 2000  # documents, which are enough to show that a topic is barely used
REASSIGNMENTS = 3  # of an update's documents, after which few change their topic
LANGUAGE_SAMPLE = 1000  # texts, as finding a text's language is slow


def summarised(
    state: FitState, data: Dataset, moving: list[str] | None, earlier: FitState | None = None
) -> FitState:
    """`moving` has the sites that had not stopped, or is None if that was not looked into.

    If `data` is an update of an `earlier` fit, it is pooled with what that one kept.
    """
    fit = Fitted(state)
    fit.refine_steps = 0
    verdict = _verdict(fit, data, moving)
    if earlier is None:
        sample = without_metadata(state.schema, data.spread(PROFILED))
        profiles = find_profiles(sample.matrix, read_theta(fit, sample))
        usual = usual_fit(sample.matrix, profiles)
    else:
        sample, profiles = _pooled_with(earlier, fit, data)
        usual = _least_demanding(earlier.usual_fit, usual_fit(sample.matrix, profiles))
        # A topic that only the earlier documents have is not dead.
        was_dead = earlier.verdict.dead_topics
        dead = verdict.dead_topics
        verdict.dead_topics = [k for k in dead if k in was_dead or k >= earlier.schema.n_topics]
    return replace(state, verdict=verdict, profiles=with_ceilings(fit, profiles), usual_fit=usual)


def _pooled_with(earlier: FitState, fit: Fitted, data: Dataset) -> tuple[Dataset, Profiles]:
    """The new documents that were used, and the profiles of them and the earlier ones."""
    before = earlier.schema
    # If the earlier documents were sampled, these are too, or they would weigh too much.
    n_pooled = min(before.n_documents, max(PROFILED, round(earlier.profiles.rates.sum())))
    n_sampled = max(len(data) * n_pooled // before.n_documents, min(len(data), JUDGED))
    sample = without_metadata(fit.schema_, data.spread(n_sampled))
    pool = partial(add_to_profiles, earlier.profiles, n_pooled, before.mean_length, sample.matrix)
    theta = read_theta(fit, sample)
    profiles = pool(theta)
    # The earlier topics have not made room for a new one, so in theta they keep part of its
    # documents. Those whose words are mostly the new topic's go to it.
    for _ in range(REASSIGNMENTS if fit.schema_.n_topics > before.n_topics else 0):
        shares = np.nan_to_num(token_shares(sample.matrix, profiles))
        is_of_new_topic = shares.argmax(axis=1) >= before.n_topics
        profiles = pool(np.where(is_of_new_topic[:, None], shares, theta))
    return sample, profiles


def _least_demanding(*fits: list[float]) -> list[float]:
    """So that documents like those of either wave raise no alarm."""
    return min(filter(None, fits), default=[])


def _verdict(fit: Fitted, data: Dataset, moving: list[str] | None) -> Verdict:
    schema = fit.schema_
    theta = read_theta(fit, schema.blank(data.spread(JUDGED).matrix))
    weights = components(fit)
    if (weights > 0).all() and np.allclose(weights.sum(1), 1, atol=1e-3):
        weights *= np.log(weights / schema.frequencies.numpy())  # or common words make all alike
    loss = None
    if not (schema.recipe.tolerance or fit.history_.empty):
        loss = fit.history_["loss"].to_numpy()
    verdict = judge(loss, theta, weights, moving)
    if fit.history_.empty:
        verdict.converged = None
    verdict.doubts = unpooled_terms(fit.model_) + _language_doubts(fit)
    return verdict


def _language_doubts(fit: Fitted) -> list[str]:
    corpus = fit.corpus_
    if corpus is None or corpus.texts is None:
        return []
    rows = np.sort(np.random.default_rng(0).permutation(len(corpus))[:LANGUAGE_SAMPLE])
    counts = count(fit, corpus).matrix[rows]
    texts = [corpus.texts[row] for row in rows.tolist()]
    return language_doubts(texts, lambda: read_theta(fit, text_alone(fit, corpus, rows, counts)))
