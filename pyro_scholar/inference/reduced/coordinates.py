"""Coordinates for a site in which its posterior keeps its shape as its prior's scale changes.

Groups with much data are best sampled as they are, and groups with little as multiples of their
spread. Here a site is written as

    value = mean + root x noise

with the mean and the root of its prior times Normal evidence, which suits both and all between.
Any evidence gives the same posterior: good evidence only makes it easier to sample.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.distributions import MultivariateNormal, Normal

from pyro_scholar.core.sites import is_real, unwrap

MAX_WIDTH = 64  # of a row whose evidence has correlations


class Unchanged:
    """For a prior that has no location and scale. It is also the interface of the others.

    Attributes:
        width: How many of the site's numbers make a row, or 0 if it takes no evidence.
    """

    width = 0

    def learn(self, precision: Tensor, slope: Tensor, at: Tensor) -> None:
        """The evidence's precision, rows x width x width, and its log's slope `at` a value."""

    def from_noise(self, prior: Any, noise: Tensor) -> tuple[Tensor, Tensor | float]:
        """The value on the unconstrained scale, and the log of the map's Jacobian."""
        return noise, 0.0

    def to_noise(self, prior: Any, free: Tensor) -> Tensor:
        return free


class ByRow(Unchanged):
    """For independent numbers. Each row is turned onto the axes of its evidence.

    That matters for logits, since the words say much of their contrasts and nothing of their sum.
    """

    def __init__(self, prior: Any) -> None:
        shape = prior.shape()
        self.width = shape[-1] if shape and shape[-1] <= MAX_WIDTH else 1
        scale = self._rows(unwrap(prior).scale, prior)
        self.has_one_scale = bool((scale == scale[:, :1]).all())
        zeros = torch.zeros(scale.shape)
        self.learn(zeros.diag_embed(), zeros, zeros)

    def learn(self, precision: Tensor, slope: Tensor, at: Tensor) -> None:
        if not self.has_one_scale:  # turning would mix numbers whose scales move apart
            precision = precision.diagonal(0, -2, -1).diag_embed()
        self.precision, self.axes = torch.linalg.eigh(precision)
        self.precision = self.precision.clamp(min=0)
        self.pull = self._turned(slope) + self.precision * self._turned(at)

    def from_noise(self, prior: Any, noise: Tensor) -> tuple[Tensor, Tensor]:
        mean, scale = self._product(prior)
        turned = mean + scale * noise.reshape(mean.shape)
        return (self.axes * turned[:, None, :]).sum(-1).reshape(noise.shape), scale.log().sum()

    def to_noise(self, prior: Any, free: Tensor) -> Tensor:
        mean, scale = self._product(prior)
        return ((self._turned(free.reshape(mean.shape)) - mean) / scale).reshape(free.shape)

    def _product(self, prior: Any) -> tuple[Tensor, Tensor]:
        base = unwrap(prior)
        loc = self._turned(self._rows(base.loc, prior))
        variance = self._rows(base.scale, prior).square()
        if not self.has_one_scale:
            variance = (self.axes.square() * variance[:, :, None]).sum(-2)
        shrinkage = 1 / (1 + variance * self.precision)
        return (loc + variance * self.pull) * shrinkage, (variance * shrinkage).sqrt()

    def _turned(self, rows: Tensor) -> Tensor:
        return (self.axes * rows[:, :, None]).sum(-2)

    def _rows(self, values: Tensor, prior: Any) -> Tensor:
        return values.expand(prior.shape()).reshape(-1, self.width)


class ByCovariance(Unchanged):
    """For multivariate Normals. All of a site's vectors take the same precision, a diagonal one."""

    width = 1
    axis = -1  # along which a vector lies

    def __init__(self, prior: Any) -> None:
        self.shape = prior.shape()
        zeros = torch.zeros(self.shape)
        self.learn(zeros, zeros, zeros)

    def learn(self, precision: Tensor, slope: Tensor, at: Tensor) -> None:
        precision = self._vectors(precision)
        self.precision = precision.reshape(-1, precision.shape[-1]).mean(0).clamp(min=0)
        self.pull = self._vectors(slope) + self.precision * self._vectors(at)

    def from_noise(self, prior: Any, noise: Tensor) -> tuple[Tensor, Tensor]:
        mean, root, log_diagonal = self._product(prior)
        free = mean + _times(root, self._vectors(noise))
        return free.movedim(-1, self.axis), log_diagonal.expand(free.shape).sum()

    def to_noise(self, prior: Any, free: Tensor) -> Tensor:
        mean, root, _ = self._product(prior)
        noise = _times(torch.linalg.inv(root), self._vectors(free) - mean)
        return noise.movedim(-1, self.axis)

    def _vectors(self, values: Tensor) -> Tensor:
        return values.reshape(self.shape).movedim(self.axis, -1)

    def _loc_and_lower(self, prior: Any) -> tuple[Tensor, Tensor]:
        base = unwrap(prior)
        return base.loc, base._unbroadcasted_scale_tril

    def _product(self, prior: Any) -> tuple[Tensor, Tensor, Tensor]:
        loc, lower = self._loc_and_lower(prior)
        inner = torch.eye(len(self.precision)) + (lower.mT * self.precision) @ lower
        factor = torch.linalg.cholesky_ex(inner).L
        root = torch.linalg.solve_triangular(factor, lower.mT, upper=False).mT
        mean = loc + _times(root, _times(root.mT, self.pull - self.precision * loc))
        log_diagonal = lower.diagonal(0, -2, -1).log() - factor.diagonal(0, -2, -1).log()
        return mean, root, log_diagonal


class BySteps(ByCovariance):
    """For a prior whose values add up its Normal `steps` along the first axis."""

    axis = 0

    def _loc_and_lower(self, prior: Any) -> tuple[Tensor, Tensor]:
        # One column's scales stand for all, which is exact unless each has a spread of its own.
        scales = unwrap(prior).steps.scale.reshape(self.shape[0], -1).mean(1)
        return torch.zeros_like(scales), torch.ones(len(scales), len(scales)).tril() * scales


def _times(matrix: Tensor, vectors: Tensor) -> Tensor:
    return (vectors[..., None, :] @ matrix.mT)[..., 0, :]


def coordinates_for(prior: Any) -> Unchanged:
    base = unwrap(prior)
    if isinstance(base, MultivariateNormal):
        return ByCovariance(prior)
    if isinstance(getattr(base, "steps", None), Normal) and not prior.batch_shape:
        return BySteps(prior)
    if is_real(prior) and {"loc", "scale"} <= vars(base).keys():
        return ByRow(prior)
    return Unchanged()
