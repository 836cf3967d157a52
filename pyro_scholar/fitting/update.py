"""Go on from a fit with new documents. The fit itself stands in for those that it has seen."""

from __future__ import annotations

import warnings
from copy import copy, deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy import sparse
from sklearn.preprocessing import normalize
from torch import Tensor, nn

from pyro_scholar.analysis.account import account_of_rows, left_out_of_training
from pyro_scholar.analysis.drift import word_changes
from pyro_scholar.analysis.fitted import (
    SCORING,
    Fitted,
    count,
    default_names,
    global_sites,
    read_corpus,
)
from pyro_scholar.analysis.seen import is_seen
from pyro_scholar.analysis.state import FitState
from pyro_scholar.analysis.topics.profiles import normalise
from pyro_scholar.core.arguments import check_whole
from pyro_scholar.data.account import LeftOut
from pyro_scholar.data.batch import Dataset
from pyro_scholar.data.corpus import Corpus
from pyro_scholar.data.metadata.columns import has_column
from pyro_scholar.data.metadata.covariates import Covariates
from pyro_scholar.data.metadata.gaps import Gaps
from pyro_scholar.data.text.blocks import document_counts, keep_rows, word_counts
from pyro_scholar.errors import InputError, ScholarWarning
from pyro_scholar.fitting.anchors import anchored, find_anchors, simulate_earlier
from pyro_scholar.fitting.build import Counted, build
from pyro_scholar.fitting.finishing import summarised
from pyro_scholar.fitting.inheritance import (
    Axis,
    Held,
    earlier_values,
    grown_axes,
    index_in,
    inherit,
)
from pyro_scholar.fitting.run import Run, announce
from pyro_scholar.fitting.settings import Settings
from pyro_scholar.inference.feed import Feed
from pyro_scholar.inference.optimiser import Optimiser
from pyro_scholar.inference.start import by_words
from pyro_scholar.parts.schema import Schema
from pyro_scholar.variational.survey import TopicForm

# Over the new documents. With more, a small update learns their rare words by heart.
PASSES, FEWEST_STEPS = 30, 100
SIMULATED = 3  # earlier documents for each new one, at most, when a topic is added
ALREADY_SEEN = "that the model had already seen"


def update(fit: Fitted, data: Any, new_topics: int = 0) -> Any:
    """A new fit that has also seen these documents. This one is left as it is.

    It needs none of the earlier documents. Topics keep their numbers, names and merges, and the
    vocabulary, the levels of covariates and the times of a walk grow as needed. The result holds
    no documents, and its `movement_` says how far each topic moved.

    Args:
        data: The new documents. Any that the fit has already seen are left out.
        new_topics: How many topics to add, for themes that only the new documents have. They take
            the last numbers.
    """
    check_whole("new_topics", new_topics, 0)
    if data is None:
        raise InputError("Pass the new documents.")
    run = _prepare(fit, read_corpus(fit, data), new_topics)
    if getattr(fit, "verbose", False):
        announce(run)
    run.train()
    return run.finish()


class _Holding(Feed):
    """A feed under which the inherited weights of networks, and all buffers, do not change."""

    def __init__(self, data: Dataset, batch_size: int, seed: int, held: list[Held]) -> None:
        super().__init__(data, batch_size, seed)
        self.held = held

    def begin(self, modules: nn.Module, optimiser: Optimiser, elbo: Any, n_done: int) -> None:
        optimiser.decay = 0.0
        optimiser.exchange = self.restore

    def restore(self) -> None:
        for each in self.held:
            each.restore()


