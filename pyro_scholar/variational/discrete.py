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
from pyro.distributions import TorchDistribution
from pyro.distributions.util import scale_and_mask
from pyro.poutine.trace_messenger import TraceMessenger
from torch import Tensor
from torch.nn.functional import one_hot

from pyro_scholar.core.noise import fixed_draw
from pyro_scholar.core.sites import Sites, is_deterministic, is_discrete, is_per_document, prior_of
from pyro_scholar.core.traps import PointMass, active_handlers, as_point_mass
from pyro_scholar.data.batch import Batch
from pyro_scholar.data.copies import Copies, values_of
from pyro_scholar.parts.schema import Schema

DRAWS = 8  # of the other latents, behind q(z) in scoring
MIN_LOG_SHARE = -80.0  # a smaller share would round to zero, and Pyro refuses a scale of zero


class Sums:
    """Sums out a document's discrete latents, for a messenger guide.

    With no `names`, it finds the latents itself.

    Attributes:
        trained: The copies of the present run, if it is a step of training.
        log_q: For each of those, once the run is over.
        scored: The last batch that was scored, its copies, and q(z) for each.
    """

    def __init__(self, schema: Schema, names: list[str] | None = None) -> None:
        self.names = names or []
        self.has_looked = names is not None
        self.trained: Copies | None = None
        self.log_q: Tensor | None = None
        self.scored: tuple[Batch, Copies, Tensor] | None = None

    def prepare(self, guide: Any, batch: Batch) -> Batch:
        """The batch to run the model on: for a loss its copies, and otherwise itself."""
        if not self.has_looked:
            with poutine.block(), torch.no_grad(), torch.random.fork_rng([]):
                nodes = poutine.trace(guide.model).get_trace(batch.take(torch.tensor([0, 0]))).nodes
            self.names = [name for name, site in nodes.items() if is_discrete(site)]
            self.has_looked = True
        trained = None
        if self.names and not batch.choices:
            # A loss reads the guide's own trace. Any other, such as Predictive's, wants draws.
            is_traced = any(not each.param_only for each in active_handlers(TraceMessenger))
            if guide.training and not is_traced:
                trained = Copies.of(guide.model, batch, self.names)
                batch = trained.batch
                self.scored = None
            elif self.scored is None or self.scored[0] is not batch:
                copies = Copies.of(guide.model, batch, self.names)
                self.scored = batch, copies, self._shares(guide, copies)
        self.trained = trained
        self.log_q = None
        self.choices = batch.choices
        return batch

    def posterior(self, name: str, drawn: Sites) -> Any:
        """Given the discrete latents that were `drawn` before it."""
        if self.choices:
            return PointMass(self.choices[name], event_dim=self.choices[name].dim() - 1)
        assert self.scored is not None
        _, copies, shares = self.scored
        values = copies.supports[name]
        joint = one_hot(copies.places[name], len(values)).T * shares  # values x copies
        given = joint
        for other in self.names[: self.names.index(name)]:
            is_drawn = _matches(drawn[other]["value"], copies.supports[other])
            given = given * is_drawn[..., None, copies.owner, copies.places[other]]
        marginal = copies.sum(joint).where(copies.is_free[name], math.nan)
        return OneOf(values, copies.sum(given).mT, marginal.T)

    def weigh(self, model: Any, guide: Any) -> tuple[Any, Any]:
        """Scale each copy's sites by q(z), so that their sum is the document's ELBO."""
        if self.trained is None:
            return model, guide
        if self.log_q is None:
            log_q = self.trained.log_shares(self._evidence(model, guide))
            self.log_q = log_q.clamp(min=MIN_LOG_SHARE)
        # The plate took the copies for so many documents.
        factor = self.log_q.exp() * len(self.trained.owner) / self.trained.size
        for trace in (model, guide):
            for name, site in trace.nodes.items():
                if site["type"] == "sample" and is_per_document(site):
                    trace.nodes[name] = site | {"scale": site["scale"] * factor}
        # The first latent carries the entropy of them all, so its mask moves into its prior.
        name = self.names[0]
        first = model.nodes[name]
        if first["mask"] is not None:
            first |= {"fn": first["fn"].mask(first["mask"]), "mask": None}
        posterior = as_point_mass(first["value"], self.log_q, first["fn"].event_dim)
        guide.nodes[name] |= {"fn": posterior, "mask": None}
        return model, guide

    @torch.no_grad()
    def _evidence(self, model: Any, guide: Any) -> Tensor:
        """L for each copy, with each site weighed against z as the objective weighs it."""
        total: Any = 0.0
        for sign, trace in ((1, model), (-1, guide)):
            for site in trace.nodes.values():
                if site["type"] != "sample" or is_deterministic(site) or not is_per_document(site):
                    continue
                density = site["fn"].log_prob(site["value"])
                total = total + sign * scale_and_mask(density, site["scale"], site["mask"])
        return total / model.nodes[self.names[0]]["scale"]

    def _shares(self, guide: Any, copies: Copies) -> Tensor:
        """q(z) of each copy, with the global latents at their centres."""
        if len(copies.owner) == copies.size:
            return torch.ones_like(copies.batch.lengths)
        each = []
        for draw in range(DRAWS):
            with poutine.block(), torch.no_grad(), fixed_draw(draw, copies.owner.device):
                guide(copies.batch)
                each.append(self._evidence(*guide.get_traces()))
        return copies.log_shares(torch.stack(each).logsumexp(0)).exp()

    def __getstate__(self) -> dict[str, Any]:
        """Without the documents of the last run."""
        return vars(self) | {"trained": None, "log_q": None, "scored": None, "choices": {}}


class OneOf(TorchDistribution):
    """One of `values` for each document. `marginal` does not depend on earlier latents' draws."""

    arg_constraints: ClassVar[dict[str, Any]] = {}

    def __init__(self, values: Tensor, weights: Tensor, marginal: Tensor) -> None:
        self.values = values
        self.marginal = marginal
        self.probs = weights / weights.sum(-1, keepdim=True)
        super().__init__(weights.shape[:-1], values.shape[1:], validate_args=False)

    def from_noise(self, noise: Tensor | None) -> Tensor:
        """The likeliest value, or the one at the quantile of standard normal noise."""
        if noise is None:
            return self.values[self.probs.argmax(-1)]
        cumulative = self.probs.cumsum(-1)
        quantile = torch.special.ndtr(noise.flatten()[0]) * cumulative[..., -1:]
        return self.values[(cumulative < quantile).sum(-1)]

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.values[torch.distributions.Categorical(self.probs).sample(tuple(sample_shape))]

    def log_prob(self, value: Tensor) -> Tensor:
        return (self.probs * _matches(value, self.values)).sum(-1).log()


def indicators(site: Any) -> Tensor:
    """Documents x values, for a network to read. A masked latent gives zeros."""
    chosen = _matches(site["value"], values_of(prior_of(site))).to(torch.get_default_dtype())
    mask = site.get("own_mask", site["mask"])
    return chosen if mask is None else chosen * torch.as_tensor(mask)[..., None]


def _matches(drawn: Tensor, values: Tensor) -> Tensor:
    """Whether each document's draw is each of the values, which make a new last dimension."""
    event_dim = values.dim() - 1
    is_same = drawn.unsqueeze(-1 - event_dim) == values
    return is_same.flatten(-event_dim).all(-1) if event_dim else is_same
