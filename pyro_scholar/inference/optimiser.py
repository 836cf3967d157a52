"""The recipe's optimiser and its loss, as SVI takes them."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any

import pyro.infer
import torch
from pyro.optim import PyroOptim
from torch import Tensor, nn

from pyro_scholar.core.objective import decay_rate
from pyro_scholar.core.recipe import Recipe
from pyro_scholar.core.rows import taking_rows
from pyro_scholar.core.sites import is_deterministic, is_per_document
from pyro_scholar.data.batch import Batch
from pyro_scholar.inference.adam import AdamW


class Optimiser(PyroOptim):
    """One optimiser for all parameters, where Pyro's own makes one for each.

    Quantities in the story have far to move. The weights of networks take the smaller rate.
    `exchange` is called before each update, if other processes have the rest of each batch.
    """

    exchange: Callable[[], None] | None = None

    def __init__(self, kinds: Mapping[nn.Parameter, str], recipe: Recipe, n_documents: int) -> None:
        super().__init__(kind := getattr(torch.optim, recipe.optimizer), {})
        self.parameters = list(kinds)
        self.rates = recipe.learning_rate, *[recipe.network_learning_rate] * 2
        self.decay = decay_rate(recipe, n_documents)
        groups: list[dict[str, Any]] = [
            {"params": [p for p in kinds if kinds[p] == each], "weight_decay": 0.0}
            for each in ("story", "matrix", "bias")
        ]
        if kind is torch.optim.AdamW:  # the others would add the decay to the gradient
            groups[1]["weight_decay"], self.decay = self.decay, 0.0
        has_betas = "betas" in inspect.signature(kind).parameters
        kind = AdamW if kind is torch.optim.AdamW else kind
        self.inner = kind(groups, **({"betas": recipe.betas} if has_betas else {}))

    def taking_rows(self) -> AbstractContextManager[None]:
        """Rows are not sent between processes, and on a GPU a loop over them would only wait."""
        can = isinstance(self.inner, AdamW) and not self.exchange
        return taking_rows(weights for weights in self.parameters if can and weights.is_cpu)

    def set_rates(self, factor: float) -> None:
        for group, rate in zip(self.inner.param_groups, self.rates, strict=True):
            group["lr"] = rate * factor

    def __call__(self, params: Any, *args: Any, **kwargs: Any) -> None:
        if self.exchange:
            self.exchange()
        matrices = self.inner.param_groups[1]
        for matrix in matrices["params"] if self.decay else ():
            matrix.data *= 1 - matrices["lr"] * self.decay
        self.inner.step()
        self.inner.zero_grad()


def make_elbo(recipe: Recipe, n_tokens: float) -> Any:
    """Pyro's own class, unchanged, that also keeps the sites of its last particle."""
    kind = type(recipe.elbo, (_Itemized, getattr(pyro.infer, recipe.elbo)), {"n_tokens": n_tokens})
    return kind(num_particles=1 if recipe.vectorize_particles else recipe.particles)


class _Itemized:
    n_tokens: float

    def _get_trace(self, *args: Any, **kwargs: Any) -> Any:
        model, guide = super()._get_trace(*args, **kwargs)  # type: ignore[misc]
        self.sites, self.guide_sites = model.nodes, guide.nodes
        return model, guide

    def per_token(self, batch: Batch) -> dict[str, float]:
        """Minus the ELBO, and each site's part of it."""
        # Over the batch's own tokens, so that the history does not jump with document lengths.
        tokens = float(batch.lengths.sum()) * batch.corpus_size / len(batch)
        parts: dict[str, Tensor] = {}
        for name, site in self.sites.items():
            if site["type"] == "sample" and not is_deterministic(site):
                entropy = self.guide_sites.get(name, {}).get("log_prob_sum", 0.0)
                parts[name] = (entropy - site["log_prob_sum"]).detach()
        terms = {
            name: value / (tokens if is_per_document(self.sites[name]) else self.n_tokens)
            for name, value in zip(parts, torch.stack(list(parts.values())).tolist(), strict=True)
        }
        return {"loss": sum(terms.values())} | terms
