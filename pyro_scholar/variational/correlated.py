"""The exact recipe's posterior for small global latents.

    q(z | earlier sites) = Normal(its prior) x Normal(evidence)

The prior is the model's own, at the sampled values of its parents. So a group follows its mean and
its spread as it does in the true posterior, and their marginals come out at the right width. The
evidence is learned. It moves with the earlier sites, and its precision is a product of one matrix
over a site's rows and one over its last dimension.
"""

from __future__ import annotations

import math
from typing import Any

import pyro.distributions as dist
import torch
from scipy.linalg import helmert
from torch import Tensor, nn

from pyro_scholar.core.sites import Sites, unwrap
from pyro_scholar.variational.gaussian import MAX_WIDTH, Factor, Gaussian
from pyro_scholar.variational.posteriors import GlobalPosterior, unconstrained_shape

# Each limit keeps this posterior's part of a step below that of the words.
MAX_SMALL = 20_000  # numbers in a site
MAX_ROWS = 16  # that are correlated with each other
MAX_JOINT = 320  # numbers in those rows
MAX_BY_NUMBER = 64  # weights that tie each number of a site to each of an earlier one
MAX_BY_ROW = 20_000  # weights that tie each row to each row
LOG_ROOT = 1.5  # the evidence starts with a standard deviation of 0.22, so a site starts near it
FLAT = 100.0  # the scale that stands in for a prior that is not Normal, which the evidence learns

Table = tuple[int, int]  # a site's numbers as rows x width


def is_small(prior: Any, hints: dict[str, Any]) -> bool:
    return prior.shape().numel() <= MAX_SMALL and "word" not in (hints.get("axes") or {})


def deviations(drawn: Sites, tables: dict[str, Table], n_draws: int, like: Tensor) -> list[Tensor]:
    """How far each of these sites was drawn from its centre, as draws x numbers."""
    found = []
    for name, table in tables.items():
        posterior = drawn[name]["fn"]
        if isinstance(posterior, Gaussian):
            found.append(posterior.deviation.reshape(n_draws, -1))
        else:  # a handler or a subclass has set it
            found.append(like.new_zeros(n_draws, math.prod(table)))
    return found


class CorrelatedPosterior(GlobalPosterior):
    """`earlier` has the tables of the sites before this one that have such a posterior.

    All of its weights lie in one parameter, since Pyro spends time on each that a step reads.
    """

    def __init__(
        self, prior: Any, start: Tensor | None, earlier: dict[str, Table], drops_score: bool
    ) -> None:
        super().__init__(prior)
        self.earlier = earlier
        self.drops_score = drops_score
        self.batch_size = prior.batch_shape.numel()
        loc = self.first_loc(prior, start)
        self.free_shape = loc.shape
        event = unconstrained_shape(prior)
        width = event[-1] if event and event[-1] <= MAX_WIDTH else 1
        rows = loc.numel() // width
        self.table = rows, width
        is_joint = 1 < rows <= MAX_ROWS and rows * width <= MAX_JOINT and not prior.batch_shape
        self.block = rows * width if is_joint else width
        self.across = _Root(width)
        self.down = _Root(rows if is_joint else 1)
        self.ties = [_shape_of_tie(self.table, other) for other in earlier.values()]

        mean = (loc.reshape(self.table) @ self.across.basis.to(loc)).flatten()
        log_roots = torch.full([rows if rows > 1 else width], LOG_ROOT)
        shapes = self.across.shape, self.down.shape, *self.ties
        parts = [mean, log_roots, *(torch.zeros(math.prod(shape)) for shape in shapes)]
        self.lengths = [len(part) for part in parts]
        self.numbers = nn.Parameter(torch.cat(parts))

    @property
    def loc(self) -> Tensor:
        """Near the centre on the unconstrained scale, for a large site to follow its spread."""
        return self._turned(self.numbers[: self.lengths[0]]).reshape(self.free_shape)

    def _turned(self, mean: Tensor) -> Tensor:
        """It is kept as a level and contrasts. The level's gradient would drown theirs in Adam."""
        return (mean.view(self.table) @ self.across.basis.to(mean).T).view(-1)

    def forward(self, prior: Any, drawn: Sites) -> Gaussian:
        n_draws = prior.batch_shape.numel() // self.batch_size
        mean, log_roots, across, down, *ties = self.numbers.split(self.lengths)

        mean = self._turned(mean).expand(n_draws, -1)
        earlier = deviations(drawn, self.earlier, n_draws, mean)
        for tie, (n_own, n_other), deviation in zip(ties, self.ties, earlier, strict=True):
            if len(tie):
                shift = tie.view(n_own, n_other) @ deviation.view(n_draws, n_other, -1)
                mean = mean.add(shift.flatten(1), alpha=n_other**-0.5)
        mean = mean.reshape(-1, self.block)

        rows, width = self.table
        if len(down):
            sizes = log_roots.exp().repeat_interleave(width)[:, None]
            root = sizes * torch.kron(self.down(down), self.across(across))
        else:
            root = log_roots.exp().view(rows, -1, 1) * self.across(across)
        evidence = Factor(mean, (root @ root.mT).repeat(n_draws, 1, 1))

        before = self._prior_factor(prior, mean)
        transforms = self.transforms(prior)
        return Gaussian(prior, before, evidence, transforms, self.drops_score, is_global=True)

    def _prior_factor(self, prior: Any, mean: Tensor) -> Factor:
        base = unwrap(prior)
        if self.is_walk:
            loc = torch.zeros_like(mean)
            scale = (prior.first_scale * self.sizes).expand(prior.shape())
        elif isinstance(base, dist.Normal):
            loc = base.loc.expand(prior.shape())
            scale = base.scale.expand(prior.shape())
        else:
            loc = mean
            scale = torch.full_like(mean, FLAT)
        return Factor(loc.reshape(mean.shape), (scale**-2).reshape(mean.shape).diag_embed())


def _shape_of_tie(own: Table, other: Table) -> tuple[int, int]:
    """Number by number for tiny sites, or else row by row if their columns can be the same."""
    if math.prod(own) * math.prod(other) <= MAX_BY_NUMBER:
        return math.prod(own), math.prod(other)
    if own[1] == other[1] and own[0] * other[0] <= MAX_BY_ROW:
        return own[0], other[0]
    return 0, 0


class _Root:
    """The root of a precision, from a matrix of its axes' log scales with their tilts below them.

    One axis starts as the constant direction, of which a softmax often leaves no evidence at all.
    """

    def __init__(self, size: int) -> None:
        self.shape = (size, size) if size > 1 else (0, 0)
        self.basis = torch.tensor(
            helmert(size, full=True).T.copy(), dtype=torch.get_default_dtype()
        )

    def __call__(self, numbers: Tensor) -> Tensor:
        basis = self.basis.to(numbers)
        if not len(numbers):
            return basis
        axes = numbers.view(self.shape)
        return basis.addmm(basis, axes.tril(-1), alpha=len(axes) ** -0.5) * axes.diagonal().exp()
