"""Posteriors that keep the dependence between latents, as the exact recipe needs.

A document's latent is its prior times evidence, with a full covariance. A network gives the
evidence from the words, the known labels, the covariates and the latents that were drawn before.
Where nothing that is observed informs a latent, it has no evidence, and so keeps its prior.
"""

from __future__ import annotations

from typing import Any

import torch
from pyro.nn import PyroModule
from scipy import sparse
from torch import Tensor, nn
from torch.nn.functional import one_hot

from pyro_scholar.core.sites import is_discrete, is_latent, is_per_document
from pyro_scholar.data.batch import Batch
from pyro_scholar.data.metadata.covariates import Covariates
from pyro_scholar.data.metadata.outcomes import Outcome
from pyro_scholar.parts.schema import Schema
from pyro_scholar.variational.dependence import Dependence, find_dependence
from pyro_scholar.variational.discrete import indicators
from pyro_scholar.variational.encoders import Encoding
from pyro_scholar.variational.evidence import Head
from pyro_scholar.variational.posteriors import head_size
from pyro_scholar.variational.shared import CorrelatedPosterior, is_small

MAX_SEEN = 64  # numbers in a global site that a document's posterior follows


class Structure(PyroModule):
    """The correlated posteriors of a messenger guide. `sites` are those it has drawn so far."""

    def __init__(self, model: PyroModule, schema: Schema) -> None:
        super().__init__()
        self.model = (model,)  # in a tuple, so that the model keeps its weights
        self.schema = schema
        self.is_steady = schema.recipe.elbo != "RenyiELBO"  # there, no score has a mean of zero
        self.reads_labels = False  # for a latent that the words inform
        self.dependence: Dependence | None = None
        self.shared = PyroModule[nn.ModuleDict]()
        self.heads = nn.ModuleDict()

    def prepare(self) -> None:
        """Call this before the guide runs the model."""
        if self.dependence is None:
            batch = self.schema.blank(sparse.csr_matrix((2, self.schema.n_words))).batch()
            self.dependence = find_dependence(self.model[0], batch)

    def correlates(self, prior: Any, hints: dict[str, Any]) -> bool:
        return is_small(prior, hints)

    def global_posterior(self, key: str, prior: Any, start: Tensor | None, sites: Any) -> Any:
        earlier = list(_deviations(sites).values())
        if key not in self.shared:
            self.shared[key] = CorrelatedPosterior(prior, start, earlier, self.is_steady)
        return self.shared[key](prior, earlier)

    @property
    def needs_every_word(self) -> bool:
        """Whether the words inform a second latent, of which the topics' scores say nothing."""
        informed = self.dependence.informed_by if self.dependence else {}
        return sum("words" in below for below in informed.values()) > 1

    def labels_of(self, name: str) -> list[str]:
        """The sites of the labels that inform a latent, if nothing else does."""
        below = self.dependence.informed_by[name] if self.dependence else set()
        labels = [outcome.key for outcome in self.schema.outcomes.values() if outcome.key in below]
        return labels if len(labels) == len(below) else []

    def document_posterior(
        self, key: str, name: str, prior: Any, encoding: Encoding, batch: Batch, sites: Any
    ) -> Any:
        assert self.dependence is not None
        labels, read = self.labels_of(name), self.dependence.read
        # A label that is weighed up would be copied into theta, and not learned from the words.
        hidden = set() if labels else self.dependence.weighted
        outcomes = [o for o in self.schema.outcomes.values() if o.key not in hidden]
        seen = [_label_features(outcome, batch) for outcome in outcomes]
        for other, site in sites.items():
            if is_discrete(site):
                seen.append(indicators(site))
            elif (other == "theta" or is_latent(site)) and is_per_document(site):
                seen.append(site["value"].reshape(len(batch), -1).asinh())
        small = [a.flatten() for a in _deviations(sites, read).values() if a.numel() <= MAX_SEEN]
        moved = torch.cat([encoding.hidden.new_zeros(0), *small])
        heads: Any = self.heads
        if key not in heads:
            self.reads_labels |= bool(outcomes or self.schema.views) and not labels
            columns = [c for k, c in self.schema.columns.items() if k in read]
            covariates = [column for column in columns if isinstance(column, Covariates)]
            is_first = not labels and not any(head.is_theta for head in heads.values())
            is_theta = is_first and head_size(prior) == self.schema.n_topics
            width = sum(part.shape[1] for part in seen)
            sizes = encoding.hidden.shape[1], width, head_size(prior), len(moved)
            heads[key] = Head(*sizes, covariates, is_theta, self.is_steady)
        known = (
            torch.stack([batch.columns[label][1] for label in labels]).any(0) if labels else None
        )
        amount = encoding.lengths if known is None else known.to(encoding.lengths.dtype)
        posterior = heads[key].posterior(prior, encoding, batch, seen, moved, amount)
        posterior.noise_of = batch.rows if batch.choices else None
        return posterior


def _deviations(sites: Any, among: Any = None) -> dict[str, Tensor]:
    return {
        name: site["fn"].away.view(site["fn"].table)
        for name, site in sites.items()
        if getattr(site.get("fn"), "table", None) and (among is None or name in among)
    }


def _label_features(outcome: Outcome, batch: Batch) -> Tensor:
    """Centred where possible, so that an unknown label looks like a usual one."""
    values, known = batch[outcome]
    if outcome.kind in ("level", "ordered"):
        size = len(outcome.levels)
        values = one_hot(values.long(), size).to(values) - 1 / size
    elif outcome.kind == "count":
        logs = ((values + 0.5) / (outcome.mean + 0.5)).log()
        values = torch.stack([logs, ((values - outcome.mean) / outcome.sd).asinh()], -1)
    elif outcome.kind == "positive":
        values = (values / outcome.mean).log().asinh()[:, None]
    elif outcome.kind != "set":
        values = (values.logit() if outcome.kind == "share" else values).asinh()[:, None]
    beside = [batch[outcome.column(n)].nan_to_num() / m for n, m in outcome.given.items() if m]
    beside += [batch[outcome.column(outcome.censored)]] if outcome.censored else []
    values = torch.column_stack([values, *((2 * each.to(values)).asinh() - 1 for each in beside)])
    return torch.cat([values * known[:, None], ~known[:, None]], -1)
