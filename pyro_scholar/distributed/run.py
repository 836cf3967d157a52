"""A run whose steps the processes share."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from pyro_scholar.analysis.state import FitState
from pyro_scholar.core.devices import find_device
from pyro_scholar.data.batch import Batch
from pyro_scholar.data.corpus import Corpus
from pyro_scholar.data.text.blocks import row_hashes
from pyro_scholar.distributed.building import Built, build_together
from pyro_scholar.distributed.gradients import Share
from pyro_scholar.distributed.reading import team_of
from pyro_scholar.distributed.team import Team, join_team
from pyro_scholar.errors import InputError
from pyro_scholar.fitting.run import Run, started
from pyro_scholar.fitting.settings import Settings


class SharedRun(Run):
    """Each process trains on its share of every batch. Refits it does alone, as they are small."""

    def __init__(self, settings: Settings, built: Built, team: Team) -> None:
        super().__init__(settings, built.state, built.sample)
        self._built = built
        self._team = team
        own = built.sample if built.part is None else built.part
        self._feed = Share(team, own, built.state.schema.recipe.batch_size, self._seed)

    def batches(self, n: int) -> Iterator[Batch]:
        raise InputError("A loop of your own cannot be shared among processes. Leave torchrun out.")

    def _finished_state(self) -> FitState:
        return self._with_documents(super()._finished_state())

    def _with_documents(self, state: FitState) -> FitState:
        corpus, counts = self._built.drawn
        return replace(super()._with_documents(state), corpus=corpus, counts=counts)

    def _fingerprints(self) -> np.ndarray:
        return np.concatenate(self._team.gather(row_hashes(self._feed.data.matrix)))


def prepare_together(settings: Settings, corpus: Corpus, answers: dict[str, Any]) -> Run:
    """Each process gives the whole corpus, or its own part of one that was read from shards."""
    team = join_team(find_device(settings.device))
    if team_of(corpus).size > 1:
        return SharedRun(settings, build_together(settings, corpus, team, answers), team)
    state, data = started(settings, corpus, answers)
    return SharedRun(settings, Built(state, data, None, (corpus, state.counts)), team)
