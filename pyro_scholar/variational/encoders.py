"""Networks from a document to the posteriors of its latents. Neither ever sees a label."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, normalize, silu, softplus

from pyro_scholar.data.batch import Batch
from pyro_scholar.data.metadata.covariates import Covariates
from pyro_scholar.data.text.counts import SparseCounts
from pyro_scholar.data.text.views import View
from pyro_scholar.parts.batch_norm import BatchNorm
from pyro_scholar.parts.schema import Schema
from pyro_scholar.parts.terms import combine
from pyro_scholar.variational.label_regressions import LabelRegressions, inverse_document_frequency

VIEW_GAIN = 3.0  # lets weights that start at zero reach a score's size at a network's rate
MEANING_GAIN = 8.0  # gives an embedding's first scores about the spread of the words'
WORDLESS = 0.1  # of training documents, if they have embeddings


class Encoding(NamedTuple):
    hidden: Tensor  # documents x hidden size
    scores: Tensor  # documents x topics: how well each topic matches the words
    lengths: Tensor  # documents
    information: Tensor | None = None  # topics x topics: what one token tells of theta


def make_encoder(
    schema: Schema, regressions: LabelRegressions | None = None
) -> TopicEncoder | EmbeddingEncoder:
    """The recipe's encoder. The paper's does not read `regressions`."""
    if schema.recipe.encoder == "topics":
        return TopicEncoder(schema, regressions)
    return EmbeddingEncoder(schema)


class TopicEncoder(nn.Module):
    """Reads a document through the topics.

    The words' likelihood depends on theta only through the K numbers B x counts and the length,
    so they are all that a posterior needs. An encoder of those has few weights to overfit, and it
    follows the topics as they move. It sees no covariate, so what it says of theta is what the
    words say. A model with more to explain adds `LabelRegressions` for its labels, and word
    embeddings for its further latents.
    """

    def __init__(self, schema: Schema, regressions: LabelRegressions | None) -> None:
        super().__init__()
        self.recipe = schema.recipe
        self.n_topics, self.size = schema.n_topics, schema.recipe.hidden_size
        self.idf = nn.Buffer(inverse_document_frequency(schema), persistent=False)
        self.frequencies = nn.Buffer(schema.frequencies, persistent=False)
        self.typical_length = schema.mean_length
        self.spread = nn.Buffer(torch.ones(()))  # of the scores, as a running mean
        self.updates = nn.Buffer(torch.zeros(()))
        self.first = nn.Linear(schema.n_topics + 1, self.size)
        self.embeddings: nn.Parameter | None = None
        self.vectors = _word_vectors(schema)
        if self.vectors is not None:
            self.from_vectors = nn.Linear(self.vectors.shape[1], self.size, bias=False)
        self.views = nn.ModuleList(_ViewScores(view, schema) for view in schema.views)
        self.meaning = _MeaningScores(schema) if schema.meaning else None
        self.regressions = regressions
        if regressions is not None:
            self.from_regressions = nn.Linear(regressions.size, self.size, bias=False)
            self.regression_scores = nn.Parameter(torch.zeros(regressions.size, self.n_topics))

    def add_embeddings(self) -> None:
        if self.embeddings is None:
            self.embeddings = nn.Parameter(self.idf.new_zeros(len(self.idf), self.size))

    def forward(self, batch: Batch, topics: Tensor, context: Tensor | float = 0.0) -> Encoding:
        counts = batch.counts
        tfidf = (1 + counts.values.log()) * self.idf.take(counts.words)
        kept = torch.rand_like(tfidf) >= self.recipe.word_dropout if self.training else True
        if self.meaning and self.training:
            kept = kept & self.meaning.words_shown(batch)[counts.rows]
        seen, lengths = counts.with_values(tfidf * kept), counts.row_sums(counts.values * kept)
        if self.recipe.posterior == "structured":
            tokens = counts.with_values(counts.values * kept)
            scores, information = self.solve(tokens, topics.detach())
        else:
            scores, information = self.score(seen, topics.detach()), None
        for view in [*self.views, *filter(None, [self.meaning])]:
            scores, lengths, shift = view(batch, scores, lengths)
            context = context + shift
        size = ((1 + lengths) / (1 + self.typical_length)).log().clamp(max=4)
        hidden = self.first(torch.cat([scores, size[:, None]], -1)) + context
        if self.embeddings is not None:
            hidden = hidden + _unit(seen) @ self.embeddings
        if self.vectors is not None:
            hidden = hidden + self.from_vectors(_unit(seen) @ self.vectors)
        if self.regressions is not None:
            predicted = self.regressions(_unit(counts.with_values(tfidf)))
            hidden = hidden + self.from_regressions(predicted)
            scores = scores + predicted @ self.regression_scores
        return Encoding(silu(hidden), scores, lengths, information)

    def solve(self, counts: SparseCounts, topics: Tensor) -> tuple[Tensor, Tensor]:
        """Scores that lose nothing: theta by least squares, on a scale like that of its log."""
        topics = topics - topics.mean(0)
        topics = (topics.T - topics @ self.frequencies).contiguous()
        information = (topics.T * self.frequencies) @ topics
        ridge = information.new_full([self.n_topics], self.n_topics / self.typical_length).diag()
        means = counts @ topics / counts.lengths[:, None].clamp(min=1)
        shares = means @ torch.linalg.inv_ex(information + ridge).inverse
        return (self.n_topics * shares).asinh(), information

    def score(self, tfidf: SparseCounts, topics: Tensor) -> Tensor:
        scores = tfidf @ topics.T.contiguous()
        scores = (scores - scores.mean(-1, keepdim=True)) / (tfidf.lengths[:, None] + 1e-9)
        if self.training:
            self.updates.add_(1)
            self.spread.lerp_(scores.detach().std() + 1e-6, (1 / self.updates).clamp(min=0.02))
        return scores / self.spread.clone()

    def head(self, size: int, aligned: bool) -> nn.Module:
        return EvidenceHead(self, size, aligned)


class _ViewScores(nn.Module):
    """Scores from a second bag of words. They join the first's, in proportion to their tokens."""

    def __init__(self, view: View, schema: Schema) -> None:
        super().__init__()
        self.view = view
        self.weights = nn.Parameter(torch.zeros(len(view.vocabulary), schema.n_topics))
        self.to_hidden = nn.Linear(2 * schema.n_topics + 1, schema.recipe.hidden_size, bias=False)

    def forward(self, batch: Batch, scores: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
        counts, known = batch[self.view]
        own = counts.sum(-1) * known
        share = (own / (own + lengths).clamp(min=1))[:, None]
        more = (VIEW_GAIN * counts @ self.weights / own.clamp(min=1)[:, None]).asinh()
        shift = self.to_hidden(share * torch.cat([scores, more, torch.ones_like(share)], -1))
        return scores.lerp(more, share), lengths + own, shift


class _MeaningScores(nn.Module):
    """Scores from a document's embedding. They join the words' as a second text of mean length."""

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        self.read, self.column = schema.meaning.standardise, schema.meaning.column
        self.size = schema.meaning.size
        self.worth, centres = schema.mean_length, schema.start_centres
        start = torch.zeros(schema.n_topics, self.size) if centres is None else centres
        self.start = nn.Buffer(MEANING_GAIN * normalize(start).T.contiguous() / self.size**0.5)
        self.weights = nn.Parameter(torch.zeros_like(self.start))
        self.to_hidden = nn.Linear(2 * schema.n_topics + 1, schema.recipe.hidden_size, bias=False)

    def words_shown(self, batch: Batch) -> Tensor:
        """Some documents train without their words, as those of another language must be read."""
        return (torch.rand_like(batch.lengths) >= WORDLESS) | ~batch[self.column].any(-1)

    def forward(self, batch: Batch, scores: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
        vectors, known = self.read(batch[self.column])
        own = self.worth * known
        share = (own / (own + lengths).clamp(min=1))[:, None]
        more = vectors @ (self.start + self.weights / self.size**0.5)
        shift = self.to_hidden(share * torch.cat([scores, more, torch.ones_like(share)], -1))
        return scores.lerp(more, share), lengths + own, shift


class EvidenceHead(nn.Module):
    """A Normal posterior, as the prior times the evidence of the words.

    The evidence's precision grows with the document's length, so an empty document gets its prior.
    If `aligned`, the latent has one dimension for each topic and starts out following its score.
    """

    def __init__(self, encoder: TopicEncoder, size: int, aligned: bool) -> None:
        super().__init__()
        self.evidence = nn.Linear(encoder.size, 2 * size)
        self.evidence.weight.data *= 0.1
        self.shortcut = nn.Parameter(torch.eye(encoder.n_topics, size) * aligned)
        self.norm = BatchNorm(2 * size) if encoder.recipe.batch_norm else nn.Identity()
        if not aligned:
            encoder.add_embeddings()

    def forward(self, encoding: Encoding, loc: Tensor, scale: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_precision = self.norm(self.evidence(encoding.hidden)).chunk(2, -1)
        mean = mean + encoding.scores @ self.shortcut
        precision = encoding.lengths[:, None] * (log_precision - 2.2).clamp(max=8).exp()
        total = precision + scale**-2
        return loc + (mean - loc) * precision / total, total.rsqrt()


class EmbeddingEncoder(nn.Module):
    """The paper's: raw counts and covariates through embeddings, then a softplus."""

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        self.recipe = schema.recipe
        vectors = _word_vectors(schema)
        if vectors is None:
            vectors = nn.Parameter(torch.empty(schema.n_words, schema.recipe.hidden_size))
            nn.init.xavier_uniform_(vectors)
        self.embeddings, self.size = vectors, vectors.shape[1]
        self.covariates = [c for c in schema.columns.values() if type(c) is Covariates]
        widths = [term.width for column in self.covariates for term in column.design.terms]
        self.tables = nn.ParameterList(torch.zeros(width, self.size) for width in widths)

    def forward(self, batch: Batch, topics: Tensor, context: Tensor | float = 0.0) -> Encoding:
        values = dropout(batch.counts.values, self.recipe.word_dropout, self.training)
        hidden = batch.counts.with_values(values) @ self.embeddings + context
        designs = [rows for column in self.covariates for rows in batch[column]]
        for rows, table in zip(designs, self.tables, strict=True):
            hidden = hidden + combine(rows.columns, rows.value, table)
        return Encoding(softplus(hidden), hidden[:, :0], batch.lengths)

    def head(self, size: int, aligned: bool) -> nn.Module:
        return DirectHead(self, size)


class DirectHead(nn.Module):
    """The paper's Normal posterior: a mean and a log variance, which ignore the prior."""

    def __init__(self, encoder: EmbeddingEncoder, size: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Dropout(encoder.recipe.dropout),
            nn.Linear(encoder.size, 2 * size),
            BatchNorm(2 * size) if encoder.recipe.batch_norm else nn.Identity(),
        )

    def forward(self, encoding: Encoding, loc: Tensor, scale: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_variance = self.layers(encoding.hidden).chunk(2, -1)
        return mean, (log_variance.clamp(-30, 10) / 2).exp()


def _unit(rows: SparseCounts) -> SparseCounts:
    norms = rows.row_sums(rows.values**2).sqrt() + 1e-9
    return rows.with_values(rows.values / norms[rows.rows])


def _word_vectors(schema: Schema) -> Tensor | None:
    if schema.word_vectors is None:
        return None
    vectors = schema.word_vectors.clone()
    tuned = schema.states["word_vectors"]["tuned"]
    return nn.Parameter(vectors) if tuned else nn.Buffer(vectors, persistent=False)
