"""Partial pooling of prevalence and wording over nested groups, with learned scales.

Each group g lies around its parent, with a spread for each tier. Above the first tier are the
population's mean m and a wording of zero.

    mean_g     ~ Normal(mean_parent, spread)        K; spread ~ HalfNormal(1)
    wording_g  ~ Normal(wording_parent, spread)     V; spread ~ HalfNormal(0.5)
    r          ~ Normal(mean_g, stretch scale)      K; stretch ~ LogNormal(0, 0.5)
    theta      = softmax(r)
    words      ~ Categorical(softmax(d + wording_g + theta B)), once for each token

A document follows its innermost group. A small group stays near its parent, and a large one goes
its own way. An unseen group gets its parent's values, and its tier's spread widens the prior on r.

The paper leaves hierarchies to future work.
"""

from typing import Any

import pyro
import pyro.distributions as dist
import torch
from pyro.nn import PyroModule
from torch import Tensor, nn
from torch.nn.functional import pad

from pyro_scholar import parts


class Hierarchical(PyroModule):
    def __init__(self, schema: parts.Schema, groups: Any = None, labels: Any = None) -> None:
        super().__init__()
        self.background = nn.Buffer(schema.background)
        self.prior_scale = nn.Buffer(schema.prior_scale)
        self.topics = parts.Topics(schema)
        self.tiers: Any = parts.nest(schema, groups)
        self.prior_weight = parts.PriorWeight(schema)
        self.words = parts.Words(schema)
        self.labels = parts.Labels(schema, labels)

    def forward(self, batch: parts.Batch) -> None:
        topics = self.topics()
        ones = torch.ones_like(self.prior_scale)
        with self.prior_weight(batch):
            by_topic: Any = {"axes": {"topic": range(len(ones))}}
            mean = pyro.sample(
                "prevalence.mean", dist.Normal(0.0, ones).to_event(1), infer=by_topic
            )
            stretch = pyro.sample("stretch", dist.LogNormal(0.0, ones[0] / 2))
        variance = (stretch[..., None] * self.prior_scale) ** 2

        means = mean[..., None, :]  # a row for each group of a tier
        wordings = torch.zeros_like(self.background)[None]
        tables: list[Tensor] = []  # each tier's wordings
        row = torch.zeros_like(batch.rows)  # each document's, in those tables together
        for tier in self.tiers:
            with self.prior_weight(batch):
                site = f"prevalence.{tier.name}"
                means, spread = around(site, means[..., tier.parents, :], 1.0, tier.by_topic)
            site = f"content.{tier.name}"
            infer = tier.by_word | {"spread": f"{site}.spread"}
            wordings, _ = around(site, wordings[..., tier.parents, :], 0.5, infer)
            group, seen = tier(batch)
            mean = parts.as_matrix(means)[..., group, :].where(seen, mean)
            variance = variance + ~seen * spread[..., None] ** 2
            first_row = 1 + sum(table.shape[-2] for table in tables)
            row = (first_row + group).where(seen[:, 0], row)
            tables.append(parts.as_matrix(wordings))
        # Row 0 is the population's. Documents x words is large, so it is made only once.
        backgrounds = self.background + pad(torch.cat(tables, -2), [0, 0, 1, 0])

        with batch.plate:
            r = pyro.sample("r", dist.Normal(mean, variance.sqrt()).to_event(1))
            theta = pyro.deterministic("theta", r.softmax(-1), event_dim=1)
            eta = backgrounds.index_select(-2, row) + theta @ topics
            pyro.sample("words", self.words(eta, batch), obs=batch.words)
            self.labels(theta, batch)


def around(site: str, parents: Tensor, scale: float, infer: Any) -> tuple[Tensor, Tensor]:
    """Sample how far groups lie from their parents, and then the groups."""
    spread = pyro.sample(f"{site}.spread", dist.HalfNormal(parents.new_tensor(scale)))
    prior = dist.Normal(parents, spread[..., None, None]).to_event(2)
    return pyro.sample(site, prior, infer=infer), spread
