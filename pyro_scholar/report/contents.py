"""The page's sections on the model itself: topics, labels, diagnostics and methods."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from pyro_scholar.analysis import metrics, views
from pyro_scholar.analysis.fitted import Fitted, shown_topics
from pyro_scholar.analysis.labels.explanations import topic_labels
from pyro_scholar.analysis.topics import words as topics
from pyro_scholar.analysis.topics.documents import (
    correlations,
    first_copies,
    text_of,
    top_rows,
    typical_rows,
)
from pyro_scholar.analysis.topics.shares import read_shares
from pyro_scholar.core.version import __version__
from pyro_scholar.errors import listing
from pyro_scholar.lifecycle import storage
from pyro_scholar.report import charts
from pyro_scholar.report.evidence import Evidence, noting, sample_rows

N_WORDS, N_TOP, N_TYPICAL = 12, 3, 2
EXCERPT, MAX_TEXT, MAX_FIELDS = 240, 1500, 5
MAX_MEASURED = 2_000  # documents, since each is run through the model some forty times
MEASURES = {
    "completion_perplexity": ("Completion perplexity", "Of half a document, given the other half"),
    "perplexity_bound": ("Perplexity bound", "From the ELBO; lower is better"),
    "npmi": ("Coherence", "NPMI of each topic’s top ten words by weight, from −1 to 1"),
    "npmi_used": ("Coherence of used topics", "The same, without those that are barely used"),
    "diversity": ("Diversity", "The share of those words that are distinct"),
    "sparsity": ("Sparsity", "The share of topic weights that are zero"),
}
LEFT_OUT = {
    "empty": "are empty",
    "no_known_words": "have no word of the vocabulary",
    "missing_covariate": "lack a covariate",
}


def topic_section(fit: Fitted, evidence: Evidence | None, ranking: str) -> dict[str, Any]:
    notes: list[str] = []
    rankings, shown = {}, shown_topics(fit)
    offered = (by for by in topics.RANKINGS if by != "typical" or fit.state_.profiles)
    for by in dict.fromkeys([ranking, *offered]):
        with noting(notes, f"words by {by}"):
            rankings[by] = views.top_words(fit, N_WORDS, by)
    verdict = fit.verdict_
    cards: list[dict[str, Any]] = [
        {
            "number": k,
            "name": name,
            "words": {by: words[k] for by, words in rankings.items()},
            "members": shown.get(k),
            "merged_into": next((j for j, own in shown.items() if k in own and j != k), None),
            "is_dead": k in verdict.dead_topics,
            "twins": [sum(pair) - k for pair in verdict.duplicate_topics if k in pair][:3],
        }
        for k, name in enumerate(views.given_names(fit))
    ]
    if evidence is not None:
        _add_documents(fit, evidence, [cards[k] for k in shown], ranking)
    cards.sort(key=lambda card: (not card["members"], -card.get("share", 0)))
    return {"cards": cards, "rankings": list(rankings), "notes": notes}


def label_section(fit: Fitted, evidence: Evidence | None) -> dict[str, Any]:
    notes: list[str] = []
    shown = []
    for name, outcome in fit.schema_.outcomes.items():
        with noting(notes, f"chart of {name!r}"):
            table = topic_labels(fit, evidence and evidence.counted, name)
            values = table["estimate"].to_numpy().reshape(fit.schema_.n_topics, -1)
            label: dict[str, Any] = {"name": name, "levels": outcome.levels}
            if len(outcome.levels) > 2:
                best = topics.top_indices(values, 3)
                order = np.lexsort((-values.max(axis=1), best[:, 0]))
                label["likeliest"] = [
                    (k, [(outcome.levels[i], values[k, i]) for i in best[k]]) for k in order
                ]
            else:
                last, margin = values[:, -1], 0.1 * np.ptp(values)
                scale = charts.Scale(last.min() - margin, last.max() + margin)
                scale = charts.Scale(0, 1, charts.percent) if outcome.levels else scale
                label["rows"] = [(k, last[k], scale(last[k])) for k in np.argsort(-last)]
                label |= {"ticks": scale.ticks(), "centre": scale(last.mean())}
            shown.append(label)
    return {"labels": shown, "notes": notes}


def diagnostic_section(fit: Fitted, evidence: Evidence | None) -> dict[str, Any]:
    history = views.smoothed_history(fit).iloc[:, :8]
    section: dict[str, Any] = {
        "losses": [(name, charts.line(v.index, v)) for name, v in history.items()],
        "notes": [],
    }
    if evidence is None:
        return section
    documents = evidence.documents
    section["left_out"] = [
        (len(ids), reason, views.shorten(listing(ids, 5), 300))
        for status, reason in LEFT_OUT.items()
        if len(ids := documents.corpus.ids[documents.status == status])
    ]
    section["unknown_share"] = documents.unknown_share
    with noting(section["notes"], "measures"):
        rows = documents.rows[sample_rows(len(documents.rows), MAX_MEASURED)]
        scored = evidence.counted
        scored = scored[documents.rows] if section["left_out"] else scored
        found = metrics.evaluate(fit, evidence.counted[rows], reference=scored)
        section["n_measured"] = found.pop("n_documents")
        del found["unknown_share"]
        section["measures"] = [(*MEASURES[key], found.pop(key)) for key in MEASURES if key in found]
        for key, value in found.items():
            label, _, measure = key.rpartition(".")
            meaning = f"Of the label {label}" if label else ""
            section["measures"].append((measure.replace("_", " ").capitalize(), meaning, value))
    return section


def method_section(fit: Fitted) -> dict[str, Any]:
    origin, schema = fit.state_.origin, fit.schema_
    # A model's own options may be any objects, which can be shown though they cannot be saved.
    options = {name: origin.settings[name] for name in ("model_options", "guide_options")}
    settings = origin.settings | dict.fromkeys([*options, "preprocessing"])
    notes: list[str] = []
    plain: dict[str, Any] = {}
    with noting(notes, "list of settings"):
        plain = storage.settings_to_json(settings) | options | {"refine_steps": fit.refine_steps}
        plain = {name: v for name, v in plain.items() if v is not None and name != "verbose"}
        plain["recipe"] = f"{origin.choice.name}, since {origin.choice.reason}"
    rules = {k: v for k, v in fit.state_.vectorizer.to_json().items() if k != "vocabulary"}
    return {
        "model": origin.model,
        "guide": origin.guide,
        "seed": origin.settings["random_state"],
        "steps": len(fit.history_),
        "settings": _written(plain),
        "recipe": _written(schema.to_json()["recipe"]),
        "preprocessing": _written(rules),
        "versions": origin.versions,
        "version": __version__,
        "hash": origin.data_sha256,
        "notes": notes,
    }


def _written(values: Mapping[str, Any]) -> dict[str, str]:
    def write(value: Any) -> str:
        if isinstance(value, list) and len(value) > 12:
            return f"{len(value):,} entries: {listing(value, 5)}"
        if isinstance(value, list | dict):
            return json.dumps(value, ensure_ascii=False, skipkeys=True, default=repr)
        return str(value)

    return {name: views.shorten(write(value), 2000) for name, value in values.items()}


def _add_documents(
    fit: Fitted, evidence: Evidence, cards: list[dict[str, Any]], ranking: str
) -> None:
    data, numbers = evidence.documents.data, [card["number"] for card in cards]
    shares = evidence.shares[~np.isnan(evidence.shares[:, 0])]
    means = shares.mean(axis=0, dtype=float)
    words = topics.top_indices(topics.merged_scores(fit, ranking)[numbers], metrics.TOP)
    coherence, first = metrics.npmi(words, data.matrix), first_copies(data)
    theta = read_shares(fit, data, "theta")[first]
    top = [first[rows] for rows in top_rows(theta, N_TOP)]
    typical = [first[rows] for rows in typical_rows(theta, N_TOP + N_TYPICAL)]
    related = np.eye(len(cards))
    if len(cards) > 2 and len(shares) >= 30 and np.ptp(shares, axis=0).max() > 1e-6:
        related = correlations(shares)
    for k, card in enumerate(cards):
        others = [row for row in typical[k] if row not in top[k]][:N_TYPICAL]
        nearest = topics.top_indices(related[k], 4)
        card |= {
            "share": means[k],
            "bar": round(100 * means[k] / means.max(), 1),
            "coherence": coherence[k],
            "related": [
                (numbers[j], related[k, j]) for j in nearest if j != k and related[k, j] > 0.1
            ],
            "top": [_document(fit, evidence, row, k) for row in top[k]],
            "typical": [_document(fit, evidence, row, k) for row in others],
        }


def _document(fit: Fitted, evidence: Evidence, place: int, topic: int) -> dict[str, Any]:
    documents = evidence.documents
    corpus, row = documents.corpus, documents.rows[place]
    if (text := text_of(corpus, row)) is None:
        cells = documents.data.matrix[place]
        pairs = ((cells.indices[i], cells.data[i]) for i in topics.top_indices(cells.data, 25))
        text = ", ".join(f"{fit.schema_.vocabulary[word]} ×{times}" for word, times in pairs)
    text = views.shorten(text[: 20 * MAX_TEXT], MAX_TEXT)
    start = views.shorten(text, EXCERPT).removesuffix("…") if len(text) > EXCERPT + 60 else text
    # The columns that the model used come first.
    used = set(fit.schema_.outcomes)
    for column in fit.schema_.columns.values():
        used.update(column.design.columns if hasattr(column, "design") else ())
    cells = corpus.metadata.iloc[[row]].astype(object).iloc[0].dropna()
    names = sorted(cells.index, key=lambda name: name not in used)
    fields = [
        (views.shorten(name, 30), views.shorten(str(cells[name]).removesuffix(" 00:00:00"), 40))
        for name in names
        if name != corpus.id_column and not isinstance(cells[name], np.ndarray)
    ]
    return {
        "id": views.shorten(corpus.ids[row], 80),
        "share": evidence.shares[place, topic],
        "fields": fields[:MAX_FIELDS],
        "start": start,
        "rest": text[len(start) :],
    }
