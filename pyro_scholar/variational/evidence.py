"""The network that gives the evidence for one latent of each document."""

from __future__ import annotations

from typing import Any

import pyro.distributions as dist
import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from pyro_scholar.core.sites import unwrap
from pyro_scholar.data.batch import Batch
from pyro_scholar.data.metadata.covariates import Column, Covariates
from pyro_scholar.parts.terms import combine
from pyro_scholar.variational.encoders import Encoding
from pyro_scholar.variational.gaussian import Gaussian
from pyro_scholar.variational.posteriors import amortized_posterior
from pyro_scholar.variational.shared import MAX_WIDTH
from pyro_scholar.variational.skew import Skew

FEW_WORDS = 5  # that give a posterior half of its pull and its skew
MAX_SKEW = 0.9


class Head(nn.Module):
    """Its sizes are of the encoder, the other inputs, the latent, and the globals that it follows.

    If `is_theta`, the latent is taken to be theta's logits, and starts out following their scores.
    """

    def __init__(
        self,
        hidden: int,
        width: int,
        size: int,
        followed: int,
        covariates: list[Covariates],
        is_theta: bool,
        is_steady: bool,
    ) -> None:
        super().__init__()
        self.covariates, self.is_theta, self.is_steady = covariates, is_theta, is_steady
        self.size, width = size, hidden + width + size
        self.first = nn.Linear(width, hidden)
        widths = [t.width + isinstance(c, Column) for c in covariates for t in c.design.terms]
        self.tables = nn.ParameterList(torch.zeros(levels, hidden) for levels in widths)
        self.evidence = nn.Linear(hidden + width, 7 * size)
        self.evidence.weight.data *= 0.1
        self.response = nn.Parameter(torch.zeros(hidden, size, followed))
        self.shortcut = nn.Parameter(torch.eye(size) if is_theta else torch.empty(0))

    def posterior(
        self,
        prior: Any,
        encoding: Encoding,
        batch: Batch,
        seen: list[Tensor],
        moved: Tensor,
        amount: Tensor,
    ) -> Any:
        """`moved` is how far the global latents were drawn from their centres.

        `amount` is how much evidence each document has: its length, or else 0 or 1.
        """

        def evidence(loc: Tensor) -> tuple[Tensor, ...]:
            loc = loc.expand(len(batch), self.size)
            loc = loc - loc.mean(-1, keepdim=True) if self.is_theta else loc
            inputs = torch.cat([encoding.hidden, *seen, loc], -1)
            hidden = silu(self.first(inputs) + self.shift(batch))
            mean, gain, *others = self.evidence(torch.cat([hidden, inputs], -1)).chunk(7, -1)
            # The best Normal for a skewed likelihood moves with the prior.
            mean = mean.addcmul(gain, loc) + hidden @ (self.response @ moved)
            return (mean + encoding.scores @ self.shortcut if self.is_theta else mean), *others

        def diagonal(_: Encoding, loc: Tensor, scale: Tensor) -> tuple[Tensor, Tensor]:
            mean, log_precision, *_rest = evidence(loc)
            precision = amount[:, None] * (log_precision - 2 * self.is_theta).clamp(max=12).exp()
            total = precision + scale**-2
            return loc + (mean - loc) * precision / total, total.rsqrt()

        base = unwrap(prior)
        if isinstance(base, dist.MultivariateNormal) and prior.event_dim == 1:
            before = base.precision_matrix
        elif isinstance(base, dist.Normal) and self.size <= MAX_WIDTH:
            before = (prior.stddev**-2).reshape(-1, self.size).diag_embed()
        else:
            return amortized_posterior(prior, diagonal, encoding)
        # The posterior follows its prior, but hands no gradient back to it. That gradient is zero
        # at the best posterior. Short of it, it draws global latents to where the guide fits best.
        loc, before = prior.mean.detach().reshape(-1, self.size), before.detach()
        mean, log_own, tilt, log_size, pull, skew = evidence(loc)
        if self.is_theta and encoding.information is not None and prior.event_dim == 1:
            informed = (amount / (amount + FEW_WORDS))[:, None]
            each = _through_softmax(encoding.information, mean, log_own, tilt, log_size)
            # A share near zero pulls its logit down, with hardly any precision.
            loc, bend = loc + informed * pull, MAX_SKEW * informed * skew.sigmoid()
        else:
            each = tilt[:, :, None] * tilt[:, None, :] + log_own.clamp(max=12).exp().diag_embed()
            bend = None
        precision = amount[:, None, None] * each
        posterior = Gaussian(prior, (loc, before), (mean, precision), is_steady=self.is_steady)
        if bend is not None:
            posterior.onto.parts.append(Skew(posterior.loc, bend))
        return posterior

    def shift(self, batch: Batch) -> Tensor | float:
        """From the covariates. Levels are centred, so that none given is like a usual one."""
        total: Tensor | float = 0.0
        tables = iter(self.tables)
        for column in self.covariates:
            for term, rows in zip(column.design.terms, _as_rows(column, batch), strict=True):
                table = next(tables)
                total = total + combine(*rows, table - table.mean(0) * (term.width > 1))
        return total


def _through_softmax(
    information: Tensor, mean: Tensor, log_own: Tensor, tilt: Tensor, log_size: Tensor
) -> Tensor:
    """A token's precision for logits, from its information about their shares.

    A softmax hides a shift of all logits. Any precision that leaked into that direction would
    count as evidence that groups do not differ in it, and shrink their spread. So it has a term
    of its own, which starts near zero, for a model that does read the shift.
    """
    shares = (mean + tilt).softmax(-1)
    size = shares * log_size.clamp(max=6).exp()
    slopes = size.diag_embed() - shares[:, :, None] * size[:, None, :]
    own = (log_own - 7).clamp(max=12).exp()
    contrasts = own.diag_embed() - own[:, :, None] * log_own.clamp(max=19).softmax(-1)[:, None, :]
    shift = (tilt.mean(-1) - 10).clamp(max=6).exp()
    return slopes @ information @ slopes.mT + contrasts + shift[:, None, None]


def _as_rows(column: Covariates, batch: Batch) -> list[tuple[Tensor, Tensor]]:
    if not isinstance(column, Column):
        return [(rows.columns, rows.value) for rows in batch[column]]
    values = batch[column][:, None]
    if column.kind == "number":
        return [(torch.zeros_like(values).long(), values)]
    return [(values, torch.ones_like(batch.lengths[:, None]))]
