"""How each column in use was read, as plain data that a saved model can give too."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from pyro_scholar.data.metadata.covariates import Covariates
from pyro_scholar.data.metadata.factors import Category, Number
from pyro_scholar.data.metadata.levels import Levels
from pyro_scholar.data.metadata.outcomes import Outcome

_ORDERS = {True: "day first", False: "month first", None: None}


def describe_columns(asked: Iterable[Any]) -> list[dict[str, Any]]:
    """One entry for each way in which a column is used. See `CorpusSchema.describe_columns`."""
    entries: list[dict[str, Any]] = []
    for each in asked:
        if isinstance(each, Covariates):
            entries += map(_of_covariate, each.design.sources())
        elif isinstance(each, Outcome):
            entries += _of_label(each)
    return [entry for place, entry in enumerate(entries) if entry not in entries[:place]]


def _of_covariate(source: Category | Number) -> dict[str, Any]:
    entry = {"column": source.column, "role": "covariate"}
    if isinstance(source, Category):
        levels = {"levels": source.names, "reference": source.names[0], "merged": source.merged}
        return {**entry, "type": "levels", **levels}
    if not source.is_date:
        return {**entry, "type": "number", "range": _range(source.tails)}
    dates = [str(np.datetime64(int(day // 1), "D")) for day in _range(source.tails) or ()] or None
    return {**entry, "type": "date", "range": dates, "order": _ORDERS[source.dayfirst]}


def _of_label(label: Outcome) -> Iterator[dict[str, Any]]:
    entry = {"column": label.name, "role": "label", "kind": label.kind}
    if label.levels:
        yield {**entry, "type": "levels", "levels": Levels(label.levels).names}
    else:
        yield {**entry, "type": "number", "range": _range(label.tails.get(label.name))}
    for name in label.given:
        ends = _range(label.tails.get(name))
        yield {"column": name, "role": "given", "type": "number", "range": ends}
    if label.censored:
        yield {"column": label.censored, "role": "censoring", "type": "flag"}


def _range(tails: list[list[float]] | None) -> list[float] | None:
    return [tails[0][0], tails[-1][0]] if tails else None
