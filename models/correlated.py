"""Correlated topics, after Blei and Lafferty (2007): some topics tend to occur together.

    m      ~ Normal(0, 1)                   K
    s      ~ LogNormal(0, 0.5)              K; it stretches the usual scale
    L      ~ LKJCholesky(1)                 K x K; L L' is uniform over correlation matrices
    r      ~ Normal(m + c W, S L L' S)      S = diag(s scale); c W is any prevalence formula
    theta  = softmax(r)
    words  ~ Categorical(softmax(d + theta B)), once for each token

Adding one number to all of r leaves theta as it is, so the words cannot tell L L' itself. The site
`correlation` is that of r - mean(r), which they can. Unrelated topics have -1 / (K - 1) there.

The paper's prior on r is fixed, and its topics are independent.
"""

from typing import Any

import pyro
import pyro.distributions as dist
import torch
from pyro.nn import PyroModule
from torch import nn

from pyro_scholar import parts


class Correlated(PyroModule):
    def __init__(self, schema: parts.Schema, labels: Any = None, prevalence: Any = None) -> None:
        super().__init__()
        self.background = nn.Buffer(schema.background)
        self.prior_scale = nn.Buffer(schema.prior_scale)
        self.topics = parts.Topics(schema)
        self.prevalence = parts.Prevalence(schema, prevalence)
        self.prior_weight = parts.PriorWeight(schema)
        self.words = parts.Words(schema)
        self.labels = parts.Labels(schema, labels)

    def forward(self, batch: parts.Batch) -> None:
        topics = self.topics()
        shift, scale = self.prevalence(batch)
        ones = torch.ones_like(self.prior_scale)
        with self.prior_weight(batch):
            mean = pyro.sample("mean", dist.Normal(0.0, ones).to_event(1))
            stretch = pyro.sample("stretch", dist.LogNormal(0.0, ones / 2).to_event(1))
            cholesky = pyro.sample("cholesky", dist.LKJCholesky(len(ones), ones[0]))
        root = stretch[..., None] * cholesky
        centred = nn.functional.normalize(root - root.mean(-2, keepdim=True), dim=-1)
        pyro.deterministic("correlation", centred @ centred.mT, event_dim=2)

        with batch.plate:
            prior = dist.MultivariateNormal(mean + shift, scale_tril=scale[..., None] * root)
            theta = pyro.deterministic("theta", pyro.sample("r", prior).softmax(-1), event_dim=1)
            eta = self.background + theta @ topics
            pyro.sample("words", self.words(eta, batch), obs=batch.words)
            self.labels(theta, batch)
