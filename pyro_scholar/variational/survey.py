"""One run of a model with each latent at its start, and what depends on what in that run."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import pyro
import torch
from pyro import poutine
from pyro.distributions import constraints
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import site_is_subsample
from torch import Tensor, nn
from torch.distributions import biject_to

from pyro_scholar.core.sites import (
    Sites,
    is_deterministic,
    is_discrete,
    is_latent,
    is_per_document,
    support_of,
)
from pyro_scholar.data.batch import Batch, map_arrays
from pyro_scholar.data.copies import values_of
from pyro_scholar.parts.schema import Schema
from pyro_scholar.variational.posteriors import unconstrained_start

SHARPNESS = 1.5  # a mixture's topics start at this multiple of their documents' log ratios
RARE = 0.1  # of a word's usual rate. The encoder reads any lower rate in a topic as about this.


class TopicForm(nn.Module):
    """Topics may be probabilities or rates, where the start and the encoder have deviations.

    This converts both ways, unless the model gives its topics a start of its own.
    """

    def __init__(self, model: Any, schema: Schema) -> None:
        super().__init__()
        self.frequencies: Tensor = nn.Buffer(schema.frequencies, persistent=False)
        self.factor = SHARPNESS / schema.recipe.start_scale
        self.has_own_start = hasattr(type(model), "start_from")
        self.is_positive = False

    def start(self, deviations: Tensor | None, prior: Any) -> Tensor | None:
        positive = constraints.simplex, constraints.positive, constraints.nonnegative
        if self.has_own_start or deviations is None or support_of(prior) not in positive:
            return deviations
        self.is_positive = True
        # In doubles, or the last words' share of the stick would be lost in rounding.
        return (self.frequencies.log() + self.factor * deviations).double().softmax(-1)

    def as_deviations(self, topics: Tensor) -> Tensor:
        """Topics x words. Of many draws at once, the encoder reads their mean."""
        if topics.dim() > 2:
            topics = topics.flatten(0, -3).mean(0)
        if not self.is_positive:
            return topics
        shares = topics / topics.sum(-1, keepdim=True)
        return torch.log(shares / self.frequencies + RARE) / self.factor


class AtStart(Messenger):
    """Runs a model with each latent at its start.

    Each value is cut off from its parents, so that gradients show only direct dependence.
    """

    def __init__(self, model: Any, starts: dict[str, Tensor], form: TopicForm) -> None:
        super().__init__()
        self.model = model
        self.starts = starts
        self.form = form
        self.shared: dict[str, Any] = {}  # what global sites were given, for the next batch

    def run(self, batch: Batch) -> Sites:
        """The sample sites. A latent's `start` is the one that it was given, or None."""
        was_training = self.model.training
        try:
            with pyro.get_param_store().scope(), poutine.block(), torch.random.fork_rng([]):
                nodes = poutine.trace(self(self.model.eval())).get_trace(batch).nodes
        finally:
            self.model.train(was_training)
        sites = {name: site for name, site in nodes.items() if site["type"] == "sample"}
        return {name: site for name, site in sites.items() if not site_is_subsample(site)}

    def _pyro_sample(self, msg: Any) -> None:
        if not is_latent(msg):
            return
        if is_discrete(msg):
            msg["value"] = values_of(msg["fn"])[0].expand(msg["fn"].shape())
        elif is_per_document(msg):
            msg.update(self._started(msg))
        else:
            if msg["name"] not in self.shared:
                self.shared[msg["name"]] = self._started(msg)
            msg.update(self.shared[msg["name"]])

    def _started(self, site: Any) -> dict[str, Any]:
        prior = site["fn"]
        start = site["infer"].get("start")
        if start is None:
            start = self.starts.get(site["name"])
            if site["name"] == "topics":
                start = self.form.start(start, prior)
        value = biject_to(prior.support)(unconstrained_start(prior, start))
        return {"start": start, "value": value.detach().requires_grad_(torch.is_grad_enabled())}


@dataclass
class Dependence:
    """Of the documents' own sites.

    Attributes:
        informed_by: For each continuous latent of a document, the observed sites below it.
        read: The latents and the columns that an observed site reads directly.
        weighted: The observed sites that weigh more than the story says.
        labels: The sites of the model's labels.
    """

    informed_by: dict[str, set[str]]
    read: set[str]
    weighted: set[str]
    labels: list[str]

    def labels_of(self, name: str) -> list[str]:
        """The sites of the labels that inform a latent, if nothing else does."""
        below = self.informed_by[name]
        labels = [label for label in self.labels if label in below]
        return labels if len(labels) == len(below) else []

    @property
    def needs_every_word(self) -> bool:
        """Whether the words inform a second latent, of which the topics' scores say nothing."""
        return sum("words" in below for below in self.informed_by.values()) > 1


def survey(at_start: AtStart, schema: Schema) -> tuple[Sites, Dependence]:
    """A run on blank documents, and the dependence that autograd finds in it."""
    batch = schema.blank_batch()
    sources: list[tuple[str, Tensor]] = []

    def follow(key: str, column: Any) -> Any:
        def leaf(tensor: Tensor) -> Tensor:
            if tensor.is_floating_point():
                tensor = tensor.clone().requires_grad_()
                sources.append((key, tensor))
            return tensor

        return map_arrays(leaf, column)

    with torch.inference_mode(False), torch.enable_grad():
        columns = {key: follow(key, column) for key, column in batch.columns.items()}
        # Whole numbers have no gradient, so a column of them may be read by anything.
        read = batch.columns.keys() - {key for key, _ in sources}
        sites = at_start.run(replace(batch, columns=columns))
        smooth = [name for name, s in sites.items() if is_latent(s) and not is_discrete(s)]
        sources += [(name, sites[name]["value"]) for name in smooth]
        local = {n: s for n, s in sites.items() if is_per_document(s) and not is_deterministic(s)}
        parents = {name: _parents(site, sources) - {name} for name, site in local.items()}

    observed = {name for name, site in local.items() if site["is_observed"]}
    below: dict[str, set[str]] = {}
    for name, site in local.items():
        # Autograd cannot see what a discrete latent bears on, so that is taken to be the words.
        below[name] = {"words"} if is_discrete(site) else {name} & observed
    for name in reversed(local):
        for parent in (parents[name] & local.keys()) - observed:
            below[parent] |= below[name]
    dependence = Dependence(
        informed_by={name: below[name] for name in local if name in smooth},
        read=read.union(*(parents[name] for name in observed)),
        weighted={n for n in observed if "weight" in local[n] and local[n]["weight"].value > 1},
        labels=[outcome.key for outcome in schema.outcomes.values()],
    )
    return sites, dependence


def _parents(site: Any, sources: list[tuple[str, Tensor]]) -> set[str]:
    density = site["fn"].log_prob(site["value"].detach()).sum()
    if not density.requires_grad or not sources:
        return set()
    leaves = [tensor for _, tensor in sources]
    slopes = torch.autograd.grad(density, leaves, retain_graph=True, allow_unused=True)
    return {name for (name, _), slope in zip(sources, slopes, strict=True) if slope is not None}
