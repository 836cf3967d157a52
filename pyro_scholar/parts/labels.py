"""Labels: one observed site for each, with any family."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pyro
import torch
from pyro import poutine
from pyro.distributions import TorchDistribution
from pyro.distributions.util import broadcast_shape
from torch import Tensor, nn

from pyro_scholar.core.objective import Weigh, label_weight
from pyro_scholar.data.batch import Batch
from pyro_scholar.data.metadata.cells import name_rows
from pyro_scholar.data.metadata.columns import as_numbers, column_kind, find_column
from pyro_scholar.data.metadata.covariates import Rows
from pyro_scholar.data.metadata.levels import Levels
from pyro_scholar.data.metadata.missing_codes import refuse_codes
from pyro_scholar.data.metadata.outcomes import KINDS, Outcome, find_outliers, holds_lists
from pyro_scholar.errors import InputError, Option, listing, must_be
from pyro_scholar.families import BY_NAME, Binary, Binomial, Family, Normal
from pyro_scholar.parts.regression import Regression
from pyro_scholar.parts.schema import Schema
from pyro_scholar.parts.terms import combine


def as_mapping(labels: Any) -> dict[str, Any]:
    """A column, a list of columns or {column: family}, as {column: family or None}."""
    if isinstance(labels, Mapping):
        return dict(labels)
    names = [labels] if isinstance(labels, str) else [] if labels is None else labels
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise must_be("labels", "a column's name, a list of names or a dict", labels)
    return dict.fromkeys(names)


def infer_family(series: pd.Series) -> str:
    """The name of the family that suits a column's values."""
    if holds_lists(series):
        return "multilabel"
    if isinstance(series.dtype, pd.CategoricalDtype) and series.cat.ordered:
        return "ordinal"
    if column_kind(series) != "number":
        levels = Levels.fit(series).names
        if any("|" in level or ";" in level or level.startswith("[") for level in levels):
            return "multilabel"
        return "binary" if len(levels) == 2 else "categorical"
    cells = as_numbers(series)
    refuse_codes(series, cells, if_real='name the family "categorical", or use other units')
    numbers = pd.Series(cells).dropna()
    whole = bool((numbers == np.round(numbers)).all())
    if numbers.nunique() <= (20 if whole else 2):
        return "binary" if numbers.nunique() == 2 else "categorical"
    if whole and 0 <= numbers.min() <= 1:
        return "negative_binomial"
    if numbers.between(0, 1).all():
        return "beta"
    return "student_t" if find_outliers(numbers.to_numpy(), "real").any() else "normal"


class Labels(nn.Module):
    """y ~ family(f(theta, c)) for each label. Call it as `labels(theta, batch)`, in the plate.

    A label is one observation beside a whole document of words, so it would hardly shape the
    topics at weight 1. `weight` multiplies its log likelihood, and the recipe sets its default.
    """

    def __init__(
        self, schema: Schema, labels: Any, covariates: Any = None, weight: float | None = None
    ) -> None:
        super().__init__()
        if weight is not None and not (isinstance(weight, int | float) and 0 < weight < math.inf):
            raise must_be("label_weight", "a number above 0", weight)
        chosen = as_mapping(labels)
        if covariates and not chosen:
            raise InputError(Option("label_covariates"), " needs ", Option("labels"), ".")
        each = [Label(schema, name, family, covariates, weight) for name, family in chosen.items()]
        self.labels = nn.ModuleList(each)
        if len({label.outcome.key for label in each}) < len(each):
            raise InputError(f"A column is named twice among the labels {listing(chosen)}.")

    def forward(self, theta: Tensor, batch: Batch) -> None:
        for label in self.labels:
            label(theta, batch)


