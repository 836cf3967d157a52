"""Runs of a model at given latents, with a handle on what it hands to each document.

A document's *inputs* are the parameters of its sites' distributions, and its log theta, as they
are when its own latents are zero on the unconstrained scale. That run is called the origin. For
`Normal(means[group], scale)` they are the group's mean and the log scale, however the means arose.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from pyro import poutine
from pyro.distributions.util import scale_and_mask
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import site_is_subsample
from torch import Tensor
from torch.distributions import Categorical, biject_to

from pyro_scholar.core.noise import Until
from pyro_scholar.core.sites import (
    Sites,
    is_deterministic,
    is_discrete,
    is_latent,
    is_per_document,
    unwrap,
)
from pyro_scholar.data.batch import Batch
from pyro_scholar.data.copies import Copies, values_of

REAL = ("loc", "logits")
POSITIVE = ("scale", "rate", "concentration")  # taken by their logs
TINY = 1e-30  # keeps the log of a share that has underflowed finite

Input = tuple[str, str]  # a site, and the name of a parameter
THETA: Input = ("theta", "value")


@dataclass
class Story:
    """A model, and the layout of one document's numbers.

    Attributes:
        centre: A value for every global latent, which it has unless it is given another.
        own: The unconstrained shape of each continuous latent of a document.
        without_words: The sites of a document that have a density, other than the words.
        inputs: The shape of each input that the sampled latents move.
    """

    model: Any
    centre: dict[str, Tensor]
    own: dict[str, torch.Size]
    discrete: list[str]
    without_words: list[str]
    inputs: dict[Input, torch.Size] = field(default_factory=dict)

    def origin(
        self,
        batch: Batch,
        shared: Mapping[str, Tensor],
        until: Collection[str] = (),
        handler: Messenger | None = None,
    ) -> Replay:
        """A run with the documents' latents at zero. It ends after the sites `until`, if any.

        A `handler` may give global latents their values as the model runs.
        """
        run = Replay(self.centre | dict(shared))
        with Until(until), run, handler or nullcontext():
            self.model(replace(batch, corpus_size=len(batch)))
        return run

    def run(self, batch: Batch, shared: Mapping[str, Tensor], own: Mapping[str, Tensor]) -> Replay:
        """A whole run, with each discrete latent at its first value."""
        with Replay(self.centre | dict(shared), own) as run:
            self.model(replace(batch, corpus_size=len(batch)))
        return run

    def inputs_of(self, run: Replay, size: int) -> Tensor:
        """Documents x all the numbers of their inputs, in a run at the origin."""
        columns = [run.inputs[key].reshape(size, -1) for key in self.inputs]
        return torch.cat([torch.empty(size, 0), *columns], 1)

    def inputs_at(self, batch: Batch, shared: Mapping[str, Tensor]) -> Tensor:
        if not self.inputs:
            return torch.empty(len(batch), 0)
        run = self.origin(batch, shared, until={site for site, _ in self.inputs})
        return self.inputs_of(run, len(batch))

    def copies_of(self, batch: Batch) -> Copies | None:
        if not self.discrete:
            return None
        return Copies.of(poutine.condition(self.model, self.centre), batch, self.discrete)

    def log_density(
        self,
        batch: Batch,
        copies: Copies | None,
        shared: Mapping[str, Tensor],
        own: Tensor,
        offsets: Tensor,
        with_words: bool = True,
    ) -> Tensor:
        """Each document's log p(its latents, its observations), with its inputs moved by `offsets`.

        `own` is on the unconstrained scale, and discrete latents are summed out.
        """
        if copies:
            batch = copies.batch
            own = own[copies.owner]
            offsets = offsets[copies.owner]
        run = Replay(self.centre | dict(shared), _cut(own, self.own), _cut(offsets, self.inputs))
        run.choices = batch.choices
        names = [*self.without_words, "words"] if with_words else self.without_words
        with Until(names), run:
            self.model(replace(batch, corpus_size=len(batch)))
        total = torch.zeros(len(batch), dtype=torch.float64) + run.log_jacobian
        for name in names:
            total = total + log_term(run.sites[name])
        return copies.log_sum(total) if copies else total


def log_term(site: Any) -> Tensor:
    # A masked latent keeps its prior. With no density at all, it would wander for ever.
    mask = None if is_latent(site) and not is_discrete(site) else site["mask"]
    return scale_and_mask(site["fn"].log_prob(site["value"]), site["scale"], mask)


def _cut(rows: Tensor, shapes: Mapping[Any, torch.Size]) -> dict[Any, Tensor]:
    parts = rows.split([shape.numel() for shape in shapes.values()], 1) if shapes else ()
    return {
        key: part.reshape(len(rows), *shape)
        for (key, shape), part in zip(shapes.items(), parts, strict=True)
    }


class Replay(Messenger):
    """Gives each latent its value, and keeps the sites. With no `own`, it is the origin."""

    def __init__(
        self,
        shared: Mapping[str, Tensor],
        own: Mapping[str, Tensor] | None = None,
        offsets: Mapping[Input, Tensor] | None = None,
    ) -> None:
        super().__init__()
        self.shared = shared
        self.own = own
        self.offsets = offsets or {}
        self.choices: Mapping[str, Tensor] = {}
        self.sites: Sites = {}
        self.inputs: dict[Input, Tensor] = {}
        self.log_jacobian: Tensor | float = 0.0

    def _pyro_sample(self, msg: Any) -> None:
        if site_is_subsample(msg):
            return
        self.sites[msg["name"]] = msg
        if not is_per_document(msg):
            if is_latent(msg) and msg["value"] is None:
                msg["value"] = self.shared[msg["name"]]
        elif is_deterministic(msg):
            if msg["name"] == "theta":
                self._handle_theta(msg)
        else:
            if msg["name"] != "words":
                self._handle_parameters(msg)
            if is_latent(msg):
                msg["value"] = self._own_value(msg)

    def _handle_theta(self, msg: Any) -> None:
        theta = msg["value"]
        if self.own is None:
            self.inputs[THETA] = _centred(theta.clamp(min=TINY).log())
            # Or what reaches theta would be counted again in the inputs of the sites below it.
            msg["value"] = torch.full(theta.shape, 1 / theta.shape[-1])
        elif THETA in self.offsets:
            msg["value"] = (theta.clamp(min=TINY).log() + self.offsets[THETA]).softmax(-1)

    def _handle_parameters(self, msg: Any) -> None:
        base = unwrap(msg["fn"])
        if base.batch_shape[:1] != msg["fn"].batch_shape[:1]:
            return
        for name in (*REAL, *POSITIVE):
            key = msg["name"], name
            value = vars(base).get(name)
            if not isinstance(value, Tensor) or value.shape[:1] != base.batch_shape[:1]:
                continue
            is_choice = isinstance(base, Categorical)  # whose logits are kept normalised
            if self.own is None:
                value = value.log() if name in POSITIVE else value
                self.inputs[key] = _centred(value) if is_choice else value
            elif key in self.offsets:
                offset = self.offsets[key]
                value = value * offset.exp() if name in POSITIVE else value + offset
                setattr(base, name, value.log_softmax(-1) if is_choice else value)

    def _own_value(self, msg: Any) -> Tensor:
        name, prior = msg["name"], msg["fn"]
        if is_discrete(msg):
            return self.choices.get(name, values_of(prior)[0].expand(prior.shape()))
        transform = biject_to(prior.support)
        if self.own is None:
            return transform(torch.zeros(transform.inverse_shape(prior.shape())))
        free = self.own[name]
        value = transform(free)
        if value is not free:
            log_jacobian = transform.log_abs_det_jacobian(free, value)
            self.log_jacobian = self.log_jacobian + log_jacobian.reshape(len(free), -1).sum(-1)
        return value


def _centred(logits: Tensor) -> Tensor:
    return logits - logits.mean(-1, keepdim=True)
