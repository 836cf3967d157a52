"""Each topic is a point among the word vectors. It needs `word_vectors=`.

With the vectors E (V x D) whitened to mean 0 and covariance I over the corpus's tokens:

    M       ~ Normal(0, 3)                  K x D; the points
    B       = M E'                          K x V; the site `topics`
    r       ~ Normal(0, scale)
    theta   = softmax(r)
    words   ~ Categorical(softmax(d + theta B)), once for each token

A topic favours every word near its point, even one that the corpus hardly uses, and it has only D
numbers to say which. The last line is a Normal(theta M, I) for the token's vector, normalised over
the vocabulary. `parts.BagOfVectors` is that Normal itself, which the paper leaves to future work.
Word vectors are far from Normal, so it predicts words badly.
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
        topics = parts.as_matrix(pyro.deterministic("topics", points @ self.vectors.T, event_dim=2))

        with batch.plate:
            r = pyro.sample("r", dist.Normal(0.0, self.prior_scale).to_event(1))
            theta = pyro.deterministic("theta", r.softmax(-1), event_dim=1)
            words = parts.BagOfWords(self.background + theta @ topics, batch.lengths)
            pyro.sample("words", words, obs=batch.words)
            self.labels(theta, batch)

    def start_from(self, topics: Tensor) -> dict[str, Tensor]:
        # The least-squares fit of B = M E', since the vectors are white.
        return {"points": (topics * self.frequencies) @ self.vectors}
