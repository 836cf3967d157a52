"""Chains of Hamiltonian Monte Carlo on the small model."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from pyro_scholar.inference.reduced import hmc
from pyro_scholar.inference.reduced.quadratic import Point, Quadratic
from pyro_scholar.inference.reduced.small import NUDGE, Small

MAX_DENSE = 1000  # numbers that have a full covariance
POINTS = 4  # over which curvature is averaged
FLATTEST = 0.1  # the least curvature to believe
PATH = 2.5  # the mean length of a path at first, where a Normal is forgotten after pi / 2
MAX_LEAPFROGS = 64
STEP_SIZE = 0.25  # at first


class Chains:
    """`free` has each chain's latents, and `n_gradients` counts the work so far."""

    def __init__(self, small: Small, free: Tensor) -> None:
        self.small = small
        self.free = free
        self.step_sizes = torch.full([len(free)], STEP_SIZE)
        self.path = PATH
        self.n_gradients = 0

    def aim_at(self, quadratic: Quadratic) -> None:
        """Find coordinates in which the posterior under this quadratic is nearly round."""
        self.small.learn_evidence(quadratic, self.free)
        self.density = partial(self.small.density, quadratic)
        self.state = hmc.State.at(self.small.to_noise(self.free), self.density)
        self.root = _find_root(self.density, self.state, _smallest_sites(self.small.split.sizes))

    def warm_up(self, n: int) -> Point:
        """Tune each chain's step. Gives the mean of the later draws."""
        kept = []
        for done in range(n):
            acceptance = self._move(self.step_sizes).acceptance
            self.step_sizes = hmc.tuned(self.step_sizes, acceptance, 1.5 / math.sqrt(1 + done))
            if 2 * done >= n:
                kept.append(self.small.points(self.state.position))
        self.free = kept[-1].free
        return Point(*(torch.cat(parts).mean(0) for parts in zip(*kept, strict=True)))

    def advance(self) -> Tensor:
        """One transition after the warm-up, all with one size of step. Gives which diverged."""
        move = self._move(self.step_sizes.median().expand(len(self.free)))
        self.free = self.small.points(self.state.position).free
        return move.has_diverged

    def lengthen_paths(self) -> None:
        """For a posterior that is long or bent in some direction."""
        self.path *= 2

    def _move(self, step_sizes: Tensor) -> hmc.Move:
        n_steps = min(math.ceil(self.path / float(step_sizes.median())), MAX_LEAPFROGS)
        # Short steps now and then free a chain from a narrow place, and no path is periodic.
        jitter = torch.empty(len(step_sizes)).uniform_(0.5, 1.3)
        move = hmc.move(self.state, self.density, self.root, step_sizes * jitter, n_steps)
        self.state = move.state
        self.n_gradients += n_steps
        return move


@dataclass
class _Root:
    """The places `dense` have a full covariance, and the rest follow them.

    The rest are the largest sites. Their coordinates have already made them round.
    """

    dense: Tensor
    columns: Tensor  # all numbers x dense

    def times(self, rows: Tensor) -> Tensor:
        return rows.index_fill(1, self.dense, 0).addmm_(rows[:, self.dense], self.columns.T)

    def transposed_times(self, rows: Tensor) -> Tensor:
        return rows.index_copy(1, self.dense, rows @ self.columns)


def _smallest_sites(sizes: list[int]) -> Tensor:
    places, room = [torch.arange(0)], MAX_DENSE
    for site in sorted(torch.arange(sum(sizes)).split(sizes), key=len):
        room -= len(site)
        if room >= 0:
            places.append(site)
    return torch.cat(places)


def _find_root(density: hmc.Density, state: hmc.State, dense: Tensor) -> _Root:
    """Invert the curvature, by finite differences at several chains' positions."""
    n_chains, size = state.position.shape
    n_points = n_chains if len(dense) <= POINTS * n_chains else POINTS
    at, slope = state.position[:n_points], state.gradient[:n_points]
    rows = [torch.empty(0, size)]
    for places in dense.split(n_chains // n_points):
        steps = torch.zeros(len(places), 1, size).scatter(2, places[:, None, None], NUDGE)
        moved = density((at + steps).flatten(0, 1))[1].view(len(places), n_points, size)
        rows.append((slope - moved).mean(1) / NUDGE)
    curvature = torch.cat(rows).nan_to_num(0.0, 0.0, 0.0)

    cross = curvature.index_fill(1, dense, 0)
    block = (curvature[:, dense] - cross @ cross.T).double()
    values, axes = torch.linalg.eigh((block + block.T) / 2)
    root = (axes * values.abs().clamp(min=FLATTEST).rsqrt()).to(cross.dtype)
    return _Root(dense, (-cross.T @ root).index_copy(0, dense, root))
