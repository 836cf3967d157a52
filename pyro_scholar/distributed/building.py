"""Build a fit when each process holds only its own part of the corpus.

They count their parts with one vocabulary. Each then gets the same random sample of the whole, from
which it builds the same model: its start, its scales and whatever else it asks of the corpus. The
totals of words are exact, and rows are added so that the sample lacks no level and no extreme.
"""

from __future__ import annotations

import hashlib
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from pyro_scholar.analysis.account import account_of_rows, left_out_of_training
from pyro_scholar.analysis.state import FitState
from pyro_scholar.data.batch import Dataset
from pyro_scholar.data.corpus import Corpus
from pyro_scholar.data.joining import joined_documents
from pyro_scholar.data.metadata.columns import find_column
from pyro_scholar.data.metadata.covariates import Covariates
from pyro_scholar.data.metadata.factors import Category, Number
from pyro_scholar.data.text.blocks import document_counts, keep_rows, stack_rows, word_counts
from pyro_scholar.data.text.vectorizer import Counts, Preprocessing, Tally, Vectorizer
from pyro_scholar.distributed.team import Team
from pyro_scholar.errors import InputError, ScholarWarning
from pyro_scholar.fitting.auto_topics import count_if_auto, with_n_topics
from pyro_scholar.fitting.build import Counted, build, fingerprint
from pyro_scholar.fitting.choice import with_changes
from pyro_scholar.fitting.settings import Settings, as_dict, check_settings
from pyro_scholar.parts.schema import Schema

SAMPLE = 50_000  # documents, which is as many as any start or summary reads


class Built(NamedTuple):
    """`state.corpus` is the sample with its added rows, `sample` the same in the model's terms."""

    state: FitState
    sample: Dataset
    part: Dataset | None  # None if the sample is the whole corpus
    drawn: tuple[Corpus, Counts | None]  # the random sample alone


def build_together(settings: Settings, part: Corpus, team: Team, answers: dict[str, Any]) -> Built:
    check_settings(settings)
    sizes = team.gather(len(part))
    start = sum(sizes[: team.rank])
    chosen = np.random.default_rng(0).choice(sum(sizes), min(SAMPLE, sum(sizes)), replace=False)
    is_drawn = np.isin(np.arange(start, start + len(part)), chosen)
    drawn = _pooled(part[is_drawn], team)
    drawn.whole_size = sum(sizes)
    options = settings.preprocessing or Preprocessing()
    vectorizer, counts = _count_together(part, options, drawn, team)
    drawn_counts = _pooled_counts(counts, is_drawn, team)
    topic_count = team.gather(count_if_auto(settings, drawn_counts))[0]  # one for all
    settings = with_n_topics(settings, topic_count)

    first = _probe(settings, drawn, Counted(vectorizer, drawn_counts))
    with team.together():
        is_used = first.usable_rows(part) & (counts.status == "ok")
        if is_used.sum() < 2:
            raise InputError("A process has fewer than two documents to train on. Use fewer.")
        used, matrix = (part if is_used.all() else part[is_used]), keep_rows(counts.matrix, is_used)
        is_added = np.zeros(len(part), bool)
        is_added[
            np.flatnonzero(is_used)[_telling_rows(first, used, is_drawn[is_used], team.size)]
        ] = True
    added = _pooled(part[is_added], team), _pooled_counts(counts, is_added, team)
    sample, sample_counts = _joined([drawn, added[0]]), _stacked([drawn_counts, added[1]])

    size = sum(team.gather(len(used)))
    totals = {
        "word_counts": sum(team.gather(word_counts(matrix))),
        "document_counts": sum(team.gather(document_counts(matrix))),
    }
    counted = Counted(vectorizer, sample_counts, totals)
    answers = answers | {"n_documents": size}
    if first.outcomes:  # the added rows may have most of the labels, and must not seem usual
        second = _probe(settings, sample, counted)
        frame = used.named_metadata
        for name, outcome in second.outcomes.items():
            with team.together():
                known = int(outcome.read(find_column(frame, name))[1].sum())
            share = sum(team.gather(known)) / size
            answers[outcome.key] = second.states[outcome.key] | {"known_share": share}
    state, data = build(settings, sample, answers, counted)
    with team.together():
        own = replace(state.schema.encode(used, matrix, observe=True), corpus_size=size)
    digest = hashlib.sha256("".join(team.gather(fingerprint(own))).encode()).hexdigest()
    told = team.gather(left_out_of_training(state.schema, part, counts))
    left_out = [entry for entries in told for entry in entries]
    state = replace(
        state,
        origin=replace(state.origin, data_sha256=digest),
        account=account_of_rows(part.account, sum(sizes), left_out),
        part=(part, counts),
        topic_count=topic_count,
    )
    return Built(state, data, own, (drawn, drawn_counts))


