"""A step that visits only the levels in its batch, for a term with many levels of many weights.

A level's likelihood has a gradient only in the steps that visit it. Its prior is counted in those
same steps, divided by the chance of a visit, so that on average both are as the model says.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import torch
from scipy import stats
from torch import Tensor

from pyro_scholar.core.rows import RowGradients
from pyro_scholar.data.metadata.covariates import Covariates
from pyro_scholar.data.metadata.terms import Term
from pyro_scholar.parts.schema import Schema

MOST = 0.6  # of the levels in a step. With more, it is as quick to visit them all.
FEWEST = 2**20  # weights in the term


def chances_of_visit(schema: Schema, covariates: Covariates, term: Term) -> list[float] | None:
    """For each level, or None if every step should visit them all."""
    size = term.width * schema.n_topics * schema.n_words
    if (
        schema.training is None
        or term.kind != "fixed"
        or size < FEWEST
        or schema.missing == "latent"
    ):
        return None
    frame, design = schema.frame[schema.usable_rows(schema.corpus)], covariates.design
    columns, value = design.encode(frame)[design.terms.index(term)]
    documents = np.bincount(columns[value != 0], minlength=term.width)
    batch_size = min(schema.recipe.batch_size, len(frame))
    chances = stats.hypergeom.sf(0, len(frame), documents, batch_size)
    return chances.tolist() if chances.mean() <= MOST else None


def visited(columns: Tensor, value: Tensor) -> dict[int, tuple[Tensor, Tensor]]:
    """For each level in a batch, the documents that have it and their values."""
    documents, places = value.nonzero(as_tuple=True)
    levels, order = columns[documents, places].sort(stable=True)
    distinct, sizes = (each.tolist() for each in levels.unique_consecutive(return_counts=True))
    parts = (each[order].split(sizes) for each in (documents, value[documents, places]))
    return dict(zip(distinct, zip(*parts, strict=True), strict=True))


def leave_products(
    left: RowGradients, levels: dict[int, tuple[Tensor, Tensor]], theta: Tensor, slope: Tensor
) -> None:
    """The gradient of theta @ weights[level], given that of the product."""
    for level, (documents, value) in levels.items():
        shares = (value[:, None] * theta[documents]).T
        left[level].append(partial(_add_product, shares, slope, documents))


def half_squares(
    left: RowGradients, weights: Tensor, precision: Tensor, counted: dict[int, float]
) -> Tensor:
    """The sum of precision x weights² / 2, with each level counted so many times."""
    rows, buffer = weights.detach(), torch.empty_like(weights[0])
    total = rows.new_zeros(())
    for level, times in counted.items():
        total += (
            times
            / 2
            * (torch.mul(rows[level], precision, out=buffer).view(-1) @ rows[level].view(-1))
        )

    def leave(slope: Any) -> None:
        for level, times in counted.items():
            left[level].append(partial(_add_scaled, rows[level], slope * times * precision))

    total.requires_grad_().register_hook(leave)
    return total


def _add_product(shares: Tensor, slope: Tensor, documents: Tensor, gradient: Tensor) -> None:
    gradient.addmm_(shares, slope[documents])


def _add_scaled(row: Tensor, scale: Tensor, gradient: Tensor) -> None:
    gradient.addcmul_(row, scale)
