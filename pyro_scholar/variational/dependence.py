"""Which observations inform each latent, read off one run of the model by autograd."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import torch
from pyro import poutine
from pyro.poutine.messenger import Messenger
from torch import Tensor

from pyro_scholar.core.sites import is_deterministic, is_discrete, is_latent, is_per_document
from pyro_scholar.data.batch import Batch, map_arrays


@dataclass
class Dependence:
    """Of the documents' own sites.

    Attributes:
        informed_by: For each continuous latent of a document, the observed sites below it.
        read: The latents and the columns that an observed site reads directly.
        weighted: The observed sites that weigh more than the story says.
    """

    informed_by: dict[str, set[str]]
    read: set[str]
    weighted: set[str]


class _Leaves(Messenger):
    """Cut each latent off from its parents, so that gradients show only direct dependence."""

    def _pyro_sample(self, msg: Any) -> None:
        if is_latent(msg):
            msg["value"] = msg["fn"].sample().detach().requires_grad_(not is_discrete(msg))


def find_dependence(model: Any, batch: Batch) -> Dependence:
    sources: list[tuple[str, Tensor]] = []

    def follow(key: str, column: Any) -> Any:
        def leaf(tensor: Tensor) -> Tensor:
            if tensor.is_floating_point():
                sources.append((key, tensor := tensor.clone().requires_grad_()))
            return tensor

        return map_arrays(leaf, column)

    with poutine.block(), torch.enable_grad(), torch.random.fork_rng([]):
        batch = replace(batch, columns={k: follow(k, c) for k, c in batch.columns.items()})
        nodes = poutine.trace(_Leaves()(model)).get_trace(batch).nodes
        sites = {
            n: s for n, s in nodes.items() if s["type"] == "sample" and not is_deterministic(s)
        }
        # Whole numbers have no gradient, so a column of them may be read by anything.
        read = batch.columns.keys() - dict(sources).keys()
        smooth = {name for name, site in sites.items() if is_latent(site) and not is_discrete(site)}
        sources += [(name, site["value"]) for name, site in sites.items() if name in smooth]
        local = {name: site for name, site in sites.items() if is_per_document(site)}
        parents = {name: _parents(site, sources) - {name} for name, site in local.items()}
    observed = [name for name, site in local.items() if site["is_observed"]]
    below: dict[str, set[str]] = {name: {name} & set(observed) for name in local}
    below |= {name: {"words"} for name, site in local.items() if is_discrete(site)}  # a guess
    for name in reversed(local):
        for parent in parents[name] & local.keys() - set(observed):
            below[parent] |= below[name]
    return Dependence(
        {name: sites for name, sites in below.items() if name in smooth},
        read.union(*(parents[name] for name in observed)),
        {name for name in observed if local[name].get("weight", [1])[0] > 1},
    )


def _parents(site: Any, sources: list[tuple[str, Tensor]]) -> set[str]:
    density = site["fn"].log_prob(site["value"].detach()).sum()
    if not density.requires_grad:
        return set()
    leaves = [tensor for _, tensor in sources]
    slopes = torch.autograd.grad(density, leaves, retain_graph=True, allow_unused=True)
    return {name for (name, _), slope in zip(sources, slopes, strict=True) if slope is not None}
