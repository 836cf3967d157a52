"""The product of a Normal prior and Normal evidence with full covariances, and a skew for it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import torch
from pyro.distributions import Normal, TorchDistribution, constraints
from torch import Tensor
from torch.distributions import ComposeTransform, Transform

from pyro_scholar.core.sites import is_real

MAX_WIDTH = 64  # of a full covariance, whose cost grows with the cube of its width
JITTER = 1e-5  # more of the evidence's diagonal keeps the sum positive definite through rounding
HALVINGS = 40  # in the search for a skew's inverse, which is then as exact as a double


class Factor(NamedTuple):
    """A Normal for each of some independent blocks of numbers."""

    mean: Tensor  # blocks x size
    precision: Tensor  # blocks x size x size


class Gaussian(TorchDistribution):
    """The product of two factors on the unconstrained scale, in the shape of a site's `prior`.

    A Normal inside Pyro's wrappers would do, but would take several times as long to build and
    to score. This one keeps the noise of its last draw, from which the density is immediate.

    Args:
        drops_score: Leave the evidence's score out of the gradient. See `_score`.
        is_global: Let the evidence's precision learn from the posterior's width alone. It moves
            the centre too, and would be kept busy with errors that the evidence's mean should mend.

    Attributes:
        loc, root: Blocks x size, and blocks x size x size. A draw is loc + root @ noise.
        transforms: The maps that carry a draw onto the support.
        deviation: How far the last draw lay from `loc`.
        noise_group: For each document. Those of one group are drawn with the same noise.
    """

    arg_constraints: ClassVar[dict[str, Any]] = {}
    has_rsample = True
    noise_group: Tensor | None = None

    def __init__(
        self,
        prior: Any,
        before: Factor,
        evidence: Factor,
        transforms: Sequence[Transform] = (),
        drops_score: bool = False,
        is_global: bool = False,
    ) -> None:
        self.loc, self.root = _product(before, evidence, is_global)
        self.evidence = evidence
        self.drops_score = drops_score
        self.is_global = is_global
        self.transforms = list(transforms)
        self.free_shape = self.onto.inverse_shape(prior.shape())
        self.deviation = torch.zeros_like(self.loc)
        self._support = prior.support
        self._last = self.loc, self.loc, self.loc  # the last draw, before its maps, and its noise
        super().__init__(prior.batch_shape, prior.event_shape, validate_args=False)

    @property
    def support(self) -> Any:
        return self._support

    @property
    def onto(self) -> Transform:
        return ComposeTransform(self.transforms)

    @property
    def scale(self) -> Tensor:
        """Each number's own standard deviation, beside `loc`."""
        return self.root.square().sum(-1).sqrt()

    @property
    def base_dist(self) -> Any:
        """Each number's own Normal, before the `transforms`."""
        return Normal(self.loc.reshape(self.free_shape), self.scale.reshape(self.free_shape), False)

    @property
    def mean(self) -> Tensor:
        """The centre, which is the mean if there are no transforms."""
        return self.onto(self.loc.reshape(self.free_shape))

    @property
    def variance(self) -> Tensor:
        """Before any skew."""
        if not is_real(self):
            raise NotImplementedError
        return self.base_dist.variance

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> Any:
        return self if tuple(batch_shape) == self.batch_shape else super().expand(batch_shape)

    def from_noise(self, noise: Tensor | None) -> Tensor:
        """The centre, or a draw. Noise for one block serves them all."""
        if noise is None:
            return self.mean
        return self._draw(noise.flatten()[: self.loc.numel()].view(-1, self.loc.shape[1]))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = self.loc.new_empty(*sample_shape, *self.loc.shape).normal_()
        if self.noise_group is not None:
            _, groups = self.noise_group.unique(return_inverse=True)
            noise = noise.unflatten(-2, (-1, len(groups)))[..., groups, :].flatten(-3, -2)
        return self._draw(noise)

    def _draw(self, noise: Tensor) -> Tensor:
        self.deviation = (self.root * noise[..., None, :]).sum(-1)
        free = (self.loc + self.deviation).reshape(noise.shape[:-2] + self.free_shape)
        value = self.onto(free)
        self._last = value, free, noise
        return value

    def log_prob(self, value: Tensor) -> Tensor:
        last, free, noise = self._last
        leading = value.shape[: value.dim() - len(self.shape())]
        if value is not last:
            free = self.onto.inv(value)
            deviation = free.reshape(*leading, *self.loc.shape) - self.loc
            noise = torch.linalg.solve_triangular(self.root, deviation[..., None], upper=True)
            noise = noise[..., 0]
        each = -(noise.square() + math.log(2 * math.pi)) / 2 - self.root.diagonal(0, -2, -1).log()
        if value is last and self.drops_score and torch.is_grad_enabled() and not leading:
            each = each - self._score()
        total = each.reshape(*leading, *self.batch_shape, -1).sum(-1)
        if self.transforms:
            log_jacobian = self.onto.log_abs_det_jacobian(free, value)
            total = total - log_jacobian.reshape(*total.shape, -1).sum(-1)
        return total

    def _score(self) -> Tensor:
        """Zero, with the gradient of the last draw's log density with respect to the evidence.

        That gradient has a mean of zero. Without it the ELBO's own is as unbiased, and its noise
        fades as the posterior comes right (Roeder, Wu and Duvenaud 2017).
        """
        deviation = self.deviation.detach()
        root = self.root.detach()
        # A global site keeps its mean's score, which cancels noise in the sites that it is tied to.
        ahead = deviation
        if not self.is_global:
            ahead = deviation + 2 * (self.loc.detach() - self.evidence.mean)
        surprise = root @ root.mT - deviation[:, :, None] * ahead[:, None, :]
        score = (self.evidence.precision * surprise).sum(-1) / 2
        return score - score.detach()


