"""NVDM, the neural variational document model (Miao, Yu and Blunsom 2016): a baseline.

    r      ~ Normal(0, 1)                   K
    eta    = b + r B                        V; the bias b is learned
    words  ~ Categorical(softmax(eta)), once for each token

There is no simplex: a document may have a negative amount of a topic. So `theta` is softmax(r),
which ranks a document's topics for tables and has no part in the likelihood.

Departures from that paper: b starts at the background, B has a wide normal prior, and the encoder
and the optimiser are the recipe's.
"""

import pyro
import pyro.distributions as dist
import torch
from pyro.nn import PyroModule
from torch import Tensor, nn

from pyro_scholar import parts


class NVDM(PyroModule):
    def __init__(self, schema: parts.Schema) -> None:
        super().__init__()
        self.bias = nn.Parameter(schema.background.clone())
        self.topics = parts.Topics(schema)
        self.prior_scale = nn.Buffer(torch.ones(schema.n_topics))

    def forward(self, batch: parts.Batch) -> None:
        topics = self.topics()

        with batch.plate:
            r = pyro.sample("r", dist.Normal(0.0, self.prior_scale).to_event(1))
            pyro.deterministic("theta", r.softmax(-1), event_dim=1)
            eta = self.bias + r @ topics
            pyro.sample("words", parts.BagOfWords(eta, batch.lengths), obs=batch.words)

    def start_from(self, topics: Tensor) -> dict[str, Tensor]:
        # The usual start is meant for shares, which are about K times smaller than r.
        return {"topics": topics / len(topics)}
