"""A batch that holds each document once for every value of its discrete latents."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import torch
from pyro import poutine
from torch import Tensor

from pyro_scholar.core.noise import Until
from pyro_scholar.data.batch import Batch
from pyro_scholar.errors import InputError, listing

MAX_COPIES = 100  # of a document, on average, as a step takes that many times as long
FEWEST_COUNTED = 100  # documents, so that the limit is not met by chance in a tiny batch


@dataclass(frozen=True)
class Copies:
    """A sum over the rows of one document is a sum over its discrete latents.

    Attributes:
        batch: The rows, with their values in `choices`.
        owner: Each row's document, among the `size` that were copied.
        supports, places: Each latent's values, and the position among them that each row has.
        is_free: For each latent, the documents in which it is not masked. The rest try one value.
    """

    batch: Batch
    owner: Tensor
    size: int
    supports: dict[str, Tensor]
    places: dict[str, Tensor]
    is_free: dict[str, Tensor]

    @classmethod
    def of(cls, model: Any, batch: Batch, names: Collection[str]) -> Copies:
        with poutine.block(), torch.no_grad(), torch.random.fork_rng([]), Until(names) as run:
            model(batch)
        owner = torch.arange(len(batch), device=batch.rows.device)
        supports, is_free = {}, {}
        places: dict[str, Tensor] = {}
        for name, site in run.sites.items():
            supports[name] = values_of(site["fn"])
            is_free[name] = torch.ones_like(batch.rows, dtype=torch.bool)
            if site["mask"] is not None:
                is_free[name] &= site["mask"]
            is_first = torch.arange(len(supports[name]), device=owner.device) == 0
            rows, place = (is_free[name][owner, None] | is_first).nonzero(as_tuple=True)
            owner = owner[rows]
            places = {other: each[rows] for other, each in places.items()}
            places[name] = place
            if len(owner) > MAX_COPIES * max(len(batch), FEWEST_COUNTED):
                raise InputError(
                    f"The discrete latents {listing(places)} have over {MAX_COPIES} combinations "
                    "for each document, which is too many to sum over. Give them fewer values."
                )
        choices = {name: supports[name][place] for name, place in places.items()}
        copied = replace(batch.take(owner), choices=choices)
        return cls(copied, owner, len(batch), supports, places, is_free)

    def sum(self, values: Tensor) -> Tensor:
        """Over each document's rows, which are the last dimension here and below."""
        return values.new_zeros(*values.shape[:-1], self.size).index_add(-1, self.owner, values)

    def log_sum(self, logs: Tensor) -> Tensor:
        top = self._max(logs.detach())
        return top + self.sum((logs - top[..., self.owner]).exp()).log()

    def log_shares(self, logs: Tensor) -> Tensor:
        """The log softmax over each document's rows."""
        return logs - self.log_sum(logs)[..., self.owner]

    def pick(self, logs: Tensor) -> Tensor:
        """One row for each document, drawn in proportion to exp(logs)."""
        noisy = logs - torch.empty_like(logs).exponential_().log()
        rows = torch.arange(len(logs), device=logs.device)
        return self._max(rows.where(noisy == self._max(noisy)[self.owner], 0))

    def _max(self, values: Tensor) -> Tensor:
        blank = values.new_zeros(*values.shape[:-1], self.size)
        owner = self.owner.expand_as(values)
        return blank.scatter_reduce(-1, owner, values, "amax", include_self=False)


def values_of(prior: Any) -> Tensor:
    """Each value that a document's discrete latent can have, along the first dimension."""
    return prior.enumerate_support(expand=False).reshape(-1, *prior.event_shape)
