"""Which global latents are sampled, and by which ways they reach the documents.

The topics are held, as is any other point estimate or large site, whatever the words read other
than through theta, and whatever sets the prior of one of those. The rest are sampled.

A sampled latent reaches a document through its inputs (see `story`), or directly, as any
weights do that multiply theta.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from pyro import poutine
from torch import Tensor
from torch.distributions import Transform, biject_to

from pyro_scholar.core.sites import (
    Sites,
    is_deterministic,
    is_discrete,
    is_latent,
    is_per_document,
)
from pyro_scholar.data.batch import Batch, Dataset
from pyro_scholar.inference.joint import unconstrained
from pyro_scholar.inference.pair import Pair
from pyro_scholar.inference.reduced.story import THETA, Story, log_term

MAX_SITE = 20_000  # numbers in a site that is sampled
MAX_INPUT = 64  # numbers in one input of a document, unless there are more topics than that
# Beyond these the sampler would take hours, or gigabytes.
MAX_SAMPLED = 50_000  # numbers in all
MAX_DIRECT = 1000  # numbers that are read directly
MAX_QUADRATIC = 2**25  # second derivatives
JOSTLE = 0.1  # moves the latents off any value, such as zero, that would hide a dependence
ROUNDING = 1e-3  # a smaller gradient is what is left when two equal ones cancel


@dataclass
class Split:
    """The sampled latents lie in one vector, on the unconstrained scale.

    Attributes:
        shapes, transforms: Each sampled site's shape there, and the map onto its support.
        reaches_words: Whether they move theta when the documents' latents are held.
        direct: The places in that vector that some document reads directly.
        row_of: For each document, its row. Those of one row always have the same inputs.
        first_of: For each row, one of its documents.
        is_common: For each input, whether all documents have the same.
    """

    story: Story
    shapes: dict[str, torch.Size]
    transforms: dict[str, Transform]
    reaches_words: bool = field(init=False)
    direct: Tensor = field(init=False)
    row_of: Tensor = field(init=False)
    first_of: np.ndarray = field(init=False)
    is_common: list[bool] = field(init=False)

    @property
    def sizes(self) -> list[int]:
        return [shape.numel() for shape in self.shapes.values()]

    def flatten(self, sites: Sites) -> Tensor:
        return torch.cat([unconstrained(sites[name]).flatten() for name in self.shapes])

    def by_site(self, vector: Tensor) -> dict[str, Tensor]:
        parts = zip(self.shapes.items(), vector.split(self.sizes), strict=True)
        return {name: part.reshape(shape) for (name, shape), part in parts}

    def values(self, free: Tensor) -> dict[str, Tensor]:
        return {name: self.transforms[name](part) for name, part in self.by_site(free).items()}


@torch.enable_grad()
def find_sampled(pair: Pair, batch: Batch) -> Split:
    """A split that does not yet know the documents."""
    model = pair.read(batch)[0]
    latents = {name: site for name, site in model.items() if is_latent(site)}
    shared = {name: site for name, site in latents.items() if not is_per_document(site)}
    discrete = [name for name, site in latents.items() if is_discrete(site)]
    own = [name for name in latents if name not in shared and name not in discrete]
    story = Story(
        poutine.block(pair.model, hide_types=["param"]),
        centre={name: site["value"].detach() for name, site in shared.items()},
        own={name: unconstrained(latents[name]).shape[1:] for name in own},
        discrete=discrete,
        without_words=[
            name
            for name, site in model.items()
            if is_per_document(site) and not is_deterministic(site) and name != "words"
        ],
    )

    leaves = {name: value.clone().requires_grad_() for name, value in story.centre.items()}
    sites = story.origin(batch.dense(), leaves).sites
    with torch.no_grad():
        redrawn = pair.run(batch)[0]
    held = {name for name, site in shared.items() if _is_held(site, redrawn[name])}
    held |= _read_by(sites["words"], leaves)
    for name in reversed(shared):
        if name in held:
            held |= _read_by(sites[name], leaves)
    sampled = {name: site for name, site in shared.items() if name not in held}
    return Split(
        story,
        shapes={name: unconstrained(site).shape for name, site in sampled.items()},
        transforms={name: biject_to(site["fn"].support) for name, site in sampled.items()},
    )


def _is_held(site: Any, redrawn: Any) -> bool:
    is_point = torch.equal(site["value"], redrawn["value"])
    return is_point or site["value"].numel() > MAX_SITE


def _read_by(site: Any, leaves: Mapping[str, Tensor]) -> set[str]:
    density = log_term(site).sum()
    if not density.requires_grad or not leaves:
        return set()
    slopes = torch.autograd.grad(density, [*leaves.values()], retain_graph=True, allow_unused=True)
    return {name for name, slope in zip(leaves, slopes, strict=True) if slope is not None}


@torch.enable_grad()
def follow_to_documents(split: Split, data: Dataset, start: Tensor) -> None:
    """Fill in the story's inputs, and the rest of the split, by runs near `start`."""
    free = (start + JOSTLE * torch.randn_like(start)).requires_grad_()
    story = split.story
    for batch in data.batches():
        story.inputs |= _moved_inputs(split, batch, free)

    split.reaches_words = _moves_theta(split, data.spread(64).batch(), free)

    is_direct = torch.zeros(len(free), dtype=torch.bool)
    inputs = []
    for batch in data.batches():
        shared = split.values(free)
        at_origin = story.inputs_at(batch, shared)
        own = torch.randn(len(batch), sum(shape.numel() for shape in story.own.values()))
        offsets = at_origin.detach() - at_origin  # which holds the inputs still
        density = story.log_density(batch, story.copies_of(batch), shared, own, offsets)
        is_direct |= _slope(density, free).abs() > ROUNDING
        inputs.append(at_origin.detach())
    split.direct = is_direct.nonzero()[:, 0]

    table = torch.cat(inputs)
    _, split.first_of, row_of = np.unique(
        table.numpy(), axis=0, return_index=True, return_inverse=True
    )
    split.row_of = torch.from_numpy(row_of.reshape(-1))
    parts = (
        table.split([shape.numel() for shape in story.inputs.values()], 1) if story.inputs else []
    )
    split.is_common = [bool((part == part[0]).all()) for part in parts]


