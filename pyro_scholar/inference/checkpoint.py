"""Checkpoints, from which training goes on exactly as if it had never stopped."""

from __future__ import annotations

import json
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open

from pyro_scholar.core.files import write_atomically
from pyro_scholar.errors import InputError, warn

SECONDS = 10.0  # between checkpoints, unless they are so slow to write that they must be rarer

History = list[dict[str, float]]


def is_checkpoint(path: Path) -> bool:
    """Whether a file is one of these, even if cut short, and not a user's own of that name."""
    with path.open("rb") as file:
        return b'"identity"' in file.read(2**16)


@dataclass
class Checkpoint:
    """One safetensors file with the weights, the optimiser's state and the history so far.

    A step's batch and random draws follow from the seed and its number, so neither is stored.
    `identity` is a hash of the data and settings, so that no other fit continues from the file.
    """

    path: Path
    identity: str

    def __post_init__(self) -> None:
        self._due = time.monotonic() + SECONDS
        self._signal: int | None = None

    def restore(self, modules: torch.nn.Module, optimiser: Any) -> History:
        if not self.path.exists():
            return []
        try:
            with safe_open(self.path, "pt") as file:
                notes = file.metadata() or {}
            # From a copy: tensors that kept the file mapped would stop Windows from replacing it.
            tensors = safetensors.torch.load(self.path.read_bytes())
        except SafetensorError as error:
            raise InputError(
                f"The checkpoint {self.path} is damaged ({error}). Remove it."
            ) from None
        if notes.get("identity") != self.identity:
            raise InputError(
                f"The checkpoint {self.path} is from a fit with other data, settings, seed or "
                "version. Repeat those, or remove it to start again."
            )
        history = tensors.pop("history").tolist()
        moments: dict[int, dict[str, torch.Tensor]] = {}
        for key in [key for key in tensors if key.startswith("optimiser.")]:
            _, index, name = key.split(".")
            moments.setdefault(int(index), {})[name] = tensors.pop(key)
        modules.load_state_dict(tensors)
        optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
        return [dict(zip(json.loads(notes["terms"]), row, strict=True)) for row in history]

    def write(self, modules: torch.nn.Module, optimiser: Any, history: History) -> None:
        began = time.monotonic()
        tensors = dict(modules.state_dict())
        for index, moments in optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser.{index}.{name}": value for name, value in moments.items()}
        tensors["history"] = torch.tensor([list(h.values()) for h in history], dtype=torch.float64)
        notes = {"identity": self.identity, "terms": json.dumps(list(history[0]))}
        copies = {name: tensor.cpu().contiguous().clone() for name, tensor in tensors.items()}
        try:
            write_atomically(self.path, safetensors.torch.save(copies, notes))
        except OSError as error:  # the fit is worth more than its checkpoint
            warn(
                f"Cannot write the checkpoint {str(self.path)!r}: {error.strerror or error}. If "
                "training stops, it cannot go on from here."
            )
        self._due = time.monotonic() + max(SECONDS, 30 * (time.monotonic() - began))

    @property
    def is_due(self) -> bool:
        return self.interrupted or time.monotonic() >= self._due

    @property
    def interrupted(self) -> bool:
        return self._signal is not None

    @contextmanager
    def holding_signals(self) -> Iterator[None]:
        """Hold Ctrl-C and SIGTERM until the block ends, so that no step is cut in half."""

        def note(number: int, frame: Any) -> None:
            self._signal = number

        in_main = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if in_main else ()
        heeded = [n for n in numbers if signal.getsignal(n) not in (signal.SIG_IGN, None)]
        handlers = {number: signal.signal(number, note) for number in heeded}
        try:
            yield
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
        if self._signal is not None:
            signal.raise_signal(self._signal)
            raise KeyboardInterrupt  # the caller's handler returned, but the fit is unfinished
