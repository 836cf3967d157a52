"""Posteriors for any latent, whatever its support: what an adaptive guide is made of."""

from __future__ import annotations

import math
from typing import Any

import pyro.distributions as dist
import torch
from pyro.nn import PyroModule
from torch import Tensor, nn
from torch.distributions import StickBreakingTransform, Transform, biject_to, constraints
from torch.nn.functional import hardshrink, logsigmoid, pad

from pyro_scholar.core.sites import support_of, unwrap
from pyro_scholar.parts.priors import RandomWalk

# Newer releases of torch give a mixture a support of its own, and no map onto it.
if _mixed := getattr(constraints, "MixtureSameFamilyConstraint", None):
    biject_to.register(_mixed, lambda support: biject_to(support.base_constraint))


def global_posterior(
    prior: Any, start: Tensor | None, point: bool, zero_below: float, spread: Any
) -> Any:
    """The module that gives a global latent's posterior when it is called with the prior.

    `spread` is the posterior of the latent's learned scale, if its site names one.
    """
    if not point and isinstance(prior, RandomWalk):
        return WalkPosterior(prior, start)
    if not point and spread is not None:
        return PooledPosterior(prior, start, spread)
    return FreePosterior(prior, start, point, zero_below)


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
        loc = centre(prior) if start is None else free(start.expand(prior.shape()))
        self.loc = nn.Parameter(loc.detach().to(torch.get_default_dtype()).clone().contiguous())
        if not point:
            self.log_scale = nn.Parameter(torch.full_like(self.loc, -2.5))

    def forward(self, prior: Any) -> Any:
        if not self.point:
            return constrained_normal(prior, self.loc, self.log_scale.exp())
        value = biject_to(prior.support)(self.loc)
        if self.zero_below and not self.training:
            value = hardshrink(value, self.zero_below)
        if (
            support_of(prior) is dist.constraints.simplex
        ):  # the mode of its logits. Its own may lie at a corner.
            return _Point(
                value, -value.log().reshape(*prior.batch_shape, -1).sum(-1), prior.event_dim
            )
        return _Point(value, event_dim=prior.event_dim)


class _Point(dist.Delta):
    """A Delta that does not compare every weight with itself to find its own density."""

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        """The weights themselves and no view of them, so that a part can tell a parameter."""
        return super().rsample(sample_shape) if sample_shape else self.v

    def log_prob(self, x: Tensor) -> Tensor:
        is_own = x.shape == self.v.shape and x.data_ptr() == self.v.data_ptr()
        return self.log_density if is_own else super().log_prob(x)


class PooledPosterior(PyroModule):
    """A mean-field Normal whose scales are shares of a learned spread.

    The family is `FreePosterior`'s. But most of a group's words have little data, so their scales
    must follow the spread. Stored apart, each holds the other back, and both stay near their start.
    The spread's gradient is noisier this way, which only a site with many weights can afford.
    """

    def __init__(self, prior: Any, start: Tensor | None, spread: Any) -> None:
        super().__init__()
        self.spread = (spread,)  # in a tuple, so that its weights keep their one owner
        self.loc = FreePosterior(prior, start, point=True).loc
        self.log_share = nn.Parameter(torch.full_like(self.loc, -0.7))

    def forward(self, prior: Any) -> Any:
        return constrained_normal(prior, self.loc, (self.spread[0].loc + self.log_share).exp())


class WalkPosterior(PyroModule):
    """A Normal for a random walk, independent over its modes: waves from slow to fast.

    Neighbouring times move together. A posterior that is independent over times is jagged, and
    the walk's learned scale then measures that noise. The modes are independent under the prior,
    and under the exact posterior too if the data are spread evenly over the times.
    """

    def __init__(self, prior: RandomWalk, start: Tensor | None) -> None:
        super().__init__()
        self.modes, self.sizes = map(nn.Buffer, walk_modes(prior))
        start = prior.mean if start is None else start.to(prior.mean).expand(prior.shape())
        self.loc = nn.Parameter(Rotation(self.modes, prior.event_dim).inv(start) / self.sizes)
        # A share of the prior's scale. The data say much about slow modes and little of fast ones.
        share = (1 + 10 * self.sizes**2).rsqrt()
        self.log_share = nn.Parameter(share.log().expand(prior.shape()).clone())

    def forward(self, prior: RandomWalk) -> Any:
        scale = prior.steps.scale[:1] * self.sizes * self.log_share.exp()
        normal = dist.Normal(self.loc * self.sizes, scale).to_event()
        return dist.TransformedDistribution(normal, [Rotation(self.modes, prior.event_dim)])


