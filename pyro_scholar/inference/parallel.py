"""Data parallelism: each process takes its share of every batch, and gradients are averaged."""

from __future__ import annotations

import atexit
import os
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from pyro.infer import Trace_ELBO
from torch import Tensor, distributed
from torch.nn.parallel import DistributedDataParallel

from pyro_scholar.data.batch import Batch
from pyro_scholar.errors import InputError, Option, must_be
from pyro_scholar.inference.pair import Pair


@dataclass(frozen=True)
class Team:
    """The processes that train together, and this one's place among them."""

    rank: int = 0
    size: int = 1

    def share(self, rows: np.ndarray) -> np.ndarray:
        if len(rows) < 2 * self.size:
            problem = f"A batch of {len(rows)} documents is too small for {self.size} processes."
            option = Option("recipe_options", "batch_size", "the recipe's batch_size")
            raise InputError(problem, " Use fewer processes, or raise ", option, ".")
        return rows[self.rank :: self.size]

    def loss(self, pair: Pair, elbo: Trace_ELBO, batch_size: int) -> Any:
        """What to give SVI as its loss: the ELBO itself, or its mean over the team."""
        if self.size == 1:
            return elbo
        if not hasattr(elbo, "differentiable_loss"):
            raise InputError(f"{type(elbo).__name__} cannot be shared among processes. Use one.")
        loss = _Loss(pair, elbo, self.size / batch_size)
        shared = DistributedDataParallel(loss, find_unused_parameters=True)
        return lambda model, guide, batch: shared(batch)

    def agree(self, modules: torch.nn.Module) -> None:
        """Give every replica the first one's running statistics. Weights never differ."""
        if self.size > 1:
            for buffer in modules.buffers():
                shared = buffer.cuda() if distributed.get_backend() == "nccl" else buffer
                distributed.broadcast(shared, 0)
                buffer.copy_(shared)


def join_team(device: torch.device) -> Team:
    """The team that `torchrun` started, or this process alone."""
    if "TORCHELASTIC_RUN_ID" not in os.environ or int(os.environ["WORLD_SIZE"]) == 1:
        return Team()
    if not distributed.is_available():
        raise InputError("This build of torch cannot run several processes. Leave torchrun out.")
    if not distributed.is_initialized():
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
        atexit.register(distributed.destroy_process_group)
    return Team(distributed.get_rank(), distributed.get_world_size())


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


class _Loss(torch.nn.Module):
    def __init__(self, pair: Pair, elbo: Trace_ELBO, weight_per_document: float) -> None:
        super().__init__()
        self.pair, self.owned = pair, pair.modules
        self.elbo, self.weight_per_document = elbo, weight_per_document

    def forward(self, batch: Batch) -> Tensor:
        # Each share's plate has the corpus's size. Weighted by their sizes, uneven shares average
        # to the whole batch's loss.
        loss = self.elbo.differentiable_loss(self.pair.model, self.pair.guide, batch)
        return loss * self.weight_per_document * len(batch)
