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
from pyro.ops.indexing import Vindex
from torch import Tensor, nn

from pyro_scholar import parts


class IdealPoints(PyroModule):
    def __init__(self, schema: parts.Schema, author: str = "author", labels: Any = None) -> None:
        super().__init__()
        self.background = nn.Buffer(schema.background)
        self.prior_scale = nn.Buffer(schema.prior_scale)
        self.topics = parts.Topics(schema)
        self.schema = schema
        self.author = schema.group(author)
        self.axes = {
            "level": ["position"],
            "topic": range(schema.n_topics),
            "word": schema.vocabulary,
        }
        self.words = parts.Words(schema)
        self.labels = parts.Labels(schema, labels)

    def forward(self, batch: parts.Batch) -> None:
        topics = self.topics()
        by_author: Any = {"axes": {"author": self.author.levels}}
        prior = dist.Normal(topics.new_zeros(self.author.size), 1.0).to_event(1)
        raw = pyro.sample("raw", prior, infer=by_author)  # the last is for any unseen author
        variance, mean = torch.var_mean(raw[..., :-1], -1, correction=0, keepdim=True)
        position = (raw - mean) / (variance + 1e-6).sqrt()
        with pyro.poutine.infer_config(config_fn=lambda site: by_author):
            position = pyro.deterministic("position", position, event_dim=1)

        spread = pyro.sample("spread", dist.HalfNormal(topics.new_ones(())))
        zeros = topics.new_zeros(1, *topics.shape[-2:])
        prior = dist.Normal(zeros, spread[..., None, None, None]).to_event(3)
        infer: Any = {"axes": self.axes, "spread": "spread"}
        slant = pyro.sample("interactions.position", prior, infer=infer).squeeze(-3)

        with batch.plate:
            r = pyro.sample("r", dist.Normal(0.0, self.prior_scale).to_event(1))
            theta = pyro.deterministic("theta", r.softmax(-1), event_dim=1)
            x = Vindex(position)[..., batch[self.author]]  # each document's author's
            wording = (x[..., None] * theta) @ parts.as_matrix(slant)
            eta = self.background + theta @ topics + wording
            pyro.sample("words", self.words(eta, batch), obs=batch.words)
            self.labels(theta, batch)

    def start_from(self, topics: Tensor) -> dict[str, Tensor]:
        position, slant = parts.leading_axis(self.schema, self.author, topics)
        return {"topics": topics, "raw": position, "interactions.position": slant}
