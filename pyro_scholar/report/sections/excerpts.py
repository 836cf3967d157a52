"""A document as the page quotes it: its metadata, and the passage that shows a topic."""

from __future__ import annotations

import textwrap
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import regex

from pyro_scholar.analysis import views
from pyro_scholar.analysis.fitted import Fitted
from pyro_scholar.analysis.topics.documents import text_of
from pyro_scholar.analysis.topics.words import top_indices
from pyro_scholar.data.corpus import Corpus
from pyro_scholar.data.metadata.columns import find_column, has_column
from pyro_scholar.report.evidence import Evidence
from pyro_scholar.report.findings import Findings

PIECE, EXCERPT, MAX_TEXT, MAX_READ = 120, 300, 1500, 60_000  # characters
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
        about = {"id": views.shorten(corpus.ids[rows[place]], 80), "fields": fields}
        found.append(about | _best(own, merit))
    return found


def used_columns(fit: Fitted, found: Findings) -> set[str]:
    """Those that the user gave a part. A grouping that was only found may be private."""
    used = set(fit.schema_.outcomes)
    for column in fit.schema_.columns.values():
        used.update(column.design.columns if hasattr(column, "design") else ())
    for result in found.results:
        used.update(result.columns)
    study = found.request.study
    if study is None:
        return used
    if isinstance(study.cluster, str):
        used.add(study.cluster)
    frame = study.corpus.metadata
    return named_columns(study.corpus, [name for name in used if has_column(frame, name)])


def named_columns(corpus: Corpus, names: str | Iterable[str]) -> set[str]:
    """As the corpus spells them."""
    names = [names] if isinstance(names, str) else names
    return {str(find_column(corpus.metadata, name).name) for name in names}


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
    opening = "… " if low else ""
    closing = "…" if high < len(text) else ""
    return {
        "before": opening + text[low:start],
        "passage": text[start:end],
        "after": text[end:high] + closing,
    }


def _fields(corpus: Corpus, row: int, shown: Collection[str]) -> list[tuple[str, str]]:
    names = [name for name in corpus.metadata if name in shown and name != corpus.id_column]
    cells = corpus.metadata[names].iloc[[row]].astype(object).iloc[0].fillna("(blank)")
    return [
        (views.shorten(name, 40), views.shorten(str(cell).removesuffix(" 00:00:00"), 60))
        for name, cell in cells.items()
    ]
