"""Sum out a document's discrete latents, z.

The guide runs on a copy of the document for every value of z, so its other latents have a
posterior for each. With L(z) = log p(words, z, latents) - log q(latents | z), the best posterior
is q(z) = softmax(L), and the ELBO is log sum exp(L). Nothing about z is sampled or learned.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from pyro import poutine
from pyro.distributions import Delta, TorchDistribution
from pyro.distributions.util import scale_and_mask
from scipy import sparse
from torch import Tensor
from torch.nn.functional import one_hot

from pyro_scholar.core.noise import FixedNoise
from pyro_scholar.core.sites import is_deterministic, is_discrete, is_per_document
from pyro_scholar.data.batch import Batch
from pyro_scholar.data.copies import Copies
from pyro_scholar.parts.schema import Schema

DRAWS = 8  # of the other latents, behind q(z) in scoring


class Sums:
    """The part of a messenger guide that does so. `names` are the model's discrete latents."""

    def __init__(self, schema: Schema) -> None:
        self.schema, self.has_looked = schema, False
        self.names: list[str] = []
        self.scored: tuple[Batch, Copies, Tensor] | None = None
        self.trained: Copies | None = None

    def prepare(self, guide: Any, batch: Batch) -> Batch:
        """The batch to run the model on: in training its copies, and in scoring itself."""
        if not self.has_looked:
            blank = self.schema.blank(sparse.csr_matrix((2, self.schema.n_words))).batch()
            with poutine.block(), torch.no_grad(), torch.random.fork_rng([]):
                nodes = poutine.trace(guide.model).get_trace(blank).nodes
            self.names, self.has_looked = [n for n, s in nodes.items() if is_discrete(s)], True
        self.trained = None
        if self.names and not batch.choices:
            if guide.training:
                self.scored, self.trained = None, Copies.of(guide.model, batch, self.names)
                batch = self.trained.batch
            elif self.scored is None or self.scored[0] is not batch:
                copies = Copies.of(guide.model, batch, self.names)
                self.scored = batch, copies, self._shares(guide, copies)
        self.choices, self.logs = batch.choices, dict[str, Tensor]()
        return batch

    def posterior(self, name: str, drawn: Any) -> Any:
        """Given the discrete latents that were `drawn` before it."""
        if self.choices:
            return Delta(self.choices[name], event_dim=self.choices[name].dim() - 1)
        assert self.scored is not None
        _, copies, shares = self.scored
        joint = given = one_hot(copies.places[name], len(copies.supports[name])) * shares[:, None]
        for other in self.names[: self.names.index(name)]:
            agrees = copies.batch.choices[other] == drawn[other]["value"][copies.owner]
            given = given * agrees.reshape(len(shares), -1).all(-1, keepdim=True)
        marginal = copies.sum(joint).where(copies.is_free[name][:, None], math.nan)
        return Choice(copies.supports[name], copies.sum(given), marginal)

    def weigh(self, model: Any, guide: Any) -> tuple[Any, Any]:
        """Scale each copy's sites by q(z), so that their sum is the document's ELBO."""
        if (copies := self.trained) is None:
            return model, guide
        if not self.logs:
            logs = self._evidence(model, guide)
            self.logs["q"] = (logs - copies.log_sum(logs)[copies.owner]).clamp(min=-80)
        log_q, first = self.logs["q"], self.names[0]
        factor = log_q.exp() * len(log_q) / copies.size
        for trace in (model, guide):
            for name, site in trace.nodes.items():
                if site["type"] == "sample" and is_per_document(site):
                    trace.nodes[name] = site | {"scale": site["scale"] * factor}
        fn = guide.nodes[first]["fn"]
        guide.nodes[first] |= {"fn": Delta(fn.v, log_q, fn.event_dim), "mask": None}
        return model, guide

    @torch.no_grad()
    def _evidence(self, model: Any, guide: Any) -> Tensor:
        """L for each copy, with each site weighed against z as the objective weighs it."""
        total: Any = 0.0
        for sign, trace in ((1, model), (-1, guide)):
            for site in trace.nodes.values():
                if (
                    site["type"] == "sample"
                    and is_per_document(site)
                    and not is_deterministic(site)
                ):
                    density = site["fn"].log_prob(site["value"])
                    total = total + sign * scale_and_mask(density, site["scale"], site["mask"])
        return total / model.nodes[self.names[0]]["scale"]

    def _shares(self, guide: Any, copies: Copies) -> Tensor:
        """q(z) of each copy, with the global latents at their centres."""
        if len(copies.owner) == copies.size:
            return torch.ones_like(copies.batch.lengths)
        each = []
        for draw in range(DRAWS):
            with poutine.block(), torch.no_grad(), FixedNoise(draw, copies.owner.device):
                guide(copies.batch)
                each.append(self._evidence(*guide.get_traces()))
        logs = torch.stack(each).logsumexp(0)
        return (logs - copies.log_sum(logs)[copies.owner]).exp()

    def __getstate__(self) -> dict[str, Any]:
        kept = {name: vars(self)[name] for name in ("schema", "has_looked", "names")}
        return kept | {"scored": None, "trained": None}


class Choice(TorchDistribution):
    """One of `values` for each document. `marginal` does not depend on earlier latents' draws."""

    arg_constraints: ClassVar[dict[str, Any]] = {}

    def __init__(self, values: Tensor, weights: Tensor, marginal: Tensor) -> None:
        self.values, self.marginal = values, marginal
        self.probs = weights / weights.sum(-1, keepdim=True)
        super().__init__(weights.shape[:1], values.shape[1:], validate_args=False)

    def choose(self, noise: Tensor | None) -> Tensor:
        """The likeliest value, or the one at the quantile of standard normal noise."""
        if noise is None:
            return self.values[self.probs.argmax(-1)]
        below = self.probs.cumsum(-1)
        return self.values[(below < torch.special.ndtr(noise.flatten()[0]) * below[:, -1:]).sum(-1)]

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.values[torch.distributions.Categorical(self.probs).sample(tuple(sample_shape))]

    def log_prob(self, value: Tensor) -> Tensor:
        return (self.probs * _matches(value, self.values)).sum(-1).log()


def indicators(site: Any) -> Tensor:
    """Documents x values, for a network to read. A masked latent gives zeros."""
    support = site["infer"]["prior"].enumerate_support(expand=False)[:, 0]
    chosen = _matches(site["value"], support).to(torch.get_default_dtype())
    return chosen if site["mask"] is None else chosen * torch.as_tensor(site["mask"])[..., None]


def _matches(value: Tensor, support: Tensor) -> Tensor:
    return (value[:, None] == support).reshape(len(value), len(support), -1).all(-1)
