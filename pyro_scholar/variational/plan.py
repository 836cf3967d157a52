"""Which posterior each latent gets. That is decided once, from one run of the model."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple
from urllib.parse import quote

from pyro.distributions.util import broadcast_shape
from pyro.infer.autoguide.effect import AutoMessenger
from pyro.nn import PyroModule
from torch import Tensor, nn

from pyro_scholar.core.sites import Sites, is_discrete, is_latent, is_per_document, shape_of_draws
from pyro_scholar.core.traps import keep_own_parameters
from pyro_scholar.data.batch import Batch
from pyro_scholar.errors import InputError, listing, warn
from pyro_scholar.parts.priors import RandomWalk, start_values
from pyro_scholar.parts.schema import Schema
from pyro_scholar.variational.correlated import CorrelatedPosterior, Table, is_small
from pyro_scholar.variational.discrete import Sums
from pyro_scholar.variational.encoders import Encoding
from pyro_scholar.variational.posteriors import (
    NormalPosterior,
    PooledPosterior,
    WalkPosterior,
    head_size,
    unconstrained_shape,
)
from pyro_scholar.variational.structured import HEADS, StructuredHead, kind_of_head
from pyro_scholar.variational.survey import AtStart, Dependence, TopicForm, survey

MEANINGS = {
    "point": "one best value",
    "normal": "a Normal for each number",
    "pooled": "a Normal for each number, whose scale follows the learned spread",
    "walk": "a Normal for each mode of the random walk",
    "correlated": "its prior times learned evidence, with correlations",
    "sum": "summed out over its values",
    "diagonal": "a Normal for each number, from the encoder",
    "independent": "its prior times evidence for each number",
    "covariance": "its prior times evidence with a covariance",
    "logits": "its prior times evidence about its softmax, with a covariance and a skew",
}


class Choice(NamedTuple):
    """One latent's posterior.

    Attributes:
        kind: One of `MEANINGS`.
        key: The name of its module.
        shape: That of one value, on the unconstrained scale.
        labels: Under the exact recipe, the labels that inform it, if nothing else does.
    """

    kind: str
    key: str
    shape: tuple[int, ...]
    is_per_document: bool
    labels: list[str]


class Plan(dict[str, Choice]):
    """The choice for each latent, in the model's order. It prints as a table."""

    observed: frozenset[str] = frozenset()
    needs_every_word = False

    def __repr__(self) -> str:
        rows = [("latent", "of", "posterior", "which is")]
        for name, choice in self.items():
            meaning = MEANINGS[choice.kind]
            if choice.labels:
                meaning += f", from {listing(choice.labels)}"
            owner = "each document" if choice.is_per_document else "the corpus"
            rows.append((name, owner, choice.kind, meaning))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


@dataclass
class Latent:
    """A latent's site in that run, with all that it takes to build its posterior."""

    kind: str
    site: Any
    labels: list[str]
    follows_topics: bool
    earlier: Sites
    dependence: Dependence | None

    def __post_init__(self) -> None:
        self.name: str = self.site["name"]
        self.key = key_of(self.name)
        self.prior = self.site["fn"]
        self.start: Tensor | None = self.site.get("start")
        self.zero_below: float = self.site["infer"].get("zero_below") or 0.0
        self.is_per_document = is_per_document(self.site)

    @property
    def choice(self) -> Choice:
        shape = self.prior.event_shape if self.kind == "sum" else unconstrained_shape(self.prior)
        return Choice(self.kind, self.key, tuple(shape), self.is_per_document, self.labels)

    def make_global(self, schema: Schema, made: nn.ModuleDict) -> nn.Module:
        """`made` has the posteriors of the global latents before it."""
        if self.kind == "normal":
            return NormalPosterior(self.prior, self.start)
        if self.kind == "walk":
            return WalkPosterior(self.prior, self.start)
        if self.kind == "pooled":
            spread = made[key_of(self.site["infer"]["spread"])]
            return PooledPosterior(self.prior, self.start, spread)
        tables = tables_of(self.earlier, made)
        return CorrelatedPosterior(self.prior, self.start, tables, schema.recipe.drops_score)

    def make_structured(self, schema: Schema, made: nn.ModuleDict, make_head: Any) -> nn.Module:
        assert self.dependence is not None
        return HEADS[self.kind](
            self.name,
            self.prior,
            self.earlier,
            tables_of(self.earlier, made),
            self.dependence,
            schema,
            self.follows_topics,
            make_head,
        )


def key_of(name: str) -> str:
    return "site " + quote(name).replace(".", "%2E")  # a module's name cannot hold a dot


def tables_of(sites: Sites, posteriors: Any) -> dict[str, Table]:
    """Those of the sites that have a correlated posterior."""
    made = {name: posteriors[key_of(name)] for name in sites if key_of(name) in posteriors}
    return {name: p.table for name, p in made.items() if isinstance(p, CorrelatedPosterior)}


