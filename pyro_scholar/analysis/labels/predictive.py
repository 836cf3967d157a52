"""A label's posterior predictive distribution, for any family, from `log_prob` alone."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from pyro_scholar.analysis.fitted import Scorer
from pyro_scholar.core.sites import unwrap
from pyro_scholar.data.metadata.outcomes import Outcome

CELLS = 400


class Predictive:
    """The mixture of a label's distributions over draws of each document's latents."""

    def __init__(self, scorer: Scorer, outcome: Outcome) -> None:
        self.outcome, self.size = outcome, len(scorer.batch)
        self.like: Any = {"device": scorer.batch.rows.device, "dtype": scorer.batch.lengths.dtype}
        self.parts = scorer.distributions(outcome.key)

    def log_prob(self, values: Tensor) -> Tensor:
        scores = torch.stack([part.log_prob(values) for part in self.parts])
        return scores.logsumexp(0) - math.log(len(self.parts))

    def probabilities(self) -> Tensor:
        """Documents x levels."""
        if self.outcome.kind == "set":
            return torch.stack([unwrap(part).mean for part in self.parts]).mean(0)
        levels = torch.arange(len(self.outcome.levels), **self.like)
        return self.log_prob(levels[:, None].expand(-1, self.size)).exp().T

    def mean(self) -> Tensor:
        if (moments := self._moments()) is not None:
            return moments[0]
        _, points, mass = self._grid()
        return (points * mass).sum(0)

    def quantiles(self, *shares: float) -> Tensor:
        """Documents x shares."""
        edges, points, mass = self._grid()
        below = mass.cumsum(0)
        wanted = below.new_tensor(shares).expand(self.size, -1).contiguous()
        cell = torch.searchsorted(below.T.contiguous(), wanted).clamp(max=CELLS - 1).T
        if self.outcome.kind == "count":
            return points.gather(0, cell).T
        excess = (below.gather(0, cell) - wanted.T) / mass.gather(0, cell)
        return edges.gather(0, cell + 1).lerp(edges.gather(0, cell), excess).T

    def _moments(self) -> tuple[Tensor, Tensor] | None:
        """The mean and the standard deviation, if the family states finite ones."""
        try:
            means = torch.stack([part.mean for part in self.parts])
            variances = torch.stack([part.variance for part in self.parts])
        except NotImplementedError:
            return None
        spread = (variances.mean(0) + means.var(0)).sqrt()
        return (means.mean(0), spread) if spread.isfinite().all() else None

    def _grid(self) -> tuple[Tensor, Tensor, Tensor]:
        """Cells that are fine near each document's mean and coarse in the tails.

        Gives their edges, a point in each and their probabilities, all as cells x documents.
        """
        kind, steps = (
            self.outcome.kind,
            torch.linspace(-1, 1, CELLS + 1, **self.like)[:, None],
        )
        usual: Any = (0.0, 1.0) if kind == "real" else (self.outcome.mean, self.outcome.sd)
        centre, spread = self._moments() or usual
        edges = (centre + (spread + (kind == "count")) * (5 * steps).sinh()).expand(-1, self.size)
        if kind == "share":  # a density may be unbounded at either end
            edges = (2.75 * steps).sinh().mul(2).sigmoid().expand(-1, self.size)
        edges = edges.ceil().clamp(min=0) if kind == "count" else edges
        points = (edges[:-1] + edges[1:]) / 2
        points = (points - 0.5).floor().clamp(min=0) if kind == "count" else points
        widths = edges.diff(dim=0)
        mass = (self.log_prob(points) + widths.log()).where(widths > 0, -math.inf)
        return edges, points, mass.softmax(0)
