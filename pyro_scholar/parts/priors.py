"""Priors on weights: normal, sparse, and the random walk."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any, ClassVar

import pyro
import pyro.distributions as dist
import torch
from pyro.distributions.util import broadcast_shape
from pyro.nn import PyroModule
from torch import Tensor, nn

from pyro_scholar.core.sites import STOCK, shape_of_draws
from pyro_scholar.errors import must_be
from pyro_scholar.parts.schema import Schema

ROLES = ("topics", "content", "interactions")
PRIORS = (None, "laplace", "horseshoe")
# Under a sparse prior most weights are best at zero, but Adam leaves them trembling around it.
ZERO = 0.02

Sparsity = str | Mapping[str, str | None] | None


def as_matrix(value: Tensor) -> Tensor:
    """A global site's matrix, ready for `theta @ matrix`.

    It is unchanged, unless Pyro makes many draws at once. The value then has a dimension of 1 in
    the documents' place, which `@` would mistake for one of draws.
    """
    return value.squeeze(-3) if value.dim() > 2 else value


def sparsity_of(sparsity: Sparsity, role: str) -> str | None:
    """The prior for one role, from a name for all three or from a name for each."""
    chosen = sparsity if isinstance(sparsity, Mapping) else dict.fromkeys(ROLES, sparsity)
    if any(key not in ROLES or prior not in PRIORS for key, prior in chosen.items()):
        roles = '"topics", "content" and "interactions"'
        expected = f'"laplace", "horseshoe", or a dict that gives one of them for any of {roles}'
        raise must_be("sparsity", expected, sparsity)
    return chosen.get(role)


class Deviations(PyroModule):
    """A sample site of deviations from the background, with the words as its last dimension.

    Its prior is Normal(0, scale), narrower for rare words, or else Laplace or a horseshoe.
    `axes` names the dimensions before the words, and their positions, for tables.
    """

    def __init__(
        self,
        schema: Schema,
        site: str,
        axes: Mapping[str, Sequence[Any]],
        scale: float,
        sparsity: str | None = None,
        start: Tensor | None = None,
    ) -> None:
        super().__init__()
        self.site = site
        self.sparsity = sparsity
        self.marks: dict[str, bool] = {}  # for the `infer` of each of its sites
        self.shape = (*map(len, axes.values()), schema.n_words)
        self.infer = {"axes": {**axes, "word": schema.vocabulary}, "point": True, "start": start}
        scales = scale * schema.word_scale
        if sparsity:
            self.infer["zero_below"] = ZERO
            # Tied to a typical weight's standard error, so that it bites on a corpus of any size.
            typical_count = float(schema.word_counts.mean()) / math.prod(self.shape[:-1])
            scales.fill_(min(scale, schema.recipe.sparse_scale / math.sqrt(typical_count)))
        self.scale: Tensor = nn.Buffer(scales, persistent=False)

    def forward(self) -> Tensor:
        scale, dims = self.scale, len(self.shape)
        if self.sparsity == "horseshoe":
            local = dist.HalfCauchy(torch.ones_like(scale)).expand(self.shape).to_event(dims)
            scale = scale * pyro.sample(f"{self.site}.local_scale", local, infer=self.marks)
        family = dist.Laplace if self.sparsity == "laplace" else dist.Normal
        weights = family(0.0, scale).expand(broadcast_shape(scale.shape, self.shape))
        prior = weights.to_event(dims) if self.sparsity else _FixedNormal(weights, dims)
        return pyro.sample(self.site, prior, infer=self.infer | self.marks)


class _FixedNormal(dist.Independent):
    """Normal(0, a constant scale for each word), whose density takes 3 passes and not 13."""

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> Any:
        return self.base_dist.to_event(self.event_dim).expand(batch_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        if value.shape != self.event_shape:
            return super().log_prob(value)
        scale = self.base_dist.scale[(0,) * (self.event_dim - 1)]
        constant = (scale * math.sqrt(2 * math.pi)).log().sum() * (value.numel() / len(scale))
        return _HalfSquare.apply(value, -(scale**-2)) - constant


class _HalfSquare(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, value: Tensor, weight: Tensor) -> Tensor:
        ctx.slope = value * weight
        return ctx.slope.flatten() @ value.flatten() / 2

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return ctx.slope * grad, None


class Topics(Deviations):
    """The site `topics`: B, topics x words. Call it with no argument."""

    def __init__(self, schema: Schema, sparsity: Sparsity = None) -> None:
        axes, prior = {"topic": range(schema.n_topics)}, sparsity_of(sparsity, "topics")
        super().__init__(schema, "topics", axes, schema.recipe.deviation_scale, prior)
        self.marks = STOCK

    def forward(self) -> Tensor:
        return as_matrix(super().forward())


def start_values(model: Any, schema: Schema) -> dict[str, Tensor]:
    """Where sites start, given the recipe's start for SCHOLAR's topics.

    A model whose topics have another scale, order or form converts that start with a method
    `start_from(topics)`, which returns {site: value}.
    """
    starts = {"topics": schema.start}
    # All zeros mean that the start is yet to be found, or that saved weights will be loaded.
    if schema.start.any() and hasattr(type(model), "start_from"):
        starts = model.start_from(schema.start)
    if schema.start_centres is not None:
        starts = {"meaning.centres": schema.start_centres} | starts
    return starts | schema.earlier_values


class RandomWalk(dist.TorchDistribution):
    """Values at unevenly spaced times (the first dimension), each a normal step from the last.

    `gaps` holds the time since the step before, and a step's variance is `scale`² x its gap. The
    first value is Normal(0, scale), whatever its gap. `shape` is that of one time's values.
    """

    arg_constraints: ClassVar[dict[str, Any]] = {}
    has_rsample = True

    def __init__(self, scale: Tensor, gaps: Tensor, shape: Sequence[int]) -> None:
        draws = shape_of_draws()
        scale = torch.as_tensor(scale)
        if draws and scale.shape[: len(draws)] == draws:  # a scale for each of Pyro's draws
            missing = 1 + len(shape) - (scale.dim() - len(draws))
            scale = scale.reshape(*draws, *[1] * missing, *scale.shape[len(draws) :])
        else:
            draws = torch.Size()
        gaps = torch.cat([gaps.new_ones(1), gaps[1:]]).reshape(-1, *[1] * len(shape))
        event_shape = torch.Size([len(gaps), *shape])
        steps = dist.Normal(0.0, scale * gaps.sqrt())
        self.steps = steps.expand(broadcast_shape(steps.batch_shape, draws + event_shape))
        self.time = -len(event_shape)
        super().__init__(draws, event_shape, validate_args=False)

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> RandomWalk:
        expanded = copy(self)
        expanded._batch_shape = torch.Size(batch_shape)
        expanded.steps = self.steps.expand(expanded.shape())
        return expanded

    @property
    def first_scale(self) -> Tensor:
        """The standard deviation of the first value."""
        return self.steps.scale.narrow(self.time, 0, 1)

    @property
    def support(self) -> Any:
        return dist.constraints.independent(dist.constraints.real, self.event_dim)

    @property
    def mean(self) -> Tensor:
        return self.steps.mean

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        return self.steps.rsample(sample_shape).cumsum(self.time)

    def log_prob(self, value: Tensor) -> Tensor:
        steps = value.diff(dim=self.time, prepend=torch.zeros_like(value.narrow(self.time, 0, 1)))
        return self.steps.log_prob(steps).flatten(self.time).sum(-1)
