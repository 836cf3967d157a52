"""The skew of the posterior of logits that the words know only through their softmax."""

from __future__ import annotations

import torch
from pyro.distributions import constraints
from torch import Tensor
from torch.distributions import Transform

HALVINGS = 40  # in the search for an inverse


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
        self.centre, self.shares, self.amount = centre, centre.softmax(-1), amount

    def _call(self, x: Tensor) -> Tensor:
        bend = self.amount * (self._measured(x).square() + 1).sqrt() - self.amount
        return x - bend + bend.mean(-1, keepdim=True)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        slopes = self._slopes(self._measured(x))
        return slopes.log().sum(-1) + (self.shares / slopes).sum(-1).log()

    def _inverse(self, y: Tensor) -> Tensor:
        away = y - self.centre
        with torch.no_grad():  # the level that the logits were measured from lies among them
            low, high = away.amin(-1, keepdim=True), away.amax(-1, keepdim=True)
            for _ in range(HALVINGS):
                level = (low + high) / 2
                is_low = self._mean(self._unbent(away - level)) > 0
                low, high = level.where(is_low, low), high.where(is_low, level)
        u = self._unbent(away - level)
        u = self._unbent(away - level - self._mean(u) / self._mean(1 / self._slopes(u)))  # Newton
        return self.centre + u + (away - u).mean(-1, keepdim=True)

    def _mean(self, values: Tensor) -> Tensor:
        return (self.shares * values).sum(-1, keepdim=True)

    def _measured(self, x: Tensor) -> Tensor:
        return (away := x - self.centre) - self._mean(away)

    def _slopes(self, u: Tensor) -> Tensor:
        return 1 - self.amount * u * (u.square() + 1).rsqrt()

    def _unbent(self, bent: Tensor) -> Tensor:
        shifted, rest = bent - self.amount, 1 - self.amount**2
        return (shifted + self.amount * (shifted**2 + rest).sqrt()) / rest
