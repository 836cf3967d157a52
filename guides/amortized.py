"""The default guide. It follows the model site by site, so a new latent needs no edit here.

A latent inside the plate of documents gets a head on one shared encoder. Any other gets a free
Normal, or a point estimate if it is `topics` or its site says `infer={"point": True}`. A site may
also say where it starts, with `infer={"start": tensor}`, and a large one may name the site of its
learned scale, with `infer={"spread": name}`. A random walk's Normal is correlated over its times.
A document's discrete latent is summed out.

    q(r | words) = Normal(prior x evidence)     evidence = network(topic scores, length, y-hat)

If the model observes embeddings, the topic scores are a blend of the words' and the embedding's.

y-hat is what ridge regressions from tf-idf predict of each label. They read every word, so theta
can predict a label that no topic's words do. `Recipe(label_regressions=False)` leaves them out.
"""

from typing import Any
from urllib.parse import quote

from pyro.infer.autoguide.effect import AutoMessenger
from pyro.nn import PyroModule
from torch import Tensor, nn

from pyro_scholar import InputError, parts, variational


class Amortized(AutoMessenger):
    def __init__(self, model: PyroModule, schema: parts.Schema) -> None:
        super().__init__(model)
        self._pyro_name = "guide"  # keeps its parameters' names apart from the model's
        self.n_topics, self.starts = schema.n_topics, parts.start_values(model, schema)
        wanted = schema.outcomes and schema.recipe.label_regressions
        regressions = variational.LabelRegressions(schema) if wanted else None
        self.encoder: Any = variational.make_encoder(schema, regressions)
        self.topic_form = variational.TopicForm(model, schema)
        self.has_aligned_head = False
        self.heads = nn.ModuleDict()
        self.free = PyroModule[nn.ModuleDict]()
        is_structured = schema.recipe.posterior == "structured"
        self.structure = variational.Structure(model, schema) if is_structured else None
        self.sums = variational.Sums(schema)

    def __call__(self, batch: parts.Batch) -> Any:
        if structure := self.structure:
            structure.prepare()
            if structure.needs_every_word:
                self.encoder.add_embeddings()
        batch = self.sums.prepare(self, batch)
        self.encoding: variational.Encoding | None = None
        return super().__call__(batch)

    def get_traces(self) -> Any:
        return self.sums.weigh(*super().get_traces())

    @property
    def reads_outcomes(self) -> bool:
        """If so, training ends by teaching it to do without them, as it must in scoring."""
        return bool(self.structure and self.structure.reads_labels)

    def _pyro_sample(self, msg: Any) -> None:
        self.site = msg  # get_posterior is told only its name and prior
        super()._pyro_sample(msg)

    def get_posterior(self, name: str, prior: Any) -> Any:
        key, structure, drawn = _key(name), self.structure, self.trace.nodes
        if name in self.sums.names:
            return self.sums.posterior(name, drawn)
        if variational.is_per_document(self.site):
            # A subclass with its own posterior for the words' latents keeps it.
            is_own = type(self).document_posterior is not Amortized.document_posterior
            if structure and (structure.labels_of(name) or not is_own):
                (batch,), _ = self.args_kwargs
                return structure.document_posterior(key, name, prior, self.encode(), batch, drawn)
            return self.document_posterior(key, prior)
        hints = self.site["infer"]
        start = self.starts.get(name) if hints.get("start") is None else hints["start"]
        if name == "topics" and hints.get("start") is None:
            start = self.topic_form.start(start, prior)
        point, zero_below = hints.get("point", name == "topics"), hints.get("zero_below", 0.0)
        if structure and not point and structure.correlates(prior, hints):
            return structure.global_posterior(key, prior, start, drawn)
        if key not in self.free:
            spread = self.spread_of(name, hints["spread"]) if "spread" in hints else None
            posterior = variational.global_posterior(prior, start, point, zero_below, spread)
            self.free[key] = posterior.train(self.training)
        return self.free[key](prior)

    def spread_of(self, name: str, spread: str) -> Any:
        for posteriors in (self.free, self.structure.shared if self.structure else {}):
            if _key(spread) in posteriors:
                return posteriors[_key(spread)]
        raise InputError(f"The spread of {name!r} must name a global latent above it.")

    def document_posterior(self, key: str, prior: Any) -> Any:
        heads = self.heads
        if key not in heads:
            heads[key] = self.make_head(prior).train(self.training)
        return variational.amortized_posterior(prior, heads[key], self.encode())

    def make_head(self, prior: Any) -> nn.Module:
        # The first latent with one dimension for each topic is taken to be the one behind theta.
        aligned = variational.head_size(prior) == self.n_topics and not self.has_aligned_head
        self.has_aligned_head |= aligned
        return self.encoder.head(variational.head_size(prior), aligned)

    def encode(self) -> variational.Encoding:
        """Run the encoder once for a batch, however many heads there are."""
        if self.encoding is None:
            if "topics" not in self.trace:
                raise InputError("Move the site 'topics' above the plate: the guide reads it.")
            (batch,), _ = self.args_kwargs
            topics = self.topic_form.as_deviations(self.upstream_value("topics"))
            self.encoding = self.encoder(batch, topics, self.context(batch))
        return self.encoding

    def context(self, batch: parts.Batch) -> Tensor | float:
        """Anything more to add to the encoder's hidden layer."""
        return 0.0

    def __getstate__(self) -> dict[str, Any]:
        state = PyroModule.__getstate__(self)
        return {key: state[key] for key in state.keys() - {"trace", "site", "encoding"}}


def _key(name: str) -> str:
    return "site " + quote(name).replace(".", "%2E")  # a module's name cannot hold a dot
