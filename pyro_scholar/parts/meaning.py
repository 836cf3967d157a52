"""A document's embedding, as a second observed view of theta."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
from sklearn.preprocessing import normalize as unit_rows
from torch import Tensor, nn
from torch.nn.functional import normalize

from pyro_scholar.core.sites import STOCK
from pyro_scholar.data.batch import Batch
from pyro_scholar.errors import InputError, Option
from pyro_scholar.parts.priors import as_matrix
from pyro_scholar.parts.schema import Schema

CENTRE_SCALE = 2.0  # wider than e's own, which is 1, since no document is of one topic alone
DIMENSIONS = 128  # that are kept. Later components add more cost than meaning.
DAMPING = 0.7  # of the mean variance, which is added to each component's before it is divided by it


class Meaning(nn.Module):
    """Each topic has a centre among the embeddings, and a document lies near its mix of them.

        C      ~ Normal(0, 2)               K x D; the site `meaning.centres`
        s      ~ LogNormal(0, 1)            the site `meaning.noise`
        e      ~ Normal(theta C, s)         D; the site `meaning`

    e is the embedding at unit length, on the first 128 principal components of the training
    documents', which are partly whitened. So s can be one number, and a few directions of style do
    not outweigh the rest.
    `source` is a column of vectors or a sentence-transformers model. With None, this does nothing.
    """

    def __init__(self, schema: Schema, source: str | None) -> None:
        super().__init__()
        self.n_topics = schema.n_topics
        self.column = None
        if source is None:
            return
        if not isinstance(source, str):
            raise InputError(
                "embeddings= must name a column or a sentence-transformers model. To give an "
                "array, fit corpus.with_embeddings(array) with embeddings='embedding'."
            )
        if schema.recipe.encoder != "topics":
            raise InputError(Option("embeddings"), ' needs a recipe whose encoder is "topics".')
        self.column = column = schema.embeddings(source, observed=True)
        moments = schema.tensor("meaning", lambda: _moments(column.encode(schema.corpus), source))
        self.mean = nn.Buffer(moments[0], persistent=False)
        self.axes = nn.Buffer(moments[1:].T.contiguous(), persistent=False)
        self.size = len(moments) - 1
        schema.meaning = self

    def standardise(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """`e`, and whether each document has one. A vector of zeros stands for none."""
        known = vectors.any(-1)
        return known[:, None] * (normalize(vectors) - self.mean) @ self.axes, known

    def restore(self, values: np.ndarray) -> np.ndarray:
        """Vectors that have about these values of `e`."""
        return self.mean.numpy() + values @ np.linalg.pinv(self.axes.numpy())

    def forward(self) -> Any:
        """Sample the shared sites. What it returns observes a batch, given theta, in the plate."""
        column = self.column
        if column is None:
            return lambda theta, batch: None
        prior = dist.Normal(self.mean.new_zeros(self.n_topics, self.size), CENTRE_SCALE).to_event(2)
        centres = pyro.sample("meaning.centres", prior, infer={"point": True, **STOCK})
        one = self.mean.new_ones(())
        infer: Any = {"point": True, "start": one, **STOCK}
        noise = pyro.sample("meaning.noise", dist.LogNormal(0 * one, one), infer=infer)

        def observe(theta: Tensor, batch: Batch) -> None:
            vectors, known = self.standardise(batch[column])
            with pyro.poutine.mask(mask=known):
                likelihood = dist.Normal(theta @ as_matrix(centres), noise[..., None])
                pyro.sample("meaning", likelihood.to_event(1), obs=vectors)

        return observe


def _moments(vectors: np.ndarray, source: str) -> np.ndarray:
    """The mean, and then the axes on which e has a mean variance of 1."""
    vectors = unit_rows(vectors[vectors.any(axis=1)] if vectors.any() else vectors)
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(vectors.T, bias=True)))
    if not variances[-1] > 1e-10:
        raise InputError(f"The embeddings of {source!r} all point one way, so they say nothing.")
    kept = np.flatnonzero(variances > 1e-6 * variances[-1])[-DIMENSIONS:]
    weights = 1 / (variances[kept] + DAMPING * variances[kept].mean())
    weights /= (weights * variances[kept]).mean()
    return np.vstack([vectors.mean(axis=0), (axes[:, kept] * weights**0.5).T])
