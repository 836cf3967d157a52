"""The sections on effects and trends."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from pyro_scholar.analysis import views
from pyro_scholar.analysis.effects.result import Effects
from pyro_scholar.report import charts, statements
from pyro_scholar.report.findings import Comparisons, Findings, Trend

MAX_ROWS, FEWEST_TERMS = 2000, 8


def effect_section(found: Findings) -> dict[str, Any]:
    return {"notes": list(found.notes["effects"]), "parts": list(map(_forests, found.effects))}


def trend_section(found: Findings) -> dict[str, Any]:
    notes = found.notes["trends"] + (_general_notes(found.dated) if found.dated else [])
    columns = [_charts(trend) | {"is_own": trend.result is found.dated} for trend in found.trends]
    return {"notes": notes, "columns": columns}


def _general_notes(result: Effects) -> list[str]:
    """The others stand as caveats, beside the numbers that they concern."""
    return [note for note in result.notes if note not in result.study.term_notes]


def _forests(found: Comparisons) -> dict[str, Any]:
    """If there are too many, the best measured are kept, with no notice of what they found."""
    result = found.result
    tables: dict[Any, pd.DataFrame] = dict(list(found.table.groupby("term", sort=False)))
    errors = found.table.groupby("term", sort=False)["std_error"].median()
    # Errors are in each column's own units, so the terms of the formula take turns.
    by_origin = errors.groupby(lambda term: result.origins.get(term, term))
    turns = by_origin.rank(method="first", na_option="bottom")
    best = dict.fromkeys([*found.leading, *turns.sort_values(kind="stable").index])
    room = max(FEWEST_TERMS, MAX_ROWS // max(1, found.table["topic"].nunique()))
    kept = list(best)[:room]
    return {
        "result": result,
        "basis": statements.basis(result),
        "averaged": statements.averaging(result),
        "notes": _general_notes(result),
        "terms": [_forest(found, term, tables[term]) for term in found.terms if term in kept],
        "hidden": [term for term in found.terms if term not in kept],
    }


def _forest(found: Comparisons, term: str, table: pd.DataFrame) -> dict[str, Any]:
    ends = table[["estimate", "lower", "upper"]].abs().to_numpy()
    reach = 1.06 * min(np.nan_to_num(ends).max(), 1) or 1.0
    scale = charts.Scale(-reach, reach, lambda share: f"{100 * share:.4g}")
    rows = charts.forest(table.sort_values("estimate", ascending=False), scale)
    return {
        "name": term,
        "caveats": views.caveats(found.table, term),
        "directions": views.directions(term),
        "rows": {row["topic"]: row for row in rows},
        "ticks": scale.ticks(6),
        "n_found": int((table["p_adjusted"] < 0.05).sum()),
        "has_intervals": table["lower"].notna().any(),
    }


def _charts(trend: Trend) -> dict[str, Any]:
    along, *split = trend.curve.columns[-4 if trend.by is None else -5 : -3]
    levels = list(trend.curve[split[0]].unique()) if split else []

    def by_level(table: pd.DataFrame) -> list[pd.DataFrame]:
        return [table[table[split[0]] == level] for level in levels] or [table]

    curves, means = (dict(list(t.groupby("topic"))) for t in (trend.curve, trend.observed))
    lines = {k: charts.bands(by_level(curves[k]), by_level(means[k]), along) for k in curves}
    peaks = {k: curve[along].iloc[curve["estimate"].argmax()] for k, curve in curves.items()}
    return {
        "column": trend.column,
        "by": trend.by,
        "levels": [views.level_name(str(trend.by), level) for level in levels],
        "result": trend.result,
        "basis": statements.basis(trend.result),
        "caveats": trend.caveats,
        "lines": lines,
        "order": sorted(lines, key=peaks.__getitem__),
    }
