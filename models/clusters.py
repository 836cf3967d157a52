"""Clusters of documents: each belongs to one of C kinds, and each kind has its usual topics.

    pi     ~ Dirichlet(1)                   C; how common each cluster is
    M      ~ Normal(0, 2 scale)             C x K; each cluster's mean of r
    z      ~ Categorical(pi)                one for each document; the site `cluster`
    r      ~ Normal(M_z, scale)
    theta  = softmax(r)
    words  ~ Categorical(softmax(d + theta B)), once for each token

A document mixes topics, but not clusters. z is discrete, so the guide sums over its C values, and
a step costs C times as much. Set this beside lda.py, where each token has a z of its own.
"""

from typing import Any

import pyro
import pyro.distributions as dist
import torch
from pyro.nn import PyroModule
from pyro.ops.indexing import Vindex
from torch import nn

from pyro_scholar import parts


class Clusters(PyroModule):
    def __init__(self, schema: parts.Schema, n_clusters: int = 3, labels: Any = None) -> None:
        super().__init__()
        self.background = nn.Buffer(schema.background)
        self.prior_scale = nn.Buffer(schema.prior_scale)
        self.topics = parts.Topics(schema)
        self.axes = {"cluster": range(n_clusters), "topic": range(schema.n_topics)}
        self.ones = nn.Buffer(torch.ones(n_clusters))
        # Clusters that start alike are slow to part, so each starts with a topic of its own.
        self.apart = nn.Buffer(torch.eye(n_clusters, schema.n_topics) * schema.prior_scale)
        self.words = parts.Words(schema)
        self.labels = parts.Labels(schema, labels)

    def forward(self, batch: parts.Batch) -> None:
        topics = self.topics()
        by_cluster: Any = {"axes": {"cluster": self.axes["cluster"]}}
        sizes = pyro.sample("sizes", dist.Dirichlet(self.ones), infer=by_cluster)
        prior = dist.Normal(0.0, 2 * self.ones[:, None] * self.prior_scale).to_event(2)
        means = pyro.sample("means", prior, infer={"axes": self.axes, "start": self.apart})

        with batch.plate:
            cluster = pyro.sample("cluster", dist.Categorical(sizes))
            mean = Vindex(means)[..., cluster, :]  # means[cluster], for any number of draws
            r = pyro.sample("r", dist.Normal(mean, self.prior_scale).to_event(1))
            theta = pyro.deterministic("theta", r.softmax(-1), event_dim=1)
            eta = self.background + theta @ topics
            pyro.sample("words", self.words(eta, batch), obs=batch.words)
            self.labels(theta, batch)
