"""What the runs of a search share: their counts, their split, and a record of their settings."""

from __future__ import annotations

import json
import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from scipy import sparse

from pyro_scholar.analysis.account import account_of_rows, left_out_by_status
from pyro_scholar.analysis.state import FitState
from pyro_scholar.core.recipe import Recipe
from pyro_scholar.core.version import __version__
from pyro_scholar.data.corpus import Corpus
from pyro_scholar.data.metadata.covariates import Embedder, Embeddings
from pyro_scholar.data.split import level_codes
from pyro_scholar.data.text.vectorizer import Preprocessing, Vectorizer
from pyro_scholar.data.text.vectors import load_vectors
from pyro_scholar.errors import (
    InputError,
    Option,
    listing,
)
from pyro_scholar.fitting import definitions
from pyro_scholar.fitting.build import build_for_prior, fingerprint
from pyro_scholar.fitting.choice import as_recipe, is_open
from pyro_scholar.fitting.migrations import EarlierSearch, migrate_identity
from pyro_scholar.fitting.settings import Settings, as_dict
from pyro_scholar.fitting.storage import restore_like, settings_to_json
from pyro_scholar.parts.labels import as_mapping

SCORES = "scores.json"
DRAWS = 10  # of a resample, before a refusal is taken to be about the settings


@dataclass
class _CodeFile:
    """A file that the user named. Another process runs it on arrival, to know its classes."""

    path: Path

    def __reduce__(self) -> Any:
        return definitions.import_file, (self.path,)


@dataclass
class SearchPlan:
    """What every run needs. `code` must stay first, since fields are unpickled in order."""

    code: list[_CodeFile]
    settings: dict[str, Any]
    answers: dict[str, Any]  # for each run's schema, which cannot tell a model from its vectors
    vectorizer: Vectorizer
    train: Corpus
    test: Corpus
    units: np.ndarray  # for each training document, the number of what is drawn with it
    resample: float
    identity: dict[str, Any]

    def refuse_others(self, root: Path, estimator: Settings, earlier: EarlierSearch | None) -> None:
        for path in sorted(root.glob(f"*/{SCORES}")):
            theirs = migrate_identity(read_scores(path)["identity"], self.identity)
            differ = [key for key, ours in self.identity.items() if theirs.get(key) != ours]
            # An earlier release read cells as text, so its hash of the same file is another.
            is_earlier = earlier is not None and path.parent in earlier.runs
            if is_earlier and differ == ["data"]:
                differ = [] if self.gives(restore_like(estimator, path.parent)) else differ
            if differ:
                raise InputError(
                    f"{str(root)!r} holds another search, which differs in {listing(differ)}. "
                    "Choose another folder, or delete that one."
                )

    def gives(self, run: FitState) -> bool:
        """Whether this run's seed draws the very counts and covariates that it was trained on."""
        generator = np.random.default_rng(run.origin.settings["random_state"])
        for _ in range(DRAWS):
            drawn = self.draw(generator)
            with suppress(InputError):  # Other documents may not suit the run's coding.
                drawn = drawn[run.schema.usable_rows(drawn)]
                data = run.schema.encode(drawn, drawn.counts, observe=True)
                if fingerprint(data) == run.origin.data_sha256:
                    return True
        return False

    def draw(self, generator: np.random.Generator) -> Corpus:
        total = self.units.max() + 1
        chosen = generator.permutation(total)[: max(1, round(self.resample * total))]
        return self.train[np.isin(self.units, chosen)]


def plan_search(
    estimator: Settings,
    corpus: Corpus,
    resample: float,
    cluster: str | None,
    test_size: float,
    n_topics: int,
    earlier: EarlierSearch | None,
) -> tuple[SearchPlan, Corpus]:
    """Split and count. Give the whole corpus as counts, too.

    A search that an earlier release began keeps its own split and its own vectorizer.
    """
    corpus, answers = _with_vectors(estimator, corpus)
    units = np.arange(len(corpus))
    if cluster is not None:
        units = level_codes(corpus.named_metadata, cluster, "cluster")
    is_held = _hold_out(corpus, test_size, cluster, earlier)
    preprocessing = estimator.preprocessing or Preprocessing()
    vectorizer, counted = _count(corpus, is_held, preprocessing, earlier)

    has_words = counted.counts.getnnz(axis=1) > 0
    if not has_words[is_held].any():
        problem = "No held-out document has a known word."
        raise InputError(problem, " Raise ", Option("test_size"), ".")
    wordless = left_out_by_status(corpus, np.where(has_words, "ok", "no_known_words"))
    counted.account = account_of_rows(corpus.account, len(corpus), wordless)

    settings: dict[str, Any] = as_dict(estimator) | {
        "n_topics": None,
        "random_state": None,
        "cluster": cluster,
        "verbose": False,
        "preprocessing": replace(preprocessing, tokenizer=None),
    }
    classes = {kind: definitions.find(kind, settings[kind]) for kind in ("model", "guide")}
    recipe = _recipe_of_runs(settings, counted[~is_held], n_topics)
    identity = settings_to_json(settings | {"recipe": recipe})
    identity |= {kind: definitions.describe(kind, found) for kind, found in classes.items()}
    identity |= {"data": _hash(counted), "test_size": joblib.hash(is_held), "cluster": cluster}
    identity |= {"resample": resample, "version": __version__}
    if estimator.word_vectors is not None:
        vectors = load_vectors(estimator.word_vectors, vectorizer.vocabulary)
        identity["word_vectors"] = joblib.hash(vectors)

    is_trained = has_words & ~is_held
    plan = SearchPlan(
        code=_code_files([*classes.values(), *as_mapping(estimator.labels).values()]),
        settings=settings,
        answers=answers,
        vectorizer=replace(vectorizer, tokenizer=None),
        train=counted[is_trained],
        test=counted[has_words & is_held],
        units=np.unique(units[is_trained], return_inverse=True)[1],
        resample=resample,
        identity=json.loads(json.dumps(identity)),
    )
    return plan, counted[has_words]


