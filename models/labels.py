"""Step 2 of 5: unsupervised.py, with labels that the topics predict. Next is covariates.py.

    r      ~ Normal(0, prior_scale)
    theta  = softmax(r)
    eta    = d + theta B
    words  ~ Categorical(softmax(eta)), once for each token
    y      ~ family(f(theta))               new; f is a small network

The labels' likelihood pulls the topics towards those that predict them.

Departures from the paper, beyond step 1's: labels come in many families and carry a weight.

The default guide reads regressions from the words to the labels: see guides/amortized.py.
"""

from typing import Any

import pyro
import pyro.distributions as dist
from pyro.nn import PyroModule
from torch import nn

from pyro_scholar import parts


class WithLabels(PyroModule):
    def __init__(self, schema: parts.Schema, labels: Any = None) -> None:
        super().__init__()
        self.background = nn.Buffer(schema.background)
        self.topic_scale = nn.Buffer(schema.topic_scale)
        self.prior_scale = nn.Buffer(schema.prior_scale)
        self.words = parts.Words(schema)
        self.labels = parts.Labels(schema, labels)

    def forward(self, batch: parts.Batch) -> None:
        topics = pyro.sample("topics", dist.Normal(0.0, self.topic_scale).to_event(2))
        topics = parts.as_matrix(topics)  # for `@`, should Pyro make many draws at once

        with batch.plate:
            r = pyro.sample("r", dist.Normal(0.0, self.prior_scale).to_event(1))
            theta = pyro.deterministic("theta", r.softmax(-1), event_dim=1)
            eta = self.background + theta @ topics
            pyro.sample("words", self.words(eta, batch), obs=batch.words)
            self.labels(theta, batch)  # a pyro.sample(..., obs=...) for each label
