"""Topic intensities with a Gamma prior, which need not sum to 1.

    g      ~ Gamma(alpha, alpha)            K, each with mean 1; alpha is the recipe's
    theta  = g / sum(g)                     K; its prior is exactly Dirichlet(alpha)
    eta    = d + g B / K
    words  ~ Categorical(softmax(eta)), once for each token

A document has its shares theta, and also a strength mean(g). A weak document stays close to the
background, and one topic can rise without another falling. The default guide gives g a log-normal
posterior, which is reparameterised.

The paper leaves Gamma latents to future work.
"""

from typing import Any

import pyro
import pyro.distributions as dist
import torch
from pyro.nn import PyroModule
from torch import nn

from pyro_scholar import parts


class Gamma(PyroModule):
    def __init__(self, schema: parts.Schema, labels: Any = None) -> None:
        super().__init__()
        self.background = nn.Buffer(schema.background)
        self.topics = parts.Topics(schema)
        self.alpha = nn.Buffer(torch.full([schema.n_topics], float(schema.recipe.alpha)))
        self.words = parts.Words(schema)
        self.labels = parts.Labels(schema, labels)

    def forward(self, batch: parts.Batch) -> None:
        topics = self.topics()

        with batch.plate:
            g = pyro.sample("intensities", dist.Gamma(self.alpha, self.alpha).to_event(1))
            theta = pyro.deterministic("theta", g / g.sum(-1, keepdim=True), event_dim=1)
            eta = self.background + g @ topics / len(self.alpha)
            pyro.sample("words", self.words(eta, batch), obs=batch.words)
            self.labels(theta, batch)
