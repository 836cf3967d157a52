"""A likelihood for values of which some are only lower bounds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from pyro.distributions import TorchDistribution
from torch import Tensor


class Censored(TorchDistribution):
    """`base`, whose `log_prob` is log P(Y > value) where `is_bound`. A draw is never censored."""

    arg_constraints: ClassVar[dict[str, Any]] = {}

    def __init__(self, base: Any, is_bound: Tensor) -> None:
        self.base, self.is_bound = base.expand(is_bound.shape), is_bound
        super().__init__(is_bound.shape, validate_args=False)

    @property
    def support(self) -> Any:
        return self.base.support

    @property
    def mean(self) -> Tensor:
        return self.base.mean

    @property
    def variance(self) -> Tensor:
        return self.base.variance

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.base.sample(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return torch.where(
            self.is_bound, _log_survival(self.base, value), self.base.log_prob(value)
        )


def _log_survival(base: Any, value: Tensor) -> Tensor:
    """1 - cdf rounds to zero in the tail, and then has no gradient. These families avoid it."""
    if isinstance(base, torch.distributions.Weibull):
        return -((value / base.scale) ** base.concentration)
    if isinstance(base, torch.distributions.Exponential):
        return -base.rate * value
    if isinstance(base, torch.distributions.LogNormal):
        return _log_survival(base.base_dist, value.log())
    if isinstance(base, torch.distributions.Normal):
        return torch.special.log_ndtr((base.loc - value) / base.scale)
    try:
        return (1 - base.cdf(value)).clamp(min=1e-30).log()
    except NotImplementedError:
        raise TypeError(f"A censored {type(base).__name__} needs a `cdf`.") from None
