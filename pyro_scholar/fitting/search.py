"""Many fits of one estimator, over K, seeds and resampled documents. See docs/search.md."""

from __future__ import annotations

import json
import os
import sys
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import asdict, dataclass, replace
from itertools import product
from numbers import Real
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
import torch
from scipy import sparse
from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm

from pyro_scholar.analysis.account import account_of_rows, describe_texts, left_out_by_status
from pyro_scholar.analysis.effects.robustness import measure
from pyro_scholar.analysis.fitted import Fitted
from pyro_scholar.analysis.state import FitState
from pyro_scholar.analysis.topics.topic_count import TopicCount, count_topics
from pyro_scholar.core.arguments import check_whole, is_whole
from pyro_scholar.core.files import check_writable, write_atomically
from pyro_scholar.core.version import __version__
from pyro_scholar.data.corpus import Corpus, as_corpus
from pyro_scholar.data.metadata.covariates import Embedder, Embeddings
from pyro_scholar.data.split import level_codes
from pyro_scholar.data.text.vectorizer import Counts, Preprocessing, Vectorizer
from pyro_scholar.data.text.vectors import load_vectors
from pyro_scholar.errors import (
    InputError,
    Message,
    Option,
    ScholarWarning,
    TrainingError,
    listing,
    must_be,
    warn,
)
from pyro_scholar.fitting import definitions
from pyro_scholar.fitting.auto_topics import choose_n_topics
from pyro_scholar.fitting.build import build_for_prior, fingerprint
from pyro_scholar.fitting.choice import as_recipe, is_open, with_changes
from pyro_scholar.fitting.migrations import EarlierSearch, find_earlier_search, migrate_identity
from pyro_scholar.fitting.run import train
from pyro_scholar.fitting.settings import Settings, as_dict, check_n_topics, is_auto
from pyro_scholar.fitting.storage import restore_like, save, settings_to_json
from pyro_scholar.parts.labels import as_mapping

SCORES = "scores.json"
DRAWS = 10  # of a resample, before a refusal is taken to be about the settings


def run_search(
    estimator: Settings,
    data: Any,
    n_topics: Any,
    seeds: Any,
    resample: float,
    cluster: str | None,
    test_size: float,
    folder: str | os.PathLike[str] | None,
    n_jobs: int,
) -> tuple[list[FitState], list[dict[str, Any]], Corpus, Corpus, TopicCount | None]:
    """Each run's state and scores, the corpus as counts, its held-out part, and any advice on K."""
    data = as_corpus(data)
    n_topics = estimator.n_topics if n_topics is None else n_topics
    topic_count = None
    if is_auto(n_topics):
        topic_count = choose_n_topics(_counts_of_all(estimator, data), estimator.verbose)
        n_topics = topic_count.n_topics
    sizes = _whole_numbers("n_topics", n_topics, 2)
    check_n_topics(max(sizes))
    if not isinstance(seeds, Iterable):
        seeds = range(check_whole("seeds", seeds, 1))
    wanted = list(product(sizes, _whole_numbers("seeds", seeds, 0)))
    if isinstance(resample, bool) or not isinstance(resample, Real) or not 0 < resample <= 1:
        raise must_be("resample", "a share above 0 and at most 1", resample)
    if not is_whole(n_jobs, -1, bools=True) or n_jobs == 0:
        raise must_be("n_jobs", "a whole number above 0, or -1", n_jobs)
    with tempfile.TemporaryDirectory() if folder is None else nullcontext(folder) as place:
        root = Path(place).expanduser().absolute()  # a process that is reused has an old cwd
        check_writable(root)
        earlier = find_earlier_search(root)
        if earlier and earlier.format == 1 and as_recipe(estimator.recipe).start == "graph":
            estimator = Settings(**as_dict(estimator))
            estimator.recipe = with_changes(estimator.recipe, start="nmf")
        options = float(resample), cluster, test_size, sizes[0], earlier
        plan, corpus = _Plan.of(estimator, data, *options)
        plan.refuse_others(root, estimator, earlier)
        if estimator.verbose:
            print(corpus.account, *describe_texts(plan.vectorizer), sep="\n", file=sys.stderr)
        places = {(size, seed): root / f"k{size}-seed{seed}" for size, seed in wanted}
        due = [run for run in wanted if not (places[run] / SCORES).is_file()]
        processes = max(1, min(joblib.effective_n_jobs(n_jobs), len(due)))
        pool = joblib.Parallel(processes, "loky", "generator_unordered", max_nbytes=None)
        finished = pool(joblib.delayed(_run)(plan, *run, places[run], Path.cwd()) for run in due)
        counter = {"total": len(wanted), "initial": len(wanted) - len(due), "unit": "run"}
        list(tqdm(finished, disable=not estimator.verbose, **counter))
        records = [_read(places[run] / SCORES) for run in wanted]
        states = [restore_like(estimator, places[run]) for run in wanted]
    notes = [_parts(note) for record in records for note in record["notes"]]
    for parts in dict.fromkeys(notes):
        warn(*parts)
    if len(sizes) > 1:
        topic_count = count_topics(_counts_of_all(estimator, data).matrix, estimator.verbose)
    return states, [record["scores"] for record in records], corpus, plan.test, topic_count


