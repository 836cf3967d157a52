"""Topic shares with a Dirichlet prior, which SCHOLAR only approximates.

    theta  ~ Dirichlet(alpha)               K; alpha is the recipe's
    eta    = d + theta B
    words  ~ Categorical(softmax(eta)), once for each token

The default guide breaks a stick at normal logits. That is a reparameterised posterior on the
simplex, so gradients pass through theta as they do through r.

The paper leaves Dirichlet latents to future work.
"""

from typing import Any

import pyro
import pyro.distributions as dist
import torch
from pyro.nn import PyroModule
from torch import nn

from pyro_scholar import parts


class Dirichlet(PyroModule):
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
            theta = pyro.sample("theta", dist.Dirichlet(self.alpha))
            eta = self.background + theta @ topics
            pyro.sample("words", self.words(eta, batch), obs=batch.words)
            self.labels(theta, batch)
