"""The recipe's optimiser and its loss, as SVI takes them."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import pyro.infer
import torch
from pyro.distributions import Delta
from pyro.optim import PyroOptim
from torch import Tensor, nn
from torch.optim.adam import adam

from pyro_scholar.core.objective import decay_rate
from pyro_scholar.core.recipe import Recipe
from pyro_scholar.core.sites import is_deterministic, is_per_document, unwrap
from pyro_scholar.core.traps import as_point_mass
from pyro_scholar.data.batch import Batch


class Optimiser(PyroOptim):
    """One optimiser for all parameters, where Pyro's own makes one for each.

    Quantities in the story have far to move. The weights of networks take the smaller rate, and
    their matrices decay apart from the gradient, as in AdamW, whichever optimiser makes the step.
    `exchange`, if it is set, is called before each update, and may change the gradients.
    """

    exchange: Callable[[], None] | None = None

    def __init__(self, kinds: Mapping[nn.Parameter, str], recipe: Recipe, n_documents: int) -> None:
        torch_class = getattr(torch.optim, recipe.optimizer)
        super().__init__(torch_class, {})
        self.rates = recipe.learning_rate, recipe.network_learning_rate
        self.decay = decay_rate(recipe, n_documents)
        self.matrices = [weight for weight, kind in kinds.items() if kind == "matrix"]
        story = [weight for weight, kind in kinds.items() if kind == "story"]
        networks = [weight for weight, kind in kinds.items() if kind != "story"]
        groups = [{"params": story}, {"params": networks}]
        self.inner: Any
        if recipe.optimizer in ("Adam", "AdamW"):
            self.inner = FusedAdam(groups, recipe.betas)
        elif "betas" in inspect.signature(torch_class).parameters:
            self.inner = torch_class(groups, betas=recipe.betas)
        else:
            self.inner = torch_class(groups)

    def set_rates(self, factor: float) -> None:
        for group, rate in zip(self.inner.param_groups, self.rates, strict=True):
            group["lr"] = rate * factor

    @torch.no_grad()
    def __call__(self, params: Any, *args: Any, **kwargs: Any) -> None:
        if self.exchange:
            self.exchange()
        if self.decay:
            _, networks = self.inner.param_groups
            for matrix in self.matrices:
                if matrix.grad is not None:  # one that the step did not train stays as it is
                    matrix.mul_(1 - networks["lr"] * self.decay)
        self.inner.step()
        self.inner.zero_grad()


class FusedAdam:
    """As much of `torch.optim.Adam` as training and checkpoints use, by torch's own update.

    torch's class gives the same numbers, but imports torch's compiler, which takes longer than a
    small fit.
    """

    def __init__(self, groups: list[dict[str, Any]], betas: tuple[float, float]) -> None:
        self.param_groups = groups
        self.betas = betas
        self.state: dict[Tensor, dict[str, Tensor]] = {}
        for group in groups:
            for weight in group["params"]:
                self.state[weight] = {
                    "first": torch.zeros_like(weight),
                    "second": torch.zeros_like(weight),
                    "step": torch.zeros((), dtype=torch.float32, device=weight.device),
                }

    def step(self) -> None:
        for group in self.param_groups:
            weights = [weight for weight in group["params"] if weight.grad is not None]
            adam(
                params=weights,
                grads=[weight.grad for weight in weights],
                exp_avgs=[self.state[weight]["first"] for weight in weights],
                exp_avg_sqs=[self.state[weight]["second"] for weight in weights],
                max_exp_avg_sqs=[],
                state_steps=[self.state[weight]["step"] for weight in weights],
                lr=group["lr"],
                beta1=self.betas[0],
                beta2=self.betas[1],
                eps=1e-8,
                weight_decay=0.0,
                amsgrad=False,
                maximize=False,
                fused=True,
            )

    def zero_grad(self) -> None:
        for weight in self.state:
            weight.grad = None

    def state_dict(self) -> dict[str, Any]:
        return {"state": dict(enumerate(self.state.values()))}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        for place, moments in enumerate(self.state.values()):
            for name, moment in moments.items():
                moment.copy_(saved["state"][place][name])


def make_elbo(recipe: Recipe, n_tokens: float) -> Any:
    """Pyro's own class, unchanged, that also keeps the sites of its last particle."""
    kind = type(recipe.elbo, (_Itemized, getattr(pyro.infer, recipe.elbo)), {"n_tokens": n_tokens})
    return kind(num_particles=1 if recipe.vectorize_particles else recipe.particles)


class _Itemized:
    n_tokens: float

    def _get_trace(self, *args: Any, **kwargs: Any) -> Any:
        model, guide = super()._get_trace(*args, **kwargs)  # type: ignore[misc]
        self.sites = model.nodes
        self.guide_sites = guide.nodes
        for site in guide.nodes.values():  # a guide's own Delta may hold a Jacobian too
            if site["type"] == "sample" and isinstance(unwrap(site["fn"]), Delta):
                density = site["unscaled_log_prob"]
                site["fn"] = as_point_mass(site["value"], density, site["fn"].event_dim)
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