def _moves_theta(split: Split, batch: Batch, free: Tensor) -> bool:
    own = {name: torch.randn(len(batch), *shape) for name, shape in split.story.own.items()}
    theta = split.story.run(batch, split.values(free), own).sites["theta"]["value"]
    return THETA in split.story.inputs or bool(_slope(theta, free).any())


def _moved_inputs(split: Split, batch: Batch, free: Tensor) -> dict[Any, torch.Size]:
    run = split.story.origin(batch, split.values(free))
    widest = max(MAX_INPUT, run.sites["theta"]["value"].shape[-1])
    return {
        key: value.shape[1:]
        for key, value in run.inputs.items()
        if value[0].numel() <= widest and value.isfinite().all() and _slope(value, free).any()
    }


def _slope(values: Tensor, free: Tensor) -> Tensor:
    """The gradient of a random mixture of the values, so that none cancels another."""
    if not values.requires_grad:
        return torch.zeros_like(free)
    mixture = (values * torch.randn_like(values)).sum()
    (slope,) = torch.autograd.grad(mixture, free, retain_graph=True, materialize_grads=True)
    return slope.nan_to_num(0.0, 0.0, 0.0)


def global_terms(split: Split, sites: Sites) -> list[str]:
    """The sites outside the plate whose densities are the small model's."""
    held = split.story.centre.keys() - split.shapes.keys()
    outside = [name for name, site in sites.items() if not is_per_document(site)]
    return [name for name in outside if not is_deterministic(sites[name]) and name not in held]


def obstacle(split: Split) -> str:
    """Why the documents cannot be reduced, if they cannot."""
    n_inputs = sum(shape.numel() for shape in split.story.inputs.values())
    n_direct = len(split.direct)
    for what, count, limit in [
        ("numbers to sample", sum(split.sizes), MAX_SAMPLED),
        ("numbers that act with a document's own latents", n_direct, MAX_DIRECT),
        (
            "second derivatives",
            len(split.first_of) * n_inputs * (n_inputs + n_direct),
            MAX_QUADRATIC,
        ),
    ]:
        if count > limit:
            return f"the model has {count:,} {what}, and the limit is {limit:,}"
    return ""
