"""A model's own joint density, as a function of one vector that holds all of its latents."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import torch
from pyro import poutine
from pyro.distributions.util import scale_and_mask
from pyro.ops.integrator import potential_grad
from pyro.poutine.messenger import Messenger
from torch import Tensor
from torch.distributions import biject_to

from pyro_scholar.core.sites import Sites, is_deterministic, is_discrete, is_latent, is_per_document
from pyro_scholar.data.batch import Batch
from pyro_scholar.data.copies import Copies


class Joint(Messenger):
    """Minus log p(observations, z), where z is in doubles and on the unconstrained scale.

    z holds the global latents, and then a row of `width` numbers for each document. Parameters
    with no prior stay as they are, and discrete latents are summed out.

    Args:
        sites: Any run of the model on this batch.
        kept: The settings whose weights belong to the model. Any other is undone.
    """

    def __init__(self, model: Any, batch: Batch, sites: Sites, kept: Collection[str]) -> None:
        super().__init__()
        self.model, self.batch, self.kept = poutine.block(model, hide_types=["param"]), batch, kept
        discrete = [name for name, site in sites.items() if is_discrete(site)]
        self.copies = Copies.of(model, batch, discrete) if discrete else None
        latents = {n: site for n, site in sites.items() if is_latent(site) and n not in discrete}
        self.shapes = {name: unconstrained(site).shape for name, site in latents.items()}
        own = {name for name, site in latents.items() if is_per_document(site)}
        self.shared = {n: shape.numel() for n, shape in self.shapes.items() if n not in own}
        self.own = {n: shape[1:].numel() for n, shape in self.shapes.items() if n in own}
        self.n_shared, self.width = sum(self.shared.values()), sum(self.own.values())
        self.values: dict[str, Tensor] = {}  # of every site, in the last run
        self.by_copy: set[str] = set()

    def flatten(self, sites: Sites) -> Tensor:
        rows = [unconstrained(sites[name]).reshape(len(self.batch), -1) for name in self.own]
        parts = [unconstrained(sites[name]) for name in self.shared] + (
            [torch.cat(rows, 1)] if rows else []
        )
        return torch.cat([part.flatten() for part in parts]).double()

    def potential(self, z: Tensor) -> Tensor:
        sizes = [*self.shared.values(), len(z) - self.n_shared]
        *shared, rest = z.to(torch.get_default_dtype()).split(sizes)
        own = rest.view(len(self.batch), self.width).split(list(self.own.values()), 1)
        self.free = dict(zip([*self.shared, *self.own], [*shared, *own], strict=True))
        self.terms: list[Tensor] = []
        self.of_copies = z.new_zeros(())
        with self:
            copies = self.copies
            self.model(
                replace(copies.batch, corpus_size=len(copies.batch)) if copies else self.batch
            )
        if copies:
            self.terms.append(copies.log_sum(self.of_copies))
            if not torch.is_grad_enabled():  # a draw is being read, and needs one value of each
                picked = copies.pick(self.of_copies)
                self.values |= {name: self.values[name][picked] for name in self.by_copy}
        return -torch.stack([term.sum(dtype=torch.float64) for term in self.terms]).sum()

    def gradient(self, z: Tensor) -> Tensor:
        gradients, _ = potential_grad(lambda at: self.potential(at["z"]), {"z": z.clone()})
        return gradients["z"].nan_to_num(0.0, 0.0, 0.0)

    def _pyro_sample(self, msg: Any) -> None:
        name, fn = msg["name"], msg["fn"]
        is_copied = self.copies is not None and is_per_document(msg)
        if self.copies and name in self.copies.batch.choices:
            msg["value"] = self.copies.batch.choices[name]
        elif is_latent(msg):
            free, transform = self.free[name].reshape(self.shapes[name]), biject_to(fn.support)
            msg["value"] = transform(free)
            if msg["value"] is not free:
                self.terms.append(transform.log_abs_det_jacobian(free, msg["value"]))
            if self.copies and is_copied:
                msg["value"] = msg["value"][self.copies.owner]
        elif not msg["is_observed"]:
            return
        self.values[name] = msg["value"]
        if is_copied and (is_latent(msg) or is_deterministic(msg)):
            self.by_copy.add(name)
        if not is_deterministic(msg):
            weight, setting = msg.get("weight", (1.0, ""))
            scale = msg["scale"] / (1.0 if setting in self.kept else weight)
            # A masked latent keeps its prior. With no density at all, it would wander for ever.
            mask = None if name in self.free else msg["mask"]
            term = scale_and_mask(fn.log_prob(msg["value"]), scale, mask)
            if is_copied:
                self.of_copies = self.of_copies + term.double()
            else:
                self.terms.append(term)


def unconstrained(site: Any) -> Tensor:
    support = site["fn"].support
    # A value that was rounded to the edge of its support starts a little inside.
    return biject_to(support).inv(site["value"].detach()).nan_to_num(0.0, 15.0, -15.0)
