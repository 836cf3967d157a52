"""What a fit keeps of its training documents: a verdict, and its topics' word rates."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from pyro_scholar.analysis.fitted import Fitted, count, text_alone, without_metadata
from pyro_scholar.analysis.scoring import read_theta
from pyro_scholar.analysis.state import FitState
from pyro_scholar.analysis.topics.ceilings import with_ceilings
from pyro_scholar.analysis.topics.languages import language_doubts
from pyro_scholar.analysis.topics.profiles import find_profiles
from pyro_scholar.analysis.topics.words import components
from pyro_scholar.analysis.verdict import Verdict, judge
from pyro_scholar.data.batch import Dataset
from pyro_scholar.parts.labels import unpooled_terms

PROFILED = 50_000  # documents, at most, from which the topics' word rates are found
JUDGED = 2000  # documents, which are enough to show that a topic is barely used
LANGUAGE_SAMPLE = 1000  # texts, as finding a text's language is slow


def summarised(state: FitState, data: Dataset, moving: list[str] | None) -> FitState:
    """`moving` has the sites that had not stopped, or is None if that was not looked into."""
    fit = Fitted(state)
    fit.refine_steps = 0
    verdict = _verdict(fit, data, moving)
    sample = without_metadata(state.schema, data.spread(PROFILED))
    profiles = find_profiles(sample.matrix, read_theta(fit, sample))
    return replace(state, verdict=verdict, profiles=with_ceilings(fit, profiles))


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
