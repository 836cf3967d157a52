"""Reduce the documents to a quadratic, from draws of each one's own latents.

Let l be a document's log density, z its latents, and a its inputs with the direct numbers. With z
integrated out, and s = dl/da,

    slope = E[s]        hessian = E[ds/da] + Cov[s, s]          (Louis's identity)

Where the words say little, the two terms nearly cancel and leave mostly noise. But v = dl/dz has a
mean of zero, so t = s + A v may stand for s, with any fixed A. With A = ds/dz x Cov[z], t would be
constant if the posterior were Normal. Integration by parts then gives

    slope = E[t]        hessian = E[ds/da + A dv/da] + Cov[t, s]

Where s runs through the words it is huge, and a second integration by parts removes it:

    Cov[t, s] = Cov[t, t] + E[dt/dz] A'
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pyro_scholar.data.batch import Dataset
from pyro_scholar.inference.importance import first_proposal
from pyro_scholar.inference.pair import Pair
from pyro_scholar.inference.reduced.derivatives import Derivatives, DocumentDensity
from pyro_scholar.inference.reduced.document_chains import DocumentChains
from pyro_scholar.inference.reduced.quadratic import Point, Quadratic, concave
from pyro_scholar.inference.reduced.split import Split

MAX_CELLS = 2**20  # of a batch's word logits. Larger ones leave the processor's cache.
EVERY = 3  # draws, for the second derivatives, which vary little and cost most
BLOCKS = 4  # of a document's draws, whose means show the noise in its slope
LEAST_CURVATURE = 2.0  # times that noise's variance, which then moves a number by under one sd
STEEP = 6.0  # the mean square of a gradient in its Normal's units, which should be 1
FLATTEST = 0.5  # the least curvature to believe, of latents that have a standard prior
FLAT = 1e-8  # of a gradient's usual square: what rounding leaves


class Reducer:
    """A corpus, with a chain for each document that goes on from one reduction to the next."""

    def __init__(self, pair: Pair, data: Dataset, split: Split) -> None:
        self.data = data
        self.split = split
        size = int(np.clip(MAX_CELLS // data.matrix.shape[1], 64, 1024))
        self.batches = np.array_split(np.arange(len(data)), math.ceil(len(data) / size))
        self.chains = [
            DocumentChains(*first_proposal(pair, data.batch(rows))) for rows in self.batches
        ]

    def reduce(self, about: Point, n_draws: int, only_slope: bool = False) -> Quadratic:
        """With `only_slope`, the second derivatives are wrong, and nothing is tempered."""
        quadratic = Quadratic.zero(about, self.split.direct)
        if not (about.inputs.numel() or len(self.split.direct)):  # no document reads the latents
            return quadratic
        noise = Quadratic.zero(about, self.split.direct)
        products = []
        squares = torch.zeros_like(quadratic.hessian[0])  # of each document's slope
        for chains, rows in zip(self.chains, self.batches, strict=True):
            density = DocumentDensity(self.split, self.data.batch(rows), about)
            draws = _differentiate_draws(density, chains, n_draws, only_slope)
            _add(quadratic, self.split.row_of[rows], draws)
            _add_noise(noise, self.split.row_of[rows], draws)
            products.append(draws.products)
            slopes = draws.steadied.mean(-1)[:, : len(squares)]
            squares += slopes.T @ slopes

        seen = _without_flat_axes(torch.stack(products).sum(0), about.inputs.shape[1])
        quadratic.slope = quadratic.slope @ seen
        quadratic.cross = seen @ quadratic.cross
        quadratic.hessian = seen @ _symmetric(quadratic.hessian) @ seen
        quadratic.direct_hessian = _symmetric(quadratic.direct_hessian)
        if only_slope:
            return quadratic
        dispersion = self._dispersion(seen @ squares @ seen, quadratic.hessian.sum(0))
        least = LEAST_CURVATURE * seen @ noise.hessian @ seen
        self._make_concave(quadratic, least, LEAST_CURVATURE * noise.direct_hessian)
        quadratic.temper(dispersion)
        return quadratic

    def _dispersion(self, squares: Tensor, hessian: Tensor) -> float:
        """How many times as much the documents vary as the model says, or 1 if they vary less.

        Under a right model, their squared slopes add up to their curvature. Real texts vary more,
        and a learned spread would take that for a difference between groups, even random ones.
        """
        ratios = [1.0]
        for part in self._uncommon_inputs():
            curvature = -hessian[part, part].trace()
            if curvature > 0:
                ratios.append(float(squares[part, part].trace() / curvature))
        return max(ratios)

    def _uncommon_inputs(self) -> list[slice]:
        """The places of each input in which documents differ."""
        ends = np.cumsum([0, *(shape.numel() for shape in self.split.story.inputs.values())])
        each = zip(ends[:-1], ends[1:], self.split.is_common, strict=True)
        return [slice(start, end) for start, end, is_common in each if not is_common]

    def _make_concave(self, quadratic: Quadratic, least: Tensor, direct_least: Tensor) -> None:
        n_rows, m = quadratic.slope.shape
        if n_rows == 1:
            upper = torch.cat([quadratic.hessian[0], quadratic.cross[0]], 1)
            lower = torch.cat([quadratic.cross[0].T, quadratic.direct_hessian], 1)
            whole = concave(torch.cat([upper, lower]), torch.block_diag(least[0], direct_least))
            quadratic.hessian = whole[None, :m, :m]
            quadratic.cross = whole[None, :m, m:]
            quadratic.direct_hessian = whole[m:, m:]
            return
        quadratic.direct_hessian = concave(quadratic.direct_hessian, direct_least)
        for part in self._uncommon_inputs():  # of the others, only the sum over all rows counts
            block = slice(None), part, part
            quadratic.hessian[block] = concave(quadratic.hessian[block], least[block])


def _symmetric(matrix: Tensor) -> Tensor:
    return (matrix + matrix.mT) / 2


class _Draws(NamedTuple):
    """What the formulas at the top need. The letters are theirs."""

    control: Tensor  # A: documents x (M + D) x W
    scores: Tensor  # s: documents x (M + D) x draws
    steadied: Tensor  # t, in the same shape
    seconds: Derivatives  # their means over the draws
    products: Tensor  # sums of products of the gradients by the inputs and by the latents


def _differentiate_draws(
    density: DocumentDensity, chains: DocumentChains, n_draws: int, only_slope: bool
) -> _Draws:
    chains.start(density)
    # A comes from the centre. One that came from the draws would bias the slope.
    at_centre = density.derivatives(chains.centre)
    covariance = chains.covariance
    if at_centre.own_by_own.numel():  # the words' curvature is in both factors, and must cancel
        values, axes = torch.linalg.eigh(at_centre.own_by_own)
        covariance = (axes / values.abs().clamp(min=FLATTEST)[:, None]) @ axes.mT
    control = at_centre.by_own @ covariance
    n_inputs = density.inputs.shape[1]
    chosen = range(0 if only_slope else n_draws)[::EVERY]

    scores, gradients = [], []
    seconds = Derivatives(*(torch.zeros_like(part) for part in at_centre))
    root = chains.root
    for done, state in enumerate(chains.run(density, n_draws)):
        if done in chosen:
            derivatives = density.derivatives(state.position)
            for total, part in zip(seconds, derivatives, strict=True):
                total += part / len(chosen)
            scores.append(derivatives.scores)
        else:
            scores.append(density.scores(state.position))
        gradients.append(state.gradient)
    s, v = torch.stack(scores, -1), torch.stack(gradients, -1)

    # Far from a Normal, A v adds more noise than it takes away.
    is_steep = (root.mT @ v).square().mean((1, 2)) > STEEP
    control[is_steep] = 0
    stacked = torch.cat([s[:, :n_inputs], v], 1)[~is_steep].transpose(0, 1).flatten(1).double()
    return _Draws(control, s, s + control @ v, seconds, stacked @ stacked.T)


def _add(quadratic: Quadratic, rows: Tensor, draws: _Draws) -> None:
    """Add a batch's documents to their rows."""
    m = quadratic.slope.shape[1]
    slope = draws.steadied.mean(-1)
    quadratic.slope.index_add_(0, rows, slope[:, :m])
    quadratic.direct_slope += slope[:, m:].sum(0)

    # A dv/da + Cov[t, s] is left x right'.
    seconds, n_draws = draws.seconds, draws.scores.shape[-1]
    t = draws.steadied - slope[..., None]
    if seconds.own_by_own.numel():
        t_by_own = seconds.by_own + draws.control @ seconds.own_by_own
        left = torch.cat([draws.control, t / (n_draws - 1), t_by_own], -1)
        right = torch.cat([seconds.by_own, t, draws.control], -1)
    else:
        left = torch.cat([draws.control, t / (n_draws - 1)], -1)
        right = torch.cat([seconds.by_own, draws.scores - draws.scores.mean(-1, keepdim=True)], -1)
    of_inputs = seconds.by_inputs.mT + left[:, :m] @ right.mT
    quadratic.hessian.index_add_(0, rows, of_inputs[..., :m])
    quadratic.cross.index_add_(0, rows, of_inputs[..., m:])
    quadratic.direct_hessian += seconds.by_direct[m:]
    quadratic.direct_hessian += torch.einsum("ndi,nei->de", left[:, m:], right[:, m:])


