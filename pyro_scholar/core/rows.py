"""Gradients that reach only some rows of a large parameter, and are made one row at a time.

Autograd would fill a tensor of the whole parameter's size. So an optimiser may offer to take such a
gradient as functions instead. Each adds one row's part to a buffer, which then stays in the cache.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from torch import Tensor

RowGradients = defaultdict[int, list[Callable[[Tensor], object]]]


def row_gradients(weights: Tensor) -> RowGradients | None:
    """Where to leave them, if these weights are a parameter whose optimiser has offered."""
    return getattr(weights, "row_gradients", None)


@contextmanager
def taking_rows(parameters: Iterable[Tensor]) -> Iterator[None]:
    offered = list(parameters)
    for parameter in offered:
        vars(parameter)["row_gradients"] = defaultdict(list)
    try:
        yield
    finally:
        for parameter in offered:
            del vars(parameter)["row_gradients"]
