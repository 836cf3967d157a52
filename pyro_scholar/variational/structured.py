"""The exact recipe's posteriors for a document's latents, which keep their dependence.

Each is the prior times evidence, as in the default guide. But its head reads the known labels, the
covariates and the latents that were drawn before, as well as the words. And where the prior is a
Normal, the evidence has a full covariance.
"""

from __future__ import annotations

from typing import Any

import pyro.distributions as dist
import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot, silu

from pyro_scholar.core.sites import Sites, is_discrete, is_latent, is_per_document, prior_of, unwrap
from pyro_scholar.data.batch import Batch
from pyro_scholar.data.copies import values_of
from pyro_scholar.data.metadata.covariates import Column, Covariates
from pyro_scholar.data.metadata.outcomes import Outcome
from pyro_scholar.parts.schema import Schema
from pyro_scholar.parts.terms import combine
from pyro_scholar.variational.correlated import Table, deviations
from pyro_scholar.variational.discrete import indicators
from pyro_scholar.variational.encoders import Encoding
from pyro_scholar.variational.gaussian import MAX_WIDTH, Factor, Gaussian, Skew
from pyro_scholar.variational.posteriors import amortized_posterior, head_size
from pyro_scholar.variational.survey import Dependence

MAX_FOLLOWED = 64  # numbers in a global site that a posterior follows, each with its own weights
SMALL_START = 0.1  # shrinks the first weights, as in the default guide's head
FEW_WORDS = 5  # that give a posterior half of its pull and its skew
MAX_SKEW = 0.9  # at 1 the skew would have no inverse
MAX_LOG_FACTOR = 6.0  # far above any that is learned: it only keeps a wild step finite
LOG_SHIFT_PRECISION = -10.0  # next to none, since few models read a shift of all logits


class StructuredHead(nn.Module):
    """Reads a document again, with all that bears on one latent, for a head of the default guide.

    Args:
        earlier: The sites before this one.
        tables: Those of the global sites among them that have a correlated posterior.
        follows_topics: Whether the latent is theta's logits, and starts out following the scores.
        make_head: The class of the default guide's head.
    """

    n_more = 1  # outputs for each number, beyond that head's. The first is its gain on the prior.
    log_precision = 0.0, 0.0  # that a token or a label starts with: for any latent, and for logits

    def __init__(
        self,
        name: str,
        prior: Any,
        earlier: Sites,
        tables: dict[str, Table],
        dependence: Dependence,
        schema: Schema,
        follows_topics: bool,
        make_head: Any,
    ) -> None:
        super().__init__()
        self.size = head_size(prior)
        self.follows_topics = follows_topics
        self.drops_score = schema.recipe.drops_score
        self.labels = dependence.labels_of(name)
        # A label that is weighed up would be copied into theta, and not learned from the words.
        unseen = set() if self.labels else dependence.weighted
        self.outcomes = [each for each in schema.outcomes.values() if each.key not in unseen]
        self.reads_outcomes = bool(self.outcomes or schema.views) and not self.labels
        self.covariates = [
            column
            for key, column in schema.columns.items()
            if key in dependence.read and isinstance(column, Covariates)
        ]
        self.followed = {
            other: (rows, width)
            for other, (rows, width) in tables.items()
            if other in dependence.read and rows * width <= MAX_FOLLOWED
        }
        self.latents = {  # how many dimensions each has, beside that of the documents
            other: site["value"].dim() - 1
            for other, site in earlier.items()
            if (other == "theta" or is_latent(site)) and is_per_document(site)
        }

        n_hidden = schema.recipe.hidden_size
        blank = schema.blank_batch()
        n_inputs = n_hidden + self.size
        n_inputs += sum(_label_features(each, blank).shape[-1] for each in self.outcomes)
        n_inputs += sum(_width(earlier[other]) for other in self.latents)
        self.first = nn.Linear(n_inputs, n_hidden)
        self.tables = nn.ParameterList()
        for column in self.covariates:
            for term in column.design.terms:  # a `Column` may have a last level for the unseen
                n_levels = term.width + 1 if isinstance(column, Column) else term.width
                self.tables.append(torch.zeros(n_levels, n_hidden))
        n_followed = sum(rows * width for rows, width in self.followed.values())
        self.response = nn.Parameter(torch.zeros(n_hidden, self.size, n_followed))
        self.head = make_head(
            n_hidden + n_inputs,
            self.size if follows_topics else 0,
            self.size,
            follows_topics,
            log_precision=self.log_precision[follows_topics],
        )
        self.more = nn.Linear(n_hidden + n_inputs, self.n_more * self.size)
        self.more.weight.data *= SMALL_START

    def read(
        self, prior: Any, prior_mean: Tensor, encoding: Encoding, batch: Batch, drawn: Sites
    ) -> tuple[Encoding, Tensor, list[Tensor]]:
        """What `head` is to read, a shift of its evidence's mean, and the other outputs."""
        shape = prior.batch_shape  # the documents, after any dimensions of draws
        prior_mean = prior_mean.expand(*shape, self.size)
        if self.follows_topics:
            prior_mean = prior_mean - prior_mean.mean(-1, keepdim=True)
        parts = [encoding.hidden]
        parts += [_label_features(outcome, batch) for outcome in self.outcomes]
        parts += [_latent_features(drawn[name], dims) for name, dims in self.latents.items()]
        inputs = torch.cat([part.expand(*shape, -1) for part in (*parts, prior_mean)], -1)
        hidden = silu(self.first(inputs) + self._from_covariates(batch))
        features = torch.cat([hidden, inputs], -1)

        gain, *others = self.more(features).chunk(self.n_more, -1)
        shift = gain * prior_mean  # the best Normal for a skewed likelihood moves with the prior
        if self.followed:
            moved = torch.cat(deviations(drawn, self.followed, shape[:-1].numel(), hidden), -1)
            response = (self.response @ moved.T).movedim(-1, 0)
            shift = shift + hidden @ response.reshape(*shape[:-1], -1, self.size)

        scores = encoding.scores if self.follows_topics else encoding.scores[:, :0]
        amount = encoding.lengths
        if self.labels:  # where none is known there is no evidence, and the prior stays
            is_known = torch.stack([batch.columns[label].known for label in self.labels])
            amount = is_known.any(0).to(amount.dtype)
        return Encoding(features, scores, amount, encoding.information), shift, others

    def _from_covariates(self, batch: Batch) -> Tensor | float:
        """Levels are centred, so that a document with none is like a usual one."""
        total: Tensor | float = 0.0
        tables = iter(self.tables)
        for column in self.covariates:
            for term, rows in zip(column.design.terms, _as_rows(column, batch), strict=True):
                table = next(tables)
                if term.width > 1:
                    table = table - table.mean(0)
                total = total + combine(*rows, table)
        return total