class Label(nn.Module):
    def __init__(
        self, schema: Schema, name: str, family: Any, covariates: Any, weight: float | None
    ) -> None:
        super().__init__()
        if family is None:
            column = f"family {name}"
            family = schema.remember(column, lambda: infer_family(find_column(schema.frame, name)))
        self.family = as_family(family)
        coding = {key: getattr(self.family, key, None) for key in ("order", "separator")}
        self.outcome: Outcome = schema.outcome(
            name,
            self.family.values,
            self.family.censored,
            self.family.given(),
            trim=type(self.family) is not Normal,  # whose scale must take in every value
            **coding,
        )
        if isinstance(self.family, Binary) and len(self.outcome.levels) != 2:
            raise InputError(
                f"The binary label {name!r} has the levels {listing(self.outcome.levels)}. "
                'Use the family "categorical".'
            )
        known = self.outcome.known_share
        self.weight = label_weight(schema.recipe, weight, schema.mean_length, known)
        self.covariates = schema.covariates(covariates) if covariates else None
        terms = self.covariates.design.terms if self.covariates else []
        outputs, shared = self.family.sizes(len(self.outcome.levels))
        self.offset = nn.Buffer(torch.zeros(outputs), persistent=False)
        self.offset[0] = self.family.offset(self.outcome.mean, *self.outcome.given.values())
        if schema.training is not None and self.outcome.given:
            self.check_given(schema.frame, shared)
        self.regression = None
        if schema.recipe.label_scale:
            self.regression = Regression(schema, self.outcome, terms, self.offset, shared)
            return
        self.has_hidden_layer = schema.recipe.label_network == "softplus"
        width = schema.n_topics if self.has_hidden_layer else outputs
        self.first = nn.Linear(schema.n_topics * (1 if self.has_hidden_layer else 2), width)
        self.tables = nn.ParameterList(torch.zeros(term.width, width) for term in terms)
        self.rest: nn.Module = nn.Identity()
        if self.has_hidden_layer:
            self.rest = nn.Sequential(nn.Softplus(), nn.Linear(width, outputs))
        self.shared = nn.Parameter(torch.zeros(shared))

    def forward(self, theta: Tensor, batch: Batch) -> None:
        values, known = batch[self.outcome]
        likelihood = self.distribution(theta, batch)
        if self.outcome.censored:
            likelihood = Censored(likelihood, batch[self.outcome.column(self.outcome.censored)])
        with Weigh(lambda site: self.weight), poutine.mask(mask=known):
            pyro.sample(self.outcome.key, likelihood, obs=values)

    def distribution(self, theta: Tensor, batch: Batch) -> Any:
        designs = batch[self.covariates] if self.covariates else ()
        x, shared = (self.regression or self.network)(theta, designs)
        given = [batch[self.outcome.column(name)].nan_to_num(1.0) for name in self.outcome.given]
        return self.family.distribution(x, shared, *given)

    def network(self, theta: Tensor, designs: Sequence[Rows]) -> tuple[Tensor, Tensor]:
        """f as weights with no prior, for a recipe that has no `label_scale`."""
        x = self.first(theta if self.has_hidden_layer else _shares_and_logs(theta))
        for rows, table in zip(designs, self.tables, strict=True):
            x = x + combine(rows.columns, rows.value, table)
        return self.offset + self.rest(x), self.shared

    def check_given(self, frame: pd.DataFrame, shared: int) -> None:
        """Refuse rows that no weights could explain, such as more successes than trials."""
        (values, known), *rest = self.outcome.arrays(frame, observe=True).values()
        given = [torch.tensor(column[known]) for column in rest[-len(self.outcome.given) :]]
        x = self.offset.double().expand(known.sum(), -1)
        usual = self.family.distribution(x, torch.zeros(shared), *given)
        possible = usual.support.check(torch.tensor(values[known]))
        for name, constraint in usual.arg_constraints.items():
            possible &= constraint.check(getattr(usual, name))
        if not possible.all():
            raise InputError(
                f"A {type(usual).__name__} cannot give the label {self.outcome.name!r} with "
                f"those values of {listing(self.outcome.given)}, in "
                f"{name_rows(frame.iloc[known, 0], ~possible.numpy())}."
            )


def _shares_and_logs(theta: Tensor) -> Tensor:
    """Both, centred and scaled. By its log, a topic that is never a document's main one counts."""
    n_topics, logs = theta.shape[-1], (theta.clamp(min=0) + 1e-6).log()
    shares = (theta - 1 / n_topics) * math.sqrt(n_topics)
    return torch.cat([shares, 0.3 * (logs - logs.mean(-1, keepdim=True))], -1)


class Censored(TorchDistribution):
    """`base`, whose `log_prob` is log P(Y > value) where `is_bound`. A draw is never censored."""

    arg_constraints: ClassVar[dict[str, Any]] = {}

    def __init__(self, base: Any, is_bound: Tensor) -> None:
        shape = broadcast_shape(base.batch_shape, is_bound.shape)
        self.base = base.expand(shape)
        self.is_bound = is_bound
        super().__init__(shape, validate_args=False)

    @property
    def support(self) -> Any:
        return self.base.support

    @property
    def mean(self) -> Tensor:
        return self.base.mean

    @property
    def variance(self) -> Tensor:
        return self.base.variance

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.base.sample(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return torch.where(
            self.is_bound, _log_survival(self.base, value), self.base.log_prob(value)
        )


def _log_survival(base: Any, value: Tensor) -> Tensor:
    """1 - cdf rounds to zero in the tail, and then has no gradient. These families avoid it."""
    if isinstance(base, torch.distributions.Weibull):
        return -((value / base.scale) ** base.concentration)
    if isinstance(base, torch.distributions.Exponential):
        return -base.rate * value
    if isinstance(base, torch.distributions.LogNormal):
        return _log_survival(base.base_dist, value.log())
    if isinstance(base, torch.distributions.Normal):
        return torch.special.log_ndtr((base.loc - value) / base.scale)
    try:
        return (1 - base.cdf(value)).clamp(min=1e-30).log()
    except NotImplementedError:
        raise TypeError(f"A censored {type(base).__name__} needs a `cdf`.") from None


def family_names(model: nn.Module) -> dict[str, str]:
    """The family of each label in a model: a built-in's name, or the name of the user's class."""
    names = {family: name for name, family in BY_NAME.items()}
    kinds = {m.outcome.name: type(m.family) for m in model.modules() if isinstance(m, Label)}
    return {label: names.get(kind, kind.__name__) for label, kind in kinds.items()}


def unpooled_terms(model: nn.Module) -> list[str]:
    """A sentence for each term of a label that is written to pool, and has no prior to do so."""
    return [
        f"The label's {term.name} has no prior, so it pools nothing. Use the exact recipe."
        for m in model.modules()
        if isinstance(m, Label) and m.covariates and not m.regression
        for term in m.covariates.design.terms
        if term.kind in ("group", "walk")
    ]


def as_family(family: Any) -> Family:
    if isinstance(family, str):
        name = family.strip().lower().replace("-", "_").replace(" ", "_")
        if name not in BY_NAME:
            raise InputError(f"There is no family {family!r}. Choose from {listing(BY_NAME, 20)}.")
        family = BY_NAME[name]
    if family is Binomial:
        python = "families.Binomial(trials=COLUMN)"
        option = Option("labels", "COLUMN:binomial=TRIALS", python)
        raise InputError("A binomial label needs a column of trials: ", option, ".")
    family = family() if isinstance(family, type) else family
    if not isinstance(family, Family) or family.values not in KINDS:
        raise InputError(
            f"A family must be a name, or a Family whose `values` is one of {listing(KINDS)}, "
            f"not {family!r:.60}."
        )
    return family
