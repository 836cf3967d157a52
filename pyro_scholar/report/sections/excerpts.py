"""A document as the page quotes it: its metadata, and the passage that shows a topic."""

from __future__ import annotations

import textwrap
from collections.abc import Collection
from typing import Any

import numpy as np
import regex

from pyro_scholar.analysis import views
from pyro_scholar.analysis.fitted import Fitted
from pyro_scholar.analysis.topics.documents import text_of
from pyro_scholar.analysis.topics.words import top_indices
from pyro_scholar.data.corpus import Corpus
from pyro_scholar.report.evidence import Evidence

PIECE, EXCERPT, MAX_TEXT, MAX_READ = 120, 300, 1500, 60_000  # characters
PLAIN_FIELDS, MAX_FIELDS = 4, 60  # of the columns that nothing used
_SENTENCE = regex.compile(r"(?<=[.!?؟।] |[。！？])")


def excerpts(
    fit: Fitted,
    evidence: Evidence,
    wanted: list[tuple[int, np.ndarray]],
    used: Collection[str],
) -> list[dict[str, Any]]:
    """For each place among the scored documents, by the scores of a topic's words."""
    corpus, rows = evidence.documents.corpus, evidence.documents.rows
    pieces = [_pieces(_text(fit, evidence, place)) for place, _ in wanted]
    flat = [piece for own in pieces for piece in own]
    if corpus.texts is None or not flat:
        counts = None
    else:
        counts = fit.state_.vectorizer.count(Corpus.from_texts(flat)).matrix.sign()
    starts, found = np.cumsum([0, *map(len, pieces)]), []
    for (place, scores), own, start in zip(wanted, pieces, starts, strict=False):
        merit = np.zeros(len(own))
        if counts is not None:
            merit = counts[start : start + len(own)] @ np.sqrt(scores.clip(min=0))
        fields = _fields(corpus, rows[place], used)
        found.append(
            {"id": views.shorten(corpus.ids[rows[place]], 80)} | fields | _best(own, merit)
        )
    return found


def used_columns(fit: Fitted) -> set[str]:
    used = set(fit.schema_.outcomes)
    for column in fit.schema_.columns.values():
        used.update(column.design.columns if hasattr(column, "design") else ())
    return used


def _text(fit: Fitted, evidence: Evidence, place: int) -> str:
    documents = evidence.documents
    if (text := text_of(documents.corpus, documents.rows[place])) is None:
        cells = documents.data.matrix[place]
        pairs = ((cells.indices[i], cells.data[i]) for i in top_indices(cells.data, 25))
        text = ", ".join(f"{fit.schema_.vocabulary[word]} ×{times}" for word, times in pairs)
    return views.shorten(text[: 2 * MAX_READ], MAX_READ)


def _pieces(text: str) -> list[str]:
    """Sentences, or parts of long ones, which join to give the text."""
    wrap = textwrap.TextWrapper(PIECE, drop_whitespace=False, break_on_hyphens=False).wrap
    parts = ([s] if len(s) <= PIECE else wrap(s) for s in _SENTENCE.split(text) if s)
    return [piece for each in parts for piece in each] or [""]


def _best(pieces: list[str], merit: np.ndarray) -> dict[str, Any]:
    """The run of pieces with most merit, and the text on either side of it."""
    text, edges = "".join(pieces), np.cumsum([0, *map(len, pieces)])
    ends, sums = edges.searchsorted(edges[:-1] + EXCERPT, "right") - 1, np.r_[0, merit.cumsum()]
    first = int(((sums[ends] - sums[:-1]) * (merit > 0)).round(9).argmax())
    start, end = (0, len(text)) if len(text) < EXCERPT + 60 else edges[[first, ends[first]]]
    low = edges[edges.searchsorted(min(start - MAX_TEXT // 3, len(text) - MAX_TEXT))]
    high = edges[edges.searchsorted(low + MAX_TEXT, "right") - 1]
    return {
        "before": "… " * bool(low) + text[low:start],
        "passage": text[start:end],
        "after": text[end:high] + "…" * bool(high < len(text)),
    }


def _fields(corpus: Corpus, row: int, used: Collection[str]) -> dict[str, Any]:
    """Every column that was used is shown, and a few more. The others are folded away."""
    cells = corpus.metadata.iloc[[row]].astype(object).iloc[0]
    cells = cells[cells.notna() | cells.index.isin(used)].fillna("(blank)")
    names = sorted(cells.index, key=lambda name: name not in used)
    names = [n for n in names if n != corpus.id_column and not isinstance(cells[n], np.ndarray)]
    fields = [
        (views.shorten(name, 40), views.shorten(str(cells[name]).removesuffix(" 00:00:00"), 60))
        for name in names
    ]
    shown = max(PLAIN_FIELDS, sum(name in used for name in names))
    shown += len(fields) == shown + 1
    return {
        "fields": fields[:shown],
        "others": fields[shown : shown + MAX_FIELDS],
        "n_others": len(fields[shown:]),
    }
