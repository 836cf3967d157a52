"""The table of each document's results, which `fit` and `apply` write."""

from __future__ import annotations

from typing import Any

import pandas as pd

from pyro_scholar.analysis.account import status_of
from pyro_scholar.analysis.drift import warn_of_drift
from pyro_scholar.analysis.fitted import Fitted, to_score
from pyro_scholar.analysis.labels.predictions import prediction_columns
from pyro_scholar.analysis.topics.shares import (
    choose_scale,
    other_scale,
    read_shares,
    read_texts,
    shown_names,
)


def documents(fit: Fitted, data: Any = None, scale: str | None = None) -> pd.DataFrame:
    """One row for each input row: `id`, `status`, the `shares`, then any predictions.

    The status is "ok", "empty", "no_known_words" or "missing_covariate". The last has shares,
    which need no covariate, and no predictions. The two before it have neither. `attrs["notes"]`
    names those rows, and any that reading left out.

    Args:
        scale: As in `shares`. The columns of another scale than the default begin with its name,
            as in `theta_topic_0`.
    """
    scale = choose_scale(fit, scale)
    if fit.schema_.outcomes:
        scored = to_score(fit, data, wordless=False)  # such a row's metadata must not stop the rest
        predictions = prediction_columns(fit, scored)
        predictions = predictions.where(pd.Series(scored.status == "ok"), axis=0)
        has_dropped_rows = (scored.status == "missing_covariate").any()
        texts = read_texts(fit, scored.corpus, scale) if has_dropped_rows else scored
        status, notes = scored.status, scored.notes
    else:
        texts, predictions = read_texts(fit, data, scale), None
        status = status_of(texts.status, fit.schema_.usable_rows(texts.corpus))
        notes = texts.notes
    if not warn_of_drift(fit, texts):
        texts.warn_of_unknown_words()

    shares = texts.frame(read_shares(fit, texts.data, scale), shown_names(fit))
    if prefix := other_scale(fit, scale):
        shares = shares.add_prefix(f"{prefix}_")
    table = pd.concat([shares.reset_index(drop=True), predictions], axis=1)
    table.insert(0, "status", status)
    table.insert(0, "id", texts.corpus.ids)
    table.attrs["notes"] = notes
    return table
