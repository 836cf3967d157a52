"""From an estimator's settings and a corpus to a trained model and guide."""

from __future__ import annotations

import hashlib
import json
import re
import sys
from importlib.metadata import version
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from scipy.sparse import csr_matrix
from sklearn.utils import check_random_state

from pyro_scholar import __version__, definitions
from pyro_scholar.analysis.fitted import default_names
from pyro_scholar.analysis.scoring import topic_shares
from pyro_scholar.analysis.topics import components
from pyro_scholar.analysis.verdict import judge
from pyro_scholar.data.batch import Dataset, row_hashes
from pyro_scholar.data.blocks import keep_rows
from pyro_scholar.data.columns import has_column
from pyro_scholar.data.corpus import Corpus
from pyro_scholar.data.schema import Schema
from pyro_scholar.data.vectorizer import Preprocessing, Vectorizer
from pyro_scholar.data.vectors import load_vectors
from pyro_scholar.errors import InputError, listing, warn
from pyro_scholar.inference.checkpoint import Checkpoint
from pyro_scholar.inference.contract import check_guide, check_model
from pyro_scholar.inference.pair import Pair, isolated
from pyro_scholar.inference.parallel import find_device
from pyro_scholar.inference.start import start_topics
from pyro_scholar.inference.training import train
from pyro_scholar.parts.labels import as_mapping
from pyro_scholar.recipe import as_recipe

if TYPE_CHECKING:
    from pyro_scholar.estimator import Scholar

# Settings of the estimator that are passed on to the model, if they are set.
STORY = (
    "labels",
    "label_covariates",
    "label_weight",
    "prevalence",
    "content",
    "interactions",
    "sparsity",
)


def fit_estimator(fit: Scholar, corpus: Corpus, checkpoint: Any = None) -> None:
    """Train, and only then replace the estimator's fitted state."""
    _check_settings(fit)
    device = find_device(fit.device)
    model_class = definitions.find("model", fit.model)
    guide_class = definitions.find("guide", fit.guide)
    seed = fit.random_state
    seed = int(seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31))
    vectorizer, counts = Vectorizer.fit(corpus, fit.preprocessing or Preprocessing())
    classes, kept = (model_class, guide_class), counts.status == "ok"
    schema = _schema(fit, corpus, counts.matrix, kept, vectorizer.vocabulary)
    pair = build_pair(fit, schema, *classes, seed)
    if not (usable := schema.usable_rows(corpus))[kept].all():
        # Levels, scales and the background must come from the rows that are trained on.
        schema = _schema(fit, corpus, counts.matrix, kept & usable, vectorizer.vocabulary)
        pair = build_pair(fit, schema, *classes, seed)
    # Build it as `load` will, so that a model that could not be loaded fails before training.
    build_pair(fit, Schema.from_json(schema.to_json(), schema.vocabulary, schema.tensors), *classes)
    _warn_of_left_out(corpus, np.where(usable, counts.status, "missing_covariate"))
    data = schema.encode(schema.corpus, schema.counts, observe=True)
    _start(pair, schema, data, fit.guide_options or {}, seed)
    if fit.verbose:
        _announce(schema, len(data))
    origin = {
        "settings": fit.get_params(deep=False) | {"random_state": seed},
        "model": definitions.describe("model", model_class),
        "guide": definitions.describe("guide", guide_class),
        "text_column": corpus.text_column,
        "id_column": corpus.id_column,
        "data_sha256": fingerprint(data),
        "versions": {"pyro-scholar": __version__} | {n: version(n) for n in ("pyro-ppl", "torch")},
    }
    progress = checkpoint and Checkpoint(Path(checkpoint).expanduser(), _identity(origin, schema))
    history = train(pair, data, schema.recipe, seed, fit.verbose, progress, device)
    schema.training = None
    if schema.outcomes:  # so that effects can tell the documents that a label has shaped
        schema.tensors["supervised"] = torch.from_numpy(np.unique(row_hashes(data.matrix)))
    fit.model_, fit.guide_, fit.schema_, fit.history_ = pair.model, pair.guide, schema, history
    fit.corpus_, fit._counts, fit._vectorizer = corpus, counts, vectorizer
    fit.topic_names_ = default_names(schema.n_topics)
    fit._origin = origin
    sample = schema.blank(data.spread(2000).matrix)
    fit.verdict_ = judge(history["loss"].to_numpy(), topic_shares(fit, sample), components(fit))
    if not fit.verdict_.ok:
        warn(str(fit.verdict_))


def build_pair(
    fit: Scholar, schema: Schema, model_class: type, guide_class: type, seed: int = 0
) -> Pair:
    options = {name: value for name in STORY if (value := getattr(fit, name)) is not None}
    with isolated(seed):
        model = definitions.build(model_class, schema, options=options | (fit.model_options or {}))
        guide = definitions.build(guide_class, model, schema, options=fit.guide_options or {})
    return Pair(model.eval(), guide.eval())