class IndependentHead(StructuredHead):
    """Independent evidence for each number, where the prior is no Normal or is too wide."""

    log_precision = 0.0, -2.0

    def forward(self, prior: Any, encoding: Encoding, batch: Batch, drawn: Sites) -> Any:
        def shifted(_: Encoding, prior_mean: Tensor, scale: Tensor) -> tuple[Tensor, Tensor]:
            reading, shift, _others = self.read(prior, prior_mean, encoding, batch, drawn)
            # To shift the evidence is to shift the prior the other way, and the product back.
            loc, scale = self.head(reading, prior_mean - shift, scale)
            return loc + shift, scale

        return amortized_posterior(prior, shifted, encoding)


class CovarianceHead(StructuredHead):
    """Evidence whose precision is a diagonal plus one direction."""

    n_more = 2

    def forward(self, prior: Any, encoding: Encoding, batch: Batch, drawn: Sites) -> Gaussian:
        # The posterior follows its prior, but hands no gradient back to it. That gradient is zero
        # at the best posterior. Short of it, it draws global latents to where the guide fits best.
        prior_mean = prior.mean.detach().reshape(*prior.batch_shape, self.size)
        reading, shift, others = self.read(prior, prior_mean, encoding, batch, drawn)
        mean, log_precision = self.head.read(reading)
        posterior = self.multiply(prior, prior_mean, reading, mean + shift, log_precision, *others)
        if batch.choices:  # a document's copies differ in their discrete latents alone
            posterior.noise_group = batch.rows
        return posterior

    def multiply(
        self, prior: Any, prior_mean: Tensor, reading: Encoding, mean: Tensor, *outputs: Tensor
    ) -> Gaussian:
        log_precision, tilt = outputs
        precision = tilt[..., :, None] * tilt[..., None, :] + log_precision.exp().diag_embed()
        return self.product(prior, prior_mean, mean, reading.lengths[:, None, None] * precision)

    def product(self, prior: Any, prior_mean: Tensor, mean: Tensor, precision: Tensor) -> Gaussian:
        base = unwrap(prior)
        if isinstance(base, dist.MultivariateNormal):
            prior_precision = base.precision_matrix
        else:
            prior_precision = (prior.stddev**-2).reshape(prior_mean.shape).diag_embed()
        before = Factor(prior_mean.flatten(0, -2), prior_precision.detach().flatten(0, -3))
        evidence = Factor(mean.flatten(0, -2), precision.flatten(0, -3))
        return Gaussian(prior, before, evidence, drops_score=self.drops_score)


