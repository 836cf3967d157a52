"""The default guide, with a covariance between the dimensions of each document's latents.

    q(r | words) = Normal(mean, S (I + F F') S)     S = diag(scale); F is K x rank

Where two topics share words, more of one means less of the other. A diagonal posterior cannot say
so, and is too narrow. The encoder gives F for each document. `rank=None` is full rank.

A constrained latent has this Normal on its unconstrained scale. Global latents are as in the
default guide. The paper's posterior is diagonal.
"""

from numbers import Integral
from typing import Any

import pyro.distributions as dist
from pyro.nn import PyroModule
from torch import nn

from pyro_scholar import InputError, parts, variational

from .amortized import Amortized

SMALL_START = 0.1  # so F starts near the diagonal posterior. At zero it would have no gradient.


class LowRank(Amortized):
    diagonal = True

    def __init__(self, model: PyroModule, schema: parts.Schema, rank: int | None = None) -> None:
        super().__init__(model, schema)
        if rank is not None and (not isinstance(rank, Integral) or rank < 1):
            raise InputError(f"rank= must be a whole number above 0, or None, not {rank!r}.")
        self.factors = nn.ModuleDict()
        for choice in self.plan.values():
            if choice.kind == "diagonal" and len(choice.shape) == 1:  # a vector
                (size,) = choice.shape
                layer = nn.Linear(self.encoder.size, size * min(rank or size, size))
                layer.weight.data *= SMALL_START
                layer.bias.data *= SMALL_START
                self.factors[choice.key] = layer

    def document_posterior(self, key: str, prior: Any) -> Any:
        diagonal = super().document_posterior(key, prior)
        if key not in self.factors:
            return diagonal
        transforms = getattr(diagonal, "transforms", [])
        normal = variational.unwrap(diagonal.base_dist if transforms else diagonal)
        encoding = self.encode()
        factor = self.factors[key](encoding.hidden).unflatten(-1, (normal.loc.shape[-1], -1))
        has_words = encoding.lengths[:, None] > 0  # an empty document keeps its prior
        factor = (normal.scale * has_words)[..., None] * factor / factor.shape[-1]
        joint = dist.LowRankMultivariateNormal(normal.loc, factor, normal.scale**2)
        return dist.TransformedDistribution(joint, transforms) if transforms else joint
