"""Posteriors for any latent, whatever its support: what an adaptive guide is made of."""

from __future__ import annotations

from typing import Any

import pyro.distributions as dist
import torch
from pyro.nn import PyroModule
from torch import Tensor, nn
from torch.distributions import biject_to
from torch.nn.functional import hardshrink

from pyro_scholar.data.schema import Schema
from pyro_scholar.parts.priors import RandomWalk
from pyro_scholar.sites import unwrap


def start_values(model: Any, schema: Schema) -> dict[str, Tensor]:
    """Where sites start, given the recipe's start for SCHOLAR's topics.

    A model whose topics have another scale, order or form converts that start with a method
    `start_from(topics)`, which returns {site: value}.
    """
    # All zeros mean that the start is yet to be found, or that saved weights will be loaded.
    if schema.start.any() and hasattr(type(model), "start_from"):
        return model.start_from(schema.start)
    return {"topics": schema.start}


class FreePosterior(PyroModule):
    """A global latent's own Normal on the unconstrained scale, or its point estimate.

    A point estimate is rounded to exactly zero below `zero_below` whenever it is not in training.
    """

    def __init__(
        self, prior: Any, start: Tensor | None, point: bool, zero_below: float = 0.0
    ) -> None:
        super().__init__()
        self.point, self.zero_below = point, zero_below
        free = biject_to(prior.support).inv
        loc = _centre(prior) if start is None else free(start.expand(prior.shape()))
        self.loc = nn.Parameter(loc.detach().clone().contiguous())
        if not point:
            self.log_scale = nn.Parameter(torch.full_like(self.loc, -2.5))

    def forward(self, prior: Any) -> Any:
        if not self.point:
            return constrained_normal(prior, self.loc, self.log_scale.exp())
        value = biject_to(prior.support)(self.loc)
        return (
            hardshrink(value, self.zero_below) if self.zero_below and not self.training else value
        )


def _centre(prior: Any) -> Tensor:
    """Where a latent starts, on the unconstrained scale: the middle of its prior."""
    base = unwrap(prior)
    if isinstance(base, dist.Normal | dist.Laplace | RandomWalk):
        return prior.mean
    if isinstance(base, dist.HalfCauchy | dist.HalfNormal):
        return base.scale.log().expand(prior.shape())
    return biject_to(prior.support).inv(prior.sample([51])).median(0).values


def is_real(prior: Any) -> bool:
    support = prior.support
    while isinstance(support, dist.constraints.independent):
        support = support.base_constraint
    return support is dist.constraints.real


def constrained_normal(prior: Any, loc: Tensor, scale: Tensor) -> Any:
    """A Normal on the unconstrained scale, carried onto the prior's support."""
    normal = dist.Normal(loc, scale).to_event(loc.dim() - len(prior.batch_shape))
    if is_real(prior):
        return normal
    return dist.TransformedDistribution(normal, [biject_to(prior.support).with_cache()])


def is_simplex(prior: Any) -> bool:
    return prior.support is dist.constraints.simplex


def head_size(prior: Any) -> int:
    """How many numbers a head gives for a per-document latent. A simplex gets logits."""
    if is_simplex(prior):
        return prior.event_shape[0]
    return torch.Size(biject_to(prior.support).inverse_shape(prior.event_shape)).numel()


def amortized_posterior(prior: Any, head: nn.Module, encoding: Any) -> Any:
    """Run a head for one per-document latent, against its prior's moments where they are normal."""
    size = len(encoding.hidden)
    loc, scale = encoding.hidden.new_zeros(()), encoding.hidden.new_ones(())
    if isinstance(unwrap(prior), dist.Normal | dist.MultivariateNormal):
        loc, scale = prior.mean.reshape(size, -1), prior.stddev.reshape(size, -1)
    loc, scale = head(encoding, loc, scale)
    if is_simplex(prior):  # the stick-breaking coordinates of softmax(loc)
        rest = loc.flip(-1).logcumsumexp(-1).flip(-1)[:, 1:]
        later = torch.arange(rest.shape[1], 0, -1, device=loc.device)
        return constrained_normal(prior, loc[:, :-1] - rest + later.log(), scale[:, :-1])
    shape = biject_to(prior.support).inverse_shape(prior.shape())
    return constrained_normal(prior, loc.reshape(shape), scale.reshape(shape))
