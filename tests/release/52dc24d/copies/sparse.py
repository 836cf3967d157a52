"""Step 5 of 5: interactions.py, with a prior that puts most deviations at zero.

    B, B_cov, B_int ~ Laplace(0, b)         new; or a horseshoe
    r      ~ Normal(c W, prior_scale)
    theta  = softmax(r)
    eta    = d + c B_cov + (theta ⊗ c) B_int + theta B
    words  ~ Categorical(softmax(eta)), once for each token
    y      ~ family(f(theta))

The paper's Normal(0, tau) with an exponential variance tau is this Laplace, with tau integrated
out. This is scholar.py, but for dropout and two options of the labels.

Departures from the paper, beyond step 3's: the width b shrinks as the corpus grows.
"""

from typing import Any

import pyro
import pyro.distributions as dist
from pyro.nn import PyroModule
from torch import nn

from pyro_scholar import parts


class Sparse(PyroModule):
    def __init__(
        self,
        schema: parts.Schema,
        labels: Any = None,
        prevalence: Any = None,
        content: Any = None,
        interactions: Any = None,
        sparsity: Any = "laplace",
    ) -> None:
        super().__init__()
        self.background = nn.Buffer(schema.background)
        self.topics = parts.Topics(schema, sparsity)
        self.prevalence = parts.Prevalence(schema, prevalence)
        self.content = parts.Content(schema, content, sparsity)
        self.interactions = parts.Interactions(schema, interactions, sparsity)
        self.words = parts.Words(schema)
        self.labels = parts.Labels(schema, labels)

    def forward(self, batch: parts.Batch) -> None:
        topics = self.topics()  # pyro.sample("topics", dist.Laplace(0.0, b).to_event(2))
        mean, scale = self.prevalence(batch)  # samples W, and gives c W
        wording = self.content(batch)  # samples B_cov, and gives c B_cov
        wording_within = self.interactions(batch)  # samples B_int, and gives a function of theta

        with batch.plate:
            r = pyro.sample("r", dist.Normal(mean, scale).to_event(1))
            theta = pyro.deterministic("theta", r.softmax(-1), event_dim=1)
            eta = self.background + wording + wording_within(theta) + theta @ topics
            pyro.sample("words", self.words(eta, batch), obs=batch.words)
            self.labels(theta, batch)  # a pyro.sample(..., obs=...) for each label
