"""A start for positions on a line, and for the wording along it."""

from __future__ import annotations

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from pyro_scholar.data.metadata.covariates import Column
from pyro_scholar.parts.schema import Schema

MAX_AUTHORS = 1000  # the wordiest choose the axis, and the rest are placed along it
DAMPING = 5.0  # expected counts that halve a word's slant


def leading_axis(schema: Schema, author: Column, topics: Tensor) -> tuple[Tensor, Tensor]:
    """The line along which authors differ most in how they word the same topics.

    A product of positions and slants has many local optima, and a random start may end in any.
    This is the first principal component of the authors' excess counts within each document's main
    topic. It uses only what two authors share, since one author's own habits would outweigh that.

    Returns:
        Each level's position, with a standard deviation near 1, and topics x words of slants.
    """
    who = author.encode(schema.frame)
    centred = topics - topics.mean(0)
    main = (schema.counts @ (centred.T - centred @ schema.frequencies).numpy()).argmax(1)
    shape = len(topics) * author.size, len(who)
    cells = np.ones(len(who)), (main * author.size + who, np.arange(len(who)))
    counts = sparse.csr_matrix(cells, shape) @ schema.counts
    blocks = [counts[k * author.size : (k + 1) * author.size] for k in range(len(topics))]
    size = np.sqrt(np.bincount(who, schema.counts.sum(1).A1, author.size))
    chosen = np.argsort(-size, kind="stable")[:MAX_AUTHORS]

    shared = np.zeros((author.size, len(chosen)))
    for block in blocks:
        excess = _excess(block)[0]
        shared += excess @ excess[chosen].T
    shared[chosen, np.arange(len(chosen))] = 0
    usual = np.median(size[size > 0])  # in an update, most authors may have no document
    position = shared @ np.linalg.eigh(shared[chosen])[1][:, -1] / size.clip(min=usual)
    position = (position - position.mean()) / (position.std() + 1e-12) * (size > 0)

    slants = [
        position @ (excess * np.sqrt(expected + 1)) / (position**2 @ expected + DAMPING)
        for excess, expected in map(_excess, blocks)
    ]
    return torch.tensor(position).to(topics), torch.tensor(np.array(slants)).to(topics)


def _excess(counts: sparse.csr_matrix) -> tuple[np.ndarray, np.ndarray]:
    """Authors x words: Pearson residuals, and the counts expected if all worded alike."""
    observed = counts.toarray()
    expected = np.outer(observed.sum(1), observed.sum(0)) / max(observed.sum(), 1)
    return (observed - expected) / np.sqrt(expected + 1), expected
