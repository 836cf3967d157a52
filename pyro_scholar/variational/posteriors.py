"""Independent Normal posteriors, for a latent of any support.

Each is a Normal on the unconstrained scale, which a fixed map carries onto the prior's support.
"""

from __future__ import annotations

import math
from typing import Any

import pyro.distributions as dist
import torch
from pyro.nn import PyroModule
from torch import Tensor, nn
from torch.distributions import StickBreakingTransform, Transform, biject_to, constraints
from torch.nn.functional import logsigmoid, pad

from pyro_scholar.core.sites import is_real, support_of, unwrap
from pyro_scholar.core.traps import PointMass
from pyro_scholar.parts.priors import RandomWalk

LOG_SCALE = -2.5  # a global latent starts narrow, so that its noise does not upset the first steps
LOG_SHARE = -0.7  # a pooled weight's scale starts at half of its spread
WALK_EVIDENCE = 10.0  # the data's precision for a walk at the start, over that of its first value
MEDIAN_OF = 51  # draws from a prior whose middle has no formula

# Newer releases of torch give a mixture a support of its own, and no map onto it.
if hasattr(constraints, "MixtureSameFamilyConstraint"):
    biject_to.register(
        constraints.MixtureSameFamilyConstraint, lambda mixed: biject_to(mixed.base_constraint)
    )


def point_mass(prior: Any, value: Tensor) -> PointMass:
    """A Delta. On a simplex it is at the mode of the logits, as its own may lie in a corner."""
    if support_of(prior) is not constraints.simplex:
        return PointMass(value, event_dim=prior.event_dim)
    log_jacobian = value.log().flatten(-prior.event_dim).sum(-1)
    return PointMass(value, -log_jacobian, prior.event_dim)


class GlobalPosterior(PyroModule):
    """What all Normal posteriors of global latents share: the scale on which they are Normal.

    That is the unconstrained one, or for a random walk that of its modes: waves from slow to fast.
    Neighbouring times move together, so a posterior that is independent over times is jagged, and
    the walk's learned scale then measures that noise. The modes are independent under the prior,
    and under the exact posterior too if the data are spread evenly over the times.

    Attributes:
        modes: For a walk, times x modes.
        sizes: Each mode's standard deviation, over that of the walk's first value.
    """

    def __init__(self, prior: Any) -> None:
        super().__init__()
        self.is_walk = isinstance(prior, RandomWalk)
        if not self.is_walk:
            return
        steps = prior.steps.scale.detach().reshape(prior.event_shape[0], -1)[:, 0].cpu().double()
        variances = (steps / steps[0]).square().cumsum(0)
        sizes, modes = torch.linalg.eigh(torch.minimum(variances[:, None], variances))
        sizes = sizes.clamp(min=1e-12).sqrt().reshape(-1, *[1] * (prior.event_dim - 1))
        self.modes = nn.Buffer(modes.to(prior.mean).contiguous())
        self.sizes = nn.Buffer(sizes.to(prior.mean))

    def first_loc(self, prior: Any, start: Tensor | None) -> Tensor:
        loc = unconstrained_start(prior, start)
        return Rotation(self.modes, prior.event_dim).inv(loc) if self.is_walk else loc

    def transforms(self, prior: Any) -> list[Transform]:
        return [Rotation(self.modes, prior.event_dim)] if self.is_walk else onto_support(prior)

    def normal(self, prior: Any, loc: Tensor, scale: Tensor) -> Any:
        return _carried(prior, loc, scale, self.transforms(prior))


class NormalPosterior(GlobalPosterior):
    """A mean and a scale for each number."""

    def __init__(self, prior: Any, start: Tensor | None) -> None:
        super().__init__(prior)
        self.loc = nn.Parameter(self.first_loc(prior, start))
        self.log_scale = nn.Parameter(torch.full_like(self.loc, LOG_SCALE))

    def forward(self, prior: Any, drawn: Any = None) -> Any:
        return self.normal(prior, self.loc, self.log_scale.exp())


class PooledPosterior(GlobalPosterior):
    """The same, with scales that are shares of a learned spread, whose posterior is `spread`.

    Most of a group's words have little data, so their scales must follow the spread. Stored apart,
    each holds the other back, and both stay near their start. The spread's gradient is noisier
    this way, which only a site with many weights can afford.
    """

    def __init__(self, prior: Any, start: Tensor | None, spread: Any) -> None:
        super().__init__(prior)
        self.spread = (spread,)  # in a tuple, so that its weights keep their one owner
        self.loc = nn.Parameter(self.first_loc(prior, start))
        self.log_share = nn.Parameter(torch.full_like(self.loc, LOG_SHARE))

    def forward(self, prior: Any, drawn: Any = None) -> Any:
        log_spread = self.spread[0].loc
        return self.normal(prior, self.loc, (log_spread + self.log_share).exp())