def _counts_of_all(estimator: Settings, corpus: Corpus) -> Counts:
    """As a fit would count them, so that its advice is the same. The runs warn of any fault."""
    with warnings.catch_warnings(action="ignore", category=ScholarWarning):
        return Vectorizer.fit(corpus, estimator.preprocessing or Preprocessing())[1]


@dataclass
class _CodeFile:
    """A file that the user named. Another process runs it on arrival, to know its classes."""

    path: Path

    def __reduce__(self) -> Any:
        return definitions.import_file, (self.path,)


@dataclass
class _Plan:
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

    @classmethod
    def of(
        cls,
        estimator: Settings,
        corpus: Corpus,
        resample: float,
        cluster: str | None,
        size: float,
        n_topics: int,
        earlier: EarlierSearch | None,
    ) -> tuple[_Plan, Corpus]:
        """Split and count. Give the whole corpus as counts, too.

        A search that an earlier release began keeps its own split and its own vectorizer.
        """
        answers = {}
        if isinstance(source := estimator.embeddings, str):  # runs see no texts
            embedder = Embedder(estimator.device, estimator.verbose)
            state = answers[f"whole embeddings {source}"] = Embeddings.fit(source, corpus, embedder)
            column = Embeddings(**state, embedder=embedder)
            corpus = corpus.with_embeddings(column.encode(corpus), source)
        rows = np.arange(len(corpus))
        frame = corpus.named_metadata
        units = rows if cluster is None else level_codes(frame, cluster, "cluster")
        numbered = replace(corpus, ids=pd.RangeIndex(len(corpus)))  # the user's ids may repeat
        group = cluster
        if earlier and cluster is None:  # It dealt out copies one by one, as groups of one row.
            numbered, group = replace(numbered, metadata=pd.DataFrame({"row": rows})), "row"
        held = np.isin(rows, numbered.split(size, group=group)[1].ids)
        preprocessing = estimator.preprocessing or Preprocessing()
        vectorizer, seen = Vectorizer.fit(corpus[~held], preprocessing)
        if earlier and earlier.vectorizer["source"] == vectorizer.source == "texts":
            vectorizer = Vectorizer.from_json(earlier.vectorizer, preprocessing.tokenizer)
            seen = vectorizer.count(corpus[~held])
        matrix = sparse.vstack([seen.matrix, vectorizer.count(corpus[held]).matrix], "csr")
        matrix = matrix[np.argsort(np.r_[rows[~held], rows[held]])]
        counted = replace(
            corpus, texts=None, tokens=None, counts=matrix, vocabulary=vectorizer.vocabulary
        )
        if not (worded := matrix.getnnz(axis=1) > 0)[held].any():
            problem = "No held-out document has a known word."
            raise InputError(problem, " Raise ", Option("test_size"), ".")
        wordless = left_out_by_status(corpus, np.where(worded, "ok", "no_known_words"))
        counted.account = account_of_rows(corpus.account, len(corpus), wordless)
        settings: dict[str, Any] = as_dict(estimator) | {"n_topics": None, "random_state": None}
        settings["cluster"] = cluster
        settings |= {"verbose": False, "preprocessing": replace(preprocessing, tokenizer=None)}
        classes = {kind: definitions.find(kind, settings[kind]) for kind in ("model", "guide")}
        chosen = "fast"
        if is_open(estimator.recipe):  # as every run will choose
            own: dict[str, Any] = {"n_topics": n_topics, "random_state": 0, "preprocessing": None}
            chosen = build_for_prior(Settings(**settings | own), counted[~held]).origin.choice.name
        identity = settings_to_json(settings | {"recipe": as_recipe(estimator.recipe, chosen)})
        identity |= {kind: definitions.describe(kind, found) for kind, found in classes.items()}
        identity |= {"data": _hash(counted), "test_size": joblib.hash(held), "cluster": cluster}
        identity |= {"resample": resample, "version": __version__}
        if (vectors := settings["word_vectors"]) is not None:
            identity["word_vectors"] = joblib.hash(load_vectors(vectors, vectorizer.vocabulary))
        used = [*classes.values(), *as_mapping(settings["labels"]).values()]
        modules: list[Any] = [sys.modules.get(getattr(each, "__module__", "")) for each in used]
        plan = cls(
            [_CodeFile(Path(m.__file__)) for m in modules if hasattr(m, "__scholar_source__")],
            settings,
            answers,
            replace(vectorizer, tokenizer=None),
            counted[worded & ~held],
            counted[worded & held],
            np.unique(units[worded & ~held], return_inverse=True)[1],
            resample,
            json.loads(json.dumps(identity)),
        )
        return plan, counted[worded]

    def refuse_others(self, root: Path, estimator: Settings, earlier: EarlierSearch | None) -> None:
        for path in sorted(root.glob(f"*/{SCORES}")):
            theirs = migrate_identity(_read(path)["identity"], self.identity)
            differ = [key for key, ours in self.identity.items() if theirs.get(key) != ours]
            # An earlier release read cells as text, so its hash of the same file is another.
            is_earlier = earlier is not None and path.parent in earlier.runs
            if is_earlier and differ == ["data"]:
                differ = [] if self.gives(restore_like(estimator, path.parent)) else differ
            if differ:
                raise InputError(
                    f"{str(root)!r} holds another search, which differs in {listing(differ)}. "
                    "Choose another folder, or delete that one."
                    + ' An earlier default recipe was "fast".'
                    * ("recipe" in differ)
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


def _run(plan: _Plan, size: int, seed: int, place: Path, directory: Path) -> None:
    """Fit, save and score. The scores are written last, and mark the run as finished."""
    os.chdir(directory)  # settings may name files, and a process outlives the call that made it
    own: dict[str, Any] = {"n_topics": size, "random_state": seed, "preprocessing": None}
    with _one_thread(), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ScholarWarning)
        try:
            state = _fit_resample(
                Settings(**plan.settings | own), plan, np.random.default_rng(seed)
            )
        except TrainingError as error:
            raise TrainingError(f"With {size} topics and seed {seed}: ", error) from None
        scores = {"n_topics": size, "seed": seed} | measure(Fitted(state), plan.test)
    # It was fitted on counts, but the saved model should read texts like any other.
    settings = state.origin.settings | {"preprocessing": plan.settings["preprocessing"]}
    model, guide = plan.identity["model"], plan.identity["guide"]
    origin = replace(state.origin, settings=settings, model=model, guide=guide)
    save(Fitted(replace(state, vectorizer=plan.vectorizer, origin=origin)), place)
    notes = [Message(entry.message).parts for entry in caught]
    record = {"scores": scores, "notes": notes, "identity": plan.identity}
    write_atomically(place / SCORES, json.dumps(record, indent=1, default=asdict).encode())


