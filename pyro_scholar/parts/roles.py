"""The three ways in which a formula enters a story: prevalence, content and interactions.

Calling one of these parts samples its weights, so call it before the plate of documents. Without
a formula, each has no sites and no effect.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from pyro.nn import PyroModule
from scipy import sparse
from torch import Tensor, nn

from pyro_scholar.core.objective import PriorWeight
from pyro_scholar.data.batch import Batch
from pyro_scholar.data.metadata.covariates import Covariates
from pyro_scholar.data.metadata.factors import Category, Group
from pyro_scholar.data.metadata.terms import Term
from pyro_scholar.data.text.blocks import keep_rows, weighted_counts
from pyro_scholar.parts.priors import Sparsity, sparsity_of
from pyro_scholar.parts.schema import Schema
from pyro_scholar.parts.terms import ADVICE, Draw, TermWeights, combine

NEAR = 0.05  # of a walk's span: how far a time's start borrows from its neighbours
DAMPING = 10  # counts added to both sides of a ratio, so that a rare word starts near zero
# Priors on wording are narrower than the topics', by these factors. A topic's weight reaches a
# document only through its share, and a content weight in full: at the default scale of 6 it has
# a prior of 0.5, so a level's word is typically within a factor of 1.6 of its usual rate. An
# interaction is diluted by the share as a topic is, but only amends one, so it has twice that.
CONTENT_NARROWER, INTERACTIONS_NARROWER = 12, 6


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
    return ((observed + DAMPING) / (expected + DAMPING)).log()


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
    """Who talks about what: the mean and standard deviation of each document's prior on r.

    Call it with the batch, above the plate.
    """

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
    """Which words they use: c B_cov, documents x words.

    Call it with the batch, above the plate.
    """

    def __init__(self, schema: Schema, formula: Any = None, sparsity: Sparsity = None) -> None:
        scale = schema.recipe.deviation_scale / CONTENT_NARROWER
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
    """Which words they use within each topic: a function from theta to (theta ⊗ c) B_int.

    Call it with the batch, above the plate.
    """

    def __init__(self, schema: Schema, formula: Any = None, sparsity: Sparsity = None) -> None:
        axes: dict[str, Sequence[Any]] = {
            "topic": range(schema.n_topics),
            "word": schema.vocabulary,
        }
        scale = schema.recipe.deviation_scale / INTERACTIONS_NARROWER
        super().__init__(schema, "interactions", formula, axes, scale, sparsity)

    def forward(self, batch: Batch) -> Callable[[Tensor], Tensor | int]:
        draws = self.draw(batch)
        return lambda theta: sum(_interact(draw, theta) for draw in draws)


def _interact(draw: Draw, theta: Tensor) -> Tensor:
    """Use only the K rows of weights that belong to each of a document's own levels."""
    topics = torch.arange(theta.shape[-1], device=theta.device)
    columns = draw.columns[..., None] * len(topics) + topics
    value = draw.value[..., None] * theta[..., None, :]
    return combine(columns.flatten(-2), value.flatten(-2), draw.weights.flatten(-3, -2))
