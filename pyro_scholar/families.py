"""Label families. Each turns numbers that are computed from theta into a label's distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import pyro.distributions as dist
import torch
from torch import Tensor

__all__ = [
    "Beta",
    "Binary",
    "Binomial",
    "Categorical",
    "Family",
    "LogNormal",
    "Multilabel",
    "NegativeBinomial",
    "Normal",
    "Ordinal",
    "Poisson",
    "StudentT",
    "Weibull",
]


class Family:
    """The likelihood of a label. Subclass it to write your own.

    Attributes:
        values: What the label holds, which sets how it is read and coded: "level" or "ordered"
            (0, 1, ...), "set" (a row of 0 and 1), "real" (standardised), "positive", "count" or
            "share".
        outputs: How many numbers the network gives for each document.
        shared: How many free numbers all documents share, such as a dispersion.
        censored: A column that is true where the label's value is only a lower bound, which is the
            opposite of the event indicator in R's `Surv`. The distribution then needs a `cdf`.
            Censoring is taken to say nothing more of the true value. Predictions and simulations
            are of that true value, and `predictive_check` leaves the label out.
    """

    values: ClassVar[str] = "real"
    outputs: ClassVar[int] = 1
    shared: ClassVar[int] = 0
    censored: str | None = None

    def distribution(self, x: Tensor, shared: Tensor) -> Any:
        """The label's distribution, from `x` (documents x outputs). Both start near zero.

        `offset` is added to `x[..., 0]`. Any columns that are `given` follow as arguments.
        Predictions need only its `log_prob`, which they integrate numerically, and simulation needs
        its `sample`. A distribution whose probabilities do not sum to 1 is refused.
        """
        raise NotImplementedError

    def given(self) -> list[str]:
        """Columns of numbers that the distribution depends on, such as trials or an exposure."""
        return []

    def offset(self, mean: float, *given: float) -> float:
        """A typical `x[..., 0]`, from the means of the label and of the columns that are given."""
        if self.values == "share":
            return math.log(mean / (1 - mean))
        return math.log(mean) if self.values in ("count", "positive") else 0.0

    def sizes(self, n_levels: int) -> tuple[int, int]:
        """`outputs` and `shared`, for a family in which they depend on the number of levels."""
        return self.outputs, self.shared


@dataclass
class Categorical(Family):
    """Unordered levels, with one logit for each."""

    values = "level"

    def sizes(self, n_levels: int) -> tuple[int, int]:
        return n_levels, 0

    def distribution(self, x: Tensor, shared: Tensor) -> Any:
        return dist.Categorical(logits=x)


@dataclass
class Binary(Family):
    """Two levels. x is the log odds of the second."""

    values = "level"

    def distribution(self, x: Tensor, shared: Tensor) -> Any:
        return dist.Bernoulli(logits=x[..., 0])


@dataclass
class Multilabel(Family):
    """Any number of levels for a document, as a list or as a cell with a separator.

    The default separators are `;`, `|` and `,`. A blank cell is missing, and `[]` is the empty set.
    """

    separator: str | None = None
    values = "set"

    def sizes(self, n_levels: int) -> tuple[int, int]:
        return n_levels, 0

    def distribution(self, x: Tensor, shared: Tensor) -> Any:
        return dist.Bernoulli(logits=x).to_event(1)


@dataclass
class Ordinal(Family):
    """Ordered levels, by cumulative logits. Levels that are words need their `order`."""

    order: Sequence[Any] | None = None
    values = "ordered"

    def sizes(self, n_levels: int) -> tuple[int, int]:
        return 1, n_levels - 1

    def distribution(self, x: Tensor, shared: Tensor) -> Any:
        cutpoints = (2 * shared).exp().cumsum(0).movedim(0, -1)
        return dist.OrderedLogistic(x[..., 0], cutpoints - cutpoints.mean(-1, keepdim=True))


@dataclass
class Normal(Family):
    """Numbers. x is the mean, and `shared` the log of the standard deviation."""

    shared = 1

    def distribution(self, x: Tensor, shared: Tensor) -> Any:
        return dist.Normal(x[..., 0], shared[0].exp())


@dataclass
class StudentT(Family):
    """Numbers with outliers. `shared` sets the scale and the degrees of freedom."""

    shared = 2

    def distribution(self, x: Tensor, shared: Tensor) -> Any:
        return dist.StudentT(2.1 + 2 * shared[1].exp(), x[..., 0], shared[0].exp())


@dataclass
class Poisson(Family):
    """Counts. x is the log of the mean."""

    values = "count"

    def distribution(self, x: Tensor, shared: Tensor) -> Any:
        return dist.Poisson(x[..., 0].exp())


@dataclass
class NegativeBinomial(Family):
    """Counts that vary more than a Poisson's. x is the log of the mean."""

    values = "count"
    shared = 1

    def distribution(self, x: Tensor, shared: Tensor) -> Any:
        return dist.NegativeBinomial(shared[0].exp(), logits=x[..., 0] - shared[0])


@dataclass
class Beta(Family):
    """Shares, which are kept 0.001 away from 0 and 1. x is the logit of the mean."""

    values = "share"
    shared = 1

    def distribution(self, x: Tensor, shared: Tensor) -> Any:
        precision = 4 * shared[0].exp()
        return dist.Beta(
            precision * torch.sigmoid(x[..., 0]), precision * torch.sigmoid(-x[..., 0])
        )


@dataclass
class Binomial(Family):
    """Successes, out of the number in the column `trials`, which scoring needs too."""

    trials: str
    values = "count"

    def given(self) -> list[str]:
        return [self.trials]

    def offset(self, mean: float, *given: float) -> float:
        return math.log(mean / max(given[0] - mean, 1e-6 * mean))

    def distribution(self, x: Tensor, shared: Tensor, *given: Tensor) -> Any:
        return dist.Binomial(given[0], logits=x[..., 0])


@dataclass
class LogNormal(Family):
    """Positive numbers, such as times or amounts.

    x is the log of the median, and `shared` the log of the standard deviation of the log.
    """

    censored: str | None = None
    values = "positive"
    shared = 1

    def distribution(self, x: Tensor, shared: Tensor) -> Any:
        return dist.LogNormal(x[..., 0], shared[0].exp())


@dataclass
class Weibull(Family):
    """Times, with a hazard that rises or falls.

    x is the log of the scale, so it stretches time. `shared` is the log of the shape.
    """

    censored: str | None = None
    values = "positive"
    shared = 1

    def distribution(self, x: Tensor, shared: Tensor) -> Any:
        return dist.Weibull(x[..., 0].exp(), shared[0].exp())


BY_NAME: dict[str, type[Family]] = {
    "categorical": Categorical,
    "binary": Binary,
    "multilabel": Multilabel,
    "ordinal": Ordinal,
    "normal": Normal,
    "student_t": StudentT,
    "poisson": Poisson,
    "negative_binomial": NegativeBinomial,
    "beta": Beta,
    "binomial": Binomial,
    "log_normal": LogNormal,
    "weibull": Weibull,
}
