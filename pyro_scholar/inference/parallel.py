"""Data parallelism: each process takes its share of every batch, and gradients are averaged."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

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


def average_gradients(parameters: Sequence[Tensor], weight: float) -> None:
    """In one message. Every share's plate has the corpus's size, so each estimates the whole."""
    gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
    joined = torch.cat([gradient.flatten() for gradient in gradients]).mul_(weight)
    with talking() as distributed:
        distributed.all_reduce(joined)
    for parameter, part in zip(
        parameters, joined.split([p.numel() for p in parameters]), strict=True
    ):
        parameter.grad = part.view_as(parameter).to(parameter.dtype)


def agree(team: Team, tensors: Iterable[Tensor]) -> None:
    """Give every process the first one's values."""
    for tensor in tensors if team.size > 1 else ():
        with talking() as distributed, torch.no_grad():
            distributed.broadcast(shared := tensor.detach().contiguous(), 0)
            tensor.copy_(shared)


@contextmanager
def agreeing(team: Team, modules: torch.nn.Module) -> Iterator[None]:
    """Running statistics that the block updates end as the first process's, in one message.

    A checkpoint holds only that one's, so a job whose processes differed could not resume exactly.
    """
    before = [(each, each._version) for each in modules.buffers()] if team.size > 1 else []
    yield
    if changed := [each for each, version in before if each._version != version]:
        agree(team, [joined := torch.cat([each.detach().flatten().double() for each in changed])])
        for each, part in zip(changed, joined.split([e.numel() for e in changed]), strict=True):
            each.copy_(part.view_as(each))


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
