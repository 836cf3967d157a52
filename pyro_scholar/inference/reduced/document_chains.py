"""A chain of Hamiltonian Monte Carlo for each document's own latents."""

from __future__ import annotations

from collections.abc import Iterator

import torch
from torch import Tensor

from pyro_scholar.inference.importance import fit_proposal
from pyro_scholar.inference.reduced import hmc
from pyro_scholar.inference.reduced.derivatives import DocumentDensity

ROUNDS = 2  # of Newton's method, in a fit of each document's centre
MOST_FITS = 4
NEAR = 0.5  # the mean square of a usual centre's distance from the mode, in standard deviations
# The shape is then taken near it. Further out a wall would hide the long tail across from it.
REACH = 0.2
FIRST_DRAWS = 4  # which only take each chain away from its centre
WARM_UP = 2  # transitions before the draws of each run
LEAPFROGS = 5  # With 3, chains on real text were slow to find those tails, and scales came out low.
STEP_SIZE = 0.6  # at most, so that a path is up to half a turn
TRUST = 5  # draws that the last shape is worth, beside those of a new run


class DocumentChains:
    """The chains of one batch.

    Attributes:
        centre, covariance: Of a Normal near each document's posterior. They owe nothing to the
            draws.
        root: Of the shape by which each chain moves, which it learns from its draws.
    """

    def __init__(self, centre: Tensor, root: Tensor) -> None:
        self.centre = centre
        self.covariance = root @ root.mT
        self.root = root
        self.position = centre
        self.step_sizes = torch.full([len(centre)], STEP_SIZE)
        self.has_started = False

    def times(self, rows: Tensor) -> Tensor:
        return (self.root * rows[:, None, :]).sum(-1)

    def transposed_times(self, rows: Tensor) -> Tensor:
        return (self.root * rows[:, :, None]).sum(-2)

    def start(self, density: DocumentDensity) -> None:
        """Improve on the guide's Normal, and later on one that the density has left behind."""
        if not self.centre.shape[1] or (self.has_started and self._is_near(density)):
            return
        self.has_started = True
        for _ in range(MOST_FITS):
            self.centre, self.root = fit_proposal(density, self.centre, self.root, ROUNDS)
            self.covariance = self.root @ self.root.mT
            if self._is_near(density):
                break
        _, self.root = fit_proposal(density, self.centre, self.root, 1, REACH)
        self.position = self.centre
        list(self.run(density, FIRST_DRAWS))

    def _is_near(self, density: DocumentDensity) -> bool:
        gradient = density.gradient(self.centre)[..., None]
        squares = gradient.mT @ self.covariance @ gradient / self.centre.shape[1]
        return bool(squares.median() < NEAR)

    def run(self, density: DocumentDensity, n_draws: int) -> Iterator[hmc.State]:
        """Yield the draws, and then learn from them for the next run."""
        state = hmc.State.at(self.position, density)
        moves = []
        for done in range(WARM_UP + n_draws):
            # A share that the words rule out is a steep wall, which only short steps can leave.
            steps = self.step_sizes * torch.empty_like(self.step_sizes).uniform_(0.4, 1.3)
            moves.append(hmc.move(state, density, self, steps, LEAPFROGS))
            state = moves[-1].state
            if done >= WARM_UP:
                yield state
        self.position = state.position
        acceptance = torch.stack([move.acceptance for move in moves]).mean(0)
        self.step_sizes = hmc.tuned(self.step_sizes, acceptance, 1.5).clamp(max=STEP_SIZE)
        if self.centre.shape[1]:
            self._reshape([move.state for move in moves[WARM_UP:]])

    def _reshape(self, states: list[hmc.State]) -> None:
        """Move towards the shape in which the draws and their gradients have the same covariance.

        For a Normal that is its own, even from few draws.
        """
        positions = torch.stack([state.position for state in states], -1).double()
        gradients = torch.stack([state.gradient for state in states], -1).double()
        root = self.root.double()
        of_positions = _covariance(torch.linalg.solve(root, positions))
        of_gradients = _covariance(root.mT @ gradients.nan_to_num(0.0, 0.0, 0.0))
        lower = torch.linalg.cholesky(of_positions)
        values, axes = torch.linalg.eigh(lower.mT @ of_gradients @ lower)
        self.root = (root @ lower @ axes * values[:, None, :] ** -0.25).to(self.root.dtype)


def _covariance(draws: Tensor) -> Tensor:
    """Of documents x numbers x draws, shrunk towards the identity."""
    centred = draws - draws.mean(-1, keepdim=True)
    total = centred @ centred.mT + TRUST * torch.eye(draws.shape[1])
    return total / (draws.shape[-1] - 1 + TRUST)
