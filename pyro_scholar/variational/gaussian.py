"""The product of a Normal prior and Normal evidence, as one distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from pyro.distributions import Normal, TorchDistribution
from torch import Tensor
from torch.distributions import ComposeTransform, Transform


class Gaussian(TorchDistribution):
    """Independent blocks of correlated numbers, in a site's shape and carried onto its support.

    A Normal inside Pyro's wrappers would do, but would take several times as long to build and
    to score. This one keeps the noise of its last draw, from which the density is immediate.

    Attributes:
        loc, root: Blocks x size, and blocks x size x size. A draw is loc + root @ noise.
        away: How far the last draw lay from `loc`.
        table: For a global site, its numbers as rows x width.
        noise_of: Blocks that have the same number here are drawn with the same noise.
    """

    arg_constraints: ClassVar[dict[str, Any]] = {}
    has_rsample = True
    table: tuple[int, int] | None = None
    noise_of: Tensor | None = None

    def __init__(
        self,
        prior: Any,
        before: tuple[Tensor, Tensor],
        evidence: tuple[Tensor, Tensor],
        maps: Sequence[Transform] = (),
        is_steady: bool = False,
        is_apart: bool = False,
    ) -> None:
        """`before` and `evidence` are each a mean and a precision matrix, on the free scale.

        Args:
            is_steady: Leave the evidence's score out of the gradient.
            is_apart: Let that precision learn from the width alone. It moves the centre too, and
                would be kept busy with the errors that the evidence's mean is there to mend.
        """
        loc, root = _product(*before, *evidence, is_apart)
        self.evidence, self.is_steady, self.is_apart = evidence, is_steady, is_apart
        self.loc, self.root, self.onto = loc, root, ComposeTransform(list(maps))
        self.free_shape = self.onto.inverse_shape(prior.shape())
        self._support, self._last = prior.support, (loc, loc, loc)
        self.away = torch.zeros_like(loc)
        super().__init__(prior.batch_shape, prior.event_shape, validate_args=False)

    @property
    def support(self) -> Any:
        return self._support

    @property
    def mean(self) -> Tensor:
        """The centre, which is the mean if the support is the real numbers."""
        return self.onto(self.loc.reshape(self.free_shape))

    @property
    def variance(self) -> Tensor:
        if self.onto.parts:
            raise NotImplementedError
        return self.marginals()[0].variance

    def marginals(self) -> tuple[Any, list[Transform]]:
        """Each number's own Normal on the unconstrained scale, and the maps onto the support."""
        scale = self.root.square().sum(-1).sqrt().reshape(self.free_shape)
        return Normal(self.loc.reshape(self.free_shape), scale, False), self.onto.parts

    def from_noise(self, noise: Tensor) -> Tensor:
        """Noise for one block serves them all."""
        self.away = (self.root * noise[..., None, :]).sum(-1)
        free = (self.loc + self.away).reshape(noise.shape[:-2] + self.free_shape)
        self._last = self.onto(free), free, noise
        return self._last[0]

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = self.loc.new_empty(*sample_shape, *self.loc.shape).normal_()
        if self.noise_of is not None:
            noise = noise[..., self.noise_of.unique(return_inverse=True)[1], :]
        return self.from_noise(noise)

    def log_prob(self, value: Tensor) -> Tensor:
        last, free, noise = self._last
        leading = value.shape[: value.dim() - len(self.shape())]
        if value is not last:
            free = self.onto.inv(value)
            away = free.reshape(*leading, *self.loc.shape) - self.loc
            noise = torch.linalg.solve_triangular(self.root, away[..., None], upper=True)[..., 0]
        each = -(noise.square() + math.log(2 * math.pi)) / 2 - self.root.diagonal(0, -2, -1).log()
        if value is last and self.is_steady and torch.is_grad_enabled() and not leading:
            each = each - self._score(*self.evidence)
        total = each.reshape(*leading, *self.batch_shape, -1).sum(-1)
        if self.onto.parts:
            total = total - self.onto.log_abs_det_jacobian(free, value).reshape(
                *total.shape, -1
            ).sum(-1)
        return total

    def _score(self, mean: Tensor, precision: Tensor) -> Tensor:
        """Zero, with the gradient of the last draw's log density with respect to the evidence.

        That gradient has a mean of zero. Without it the ELBO's own is as unbiased, and its noise
        fades as the posterior comes right (Roeder, Wu and Duvenaud 2017).
        """
        away, root = self.away.detach(), self.root.detach()
        # A global site keeps its mean's score, which cancels noise in the sites that it is tied to.
        ahead = away if self.is_apart else away + 2 * (self.loc.detach() - mean)
        score = (precision * (root @ root.mT - away[:, :, None] * ahead[:, None, :])).sum(-1) / 2
        return score - score.detach()


def _product(
    loc: Tensor, prior: Tensor, mean: Tensor, evidence: Tensor, is_apart: bool
) -> tuple[Tensor, Tensor]:
    """The `loc` and `root` of the product of two Normals, given by means and precision matrices."""
    held = evidence.detach() if is_apart else evidence
    if loc.shape[-1] == 1:
        return loc + (mean - loc) * (held / (prior + held))[..., 0], (prior + evidence).rsqrt()
    identity = torch.eye(loc.shape[-1], dtype=loc.dtype, device=loc.device)
    # A little more on the diagonal keeps the sum positive definite through rounding.
    lower = torch.linalg.cholesky_ex(torch.addcmul(prior, evidence, 1 + 1e-5 * identity)).L
    root = torch.linalg.solve_triangular(lower.mT, identity, upper=True)
    covariance = root @ root.mT
    pull = (mean - loc)[:, None] @ evidence @ covariance
    if is_apart:  # take away the gradient that the evidence's precision has through the centre
        rest = (mean - loc)[:, None] - pull
        pull = pull - rest.detach() @ (evidence - held) @ covariance.detach()
    return loc + pull[:, 0], root
