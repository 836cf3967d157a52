"""Seeded topics: topic k is about the k-th list of keywords, and the other topics are free.

    B_kv   ~ Normal(strength, 0.1)          if v is a keyword of topic k
    B_kv   ~ Normal(0, topic_scale)         otherwise
    r      ~ Normal(c W, scale)             c W is any prevalence formula
    theta  = softmax(r)
    words  ~ Categorical(softmax(d + theta B)), once for each token

A prior on a few words cannot move a whole topic into place, so each seeded topic also starts from
the documents that have its keywords. Keywords rank high because they were put there: judge a seeded
topic by its other words.

The paper has no seeds.
"""

import math
from typing import Any

import pyro
import pyro.distributions as dist
from pyro.nn import PyroModule
from torch import Tensor, nn

from pyro_scholar import InputError, parts


class Seeded(PyroModule):
    default_recipe = "exact"

    def __init__(
        self,
        schema: parts.Schema,
        keywords: Any = None,
        strength: float = 8.0,
        labels: Any = None,
        prevalence: Any = None,
    ) -> None:
        super().__init__()
        if not isinstance(strength, int | float) or not 0 < strength < math.inf:
            raise InputError(f"strength= must be a number above 0, not {strength!r}.")
        self.background = nn.Buffer(schema.background)
        self.keywords = parts.Keywords(schema, keywords)
        self.topic_mean = nn.Buffer(float(strength) * self.keywords.mask)
        self.topic_scale = nn.Buffer(schema.topic_scale.masked_fill(self.keywords.mask, 0.1))
        self.prevalence = parts.Prevalence(schema, prevalence)
        self.words = parts.Words(schema)
        self.labels = parts.Labels(schema, labels)

    def forward(self, batch: parts.Batch) -> None:
        topics = pyro.sample("topics", dist.Normal(self.topic_mean, self.topic_scale).to_event(2))
        topics = parts.as_matrix(topics)  # for `@`, should Pyro make many draws at once
        mean, scale = self.prevalence(batch)

        with batch.plate:
            r = pyro.sample("r", dist.Normal(mean, scale).to_event(1))
            theta = pyro.deterministic("theta", r.softmax(-1), event_dim=1)
            eta = self.background + theta @ topics
            pyro.sample("words", self.words(eta, batch), obs=batch.words)
            self.labels(theta, batch)

    def start_from(self, topics: Tensor) -> dict[str, Tensor]:
        return {"topics": self.topic_mean.where(self.keywords.mask, self.keywords.place(topics))}
