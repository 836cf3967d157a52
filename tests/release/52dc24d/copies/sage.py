"""SAGE, the sparse additive generative model (Eisenstein, Ahmed and Xing 2011): a baseline.

    B      ~ Laplace(0, b)                  K x V
    phi_k  = softmax(d + B_k)               V for each topic; d is the background
    r      ~ Normal(0, 3 scale)             K; three times as wide as SCHOLAR's
    theta  = softmax(r)                     K
    words  ~ Categorical(theta phi), once for each token

Topics mix after the softmax, as in LDA, so theta is each topic's expected share of the tokens.

Departures from that paper: theta is logistic normal and comes from an encoder, each token's topic
is summed out, and the Laplace prior's width is set by the recipe.
"""

from typing import Any

import pyro
import pyro.distributions as dist
from pyro.nn import PyroModule
from torch import Tensor, nn

from pyro_scholar import parts


class SAGE(PyroModule):
    def __init__(self, schema: parts.Schema, sparsity: Any = "laplace") -> None:
        super().__init__()
        self.background = nn.Buffer(schema.background)
        self.topics = parts.Topics(schema, sparsity)
        self.prior_scale = nn.Buffer(3 * schema.prior_scale)  # a mixture needs a peaked theta
        self.start_scale = schema.recipe.start_scale

    def forward(self, batch: parts.Batch) -> None:
        phi = (self.background + self.topics()).softmax(-1)

        with batch.plate:
            r = pyro.sample("r", dist.Normal(0.0, self.prior_scale).to_event(1))
            theta = pyro.deterministic("theta", r.softmax(-1), event_dim=1)
            mixture = (theta @ phi).clamp(min=1e-30).log()
            pyro.sample("words", parts.BagOfWords(mixture, batch.lengths), obs=batch.words)

    def start_from(self, topics: Tensor) -> dict[str, Tensor]:
        # The usual start is enlarged, to survive being averaged before the softmax.
        return {"topics": 2 * topics / self.start_scale}
