"""Generate each token's word vector in place of the token. It needs `word_vectors=`.

With the vectors E (V x D) whitened to mean 0 and covariance I over the corpus's tokens:

    M       ~ Normal(0, 3)                  K x D; each topic is a point among the words
    r       ~ Normal(0, scale)
    theta   = softmax(r)
    vector  ~ Normal(theta M, I), once for each token
    B       = M E'                          K x V; the site `topics`

A topic favours every word near its point, even one that the corpus hardly uses. The next word is
predicted by softmax(d + theta B): its frequency, times how much likelier theta makes its vector.
Completion perplexity uses that, so it compares with any model's. The ELBO does not: it bounds a
density in D dimensions, so `perplexity_bound` and `log_likelihood` are no measures of words here,
and compare only fits with the same vectors.

The paper leaves this to future work.
"""

from typing import Any

import pyro
import pyro.distributions as dist
from pyro.nn import PyroModule
from torch import Tensor, nn

from pyro_scholar import parts


class Embeddings(PyroModule):
    def __init__(self, schema: parts.Schema, labels: Any = None) -> None:
        super().__init__()
        self.background = nn.Buffer(schema.background)
        self.frequencies = nn.Buffer(schema.frequencies)
        self.vectors = nn.Buffer(parts.whitened_vectors(schema), persistent=False)
        shape = schema.n_topics, self.vectors.shape[1]
        self.point_scale = nn.Buffer(self.vectors.new_full(shape, 3.0))
        self.prior_scale = nn.Buffer(schema.prior_scale)
        self.labels = parts.Labels(schema, labels)

    def forward(self, batch: parts.Batch) -> None:
        prior = dist.Normal(0.0, self.point_scale).to_event(2)
        points = pyro.sample("points", prior, infer={"point": True})
        pyro.deterministic("topics", points @ self.vectors.T)

        with batch.plate:
            r = pyro.sample("r", dist.Normal(0.0, self.prior_scale).to_event(1))
            theta = pyro.deterministic("theta", r.softmax(-1), event_dim=1)
            words = parts.BagOfVectors(theta @ points, self.vectors, self.background, batch.lengths)
            pyro.sample("words", words, obs=batch.words)
            self.labels(theta, batch)

    def start_from(self, topics: Tensor) -> dict[str, Tensor]:
        # The least-squares fit of B = M E', since the vectors are white.
        return {"points": (topics * self.frequencies) @ self.vectors}
