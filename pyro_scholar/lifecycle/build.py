"""From settings and a corpus to a model and guide that are ready to train."""

from __future__ import annotations

import hashlib
import warnings
from dataclasses import replace
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from sklearn.utils import check_random_state

from pyro_scholar.analysis.fitted import default_names
from pyro_scholar.analysis.state import FitState, Origin
from pyro_scholar.analysis.verdict import Verdict
from pyro_scholar.core.arguments import is_whole
from pyro_scholar.core.recipe import Recipe
from pyro_scholar.core.version import __version__
from pyro_scholar.data.batch import Dataset
from pyro_scholar.data.corpus import Corpus, as_corpus
from pyro_scholar.data.metadata.covariates import Embedder
from pyro_scholar.data.text.blocks import keep_rows
from pyro_scholar.data.text.vectorizer import Counts, Preprocessing, Vectorizer
from pyro_scholar.data.text.vectors import load_vectors
from pyro_scholar.errors import InputError, ScholarWarning, listing, warn
from pyro_scholar.inference.contract import check_guide, check_model, check_weights
from pyro_scholar.inference.pair import Pair, isolated
from pyro_scholar.inference.start import MAX_DOCUMENTS, start_topics
from pyro_scholar.lifecycle import definitions
from pyro_scholar.lifecycle.choice import as_recipe, choose, is_open, name_of, with_changes
from pyro_scholar.lifecycle.settings import STORY, Settings, as_dict, check_settings
from pyro_scholar.parts.gaps import FillGaps
from pyro_scholar.parts.priors import start_values
from pyro_scholar.parts.schema import Schema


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
) -> tuple[FitState, Dataset]:
    """A state with every weight at its start, and the documents to train it on.

    `answers` are what the schema is to remember, in place of what this corpus would give.
    """
    check_settings(settings)
    classes = {kind: definitions.find(kind, getattr(settings, kind)) for kind in ("model", "guide")}
    seed = settings.random_state
    seed = int(seed if is_whole(seed, 0) else check_random_state(seed).randint(2**31))
    counted = counted or Counted(*Vectorizer.fit(corpus, settings.preprocessing or Preprocessing()))
    vectorizer, counts = counted.vectorizer, counted.counts
    kept, words = counts.status == "ok", vectorizer.vocabulary
    with isolated():
        recipe = as_recipe(settings.recipe)
        schema = _schema(settings, recipe, corpus, counted, kept, answers)
        pair = build_pair(settings, schema, classes, seed)
        if not (usable := schema.usable_rows(corpus))[kept].all():
            # Levels, scales and the background must come from the rows that are trained on.
            schema = _schema(settings, recipe, corpus, counted, kept & usable, answers)
            pair = build_pair(settings, schema, classes, seed)
        # Build it as `load` will, so that a model that could not be loaded fails before training.
        build_pair(settings, Schema.from_json(schema.to_json(), words, schema.tensors), classes)
        data = schema.encode(schema.corpus, schema.counts, observe=True)
        sites = check_model(pair, data, schema.n_topics)
        choice = choose(pair.model, sites) if is_open(settings.recipe) else name_of(settings.recipe)
        if (chosen := as_recipe(settings.recipe, choice.name)) != recipe:
            schema.tensors.pop("label_regressions", None)
            schema = replace(schema, recipe=chosen)
            pair = build_pair(settings, schema, classes, seed)
            data = schema.encode(schema.corpus, schema.counts, observe=True)
        _start(pair, schema, data, settings.guide_options or {}, seed)
    schema.training, schema.spell = None, str
    origin = Origin(
        as_dict(settings) | {"random_state": seed},
        definitions.describe("model", classes["model"]),
        definitions.describe("guide", classes["guide"]),
        corpus.text_column,
        corpus.id_column,
        fingerprint(data),
        {"pyro-scholar": __version__} | {name: version(name) for name in ("pyro-ppl", "torch")},
        choice,
        corpus.read_options,
    )
    untrained = pd.DataFrame(), Verdict(False, [], []), default_names(schema.n_topics)
    state = FitState(pair.model, pair.guide, schema, vectorizer, origin, *untrained, corpus, counts)
    return state, data


def build_for_prior(settings: Settings, data: Any) -> FitState:
    """A state to simulate from, which needs no start for its topics."""
    if data is None:
        raise InputError(
            "This Scholar is not fitted, so simulate needs documents for its vocabulary and "
            "metadata. Any will do: Corpus.from_counts(np.ones((n, n_words)), None, metadata)."
        )
    changes: dict[str, Any] = {"recipe": with_changes(settings.recipe, start="random")}
    # They are about the documents, which here give only a frame.
    with warnings.catch_warnings(action="ignore", category=ScholarWarning):
        return build(Settings(**as_dict(settings) | changes), as_corpus(data))[0]


def build_pair(settings: Settings, schema: Schema, classes: dict[str, type], seed: int = 0) -> Pair:
    options = {name: value for name in STORY if (value := getattr(settings, name)) is not None}
    options |= settings.model_options or {}
    with isolated(seed):
        model = definitions.build(classes["model"], schema, options=options)
        if gaps := schema.gaps():
            model.register_forward_pre_hook(FillGaps(gaps))
        options = settings.guide_options or {}
        guide = definitions.build(classes["guide"], model, schema, options=options)
    return Pair(model.eval(), guide.eval())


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


def _start(pair: Pair, schema: Schema, data: Dataset, options: dict[str, Any], seed: int) -> None:
    """Check the guide, and replace the guide with one whose topics have their start values."""
    with isolated(seed):
        check_guide(pair, data)
        common = None if schema.has_background else schema.frequencies.log()
        sample, vectors = data.spread(MAX_DOCUMENTS), None
        if meaning := schema.meaning:
            vectors = meaning.standardise(torch.tensor(sample.columns[meaning.column.key]))[
                0
            ].numpy()
        schema.start, centres = start_topics(
            pair, sample, schema.n_topics, schema.recipe, common, vectors
        )
        if centres is not None:
            schema.start_centres = torch.tensor(centres).to(schema.start)
    with isolated(seed + 1):
        pair.guide = type(pair.guide)(pair.model, schema, **options).eval()
        check_guide(pair, data)
        check_weights(pair, data, schema.recipe)
        sites = pair.read(data.batch([0, 1]))[0]
        if unknown := start_values(pair.model, schema).keys() - sites.keys():
            warn(f"start_from gives a start for {listing(sorted(unknown))}, which is not a site.")
