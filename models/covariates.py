"""Step 3 of 5: labels.py, with covariates c. Next is interactions.py.

    r      ~ Normal(c W, prior_scale)       new; prevalence: who talks about what
    theta  = softmax(r)
    eta    = d + c B_cov + theta B          new; content: which words they use
    words  ~ Categorical(softmax(eta)), once for each token
    y      ~ family(f(theta))

A label is explained by the topics. A content covariate explains words, so that the topics need not.

Departures from the paper, beyond step 2's: it leaves c W to future work, and its f also takes c.
"""

from typing import Any

import pyro
import pyro.distributions as dist
from pyro.nn import PyroModule
from torch import nn

from pyro_scholar import parts


class WithCovariates(PyroModule):
    def __init__(
        self, schema: parts.Schema, labels: Any = None, prevalence: Any = None, content: Any = None
    ) -> None:
        super().__init__()
        self.background = nn.Buffer(schema.background)
        self.topic_scale = nn.Buffer(schema.topic_scale)
        self.prevalence = parts.Prevalence(schema, prevalence)
        self.content = parts.Content(schema, content)
        self.words = parts.Words(schema)
        self.labels = parts.Labels(schema, labels)

    def forward(self, batch: parts.Batch) -> None:
        topics = pyro.sample("topics", dist.Normal(0.0, self.topic_scale).to_event(2))
        topics = parts.as_matrix(topics)  # for `@`, should Pyro make many draws at once
        mean, scale = self.prevalence(batch)  # samples W, and gives c W
        wording = self.content(batch)  # samples B_cov, and gives c B_cov

        with batch.plate:
            r = pyro.sample("r", dist.Normal(mean, scale).to_event(1))
            theta = pyro.deterministic("theta", r.softmax(-1), event_dim=1)
            eta = self.background + wording + theta @ topics
            pyro.sample("words", self.words(eta, batch), obs=batch.words)
            self.labels(theta, batch)  # a pyro.sample(..., obs=...) for each label
