"""Carry a fit's weights into a larger pair, which has more topics, words, levels or times."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pyro_scholar.analysis.state import FitState
from pyro_scholar.core.objective import parameter_kinds
from pyro_scholar.core.sites import is_latent, is_per_document, is_real, support_of
from pyro_scholar.data.metadata.covariates import Covariates
from pyro_scholar.inference.pair import Pair
from pyro_scholar.parts.schema import Schema


class Axis(NamedTuple):
    """Something that grew to `size`. `places` says where each of its earlier positions now is."""

    places: np.ndarray
    size: int

    @classmethod
    def of(cls, earlier: Iterable[Any], now: Iterable[Any]) -> Axis:
        names = pd.Index(list(now))
        return cls(names.get_indexer(pd.Index(list(earlier))), len(names))

    def places_in(self, earlier: int, now: int) -> np.ndarray | None:
        """For a dimension that holds whole copies of this axis, and perhaps one more number.

        A layer that reads K scores and a length is such, and so is one that gives K means and K
        scales. For any other dimension it is None.
        """
        length = len(self.places)
        copies, rest = divmod(now - earlier, self.size - length)
        extra = earlier - copies * length
        if rest or copies < 1 or extra not in (0, 1):
            return None
        blocks = [self.places + copy * self.size for copy in range(copies)]
        return np.concatenate([*blocks, np.arange(now - extra, now)])


def grown_axes(earlier: Schema, now: Schema) -> list[Axis]:
    axes = [
        Axis.of(range(earlier.n_topics), range(now.n_topics)),
        Axis.of(earlier.vocabulary, now.vocabulary),
    ]
    for key, column in earlier.columns.items():
        if isinstance(column, Covariates):
            terms = zip(column.design.terms, now.columns[key].design.terms, strict=True)
            axes += [Axis.of(old.names, new.names) for old, new in terms]
    return [axis for axis in axes if axis.size > len(axis.places) and (axis.places >= 0).all()]


def index_in(earlier: torch.Size, now: torch.Size, axes: list[Axis]) -> tuple[Tensor, ...] | None:
    """Where an earlier tensor lies in its larger successor, or None if the axes do not say."""
    if len(earlier) != len(now):
        return None
    index = []
    for dim, (old, new) in enumerate(zip(earlier, now, strict=True)):
        places: np.ndarray | None = np.arange(old)
        if old != new:
            nearest = sorted(axes, key=lambda axis: abs(len(axis.places) - old))
            found = (axis.places_in(old, new) for axis in nearest)
            places = next((each for each in found if each is not None), None)
        if places is None:
            return None
        index.append(torch.tensor(places).reshape(-1, *[1] * (len(now) - dim - 1)))
    return tuple(index)


def global_values(state: FitState) -> dict[str, Tensor]:
    sites = state.pair.read(state.schema.blank_batch())[0]
    latents = {name: site for name, site in sites.items() if is_latent(site)}
    return {n: s["value"].detach().clone() for n, s in latents.items() if not is_per_document(s)}


def earlier_values(earlier: FitState, now: FitState) -> dict[str, Tensor]:
    """The global latents of the larger model, with the earlier values where it had them."""
    axes = grown_axes(earlier.schema, now.schema)
    old = global_values(earlier)
    sites = now.pair.read(now.schema.blank_batch())[0]
    values = {}
    for name, value in global_values(now).items():
        index = index_in(old[name].shape, value.shape, axes) if name in old else None
        if index is None:
            continue
        value[index] = old[name]
        prior = sites[name]["fn"]
        # Topics that are probabilities or rates have their start as deviations.
        is_converted = name == "topics" and not (is_real(prior) or hasattr(now.model, "start_from"))
        if not is_converted and support_of(prior).check(value).all():
            values[name] = value
    return values


class Held(NamedTuple):
    """The numbers of a weight or a buffer that keep their earlier values."""

    tensor: Tensor
    places: tuple[Tensor, ...]
    values: Tensor

    @torch.no_grad()
    def restore(self) -> None:
        self.tensor[self.places] = self.values.to(self.tensor)
        if self.tensor.grad is not None:
            self.tensor.grad[self.places] = 0


def inherit(earlier: Pair, now: Pair, axes: list[Axis]) -> list[Held]:
    """Copy the earlier weights in, and give those that training is to leave alone.

    They are all but the guide's posteriors of global latents, which the new documents may move. If
    one of the guide's layers cannot be carried over, its networks all learn anew from this start.
    """
    old = earlier.modules.state_dict()
    kinds = parameter_kinds(now.guide)
    held, networks = [], []
    is_whole = True
    for name, tensor in now.modules.state_dict(keep_vars=True).items():
        index = index_in(old[name].shape, tensor.shape, axes) if name in old else None
        is_network = kinds.get(tensor) in ("matrix", "bias")
        if kinds.get(tensor) == "story" and name in old and old[name].shape != tensor.shape:
            continue  # how a posterior lays out its numbers is its own affair, and it has a start
        if index is None:
            is_whole = is_whole and not is_network
            continue
        inherited = Held(tensor, index, old[name])
        inherited.restore()
        if is_network:
            networks.append(inherited)
        elif tensor not in kinds:
            held.append(inherited)
    return held + networks if is_whole else held
