"""Train a built pair, and judge the result."""

from __future__ import annotations

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pyro_scholar.analysis.account import account_of_rows, status_of, whole_account
from pyro_scholar.analysis.fitted import Fitted, count, text_alone, without_metadata
from pyro_scholar.analysis.scoring import read_theta
from pyro_scholar.analysis.state import FitState
from pyro_scholar.analysis.topics.ceilings import with_ceilings
from pyro_scholar.analysis.topics.languages import language_doubts
from pyro_scholar.analysis.topics.profiles import find_profiles
from pyro_scholar.analysis.topics.words import components
from pyro_scholar.analysis.verdict import judge
from pyro_scholar.data.corpus import Corpus
from pyro_scholar.data.text.blocks import row_hashes
from pyro_scholar.fitting.build import build
from pyro_scholar.fitting.calibration import calibrate
from pyro_scholar.fitting.identity import course_of_training
from pyro_scholar.fitting.settings import Settings
from pyro_scholar.fitting.shards import Built, build_together
from pyro_scholar.fitting.storage import restore_like, settings_to_json
from pyro_scholar.inference.checkpoint import Checkpoint
from pyro_scholar.inference.loop import optimise
from pyro_scholar.inference.parallel import find_device
from pyro_scholar.parts.labels import unpooled_terms

PROFILED = 50_000  # documents, at most, from which the topics' word rates are found
LANGUAGE_SAMPLE = 1000


def train(
    settings: Settings,
    corpus: Corpus,
    checkpoint: Any = None,
    answers: dict[str, Any] | None = None,
    announce: bool = False,
) -> FitState:
    """With `announce`, it starts by printing its account. A refit does not repeat that."""
    device = find_device(settings.device)
    state, data, part, (shown, counts) = _build(settings, corpus, answers)
    schema, seed = state.schema, state.origin.settings["random_state"]
    if announce:
        sizes = f"{schema.n_documents:,} documents, {schema.n_words:,} words"
        print(whole_account(state), file=sys.stderr)
        print(f"{sizes}, {schema.n_topics} topics. {state.origin.choice}", file=sys.stderr)
    progress = checkpoint and Checkpoint(Path(checkpoint).expanduser(), course_of_training(state))
    recipe = schema.recipe
    history, moving = optimise(
        state.pair, data, recipe, seed, settings.verbose, progress, device, part
    )
    seen = np.unique(np.concatenate(corpus.team.gather(row_hashes((part or data).matrix))))
    fit, sample = Fitted(state), schema.blank(data.spread(2000).matrix)
    loss = None if recipe.tolerance else history["loss"].to_numpy()
    weights = components(fit)
    if (weights > 0).all() and np.allclose(weights.sum(1), 1, atol=1e-3):
        weights *= np.log(weights / schema.frequencies.numpy())  # or common words make all alike
    verdict = judge(loss, read_theta(fit, sample), weights, moving)
    verdict.doubts = unpooled_terms(state.model)
    fit.refine_steps = 0
    verdict.doubts += _language_doubts(fit, state.corpus or corpus)
    sample = without_metadata(schema, data.spread(PROFILED))
    profiles = find_profiles(sample.matrix, read_theta(fit, sample))
    profiles = with_ceilings(fit, profiles)
    state = replace(state, history=history, verdict=verdict, profiles=profiles, seen=seen)
    calibrate(state, settings, train)
    return replace(state, corpus=shown, counts=counts)


def _build(settings: Settings, corpus: Corpus, answers: dict[str, Any] | None = None) -> Built:
    if corpus.team.size > 1:
        built = build_together(settings, corpus, corpus.team)
    else:
        state, data = build(settings, corpus, answers)
        built = Built(state, data, None, (corpus, state.counts))
    state = built.state
    counts = state.part[1] if state.part else state.counts
    assert counts is not None
    status = status_of(counts.status, state.schema.usable_rows(corpus))
    return built._replace(state=replace(state, account=account_of_rows(corpus, status)))


def recall(settings: Settings, corpus: Corpus, folder: Path) -> FitState | None:
    """The saved model with its documents, if it is what `train` would give."""
    built, _, _, (shown, counts) = _build(settings, corpus)
    saved = restore_like(settings, folder)
    aside = {"verbose": False, "cluster": None, "weights": None}  # training does not read them
    settings_of = (settings_to_json(state.origin.settings | aside) for state in (built, saved))
    origins = [
        replace(state.origin, settings=own, versions={})
        for state, own in zip((built, saved), settings_of, strict=True)
    ]
    is_same = origins[0] == origins[1] and built.schema.vocabulary == saved.schema.vocabulary
    if not is_same:
        return None
    return replace(saved, corpus=shown, counts=counts, part=built.part, account=built.account)


def _language_doubts(fit: Fitted, corpus: Corpus) -> list[str]:
    if corpus.texts is None:
        return []
    rows = np.sort(np.random.default_rng(0).permutation(len(corpus))[:LANGUAGE_SAMPLE])
    counts, texts = count(fit, corpus).matrix[rows], [corpus.texts[row] for row in rows.tolist()]
    return language_doubts(texts, lambda: read_theta(fit, text_alone(fit, corpus, rows, counts)))
