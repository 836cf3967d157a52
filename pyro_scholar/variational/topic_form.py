"""Topics that are probabilities or rates, where the start and the encoder expect deviations."""

from __future__ import annotations

from typing import Any

import torch
from pyro.distributions import constraints
from torch import Tensor, nn

from pyro_scholar.core.sites import support_of
from pyro_scholar.parts.schema import Schema

SHARPNESS = 1.5  # times the log ratio of each topic's documents' words to the corpus's


class TopicForm(nn.Module):
    """Converts both ways, unless the model gives its topics a start of its own."""

    def __init__(self, model: Any, schema: Schema) -> None:
        super().__init__()
        self.frequencies = nn.Buffer(schema.frequencies, persistent=False)
        self.factor = SHARPNESS / schema.recipe.start_scale
        self.has_own_start, self.is_positive = hasattr(type(model), "start_from"), False

    def start(self, deviations: Tensor | None, prior: Any) -> Tensor | None:
        support = support_of(prior)
        kinds = constraints.simplex, constraints.positive, constraints.nonnegative
        if self.has_own_start or deviations is None or not any(support is k for k in kinds):
            return deviations
        if self.is_positive:
            return None  # it has started already
        self.is_positive = True
        # In doubles, or the last words' share of the stick would be lost in rounding.
        return (self.frequencies.log() + self.factor * deviations).double().softmax(-1)

    def as_deviations(self, topics: Tensor) -> Tensor:
        if not self.is_positive:
            return topics
        shares = topics / topics.sum(-1, keepdim=True)
        return torch.log(shares / self.frequencies + 0.1) / self.factor
