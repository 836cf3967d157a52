"""A fit in three steps: `prepare`, a loop, and `Run.finish`."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from pyro_scholar.analysis.account import account_of_rows, left_out_of_training, whole_account
from pyro_scholar.analysis.state import FitState, RecipeChoice
from pyro_scholar.core.arguments import check_whole
from pyro_scholar.core.devices import find_device
from pyro_scholar.data.batch import Batch, Dataset
from pyro_scholar.data.corpus import Corpus
from pyro_scholar.data.text.blocks import row_hashes
from pyro_scholar.errors import InputError, VerdictWarning, warn
from pyro_scholar.fitting.build import build
from pyro_scholar.fitting.calibration import calibrated
from pyro_scholar.fitting.finishing import summarised, with_draws
from pyro_scholar.fitting.identity import course_of_training
from pyro_scholar.fitting.settings import Settings
from pyro_scholar.fitting.storage import has_same_origin, restore_like
from pyro_scholar.inference.checkpoint import Checkpoint
from pyro_scholar.inference.feed import Feed
from pyro_scholar.inference.loop import end_training, optimise

OWN_LOOP = RecipeChoice("custom", "a loop of your own trained it")


class Run:
    """A model and a guide that are started and in training. `Scholar.prepare` gives one.

    Train them with `train`, or with your own `SVI` on `batches`, and then call `finish`.
    """

    def __init__(self, settings: Settings, state: FitState, data: Dataset) -> None:
        self._settings = copy(settings)
        self._state = state
        self._data = data
        self._seed: int = state.origin.settings["random_state"]
        self._device = find_device(settings.device)
        self._recipe = state.schema.recipe
        self._feed = Feed(data, self._recipe.batch_size, self._seed)
        self._n_batches = 0
        self._moving: list[str] | None = None
        self._is_finished = False
        state.pair.modules.to(self._device).train()

    @property
    def model(self) -> Any:
        return self._state.model

    @property
    def guide(self) -> Any:
        return self._state.guide

    def batches(self, n: int) -> Iterator[Batch]:
        """The next `n` minibatches, of the recipe's size. Their `progress` goes from 0 to 1."""
        check_whole("n", n, 0)
        for step, rows in enumerate(islice(self._feed.rows, n)):
            self._check_is_open()
            self._n_batches += 1
            yield self._data.batch(rows, step / n).to(self._device)

    def train(self, checkpoint: str | os.PathLike[str] | None = None) -> None:
        """The estimator's loop: SVI with the recipe's weights, optimiser and schedule."""
        self._check_is_open()
        state = self._state
        progress = None
        if checkpoint:
            progress = Checkpoint(Path(checkpoint).expanduser(), course_of_training(state))
        history, self._moving = optimise(
            state.pair,
            self._feed,
            self._data,
            self._recipe,
            self._settings.verbose,
            progress,
            self._device,
        )
        self._state = replace(state, history=history)

    def finish(self) -> Any:
        """A fitted `Scholar`, which can be scored, saved and reported. This ends the run."""
        fit: Any = copy(self._settings)
        fit.state_ = self._finished_state()
        if not fit.state_.verdict.ok:
            warn(fit.state_.verdict, kind=VerdictWarning)
        return fit

    def _finished_state(self) -> FitState:
        self._check_is_open()
        self._is_finished = True
        state = self._state
        if state.history.empty:
            state = _with_own_loop(state, self._n_batches)
        sample = replace(self._data, corpus_size=self._feed.data.size)
        end_training(state.pair, sample, state.schema.recipe, self._seed, self._device)
        return self._summarised(state)

    def _summarised(self, state: FitState) -> FitState:
        state = summarised(state, self._data, self._moving)
        data = replace(self._data, corpus_size=self._feed.data.size)
        state = with_draws(state, data, self._seed)
        state = replace(state, seen=np.unique(self._fingerprints()))
        return calibrated(state, self._settings.verbose, train)

    def _recall(self, folder: Path) -> FitState | None:
        """The saved model with this run's documents, if it is what `train` would give."""
        saved = restore_like(self._settings, folder)
        return self._with_documents(saved) if has_same_origin(self._state, saved) else None

    def _with_documents(self, state: FitState) -> FitState:
        own = self._state
        return replace(
            state, corpus=own.corpus, counts=own.counts, part=own.part, account=own.account
        )

    def _fingerprints(self) -> np.ndarray:
        return row_hashes(self._data.matrix)

    def _check_is_open(self) -> None:
        if self._is_finished:
            raise InputError("This run is finished, and its fit holds the pair. Prepare another.")


def prepare(settings: Settings, corpus: Corpus, answers: dict[str, Any] | None = None) -> Run:
    """`answers` are what the schema is to remember, in place of what this corpus would give."""
    return Run(settings, *started(settings, corpus, answers))


def started(
    settings: Settings, corpus: Corpus, answers: dict[str, Any] | None
) -> tuple[FitState, Dataset]:
    find_device(settings.device)  # refused now, and not after the texts are counted
    state, data = build(settings, corpus, answers)
    assert state.counts is not None
    left_out = left_out_of_training(state.schema, corpus, state.counts)
    account = account_of_rows(corpus.account, len(corpus), left_out)
    return replace(state, account=account), data


def train(settings: Settings, corpus: Corpus, answers: dict[str, Any] | None = None) -> FitState:
    """The three steps, for a refit. It neither prints the account nor warns of the verdict."""
    run = prepare(settings, corpus, answers)
    run.train()
    return run._finished_state()


def announce(run: Run) -> None:
    """Print what was read, and what is about to be fitted."""
    state = run._state
    schema = state.schema
    sizes = f"{schema.n_documents:,} documents, {schema.n_words:,} words, {schema.n_topics} topics."
    print(whole_account(state), file=sys.stderr)
    if state.topic_count:
        print(state.topic_count.advice, file=sys.stderr)
    print(sizes, state.origin.choice, file=sys.stderr)


def _with_own_loop(state: FitState, n_steps: int) -> FitState:
    """The record of a fit that had none of what only the estimator's loop applies."""
    recipe = replace(
        state.schema.recipe,
        kl_weight=1.0,
        weight_decay=0.0,
        steps=n_steps or None,
        epochs=None,
        tolerance=0.0,
    )
    origin = replace(state.origin, choice=OWN_LOOP)
    return replace(state, schema=state.schema.with_recipe(recipe), origin=origin)
