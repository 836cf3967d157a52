"""Text-based ideal points, after Vafa, Naidu and Blei (2020): authors lie along a line.

    u_a    ~ Normal(0, 1)                   for each author
    x_a    = (u_a - mean(u)) / sd(u)        the site `position`
    s      ~ HalfNormal(1)
    S      ~ Normal(0, s)                   K x V; how each topic's wording changes along the line
    theta  = softmax(r)
    eta    = d + theta (B + x_a S)
    words  ~ Categorical(softmax(eta)), once for each token

Standardising x fixes the line's origin and unit, which B and S could otherwise absorb.

No party or vote is given, so the line is whatever divides the authors most, and either end may
come out as the positive one. Read the ends' words before you name them.

Departures from that paper: its topics are Poisson factors, and ours mix before the softmax.
"""

from typing import Any

import pyro
import pyro.distributions as dist
import torch
from pyro.nn import PyroModule
from pyro.poutine import infer_config
from torch import Tensor, nn

from pyro_scholar import parts


class IdealPoints(PyroModule):
    def __init__(self, schema: parts.Schema, author: str = "author", labels: Any = None) -> None:
        super().__init__()
        self.background = nn.Buffer(schema.background)
        self.prior_scale = nn.Buffer(schema.prior_scale)
        self.topics = parts.Topics(schema)
        self.schema, self.author = schema, schema.group(author)
        self.words = parts.Words(schema)
        self.labels = parts.Labels(schema, labels)

    def forward(self, batch: parts.Batch) -> None:
        topics = self.topics()
        prior = dist.Normal(topics.new_zeros(self.author.size), 1.0).to_event(1)
        with infer_config(config_fn=lambda site: {"axes": {"author": self.author.levels}}):
            raw = pyro.sample("raw", prior)  # the last is for any author that training never saw
            variance, mean = torch.var_mean(raw[:-1], correction=0)
            position = pyro.deterministic("position", (raw - mean) / (variance + 1e-6).sqrt())
        spread = pyro.sample("spread", dist.HalfNormal(topics.new_ones(())))
        axes = {"level": ["position"], "topic": range(len(topics)), "word": self.schema.vocabulary}
        prior = dist.Normal(0.0, spread).expand([1, *topics.shape]).to_event(3)
        infer: Any = {"axes": axes, "spread": "spread"}
        (slant,) = pyro.sample("interactions.position", prior, infer=infer)

        with batch.plate:
            r = pyro.sample("r", dist.Normal(0.0, self.prior_scale).to_event(1))
            theta = pyro.deterministic("theta", r.softmax(-1), event_dim=1)
            wording = (position[batch[self.author], None] * theta) @ slant
            eta = self.background + theta @ topics + wording
            pyro.sample("words", self.words(eta, batch), obs=batch.words)
            self.labels(theta, batch)

    def start_from(self, topics: Tensor) -> dict[str, Tensor]:
        position, slant = parts.leading_axis(self.schema, self.author, topics)
        return {"topics": topics, "raw": position, "interactions.position": slant}
