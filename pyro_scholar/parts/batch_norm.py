"""The paper's batch norm."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn.functional import batch_norm


class BatchNorm(nn.Module):
    """Batch norm with a learned shift and its scale fixed at 1.

    The paper's momentum is 0.001, at which the running statistics of a short fit are still mostly
    their initial values. Here the momentum starts at 1 and falls to that.
    """

    def __init__(self, size: int) -> None:
        super().__init__()
        self.statistics = nn.Buffer(torch.stack([torch.zeros(size), torch.ones(size)]))
        self.updates = nn.Buffer(torch.zeros(()))
        self.shift = nn.Parameter(torch.zeros(size))

    def forward(self, x: Tensor) -> Tensor:
        # In training, batch_norm overwrites this copy with the batch's own mean and variance.
        mean, variance = statistics = self.statistics.clone()
        ones = torch.ones_like(mean)  # without a weight, CUDA's kernel gives the shift no gradient
        x = batch_norm(x, mean, variance, ones, self.shift, self.training, momentum=1.0, eps=0.001)
        if self.training:
            self.statistics.lerp_(statistics, (10 / (10 + self.updates)).clamp(min=0.001))
            self.updates.add_(1)
        return x
