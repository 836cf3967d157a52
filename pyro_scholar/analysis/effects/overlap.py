"""Where a formula's products have documents, so that no estimate is an extrapolation.

In `party * s(year)`, each party has a curve of its own, which says nothing of years in which that
party has no documents. In `party + s(year)` all share one curve, and nothing is restricted.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pyro_scholar.analysis.effects.regressors import Regressors, Source, describe
from pyro_scholar.data.metadata.factors import Cells

SLACK = 0.02  # of all documents, which may lie beyond a level's end without that counting


class Span(NamedTuple):
    """The `ends` of a number for each of the `levels` of a column. They are infinite if slack."""

    column: Source
    number: Source
    levels: np.ndarray
    ends: np.ndarray

    def holds(self, cells: Cells) -> np.ndarray:
        low, high = self.ends[np.searchsorted(self.levels, cells[self.column.key])].T
        return (low <= cells[self.number.key]) & (cells[self.number.key] <= high)


class Overlap:
    def __init__(self, regressors: Regressors) -> None:
        self.regressors = regressors
        pairs = {(a.key, b.key): (a, b) for each in regressors.products for a in each for b in each}
        self.spans = [
            span
            for a, b in pairs.values()
            if regressors.has_levels(a) and not regressors.has_levels(b)
            if np.isfinite((span := self._span(a, b)).ends).any()
        ]

    def allows(self, setting: Cells) -> bool:
        """Whether each level that would be averaged over has documents around the held numbers."""
        spans = (span for span in self.spans if span.number.key in setting)
        return all(span.holds({span.column.key: span.levels} | setting).all() for span in spans)

    def common(self, others: Cells, settings: Sequence[Cells]) -> np.ndarray:
        """The rows at whose own numbers every one of the held levels has documents."""
        kept = np.ones(len(next(iter(others.values()))), bool)
        for span in self.limiting(settings[0]):
            for level in {setting[span.column.key] for setting in settings}:
                kept &= span.holds(others | {span.column.key: level})
        return kept

    def limiting(self, setting: Cells) -> Iterator[Span]:
        return (s for s in self.spans if s.column.key in setting and s.number.key not in setting)

    def describe(self, setting: Cells, others: Cells, kept: np.ndarray) -> str:
        numbers = {span.number.key: span.number for span in self.limiting(setting)}.values()
        ranges = ((n, others[n.key][kept]) for n in numbers)
        return " and ".join(
            f"{n.column!r} from {describe(n, x.min())} to {describe(n, x.max())}" for n, x in ranges
        )

    def _span(self, column: Source, number: Source) -> Span:
        groups, x = self.regressors.cells[column.key], self.regressors.cells[number.key]
        levels, places, sizes = np.unique(groups, return_inverse=True, return_counts=True)
        low, high = np.full(len(levels), np.inf), np.full(len(levels), -np.inf)
        np.minimum.at(low, places, x)
        np.maximum.at(high, places, x)
        # A level of n documents misses about 1 / n of each end by chance.
        ordered, slack = np.sort(x), len(x) * np.clip(5 / sizes, SLACK, 0.15)
        low[ordered.searchsorted(low) <= slack] = -np.inf
        high[len(x) - ordered.searchsorted(high, "right") <= slack] = np.inf
        return Span(column, number, levels, np.column_stack([low, high]))
