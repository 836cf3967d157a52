"""Hamiltonian Monte Carlo on many rows at once: each is a document, or a chain.

A run of a model costs mostly Python's time, so sixteen chains cost little more than one. Pyro's
NUTS would take them in turn, and would take all documents as one long vector.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

TARGET_ACCEPTANCE = 0.8
DIVERGENCE = 1000.0  # an error in the energy, as in Stan

Density = Callable[[Tensor], tuple[Tensor, Tensor]]  # each row's log density, and its gradient


class Root(Protocol):
    """A root R of roughly the posterior's covariance, which acts on each row."""

    def times(self, rows: Tensor) -> Tensor: ...

    def transposed_times(self, rows: Tensor) -> Tensor: ...


class State(NamedTuple):
    position: Tensor
    log_density: Tensor
    gradient: Tensor

    @classmethod
    def at(cls, position: Tensor, density: Density) -> State:
        return cls(position, *density(position))


class Move(NamedTuple):
    state: State
    acceptance: Tensor
    has_diverged: Tensor


def move(start: State, density: Density, root: Root, step_sizes: Tensor, n_steps: int) -> Move:
    """One transition of each row, by leapfrog steps of its own size."""
    step = step_sizes[:, None]
    momentum = torch.randn_like(start.position)
    energy = momentum.square().sum(-1) / 2 - start.log_density
    has_diverged = torch.zeros(len(step), dtype=torch.bool)
    state = start
    force = root.transposed_times(state.gradient)
    for _ in range(n_steps):
        momentum = momentum + step / 2 * force
        position = state.position + step * root.times(momentum)
        # A row that has diverged waits at its start, where the model is sure to run.
        state = State.at(start.position.where(has_diverged[:, None], position), density)
        force = root.transposed_times(state.gradient)
        momentum = momentum + step / 2 * force
        error = momentum.square().sum(-1) / 2 - state.log_density - energy
        has_diverged |= ~(error.isfinite() & (error < DIVERGENCE))

    acceptance = (-error).exp().clamp(max=1).masked_fill(has_diverged, 0).to(step.dtype)
    is_taken = torch.rand_like(acceptance) < acceptance
    state = State(
        state.position.where(is_taken[:, None], start.position),
        state.log_density.where(is_taken, start.log_density),
        state.gradient.where(is_taken[:, None], start.gradient),
    )
    return Move(state, acceptance, has_diverged)


def tuned(step_sizes: Tensor, acceptance: Tensor, rate: float) -> Tensor:
    return step_sizes * (rate * (acceptance - TARGET_ACCEPTANCE)).exp()
