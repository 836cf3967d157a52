"""Data parallelism: each process takes its share of every batch, and gradients are averaged."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from pyro_scholar.data.batch import Dataset
from pyro_scholar.distributed.team import Team, talking
from pyro_scholar.errors import InputError, Option
from pyro_scholar.inference.feed import Feed, shuffled
from pyro_scholar.inference.optimiser import Optimiser


class Share(Feed):
    """One process's share of each batch if all have the corpus, or else batches of its own part.

    `weight` is that of its gradient, and sums to 1 over the team.
    """

    def __init__(self, team: Team, data: Dataset, batch_size: int, seed: int) -> None:
        super().__init__(data, batch_size, seed)
        self.team = team
        self.is_leader = team.rank == 0
        self.is_part = len(data) < data.size
        batch_size = min(batch_size, data.size)
        if batch_size < 2 * team.size:
            problem = f"A batch of {batch_size} documents is too small for {team.size} processes."
            option = Option("recipe_options", "batch_size", "the recipe's batch_size")
            raise InputError(problem, " Use fewer processes, or raise ", option, ".")
        own = slice(team.rank, None, team.size)
        own_size = len(range(batch_size)[own])
        if self.is_part:  # An even load. A part that is larger than the others then weighs more.
            self.rows = shuffled(len(data), min(len(data), own_size), [seed, team.rank])
            self.weight = len(data) / data.size
        else:
            self.rows = (rows[own] for rows in self.rows)
            self.weight = own_size / batch_size

    def count_tokens(self) -> float:
        own = super().count_tokens()
        return sum(self.team.gather(own)) if self.is_part else own

    def noise_seed(self, step: int) -> int:
        return hash((self.seed, step, self.team.rank))

    def begin(self, modules: nn.Module, optimiser: Optimiser, elbo: Any, n_done: int) -> None:
        if not hasattr(elbo, "differentiable_loss"):
            raise InputError(f"{type(elbo).__name__} cannot be shared among processes. Use one.")
        if len(set(self.team.gather(n_done))) > 1:
            raise InputError(
                "Only some processes find the checkpoint. Put it on a disk that all share."
            )
        self.agree(modules.parameters())  # machines may round the start values in different ways
        optimiser.exchange = Exchange(self.team, modules, self.weight)

    def agree(self, tensors: Iterable[Tensor]) -> None:
        """Give every process the first one's values."""
        for tensor in tensors:
            with talking() as distributed, torch.no_grad():
                shared = tensor.detach().contiguous()
                distributed.broadcast(shared, 0)
                tensor.copy_(shared)


class Exchange:
    """What the processes tell each other in a step, as one message.

    Gradients are averaged. Every share's plate has the corpus's size, so each estimates the whole.
    Running statistics that the step updated become the first process's: a checkpoint holds only
    that one's, so a job whose processes differed could not resume exactly.
    """

    def __init__(self, team: Team, modules: nn.Module, weight: float) -> None:
        self.team, self.weight = team, weight
        self.parameters = [each for each in modules.parameters() if each.requires_grad]
        self.versions = {buffer: buffer._version for buffer in modules.buffers()}

    @torch.no_grad()
    def __call__(self) -> None:
        has_gradient = [each.grad is not None for each in self.parameters]
        for parameter in self.parameters:
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
        gradients: list[Any] = [parameter.grad for parameter in self.parameters]
        updated = [each for each, version in self.versions.items() if each._version != version]
        parts = [each * self.weight for each in gradients]
        parts += [each * (self.team.rank == 0) for each in updated]
        trainers = parts[0].new_tensor(has_gradient)  # how many processes trained each parameter
        parts.append(trainers)
        joined = torch.cat([part.flatten() for part in parts])
        self._add_up(joined)
        sizes = [part.numel() for part in parts]
        for each, total in zip([*gradients, *updated, trainers], joined.split(sizes), strict=True):
            each.copy_(total.view_as(each))
        for parameter, count in zip(self.parameters, trainers.tolist(), strict=True):
            if not count:
                parameter.grad = None
        self.versions |= {each: each._version for each in updated}

    def _add_up(self, values: Tensor) -> None:
        """gloo's ring takes twice as long for two processes as a message there and one back."""
        with talking() as distributed:
            if self.team.size > 2 or not values.is_cpu:
                distributed.all_reduce(values)
            elif self.team.rank:
                distributed.send(values, 0)
                distributed.recv(values, 0)
            else:
                distributed.recv(theirs := torch.empty_like(values), 1)
                distributed.send(values.add_(theirs), 1)
