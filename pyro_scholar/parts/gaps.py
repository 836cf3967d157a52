"""Missing covariates as latents: the first lines of any model, under `missing_covariates="latent"`.

    missing.x  ~ Categorical(p(x | the other covariates))       for a document that lacks x

The model then runs as if that value had been given, and the guide sums over the values.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from pyro import poutine
from torch import Tensor

from pyro_scholar.core.sites import PLATE
from pyro_scholar.data.batch import Batch
from pyro_scholar.data.metadata.gaps import Gaps
from pyro_scholar.errors import InputError


@dataclass
class FillGaps:
    """A hook that runs before a model's `forward`, and gives it a batch with no gaps."""

    gaps: Gaps

    def __call__(self, model: Any, arguments: tuple[Batch]) -> Batch:
        (batch,) = arguments
        gaps, read = batch[self.gaps]
        with poutine.block(hide=[PLATE]):  # the model's own plate is the one that is recorded
            plate = batch.plate
        chosen = {}
        for (name, state), gap in zip(self.gaps.state.items(), gaps, strict=True):
            with plate, poutine.mask(mask=gap.is_missing):
                prior = dist.Categorical(logits=gap.log_prior)
                chosen[name] = pyro.sample(
                    f"missing.{name}", prior, infer={"_names": state["names"]}
                )
        rows = torch.stack([gap.is_missing for gap in gaps]).any(0)
        if not rows.any():
            return batch
        if any(value.numel() > len(batch) for value in chosen.values()):
            raise InputError(
                "Missing covariates are filled in one draw at a time: use parallel=False."
            )

        cells = {
            key: cell[rows].numpy(force=True)
            for key, cell in zip(self.gaps.keys, read, strict=True)
        }
        for (name, state), gap in zip(self.gaps.state.items(), gaps, strict=True):
            is_missing = gap.is_missing[rows].numpy(force=True)
            places = chosen[name].flatten()[rows].numpy(force=True)
            for kind, candidates in state["candidates"].items():
                filler = np.take(candidates, places)
                cells[name, kind] = np.where(is_missing, filler, cells[name, kind])
        filled = {
            each.key: _put(rows, batch[each], each.from_cells(cells))
            for each in self.gaps.covariates
        }
        return replace(batch, columns={**batch.columns, **filled})


def _put(rows: Tensor, old: Any, new: Any) -> Any:
    if isinstance(old, Tensor):
        return old.index_put((rows,), torch.as_tensor(new).to(old))
    parts = [_put(rows, *pair) for pair in zip(old, new, strict=True)]
    return type(old)(*parts) if hasattr(old, "_fields") else tuple(parts)
