"""The section on a model's own latents: whatever it adds to the stock story."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from pyro_scholar.analysis.checking import quantities
from pyro_scholar.analysis.checking.latents import latents
from pyro_scholar.analysis.checking.posterior import NUMBERS, posterior_summary
from pyro_scholar.analysis.fitted import Fitted, blank_batch
from pyro_scholar.core.sites import is_discrete, is_latent, is_per_document
from pyro_scholar.data.batch import sample_rows
from pyro_scholar.errors import listing
from pyro_scholar.fitting.choice import added_latents
from pyro_scholar.report import charts
from pyro_scholar.report.evidence import Evidence, noting

MAX_SITES, MAX_ROWS, MAX_DOCUMENTS, ENDS = 12, 120, 300, 8


def latent_section(fit: Fitted, evidence: Evidence | None) -> dict[str, Any]:
    sites = fit.state_.pair.read(blank_batch(fit))[0]
    notes: list[str] = []
    shown: list[dict[str, Any]] = []
    shared, skipped = quantities.choose(fit, sites, None), []
    added = added_latents(sites) if fit.schema_.recipe.is_exact else []
    # A model often samples raw numbers, and computes from them those that are meant to be read.
    names = dict.fromkeys([*shared, *added] if added else [])
    for name in sorted(names, key=lambda name: (is_latent(sites[name]), name not in added)):
        own = is_per_document(sites[name])
        if len(shown) == MAX_SITES or (evidence is None if own else name not in shared):
            skipped.append(name)
            continue
        with noting(notes, f"table of {name!r}"):
            if own and evidence is not None:
                rows = evidence.documents.rows
                data = evidence.counted[rows[sample_rows(len(rows), MAX_DOCUMENTS)]]
                table = latents(fit, name, data).reset_index()
                shown.append(_of_documents(table, is_discrete(sites[name]), len(data)))
            else:
                table = posterior_summary(fit, sites=name).drop(columns=["site", "method"])
                shown.append(_forest(table, MAX_ROWS // 2))
            shown[-1]["name"] = name
    if shown and skipped:
        notes.append(f"For {listing(skipped, 30)}, use posterior_summary or latents in Python.")
    return {"sites": shown, "notes": notes}


def _of_documents(table: pd.DataFrame, is_discrete: bool, size: int) -> dict[str, Any]:
    if not is_discrete:
        return _forest(table, ENDS) | {"n_documents": size}
    means = table.groupby("value", sort=False, as_index=False)["mean"].mean()
    forest = _forest(means.assign(sd=np.nan, lower=np.nan, upper=np.nan), MAX_ROWS // 2)
    return forest | {"n_documents": size, "is_discrete": True}


def _forest(table: pd.DataFrame, ends: int) -> dict[str, Any]:
    """The rows with the highest and the lowest means."""
    total, axes = len(table), [c for c in table if c not in (*NUMBERS, "name")]
    table = table.sort_values("mean", ascending=False).rename(columns={"mean": "estimate"})
    table = pd.concat([table[:ends], table[-ends:]]) if total > 2 * ends else table
    numbers = table[["estimate", "lower", "upper"]].to_numpy(float)
    low, high = min(0, np.nanmin(numbers)), max(0, np.nanmax(numbers))
    scale = charts.Scale(low - 0.05 * (high - low), high + 0.05 * (high - low))
    return {
        "rows": charts.forest(table, scale),
        "axes": axes,
        "total": total,
        "ticks": scale.ticks(5),
        "zero": scale(0),
    }
