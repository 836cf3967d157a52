"""The section on wording: the documents' own words, then whatever wording the model learned."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from pyro_scholar.analysis import views
from pyro_scholar.analysis.fitted import Fitted, shown_topics
from pyro_scholar.analysis.topics import words as topics
from pyro_scholar.errors import InputError, listing
from pyro_scholar.report import charts
from pyro_scholar.report.evidence import noting
from pyro_scholar.report.findings import MAX_COLUMNS, Contrast, Findings

MAX_TERMS, MAX_LEVELS, MAX_SIDES = 8, 12, 4
N_WITHIN = 6  # words on either side of one topic


def wording_section(fit: Fitted, found: Findings) -> dict[str, Any]:
    section: dict[str, Any] = {"notes": found.notes["wording"], "maps": [], "content": []}
    section["contrasts"] = [_contrast(each, each.table) for each in found.contrasts]
    section["within"] = _within(fit, found.contrasts[0]) if found.contrasts else {}
    # Each of these refuses a model that has no such term, which calls for no note.
    with noting([], "content"):
        vocabulary = np.array(fit.schema_.vocabulary, object)
        for term, (axes, weights) in list(topics.term_weights(fit, "content").items())[:MAX_TERMS]:
            # An embedding's few dimensions give a level words that it never used.
            if list(axes) == ["level"] and not term.startswith("embed("):
                rows = [
                    (axes["level"][i], vocabulary[topics.top_indices(weights[i], 12)])
                    for i in _spread(len(weights), MAX_LEVELS)
                ]
                section["content"].append({"term": term, "rows": rows, "total": len(weights)})
    with noting([], "interactions"):
        section["sides"] = _sides(fit)
    with noting([], "embeddings"):
        table = topics.covariate_embeddings(fit)
        names = (table["role"] + "." + table["term"]).unique()[:MAX_COLUMNS]
        section["maps"] = [_map(views.embedding_map(fit, name)) for name in names]
    return section


def _spread(size: int, most: int) -> np.ndarray:
    return np.linspace(0, size - 1, min(size, most)).round().astype(int)


def _sides(fit: Fitted) -> dict[str, Any]:
    """The first term's rows of interaction_words.csv."""
    table = topics.interaction_words(fit, N_WITHIN, among=topics.OWN_WORDS)
    term, *others = table["term"].unique()
    table = table[table["term"] == term]
    levels = table["level"].unique()
    shown = levels[_spread(len(levels), MAX_SIDES)]
    words = table[table["weight"] > 0].groupby(["topic", "level"])["word"].agg(list)
    return {
        "term": term,
        "levels": [f"high {level}" for level in shown] if len(levels) == 1 else list(shown),
        "total": len(levels),
        "others": listing(others),
        "among": topics.OWN_WORDS,
        "words": [[words.get((k, at), []) for at in shown] for k in range(fit.schema_.n_topics)],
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
    sides = table[table["estimate"] > 0], table[table["estimate"] <= 0][::-1]
    ratios = [
        side.assign(
            ratio=np.exp(sign * side["estimate"]),
            least=np.exp(np.minimum(sign * side["lower"], sign * side["upper"])),
            most=np.exp(np.maximum(sign * side["lower"], sign * side["upper"])),
            own=side["count_a" if sign > 0 else "count_b"],
            other=side["count_b" if sign > 0 else "count_a"],
        ).to_dict("records")
        for sign, side in zip((1, -1), sides, strict=True)
    ]
    return {
        "column": contrast.column,
        "levels": contrast.names,
        "of": contrast.n_levels,
        "errors": table.attrs["errors"],
        "sides": ratios,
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
        (x[i], round(100 - y[i], 1), int(shades[i] // 16.7), found.levels[i], i in named)
        for i in range(min(len(x), 2000))
    ]
    return {"term": found.term, "axes": found.axes, "dots": dots, "ends": ends, "total": len(x)}