class LogitsHead(CovarianceHead):
    """Evidence for theta's logits, from what the topics let one token tell of the shares.

    A softmax hides a shift of all logits. Any precision that leaked into that direction would
    count as evidence that groups do not differ in it, and shrink their spread. So it has a term
    of its own, for a model that does read the shift.
    """

    n_more = 5
    log_precision = 0.0, -7.0  # it only amends what the topics tell, so it starts near zero

    def multiply(
        self, prior: Any, prior_mean: Tensor, reading: Encoding, mean: Tensor, *outputs: Tensor
    ) -> Gaussian:
        log_own, tilt, log_gain, pull, skew = outputs
        shares = (mean + tilt).softmax(-1)
        gains = shares * log_gain.clamp(max=MAX_LOG_FACTOR).exp()
        slopes = gains.diag_embed() - shares[..., :, None] * gains[..., None, :]
        assert reading.information is not None
        of_shares = slopes @ reading.information @ slopes.mT
        own = log_own.exp()
        of_contrasts = own.diag_embed() - own[..., :, None] * log_own.softmax(-1)[..., None, :]
        of_shift = (tilt.mean(-1) + LOG_SHIFT_PRECISION).clamp(max=MAX_LOG_FACTOR).exp()
        precision = of_shares + of_contrasts + of_shift[..., None, None]

        lengths = reading.lengths[:, None]
        informed = lengths / (lengths + FEW_WORDS)
        # A share near zero pulls its logit down, with hardly any precision.
        pulled = prior_mean + informed * pull
        posterior = self.product(prior, pulled, mean, lengths[..., None] * precision)
        centre = posterior.loc.reshape(prior.shape())
        posterior.transforms.append(Skew(centre, MAX_SKEW * informed * skew.sigmoid()))
        return posterior


HEADS: dict[str, type[StructuredHead]] = {
    "independent": IndependentHead,
    "covariance": CovarianceHead,
    "logits": LogitsHead,
}


def kind_of_head(prior: Any, follows_topics: bool) -> str:
    base = unwrap(prior)
    is_vector = prior.event_dim == 1
    is_narrow_normal = isinstance(base, dist.Normal) and head_size(prior) <= MAX_WIDTH
    if is_narrow_normal or (isinstance(base, dist.MultivariateNormal) and is_vector):
        return "logits" if follows_topics and is_vector else "covariance"
    return "independent"


def _as_rows(column: Covariates, batch: Batch) -> list[tuple[Tensor, Tensor]]:
    if not isinstance(column, Column):
        return [(rows.columns, rows.value) for rows in batch[column]]
    values = batch[column][:, None]
    if column.kind == "number":
        return [(torch.zeros_like(values).long(), values)]
    return [(values, torch.ones_like(batch.lengths[:, None]))]


def _width(site: Any) -> int:
    return len(values_of(prior_of(site))) if is_discrete(site) else site["value"][0].numel()


def _latent_features(site: Any, dims: int) -> Tensor:
    if is_discrete(site):
        return indicators(site)
    value = site["value"]
    return (value.flatten(-dims) if dims else value[..., None]).asinh()


def _label_features(outcome: Outcome, batch: Batch) -> Tensor:
    """Near unit size, and centred where possible, so that an unknown label is like a usual one."""
    values, known = batch[outcome]
    if outcome.kind in ("level", "ordered"):
        size = len(outcome.levels)
        values = one_hot(values.long(), size).to(values) - 1 / size
    elif outcome.kind == "count":
        logs = ((values + 0.5) / (outcome.mean + 0.5)).log()
        values = torch.stack([logs, ((values - outcome.mean) / outcome.sd).asinh()], -1)
    elif outcome.kind == "positive":
        values = (values / outcome.mean).log().asinh()
    elif outcome.kind == "share":
        values = values.logit().asinh()
    elif outcome.kind != "set":
        values = values.asinh()
    beside = [batch[outcome.column(n)].nan_to_num() / m for n, m in outcome.given.items() if m]
    if outcome.censored:
        beside.append(batch[outcome.column(outcome.censored)])
    values = torch.column_stack([values, *((2 * each.to(values)).asinh() - 1 for each in beside)])
    return torch.cat([values * known[:, None], ~known[:, None]], -1)