def _add_noise(noise: Quadratic, rows: Tensor, draws: _Draws) -> None:
    """Add the covariance of the slopes' Monte Carlo error to the hessians of `noise`."""
    m = noise.slope.shape[1]
    means = torch.stack([part.mean(-1) for part in draws.steadied.tensor_split(BLOCKS, -1)], -1)
    errors = (means - means.mean(-1, keepdim=True)) / math.sqrt(BLOCKS * (BLOCKS - 1))
    noise.hessian.index_add_(0, rows, errors[:, :m] @ errors[:, :m].mT)
    noise.direct_hessian += torch.einsum("ndi,nei->de", errors[:, m:], errors[:, m:])


def _without_flat_axes(products: Tensor, m: int) -> Tensor:
    """The projection that drops each move of the m inputs that the latents can undo exactly.

    A shift of all logits is one. The documents say nothing of it, so its posterior is wide, and
    even a little noise in its slope would pass for evidence.
    """
    own = products[m:, m:]
    left_over = products[:m, :m] - products[:m, m:] @ own.pinverse() @ products[m:, :m]
    values, axes = torch.linalg.eigh(left_over)
    kept = axes[:, values > FLAT * products.diagonal()[:m].mean()]
    return (kept @ kept.T).to(torch.get_default_dtype())
