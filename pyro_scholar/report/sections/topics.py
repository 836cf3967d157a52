"""The section on topics, and what the page's script knows of them."""

from __future__ import annotations

import hashlib
from collections.abc import Collection
from typing import Any

import numpy as np

from pyro_scholar.analysis import metrics, views
from pyro_scholar.analysis.fitted import Fitted, shown_topics
from pyro_scholar.analysis.topics import words as topics
from pyro_scholar.analysis.topics.boilerplate import MAX_DOCUMENTS, find_boilerplate
from pyro_scholar.analysis.topics.documents import (
    correlations,
    first_copies,
    top_rows,
    typical_rows,
)
from pyro_scholar.analysis.topics.name_files import file_rows
from pyro_scholar.analysis.topics.names import other_columns
from pyro_scholar.data.batch import sample_rows
from pyro_scholar.data.text.blocks import document_lengths
from pyro_scholar.report.evidence import Evidence, noting
from pyro_scholar.report.lexicon import lexicon
from pyro_scholar.report.sections.excerpts import excerpts

N_WORDS, N_TOP, N_TYPICAL = 12, 3, 2
N_WEIGHERS = 3  # topics that a search gives for one word


def topic_section(
    fit: Fitted, evidence: Evidence | None, ranking: str, used: Collection[str]
) -> dict[str, Any]:
    """`used` names the columns that every quoted document shows."""
    notes: list[str] = []
    rankings, shown = {}, shown_topics(fit)
    for by in dict.fromkeys([ranking, *topics.RANKINGS]):
        with noting(notes, f"words by {by}"):
            rankings[by] = topics.top_words(fit, N_WORDS, by)
    verdict = fit.verdict_
    cards: list[dict[str, Any]] = [
        {
            "number": k,
            "name": name,
            "words": {by: words[k] for by, words in rankings.items()},
            "members": shown.get(k),
            "merged_into": next((j for j, own in shown.items() if k in own and j != k), None),
            "twins": [sum(pair) - k for pair in verdict.duplicate_topics if k in pair][:3],
        }
        for k, name in enumerate(views.given_names(fit))
    ]
    if evidence is not None:
        _add_shares(fit, evidence, [cards[k] for k in shown], ranking)
        _add_documents(fit, evidence, [cards[k] for k in shown], ranking, used)
    cards.sort(key=lambda card: (not card["members"], -card.get("share", 0)))
    return {"cards": cards, "rankings": list(rankings), "notes": notes}


def script_data(fit: Fitted, evidence: Evidence | None, ranking: str) -> dict[str, Any]:
    """`rows` are those of the file of names. `weighers` has, for each word, [topic, weight]s."""
    rows = file_rows(fit)
    # A page that was written with other names starts from those, and not from older work.
    mark = hashlib.sha256(repr(rows).encode()).hexdigest()[:16]
    return {
        "store": f"pyro-scholar:names:{mark}",
        "rows": rows,
        "members": dict(enumerate(fit.state_.merged.values(), len(rows))),
        "words": [", ".join(words) for words in topics.top_words(fit, 3, ranking)],
        "reserved": list(other_columns(fit)),
        "lexicon": lexicon(fit, evidence.documents.corpus if evidence else None),
        "weighers": _weighers(topics.components(fit)),
    }


def _weighers(weights: np.ndarray) -> list[list[tuple[int, float]]]:
    """The topics that raise a word above its mean weight at least half as far as any does."""
    excess = (weights - weights.mean(axis=0)).T
    return [
        [(k, float(f"{own[k]:.2g}")) for k in best if raised[k] >= raised[best[0]] / 2]
        for own, raised, best in zip(
            weights.T.tolist(),
            excess.tolist(),
            topics.top_indices(excess, N_WEIGHERS).tolist(),
            strict=True,
        )
    ]


def _add_shares(fit: Fitted, evidence: Evidence, cards: list[dict[str, Any]], ranking: str) -> None:
    numbers = [card["number"] for card in cards]
    shares = evidence.shares[~np.isnan(evidence.shares[:, 0])]
    means = shares.mean(axis=0, dtype=float)
    words = topics.top_indices(topics.merged_scores(fit, ranking)[numbers], metrics.TOP)
    coherence, related = metrics.npmi(words, evidence.documents.data.matrix), np.eye(len(cards))
    if len(cards) > 2 and len(shares) >= 30 and np.ptp(shares, axis=0).max() > 1e-6:
        related = correlations(shares)
    for k, card in enumerate(cards):
        nearest = [j for j in topics.top_indices(related[k], 4) if j != k and related[k, j] > 0.1]
        card |= {
            "share": means[k],
            "bar": round(100 * means[k] / means.max(), 1),
            "coherence": coherence[k],
            "related": [(numbers[j], related[k, j]) for j in nearest],
        }


def _add_documents(
    fit: Fitted,
    evidence: Evidence,
    cards: list[dict[str, Any]],
    ranking: str,
    used: Collection[str],
) -> None:
    documents, first = evidence.documents, first_copies(evidence.documents.data)
    shares, texts = evidence.shares[first], documents.corpus.texts
    lengths = document_lengths(documents.data.matrix)[first]
    scores = topics.merged_scores(fit, topics.choose_ranking(fit, None))
    top = top_rows(shares, lengths, N_TOP)
    typical = typical_rows(shares, lengths, N_TOP + N_TYPICAL)
    wanted = [
        (k, heading, place)
        for k in range(len(cards))
        for heading, rows in (
            ("top", top[k]),
            ("typical", [row for row in typical[k] if row not in top[k]][:N_TYPICAL]),
        )
        for place in first[rows]
    ]
    quoted = excerpts(fit, evidence, [(p, scores[cards[k]["number"]]) for k, _, p in wanted], used)
    for (k, heading, place), document in zip(wanted, quoted, strict=True):
        cards[k].setdefault(heading, []).append(document | {"share": evidence.shares[place, k]})
    if texts is None:
        return
    split, leaders = fit.state_.vectorizer.splitter(), shares.argmax(axis=1)
    for k, card in enumerate(cards):
        led = documents.rows[first[leaders == k]]
        sample = [texts[row] for row in led[sample_rows(len(led), MAX_DOCUMENTS)].tolist()]
        card["boilerplate"] = find_boilerplate(sample, card["words"][ranking][:10], split)
