"""A guide written by hand, to copy and change, for a model whose only latents are `topics` and `r`.

    q(topics)     = Delta(B)                one point: the most probable topics
    q(r | words)  = Normal(mean, scale)     both from a network that reads the document

A guide is a program with a `pyro.sample` for each latent of the model, under the same name and in
the same plate. The network's weights serve every document, so it can score new ones.

Departures from the paper: the network reads square roots of word shares and no metadata, and has
no batch norm.
"""

import pyro
import pyro.distributions as dist
from pyro.nn import PyroModule
from torch import nn
from torch.nn.functional import normalize, softplus

from pyro_scholar import parts


class Plain(PyroModule):
    def __init__(self, model: PyroModule, schema: parts.Schema) -> None:
        super().__init__(name="guide")  # keeps its parameters' names apart from the model's
        # This is schema.start, unless the model rescales or reorders it.
        start = parts.start_values(model, schema).get("topics", schema.start)
        self.topics = nn.Parameter(start.clone())
        self.encoder = nn.Sequential(
            nn.Dropout(schema.recipe.word_dropout),
            nn.Linear(schema.n_words, schema.recipe.hidden_size),
            nn.SiLU(),
            nn.Linear(schema.recipe.hidden_size, 2 * schema.n_topics),
        )

    def forward(self, batch: parts.Batch) -> None:
        pyro.sample("topics", dist.Delta(self.topics, event_dim=2))

        with batch.plate:
            mean, spread = self.encoder(normalize(batch.counts.to_dense().sqrt())).chunk(2, -1)
            scale = softplus(spread - 1) + 1e-4  # it starts near 0.3, and is never zero
            pyro.sample("r", dist.Normal(mean, scale).to_event(1))