def _with_vectors(estimator: Settings, corpus: Corpus) -> tuple[Corpus, dict[str, Any]]:
    """Runs see no texts, so any embeddings become a column, and their schemas are told so."""
    source = estimator.embeddings
    if not isinstance(source, str):
        return corpus, {}
    embedder = Embedder(estimator.device, estimator.verbose)
    state = Embeddings.fit(source, corpus, embedder)
    vectors = Embeddings(**state, embedder=embedder).encode(corpus)
    return corpus.with_embeddings(vectors, source), {f"whole embeddings {source}": state}


def _hold_out(
    corpus: Corpus, test_size: float, cluster: str | None, earlier: EarlierSearch | None
) -> np.ndarray:
    rows = np.arange(len(corpus))
    numbered = replace(corpus, ids=pd.RangeIndex(len(corpus)))  # the user's ids may repeat
    group = cluster
    if earlier and cluster is None:  # It dealt out copies one by one, as groups of one row.
        numbered = replace(numbered, metadata=pd.DataFrame({"row": rows}))
        group = "row"
    _, test = numbered.split(test_size, group=group)
    return np.isin(rows, test.ids)


def _count(
    corpus: Corpus, is_held: np.ndarray, preprocessing: Preprocessing, earlier: EarlierSearch | None
) -> tuple[Vectorizer, Corpus]:
    """The whole corpus as counts, of a vocabulary that is chosen without the held-out part."""
    vectorizer, seen = Vectorizer.fit(corpus[~is_held], preprocessing)
    if earlier and earlier.vectorizer["source"] == vectorizer.source == "texts":
        vectorizer = Vectorizer.from_json(earlier.vectorizer, preprocessing.tokenizer)
        seen = vectorizer.count(corpus[~is_held])
    unseen = vectorizer.count(corpus[is_held])
    stacked = sparse.vstack([seen.matrix, unseen.matrix], "csr")
    rows = np.concatenate([np.flatnonzero(~is_held), np.flatnonzero(is_held)])
    counts = stacked[np.argsort(rows)]
    words = vectorizer.vocabulary
    return vectorizer, replace(corpus, texts=None, tokens=None, counts=counts, vocabulary=words)


def _recipe_of_runs(settings: dict[str, Any], train: Corpus, n_topics: int) -> Recipe:
    """The recipe that every run will choose."""
    if not is_open(settings["recipe"]):
        return as_recipe(settings["recipe"])
    own: dict[str, Any] = {"n_topics": n_topics, "random_state": 0, "preprocessing": None}
    choice = build_for_prior(Settings(**settings | own), train).origin.choice
    return as_recipe(settings["recipe"], choice.name)


def _code_files(used: list[Any]) -> list[_CodeFile]:
    modules: list[Any] = [sys.modules.get(getattr(each, "__module__", "")) for each in used]
    named = [module for module in modules if hasattr(module, "__scholar_source__")]
    return [_CodeFile(Path(module.__file__)) for module in named]


def read_scores(path: Path) -> dict[str, Any]:
    try:
        record = json.loads(path.read_bytes())
        return {key: record[key] for key in ("scores", "notes", "identity")}
    except (ValueError, KeyError, TypeError):
        raise InputError(
            f"{str(path)!r} cannot be read. Delete it to fit that run again."
        ) from None


def _hash(corpus: Corpus) -> str:
    counts = corpus.counts
    cells = [array.astype(np.int64) for array in (counts.data, counts.indices, counts.indptr)]
    # A categorical's repr has its order of levels.
    columns = [(name, repr(c.dtype), c.tolist()) for name, c in corpus.metadata.items()]
    return joblib.hash([cells, corpus.vocabulary, columns])
