"""From settings and a corpus to a model and guide that are ready to train."""

from __future__ import annotations

import hashlib
import warnings
from copy import copy
from dataclasses import replace
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from sklearn.utils import check_random_state
from torch import Tensor

from pyro_scholar.analysis.fitted import default_names
from pyro_scholar.analysis.state import FitState, Origin, RecipeChoice
from pyro_scholar.analysis.verdict import Verdict
from pyro_scholar.core.arguments import is_whole
from pyro_scholar.core.recipe import Recipe
from pyro_scholar.core.traps import keep_own_parameters
from pyro_scholar.core.version import __version__
from pyro_scholar.data.batch import Dataset
from pyro_scholar.data.corpus import Corpus, as_corpus
from pyro_scholar.data.metadata.covariates import Embedder
from pyro_scholar.data.text.blocks import keep_rows
from pyro_scholar.data.text.vectorizer import Counts, Preprocessing, Vectorizer
from pyro_scholar.data.text.vectors import load_vectors
from pyro_scholar.errors import InputError, ScholarWarning, must_be, warn
from pyro_scholar.fitting import definitions
from pyro_scholar.fitting.auto_topics import count_if_auto, with_n_topics
from pyro_scholar.fitting.choice import as_recipe, choose, is_open, name_of, with_changes
from pyro_scholar.fitting.settings import STORY, Settings, as_dict, check_settings, is_auto
from pyro_scholar.inference.contract import check_guide, check_model, check_weights
from pyro_scholar.inference.pair import Pair, isolated
from pyro_scholar.inference.start import MAX_DOCUMENTS, start_topics
from pyro_scholar.parts.gaps import FillGaps
from pyro_scholar.parts.priors import start_values
from pyro_scholar.parts.schema import Schema
from pyro_scholar.variational.survey import AtStart, TopicForm


class Counted(NamedTuple):
    """A corpus's counts. If it stands for a larger one, `totals` has that one's words."""

    vectorizer: Vectorizer
    counts: Counts
    totals: dict[str, Any] | None = None


def build(
    settings: Settings,
    corpus: Corpus,
    answers: dict[str, Any] | None = None,
    counted: Counted | None = None,
    start: Tensor | None = None,
    earlier_values: dict[str, Tensor] | None = None,
) -> tuple[FitState, Dataset]:
    """A state with every weight at its start, and the documents to train it on.

    `answers` are what the schema is to remember, in place of what this corpus would give, and
    `start` is where the topics are to start, in place of the recipe's. Sites that have
    `earlier_values` start at those.
    """
    check_settings(settings)
    classes = {kind: definitions.find(kind, getattr(settings, kind)) for kind in ("model", "guide")}
    seed = settings.random_state
    seed = int(seed if is_whole(seed, 0) else check_random_state(seed).randint(2**31))
    counted = counted or Counted(*Vectorizer.fit(corpus, settings.preprocessing or Preprocessing()))
    vectorizer, counts = counted.vectorizer, counted.counts
    topic_count = count_if_auto(settings, counts)
    settings = with_n_topics(settings, topic_count)
    kept, words = counts.status == "ok", vectorizer.vocabulary
    with isolated():
        recipe = as_recipe(settings.recipe)
        schema = _schema(settings, recipe, corpus, counted, kept, answers)
        model = _build_model(settings, schema, classes["model"], seed)
        if not (usable := schema.usable_rows(corpus))[kept].all():
            # Levels, scales and the background must come from the rows that are trained on.
            schema = _schema(settings, recipe, corpus, counted, kept & usable, answers)
            model = _build_model(settings, schema, classes["model"], seed)
        data = schema.encode(schema.corpus, schema.counts, observe=True)
        sites = check_model(model, classes["guide"], data, schema.n_topics)
        choice = choose(model, sites) if is_open(settings.recipe) else name_of(settings.recipe)
        if (chosen := as_recipe(settings.recipe, choice.name)) != recipe:
            schema = replace(schema, recipe=chosen)
            model = _build_model(settings, schema, classes["model"], seed)
            data = schema.encode(schema.corpus, schema.counts, observe=True)
        for idle in chosen.idle_settings():
            warn(f"The recipe's {idle}")
        started = copy(schema)  # the guide's, which also says where the topics start
        if start is None:
            start, started.start_centres = _find_start(model, schema, data, seed)
        started.start = start
        started.earlier_values = earlier_values or {}
        columns = set(schema.columns)
        pair = Pair(model, _build_guide(settings, model, started, classes["guide"], seed + 1))
        if schema.columns.keys() != columns:  # the guide asked for one of its own
            data = schema.encode(schema.corpus, schema.counts, observe=True)
        check_guide(pair, data)
        check_weights(pair, data, schema.recipe)
        if _is_users_own(settings):  # so that one that could not be loaded fails before training
            loaded = Schema.from_json(schema.to_json(), words, schema.tensors)
            build_pair(settings, loaded, classes)
    for each in (schema, started):
        each.seal()
    origin = _origin(as_dict(settings) | {"random_state": seed}, classes, choice, corpus, data)
    no_history = pd.DataFrame()
    untrained = Verdict(converged=False, dead_topics=[], duplicate_topics=[])
    names = default_names(schema.n_topics)
    state = FitState(
        pair.model,
        pair.guide,
        schema,
        vectorizer,
        origin,
        no_history,
        untrained,
        names,
        corpus,
        counts,
    )
    return replace(state, topic_count=topic_count), data


