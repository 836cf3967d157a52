"""The times at which a random walk has values, and where documents fall among them."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pyro_scholar.core.arguments import check_whole
from pyro_scholar.data.batch import Batch
from pyro_scholar.data.metadata.factors import MAX_WALK_STEPS
from pyro_scholar.errors import InputError, model_option
from pyro_scholar.parts.roles import wording_start
from pyro_scholar.parts.schema import Schema
from pyro_scholar.parts.terms import combine


class Timeline(nn.Module):
    """At most `n_times` of the times of `rw(time)`, with the first and the last among them.

    Attributes:
        names: The times, as text.
        gaps: The time since the one before, as a share of the whole span.
        wording_start: Times x words, or None: where a walk of word deviations may start.
    """

    def __init__(self, schema: Schema, time: Any, n_times: int = MAX_WALK_STEPS) -> None:
        super().__init__()
        if not isinstance(time, str):
            example = model_option("time", '"year"')
            raise InputError("Name a column of numbers or dates: ", example, f", not {time!r:.60}.")
        check_whole("n_times", n_times, 2)
        self.covariates = schema.covariates(f"rw(`{time}`)")
        term: Any = self.covariates.design.terms[0]
        times = term.gaps.cumsum()
        kept = np.linspace(0, term.width - 1, min(n_times, term.width)).round().astype(int)
        self.names = [term.names[place] for place in kept]
        gaps = np.diff(times[kept], prepend=0.0)
        shares = np.stack([np.interp(times, times[kept], unit) for unit in np.eye(len(kept))], 1)
        self.gaps = nn.Buffer(torch.tensor(gaps).to(schema.background), persistent=False)
        self.shares = nn.Buffer(torch.tensor(shares).to(schema.background), persistent=False)
        start = wording_start(schema, self.covariates, term)
        self.wording_start = None if start is None else start[kept]

    def forward(self, batch: Batch) -> Tensor:
        """Documents x times: weights that interpolate between times, and hold at the ends."""
        (rows,) = batch[self.covariates]
        return combine(rows.columns, rows.value, self.shares)

    def beyond(self, batch: Batch) -> Tensor:
        """Documents x 1: how far each lies outside the training times, as a share of the span."""
        return batch[self.covariates][0].novelty[:, None]
