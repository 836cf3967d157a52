"""The default guide. It follows the model site by site, so a new latent needs no edit here.

For the default model, with topics B and a document's latent r, it is this:

    q(B)          = Delta(a point)                                          `Point`

    scores        = tf-idf(words) B', centred and scaled                    `Encoder`
    hidden        = silu(linear(scores, log length))

    evidence      = Normal(m, 1 / sqrt(length x p))                         `Head`
    m, log p      = linear(hidden), and m adds the scores themselves
    q(r | words)  = prior(r) x evidence, which is a Normal again

`Amortized`, at the end, gives each latent its posterior, and `print(fit.guide_.plan)` shows which.
What other models and the exact recipe need beyond this is in `pyro_scholar.variational`.
"""

from typing import Any

import torch
from pyro.nn import PyroModule
from torch import Tensor, nn
from torch.distributions import biject_to
from torch.nn.functional import hardshrink, silu

from pyro_scholar import InputError, parts, variational

TINY = 1e-9  # keeps an empty document from dividing by zero
SPREAD_RATE = 0.02  # the scores' spread is a mean over about the last 50 steps
MAX_LOG_LENGTH = 4.0  # a text of 55 times the mean length is read as any longer one
SMALL_START = 0.1  # shrinks a head's first weights, so that the evidence starts at the scores
LOG_PRECISION = -2.2  # at the start nine tokens make one unit of precision, about twice the prior's
MAX_LOG_PRECISION = 12.0  # far above any that is learned: it only keeps a wild step finite


class Point(PyroModule):
    """One best value for a global latent. So many tokens inform the topics that it is enough."""

    def __init__(self, prior: Any, start: Tensor | None, zero_below: float = 0.0) -> None:
        super().__init__()
        self.loc = nn.Parameter(variational.unconstrained_start(prior, start))
        self.zero_below = zero_below

    def forward(self, prior: Any, drawn: Any = None) -> Any:
        value = biject_to(prior.support)(self.loc)  # for the default topics, `loc` itself
        if self.zero_below and not self.training:
            value = hardshrink(value, self.zero_below)
        return variational.point_mass(prior, value)


class Encoder(nn.Module):
    """Reads a document through the topics.

    The words' likelihood depends on theta only through the K numbers B x counts and the length,
    so they are all that a posterior needs. An encoder of those has few weights to overfit, and it
    follows the topics as they move. It sees no covariate, so what it says is what the words say.
    """

    def __init__(self, schema: parts.Schema, regressions: Any = None) -> None:
        super().__init__()
        self.recipe = schema.recipe
        self.n_topics = schema.n_topics
        self.size = schema.recipe.hidden_size
        self.mean_length = schema.mean_length
        self.idf = nn.Buffer(schema.idf, persistent=False)
        self.word_dropout = parts.WordDropout(schema.recipe.word_dropout)
        self.spread = nn.Buffer(torch.ones(()))
        self.updates = nn.Buffer(torch.zeros(()))
        self.first = nn.Linear(schema.n_topics + 1, self.size)
        # The default model has no extras, such as labels or embeddings, so they change nothing.
        self.extras = variational.Extras(schema, regressions)
        is_structured = schema.recipe.posterior == "structured"
        self.least_squares = variational.LeastSquares(schema) if is_structured else None

    def forward(
        self, batch: parts.Batch, topics: Tensor, context: Tensor | float = 0.0
    ) -> variational.Encoding:
        counts = batch.counts  # sparse: a value for each word that a document has
        tfidf = counts.with_values((1 + counts.values.log()) * self.idf.take(counts.words))
        is_shown = self.word_dropout(counts.values) & self.extras.words_shown(batch)
        shown = counts.scaled(is_shown)

        topics = topics.detach()  # they are there to explain the words, not to help the encoder
        if self.least_squares is None:
            scores, information = self.score(tfidf.scaled(is_shown), topics), None
        else:
            scores, information = self.least_squares(shown, topics)
        scores, lengths, from_texts = self.extras.blend_texts(batch, scores, shown.lengths)

        log_length = ((1 + lengths) / (1 + self.mean_length)).log().clamp(max=MAX_LOG_LENGTH)
        hidden = self.first(torch.cat([scores, log_length[:, None]], -1)) + (context + from_texts)
        hidden, scores = self.extras.add_words(tfidf, is_shown, hidden, scores)
        return variational.Encoding(silu(hidden), scores, lengths, information)

    def score(self, tfidf: Any, topics: Tensor) -> Tensor:
        """Documents x topics: each topic's mean weight for the document's words."""
        scores = tfidf @ topics.T.contiguous()
        scores = (scores - scores.mean(-1, keepdim=True)) / (tfidf.lengths[:, None] + TINY)
        if self.training:  # the topics grow, and the network's inputs should not
            self.updates.add_(1)
            rate = (1 / self.updates).clamp(min=SPREAD_RATE)
            self.spread.lerp_(scores.detach().std() + 1e-6, rate)
        return scores / self.spread.clone()

    def head(self, size: int, follows_topics: bool) -> nn.Module:
        head = Head(self.size, self.n_topics, size, follows_topics, self.recipe.batch_norm)
        if not follows_topics:
            self.extras.read_every_word()
        return head


