"""The processes that `torchrun` starts, and what they tell each other."""

from __future__ import annotations

import atexit
import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from typing import Any, TypeVar

from pyro_scholar.errors import InputError, Message, ScholarWarning, TrainingError, warn

_Value = TypeVar("_Value")

# A process that dies is noticed at once. These are for one that can no longer be reached.
STEP, STAGE = timedelta(minutes=10), timedelta(hours=6)


@dataclass(frozen=True)
class Team:
    """The processes that work together, and this one's place among them. Alone, it has only it."""

    rank: int = 0
    size: int = 1

    def gather(self, value: _Value) -> list[_Value]:
        """Every process's value, in their order. Each must call this at the same point."""
        values = [value] * self.size
        if self.size > 1:
            with talking() as distributed:
                distributed.all_gather_object(values, value, _for_objects())
        return values

    def deal(self, values: list[_Value]) -> list[_Value]:
        """Give each process the value at its place, and take one from each."""
        taken = list(values)
        for rank in range(self.size if self.size > 1 else 0):
            with talking() as distributed:
                into = taken if rank == self.rank else None
                distributed.gather_object(values[rank], into, rank, _for_objects())
        return taken

    def in_turn(self, pieces: Iterable[bytes]) -> Iterator[bytes]:
        """In the first process, the pieces of all in order. In the others, nothing."""
        if self.rank == 0:
            yield from pieces
        for rank in range(1, self.size):
            own = iter(pieces if rank == self.rank else ())
            while self.rank in (0, rank):
                box = [next(own, None)]
                with talking() as distributed:
                    if self.rank:
                        distributed.send_object_list(box, 0, _for_objects())
                    else:
                        distributed.recv_object_list(box, rank, _for_objects())
                if box[0] is None:
                    break
                if not self.rank:
                    yield box[0]

    @contextmanager
    def together(self) -> Iterator[None]:
        """Work that each does alone. All then give the warnings of all, and any one's refusal."""
        if self.size == 1:
            yield
            return
        refusal = None
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ScholarWarning)
            try:
                yield
            except InputError as error:
                refusal = error.parts, type(error)
        told = self.gather(([Message(entry.message).parts for entry in caught], refusal))
        for parts in dict.fromkeys(parts for notes, _ in told for parts in notes):
            warn(*parts)
        if refusals := [each for _, each in told if each]:
            parts, kind = refusals[0]
            raise kind(*parts)


ALONE = Team()


def is_launched() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ and int(os.environ["WORLD_SIZE"]) > 1


def is_leader() -> bool:
    """False in all but the first of the processes that `torchrun` starts."""
    return not is_launched() or os.environ["RANK"] == "0"


def join_team(device: Any = "cpu") -> Team:
    """The team that `torchrun` started, or this process alone."""
    if not is_launched():
        return ALONE
    import torch

    if not torch.distributed.is_available():
        raise InputError("This build of torch cannot run several processes. Leave torchrun out.")
    with talking() as distributed:
        if is_cuda := torch.device(device).type == "cuda":
            torch.cuda.set_device(device)  # or NCCL puts every process on the first GPU
        if not distributed.is_initialized():
            distributed.init_process_group(
                "cpu:gloo,cuda:nccl" if is_cuda else "gloo", timeout=STEP
            )
            atexit.register(distributed.destroy_process_group)
        _for_objects()
        return Team(distributed.get_rank(), distributed.get_world_size())


@contextmanager
def talking() -> Iterator[Any]:
    """Gives `torch.distributed`, whose errors name sockets and lines of C++."""
    from torch import distributed

    try:
        yield distributed
    except RuntimeError as error:
        raise TrainingError(
            "Another process of this job has stopped or cannot be reached, so this one stops too. "
            "That one's output may say why. To go on from the last checkpoint, start them all "
            "again with --resume."
        ) from error


@cache
def _for_objects() -> Any:
    with talking() as distributed:
        return distributed.new_group(backend="gloo", timeout=STAGE)
