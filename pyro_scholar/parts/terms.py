"""The prior of a formula's term. Its weights have a row for each column of the term's design."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pyro
import pyro.distributions as dist
import torch
from pyro.distributions.util import broadcast_shape
from pyro.nn import PyroModule
from torch import Tensor, nn
from torch.nn.functional import embedding, embedding_bag

from pyro_scholar.core.sites import STOCK
from pyro_scholar.data.metadata.covariates import Rows
from pyro_scholar.data.metadata.terms import Term
from pyro_scholar.errors import Message, Option
from pyro_scholar.parts.priors import Deviations, RandomWalk, as_matrix
from pyro_scholar.parts.schema import Schema

ADVICE = Message(
    "Merge rare levels, name fewer terms in ",
    Option("interactions"),
    ", use embed(column, n), or lower n_topics or max_words.",
)
SPARSE_FROM = 8  # times as many levels as a row has entries. With fewer, a dense design is quicker.
NARROW = 64  # numbers in a level's weights, as for topics and not for words
FIRST_VECTORS = 0.3  # their scale. At zero, neither they nor their weights would have a gradient.


def combine(columns: Tensor, value: Tensor, weights: Tensor) -> Tensor:
    """A sparse design times its weights. The cost follows a row's entries, not the levels."""
    n_levels = weights.shape[-2]
    is_one_draw = weights.dim() == value.dim() == 2
    if is_one_draw and n_levels > SPARSE_FROM * columns.shape[-1]:
        if weights.shape[-1] <= NARROW:  # a bag has no second derivative, which the sampler needs
            return (embedding(columns, weights) * value[..., None]).sum(-2)
        return embedding_bag(columns, weights, mode="sum", per_sample_weights=value)
    design = value.new_zeros(*value.shape[:-1], n_levels)
    return design.scatter_add(-1, columns.expand_as(value), value) @ as_matrix(weights)


class Draw(NamedTuple):
    """One term's design rows and weights, and the prior variance of rows that lack a weight."""

    columns: Tensor
    value: Tensor
    weights: Tensor
    variance: Tensor | float = 0.0


class TermWeights(PyroModule):
    """The sites of one term. Each kind of term has its prior in the method of that name."""

    def __init__(
        self,
        schema: Schema,
        site: str,
        term: Term,
        axes: Mapping[str, Sequence[Any]],
        scale: float,
        sparsity: str | None,
        start: Tensor | None,
    ) -> None:
        super().__init__()
        self.site = site
        self.term = term
        rows = {"dimension": range(term.rank)} if term.rank else {"level": term.names}
        self.axes = {**rows, **axes}
        self.infer: Any = {"axes": self.axes, "start": start, **STOCK}
        self.shape = [len(axis) for axis in self.axes.values()]
        schema.reserve(site, math.prod(self.shape), ADVICE)
        self.scale: Tensor = nn.Buffer(torch.tensor(scale), persistent=False)
        self.deviations = None
        if "word" in axes and term.kind in ("fixed", "embed"):
            before = {name: axis for name, axis in self.axes.items() if name != "word"}
            self.deviations = Deviations(schema, site, before, scale, sparsity, start)
            self.deviations.marks = STOCK
        elif "word" in axes:
            self.infer["spread"] = f"{site}.spread"
        if term.gaps is not None:
            self.gaps = nn.Buffer(self.scale.new_tensor(term.gaps), persistent=False)
        if term.rank:
            self.first_vectors = FIRST_VECTORS * torch.randn(term.width, term.rank)

    def forward(self, rows: Rows) -> Draw:
        return getattr(self, self.term.kind)(rows)

    def fixed(self, rows: Rows) -> Draw:
        """weights ~ Normal(0, scale), or for words the prior of `Deviations`"""
        if self.deviations is None:
            return Draw(rows.columns, rows.value, self.normal(0.0, self.scale))
        return Draw(rows.columns, rows.value, self.deviations())

    def embed(self, rows: Rows) -> Draw:
        """Each level has a vector ~ Normal(0, 1), and its dimensions have fixed weights."""
        axes = {"level": self.term.names, "dimension": self.axes["dimension"]}
        infer: Any = {"axes": axes, "point": True, "start": self.first_vectors, **STOCK}
        prior = dist.Normal(0.0, torch.ones_like(self.scale)).expand(self.first_vectors.shape)
        vectors = pyro.sample(f"{self.site}.embedding", prior.to_event(2), infer=infer)
        value = combine(rows.columns, rows.value, vectors)
        columns = torch.arange(value.shape[-1], device=value.device).expand(value.shape[-2:])
        return self.fixed(rows._replace(columns=columns, value=value))

    def group(self, rows: Rows) -> Draw:
        """mean ~ Normal(0, scale), spread ~ HalfNormal(scale), weights ~ Normal(mean, spread)

        An unseen group gets the mean. Only (1|group) in prevalence learns one: for words, the
        background and the topics already hold it, and for a label its intercept.
        """
        if len(self.term.factors) > 1 or list(self.axes) != ["level", "topic"]:
            spread, variance = self.spread(rows)
            return Draw(rows.columns, rows.value, self.normal(0.0, self.for_all(spread)), variance)
        prior = dist.Normal(0.0, self.scale).expand(self.shape[1:]).to_event()
        by_topic = {"axes": {"topic": self.axes["topic"]}}
        mean = pyro.sample(f"{self.site}.mean", prior, infer=by_topic)
        spread, variance = self.spread(rows)
        mean = mean[..., None, :]
        weights = self.normal(mean, self.for_all(spread))
        weights = torch.cat([weights, mean.expand_as(weights[..., :1, :])], -2)
        columns = rows.columns.where(rows.value > 0, self.shape[0])
        return Draw(columns, torch.ones_like(rows.value), weights, variance)

    def walk(self, rows: Rows) -> Draw:
        """spread ~ HalfNormal(scale), weights ~ RandomWalk(spread)"""
        spread, variance = self.spread(rows)
        prior = RandomWalk(spread, self.gaps, self.shape[1:])
        weights = pyro.sample(self.site, prior, infer=self.infer)
        return Draw(rows.columns, rows.value, weights, variance)

    def normal(self, mean: Tensor | float, scale: Tensor) -> Tensor:
        prior = dist.Normal(mean, scale)
        prior = prior.expand(broadcast_shape(prior.batch_shape, self.shape))
        return pyro.sample(self.site, prior.to_event(len(self.shape)), infer=self.infer)

    def for_all(self, spread: Tensor) -> Tensor:
        """With a dimension of 1 for each of the weights' own, after any of Pyro's draws."""
        return spread.reshape(spread.shape + (1,) * len(self.shape))

    def spread(self, rows: Rows) -> tuple[Tensor, Tensor]:
        """The learned scale, and the variance that it gives to unseen groups and later times."""
        infer = {"start": self.scale.clamp(max=1.0)}
        spread = pyro.sample(f"{self.site}.spread", dist.HalfNormal(self.scale), infer=infer)
        return spread, rows.novelty[:, None] * spread[..., None] ** 2