def _origin(
    settings: dict[str, Any],
    classes: dict[str, type],
    choice: RecipeChoice,
    corpus: Corpus,
    data: Dataset,
) -> Origin:
    versions = {name: version(name) for name in ("pyro-ppl", "torch")}
    return Origin(
        settings,
        definitions.describe("model", classes["model"]),
        definitions.describe("guide", classes["guide"]),
        corpus.text_column,
        corpus.id_column,
        fingerprint(data),
        {"pyro-scholar": __version__} | versions,
        choice,
        corpus.read_options,
    )


def _is_users_own(settings: Settings) -> bool:
    return any(
        getattr(settings, kind) not in definitions.builtin_names(kind)
        for kind in ("model", "guide")
    )


def build_for_prior(settings: Settings, data: Any) -> FitState:
    """A state to simulate from, which needs no start for its topics."""
    if data is None:
        raise InputError(
            "This Scholar is not fitted, so simulate needs documents for its vocabulary and "
            "metadata. Any will do: Corpus.from_counts(np.ones((n, n_words)), None, metadata)."
        )
    if is_auto(settings.n_topics):
        raise must_be("n_topics", "a number to simulate without a fit", settings.n_topics)
    changes: dict[str, Any] = {"recipe": with_changes(settings.recipe, start="random")}
    # They are about the documents, which here give only a frame.
    with warnings.catch_warnings(action="ignore", category=ScholarWarning):
        return build(Settings(**as_dict(settings) | changes), as_corpus(data))[0]


def build_pair(settings: Settings, schema: Schema, classes: dict[str, type]) -> Pair:
    """With no start, for saved weights to be loaded into."""
    model = _build_model(settings, schema, classes["model"], 0)
    return Pair(model, _build_guide(settings, model, schema, classes["guide"], 0))


def _build_model(settings: Settings, schema: Schema, definition: type, seed: int) -> Any:
    options = {name: value for name in STORY if (value := getattr(settings, name)) is not None}
    options |= settings.model_options or {}
    with isolated(seed):
        model = definitions.build(definition, schema, options=options)
    keep_own_parameters(model)
    if gaps := schema.gaps():
        model.register_forward_pre_hook(FillGaps(gaps))
    return model.eval()


def _build_guide(
    settings: Settings, model: Any, schema: Schema, definition: type, seed: int
) -> Any:
    with isolated(seed):
        guide = definitions.build(definition, model, schema, options=settings.guide_options or {})
    keep_own_parameters(guide)
    return guide.eval()


def fingerprint(data: Dataset) -> str:
    """A hash of exactly what training saw: the counts, and the metadata that the model used."""
    digest = hashlib.sha256()
    for array in data.arrays():
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def _schema(
    settings: Settings,
    recipe: Recipe,
    corpus: Corpus,
    counted: Counted,
    kept: np.ndarray,
    answers: dict[str, Any] | None,
) -> Schema:
    vectorizer, counts, totals = counted.vectorizer, counted.counts.matrix, counted.totals or {}
    vocabulary = vectorizer.vocabulary
    if kept.sum() < 2 or len(vocabulary) < 2:
        raise InputError(
            f"A fit needs at least two documents and two words, and has {kept.sum()} and "
            f"{len(vocabulary)}."
        )
    schema = Schema(
        int(settings.n_topics),
        vocabulary,
        recipe,
        settings.missing_covariates,
        settings.unseen_levels,
        bool(settings.background),
        states=dict(answers or {}),
        tensors={k: torch.tensor(v, dtype=torch.get_default_dtype()) for k, v in totals.items()},
        training=(corpus, counts) if kept.all() else (corpus[kept], keep_rows(counts, kept)),
        spell=vectorizer.spell,
        embedder=Embedder(settings.device, settings.verbose),
    )
    if settings.word_vectors is not None:
        vectors, covered = load_vectors(settings.word_vectors, vocabulary, settings.device)
        schema.tensor("word_vectors", lambda: vectors)
        state = {"tuned": bool(settings.tune_word_vectors), "coverage": float(covered.mean())}
        schema.states["word_vectors"] = state
        if covered.mean() < 0.5:
            warn(
                f"The word vectors cover only {covered.mean():.0%} of the vocabulary. Check that "
                "they are of the texts' language."
            )
    return schema


def _find_start(model: Any, schema: Schema, data: Dataset, seed: int) -> tuple[Tensor, Any]:
    """The topics, and their centres among the embeddings if the model observes any."""
    blank = AtStart(model, start_values(model, schema), TopicForm(model, schema))
    common = None if schema.has_background else schema.frequencies.log()
    sample = data.spread(MAX_DOCUMENTS)
    vectors = None
    if meaning := schema.meaning:
        vectors = meaning.standardise(torch.tensor(sample.columns[meaning.column.key]))[0].numpy()
    with isolated(seed), torch.no_grad():
        start, centres = start_topics(
            blank.run, sample, schema.n_topics, schema.recipe, common, vectors
        )
    return start, None if centres is None else torch.tensor(centres).to(start)
