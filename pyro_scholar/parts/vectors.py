"""A likelihood for the vectors of a document's words, in place of the words themselves."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from pyro_scholar.errors import InputError, Option
from pyro_scholar.parts.schema import Schema
from pyro_scholar.parts.words import BagOfWords


def whitened_vectors(schema: Schema) -> Tensor:
    """Words x dimensions, with mean 0 and covariance I over the corpus's tokens.

    A word that has no vector keeps a row of zeros.
    """
    given = schema.word_vectors
    if given is None:
        problem = "This model generates word vectors, so it needs "
        raise InputError(problem, Option("word_vectors"), ".")

    def whiten() -> Tensor:
        vectors, covered = given.double(), given.any(-1)
        shares = schema.frequencies.double() * covered
        shares = shares / shares.sum()
        centred = (vectors - shares @ vectors) * covered[:, None]
        variances, directions = torch.linalg.eigh((centred.T * shares) @ centred)
        kept = variances > 1e-6 * variances.max() + 1e-12 * vectors.square().max()
        if not kept.any():
            raise InputError("The word vectors are all the same, so they cannot tell topics apart.")
        return centred @ directions[:, kept] / variances[kept].sqrt()

    return schema.tensor("whitened vectors", whiten)


class BagOfVectors(BagOfWords):
    """Counts of tokens whose whitened vectors are drawn independently from Normal(mean, I).

    `log_prob` is the density of those vectors, and leaves out tokens that have none. A Normal
    never lands on a word, so `probs` and `sample` weigh each word's background frequency by how
    much likelier its vector is here than at mean 0: softmax(background + vectors x mean).
    """

    def __init__(
        self, mean: Tensor, vectors: Tensor, background: Tensor, lengths: Tensor | None
    ) -> None:
        self.loc, self.vectors, self.background = mean, vectors, background
        super().__init__(background + mean @ vectors.T, lengths)

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> BagOfVectors:
        if tuple(batch_shape) == self.batch_shape:
            return self
        mean = self.loc.expand(*batch_shape, -1)
        return BagOfVectors(mean, self.vectors, self.background, self.lengths)

    def log_prob(self, value: Tensor) -> Tensor:
        counts = value * self.vectors.any(-1)
        constants = self.vectors.square().sum(-1) + self.vectors.shape[1] * math.log(2 * math.pi)
        squares = counts @ constants + counts.sum(-1) * self.loc.square().sum(-1)
        return (counts @ self.vectors * self.loc).sum(-1) - squares / 2
