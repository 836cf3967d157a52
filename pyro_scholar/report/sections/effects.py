"""The sections on effects and trends."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from pyro_scholar.analysis import views
from pyro_scholar.analysis.effects.estimates import Effects
from pyro_scholar.report import charts
from pyro_scholar.report.findings import Findings, Trend, averaging

MAX_ROWS, FEWEST_TERMS = 2000, 8


def effect_section(found: Findings) -> dict[str, Any]:
    notes = [*found.notes["effects"], *(note for each in found.results for note in each.notes)]
    return {"notes": list(dict.fromkeys(notes)), "parts": list(map(_forests, found.results))}


def trend_section(found: Findings) -> dict[str, Any]:
    columns = [_charts(trend) for trend in found.trends]
    return {"notes": found.notes["trends"], "columns": columns}


def _forests(result: Effects) -> dict[str, Any]:
    """If there are too many, the best measured are kept, with no notice of what they found."""
    tables = dict(list(result.table.groupby("term", sort=False)))
    errors = result.table.groupby("term", sort=False)["std_error"].median()
    owners = dict(zip(result._regressors.labels, result._regressors.terms, strict=True))
    # Errors are in each column's own units, so the terms of the formula take turns.
    turns = errors.groupby(lambda label: owners[label].name if owners else label).rank(
        method="first", na_option="bottom"
    )
    room = max(FEWEST_TERMS, MAX_ROWS // max(1, result.table["topic"].nunique()))
    kept = set(turns.sort_values(kind="stable").index[:room])
    return {
        "result": result,
        "averaged": averaging(result),
        "is_weighted": result._study.is_weighted,
        "terms": [_forest(table) for term, table in tables.items() if term in kept],
        "hidden": [term for term in tables if term not in kept],
    }


def _forest(table: pd.DataFrame) -> dict[str, Any]:
    ends = table[["estimate", "lower", "upper"]].abs().to_numpy()
    reach = 1.06 * min(np.nan_to_num(ends).max(), 1) or 1.0
    scale = charts.Scale(-reach, reach, lambda share: f"{100 * share:.4g}")
    rows = charts.forest(table.sort_values("estimate", ascending=False), scale)
    return {
        "name": (name := table["term"].iloc[0]),
        "directions": views.directions(name),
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
        "notes": trend.notes,
        "lines": lines,
        "order": sorted(lines, key=peaks.__getitem__),
    }
