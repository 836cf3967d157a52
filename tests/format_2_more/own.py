"""Code of a user's own, with which format 2 saved the models in this folder."""

import pyro
import pyro.distributions as dist
import torch
from torch import nn

from pyro_scholar.guides.amortized import Amortized
from pyro_scholar.models.unsupervised import Unsupervised


class Frail(Unsupervised):
    """Two latents that only a label informs: a Normal and one that is not."""

    def __init__(self, schema, column):
        super().__init__(schema)
        self.y = schema.outcome(column, "real")

    def forward(self, batch):
        topics = pyro.sample("topics", dist.Normal(0.0, self.topic_scale).to_event(2))
        slope = pyro.sample("slope", dist.Normal(0.0, 1.0))
        with batch.plate:
            r = pyro.sample("r", dist.Normal(0.0, self.prior_scale).to_event(1))
            theta = pyro.deterministic("theta", r.softmax(-1), event_dim=1)
            words = self.words(self.background + theta @ topics, batch)
            pyro.sample("words", words, obs=batch.words)
            frailty = pyro.sample("frailty", dist.Normal(torch.zeros(2), 1.0).to_event(1))
            noise = pyro.sample("noise", dist.Gamma(5.0, 5.0))
            y, known = batch[self.y]
            mean = slope * theta[:, 0] + frailty.sum(-1)
            with pyro.poutine.mask(mask=known):
                pyro.sample(self.y.key, dist.Normal(mean, noise), obs=y)


class Wider(Amortized):
    def document_posterior(self, key, prior):
        normal = super().document_posterior(key, prior).base_dist
        return dist.Normal(normal.loc, 2 * normal.scale).to_event(1)


class Replaced(Amortized):
    def __init__(self, model, schema):
        super().__init__(model, schema)
        self.layer = nn.Linear(self.encoder.size, 2 * schema.n_topics)

    def document_posterior(self, key, prior):
        loc, log_scale = self.layer(self.encode().hidden).chunk(2, -1)
        return dist.Normal(loc, log_scale.exp()).to_event(1)


class Told(Amortized):
    def __init__(self, model, schema, column):
        super().__init__(model, schema)
        self.column = schema.category(column)
        self.table = nn.Embedding(self.column.size, self.encoder.size)

    def context(self, batch):
        return self.table(batch[self.column])
