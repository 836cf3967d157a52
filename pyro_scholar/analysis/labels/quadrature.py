"""The cumulative distribution of a numeric label, by summing its `log_prob` over a grid."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from pyro_scholar.data.metadata.outcomes import Outcome
from pyro_scholar.errors import InputError

CELLS = 400
SMALL = 200  # counts below it have a cell each, beside those
ROUNDS = 8  # of looking for a distribution's mass
SLACK = 0.02  # by which the mass that was found may differ from 1


class Grid:
    """Cells for each document, fine near its distribution's centre and coarse in the tails.

    They lie on a free scale: a share's logit, and the log of a positive number or of 1 + a count.
    A count n has the stretch from n to n + 1.

    Attributes:
        edges, below: Documents x (cells + 1): places on that scale, and the share below each.
        mean: Of the cells, for a distribution that states none.
    """

    def __init__(self, distribution: Any, outcome: Outcome, zeros: Tensor) -> None:
        self.kind = outcome.kind
        centre, spread = (zeros + each for each in self._first_guess(distribution, outcome))
        for _ in range(ROUNDS):
            edges, points, log_mass = self._cells(distribution, centre, spread)
            total = log_mass.logsumexp(0).exp()
            if not (is_lost := ~((total - 1).abs() < SLACK)).any():
                break
            # Look closer where there is most. An inflated zero has a cell of its own already.
            best = 1 + log_mass[1:].argmax(0, keepdim=True)
            start, end = edges.gather(0, best)[0], edges.gather(0, best + 1)[0]
            centre, spread = (
                centre.where(~is_lost, (start + end) / 2),
                spread.where(~is_lost, end - start),
            )
        else:
            raise InputError(
                f"The distribution of the label {outcome.name!r} gives no predictions: its "
                f"probabilities add up to {float(total[is_lost][0]):.3g} over {self.kind} values, "
                "not 1. Check the family's `values`, and that `log_prob` is a density. For "
                "censoring, name a column in the family's `censored`."
            )
        mass = log_mass.softmax(0)
        self.mean = (points * mass).nan_to_num().sum(0)
        self.edges, self.last = edges.T.contiguous(), len(mass)
        self.below = torch.cat([zeros[None], mass.cumsum(0)]).T.float().contiguous()

    def around(self, shares: Tensor) -> tuple[Tensor, Tensor]:
        """The edges of the cells in which these shares are reached."""
        end = torch.searchsorted(self.below, shares.float()).clamp(1, self.last)
        return self.edges.gather(1, end - 1), self.edges.gather(1, end)

    def share_below(self, places: Tensor) -> Tensor:
        end = torch.searchsorted(self.edges, places).clamp(1, self.last)
        left, right = self.edges.gather(1, end - 1), self.edges.gather(1, end)
        part = ((places - left) / (right - left)).nan_to_num().clamp(0, 1).float()
        return self.below.gather(1, end - 1).lerp(self.below.gather(1, end), part)

    def value_at(self, places: Tensor) -> Tensor:
        if self.kind == "count":
            return places.expm1().floor()
        return {"share": torch.sigmoid, "positive": torch.exp}.get(self.kind, torch.clone)(places)

    def _first_guess(self, distribution: Any, outcome: Outcome) -> tuple[Any, Any]:
        usual = (0.0, 1.0) if self.kind == "real" else (outcome.mean, outcome.sd)
        try:
            mean = distribution.mean.nan_to_num(*[usual[0]] * 3)
            sd = distribution.variance.sqrt().nan_to_num(*[usual[1]] * 3)
        except NotImplementedError:
            mean, sd = torch.tensor(usual, dtype=torch.float64)
        if self.kind == "real":
            return mean, sd
        if self.kind == "share":
            return mean.logit(), (sd / mean / (1 - mean)).clamp(max=3)
        mean, sd = (each + (self.kind == "count") for each in (mean, sd))
        variance = (sd / mean).square().log1p()  # of the log-normal with these moments
        return mean.log() - variance / 2, variance.sqrt()

    def _cells(self, distribution: Any, centre: Tensor, spread: Tensor) -> tuple[Tensor, ...]:
        """Edges, a value in each cell, and the log of its mass, with the documents last."""
        steps = torch.linspace(-1, 1, CELLS + 1).to(centre)[:, None]
        edges = centre + spread * (5 * steps).sinh() * (8 * steps**8).exp()
        if self.kind == "count":
            ends = edges.clamp(max=30).expm1().round().clamp(min=1)
            small = torch.arange(SMALL).to(ends)[:, None].expand(-1, len(centre))
            ends = torch.cat([small, ends[1:]]).sort(0).values
            edges, widths = ends.log1p(), ends.diff(dim=0)
            points = (ends[:-1] * (ends[1:] - 1)).clamp(min=0).sqrt().round()
            log_widths = widths.log()
        else:
            limit = {"share": 30, "positive": 300}.get(self.kind, math.inf)
            edges = edges.clamp(-limit, limit)
            points = self.value_at((edges[:-1] + edges[1:]) / 2)
            slope = {"share": points * (1 - points), "positive": points}.get(self.kind, 1)
            log_widths = (edges.diff(dim=0) * slope).log()
        try:
            log_mass = (distribution.log_prob(points) + log_widths).nan_to_num(-math.inf, -math.inf)
        except (RuntimeError, IndexError) as error:
            problem = "To predict a label, its `log_prob` must take values x documents at once."
            raise InputError(f"{problem} It failed with: {error}") from error
        if self.kind == "share":  # nearer to 0 or 1 than doubles can tell, the tail is exponential
            far = edges.new_tensor([-30, -29, 30, 29]).sigmoid()[:, None].expand(-1, len(centre))
            last, before = (
                (distribution.log_prob(far) + (far * (1 - far)).log()).view(2, 2, -1).unbind(1)
            )
            tails = (last - (before - last).log()).nan_to_num(-math.inf, -math.inf)
            log_mass[[0, -1]] = log_mass[[0, -1]].logaddexp(tails)
        return edges, points, log_mass
