"""Integrate out each document's latents by importance sampling.

The guide is a poor proposal: it is often diagonal, and too narrow if its KL term was weighted
down in training. So it only gives the start. Each document gets a full covariance, fitted to the
model's own gradients, and draws come from a Student's t of that shape, whose tails are heavier.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import torch
from pyro import poutine
from pyro.distributions.util import scale_and_mask
from pyro.poutine.messenger import Messenger
from torch import Tensor
from torch.distributions import Chi2, biject_to

from pyro_scholar.core.sites import (
    Sites,
    is_discrete,
    is_latent,
    is_per_document,
)
from pyro_scholar.data.batch import Batch, Dataset
from pyro_scholar.data.copies import Copies
from pyro_scholar.inference.pair import Pair
from pyro_scholar.inference.word_likelihood import WordLikelihood

ROUNDS = 16
SETTLED = 0.3  # the largest full step of a round, in standard deviations or in log scale
MAX_CELLS = 2**22  # in a batch's word logits, and in its covariances
FREEDOM = 10.0  # of the Student's t


def integrate(pair: Pair, data: Dataset, draws: int) -> tuple[np.ndarray, np.ndarray]:
    """Each document's log p(words), and the effective number of draws behind it."""
    width = _unconstrained(pair.read(data.batch([0]))[0]).shape[1]
    size = max(1, min(MAX_CELLS // max(data.matrix.shape[1], width**2), 1024))
    parts = np.array_split(np.arange(len(data)), math.ceil(len(data) / size))
    results = torch.cat([_sum_and_integrate(pair, data.batch(rows), draws) for rows in parts], 1)
    return results[0].numpy(), results[1].numpy()


@torch.no_grad()
def _sum_and_integrate(pair: Pair, batch: Batch, draws: int) -> Tensor:
    names = [name for name, site in pair.read(batch)[0].items() if is_discrete(site)]
    if not names:
        return _integrate(pair, batch, draws)
    copies = Copies.of(pair.model, batch, names)
    estimate, ess = _integrate(pair, copies.batch, draws)
    total = copies.log_sum(estimate)
    shares = (estimate - total[copies.owner]).exp()
    variance = copies.sum((shares**2 * (1 / ess - 1 / draws)).nan_to_num())
    return torch.stack([total, 1 / (variance + 1 / draws)])


def _integrate(pair: Pair, batch: Batch, draws: int) -> Tensor:
    joint = _LogJoint(pair.model, batch, pair.read(batch)[0])
    loc, scale = first_proposal(pair, batch)
    size, width = loc.shape
    if not width:
        return torch.stack([joint.at(loc).double(), torch.full([size], draws).double()])
    loc, scale = fit_proposal(joint, loc, scale)
    df = FREEDOM
    volume = scale.double().slogdet().logabsdet + width / 2 * math.log(df * math.pi)
    constant = math.lgamma((df + width) / 2) - math.lgamma(df / 2) - volume
    total = squares = torch.full([size], -math.inf).double()
    for _ in range(draws):  # running sums, so that memory does not grow with the draws
        noise = torch.randn(size, width) * (df / Chi2(df).sample([size, 1])).sqrt()
        proposal = constant - (df + width) / 2 * (noise.square().sum(-1) / df).log1p()
        weight = joint.at(loc + (scale @ noise[..., None])[..., 0]) - proposal
        # Far in the tails a latent may round to the edge of its support, where it has no mass.
        weight = weight.where(weight.isfinite(), -math.inf)
        total, squares = total.logaddexp(weight), squares.logaddexp(2 * weight)
    return torch.stack([total - math.log(draws), (2 * total - squares).exp()])


def first_proposal(pair: Pair, batch: Batch) -> tuple[Tensor, Tensor]:
    """The guide's centre for each document's latents, and a diagonal matrix of their scales."""
    loc = _unconstrained(pair.read(batch)[0])
    spread = torch.stack([_unconstrained(pair.read(batch, 2 * d)[0]) - loc for d in range(8)])
    return loc, spread.square().mean(0).sqrt().nan_to_num(1.0).clamp(min=0.05).diag_embed()


def fit_proposal(
    joint: Any, loc: Tensor, scale: Tensor, rounds: int = ROUNDS, reach: float = 1.0
) -> tuple[Tensor, Tensor]:
    """Newton's method, with gradients taken at a typical draw's distance and not at the mode.

    That suits a skewed posterior. The proposal is `loc + scale @ noise`, and in the noise's terms
    the aim is a slope of 0 and a curvature of 1. Each round looks along new random axes.
    `reach` is the share of that distance to go.
    """
    width = loc.shape[1]
    radius = reach * math.sqrt(width)
    for done in range(rounds):
        scale = scale @ torch.linalg.qr(torch.randn(width, width)).Q
        ahead, behind = (
            torch.stack([joint.gradient(loc + way * axis) for axis in scale.unbind(-1)], 1) @ scale
            for way in (radius, -radius)
        )
        curvature, slope = (behind - ahead) / (2 * radius), (ahead + behind).mean(1) / 2
        values, axes = torch.linalg.eigh((curvature + curvature.mT).double() / 2)
        # Where it is flat or convex, the scale at most doubles.
        values, axes = values.abs().clamp(min=0.25).to(scale), axes.to(scale)
        step = ((slope[:, None] @ axes)[:, 0] / values.sqrt()).clamp(-2, 2)
        change = torch.maximum(step.abs(), values.log().abs() / 2).amax(-1)
        share = 0.5 if done else 1.0  # half steps average over the random axes
        loc = loc + share * (scale @ axes @ (step / values.sqrt())[..., None])[..., 0]
        values = 1 + share * (values - 1)
        scale = scale @ axes / values.sqrt()[:, None]
        if (change < SETTLED).float().mean() > 0.95:
            break
    return loc, scale


def _unconstrained(sites: Sites) -> Tensor:
    """Documents x all of their latents' numbers, on the unconstrained scale."""
    latents = [site for site in sites.values() if is_latent(site) and is_per_document(site)]
    latents = [site for site in latents if not is_discrete(site)]
    size = len(sites["theta"]["value"])
    parts = [biject_to(s["fn"].support).inv(s["value"]).reshape(size, -1) for s in latents]
    return torch.cat([torch.empty(size, 0), *parts], 1).detach()


class _LogJoint(Messenger):
    """log p(words, z) for each document, as a function of its unconstrained latents z."""

    def __init__(self, model: Any, batch: Batch, centre: Sites) -> None:
        super().__init__()
        self.model = poutine.block(model, hide_types=["param"])
        self.batch, self.centre = batch, centre
        self.words = WordLikelihood.of(centre)

    def at(self, z: Tensor) -> Tensor:
        self.rest, self.total = z, z.new_zeros(len(z))
        with self:
            self.model(self.batch)
        return self.total

    def gradient(self, z: Tensor) -> Tensor:
        with torch.enable_grad():
            (gradient,) = torch.autograd.grad(self.at(z.requires_grad_()).sum(), z)
        return gradient.nan_to_num(0.0, 0.0, 0.0)

    def _pyro_sample(self, msg: Any) -> None:
        if msg["name"] == "words":
            self.total = self.total + self.words.log_prob(msg, msg["value"])
        elif is_latent(msg) and not is_per_document(msg):
            msg["value"] = self.centre[msg["name"]]["value"].detach()
        elif is_discrete(msg):
            msg["value"] = value = self.batch.choices[msg["name"]]
            self.total = self.total + scale_and_mask(msg["fn"].log_prob(value), mask=msg["mask"])
        elif is_latent(msg):
            prior, transform = msg["fn"], biject_to(msg["fn"].support)
            shape = torch.Size(transform.inverse_shape(prior.shape()))
            width = shape[1:].numel()
            free, self.rest = self.rest[:, :width].reshape(shape), self.rest[:, width:]
            msg["value"] = value = transform(free)
            jacobian = transform.log_abs_det_jacobian(free, value).reshape(len(free), -1).sum(-1)
            self.total = self.total + prior.log_prob(value) + jacobian