def walk_modes(prior: RandomWalk) -> tuple[Tensor, Tensor]:
    """Times x modes, and each mode's standard deviation over that of the walk's first value."""
    steps = prior.steps.scale.detach().reshape(prior.event_shape[0], -1)[:, 0].cpu().double()
    variances = (steps / steps[0]).square().cumsum(0)
    sizes, modes = torch.linalg.eigh(torch.minimum(variances[:, None], variances))
    sizes = sizes.clamp(min=1e-12).sqrt().reshape(-1, *[1] * (prior.event_dim - 1))
    return modes.to(prior.mean).contiguous(), sizes.to(prior.mean)


class Rotation(Transform):
    """An orthogonal matrix times the first of `dims` event dimensions."""

    bijective = True

    def __init__(self, matrix: Tensor, dims: int) -> None:
        super().__init__(cache_size=1)
        self.matrix, self.dims = matrix, dims
        self.domain = self.codomain = dist.constraints.independent(dist.constraints.real, dims)

    def _call(self, x: Tensor) -> Tensor:
        return self._times(self.matrix, x)

    def _inverse(self, y: Tensor) -> Tensor:
        return self._times(self.matrix.T, y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x.new_zeros(x.shape[: -self.dims])

    def _times(self, matrix: Tensor, x: Tensor) -> Tensor:
        return (matrix @ x.reshape(*x.shape[: -self.dims], len(matrix), -1)).reshape(x.shape)


def centre(prior: Any) -> Tensor:
    """Where a latent starts, on the unconstrained scale: the middle of its prior."""
    base = unwrap(prior)
    if isinstance(base, dist.Normal | dist.Laplace | RandomWalk):
        return prior.mean
    if isinstance(base, dist.HalfCauchy | dist.HalfNormal):
        return base.scale.log().expand(prior.shape())
    return biject_to(prior.support).inv(prior.sample([51])).median(0).values


def is_real(prior: Any) -> bool:
    return support_of(prior) is dist.constraints.real


def constrained_normal(prior: Any, loc: Tensor, scale: Tensor) -> Any:
    """A Normal on the unconstrained scale, carried onto the prior's support."""
    normal = dist.Normal(loc, scale).to_event(loc.dim() - len(prior.batch_shape))
    if is_real(prior):
        return normal
    onto = Sticks() if is_simplex(prior) else biject_to(prior.support)
    return dist.TransformedDistribution(normal, [onto.with_cache()])


class Sticks(StickBreakingTransform):
    """The same map, by logs. A product of many short sticks underflows, and its gradient with it.

    A share below `FLOOR` is raised to that, and its log keeps the true gradient.
    """

    FLOOR = math.log(1e-25)

    def with_cache(self, cache_size: int = 1) -> Sticks:
        return Sticks(cache_size=cache_size)

    def _call(self, x: Tensor) -> Tensor:
        x = x - torch.arange(x.shape[-1], 0, -1, dtype=x.dtype, device=x.device).log()
        logs = pad(logsigmoid(x), [0, 1]) + pad(logsigmoid(-x).cumsum(-1), [1, 0])
        return (logs + (self.FLOOR - logs.detach()).clamp(min=0)).exp()


def is_simplex(prior: Any) -> bool:
    return prior.support is dist.constraints.simplex


def head_size(prior: Any) -> int:
    """How many numbers a head gives for a per-document latent. A simplex gets logits."""
    if is_simplex(prior):
        return prior.event_shape[0]
    return torch.Size(biject_to(prior.support).inverse_shape(prior.event_shape)).numel()


def amortized_posterior(prior: Any, head: Any, encoding: Any) -> Any:
    """Run a head for one per-document latent, against its prior's moments where they are known."""
    size = len(encoding.hidden)
    loc, scale = encoding.hidden.new_zeros(()), encoding.hidden.new_ones(())
    base = unwrap(prior)
    is_mixture = isinstance(base, dist.MixtureSameFamily) and is_real(prior)
    if is_mixture or isinstance(base, dist.Normal | dist.MultivariateNormal):
        loc, scale = prior.mean.reshape(size, -1), prior.stddev.reshape(size, -1)
    elif isinstance(base, dist.Gamma | dist.Dirichlet):  # the moments of a Gamma's log
        shape = base.concentration.expand(prior.shape())
        loc = shape.digamma() - (base.rate.log() if isinstance(base, dist.Gamma) else 0)
        loc, scale = loc.reshape(size, -1), shape.polygamma(1).sqrt().reshape(size, -1)
    loc, scale = head(encoding, loc, scale)
    if is_simplex(prior):  # the stick-breaking coordinates of softmax(loc)
        rest = loc.flip(-1).logcumsumexp(-1).flip(-1)[:, 1:]
        later = torch.arange(rest.shape[1], 0, -1, device=loc.device)
        return constrained_normal(prior, loc[:, :-1] - rest + later.log(), scale[:, :-1])
    shape = biject_to(prior.support).inverse_shape(prior.shape())
    return constrained_normal(prior, loc.reshape(shape), scale.reshape(shape))
