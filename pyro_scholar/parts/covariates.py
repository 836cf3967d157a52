"""The three ways in which a formula enters a story: prevalence, content and interactions.

Calling one of these parts samples its weights, so call it before the plate of documents. Without
a formula, each has no sites and no effect.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from pyro import poutine
from pyro.nn import PyroModule
from scipy import sparse
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from pyro_scholar.data.batch import Batch
from pyro_scholar.data.blocks import keep_rows, weighted_counts
from pyro_scholar.data.covariates import Covariates, Rows
from pyro_scholar.data.design import Term
from pyro_scholar.data.factors import Category, Group
from pyro_scholar.data.schema import Schema
from pyro_scholar.parts.priors import Deviations, RandomWalk, Sparsity, sparsity_of

ADVICE = (
    "Merge rare levels, name fewer terms in interactions=, use embed(column, n), or lower "
    "n_topics or max_words."
)
NEAR = 0.05  # of a walk's span


def combine(columns: Tensor, value: Tensor, weights: Tensor) -> Tensor:
    """A sparse design times its weights. The cost follows a row's entries, not the levels."""
    if len(weights) > 8 * columns.shape[1]:
        return embedding_bag(columns, weights, mode="sum", per_sample_weights=value)
    return value.new_zeros(len(value), len(weights)).scatter_add(1, columns, value) @ weights


