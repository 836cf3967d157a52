"""Each document's log density l, and its derivatives, at a point of the sampled latents.

A document has W numbers in its own latents and M in its inputs, and D numbers are read directly.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from pyro_scholar.data.batch import Batch
from pyro_scholar.inference.reduced.quadratic import Point
from pyro_scholar.inference.reduced.split import Split


class Derivatives(NamedTuple):
    """The scores are the slopes of l by the inputs and the direct numbers. The rest are theirs."""

    scores: Tensor  # documents x (M + D)
    by_inputs: Tensor  # documents x (M + D) x M
    by_own: Tensor  # documents x (M + D) x W
    by_direct: Tensor  # (M + D) x D, summed over the documents
    own_by_own: Tensor  # documents x W x W, if the sampled latents reach the words, or else empty


class _Leaves(NamedTuple):
    ones: Tensor  # a gradient by these parts a sum over the documents into each one's term
    inputs: Tensor
    own: Tensor
    direct: Tensor


class DocumentDensity:
    """l for each document of a batch, as a function of its own latents."""

    def __init__(self, split: Split, batch: Batch, about: Point) -> None:
        self.split = split
        self.story = split.story
        self.batch = batch
        self.copies = self.story.copies_of(batch)
        self.free = about.free
        self.shared = split.values(about.free)
        self.inputs = about.inputs[split.row_of[batch.rows]]
        is_direct = torch.zeros(len(about.free), dtype=torch.bool).index_fill(0, split.direct, True)
        self.direct_sites = [name for name, part in split.by_site(is_direct).items() if part.any()]
        self.at_origin = self.story.inputs_at(batch, self.shared)

    @torch.enable_grad()
    def __call__(self, own: Tensor) -> tuple[Tensor, Tensor]:
        """l, and its gradient by the documents' latents."""
        own = own.detach().requires_grad_()
        offsets = self.inputs - self.at_origin
        value = self.story.log_density(self.batch, self.copies, self.shared, own, offsets)
        return value.detach(), _gradients(value.sum(), [own])[0]

    def gradient(self, own: Tensor) -> Tensor:
        return self(own)[1].nan_to_num(0.0, 0.0, 0.0)

    @torch.enable_grad()
    def scores(self, own: Tensor) -> Tensor:
        leaves, of_inputs, of_direct = self._slopes(own)
        each = [_gradients(slope, [leaves.ones])[0] for slope in of_direct]
        return torch.column_stack([of_inputs.detach(), *each])

    @torch.enable_grad()
    def derivatives(self, own: Tensor) -> Derivatives:
        """Documents are independent given the rest, so one pass for each score serves them all."""
        leaves, of_inputs, of_direct = self._slopes(own)
        found = [_gradients(slope, [*leaves]) for slope in (*of_inputs.sum(0), *of_direct)]
        scores, by_inputs, by_own, by_direct = map(torch.stack, zip(*found, strict=True))
        own_by_own = torch.empty(0)
        if self.split.reaches_words and own.shape[1]:
            (of_own,) = _gradients(self._value(leaves).sum(), [leaves.own], again=True)
            own_by_own = torch.stack([_gradients(s, [leaves.own])[0] for s in of_own.sum(0)], 1)
        by_inputs, by_own = by_inputs.transpose(0, 1), by_own.transpose(0, 1)
        return Derivatives(scores.T, by_inputs, by_own, by_direct, own_by_own)

    def _slopes(self, own: Tensor) -> tuple[_Leaves, Tensor, Tensor]:
        """The slopes of the sum of l, by the inputs and the direct numbers, with their graph."""
        values = torch.ones(len(own)), self.inputs, own, self.free[self.split.direct]
        leaves = _Leaves(*(value.detach().requires_grad_() for value in values))
        total = (leaves.ones * self._value(leaves)).sum()
        of_inputs, of_direct = _gradients(total, [leaves.inputs, leaves.direct], again=True)
        return leaves, of_inputs, of_direct

    def _value(self, leaves: _Leaves) -> Tensor:
        shared, at_origin = self.shared, self.at_origin
        if len(leaves.direct):
            moved = self.split.values(self.free.index_copy(0, self.split.direct, leaves.direct))
            shared = shared | {name: moved[name] for name in self.direct_sites}
            at_origin = self.story.inputs_at(self.batch, shared)
        batch, copies = self.batch, self.copies
        if self.split.reaches_words:  # sparse words have only a first derivative
            batch = batch.dense()
            copies = copies and replace(copies, batch=copies.batch.dense())
        # Otherwise the words matter only to the odds of discrete latents.
        with_words = self.split.reaches_words or copies is not None
        offsets = leaves.inputs - at_origin
        return self.story.log_density(batch, copies, shared, leaves.own, offsets, with_words)


def _gradients(value: Tensor, leaves: list[Tensor], again: bool = False) -> list[Tensor]:
    if not value.requires_grad:
        return [torch.zeros_like(leaf) for leaf in leaves]
    found = torch.autograd.grad(
        value, leaves, retain_graph=True, create_graph=again, allow_unused=True
    )
    return [torch.zeros_like(a) if b is None else b for a, b in zip(leaves, found, strict=True)]