def _choose(
    sites: Sites, dependence: Dependence | None, n_topics: int, diagonal: bool
) -> list[Latent]:
    """There is a `dependence` if the posterior is to be structured."""
    latents: list[Latent] = []
    for place, (name, site) in enumerate(sites.items()):
        if not is_latent(site):
            continue
        earlier = dict(islice(sites.items(), place))
        labels: list[str] = []
        follows_topics = False
        if is_discrete(site):
            kind = "sum"
        elif not is_per_document(site):
            kind = _kind_of_global(site, earlier, is_structured=dependence is not None)
        else:
            labels = dependence.labels_of(name) if dependence else []
            # The first with a number for each topic is taken to be the one behind theta.
            if not labels and not any(latent.follows_topics for latent in latents):
                follows_topics = head_size(site["fn"]) == n_topics
            if labels or (dependence and not diagonal):
                kind = kind_of_head(site["fn"], follows_topics)
            else:
                kind = "diagonal"
        latents.append(Latent(kind, site, labels, follows_topics, earlier, dependence))
    return latents


def _kind_of_global(site: Any, earlier: Sites, is_structured: bool) -> str:
    hints = {name: value for name, value in site["infer"].items() if value is not None}
    if hints.get("point", site["name"] == "topics"):
        return "point"
    if is_structured and is_small(site["fn"], hints):
        return "correlated"
    if isinstance(site["fn"], RandomWalk):
        return "walk"
    if "spread" not in hints:
        return "normal"
    spread = earlier.get(hints["spread"])
    if spread is None or not is_latent(spread) or is_per_document(spread):
        raise InputError(f"The spread of {site['name']!r} must name a global latent above it.")
    return "pooled"


class PlannedGuide(AutoMessenger):
    """The default guide's base. It makes the plan, and calls `get_posterior` at each latent.

    Attributes:
        plan: Which posterior each latent has.
        batch, drawn: The documents of the present run, and its sites so far.
        encoding: The encoder's result in this run, once there is one.
    """

    def __init__(self, model: PyroModule, schema: Schema) -> None:
        super().__init__(model)
        self._pyro_name = "guide"  # keeps its parameters' names apart from the model's
        self.topic_form = TopicForm(model, schema)
        keep_own_parameters(model)

    def make_plan(self, schema: Schema, diagonal: bool) -> list[Latent]:
        """Set `plan`. With `diagonal`, the latents that words inform get no structured head."""
        starts = start_values(self.model, schema)
        at_start = AtStart(self.model, starts, self.topic_form)
        dependence = None
        if schema.recipe.posterior == "structured":
            sites, dependence = survey(at_start, schema)
        else:
            sites = at_start.run(schema.blank_batch())
        unknown = starts.keys() - sites.keys()
        if unknown:
            warn(f"start_from gives a start for {listing(sorted(unknown))}, which is not a site.")

        latents = _choose(sites, dependence, schema.n_topics, diagonal)
        self.plan = Plan({latent.name: latent.choice for latent in latents})
        self.plan.observed = frozenset(name for name, site in sites.items() if site["is_observed"])
        self.plan.needs_every_word = dependence is not None and dependence.needs_every_word
        self.sums = Sums(schema, [latent.name for latent in latents if latent.kind == "sum"])
        return latents

    @property
    def reads_outcomes(self) -> bool:
        """If so, training ends by teaching it to do without them, as it must in scoring."""
        heads = [module for module in self.modules() if isinstance(module, StructuredHead)]
        return any(head.reads_outcomes for head in heads)

    @property
    def drawn(self) -> Sites:
        return self.trace.nodes

    def __call__(self, batch: Batch) -> Any:
        self.batch = self.sums.prepare(self, batch)
        self.encoding: Encoding | None = None
        self._draws = shape_of_draws()
        return super().__call__(self.batch)

    def _pyro_sample(self, msg: Any) -> None:
        if not is_latent(msg):
            return
        if msg["name"] in self.plan.observed:  # left to be drawn, as by `batch.unobserved()`
            msg["infer"]["prior"] = msg["fn"]
            return
        if msg["name"] not in self.plan:
            raise InputError(
                f"The model samples {msg['name']!r} in some runs only, so the guide has no "
                "posterior for it. Sample every latent in every run, and mask any that is idle."
            )
        # Handlers around the guide act after it. A posterior that follows earlier draws needs
        # their plate now, and one that follows a masked latent needs the model's mask alone.
        if self._draws:
            msg["fn"] = msg["fn"].expand(broadcast_shape(self._draws, msg["fn"].batch_shape))
        msg["own_mask"] = msg["mask"]
        super()._pyro_sample(msg)

    def get_traces(self) -> Any:
        return self.sums.weigh(*super().get_traces())

    def __getstate__(self) -> dict[str, Any]:
        """Without what the last run left."""
        state = PyroModule.__getstate__(self)
        return {key: state[key] for key in state.keys() - {"trace", "batch", "encoding"}}
