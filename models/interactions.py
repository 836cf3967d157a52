"""Step 4 of 5: covariates.py, with a wording of each topic for each covariate. Next is sparse.py.

    r      ~ Normal(c W, prior_scale)
    theta  = softmax(r)
    eta    = d + c B_cov + (theta ⊗ c) B_int + theta B      new: the third term
    words  ~ Categorical(softmax(eta)), once for each token
    y      ~ family(f(theta))

theta ⊗ c holds each topic's share times each covariate, so two parties can speak of one topic in
different words.

The departures from the paper are step 3's.
"""

from typing import Any

import pyro
import pyro.distributions as dist
from pyro.nn import PyroModule
from torch import nn

from pyro_scholar import parts


class WithInteractions(PyroModule):
    def __init__(
        self,
        schema: parts.Schema,
        labels: Any = None,
        prevalence: Any = None,
        content: Any = None,
        interactions: Any = None,
    ) -> None:
        super().__init__()
        self.background = nn.Buffer(schema.background)
        self.topic_scale = nn.Buffer(schema.topic_scale)
        self.prevalence = parts.Prevalence(schema, prevalence)
        self.content = parts.Content(schema, content)
        self.interactions = parts.Interactions(schema, interactions)
        self.words = parts.Words(schema)
        self.labels = parts.Labels(schema, labels)

    def forward(self, batch: parts.Batch) -> None:
        topics = pyro.sample("topics", dist.Normal(0.0, self.topic_scale).to_event(2))
        topics = parts.as_matrix(topics)  # for `@`, should Pyro make many draws at once
        mean, scale = self.prevalence(batch)  # samples W, and gives c W
        wording = self.content(batch)  # samples B_cov, and gives c B_cov
        wording_within = self.interactions(batch)  # samples B_int, and gives a function of theta

        with batch.plate:
            r = pyro.sample("r", dist.Normal(mean, scale).to_event(1))
            theta = pyro.deterministic("theta", r.softmax(-1), event_dim=1)
            eta = self.background + wording + wording_within(theta) + theta @ topics
            pyro.sample("words", self.words(eta, batch), obs=batch.words)
            self.labels(theta, batch)  # a pyro.sample(..., obs=...) for each label
