"""A temperature for each label's probabilities, from refits that leave documents out.

A label that weighs as much as its text is partly learned by heart, the more so with many topics and
few documents. The refits never see the documents on which they are judged, not even their words:
topics that were fitted to a document match it better than they would a new one.
"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.optimize import minimize_scalar

from pyro_scholar.analysis.fitted import Fitted, to_score
from pyro_scholar.analysis.labels.predictions import probabilities
from pyro_scholar.analysis.labels.predictive import temper
from pyro_scholar.analysis.state import FitState
from pyro_scholar.data.corpus import Corpus
from pyro_scholar.data.metadata.columns import find_column
from pyro_scholar.data.metadata.levels import Levels
from pyro_scholar.data.metadata.outcomes import Outcome
from pyro_scholar.data.text.blocks import row_hashes
from pyro_scholar.errors import InputError, ScholarWarning, listing, warn
from pyro_scholar.fitting.choice import with_changes
from pyro_scholar.fitting.settings import Settings
from pyro_scholar.parts.labels import Label

FOLDS = 3
ENOUGH = 600  # labels left out, after which no further fold is fitted
FEWEST, MOST = 100, 5000  # labels: fewer cannot set a temperature, and more need none
SHORTEST = 100  # steps: a fit of fewer has learned nothing by heart
MAX_UNLABELLED = 30_000  # documents in a refit
PRIOR = 0.5  # the standard deviation of the log temperature

Train = Callable[[Settings, Corpus], FitState]


def calibrated(state: FitState, verbose: bool, train: Train) -> FitState:
    """The state with a temperature for each label that wants one."""
    corpus, schema = state.corpus, state.schema
    if not (outcomes := _wanted(state)) or corpus is None or state.counts is None:
        return state
    if verbose:
        print(f"Calibrating {listing(o.name for o in outcomes)} by refits.", file=sys.stderr)
    corpus = corpus[usable := (state.counts.status == "ok") & schema.usable_rows(corpus)]
    hashes = abs(row_hashes(state.counts.matrix)[usable])  # so that copies share a fold
    try:
        again = partial(refit, state, train=train, verbose=verbose, calibrate=False)
        found = _left_out(corpus, hashes, outcomes, again)
    except InputError as error:
        warn(f"The probabilities are not calibrated: a refit to fewer documents failed. {error}")
        return state
    temperatures = {each.key: _best_temperature(each, *found[each.name]) for each in outcomes}
    return replace(state, schema=schema.with_temperatures(temperatures))


def refit(
    state: FitState, corpus: Corpus, train: Train, verbose: bool, **recipe_changes: Any
) -> Fitted:
    """The same model on some of its documents, ready to score the others."""
    schema = state.schema
    changes: dict[str, Any] = {
        "recipe": with_changes(schema.recipe, draws=0, **recipe_changes),
        "unseen_levels": "average",
        "verbose": verbose,
    }
    if schema.word_vectors is not None:
        vectors = zip(schema.vocabulary, schema.word_vectors.numpy(), strict=True)
        changes["word_vectors"] = {word: vector for word, vector in vectors if vector.any()}
    # The first fit has given them.
    with warnings.catch_warnings(action="ignore", category=ScholarWarning):
        return Fitted(train(Settings(**state.origin.settings | changes), corpus))


def _wanted(state: FitState) -> list[Outcome]:
    schema, asked = state.schema, state.schema.recipe.calibrate
    heavy = [
        m.outcome for m in state.model.modules() if isinstance(m, Label) and m.weight.value > 1
    ]
    n_steps = len(state.history) or schema.recipe.count_steps(schema.n_documents)
    if asked is False or (not asked and n_steps < SHORTEST):
        return []
    return [
        outcome
        for outcome in (schema.outcomes.values() if asked else heavy)
        if outcome.levels
        and (asked or FEWEST <= round(outcome.known_share * schema.n_documents) <= MOST)
    ]


def _left_out(
    corpus: Corpus, hashes: np.ndarray, outcomes: list[Outcome], train: Callable[[Corpus], Fitted]
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """For each label, documents x levels: the refits' probabilities, and 1 where it is true."""
    seen = [outcome.read(find_column(corpus.metadata, outcome.name)) for outcome in outcomes]
    is_labelled = np.any([known for _, known in seen], axis=0)
    share = MAX_UNLABELLED / max((~is_labelled).sum(), 1)
    is_used = is_labelled | (np.random.default_rng(0).random(len(corpus)) < share)
    parts: dict[str, list[np.ndarray]] = {outcome.name: [] for outcome in outcomes}
    for fold in range(FOLDS):
        if not (is_out := is_labelled & (hashes % FOLDS == fold)).any():
            continue
        other = train(corpus[is_used & ~is_out])
        with warnings.catch_warnings(action="ignore", category=ScholarWarning):
            documents = to_score(other, corpus[is_out])
        for outcome, (values, known) in zip(outcomes, seen, strict=True):
            theirs, size = other.schema_.outcomes[outcome.name], len(outcome.levels)
            stated = np.zeros((is_out.sum(), size))
            places = Levels(outcome.levels).codes(pd.Series(theirs.levels, dtype=object))
            stated[:, places] = probabilities(other, documents, theirs)
            true = values if outcome.kind == "set" else values[:, None] == np.arange(size)
            parts[outcome.name].append(np.stack([stated, true[is_out]])[:, known[is_out]])
        if all(sum(part.shape[1] for part in each) >= ENOUGH for each in parts.values()):
            break
    return {name: tuple(np.concatenate(each, axis=1)) for name, each in parts.items()}


def _best_temperature(outcome: Outcome, stated: np.ndarray, true: np.ndarray) -> float:
    """By the Brier score, which a level that a refit never saw cannot make infinite."""

    def loss(log: float) -> float:
        tempered = temper(torch.tensor(stated), outcome.kind, np.exp(log)).numpy()
        return np.square(tempered - true).sum() + (log / PRIOR) ** 2 / 2

    return float(np.exp(minimize_scalar(loss, bounds=(-3, 3)).x))