class _Update(Run):
    def __init__(self, settings: Any, earlier: FitState, state: FitState, data: Dataset) -> None:
        axes = grown_axes(earlier.schema, state.schema)
        self._earlier = earlier
        held = inherit(earlier.pair, state.pair, axes)
        self._anchors = find_anchors(earlier, state, data, axes)
        super().__init__(settings, state, data)
        if state.schema.n_topics > earlier.schema.n_topics:
            size = min(earlier.schema.n_documents, SIMULATED * len(data))
            data = data.followed_by(simulate_earlier(earlier, state.schema, size))
        recipe = self._recipe
        self._feed = self._holding = _Holding(data, recipe.batch_size, self._seed, held)
        if not recipe.tolerance:
            enough = max(FEWEST_STEPS, PASSES * len(data) // recipe.batch_size)
            steps = min(enough, recipe.count_steps(len(data)))
            self._recipe = replace(recipe, steps=steps, epochs=None)

    def train(self, checkpoint: Any = None) -> None:
        with anchored(self.model, self._anchors):
            super().train(checkpoint)

    def _summarised(self, state: FitState) -> FitState:
        self._holding.restore()
        earlier = self._earlier
        state = summarised(state, self._data, self._moving, earlier)
        record = {
            "n_documents": len(self._data),
            "n_words": state.schema.n_words - earlier.schema.n_words,
            "n_topics": state.schema.n_topics - earlier.schema.n_topics,
            "moved": _distances(earlier.profiles.rates, state.profiles.rates),
        }
        return replace(
            state,
            corpus=None,
            counts=None,
            seen=np.union1d(earlier.seen, self._fingerprints()),
            updates=[*earlier.updates, record],
        )


def _prepare(fit: Fitted, given: Corpus, new_topics: int) -> _Update:
    earlier = replace(fit.state_, schema=fit.schema_)
    schema = earlier.schema
    n_topics = schema.n_topics + new_topics
    is_new = ~is_seen(fit, count(fit, given).matrix)
    if is_new.sum() < 2:
        raise InputError(
            f"An update needs two documents that the model has not seen, and has {is_new.sum()}."
        )
    corpus = _with_blank_labels(schema, given[is_new])
    vectorizer = replace(earlier.vectorizer, vocabulary=_grown_vocabulary(fit, corpus))
    counts = vectorizer.count(corpus)
    used = keep_rows(counts.matrix, (counts.status == "ok") & schema.usable_rows(corpus))

    kept = earlier.origin.settings | {name: getattr(fit, name) for name in SCORING}
    kept["n_topics"] = n_topics
    # The schema holds the recipe that was chosen, and any word vectors.
    changes: dict[str, Any] = {
        "recipe": schema.recipe,
        "word_vectors": None,
        "tune_word_vectors": False,
    }
    changes["device"] = fit.device
    settings = Settings(**kept | changes)
    answers = _grown_answers(schema, corpus) | {"n_documents": schema.n_documents + used.shape[0]}
    counted = Counted(vectorizer, counts, _pooled_tensors(schema, used))
    start = torch.zeros(n_topics, used.shape[1])
    start[: schema.n_topics, : schema.n_words] = _start_of_earlier_topics(fit)
    if new_topics:
        start[-new_topics:] = _start_of_new_topics(schema, used, new_topics)
    # The first build only shows what shapes the sites now have.
    with warnings.catch_warnings(action="ignore", category=ScholarWarning):
        values = earlier_values(earlier, build(settings, corpus, answers, counted, start)[0])
    state, data = build(settings, corpus, answers, counted, start, values)

    left_out = left_out_of_training(state.schema, corpus, counts)
    if not is_new.all():
        left_out.append(LeftOut("row", ALREADY_SEEN, int((~is_new).sum())))
    state = replace(
        state,
        origin=replace(earlier.origin, settings=kept, versions=state.origin.versions),
        account=account_of_rows(given.account, len(given), left_out),
        topic_names=[*earlier.topic_names, *default_names(n_topics)[schema.n_topics :]],
        merged=deepcopy(earlier.merged),
        junk=list(earlier.junk),
        scale=earlier.scale,
        ranking=earlier.ranking,
    )
    estimator: Any = copy(fit)
    estimator.n_topics = n_topics
    return _Update(estimator, earlier, state, data)


def _with_blank_labels(schema: Schema, corpus: Corpus) -> Corpus:
    """New documents often have no labels yet."""
    blanks: dict[str, Any] = {}
    for outcome in schema.outcomes.values():
        if not has_column(corpus.metadata, outcome.name):
            blanks |= dict.fromkeys(filter(None, [outcome.name, outcome.censored]))
    return replace(corpus, metadata=corpus.metadata.assign(**blanks))


def _grown_vocabulary(fit: Fitted, corpus: Corpus) -> list[str]:
    """With the words that have become common, or would have been chosen on their own."""
    vocabulary = fit.schema_.vocabulary
    words = word_changes(fit, corpus, count(fit, corpus).matrix)
    is_wanted = words["has_risen"] | (words["now"] >= words["earlier"])
    added = words.index[is_wanted & ~words["is_known"]]
    return [*vocabulary, *sorted(added[: len(vocabulary)])]  # so that it at most doubles


def _grown_answers(schema: Schema, corpus: Corpus) -> dict[str, Any]:
    answers = deepcopy(schema.states)
    for key, column in schema.columns.items():
        if isinstance(column, Covariates):
            grown = column.design.grown(corpus.named_metadata)
            answers[key] = grown.to_json()
            if [t.names for t in grown.terms] != [t.names for t in column.design.terms]:
                answers.pop(Gaps.key, None)  # it has a weight for each level, so it is fitted anew
    return answers


def _pooled_tensors(schema: Schema, counts: sparse.csr_matrix) -> dict[str, np.ndarray]:
    """The schema's arrays with zeros for the new words, and its totals with the new documents."""
    n_words = counts.shape[1]
    axes = [Axis(np.arange(schema.n_words), n_words)]
    tensors = {}
    for name, tensor in schema.tensors.items():
        shape = [n_words if size == schema.n_words else size for size in tensor.shape]
        grown = tensor.new_zeros(shape)
        grown[index_in(tensor.shape, grown.shape, axes)] = tensor
        tensors[name] = grown.numpy()
    tensors["word_counts"] = tensors["word_counts"] + word_counts(counts)
    tensors["document_counts"] = tensors["document_counts"] + document_counts(counts)
    if schema.has_background:  # the topics are deviations from it, so it must stay as it was
        tensors["background"] = np.log(normalise(tensors["word_counts"] + 1))
        tensors["background"][: schema.n_words] = schema.background.numpy()
    return tensors


def _start_of_earlier_topics(fit: Fitted) -> Tensor:
    """As deviations. A model that converts its start has them from `earlier_values` alone."""
    site = global_sites(fit)[0]["topics"]
    form = TopicForm(fit.model_, fit.schema_)
    zeros = torch.zeros_like(site["value"])
    form.start(zeros, site["fn"])
    return zeros if form.has_own_start else form.as_deviations(site["value"].detach())


def _start_of_new_topics(schema: Schema, counts: sparse.csr_matrix, n_topics: int) -> Tensor:
    """From a factorisation of the words that are commoner in the new documents than they were."""
    recipe = schema.recipe
    earlier = np.zeros(counts.shape[1])
    earlier[: schema.n_words] = schema.word_counts.numpy()
    usual = normalise(earlier + 1)
    now = word_counts(counts)
    rise = np.log((now + 1) / (usual * now.sum() + 1)).clip(min=0)
    weights = counts.astype(np.float32)
    weights.data = np.log1p(weights.data) * rise[weights.indices].astype(np.float32) ** 2
    rank = min(n_topics, *counts.shape)
    novelty = weights.sum(axis=1).A / counts.sum(axis=1).A
    shares = by_words(normalize(weights), rank) * (novelty > np.median(novelty))
    shares = np.pad(shares, ((0, 0), (0, n_topics - rank)))
    observed = (counts.T @ shares).T
    expected = observed.sum(axis=1, keepdims=True) * usual
    smoothing = 1 + recipe.start_smoothing * expected.mean()
    start = recipe.start_scale * np.log((observed + smoothing) / (expected + smoothing))
    if not schema.has_background:
        start += np.log(usual / np.median(usual))
    return torch.tensor(start, dtype=torch.get_default_dtype())


def _distances(earlier: np.ndarray, now: np.ndarray) -> list[float]:
    """For each earlier topic, the part of its word rates that lies on other words now."""
    before = np.pad(earlier, ((0, 0), (0, now.shape[1] - earlier.shape[1])))
    return (abs(normalise(now[: len(before)]) - normalise(before)).sum(axis=1) / 2).tolist()
