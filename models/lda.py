"""Latent Dirichlet allocation (Blei, Ng and Jordan 2003).

    phi_k  ~ Dirichlet(eta)                 V for each topic; the site `topics`
    theta  ~ Dirichlet(alpha)               K
    z      ~ Categorical(theta), and word ~ Categorical(phi_z), once for each token

Summing each token's z out leaves word ~ Categorical(theta phi). So topics mix after the softmax: a
word is likely if any of a document's topics favours it, and theta is their share of its tokens.
In dirichlet.py they mix before it, and a word is likely only if all of them allow it.

Departure from that paper: theta's posterior comes from an encoder.
"""

from typing import Any

import pyro
import pyro.distributions as dist
import torch
from pyro.nn import PyroModule
from torch import nn

from pyro_scholar import parts


class LDA(PyroModule):
    def __init__(
        self, schema: parts.Schema, alpha: float = 0.1, eta: float = 0.1, labels: Any = None
    ) -> None:
        super().__init__()
        self.alpha = nn.Buffer(torch.full([schema.n_topics], float(alpha)))
        self.eta = nn.Buffer(torch.full([schema.n_topics, schema.n_words], float(eta)))
        self.labels = parts.Labels(schema, labels)

    def forward(self, batch: parts.Batch) -> None:
        phi = pyro.sample("topics", dist.Dirichlet(self.eta).to_event(1))

        with batch.plate:
            theta = pyro.sample("theta", dist.Dirichlet(self.alpha))
            mixture = (theta @ parts.as_matrix(phi)).log()
            pyro.sample("words", parts.BagOfWords(mixture, batch.lengths), obs=batch.words)
            self.labels(theta, batch)