def wording_start(schema: Schema, covariates: Covariates, term: Term) -> Tensor | None:
    """Levels (or times) x words: log ratios to the whole corpus, so no topic has to learn them."""
    if schema.training is None or schema.recipe.start == "random":
        return None
    schema.reserve("the start of " + term.name, term.width * schema.n_words // 4, ADVICE)
    rows, design = schema.usable_rows(schema.corpus), covariates.design
    columns, value = design.encode(schema.frame[rows])[design.terms.index(term)]
    members = value.ravel(), (columns.ravel(), np.arange(len(value)).repeat(value.shape[1]))
    membership = sparse.csr_matrix(members, (term.width, len(value)))
    counts = weighted_counts(membership, keep_rows(schema.counts, rows))
    if term.gaps is not None:  # a time borrows from those near it
        times = term.gaps.cumsum()
        counts = np.exp(-abs(times[:, None] - times) / NEAR) @ counts
    observed = torch.tensor(counts, dtype=schema.background.dtype)
    expected = observed.sum(1, keepdim=True) * schema.frequencies
    return ((observed + 10) / (expected + 10)).log()


class PriorWeight:
    """Sample the latents that set the documents' prior inside `with prior_weight(batch):`.

    The recipe weighs each document's KL term by `kl_weight`, and that term is all the evidence
    these latents have. With their own KL term at full weight, ten documents would count as one at
    a weight of 0.1, and small groups would be pooled away. So in training they get the same weight.
    """

    def __init__(self, schema: Schema) -> None:
        self.weight = schema.recipe.kl_weight

    def __call__(self, batch: Batch) -> Any:
        return poutine.scale(scale=self.weight if batch.progress < 1 else 1.0)


class Draw(NamedTuple):
    """One term's design rows and weights, and the prior variance of rows that lack a weight."""

    columns: Tensor
    value: Tensor
    weights: Tensor
    variance: Tensor | float = 0.0


class TermWeights(PyroModule):
    """The sites of one term. Its weights have a row for each column of the term's design.

    fixed:  weights ~ Normal(0, scale), or a sparse prior
    embed:  each level has a vector ~ Normal(0, 1), and its dimensions have fixed weights
    group:  spread ~ HalfNormal(scale), weights ~ Normal(0, spread)
    walk:   spread ~ HalfNormal(scale), weights ~ RandomWalk(spread)

    The weights of (1|group) in prevalence lie around a learned mean, which an unseen group gets.
    In content the background and the topics already hold that mean.
    """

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
        self.site, self.term, self.start = site, term, start
        rows = {"dimension": range(term.rank)} if term.rank else {"level": term.names}
        self.axes = {**rows, **axes}
        self.shape = [len(axis) for axis in self.axes.values()]
        schema.reserve(site, math.prod(self.shape), ADVICE)
        self.scale: Tensor = nn.Buffer(torch.tensor(scale), persistent=False)
        self.has_mean = term.kind == "group" and len(term.factors) == 1 and "word" not in axes
        self.deviations = None
        if "word" in axes and term.kind in ("fixed", "embed"):
            before = {name: axis for name, axis in self.axes.items() if name != "word"}
            self.deviations = Deviations(schema, site, before, scale, sparsity, start)
        if term.gaps is not None:
            self.gaps = nn.Buffer(self.scale.new_tensor(term.gaps), persistent=False)
        if term.rank:  # at zero, neither the vectors nor their weights would have a gradient
            self.first_vectors = 0.3 * torch.randn(term.width, term.rank)

    def forward(self, rows: Rows) -> Draw:
        columns, value, variance = rows.columns, rows.value, 0.0
        if self.term.rank:
            value = combine(columns, value, self.embedding())
            columns = torch.arange(self.term.rank, device=value.device).expand(value.shape)
        if self.deviations is not None:
            return Draw(columns, value, self.deviations())
        scale, centre = self.scale, None
        infer: Any = {"axes": self.axes, "start": self.start}
        if self.has_mean:
            prior = dist.Normal(0.0, scale).expand(self.shape[1:]).to_event()
            by_topic = {"axes": {"topic": self.axes["topic"]}}
            centre = pyro.sample(f"{self.site}.mean", prior, infer=by_topic)
        if self.term.kind in ("group", "walk"):
            spread, start = f"{self.site}.spread", scale.clamp(max=1.0)
            scale = pyro.sample(spread, dist.HalfNormal(scale), infer={"start": start})
            infer |= {"spread": spread} if "word" in self.axes else {}
            variance = rows.novelty[:, None] * scale**2
        prior = dist.Normal(0.0 if centre is None else centre, scale).expand(self.shape).to_event()
        if self.term.kind == "walk":
            prior = RandomWalk(scale, self.gaps, self.shape[1:])
        weights = pyro.sample(self.site, prior, infer=infer)
        if centre is not None:
            columns, value = columns.where(value > 0, len(weights)), torch.ones_like(value)
            weights = torch.cat([weights, centre[None]])
        return Draw(columns, value, weights, variance)

    def embedding(self) -> Tensor:
        axes = {"level": self.term.names, "dimension": self.axes["dimension"]}
        infer: Any = {"axes": axes, "point": True, "start": self.first_vectors}
        prior = dist.Normal(0.0, torch.ones_like(self.scale)).expand(self.first_vectors.shape)
        return pyro.sample(f"{self.site}.embedding", prior.to_event(2), infer=infer)


class _Formula(PyroModule):
    def __init__(
        self,
        schema: Schema,
        role: str,
        formula: Any,
        axes: Mapping[str, Sequence[Any]],
        scale: float,
        sparsity: Sparsity = None,
    ) -> None:
        super().__init__()
        prior = sparsity_of(sparsity, role)
        self.covariates = schema.covariates(formula) if formula else None
        self.terms = PyroModule[nn.ModuleList]([])
        for term in self.covariates.design.terms if self.covariates else ():
            site, start = f"{role}.{term.name}", self.start_of(schema, term)
            self.terms.append(TermWeights(schema, site, term, axes, scale, prior, start))

    def start_of(self, schema: Schema, term: Term) -> Tensor | None:
        return None

    def draw(self, batch: Batch) -> list[Draw]:
        designs = batch[self.covariates] if self.covariates else ()
        return [term(rows) for term, rows in zip(self.terms, designs, strict=True)]


class Prevalence(_Formula):
    """Who talks about what: the mean and standard deviation of each document's prior on r."""

    def __init__(self, schema: Schema, formula: Any = None) -> None:
        super().__init__(schema, "prevalence", formula, {"topic": range(schema.n_topics)}, 1.0)
        self.scale = nn.Buffer(schema.prior_scale, persistent=False)
        self.prior_weight = PriorWeight(schema)

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        with self.prior_weight(batch):
            draws = self.draw(batch)
        mean, variance = torch.zeros_like(self.scale), self.scale**2
        for columns, value, weights, extra in draws:
            mean, variance = mean + combine(columns, value, weights), variance + extra
        return mean, variance.sqrt()


class Content(_Formula):
    """Which words they use: c B_cov, documents x words."""

    def __init__(self, schema: Schema, formula: Any = None, sparsity: Sparsity = None) -> None:
        scale = schema.recipe.deviation_scale / 12
        super().__init__(schema, "content", formula, {"word": schema.vocabulary}, scale, sparsity)

    def forward(self, batch: Batch) -> Tensor | int:
        return sum(combine(*draw[:3]) for draw in self.draw(batch))

    def start_of(self, schema: Schema, term: Term) -> Tensor | None:
        """One term has a start, lest two say the same: the finest category, or else a walk."""
        if self.covariates is None:
            return None
        terms = [t for t in self.covariates.design.terms if len(t.factors) == 1 and not t.rank]
        levels = [t for t in terms if isinstance(t.factors[0], Category | Group)]
        walks = [t for t in terms if t.kind == "walk"]
        finest = max(levels or walks, key=lambda t: t.width, default=None)
        return wording_start(schema, self.covariates, term) if term is finest else None


class Interactions(_Formula):
    """Which words they use within each topic: a function from theta to (theta ⊗ c) B_int."""

    def __init__(self, schema: Schema, formula: Any = None, sparsity: Sparsity = None) -> None:
        axes: dict[str, Sequence[Any]] = {
            "topic": range(schema.n_topics),
            "word": schema.vocabulary,
        }
        scale = schema.recipe.deviation_scale / 6
        super().__init__(schema, "interactions", formula, axes, scale, sparsity)

    def forward(self, batch: Batch) -> Callable[[Tensor], Tensor | int]:
        draws = self.draw(batch)
        return lambda theta: sum(_interact(draw, theta) for draw in draws)


def _interact(draw: Draw, theta: Tensor) -> Tensor:
    """Use only the K rows of weights that belong to each of a document's own levels."""
    topics = torch.arange(theta.shape[-1], device=theta.device)
    columns = draw.columns[:, :, None] * len(topics) + topics
    value = draw.value[:, :, None] * theta[:, None, :]
    return combine(columns.flatten(1), value.flatten(1), draw.weights.flatten(0, 1))
