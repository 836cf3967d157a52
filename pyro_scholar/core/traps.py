"""Ways around those of Pyro's traps that a user's own loop would meet too."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from typing import Any

import pyro
import pyro.distributions as dist
import torch
from pyro.nn import PyroModule
from pyro.params.param_store import normalize_param_name
from pyro.poutine.runtime import _PYRO_STACK
from torch import Tensor
from torch.distributions import Distribution, register_kl


def active_handlers(kind: type) -> list[Any]:
    """Those of Pyro's handlers of this class that the running code is inside."""
    return [handler for handler in _PYRO_STACK if isinstance(handler, kind)]


def keep_own_parameters(module: PyroModule) -> None:
    """Have a model or guide train its own weights, whatever Pyro's global store holds."""
    if _claim_names not in module._forward_pre_hooks.values():
        module.register_forward_pre_hook(_claim_names)


def _claim_names(module: PyroModule, arguments: Any) -> None:
    """Before a run, drop from the store any other tensor that has one of the module's names.

    The store knows a weight by its name alone, so SVI would train that other one in its place.
    A messenger guide has no hooks of its own, so the model that it runs does this for it.
    """
    store = pyro.get_param_store()
    for owner in (module, *active_handlers(PyroModule)):
        own = {}
        for name, weight in owner.named_parameters(owner._pyro_name):
            own[name.removesuffix("_unconstrained")] = weight
            if not weight.is_contiguous():  # the store would keep a copy, and train that
                weight.data = weight.data.contiguous()
        for name, stored in list(store.named_parameters()):
            if own.get(normalize_param_name(name), stored) is not stored:
                del store[name]


class PointMass(dist.Delta):
    """A Delta that keeps its `log_density` in a KL divergence, where Pyro's own drops it.

    It also stays one value when a plate expands it to many draws, which would all be the same.
    """

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> PointMass:
        expanded = copy(self)
        expanded._batch_shape = torch.Size(batch_shape)
        expanded.log_density = self.log_density.expand(batch_shape)
        return expanded

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        if not sample_shape:
            return self.v
        return self.v.expand(self.shape(torch.Size(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        """A Delta would compare every weight with itself, which slows a step by a tenth."""
        if value.shape == self.v.shape and value.data_ptr() == self.v.data_ptr():
            return self.log_density
        return super().log_prob(value)


def _kl_of_point_mass(point: PointMass, prior: Distribution) -> Tensor:
    return point.log_density - prior.log_prob(point.v)


# Pyro's own rule is for its own base class, and torch warns if two different rules could apply.
for _prior in (Distribution, dist.Distribution):
    register_kl(PointMass, _prior)(_kl_of_point_mass)


def as_point_mass(value: Tensor, log_density: Tensor, event_dim: int) -> PointMass:
    """The density may have more dimensions than the value, for many draws of it."""
    point = PointMass(value, event_dim=event_dim).expand(log_density.shape)
    point.log_density = log_density
    return point
