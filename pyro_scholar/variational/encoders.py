"""What the default encoder reads beyond the topics' scores, and the paper's encoder."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, softplus

from pyro_scholar.core.objective import WordDropout
from pyro_scholar.data.batch import Batch
from pyro_scholar.data.metadata.covariates import Covariates
from pyro_scholar.data.text.counts import SparseCounts
from pyro_scholar.data.text.views import View
from pyro_scholar.parts.schema import Schema
from pyro_scholar.parts.terms import combine
from pyro_scholar.parts.words import BatchNorm
from pyro_scholar.variational.label_regressions import LabelRegressions

VIEW_GAIN = 3.0  # lets weights that start at zero reach a score's size at a network's rate
MEANING_GAIN = 8.0  # gives an embedding's first scores about the spread of the words'
# Of the documents that have an embedding, this share trains without its words, as a text in
# another language must be read.
WORDLESS = 0.1
LOG_VARIANCES = -30.0, 10.0  # beyond these, the paper's posterior would overflow a float


class Encoding(NamedTuple):
    """What an encoder gives for a batch, for the heads of its latents to read."""

    hidden: Tensor  # documents x hidden size
    scores: Tensor  # documents x topics: how well each topic matches the words
    lengths: Tensor  # documents
    information: Tensor | None = None  # topics x topics: what one token tells of theta


class Extras(nn.Module):
    """A model with more to explain than its words gives the encoder more to read.

    Attributes:
        views, meaning: Scores from its second texts, and from its embedding.
        embeddings: Weights for every word, if a latent is not the one behind theta.
        vectors: The estimator's word vectors.
        regressions: What every word predicts of the labels.
    """

    def __init__(self, schema: Schema, regressions: LabelRegressions | None) -> None:
        super().__init__()
        size = schema.recipe.hidden_size
        self.shape_of_embeddings = schema.n_words, size
        self.embeddings: nn.Parameter | None = None
        self.vectors = _word_vectors(schema)
        if self.vectors is not None:
            self.from_vectors = nn.Linear(self.vectors.shape[1], size, bias=False)
        self.views = nn.ModuleList(_View(view, schema) for view in schema.views)
        self.meaning = _Meaning(schema) if schema.meaning else None
        self.regressions = regressions
        if regressions is not None:
            self.from_regressions = nn.Linear(regressions.size, size, bias=False)
            self.regression_scores = nn.Parameter(torch.zeros(regressions.size, schema.n_topics))

    def read_every_word(self) -> None:
        """The topics' scores say nothing of any other latent that the words inform."""
        if self.embeddings is None:
            self.embeddings = nn.Parameter(torch.zeros(self.shape_of_embeddings))

    def words_shown(self, batch: Batch) -> Tensor | bool:
        """For each cell of the counts, whether its document is read by its words."""
        if self.meaning is None:
            return True
        has_embedding = batch[self.meaning.column].any(-1)
        is_shown = self.meaning.wordless(batch.lengths) | ~has_embedding
        return is_shown[batch.counts.rows]

    def blend_texts(
        self, batch: Batch, scores: Tensor, lengths: Tensor
    ) -> tuple[Tensor, Tensor, Tensor | float]:
        """The scores and lengths of all texts together, and a term for the hidden layer."""
        hidden: Tensor | float = 0.0
        for text in (*self.views, self.meaning):
            if text is not None:
                scores, lengths, term = text(batch, scores, lengths)
                hidden = hidden + term
        return scores, lengths, hidden

    def add_words(
        self, tfidf: SparseCounts, is_shown: Tensor, hidden: Tensor, scores: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The hidden layer and the scores, with what single words add to them."""
        if self.embeddings is not None:
            hidden = hidden + _unit_rows(tfidf.scaled(is_shown)) @ self.embeddings
        if self.vectors is not None:
            hidden = hidden + self.from_vectors(_unit_rows(tfidf.scaled(is_shown)) @ self.vectors)
        if self.regressions is not None:
            predicted = self.regressions(_unit_rows(tfidf))
            hidden = hidden + self.from_regressions(predicted)
            scores = scores + predicted @ self.regression_scores
        return hidden, scores


class _SecondText(nn.Module):
    """Scores from something more than the words. They join those in proportion to their tokens."""

    def __init__(self, schema: Schema, n_features: int) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.zeros(n_features, schema.n_topics))
        self.to_hidden = nn.Linear(2 * schema.n_topics + 1, schema.recipe.hidden_size, bias=False)

    def read(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Its own scores, and how many tokens they are worth."""
        raise NotImplementedError

    def forward(self, batch: Batch, scores: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
        own_scores, own_lengths = self.read(batch)
        total = lengths + own_lengths
        share = (own_lengths / total.clamp(min=1))[:, None]
        both = torch.cat([scores, own_scores, torch.ones_like(share)], -1)
        return scores.lerp(own_scores, share), total, self.to_hidden(share * both)


class _View(_SecondText):
    """A second bag of words."""

    def __init__(self, view: View, schema: Schema) -> None:
        super().__init__(schema, len(view.vocabulary))
        self.view = view

    def read(self, batch: Batch) -> tuple[Tensor, Tensor]:
        counts, known = batch[self.view]
        lengths = counts.sum(-1) * known
        return (VIEW_GAIN * counts @ self.weights / lengths.clamp(min=1)[:, None]).asinh(), lengths


class _Meaning(_SecondText):
    """A document's embedding, which counts as a text of the mean length."""

    def __init__(self, schema: Schema) -> None:
        meaning = schema.meaning
        super().__init__(schema, meaning.size)
        self.standardise = meaning.standardise
        self.column = meaning.column
        self.mean_length = schema.mean_length
        self.wordless = WordDropout(WORDLESS)
        self.start = nn.Buffer(torch.zeros_like(self.weights))
        if schema.start_centres is not None:
            self.start.add_(MEANING_GAIN * normalize(schema.start_centres).T / meaning.size**0.5)

    def read(self, batch: Batch) -> tuple[Tensor, Tensor]:
        vectors, known = self.standardise(batch[self.column])
        weights = self.start + self.weights / len(self.weights) ** 0.5
        return vectors @ weights, self.mean_length * known


class LeastSquares(nn.Module):
    """The exact recipe's scores, which lose nothing: theta by least squares, on a log-like scale.

    It also gives the Fisher information of one token about theta, topics x topics.
    """

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        self.frequencies: Tensor = nn.Buffer(schema.frequencies, persistent=False)
        # As if by a prior on each share with a variance of 1 / K, for a text of the mean length.
        self.ridge = schema.n_topics / schema.mean_length

    def forward(self, counts: SparseCounts, topics: Tensor) -> tuple[Tensor, Tensor]:
        n_topics = len(topics)
        centred = topics - topics.mean(0)
        by_word = (centred.T - centred @ self.frequencies).contiguous()
        information = (by_word.T * self.frequencies) @ by_word
        ridge = information.new_full([n_topics], self.ridge).diag()
        means = counts @ by_word / counts.lengths[:, None].clamp(min=1)
        shares = means @ torch.linalg.inv_ex(information + ridge).inverse
        return (n_topics * shares).asinh(), information


class PaperEncoder(nn.Module):
    """The paper's: raw counts and covariates through embeddings, then a softplus."""

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        self.recipe = schema.recipe
        self.word_dropout = nn.Dropout(schema.recipe.word_dropout)
        vectors = _word_vectors(schema)
        if vectors is None:
            vectors = nn.Parameter(torch.empty(schema.n_words, schema.recipe.hidden_size))
            nn.init.xavier_uniform_(vectors)
        self.embeddings = vectors
        self.size = vectors.shape[1]
        self.covariates = [c for c in schema.columns.values() if type(c) is Covariates]
        widths = [term.width for column in self.covariates for term in column.design.terms]
        self.tables = nn.ParameterList(torch.zeros(width, self.size) for width in widths)

    def forward(self, batch: Batch, topics: Tensor, context: Tensor | float = 0.0) -> Encoding:
        counts = batch.counts.with_values(self.word_dropout(batch.counts.values))
        hidden = counts @ self.embeddings + context
        designs = [rows for column in self.covariates for rows in batch[column]]
        for rows, table in zip(designs, self.tables, strict=True):
            hidden = hidden + combine(rows.columns, rows.value, table)
        return Encoding(softplus(hidden), hidden[:, :0], batch.lengths)

    def head(self, size: int, follows_topics: bool) -> nn.Module:
        return _PaperHead(self.size, size, self.recipe)


class _PaperHead(nn.Module):
    """The paper's Normal posterior: a mean and a log variance, which ignore the prior."""

    def __init__(self, n_hidden: int, size: int, recipe: Any) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Dropout(recipe.dropout),
            nn.Linear(n_hidden, 2 * size),
            BatchNorm(2 * size) if recipe.batch_norm else nn.Identity(),
        )

    def forward(self, encoding: Encoding, loc: Tensor, scale: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_variance = self.layers(encoding.hidden).chunk(2, -1)
        return mean, (log_variance.clamp(*LOG_VARIANCES) / 2).exp()


def _unit_rows(rows: SparseCounts) -> SparseCounts:
    norms = rows.row_sums(rows.values**2).sqrt() + 1e-9
    return rows.with_values(rows.values / norms[rows.rows])


def _word_vectors(schema: Schema) -> Tensor | None:
    if schema.word_vectors is None:
        return None
    vectors = schema.word_vectors.clone()
    if schema.states["word_vectors"]["tuned"]:
        return nn.Parameter(vectors)
    return nn.Buffer(vectors, persistent=False)
