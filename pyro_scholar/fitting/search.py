"""Many fits of one estimator, over K, seeds and resampled documents."""

from __future__ import annotations

import json
import os
import sys
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, replace
from itertools import product
from numbers import Real
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import torch
from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm

from pyro_scholar.analysis.account import describe_texts
from pyro_scholar.analysis.effects.robustness import measure
from pyro_scholar.analysis.fitted import Fitted
from pyro_scholar.analysis.state import FitState
from pyro_scholar.analysis.topics.topic_count import TopicCount, count_topics
from pyro_scholar.core.arguments import check_whole, is_whole
from pyro_scholar.core.files import check_writable, write_atomically
from pyro_scholar.data.corpus import Corpus, as_corpus
from pyro_scholar.data.text.vectorizer import Counts, Preprocessing, Vectorizer
from pyro_scholar.errors import (
    InputError,
    Message,
    Option,
    ScholarWarning,
    TrainingError,
    must_be,
    warn,
)
from pyro_scholar.fitting.auto_topics import choose_n_topics
from pyro_scholar.fitting.choice import as_recipe, with_changes
from pyro_scholar.fitting.migrations import find_earlier_search
from pyro_scholar.fitting.run import train
from pyro_scholar.fitting.search_plan import DRAWS, SCORES, SearchPlan, plan_search, read_scores
from pyro_scholar.fitting.settings import Settings, as_dict, check_n_topics, is_auto
from pyro_scholar.fitting.storage import restore_like, save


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
    sizes = _as_list(n_topics)
    for size in sizes:
        check_n_topics(size)
    sizes = _whole_numbers("n_topics", sizes, 2)
    if not isinstance(seeds, Iterable):
        seeds = range(check_whole("seeds", seeds, 1))
    wanted = list(product(sizes, _whole_numbers("seeds", _as_list(seeds), 0)))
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
        plan, corpus = plan_search(
            estimator, data, float(resample), cluster, test_size, sizes[0], earlier
        )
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
        records = [read_scores(places[run] / SCORES) for run in wanted]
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


def _run(plan: SearchPlan, size: int, seed: int, place: Path, directory: Path) -> None:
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


def _fit_resample(settings: Settings, plan: SearchPlan, generator: np.random.Generator) -> FitState:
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


def _as_list(given: Any) -> list[Any]:
    is_several = isinstance(given, Iterable) and not isinstance(given, str)
    return list(given) if is_several else [given]


def _whole_numbers(name: str, values: list[Any], least: int) -> list[int]:
    if not values:
        raise must_be(name, "one number or more", values)
    checked = [check_whole(name, value, least) for value in values]
    return list(dict.fromkeys(checked))
