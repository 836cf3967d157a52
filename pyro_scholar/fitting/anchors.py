"""What stands in for the documents that a fit has seen, when it goes on with others.

Near its fitted value v0, their log likelihood is about quadratic in each global latent v:

    log p(earlier documents | v)  =  slope (v - v0)  -  information (v - v0)^2 / 2  +  const

At v0 its slope cancelled the prior's. Its information is Fisher's: the variance of the gradient
over documents that are drawn from the model. So this needs the model alone, and serves any story.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyro
import torch
from pyro import poutine
from torch import Tensor

from pyro_scholar.analysis.checking.simulation import gather, of_lengths, redraw
from pyro_scholar.analysis.state import FitState
from pyro_scholar.core.sites import Sites, is_deterministic, is_per_document
from pyro_scholar.data.batch import Dataset
from pyro_scholar.fitting.inheritance import Axis, global_values, index_in
from pyro_scholar.inference.feed import shuffled
from pyro_scholar.parts.schema import Schema

SITE = "earlier documents"
BATCHES, BATCH_SIZE = 60, 128  # of simulated documents. Each batch gives one squared gradient.


class Anchor(NamedTuple):
    """One site's quadratic, over the numbers at `places`, which are those that it had before."""

    places: tuple[Tensor, ...]
    value: Tensor
    slope: Tensor
    information: Tensor

    def log_likelihood(self, value: Tensor) -> Tensor:
        change = value[self.places] - self.value.to(value)
        return (change * (self.slope.to(value) - self.information.to(value) * change / 2)).sum()


def find_anchors(
    earlier: FitState, now: FitState, data: Dataset, axes: list[Axis]
) -> dict[str, Anchor]:
    """`now` has inherited the weights. The new `data` lends the simulation its metadata."""
    old = global_values(earlier)
    values = global_values(now)
    indexes = {}
    for name, value in values.items():
        index = index_in(old[name].shape, value.shape, axes) if name in old else None
        if index is not None:
            indexes[name] = index
    slopes = _prior_slopes(earlier, old)
    # Information grows with the tokens, and the earlier documents may have been of another length.
    n_tokens = float(earlier.schema.word_counts.sum())
    information = _information_per_token(now, values, data)
    anchors = {}
    for name, index in indexes.items():
        own = n_tokens * information[name][index]
        if own.any():  # A site that acts only through others, as a spread does, follows them.
            anchors[name] = Anchor(index, old[name], -slopes[name], _with_floor(own))
    return anchors


def simulate_earlier(earlier: FitState, now: Schema, size: int) -> Dataset:
    """Documents like the earlier ones, with no metadata, in the terms of the larger model.

    The quadratics say nothing of a new topic. Without such documents, nothing would keep it out of
    the earlier ones.
    """
    schema = earlier.schema
    lengths = np.full(size, max(1, round(schema.mean_length)))
    blank = schema.blank(of_lengths(lengths, schema.n_words))
    values = global_values(earlier)
    with earlier.pair.isolated(len(earlier.updates)), torch.no_grad():
        traces = (redraw(earlier.model, batch, values, schema) for batch in blank.batches())
        counts = gather(traces, schema)[0]
    counts.resize(size, now.n_words)
    return now.blank(counts)


@contextmanager
def anchored(model: Any, anchors: dict[str, Anchor]) -> Iterator[None]:
    """Inside, the model ends with a factor for the earlier documents."""
    story = model.forward

    def forward(batch: Any) -> None:
        nodes = poutine.trace(story).get_trace(batch).nodes
        terms = [anchor.log_likelihood(nodes[name]["value"]) for name, anchor in anchors.items()]
        if terms:
            pyro.factor(SITE, torch.stack(terms).sum())

    model.forward = forward
    try:
        yield
    finally:
        del model.forward


def _with_floor(information: Tensor) -> Tensor:
    """At least the mean of its column, such as that of a word over the topics.

    A rare word, or a level that the new documents lack, may not come up in the simulation. And a
    quadratic understates what it costs to make a rare word common.
    """
    if information.dim() < 2:
        return information.maximum(information.mean())
    return information.maximum(information.flatten(0, -2).mean(0))


def _prior_slopes(state: FitState, values: dict[str, Tensor]) -> dict[str, Tensor]:
    leaves = {name: value.clone().requires_grad_() for name, value in values.items()}
    with state.pair.isolated(), torch.enable_grad():
        sites = redraw(state.model, state.schema.blank_batch(), leaves, state.schema)
        return _gradients({name: sites[name] for name in leaves}, leaves)


def _information_per_token(
    state: FitState, values: dict[str, Tensor], data: Dataset
) -> dict[str, Tensor]:
    leaves = {name: value.clone().requires_grad_() for name, value in values.items()}
    squares = {name: torch.zeros_like(value) for name, value in values.items()}
    n_tokens = 0.0
    seed = state.origin.settings["random_state"]
    with state.pair.isolated(seed), torch.enable_grad():
        for rows in islice(shuffled(len(data), min(BATCH_SIZE, len(data)), seed), BATCHES):
            batch = data.batch(rows)
            with torch.no_grad():
                drawn = redraw(state.model, batch, values, state.schema)
            drawn = {name: site for name, site in drawn.items() if not is_deterministic(site)}
            held = {name: site["value"] for name, site in drawn.items()} | leaves
            sites = redraw(state.model, batch, held, state.schema)
            own = {name: sites[name] for name in drawn if is_per_document(sites[name])}
            for name, gradient in _gradients(own, leaves).items():
                squares[name] += gradient**2
            n_tokens += float(batch.lengths.sum())
    return {name: total / max(n_tokens, 1) for name, total in squares.items()}


def _gradients(sites: Sites, leaves: dict[str, Tensor]) -> dict[str, Tensor]:
    """Of the sites' summed log probability."""
    total: Any = sum(site["fn"].log_prob(site["value"]).sum() for site in sites.values())
    if not getattr(total, "requires_grad", False):
        return {name: torch.zeros_like(leaf) for name, leaf in leaves.items()}
    gradients = torch.autograd.grad(total, list(leaves.values()), materialize_grads=True)
    return {name: each.nan_to_num(0, 0, 0) for name, each in zip(leaves, gradients, strict=True)}
