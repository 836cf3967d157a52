"""The section on wording: the documents' own words, then whatever wording the model learned."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from pyro_scholar.analysis import views
from pyro_scholar.analysis.fitted import Fitted, shown_topics
from pyro_scholar.analysis.topics import sides
from pyro_scholar.analysis.topics import words as topics
from pyro_scholar.errors import InputError, listing
from pyro_scholar.report import charts
from pyro_scholar.report.evidence import Evidence, noting
from pyro_scholar.report.findings import MAX_COLUMNS, Contrast, Findings

MAX_TERMS, MAX_LEVELS, MAX_SIDES = 8, 12, 4
N_WITHIN, N_OVERALL = 6, 12  # words on either side of one topic, and of all documents
_PAIRS = {"count_a": "count_b", "rate_a": "rate_b", "lower": "upper"}
_SWAPPED = _PAIRS | {second: first for first, second in _PAIRS.items()}


def wording_section(fit: Fitted, found: Findings, evidence: Evidence | None) -> dict[str, Any]:
    section: dict[str, Any] = {"notes": found.notes["wording"], "maps": []}
    section["contrasts"] = [_contrast(each, each.table) for each in found.contrasts]
    section["within"] = _within(fit, found.contrasts[0]) if found.contrasts else {}
    if evidence is not None:
        section["content"] = _content(fit, evidence)
        with noting(section["notes"], "words for the sides of a topic"):
            section["sides"] = _sides(fit, evidence)
    with noting([], "embeddings"):  # a model that has none is refused, which calls for no note
        table = topics.covariate_embeddings(fit)
        names = (table["role"] + "." + table["term"]).unique()[:MAX_COLUMNS]
        section["maps"] = [_map(views.embedding_map(fit, name)) for name in names]
    return section


def _content(fit: Fitted, evidence: Evidence) -> list[dict[str, Any]]:
    terms = sides.terms_of(fit, evidence.documents, "content")
    # An embedding's few dimensions say little of any one level's words.
    terms = [term for term in terms if not term.name.startswith("embed(")]
    return [
        {
            "term": term.name,
            "sides": term.overall(N_OVERALL, term.largest_levels(MAX_LEVELS)),
            "total": len(term.levels),
        }
        for term in terms[:MAX_TERMS]
    ]


def _sides(fit: Fitted, evidence: Evidence) -> dict[str, Any] | None:
    """The first term's rows of interaction_words.csv."""
    terms = sides.terms_of(fit, evidence.documents, "interactions")
    if not terms:
        return None
    term, *others = terms
    shown = term.largest_levels(MAX_SIDES)
    return {
        "term": term.name,
        "levels": [term.levels[level] for level in shown],
        "total": len(term.levels),
        "others": listing([other.name for other in others]),
        "among": sides.OWN_WORDS,
        "margin": sides.MARGIN,
        "topics": term.by_topic(N_WITHIN, shown),
    }


def _within(fit: Fitted, contrast: Contrast) -> dict[int, dict[str, Any]]:
    """The same contrast in the documents that each topic leads, or the reason why there is none."""
    found = {}
    for topic in shown_topics(fit):
        with noting([], "wording"):  # the whole contrast has the same warnings
            try:
                found[topic] = _contrast(contrast, contrast.documents.compare(topic, N_WITHIN))
            except InputError as error:
                found[topic] = {"column": contrast.column, "refusal": str(error)}
    return found


def _contrast(contrast: Contrast, table: pd.DataFrame) -> dict[str, Any]:
    table = views.with_rates(table)
    first = table[table["estimate"] > 0]
    # The second level's rows are turned round, so that each side reads from its own level.
    second = table[table["estimate"] <= 0][::-1]
    second = second.rename(columns=_SWAPPED)
    second[["estimate", "lower", "upper"]] *= -1
    halves = []
    for place, rows in enumerate((first, second)):
        ratios = {name: np.exp(rows[name]) for name in ("estimate", "lower", "upper")}
        halves.append(
            {
                "level": contrast.names[place],
                "n_documents": table.attrs["n_documents"][place],
                "n_tokens": table.attrs["n_tokens"][place],
                "rows": rows.assign(**ratios).to_dict("records"),
            }
        )
    return {
        "column": contrast.column,
        "of": contrast.n_levels,
        "errors": table.attrs["errors"],
        "sides": halves,
        "any_found": (table["p_adjusted"] < 0.05).any(),
    }


def _map(found: views.Map) -> dict[str, Any]:
    low, high = found.points.min(axis=0), found.points.max(axis=0)
    margin = 0.08 * (high - low)
    x, y = (
        charts.Scale(low[i] - margin[i], high[i] + margin[i])(found.points[:, i]) for i in (0, 1)
    )
    shades, ends = np.full(len(x), 100.0), None
    if found.values is not None:
        shades = charts.Scale(found.values.min(), found.values.max())(found.values)
        ends = found.levels[found.values.argmin()], found.levels[found.values.argmax()]
    named = set(found.to_label(0.014, 0.065))
    dots = [
        (
            x[i],
            round(100 - y[i], 1),
            int(shades[i] // 16.7),
            found.levels[i],
            i in named and found.anchor(i),
        )
        for i in range(min(len(x), 2000))
    ]
    return {"term": found.term, "axes": found.axes, "dots": dots, "ends": ends, "total": len(x)}
