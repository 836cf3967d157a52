"""Regressions from a document's words to its labels, whose predictions the encoder reads."""

from __future__ import annotations

import numpy as np
import torch
from scipy import sparse
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import normalize
from torch import Tensor, nn

from pyro_scholar.data.metadata.columns import as_numbers, find_column
from pyro_scholar.data.metadata.outcomes import Outcome, find_outliers
from pyro_scholar.data.text.counts import SparseCounts
from pyro_scholar.parts.schema import Schema

FOLDS = 5  # so each regression sees four fifths of the labels
ITERATIONS = 10  # of conjugate gradients, after which predictions hardly change
PENALTY = 2.0  # the ridge, for rows of unit length
SPREAD = 2.0  # the predictions' standard deviation, where the topics' scores have 1
MAX_DOCUMENTS = 50_000  # that a regression is fitted to, which bounds its time
MAX_SIZE = 100  # predictions for one label. More levels are projected down to this.


class LabelRegressions(nn.Module):
    """Cross-fitted ridge regressions from tf-idf to each label.

    They read every word, so through them theta can carry what no topic's words say.

    An encoder with free word embeddings learns the training labels by heart, and the model is then
    far too sure of itself. Here a training document's predictions come from a regression that never
    saw it, so the model learns how far to trust them. In scoring, the regressions are averaged.
    """

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        outcomes = schema.outcomes.values()
        self.size = sum(map(_n_predictions, outcomes))
        # (words and an intercept) x folds x predictions. A saved model's are loaded afterwards.
        self.weights: Tensor = nn.Buffer(torch.zeros(schema.n_words + 1, FOLDS, self.size))
        if schema.training is not None:
            each = [_fit(schema, outcome) for outcome in outcomes]
            self.weights.copy_(torch.from_numpy(np.concatenate(each, axis=-1)))

    def forward(self, tfidf: SparseCounts) -> Tensor:
        """From rows of unit length."""
        slopes, intercepts = self.weights[:-1], self.weights[-1]
        if not self.training:
            return tfidf @ slopes.mean(1) + intercepts.mean(0)
        each = (tfidf @ slopes.flatten(1)).unflatten(1, (FOLDS, -1)) + intercepts
        return each.take_along_dim(_folds(tfidf)[:, None, None], 1)[:, 0]


def _n_predictions(outcome: Outcome) -> int:
    """One for a number, an order or two levels, and otherwise one for each level."""
    if outcome.kind == "set" or (outcome.kind == "level" and len(outcome.levels) > 2):
        return min(len(outcome.levels), MAX_SIZE)
    return 1


def _folds(counts: SparseCounts) -> Tensor:
    """A document's fold follows from its words, so that its copies share it."""
    return counts.row_sums(counts.words) % FOLDS


def _fit(schema: Schema, outcome: Outcome) -> np.ndarray:
    values, known = outcome.encode(schema.frame)
    if known.sum() < 2:  # as in an update, which keeps the earlier regressions
        return np.zeros((schema.n_words + 1, FOLDS, _n_predictions(outcome)), np.float32)
    generator = np.random.default_rng(0)
    rows = np.sort(generator.permutation(np.flatnonzero(known))[:MAX_DOCUMENTS])
    targets = _targets(outcome, values[rows], generator)
    if outcome.given:  # the words need not predict what the likelihood is told
        given = [as_numbers(find_column(schema.frame, name))[rows] for name in outcome.given]
        told = np.arcsinh(np.column_stack(given)).astype(np.float32)
        targets -= LinearRegression().fit(told, targets).predict(told)
    tfidf = schema.counts[rows].astype(np.float32)
    tfidf.data = (1 + np.log(tfidf.data)) * schema.idf.numpy()[tfidf.indices]
    tfidf = normalize(tfidf, copy=False)
    folds = _folds(SparseCounts.from_scipy(tfidf)).numpy()
    return _ridge(tfidf, targets, folds)


def _targets(outcome: Outcome, values: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Documents x `_n_predictions`."""
    if outcome.kind == "level" and len(outcome.levels) > 2:
        values = sparse.eye(len(outcome.levels), format="csr")[values.astype(int)]
    elif outcome.kind != "set":
        has_outliers = not outcome.levels and find_outliers(values, outcome.kind).any()
        values = np.log1p(values) if outcome.kind == "count" else values
        values = np.log(values) if outcome.kind == "positive" else values
        if has_outliers:
            values = values.clip(*np.quantile(values, [0.05, 0.95]))
        return ((values - values.mean()) / (values.std() + 1e-12))[:, None].astype(np.float32)
    size = values.shape[1]
    projection = np.eye(size) if size <= MAX_SIZE else generator.normal(size=(size, MAX_SIZE))
    return (values @ projection).astype(np.float32)


def _ridge(x: sparse.csr_matrix, y: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Every fold at once, by conjugate gradients. The last row of the result is the intercept."""
    seen = (folds[:, None] != np.arange(FOLDS))[:, :, None].astype(np.float32)

    def times(matrix: sparse.spmatrix, dense: np.ndarray) -> np.ndarray:
        return (matrix @ dense.reshape(len(dense), -1)).reshape(-1, FOLDS, y.shape[1])

    def mean(values: np.ndarray) -> np.ndarray:
        return (values * seen).sum(0) / seen.sum(0).clip(min=1)

    def back(values: np.ndarray) -> np.ndarray:
        return times(x.T, (values - mean(values)) * seen)

    residual = direction = back(y[:, None])
    weights = np.zeros_like(residual)
    for _ in range(ITERATIONS):
        product = back(times(x, direction)) + PENALTY * direction
        before = np.square(residual).sum(0) + 1e-20
        step = before / ((direction * product).sum(0) + 1e-20)
        weights, residual = weights + step * direction, residual - step * product
        direction = residual + np.square(residual).sum(0) / before * direction
    fitted = times(x, weights)
    held_out = (fitted - mean(fitted))[np.arange(len(y)), folds]
    return np.concatenate([weights, -mean(fitted)[None]]) * SPREAD / (held_out.std() + 1e-6)