def attach_target(corpus: Corpus, labels: Any, y: Any) -> Corpus:
    """scikit-learn's `y` is the label, if one is named and the data has no such column."""
    names = list(as_mapping(labels))
    if y is None or len(names) != 1 or has_column(corpus.metadata, names[0]):
        return corpus
    if len(y) != len(corpus):
        raise InputError(f"There are {len(corpus):,} documents but {len(y):,} values in y.")
    values = y.array if isinstance(y, pd.Series) else list(y)
    return corpus.with_metadata(corpus.metadata.assign(**{names[0]: values}))


def fingerprint(data: Dataset) -> str:
    """A hash of exactly what training saw: the counts, and the metadata that the model used."""
    digest = hashlib.sha256()
    for array in data.arrays():
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def _identity(origin: dict[str, Any], schema: Schema) -> str:
    """A hash of all that decides the course of training."""
    names = (*STORY, "model_options", "guide_options", "random_state")
    decisive = origin | {"settings": [origin["settings"][name] for name in names]}
    constants = {name: tensor.shape for name, tensor in schema.tensors.items()}
    text = json.dumps([decisive, schema.to_json(), constants], default=_describe)
    return hashlib.sha256(text.encode()).hexdigest()


def _describe(value: Any) -> str:
    return re.sub(r" at 0x[0-9a-f]+", "", repr(value))  # an address differs in every process


def _check_settings(fit: Scholar) -> None:
    for name, least in (("n_topics", 2), ("refine_steps", 0)):
        value = getattr(fit, name)
        if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
            raise InputError(f"{name}= must be a whole number, {least} or more, not {value!r}.")
    seed = fit.random_state
    if not (seed is None or isinstance(seed, np.random.RandomState)) and not (
        isinstance(seed, Integral) and 0 <= int(seed) < 2**32
    ):
        raise InputError(f"random_state= must be a whole number from 0 to 2**32, not {seed!r}.")
    if fit.tune_word_vectors and fit.word_vectors is None:
        raise InputError("tune_word_vectors= needs word_vectors=.")


def _schema(
    fit: Scholar, corpus: Corpus, counts: csr_matrix, kept: np.ndarray, vocabulary: list[str]
) -> Schema:
    if kept.sum() < 2 or len(vocabulary) < 2:
        raise InputError(
            f"A fit needs at least two documents and two words, and has {kept.sum()} and "
            f"{len(vocabulary)}."
        )
    schema = Schema(
        int(fit.n_topics),
        vocabulary,
        as_recipe(fit.recipe),
        fit.missing_covariates,
        fit.unseen_levels,
        bool(fit.background),
        training=(corpus, counts) if kept.all() else (corpus[kept], keep_rows(counts, kept)),
    )
    if fit.word_vectors is not None:
        vectors, covered = load_vectors(fit.word_vectors, vocabulary)
        schema.tensor("word_vectors", lambda: vectors)
        state = {"tuned": bool(fit.tune_word_vectors), "coverage": float(covered.mean())}
        schema.states["word_vectors"] = state
        if covered.mean() < 0.5:
            warn(f"The word vectors cover only {covered.mean():.0%} of the vocabulary.")
    return schema


def _start(pair: Pair, schema: Schema, data: Dataset, options: dict[str, Any], seed: int) -> None:
    """Check the contract, and replace the guide with one whose topics have their start values."""
    with isolated(seed):
        check_model(pair.model, data, schema.n_topics)
        check_guide(pair, data)
        schema.start = start_topics(pair, data, schema.n_topics, schema.recipe)
    with isolated(seed + 1):
        pair.guide = type(pair.guide)(pair.model, schema, **options).eval()
        check_guide(pair, data)


def _warn_of_left_out(corpus: Corpus, status: np.ndarray) -> None:
    reasons = {
        "have no known word": np.isin(status, ["empty", "no_known_words"]),
        "lack a covariate": status == "missing_covariate",
    }
    for reason, rows in reasons.items():
        if rows.any():
            warn(
                f"{rows.sum():,} of {len(rows):,} documents {reason}, and are left out of "
                f"training: {listing(corpus.ids[rows], 5)}."
            )


def _announce(schema: Schema, n_documents: int) -> None:
    lines = [f"{n_documents:,} documents, {schema.n_words:,} words, {schema.n_topics} topics."]
    for name in schema.outcomes:
        if family := schema.states.get(f"family {name}"):
            lines.append(f"The label {name!r} is taken to be {family}.")
    if vectors := schema.states.get("word_vectors"):
        lines.append(f"The word vectors cover {vectors['coverage']:.1%} of the vocabulary.")
    print(*lines, file=sys.stderr)
