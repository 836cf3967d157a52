"""What a missing covariate could have been, and how likely each value is beforehand."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import log_softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from pyro_scholar.data.metadata.cells import name_rows
from pyro_scholar.data.metadata.columns import find_column
from pyro_scholar.data.metadata.covariates import Covariates
from pyro_scholar.data.metadata.design import is_missing
from pyro_scholar.data.metadata.factors import Category, Cells, Group, Number
from pyro_scholar.data.metadata.levels import Levels
from pyro_scholar.errors import InputError, Option

POINTS = 10  # that stand for a number with many values: the middles of its tenths
MAX_LEVELS = 30


class Gap(NamedTuple):
    is_missing: Any  # documents
    log_prior: Any  # documents x candidates


@dataclass
class Gaps:
    """`state` has, for each column, its `candidates` as cells, their `names`, and `weights`.

    The weights are of a multinomial regression on the other covariates, fitted to the rows that
    have the column. A group has no candidates: a missing one is like any that was never seen.
    """

    covariates: list[Covariates]
    state: dict[str, Any]
    key = "gaps"

    @property
    def sources(self) -> list[Category | Number]:
        return _sources(self.covariates)

    @staticmethod
    def fit(covariates: list[Covariates], frame: pd.DataFrame) -> dict[str, Any]:
        sources, state = _sources(covariates), {}
        cells = _read(covariates, frame)
        for name in dict.fromkeys(source.column for source in sources):
            own = sorted((s for s in sources if s.column == name), key=lambda s: s.key)
            known = np.flatnonzero(~is_missing(cells[own[0].key]))
            values = cells[own[0].key][known]
            kinds = np.unique(values, return_inverse=True)[1]
            if kinds.max() >= MAX_LEVELS and isinstance(own[0], Category):
                continue
            if kinds.max() >= POINTS and isinstance(own[0], Number):
                tenths = np.quantile(values, np.arange(1, POINTS) / POINTS)
                kinds = np.unique(tenths.searchsorted(values), return_inverse=True)[1]
            means = np.bincount(kinds, values) / np.bincount(kinds)
            rows = [
                known[np.where(kinds == k, abs(values - m), np.inf).argmin()]
                for k, m in enumerate(means)
            ]
            series = find_column(frame, name).iloc[rows]
            state[name] = {
                "candidates": {s.key[1]: cells[s.key][rows].tolist() for s in own},
                "names": [Levels.fit(series.iloc[[row]]).values[0] for row in range(len(rows))],
                "weights": _regress(_others(sources, cells, name)[known], kinds),
            }
        return state

    def encode(self, frame: pd.DataFrame) -> tuple[Any, ...]:
        """A `Gap` for each column of `state`, and every source's cells."""
        cells = _read(self.covariates, frame)
        is_latent = self.covariates[0].design.missing == "latent"
        gaps = {s.column: is_missing(cells[s.key]) & is_latent for s in self.sources}
        for name in (name for name, rows in gaps.items() if name not in self.state and rows.any()):
            raise InputError(
                f"Column {name!r} is missing in {name_rows(find_column(frame, name), gaps[name])}, "
                f"and has over {MAX_LEVELS} levels, too many to try. Write (1|{name}), or use ",
                *(Option("missing_covariates", "fill"), "."),
            )
        each = (
            Gap(gaps[name], log_softmax(_others(self.sources, cells, name) @ own["weights"], 1))
            for name, own in self.state.items()
        )
        return tuple(each), tuple(cells[key] for key in self.keys)

    def blank(self, size: int) -> tuple[Any, ...]:
        widths = (len(own["names"]) for own in self.state.values())
        gaps = (Gap(np.zeros(size, bool), np.zeros((size, width))) for width in widths)
        return tuple(gaps), tuple(np.zeros(size) for _ in self.keys)

    @property
    def keys(self) -> list[tuple[str, str]]:
        return sorted({s.key for each in self.covariates for s in each.design.sources()})


def _sources(covariates: list[Covariates]) -> list[Category | Number]:
    factors = (f for each in covariates for term in each.design.terms for f in term.factors)
    return list({f.key: f for f in factors if not isinstance(f, Group)}.values())


def _read(covariates: list[Covariates], frame: pd.DataFrame) -> Cells:
    return {key: cell for each in covariates for key, cell in each.design.read(frame).items()}


def _others(sources: list[Category | Number], cells: Cells, name: str) -> np.ndarray:
    """An intercept and the other covariates, each at its mean or at no level if it is missing."""
    columns = [np.ones(len(next(iter(cells.values()))))]
    for source in (source for source in sources if source.column != name):
        if isinstance(source, Number):
            columns.append(source.scaled(cells))
        elif len(source.values) <= MAX_LEVELS:
            columns += [cells[source.key] == level for level in range(len(source.values))]
    return np.column_stack(columns)


def _regress(others: np.ndarray, kinds: np.ndarray) -> list[list[float]]:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        weights = LogisticRegression(C=10, fit_intercept=False).fit(others, kinds).coef_
    return (np.vstack([0 * weights, weights]) if len(weights) == 1 else weights).T.tolist()
