"""What training minimises. Every departure from the model's own ELBO is made here.

    loss = sum over sites s of  w_s E_q[log q(s) - log p(s)],    where q(s) = 1 if s is observed

    w_s = kl_weight        for a document's latent, and for a site inside `PriorWeight`
          a label's weight for a site of `Labels`
          1                for any other

A site in the plate is scaled from the batch to the corpus, as always in Pyro. With every w_s at 1
the loss is minus the ELBO. These settings act beside it:

    word_dropout    in training, the encoder is not shown this share of each document's words
    dropout         the paper's, in its encoder and on r
    batch_norm      in training, a document's posterior depends on the others in its batch
    weight_decay    each step shrinks the matrices of networks by its rate x `decay_rate`
    anneal_logits   early in training, p(words) is blended with a batch-normed copy of itself
    elbo            `RenyiELBO` is another bound

The estimator's loop applies `kl_weight` and `weight_decay`. The rest are in the pair itself.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import pandas as pd
import torch
from pyro.nn import PyroModule
from pyro.poutine.messenger import Messenger
from torch import Tensor, nn

from pyro_scholar.core.recipe import Recipe
from pyro_scholar.core.sites import Sites, is_deterministic, is_latent, is_per_document

FEW_DOCUMENTS = 500  # added to a corpus's size, so that a tiny one does not decay without limit


class Weight(NamedTuple):
    value: float
    setting: str


class Weigh(Messenger):
    """The one handler that scales sites. Of several, the innermost that has a weight acts."""

    def __init__(self, weight_of: Callable[[Any], Weight | None]) -> None:
        super().__init__()
        self.weight_of = weight_of

    def _pyro_sample(self, msg: Any) -> None:
        if "weight" not in msg and (weight := self.weight_of(msg)):
            msg["weight"], msg["scale"] = weight, msg["scale"] * weight.value


def weigh_latents(recipe: Recipe, model: Sites) -> Weigh:
    """The handler to put around a model and its guide, so that a latent has one weight in both.

    `model` is a run of the model in training. A guide may run first, and so needs to be told.
    """
    kl = Weight(recipe.kl_weight, "kl_weight")
    named = {name: kl for name, site in model.items() if "sets_prior" in site}
    named |= {name: site["weight"] for name, site in model.items() if "weight" in site}

    def weight_of(site: Any) -> Weight | None:
        if "sets_prior" in site:
            return kl
        if not is_latent(site):
            return None
        return named.get(site["name"], kl if is_per_document(site) else None)

    return Weigh(weight_of)


class PriorWeight:
    """Sample the latents that set the documents' prior inside `with prior_weight(batch):`.

    The recipe weighs each document's KL term by `kl_weight`, and that term is all the evidence
    these latents have. With their own KL term at full weight, ten documents would count as one at
    a weight of 0.1, and small groups would be pooled away. So this marks them, and whatever loop
    weighs the documents' terms gives them the same weight.
    """

    def __init__(self, schema: Any) -> None:
        """Like any part, it is made from the schema."""

    def __call__(self, batch: Any) -> Messenger:
        return _SetsPrior()


class _SetsPrior(Messenger):
    def _pyro_sample(self, msg: Any) -> None:
        msg["sets_prior"] = True


class WordDropout(nn.Dropout):
    """Whether each value is shown. In training a share `p` is not, and the rest is not rescaled."""

    def forward(self, values: Tensor) -> Tensor:
        if not self.training:
            return torch.ones_like(values, dtype=torch.bool)
        return torch.rand_like(values) >= self.p


def label_weight(recipe: Recipe, given: float | None, mean_length: float, known: float) -> Weight:
    """By default a label that only a share `known` of the documents have weighs more on each."""
    if given:
        return Weight(given, "label_weight")
    share = recipe.label_share
    return Weight(share * mean_length / known**0.5 if share else 1.0, "label_share")


def decay_rate(recipe: Recipe, n_documents: int) -> float:
    return recipe.weight_decay / (n_documents + FEW_DOCUMENTS)


def plain_share(recipe: Recipe, progress: float) -> float:
    """How much of p(words) is the story's own. The rest has batch norm on its logits."""
    return progress / recipe.anneal_logits if progress < recipe.anneal_logits else 1.0


def parameter_kinds(modules: nn.Module) -> dict[nn.Parameter, str]:
    """Each trained parameter's kind: "story", or a network's "matrix", which decays, or its "bias".

    A PyroModule's own parameters are quantities in the story. A plain torch module is a network.
    A frozen parameter is not trained, so it has no kind.
    """
    kinds = {}
    for module in modules.modules():
        for weight in module.parameters(recurse=False):
            if not weight.requires_grad:
                continue
            if isinstance(module, PyroModule):
                kinds[weight] = "story"
            else:
                kinds[weight] = "matrix" if weight.dim() > 1 else "bias"
    return kinds


def list_terms(model: Sites, modules: nn.Module, recipe: Recipe, n_documents: int) -> pd.DataFrame:
    """The formula's terms, from a run under `weigh_latents` on a batch that is its own corpus."""
    rows = [_term(site) for site in model.values() if not is_deterministic(site)]
    for name, module in modules.named_modules():
        if isinstance(module, nn.Dropout) and module.p:
            settings = [s for s in ("word_dropout", "dropout") if getattr(recipe, s) == module.p]
            rows.append((name, "dropout", module.p, ", ".join(settings) or "nn.Dropout"))
        elif getattr(module, "is_annealed", False):
            rows.append(("words", "annealing", recipe.anneal_logits, "anneal_logits"))
        elif name.startswith("guide.") and getattr(module, "reads_whole_batch", False):
            rows.append((name, "batch norm", 1.0, "batch_norm"))
    if recipe.weight_decay:
        kinds = parameter_kinds(modules)
        for name, weight in modules.named_parameters():
            if kinds.get(weight) == "matrix":
                rows.append((name, "decay", decay_rate(recipe, n_documents), "weight_decay"))
    if recipe.elbo == "RenyiELBO":
        rows.append((recipe.elbo, "bound", recipe.particles, "elbo, particles"))
    return pd.DataFrame(rows, columns=["term", "kind", "weight", "setting"])


def _term(site: Any) -> tuple[str, str, float, str]:
    weight = float(torch.as_tensor(site["scale"], dtype=torch.float64).mean())
    given, setting = site.get("weight", (1.0, ""))
    settings = []
    if given != 1:
        settings.append(setting)
    if weight != given:
        settings.append("poutine.scale")
    if is_latent(site):
        kind = "latent"
    else:
        kind = "factor" if site["infer"].get("is_auxiliary") else "observed"
    return site["name"], kind, weight, ", ".join(settings)