def _parts(note: str | list[Any]) -> tuple[str | Option, ...]:
    """A saved note, which is plain text or a list of texts and options."""
    parts = [note] if isinstance(note, str) else note
    return tuple(part if isinstance(part, str) else Option(**part) for part in parts)


def _fit_resample(settings: Settings, plan: _Plan, generator: np.random.Generator) -> FitState:
    """A draw can lose a column's rare level and leave it constant. That shows before training."""
    refusal = None
    for _ in range(DRAWS):
        try:
            state = train(settings, plan.draw(generator), answers=plan.answers)
        except InputError as error:
            if plan.resample == 1:
                raise
            refusal = error
        else:
            if refusal:
                state.account.notes.append("A resample could not be fitted, and was drawn again.")
            return state
    raise InputError(refusal, f" (This was so in {DRAWS} resamples.)")


@contextmanager
def _one_thread() -> Iterator[None]:
    """Sums depend on the number of threads, and a run must not depend on `n_jobs`."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        torch.set_num_threads(before)


def _read(path: Path) -> dict[str, Any]:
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


def _whole_numbers(name: str, given: Any, least: int) -> list[int]:
    values: list[Any] = list(given) if isinstance(given, Iterable) else [given]
    return list(dict.fromkeys(check_whole(name, value, least) for value in values or [given]))
