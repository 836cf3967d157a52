"""A batch that holds each document once for every value of its discrete latents."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import torch
from pyro import poutine
from pyro.poutine.messenger import Messenger
from torch import Tensor

from pyro_scholar.data.batch import Batch
from pyro_scholar.errors import InputError, listing

MAX_COPIES = 100  # of a document, on average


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
        found = _Supports(names, batch)
        with poutine.block(), torch.no_grad(), torch.random.fork_rng([]), suppress(_Found), found:
            model(batch)
        owner, places = torch.arange(len(batch), device=batch.rows.device), dict[str, Tensor]()
        for name, support in found.supports.items():
            tried = found.is_free[name][owner, None] | (torch.arange(len(support)) == 0).to(
                owner.device
            )
            rows, place = tried.nonzero(as_tuple=True)
            owner, places = owner[rows], {n: p[rows] for n, p in places.items()} | {name: place}
            if len(owner) > MAX_COPIES * max(len(batch), 100):
                raise InputError(
                    f"The discrete latents {listing(places)} have over {MAX_COPIES} combinations "
                    "for each document, which is too many to sum over. Give them fewer values."
                )
        choices = {name: found.supports[name][place] for name, place in places.items()}
        copied = replace(batch.take(owner), choices=choices)
        return cls(copied, owner, len(batch), found.supports, places, found.is_free)

    def sum(self, values: Tensor) -> Tensor:
        return values.new_zeros(self.size, *values.shape[1:]).index_add(0, self.owner, values)

    def log_sum(self, logs: Tensor) -> Tensor:
        top = self._max(logs.detach())
        return top + self.sum((logs - top[self.owner]).exp()).log()

    def pick(self, logs: Tensor) -> Tensor:
        """One row for each document, drawn in proportion to exp(logs)."""
        noisy = logs - torch.empty_like(logs).exponential_().log()
        rows = torch.arange(len(logs), device=logs.device)
        return self._max(rows.where(noisy == self._max(noisy)[self.owner], 0))

    def _max(self, values: Tensor) -> Tensor:
        blank = values.new_zeros(self.size)
        return blank.scatter_reduce(0, self.owner, values, "amax", include_self=False)


class _Found(BaseException):
    """Ends a run. A model's own `except Exception` does not catch it."""


class _Supports(Messenger):
    def __init__(self, names: Collection[str], batch: Batch) -> None:
        super().__init__()
        self.names, self.everywhere = names, torch.ones_like(batch.rows).bool()
        self.supports, self.is_free = dict[str, Tensor](), dict[str, Tensor]()

    def _pyro_sample(self, msg: Any) -> None:
        if (name := msg["name"]) in self.names:
            self.supports[name] = msg["fn"].enumerate_support(expand=False)[:, 0]
            self.is_free[name] = self.everywhere & (True if msg["mask"] is None else msg["mask"])
            msg["value"] = self.supports[name][0].expand(msg["fn"].shape())
            if len(self.supports) == len(self.names):
                raise _Found
