"""ProdLDA (Srivastava and Sutton 2017): a baseline.

    r      ~ Normal(0, scale)               K; the Laplace approximation to a Dirichlet
    theta  = softmax(r)                     K
    eta    = batch_norm(theta B)            V
    words  ~ Categorical(softmax(eta)), once for each token

Batch norm stays for good, where SCHOLAR fades it out. It gives each word's logit the same variance
over documents, so B ranks a topic's words but is not a table of log ratios.

Departures from that paper: batch norm's shift starts at the background, B has a wide normal prior,
and dropout falls on r and not on theta, which therefore sums to 1.
"""

import pyro
import pyro.distributions as dist
from pyro.nn import PyroModule
from torch import nn

from pyro_scholar import parts


class ProdLDA(PyroModule):
    def __init__(self, schema: parts.Schema) -> None:
        super().__init__()
        self.topics = parts.Topics(schema)
        self.prior_scale = nn.Buffer(schema.prior_scale)
        self.dropout = nn.Dropout(schema.recipe.dropout)
        self.batch_norm = parts.BatchNorm(schema.n_words)
        self.batch_norm.shift = nn.Parameter(schema.background.clone())

    def forward(self, batch: parts.Batch) -> None:
        topics = self.topics()

        with batch.plate:
            r = pyro.sample("r", dist.Normal(0.0, self.prior_scale).to_event(1))
            theta = pyro.deterministic("theta", self.dropout(r).softmax(-1), event_dim=1)
            eta = self.batch_norm(theta @ topics)
            pyro.sample("words", parts.BagOfWords(eta, batch.lengths), obs=batch.words)