class Head(nn.Module):
    """The posterior of one latent of each document: its prior times the evidence of the words.

    The latent has `size` numbers. If it `follows_topics`, as r does, those are one for each topic.
    """

    def __init__(
        self,
        n_hidden: int,
        n_scores: int,
        size: int,
        follows_topics: bool,
        batch_norm: bool = False,
        log_precision: float = LOG_PRECISION,
    ) -> None:
        super().__init__()
        self.log_precision = log_precision
        self.evidence = nn.Linear(n_hidden, 2 * size)
        self.evidence.weight.data *= SMALL_START
        self.norm = parts.BatchNorm(2 * size) if batch_norm else nn.Identity()
        shortcut = torch.eye(n_scores, size) if follows_topics else torch.zeros(n_scores, size)
        self.shortcut = nn.Parameter(shortcut)

    def read(self, encoding: variational.Encoding) -> tuple[Tensor, Tensor]:
        """The evidence: its mean, and the log of the precision that one token gives it."""
        mean, log_precision = self.norm(self.evidence(encoding.hidden)).chunk(2, -1)
        mean = mean + encoding.scores @ self.shortcut
        return mean, (log_precision + self.log_precision).clamp(max=MAX_LOG_PRECISION)

    def forward(
        self, encoding: variational.Encoding, prior_mean: Tensor, prior_scale: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The posterior's mean and standard deviation.

        In a product of Normals the precisions add, and the means are weighed by them. So an empty
        document keeps its prior, and a long one follows its words.
        """
        mean, log_precision = self.read(encoding)
        precision = encoding.lengths[:, None] * log_precision.exp()
        total = precision + prior_scale**-2
        return prior_mean + (mean - prior_mean) * precision / total, total.rsqrt()


class Amortized(variational.PlannedGuide):
    """Pyro runs the model, and at each latent asks `get_posterior` what to draw from.

    A subclass may override `document_posterior` and `context`. One that builds on a diagonal
    posterior sets `diagonal`, or under the exact recipe it gets the structured one to build on.
    """

    diagonal = False

    def __init__(self, model: PyroModule, schema: parts.Schema) -> None:
        super().__init__(model, schema)
        regressions = None
        if schema.outcomes and schema.recipe.label_regressions:
            regressions = variational.LabelRegressions(schema)
        self.encoder = choose_encoder(schema, regressions)
        self.make_posteriors(schema)

    def make_posteriors(self, schema: parts.Schema) -> None:
        self.free = PyroModule[nn.ModuleDict]()  # for the latents that all documents share
        self.heads = nn.ModuleDict()  # for those that each document has
        for latent in self.make_plan(schema, self.diagonal):
            if latent.kind == "point":
                self.free[latent.key] = Point(latent.prior, latent.start, latent.zero_below)
            elif latent.kind == "diagonal":
                size = variational.head_size(latent.prior)
                self.heads[latent.key] = self.encoder.head(size, latent.follows_topics)
            elif not latent.is_per_document:
                self.free[latent.key] = latent.make_global(schema, self.free)
            elif latent.kind != "sum":
                self.heads[latent.key] = latent.make_structured(schema, self.free, Head)
        if self.plan.needs_every_word:
            self.encoder.extras.read_every_word()

    def get_posterior(self, name: str, prior: Any) -> Any:
        choice = self.plan[name]
        if choice.key in self.free:
            return self.free[choice.key](prior, self.drawn)
        if choice.kind == "sum":
            return self.sums.posterior(name, self.drawn)
        if choice.labels:
            return self.heads[choice.key](prior, self.encode(), self.batch, self.drawn)
        return self.document_posterior(choice.key, prior)

    def document_posterior(self, key: str, prior: Any) -> Any:
        """The posterior of a document's latent that the words inform."""
        head = self.heads[key]
        if isinstance(head, variational.StructuredHead):
            return head(prior, self.encode(), self.batch, self.drawn)
        # It calls the head with the prior's mean and scale, and makes a Normal of the result.
        return variational.amortized_posterior(prior, head, self.encode())

    def encode(self) -> variational.Encoding:
        """Run the encoder once for a batch, however many heads there are."""
        if self.encoding is None:
            if "topics" not in self.drawn:
                raise InputError("Move the site 'topics' above the plate: the guide reads it.")
            topics = self.topic_form.as_deviations(self.drawn["topics"]["value"])
            self.encoding = self.encoder(self.batch, topics, self.context(self.batch))
        return self.encoding

    def context(self, batch: parts.Batch) -> Tensor | float:
        """Anything more to add to the encoder's hidden layer."""
        return 0.0


def choose_encoder(schema: parts.Schema, regressions: Any) -> Any:
    if schema.recipe.encoder == "topics":
        return Encoder(schema, regressions)
    return variational.PaperEncoder(schema)
