"""The documents that a loop trains on, in the order that it sees them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from torch import Tensor, nn

from pyro_scholar.data.batch import Dataset
from pyro_scholar.inference.optimiser import Optimiser


class Feed:
    """Shuffled minibatches of a corpus. A loop that shares its work overrides the methods."""

    is_leader = True  # whether this loop shows the progress and writes the checkpoints

    def __init__(self, data: Dataset, batch_size: int, seed: int) -> None:
        self.data = data
        self.seed = seed
        self.rows = shuffled(len(data), min(batch_size, len(data)), seed)

    def count_tokens(self) -> float:
        return float(self.data.matrix.data.sum())

    def noise_seed(self, step: int) -> int:
        """Each step has its own, so that a resumed run draws what an unbroken one would."""
        return hash((self.seed, step, 0))

    def begin(self, modules: nn.Module, optimiser: Optimiser, elbo: Any, n_done: int) -> None:
        """Called before the first step, once any checkpoint is restored."""

    def agree(self, tensors: Iterable[Tensor]) -> None:
        """Called with values that must be the same wherever the loop runs."""


def shuffled(size: int, batch_size: int, seed: int | list[int]) -> Iterator[np.ndarray]:
    """Full batches from one shuffle after another, so that none is ever a lone document."""
    generator = np.random.default_rng(seed)
    order = np.empty(0, np.int64)
    while True:
        if len(order) < batch_size:
            order = np.concatenate([order, generator.permutation(size)])
        yield order[:batch_size]
        order = order[batch_size:]
