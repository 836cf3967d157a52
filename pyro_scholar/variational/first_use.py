"""The default guide's parts, for a guide that builds each when it first meets the site.

The mathematics of the encoder, the head and the point stands in guides/amortized.py, where it is
read and taught. So these three are looked up there, when they are asked for.
"""

from __future__ import annotations

from importlib import import_module
from typing import Any

from pyro.nn import PyroModule
from torch import Tensor, nn

from pyro_scholar.core.sites import Sites
from pyro_scholar.data.batch import Batch
from pyro_scholar.parts.priors import RandomWalk
from pyro_scholar.parts.schema import Schema
from pyro_scholar.variational.correlated import CorrelatedPosterior, is_small
from pyro_scholar.variational.encoders import Encoding
from pyro_scholar.variational.label_regressions import LabelRegressions
from pyro_scholar.variational.plan import tables_of
from pyro_scholar.variational.posteriors import (
    NormalPosterior,
    PooledPosterior,
    WalkPosterior,
    head_size,
)
from pyro_scholar.variational.structured import HEADS, kind_of_head
from pyro_scholar.variational.survey import AtStart, Dependence, TopicForm, survey


def _default_guide() -> Any:
    return import_module("pyro_scholar.guides.amortized")


def make_encoder(schema: Schema, regressions: LabelRegressions | None = None) -> Any:
    """The recipe's encoder. The paper's does not read `regressions`."""
    return _default_guide().choose_encoder(schema, regressions)


def global_posterior(
    prior: Any, start: Tensor | None, point: bool, zero_below: float, spread: Any
) -> Any:
    """The module that gives a global latent's posterior when it is called with the prior.

    `spread` is the posterior of the latent's learned scale, if its site names one.
    """
    if point:
        return _default_guide().Point(prior, start, zero_below)
    if isinstance(prior, RandomWalk):
        return WalkPosterior(prior, start)
    if spread is not None:
        return PooledPosterior(prior, start, spread)
    return NormalPosterior(prior, start)


class Structure(PyroModule):
    """The exact recipe's posteriors. `sites` are those that the guide has drawn so far."""

    dependence: Dependence

    def __init__(self, model: PyroModule, schema: Schema) -> None:
        super().__init__()
        self.model = (model,)  # in a tuple, so that the model keeps its weights
        self.schema = schema
        self.shared = PyroModule[nn.ModuleDict]()
        self.heads = nn.ModuleDict()

    def prepare(self) -> None:
        """Call this before the guide runs the model."""
        if "dependence" not in vars(self):
            (model,) = self.model
            at_start = AtStart(model, {}, TopicForm(model, self.schema))
            _, self.dependence = survey(at_start, self.schema)

    @property
    def reads_labels(self) -> bool:
        return any(head.reads_outcomes for head in self.heads.values())

    def correlates(self, prior: Any, hints: dict[str, Any]) -> bool:
        return is_small(prior, hints)

    def labels_of(self, name: str) -> list[str]:
        return self.dependence.labels_of(name)

    def global_posterior(self, key: str, prior: Any, start: Tensor | None, sites: Sites) -> Any:
        if key not in self.shared:
            tables = tables_of(sites, self.shared)
            drops_score = self.schema.recipe.drops_score
            self.shared[key] = CorrelatedPosterior(prior, start, tables, drops_score)
        return self.shared[key](prior, sites)

    def document_posterior(
        self, key: str, name: str, prior: Any, encoding: Encoding, batch: Batch, sites: Sites
    ) -> Any:
        if key not in self.heads:
            is_first = not any(head.follows_topics for head in self.heads.values())
            has_topics = head_size(prior) == self.schema.n_topics
            follows_topics = is_first and has_topics and not self.labels_of(name)
            self.heads[key] = HEADS[kind_of_head(prior, follows_topics)](
                name,
                prior,
                sites,
                tables_of(sites, self.shared),
                self.dependence,
                self.schema,
                follows_topics,
                _default_guide().Head,
            )
        return self.heads[key](prior, encoding, batch, sites)
