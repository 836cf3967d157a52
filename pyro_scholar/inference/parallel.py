"""Data parallelism: each process takes its share of every batch, and gradients are averaged."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyro_scholar.core.team import Team, talking
from pyro_scholar.data.batch import Dataset
from pyro_scholar.errors import InputError, Option, must_be


@dataclass
class Share:
    """What one process trains on. `weight` is that of its gradient, and sums to 1 over the team."""

    data: Dataset
    batches: Iterator[np.ndarray]
    weight: float

    @classmethod
    def of(cls, team: Team, data: Dataset, batch_size: int, seed: int) -> Share:
        """Of each batch, if all have the whole corpus, or else of the documents that it has."""
        if (batch_size := min(batch_size, data.size)) < 2 * team.size:
            problem = f"A batch of {batch_size} documents is too small for {team.size} processes."
            option = Option("recipe_options", "batch_size", "the recipe's batch_size")
            raise InputError(problem, " Use fewer processes, or raise ", option, ".")
        if len(data) < data.size:
            # An even load. A part that is larger than the others then weighs more.
            size = min(len(data), len(range(team.rank, batch_size, team.size)))
            return cls(data, shuffled(len(data), size, [seed, team.rank]), len(data) / data.size)
        own = slice(team.rank, None, team.size)
        batches = (rows[own] for rows in shuffled(len(data), batch_size, seed))
        return cls(data, batches, len(range(batch_size)[own]) / batch_size)


def shuffled(size: int, batch_size: int, seed: int | list[int]) -> Iterator[np.ndarray]:
    """Full batches from one shuffle after another, so that none is ever a lone document."""
    generator = np.random.default_rng(seed)
    order = np.empty(0, np.int64)
    while True:
        if len(order) < batch_size:
            order = np.concatenate([order, generator.permutation(size)])
        yield order[:batch_size]
        order = order[batch_size:]


class Exchange:
    """What the processes tell each other in a step, as one message.

    Gradients are averaged. Every share's plate has the corpus's size, so each estimates the whole.
    Running statistics that the step updated become the first process's: a checkpoint holds only
    that one's, so a job whose processes differed could not resume exactly.
    """

    def __init__(self, team: Team, modules: torch.nn.Module, weight: float) -> None:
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


def agree(team: Team, tensors: Iterable[Tensor]) -> None:
    """Give every process the first one's values."""
    for tensor in tensors if team.size > 1 else ():
        with talking() as distributed, torch.no_grad():
            distributed.broadcast(shared := tensor.detach().contiguous(), 0)
            tensor.copy_(shared)


def find_device(name: object) -> torch.device:
    """A usable device. Under `torchrun`, "cuda" is the GPU of this process's local rank."""
    if not re.fullmatch(r"cpu|cuda(:\d+)?", str(name)):
        raise must_be("device", '"cpu", "cuda" or such as "cuda:1"', name)
    device = torch.device(str(name))
    if device.type == "cuda":
        index = int(os.environ.get("LOCAL_RANK", 0)) if str(name) == "cuda" else device.index
        if index >= (found := torch.cuda.device_count()):
            problem = f" needs GPU {index}, and torch finds {found} GPUs."
            raise InputError(Option("device", name), problem)
        return torch.device("cuda", index)
    return device
