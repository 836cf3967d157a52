"""A label's posterior predictive distribution, for any family, from `log_prob` alone."""

from __future__ import annotations

import math
from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Distribution, Transform

from pyro_scholar.analysis.fitted import Scorer
from pyro_scholar.analysis.labels.quadrature import Grid
from pyro_scholar.core.sites import unwrap
from pyro_scholar.data.metadata.outcomes import Outcome
from pyro_scholar.errors import InputError, warn

HALVINGS = 30
NODES = 64  # across one step of a rating: enough for a spread of a fortieth of that step


class Predictive:
    """The mixture of a label's distributions over draws of each document's latents."""

    def __init__(self, scorer: Scorer, outcome: Outcome) -> None:
        self.outcome, self.size = outcome, len(scorer.batch)
        self.zeros = torch.zeros(self.size, dtype=torch.float64, device=scorer.batch.rows.device)
        self.parts = [_in_doubles(part) for part in scorer.distributions(outcome.key)]

    def log_prob(self, values: Tensor) -> Tensor:
        if self.outcome.temperature == 1:
            return self._log_mixture(values)
        probs = self.probabilities()
        if self.outcome.kind == "set":
            return probs.where(values == 1, 1 - probs).log().sum(-1)
        return probs.take_along_dim(values.long()[:, None], 1)[:, 0].log()

    def log_mass(self, values: Tensor, width: float) -> Tensor:
        """Of a stretch around each value, by Gauss-Legendre quadrature of the density."""
        nodes, weights = map(self.zeros.new_tensor, np.polynomial.legendre.leggauss(NODES))
        low = values - width / 2
        if self.outcome.kind == "positive":
            low = low.clamp(min=0)
        half = (values + width / 2 - low) / 2
        log_densities = self._log_mixture(low + half * (1 + nodes[:, None]))
        return (log_densities + weights[:, None].log()).logsumexp(0) + half.log()

    def count_probabilities(self, size: int) -> Tensor:
        """Documents x the counts below `size`. One above a document's trials has none."""
        counts = torch.arange(size).to(self.zeros)[:, None] + self.zeros
        total = torch.zeros_like(counts)
        for part in self.parts:
            is_possible = _is_in_support(part, counts)
            total += part.log_prob(counts.where(is_possible, 0)).exp() * is_possible
        return total.T / len(self.parts)

    def probabilities(self) -> Tensor:
        """Documents x levels, at the label's temperature."""
        if self.outcome.kind != "set":
            levels = torch.arange(len(self.outcome.levels), device=self.zeros.device)
            probs = self._log_mixture(levels[:, None] + self.zeros).exp().T
        else:
            try:
                probs = torch.stack([unwrap(part).mean for part in self.parts]).mean(0)
            except NotImplementedError:
                problem = f"To predict {self.outcome.name!r}, its distribution needs a `mean`."
                raise InputError(problem) from None
        return temper(probs, self.outcome.kind, self.outcome.temperature)

    def _log_mixture(self, values: Tensor) -> Tensor:
        scores = torch.stack([part.log_prob(values) for part in self.parts])
        return scores.logsumexp(0) - math.log(len(self.parts))

    def summary(self, shares: Sequence[float] = ()) -> Tensor:
        """Documents x (the mean, and then the quantile at each share)."""
        try:
            mean = torch.stack([part.mean + self.zeros for part in self.parts]).mean(0)
        except NotImplementedError:
            mean = None
        if mean is not None and mean.isfinite().all() and not shares:
            return mean[:, None]
        grids = [Grid(part, self.outcome, self.zeros) for part in self.parts]
        if mean is None:
            mean = torch.stack([grid.mean for grid in grids]).mean(0)
        if not mean.isfinite().all():
            warn(f"The label {self.outcome.name!r} has no finite mean, so its median is given.")
            mean = mean.where(mean.isfinite(), _quantiles(grids, [0.5])[:, 0])
        return torch.column_stack([mean, _quantiles(grids, shares)]) if shares else mean[:, None]


def temper(probs: Tensor, kind: str, temperature: float) -> Tensor:
    """Divide the log odds by `temperature`, which leaves the likeliest level as it is."""
    if temperature == 1:
        return probs
    if kind == "set":
        return (probs.logit(1e-15) / temperature).sigmoid()
    return (probs.log() / temperature).softmax(-1)


def _is_in_support(distribution: Any, values: Tensor) -> Tensor:
    try:
        return distribution.support.check(values)
    except (NotImplementedError, AttributeError):  # A user's distribution need not state one.
        return torch.ones_like(values, dtype=torch.bool)


def _quantiles(grids: list[Grid], shares: Sequence[float]) -> Tensor:
    """By bisection, between the least and the greatest of the parts' own."""
    wanted = grids[0].edges.new_tensor(shares).repeat(len(grids[0].edges), 1)
    around = [grid.around(wanted) for grid in grids]
    low = torch.stack([ends[0] for ends in around]).amin(0)
    high = torch.stack([ends[1] for ends in around]).amax(0)
    for _ in range(HALVINGS):
        middle = (low + high) / 2
        is_short = sum(grid.share_below(middle) for grid in grids) < len(grids) * wanted
        low, high = middle.where(is_short, low), high.where(is_short, middle)
    return grids[0].value_at((low + high) / 2)


def _in_doubles(thing: Any) -> Any:
    """A count's density is a difference of log factorials. Near 1e7, floats keep none of it."""
    if isinstance(thing, Tensor):
        return thing.double() if thing.is_floating_point() else thing
    if type(thing) is list:
        return [_in_doubles(each) for each in thing]
    if isinstance(thing, Distribution | Transform):
        parts = {name: _in_doubles(part) for name, part in vars(thing).items() if name != "_inv"}
        vars(thing := copy(thing)).update(parts)
    return thing
