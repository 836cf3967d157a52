"""Correlated posteriors for small global latents.

    q(z | earlier sites) = Normal(its prior) x Normal(evidence)

The prior is the model's own, at the sampled values of its parents. So a group follows its mean and
its spread as it does in the true posterior, and their marginals come out at the right width. The
evidence is learned. It moves with the earlier sites, and its precision is a product of one matrix
over a site's rows and one over its last dimension.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import pyro.distributions as dist
import torch
from pyro.nn import PyroModule
from scipy.linalg import helmert
from torch import Tensor, nn
from torch.distributions import biject_to

from pyro_scholar.core.sites import unwrap
from pyro_scholar.parts.priors import RandomWalk
from pyro_scholar.variational.gaussian import Gaussian
from pyro_scholar.variational.posteriors import Rotation, centre, is_real, walk_modes

MAX_SMALL = 20_000  # numbers in a site
MAX_WIDTH = 64  # of a covariance over the last dimension
MAX_ROWS, MAX_JOINT = 16, 320  # rows, and numbers, that are correlated within one site
MAX_DENSE, MAX_COUPLING = 64, 20_000  # weights that tie a site to an earlier one


def is_small(prior: Any, hints: dict[str, Any]) -> bool:
    return prior.shape().numel() <= MAX_SMALL and "word" not in (hints.get("axes") or {})


class CorrelatedPosterior(PyroModule):
    """`earlier` holds how far each earlier site was drawn from its mean, as rows x width.

    All of its numbers lie in one parameter, since Pyro spends time on each that a step reads.
    """

    def __init__(
        self, prior: Any, start: Tensor | None, earlier: list[Tensor], is_steady: bool
    ) -> None:
        super().__init__()
        self.is_steady = is_steady
        free = biject_to(prior.support).inv
        loc = centre(prior) if start is None else free(start.expand(prior.shape()))
        self.free_shape, event = loc.shape, loc.shape[len(prior.batch_shape) :]
        self.is_walk = isinstance(prior, RandomWalk)
        width = event[-1] if event and event[-1] <= MAX_WIDTH else 1
        if self.is_walk:
            self.modes, self.sizes = map(nn.Buffer, walk_modes(prior))
            loc = Rotation(self.modes, prior.event_dim).inv(loc)
        rows = loc.numel() // width
        self.table = rows, width
        joint = 1 < rows <= MAX_ROWS and rows * width <= MAX_JOINT and not prior.batch_shape
        self.block = rows * width if joint else width
        self.across, self.down = _Root(width), _Root(rows if joint else 1)
        self.ties = [_tie(self.table, other.shape) for other in earlier]
        parts = [
            (loc.detach().reshape(rows, width) @ self.across.basis.to(loc)).flatten(),  # its mean
            torch.full([rows if rows > 1 else width], 1.5),  # the logs of its sizes
            *(torch.zeros(math.prod(s)) for s in (self.across.shape, self.down.shape, *self.ties)),
        ]
        self.lengths = [len(part) for part in parts]
        self.numbers = nn.Parameter(torch.cat(parts))

    @property
    def loc(self) -> Tensor:
        """Near the centre on the unconstrained scale, for a large site to follow its spread."""
        return self._turned(self.numbers[: self.lengths[0]]).reshape(self.free_shape)

    def _turned(self, mean: Tensor) -> Tensor:
        """It is kept as a level and contrasts. The level's gradient would drown theirs in Adam."""
        return (mean.view(self.table) @ self.across.basis.to(mean).T).view(-1)

    def forward(self, prior: Any, earlier: list[Tensor]) -> Gaussian:
        mean, log_size, across, down, *ties = self.numbers.split(self.lengths)
        mean = self._turned(mean)
        for tie, shape, other in zip(ties, self.ties, earlier, strict=True):
            if len(tie):
                shift = (tie.view(shape) @ other.reshape(shape[1], -1)).view(-1)
                mean = mean.add(shift, alpha=shape[1] ** -0.5)
        mean, size = mean.view(-1, self.block), log_size.exp()
        if len(down):
            size = size.repeat_interleave(self.table[1])
            root = size[:, None] * torch.kron(self.down(down), self.across(across))
        else:
            root = size.view(self.table[0], -1, 1) * self.across(across)
        loc, scale = self._moments(prior, mean)
        before = (scale**-2).reshape(mean.shape).diag_embed()
        maps: list[Any] = [Rotation(self.modes, prior.event_dim)] if self.is_walk else []
        maps += [] if is_real(prior) else [biject_to(prior.support)]
        moments = (loc.reshape(mean.shape), before), (mean, root @ root.mT)
        posterior = Gaussian(prior, *moments, maps, self.is_steady, is_apart=True)
        posterior.table = self.table
        return posterior

    def _moments(self, prior: Any, mean: Tensor) -> tuple[Tensor, Tensor]:
        """The prior on the unconstrained scale. If it is not Normal, the evidence holds it too."""
        if self.is_walk:
            scale = (prior.steps.scale[:1] * self.sizes).expand(self.free_shape)
            return torch.zeros_like(mean), scale
        if isinstance(base := unwrap(prior), dist.Normal):
            return base.loc.expand(self.free_shape), base.scale.expand(self.free_shape)
        return mean, torch.full_like(mean, 100.0)


def _tie(own: Sequence[int], other: Sequence[int]) -> tuple[int, int]:
    """Number by number for tiny sites, or else row by row if their columns can be the same."""
    if math.prod(own) * math.prod(other) <= MAX_DENSE:
        return math.prod(own), math.prod(other)
    if own[1] == other[1] and own[0] * other[0] <= MAX_COUPLING:
        return own[0], other[0]
    return 0, 0


class _Root:
    """The root of a precision, from a matrix of its axes' log scales with their tilts below them.

    One axis starts as the constant direction, of which a softmax often leaves no evidence at all.
    """

    def __init__(self, size: int) -> None:
        self.shape = (size, size) if size > 1 else (0, 0)
        self.basis = torch.tensor(
            helmert(size, full=True).T.copy(), dtype=torch.get_default_dtype()
        )

    def __call__(self, numbers: Tensor) -> Tensor:
        basis = self.basis.to(numbers)
        if not len(numbers):
            return basis
        axes = numbers.view(self.shape)
        return basis.addmm(basis, axes.tril(-1), alpha=len(axes) ** -0.5) * axes.diagonal().exp()
