"""The documents that a report rests on, and the notes that its sections collect."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pyro_scholar.analysis.fitted import Documents, Fitted, count, encode, read_corpus
from pyro_scholar.analysis.seen import is_seen
from pyro_scholar.analysis.topics.shares import read_shares
from pyro_scholar.data.batch import sample_rows
from pyro_scholar.data.corpus import Corpus
from pyro_scholar.data.metadata.covariates import Embeddings
from pyro_scholar.data.text.vectorizer import Counts
from pyro_scholar.errors import InputError, Message, ScholarWarning

MAX_DOCUMENTS = 20_000


@dataclass
class Evidence:
    """At most `MAX_DOCUMENTS` documents, read once.

    Attributes:
        whole, rows: The corpus, and the positions in it that were sampled.
        documents: The sample, of which `documents.rows` have words and can be scored.
        counted: The same sample, in the form that is quickest for an analysis to read again.
        shares: Those of `documents.rows` in the topics that are shown, on the report's scale.
        is_seen: Which of those the fit was trained on.
    """

    whole: Corpus
    rows: np.ndarray
    documents: Documents
    counted: Corpus
    shares: np.ndarray
    is_seen: np.ndarray

    @classmethod
    def of(cls, fit: Fitted, data: Any, scale: str, sampled: bool = True) -> Evidence:
        whole, schema = read_corpus(fit, data), fit.schema_
        rows, corpus = sample_rows(len(whole), MAX_DOCUMENTS if sampled else len(whole)), whole
        if len(rows) < len(whole):
            corpus = whole[rows]
        if whole is fit.corpus_:
            kept = count(fit, whole)
            counts = Counts(kept.matrix[rows], kept.status[rows], kept.unknown_share)
        else:
            counts = count(fit, corpus)
        documents = encode(schema, corpus, counts).with_words()
        needs_texts = any(isinstance(column, Embeddings) for column in schema.columns.values())
        counted = corpus
        if corpus is not fit.corpus_ and not needs_texts:
            words: Any = {"counts": counts.matrix, "vocabulary": list(schema.vocabulary)}
            counted = replace(corpus, texts=None, tokens=None, **words)
        seen = is_seen(fit, documents.data.matrix) | (whole is fit.corpus_)
        return cls(whole, rows, documents, counted, read_shares(fit, documents.data, scale), seen)

    @property
    def total(self) -> int:
        return self.whole.whole_size or len(self.whole)


@contextmanager
def noting(notes: list[str], part: str) -> Iterator[list[Message]]:
    """Keep the warnings of a part of the page for its reader. A refusal skips just that part."""
    refusal: list[Message] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ScholarWarning)
        try:
            yield refusal
        except InputError as error:
            refusal.append(Message(f"The report has no {part}. ", error))
    for entry in caught:
        if not issubclass(entry.category, ScholarWarning):
            warnings.warn_explicit(entry.message, entry.category, entry.filename, entry.lineno)
    ours = [str(entry.message) for entry in caught if issubclass(entry.category, ScholarWarning)]
    notes[:] = dict.fromkeys([*notes, *map(str, refusal), *ours])
