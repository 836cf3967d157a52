"""The paper's batch norm."""

from __future__ import annotations

import torch
from torch import Tensor, nn


class BatchNorm(nn.Module):
    """Batch norm with a learned shift and its scale fixed at 1.

    The paper's momentum is 0.001, at which the running statistics of a short fit are still mostly
    their initial values. Here the momentum starts at 1 and falls to that.
    """

    def __init__(self, size: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(size, eps=0.001, affine=False)
        self.shift = nn.Parameter(torch.zeros(size))

    def forward(self, x: Tensor) -> Tensor:
        if self.training and self.norm.num_batches_tracked is not None:
            self.norm.momentum = max(0.001, 10 / (10 + int(self.norm.num_batches_tracked)))
        return self.norm(x) + self.shift
