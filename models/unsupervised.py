"""Step 1 of 5: topics alone. The next step is labels.py.

For K topics and V words:

    B      ~ Normal(0, topic_scale)         K x V; each topic's deviations from the background
    r      ~ Normal(0, prior_scale)         K for each document
    theta  = softmax(r)                     K; the document's topic shares
    eta    = d + theta B                    V; the background d is the corpus's log frequencies
    words  ~ Categorical(softmax(eta)), once for each token

Topics mix before the softmax, so a word is likely when all of a document's topics allow it.

Departures from the paper: B has a wide normal prior, and r has no dropout.
"""

import pyro
import pyro.distributions as dist
from pyro.nn import PyroModule
from torch import nn

from pyro_scholar import parts


class Unsupervised(PyroModule):
    def __init__(self, schema: parts.Schema) -> None:
        super().__init__()
        self.background = nn.Buffer(schema.background)
        self.topic_scale = nn.Buffer(schema.topic_scale)
        self.prior_scale = nn.Buffer(schema.prior_scale)
        self.words = parts.Words(schema)

    def forward(self, batch: parts.Batch) -> None:
        topics = pyro.sample("topics", dist.Normal(0.0, self.topic_scale).to_event(2))
        topics = parts.as_matrix(topics)  # for `@`, should Pyro make many draws at once

        with batch.plate:
            r = pyro.sample("r", dist.Normal(0.0, self.prior_scale).to_event(1))
            theta = pyro.deterministic("theta", r.softmax(-1), event_dim=1)
            eta = self.background + theta @ topics
            pyro.sample("words", self.words(eta, batch), obs=batch.words)