class WalkPosterior(GlobalPosterior):
    """A mean and a scale for each mode of a random walk, as shares of the prior's scale."""

    def __init__(self, prior: RandomWalk, start: Tensor | None) -> None:
        super().__init__(prior)
        self.loc = nn.Parameter(self.first_loc(prior, start) / self.sizes)
        # The data say much about slow modes, and little about fast ones.
        share = (1 + WALK_EVIDENCE * self.sizes**2).rsqrt()
        self.log_share = nn.Parameter(share.log().expand(prior.shape()).clone())

    def forward(self, prior: RandomWalk, drawn: Any = None) -> Any:
        scale = prior.first_scale * self.sizes * self.log_share.exp()
        return self.normal(prior, self.loc * self.sizes, scale)


def head_size(prior: Any) -> int:
    """How many numbers a head gives for a per-document latent. A simplex gets logits."""
    if prior.support is constraints.simplex:
        return prior.event_shape[0]
    return unconstrained_shape(prior).numel()


def amortized_posterior(prior: Any, head: Any, encoding: Any) -> Any:
    """For a per-document latent: the Normal that `head(encoding, mean, scale)` makes of a prior."""
    loc, scale = head(encoding, *_moments(prior, encoding.hidden))
    if prior.support is constraints.simplex:  # the stick-breaking coordinates of softmax(loc)
        rest = loc.flip(-1).logcumsumexp(-1).flip(-1)[..., 1:]
        later = torch.arange(rest.shape[-1], 0, -1, device=loc.device)
        loc = loc[..., :-1] - rest + later.log()
        scale = scale[..., :-1]
    shape = loc.shape[:-1] + unconstrained_shape(prior)
    return _carried(prior, loc.reshape(shape), scale.reshape(shape), onto_support(prior))


def _moments(prior: Any, like: Tensor) -> tuple[Tensor, Tensor]:
    """A prior's mean and scale where a head works, documents x numbers. Or else 0 and 1."""
    base = unwrap(prior)
    is_mixture = isinstance(base, dist.MixtureSameFamily) and is_real(prior)
    if is_mixture or isinstance(base, dist.Normal | dist.MultivariateNormal):
        loc, scale = prior.mean, prior.stddev
    elif isinstance(base, dist.Gamma | dist.Dirichlet):  # the moments of a Gamma's log
        concentration = base.concentration.expand(prior.shape())
        loc, scale = concentration.digamma(), concentration.polygamma(1).sqrt()
        if isinstance(base, dist.Gamma):
            loc = loc - base.rate.log()
    else:
        return like.new_zeros(()), like.new_ones(())
    return loc.reshape(*prior.batch_shape, -1), scale.reshape(*prior.batch_shape, -1)


def _carried(prior: Any, loc: Tensor, scale: Tensor, transforms: list[Transform]) -> Any:
    normal = dist.Normal(loc, scale).to_event(len(unconstrained_shape(prior)))
    return dist.TransformedDistribution(normal, transforms) if transforms else normal


def onto_support(prior: Any) -> list[Transform]:
    """The maps from the unconstrained scale. They remember their last value, to spare inverses."""
    if is_real(prior):
        return []
    if prior.support is constraints.simplex:
        return [Sticks(cache_size=1)]
    return [biject_to(prior.support).with_cache()]


def unconstrained_shape(prior: Any) -> torch.Size:
    """That of one value."""
    shape = biject_to(prior.support).inverse_shape(prior.shape())
    return torch.Size(shape[len(prior.batch_shape) :])


def unconstrained_start(prior: Any, start: Tensor | None) -> Tensor:
    """A new tensor for a latent's start. With none given, it is the middle of the prior."""
    unconstrain = biject_to(prior.support).inv
    base = unwrap(prior)
    if start is not None:
        loc = unconstrain(start.expand(prior.shape()))
    elif isinstance(base, dist.Normal | dist.Laplace | RandomWalk):
        loc = prior.mean
    elif isinstance(base, dist.HalfCauchy | dist.HalfNormal):
        loc = base.scale.log().expand(prior.shape())
    else:
        loc = unconstrain(prior.sample([MEDIAN_OF])).median(0).values
    return loc.detach().to(torch.get_default_dtype()).clone(memory_format=torch.contiguous_format)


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