def _count_together(
    part: Corpus, options: Preprocessing, sample: Corpus, team: Team
) -> tuple[Vectorizer, Counts]:
    """As `Vectorizer.fit`, with the vocabulary that the whole corpus would give."""
    with team.together():
        tally = Tally.of(part, options, sample.texts)
    if tally.rules["stem"]:
        tally = tally.stemmed(sum(team.gather(tally.uses()), Counter()))
    spread = sum(team.gather(tally.spread()), Counter())
    return tally.counted(tally.select(spread, sum(team.gather(len(part)))))


def _probe(settings: Settings, corpus: Corpus, counted: Counted) -> Schema:
    """What the model asks of a corpus, without the time that its start takes."""
    recipe = with_changes(settings.recipe, start="random", label_regressions=False)
    changes: dict[str, Any] = {"recipe": recipe, "verbose": False}
    quick = Settings(**as_dict(settings) | changes)
    with warnings.catch_warnings(action="ignore", category=ScholarWarning):  # the next gives them
        return build(quick, corpus, None, counted)[0].schema


def _telling_rows(schema: Schema, part: Corpus, is_drawn: np.ndarray, n_parts: int) -> np.ndarray:
    """Of the rows that were not drawn: those with a new level or an extreme, and scarce labels."""
    frame, wanted = part.named_metadata, np.zeros(len(part), bool)
    order = np.argsort(~is_drawn, kind="stable")
    for columns in _level_columns(schema):
        cells = pd.concat([find_column(frame, name) for name in columns], axis=1).iloc[order]
        wanted[order[~cells.astype(str).duplicated().to_numpy()]] = True
    designs = (c.design for c in schema.columns.values() if isinstance(c, Covariates))
    for source in (s for design in designs for s in design.sources() if isinstance(s, Number)):
        numbers = source.read(find_column(frame, source.column))
        last = int(np.count_nonzero(~np.isnan(numbers))) - 1
        wanted[np.argsort(numbers)[[0, last, -1]]] = True  # the lowest, the highest and any blank
    for name in schema.outcomes:
        known = np.flatnonzero(find_column(frame, name).notna())
        if len(known) < len(part) / 2:
            wanted[np.random.default_rng(0).permutation(known)[: SAMPLE // n_parts]] = True
    return wanted & ~is_drawn


def _level_columns(schema: Schema) -> Iterator[list[str]]:
    """Each set of columns whose combinations are levels."""
    yield from ([name] for name, outcome in schema.outcomes.items() if outcome.levels)
    for column in (c for c in schema.columns.values() if isinstance(c, Covariates)):
        for factor in (factor for term in column.design.terms for factor in term.factors):
            parts = [factor] if isinstance(factor, Category) else getattr(factor, "parts", None)
            if parts:
                yield [each.column for each in parts]


def _pooled(rows: Corpus, team: Team) -> Corpus:
    return _joined(team.gather(rows))


def _joined(parts: list[Corpus]) -> Corpus:
    first = parts[0]
    places = None
    if first.places is not None:
        places = first.places.append([part.places for part in parts[1:]])
    return replace(
        first,
        ids=first.ids.append([part.ids for part in parts[1:]]),
        metadata=pd.concat([part.metadata for part in parts], ignore_index=True),
        frame_index=None,
        places=places,
        **joined_documents(parts),
    )


def _pooled_counts(counts: Counts, rows: np.ndarray, team: Team) -> Counts:
    matrix = sparse.csr_matrix(keep_rows(counts.matrix, rows), copy=True)
    return _stacked(team.gather(Counts(matrix, counts.status[rows], counts.unknown_share)))


def _stacked(parts: list[Counts]) -> Counts:
    status = np.concatenate([part.status for part in parts])
    shares = np.repeat([p.unknown_share for p in parts], [len(p.status) for p in parts])
    matrix = stack_rows(part.matrix for part in parts)
    return Counts(matrix, status, float(shares.sum() / max(1, len(shares))))
