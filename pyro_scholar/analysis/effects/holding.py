"""The values at which a curve or a contrast holds some columns, and the design's mean at each."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pyro_scholar.analysis.effects.overlap import Overlap
from pyro_scholar.analysis.effects.regressors import Regressors, Source
from pyro_scholar.analysis.effects.study import Caveat, Study
from pyro_scholar.core.arguments import check_whole
from pyro_scholar.data.metadata.factors import Cells
from pyro_scholar.errors import InputError, Option


class Holding:
    """A setting gives one cell to each held column. The others keep the documents' values."""

    def __init__(self, regressors: Regressors, study: Study) -> None:
        self.regressors, self.study = regressors, study
        self.overlap = Overlap(regressors)

    def along(self, source: Source, points: int, held: Sequence[Cells] = ({},)) -> np.ndarray:
        """Every level, or evenly spaced numbers, at which each of `held` has documents."""
        check_whole("points", points, 2)
        values = np.unique(self.regressors.cells[source.key])
        if self.overlap.spans:
            values = values[
                [all(self.overlap.allows(h | {source.key: v}) for h in held) for v in values]
            ]
        if self.regressors.has_levels(source) or not len(values):
            return values
        return np.unique(np.linspace(values[0], values[-1], points))

    def of_curve(self, source: Source, by: Source | None, points: int) -> list[Cells]:
        regressors, key = self.regressors, source.key
        if by is source:
            raise InputError(Option("by"), f" must be another column than {source.column!r}.")
        if by is None:
            return self.check([{key: value} for value in self.along(source, points)])
        x, groups, settings = regressors.cells[key], regressors.cells[by.key], []
        levels = groups if regressors.has_levels(by) else quartiles(groups)
        for level in np.unique(levels):
            grid = self.along(source, points, [{by.key: level}])
            if regressors.has_levels(by) and not regressors.has_levels(source) and len(grid):
                # The ends are the level's own, so that its curve is never an extrapolation.
                own = x[groups == level].clip(grid[0], grid[-1])
                grid = np.unique(np.linspace(own.min(), own.max(), points))
            settings += [{key: value, by.key: level} for value in grid]
        return self.check(settings)

    def check(self, settings: list[Cells]) -> list[Cells]:
        if not settings or not all(map(self.overlap.allows, settings)):
            raise self._apart("there")
        return settings

    def rows(
        self, term: str, settings: Sequence[Cells], beside: Sequence[Cells] = ()
    ) -> np.ndarray:
        """The design's mean at each setting, over the documents that they all have in common.

        Those that the settings `beside` have too are preferred, unless that loses half of them,
        so that the contrasts of several levels agree with each other and with their curve.
        """
        others, shares = self.regressors.others(settings[0])
        kept = self.overlap.common(others, settings)
        if beside and shares @ (wider := self.overlap.common(others, beside)) >= shares @ kept / 2:
            kept = wider
        if not kept.any():
            raise self._apart("together")
        if not kept.all():
            span = self.overlap.describe(settings[0], others, kept)
            note = f"Levels are compared only where they all have documents: {span}."
            self.study.note_terms(note, {term: Caveat(f"Only for {span}", note)})
        others, shares = {key: x[kept] for key, x in others.items()}, shares[kept]
        return self.regressors.means(others, shares / shares.sum(), settings)

    def _apart(self, where: str) -> InputError:
        span = self.overlap.spans[0]
        column, number = span.column.column, span.number.column
        return InputError(
            f"The levels of {column!r} do not all have documents {where} along {number!r}, so that "
            f"would be an extrapolation. Take the curve of {number!r} for each level, with ",
            Option("by", column),
            f", or compare two levels at a value of {number!r} that both have.",
        )


def quartiles(values: np.ndarray) -> np.ndarray:
    return np.unique(np.quantile(values, [0.25, 0.5, 0.75], method="nearest"))
