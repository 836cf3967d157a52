"""Missing covariates as latents: the first lines of any model, under `missing_covariates="latent"`.

    missing.x  ~ Categorical(p(x | the other covariates))       for a document that lacks x

The model then runs as if that value had been given, and the guide sums over the values.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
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


@dataclass
class FillGaps:
    """A hook that runs before a model's `forward`, and gives it a batch with no gaps."""

    gaps: Gaps

    def __call__(self, model: Any, arguments: tuple[Batch]) -> Batch:
        (batch,), state = arguments, self.gaps.state
        gaps, read = batch[self.gaps]
        with poutine.block(hide=[PLATE]):  # the model's own plate is the one that is recorded
            plate = batch.plate
        drawn = {}
        for name, gap in zip(state, gaps, strict=True):
            with plate, poutine.mask(mask=gap.is_missing):
                prior, infer = (
                    dist.Categorical(logits=gap.log_prior),
                    {"_names": state[name]["names"]},
                )
                drawn[name] = gap.is_missing, pyro.sample(f"missing.{name}", prior, infer=infer)
        rows = torch.stack([is_missing for is_missing, _ in drawn.values()]).any(0)
        if not rows.any():
            return batch

        cells = {
            k: cell[rows].numpy(force=True) for k, cell in zip(self.gaps.keys, read, strict=True)
        }
        for name, both in drawn.items():
            is_missing, chosen = (each[rows].numpy(force=True) for each in both)
            for kind, candidates in state[name]["candidates"].items():
                cells[name, kind] = np.where(
                    is_missing, np.take(candidates, chosen), cells[name, kind]
                )
        put = partial(_put, rows)
        filled = {
            each.key: put(batch[each], each.from_cells(cells)) for each in self.gaps.covariates
        }
        return replace(batch, columns={**batch.columns, **filled})


def _put(rows: Tensor, old: Any, new: Any) -> Any:
    if isinstance(old, Tensor):
        return old.index_put((rows,), torch.as_tensor(new).to(old))
    parts = [_put(rows, *pair) for pair in zip(old, new, strict=True)]
    return type(old)(*parts) if hasattr(old, "_fields") else tuple(parts)
