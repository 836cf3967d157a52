"""What a fit keeps of its training documents: a verdict, word rates and posterior draws."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from pyro import poutine

from pyro_scholar.analysis.checking.quantities import has_words
from pyro_scholar.analysis.drift import usual_fit
from pyro_scholar.analysis.fitted import Fitted, count, global_sites, text_alone, without_metadata
from pyro_scholar.analysis.scoring import read_theta
from pyro_scholar.analysis.state import FitState
from pyro_scholar.analysis.topics.ceilings import with_ceilings
from pyro_scholar.analysis.topics.languages import language_doubts
from pyro_scholar.analysis.topics.mixing import token_shares
from pyro_scholar.analysis.topics.profiles import Profiles, add_to_profiles, find_profiles
from pyro_scholar.analysis.topics.words import components
from pyro_scholar.analysis.verdict import Verdict, barely_used, judge
from pyro_scholar.core.noise import Until
from pyro_scholar.core.sites import is_latent
from pyro_scholar.data.batch import Dataset
from pyro_scholar.inference.reduced.sampler import sample_posterior
from pyro_scholar.parts.labels import unpooled_terms

PROFILED = 50_000  # documents, at most, from which the topics' word rates are found
JUDGED = 2000  # documents, which are enough to show that a topic is barely used
HEAD_START = 3  # times a new topic's theta. With more, it takes documents from the earlier topics.
REASSIGNMENTS = 3  # of an update's documents, after which few change their topic
FEWEST_STEPS = 200  # before which the topics are too rough for a posterior given them to be of use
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
    # The earlier topics have not made room for a new one, so in theta they keep part of its
    # documents. It gets a head start, and then keeps those whose words are mostly its own.
    is_new = np.arange(fit.schema_.n_topics) >= before.n_topics
    profiles = pool(theta * np.where(is_new, HEAD_START, 1))
    for _ in range(REASSIGNMENTS if is_new.any() else 0):
        shares = np.nan_to_num(token_shares(sample.matrix, profiles))
        is_of_new_topic = shares.argmax(axis=1) >= before.n_topics
        profiles = pool(np.where(is_of_new_topic[:, None], shares, theta))
    return sample, profiles


def _least_demanding(*fits: list[float]) -> list[float]:
    """So that documents like those of either wave raise no alarm."""
    return min(filter(None, fits), default=[])


def with_draws(state: FitState, data: Dataset, seed: int) -> FitState:
    """Sample the small global latents, if the recipe asks for it and `data` is the whole corpus."""
    recipe = state.schema.recipe
    n_steps = len(state.history) or recipe.steps or 0
    if not (recipe.draws and recipe.is_exact) or n_steps < FEWEST_STEPS or len(data) < data.size:
        return state
    sampled = sample_posterior(state.pair, data, recipe.draws, seed)

    # Any other small latent trades off with something that is held, so its width is unknown.
    draws = dict(sampled.draws)
    for name, site in global_sites(Fitted(state))[0].items():
        if is_latent(site) and name not in draws and not _stays_with_guide(site, state):
            draws[name] = site["value"].detach()[None].clone()
    withheld = ""
    if sampled.problem:
        withheld = (
            f"The global latents have no intervals, since {sampled.problem}. Try a simpler model "
            'or tighter priors, or draws(method="nuts") on a small corpus.'
        )
    verdict = replace(state.verdict, sampler=sampled.diagnostics, withheld=withheld)
    return replace(state, draws=draws, verdict=verdict)


def _stays_with_guide(site: Any, state: FitState) -> bool:
    return site["name"] == "topics" or has_words(site, state.schema.n_words)


def _verdict(fit: Fitted, data: Dataset, moving: list[str] | None) -> Verdict:
    schema = fit.schema_
    theta = read_theta(fit, schema.blank(data.spread(JUDGED).matrix))
    weights = components(fit)
    if (weights > 0).all() and np.allclose(weights.sum(1), 1, atol=1e-3):
        weights *= np.log(weights / schema.frequencies.numpy())  # or common words make all alike
    loss = None
    if not (schema.recipe.tolerance or fit.history_.empty):
        loss = fit.history_["loss"].to_numpy()
    unexpected = _unused_by_prior(fit, data) if barely_used(theta) else []
    verdict = judge(loss, theta, weights, moving, unexpected)
    if fit.history_.empty:
        verdict.converged = None
    verdict.doubts = unpooled_terms(fit.model_) + _language_doubts(fit)
    return verdict


def _unused_by_prior(fit: Fitted, data: Dataset) -> list[int]:
    """A prior such as stick-breaking is meant to leave some topics out."""
    shared = {name: site["value"] for name, site in global_sites(fit)[0].items() if is_latent(site)}
    model = poutine.condition(fit.model_, shared)
    shares = []
    with fit.state_.pair.isolated(), torch.no_grad():
        for batch in data.spread(JUDGED).batches():
            with Until(["theta"]) as run:
                model(batch)
            shares.append(run.sites["theta"]["value"])
    return barely_used(torch.cat(shares).numpy())


def _language_doubts(fit: Fitted) -> list[str]:
    corpus = fit.corpus_
    if corpus is None or corpus.texts is None:
        return []
    rows = np.sort(np.random.default_rng(0).permutation(len(corpus))[:LANGUAGE_SAMPLE])
    counts = count(fit, corpus).matrix[rows]
    texts = [corpus.texts[row] for row in rows.tolist()]
    return language_doubts(texts, lambda: read_theta(fit, text_alone(fit, corpus, rows, counts)))
