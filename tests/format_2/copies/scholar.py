"""SCHOLAR (Card, Tan and Smith 2018), with every option.

For a document with covariates c and labels y, K topics and V words:

    r      ~ Normal(c W, scale)                       K; W is the prevalence weights
    theta  = softmax(r)                               K
    eta    = d + c B_cov + (theta ⊗ c) B_int + theta B    V; d is the background
    words  ~ Categorical(softmax(eta)), once for each token
    y      ~ family(f(theta, c))
    e      ~ Normal(theta C, s)                       its embedding, if `embeddings` is given

Departures from the paper: covariates may shift the prior (c W); deviations have a normal prior
unless a sparse one is chosen; formulas may pool over groups or drift over time; labels come
in many families and carry a weight; and an embedding may be observed beside the words.

The default guide reads regressions from the words to the labels: see guides/amortized.py.
"""

from typing import Any

import pyro
import pyro.distributions as dist
from pyro.nn import PyroModule
from torch import nn

from pyro_scholar import parts


class Scholar(PyroModule):
    def __init__(
        self,
        schema: parts.Schema,
        labels: Any = None,
        label_covariates: Any = None,
        label_weight: float | None = None,
        prevalence: Any = None,
        content: Any = None,
        interactions: Any = None,
        sparsity: Any = None,
        embeddings: str | None = None,
    ) -> None:
        super().__init__()
        self.background = nn.Buffer(schema.background)
        self.topics = parts.Topics(schema, sparsity)
        self.prevalence = parts.Prevalence(schema, prevalence)
        self.content = parts.Content(schema, content, sparsity)
        self.interactions = parts.Interactions(schema, interactions, sparsity)
        self.dropout = nn.Dropout(schema.recipe.dropout)  # only the paper's recipe has any
        self.words = parts.Words(schema)
        self.labels = parts.Labels(schema, labels, label_covariates, label_weight)
        self.meaning = parts.Meaning(schema, embeddings)

    def forward(self, batch: parts.Batch) -> None:
        # Weights that all documents share. A part that was not asked for has none, and adds zero.
        topics = self.topics()
        mean, scale = self.prevalence(batch)
        wording = self.content(batch)
        wording_within = self.interactions(batch)
        observe_meaning = self.meaning()

        with batch.plate:
            r = pyro.sample("r", dist.Normal(mean, scale).to_event(1))
            theta = pyro.deterministic("theta", self.dropout(r).softmax(-1), event_dim=1)
            eta = self.background + wording + wording_within(theta) + theta @ topics
            pyro.sample("words", self.words(eta, batch), obs=batch.words)
            observe_meaning(theta, batch)
            self.labels(theta, batch)