def _product(before: Factor, evidence: Factor, is_global: bool) -> tuple[Tensor, Tensor]:
    """`loc` and `root`. The precisions add, and the means are weighed by them."""
    gap = evidence.mean - before.mean
    held = evidence.precision.detach() if is_global else evidence.precision
    size = gap.shape[-1]
    if size == 1:  # thousands of tiny factorisations would be slow
        share = held / (before.precision + held)
        return before.mean + gap * share[..., 0], (before.precision + evidence.precision).rsqrt()
    identity = torch.eye(size, dtype=gap.dtype, device=gap.device)
    total = torch.addcmul(before.precision, evidence.precision, 1 + JITTER * identity)
    root = torch.linalg.solve_triangular(torch.linalg.cholesky_ex(total).L.mT, identity, upper=True)
    covariance = root @ root.mT
    pull = gap[:, None] @ evidence.precision @ covariance
    if is_global:  # take away the gradient that the evidence's precision has through the centre
        rest = (gap[:, None] - pull).detach()
        pull = pull - rest @ (evidence.precision - held) @ covariance.detach()
    return before.mean + pull[:, 0], root


class Skew(Transform):
    """Stretch each logit's lower tail and shorten its upper one, about `centre`.

    The words can show that a share is small, but not how small. A Normal cannot say that, and a fit
    with one makes up for it by shrinking the topics and inflating whatever sets the logits' prior.

    A logit is measured from the mean under the centre's shares, which the softmax hardly feels,
    and is bent by `u - amount x (sqrt(u² + 1) - 1)`, with `amount` from 0 to 1. The logits keep
    their plain mean, of which the words say nothing.
    """

    domain = codomain = constraints.real_vector
    bijective = True

    def __init__(self, centre: Tensor, amount: Tensor) -> None:
        super().__init__()
        self.centre = centre
        self.shares = centre.softmax(-1)
        self.amount = amount

    def _call(self, x: Tensor) -> Tensor:
        bend = self.amount * (self._measured(x).square() + 1).sqrt() - self.amount
        return x - bend + bend.mean(-1, keepdim=True)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        slopes = self._slopes(self._measured(x))
        return slopes.log().sum(-1) + (self.shares / slopes).sum(-1).log()

    def _inverse(self, y: Tensor) -> Tensor:
        deviation = y - self.centre
        with torch.no_grad():  # the level that the logits were measured from lies among them
            low, high = deviation.amin(-1, keepdim=True), deviation.amax(-1, keepdim=True)
            for _ in range(HALVINGS):
                level = (low + high) / 2
                is_low = self._mean(self._unbent(deviation - level)) > 0
                low, high = level.where(is_low, low), high.where(is_low, level)
        u = self._unbent(deviation - level)
        newton_step = self._mean(u) / self._mean(1 / self._slopes(u))  # which gives the gradient
        u = self._unbent(deviation - level - newton_step)
        return self.centre + u + (deviation - u).mean(-1, keepdim=True)

    def _mean(self, values: Tensor) -> Tensor:
        return (self.shares * values).sum(-1, keepdim=True)

    def _measured(self, x: Tensor) -> Tensor:
        deviation = x - self.centre
        return deviation - self._mean(deviation)

    def _slopes(self, u: Tensor) -> Tensor:
        return 1 - self.amount * u * (u.square() + 1).rsqrt()

    def _unbent(self, bent: Tensor) -> Tensor:
        shifted, rest = bent - self.amount, 1 - self.amount**2
        return (shifted + self.amount * (shifted**2 + rest).sqrt()) / rest
