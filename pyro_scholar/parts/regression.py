"""A label's regression as part of the story. `scale` is the recipe's `label_scale`.

    intercept  ~ Normal(offset, scale)          x for an even mix of the topics
    spread     ~ LogNormal(log scale, 1)
    weights    ~ Normal(0, spread)              K
    shared     ~ Normal(0, scale)               the family's own, such as a log dispersion
    x          = intercept + (theta - 1 / K) weights + c W

Moving a tenth of a document from one topic to another changes x by a tenth of the difference of
their weights. The terms of `label_covariates` have the priors in terms.py.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pyro
import pyro.distributions as dist
import torch
from pyro import poutine
from pyro.poutine.plate_messenger import block_plate
from torch import Tensor, nn

from pyro_scholar.core.sites import PLATE, STOCK
from pyro_scholar.data.metadata.covariates import Rows
from pyro_scholar.data.metadata.outcomes import Outcome
from pyro_scholar.data.metadata.terms import Term
from pyro_scholar.parts.priors import as_matrix
from pyro_scholar.parts.schema import Schema
from pyro_scholar.parts.terms import TermWeights, combine


class Regression(nn.Module):
    def __init__(
        self, schema: Schema, outcome: Outcome, terms: list[Term], offset: Tensor, shared: int
    ) -> None:
        super().__init__()
        self.key = outcome.key
        self.n_shared = shared
        scale = schema.recipe.label_scale or 1.0
        self.offset = nn.Buffer(offset.clone(), persistent=False)
        self.scale = nn.Buffer(offset.new_tensor(scale), persistent=False)
        names = outcome.levels if len(outcome.levels) == len(offset) else range(len(offset))
        self.axes = {"output": names} if len(offset) > 1 else {}
        self.terms = nn.ModuleList(
            TermWeights(schema, f"{self.key}.by.{term.name}", term, self.axes, scale, None, None)
            for term in terms
        )

    def forward(self, theta: Tensor, designs: Sequence[Rows]) -> tuple[Tensor, Tensor]:
        """x and `shared`. It is called among the documents, and its sites belong to them all."""
        n_topics = theta.shape[-1]
        with block_plate(PLATE, strict=False), poutine.infer_config(config_fn=lambda site: STOCK):
            intercept = self.normal("intercept", self.offset.squeeze(), self.scale, **self.axes)
            spread = self.sample("spread", dist.LogNormal(self.scale.log(), 1.0), start=self.scale)
            weights = self.normal("weights", 0.0, spread, **self.axes, topic=range(n_topics))
            weights = as_matrix(self.by_output(weights, -2))
            x = self.by_output(intercept) + (theta - 1 / n_topics) @ weights.mT
            for part, rows in zip(self.terms, designs, strict=True):
                x = x + self.effect(part, rows)
            if not self.n_shared:
                return x, x.new_zeros(0)
            shared = self.normal("shared", 0.0, self.scale, index=range(self.n_shared))
            return x, shared.movedim(-1, 0)  # so that shared[0] is right for many draws too

    def effect(self, part: Any, rows: Rows) -> Tensor:
        columns, value, weights, variance = part(rows)
        effect = combine(columns, value, self.by_output(weights))
        if part.term.kind not in ("group", "walk"):
            return effect
        # A group that training never saw, or a later time, has an effect drawn from the prior.
        one = torch.ones_like(self.scale)
        unseen = self.normal(f"by.{part.term.name}.unseen", 0.0, one, **self.axes)
        return effect + (variance + 1e-12).sqrt() * self.by_output(unseen)

    def by_output(self, value: Tensor, dim: int = -1) -> Tensor:
        """With the dimension of the outputs, which a site lacks if there is only one."""
        return value if self.axes else value.unsqueeze(dim)

    def normal(self, name: str, mean: Any, scale: Tensor, **axes: Sequence[Any]) -> Tensor:
        shape = tuple(len(axis) for axis in axes.values())
        scale = scale.reshape(scale.shape + (1,) * len(shape)).expand(scale.shape + shape)
        return self.sample(name, dist.Normal(mean, scale).to_event(len(shape)), axes=axes)

    def sample(self, name: str, prior: Any, **hints: Any) -> Tensor:
        return pyro.sample(f"{self.key}.{name}", prior, infer=hints)
