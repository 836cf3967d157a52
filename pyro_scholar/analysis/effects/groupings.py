"""Find the columns whose groups, and not the documents, are the units of a comparison.

If each speaker has one party, a test of party compares speakers, however much each has said.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from pyro_scholar.analysis.fitted import Fitted
from pyro_scholar.data.metadata.columns import column_kind, find_column, has_column
from pyro_scholar.data.metadata.covariates import Covariates
from pyro_scholar.data.metadata.design import Design
from pyro_scholar.data.metadata.levels import Levels
from pyro_scholar.errors import InputError, ScholarWarning

FEWEST = 4  # groups: two on either side of a comparison, or neither side has an error
MANY = 20  # groups, from which on it costs little to cluster on them needlessly
STRAYS = 0.05  # of a column's variation may lie within groups, as when a senator changes party
CHANCE = 1e-6  # of a column being so constant within groups that have nothing to do with it


class Grouping(NamedTuple):
    """A column, each document's group in it or -1, and why it is taken for the units."""

    column: str
    codes: np.ndarray
    reason: str = ""
    is_quantity: bool = False

    @property
    def size(self) -> int:
        return int(self.codes.max()) + 1


def find_groupings(
    fit: Fitted, frame: pd.DataFrame, tested: Mapping[str, np.ndarray]
) -> list[Grouping]:
    """Those in which a tested column is constant, and the model's own. None lies within another.

    `tested` holds each column as whole codes of its levels, or as floats.
    """
    levels = [values for values in tested.values() if _has_levels(values)]
    cells = _joint_codes(levels, len(frame))
    # A group that the formula's own levels single out would have no other to be compared with.
    candidates = [each for each in _candidates(frame) if not lies_within(cells, each.codes)]
    # The coarsest holds all the dependence, and of two alike a name says more than a number.
    candidates.sort(key=lambda each: (each.size, each.is_quantity))

    found = []
    for column, values in tested.items():
        for each in candidates:
            if each.column != column and _is_assigned_by(values, each):
                found.append(each._replace(reason=f"in which {column!r} is constant"))
                break
    found.sort(key=lambda each: each.size)

    own = [each for each in candidates if each.column in _pooled_columns(fit, frame)]
    finest = [a for a in own if not any(_is_finer(b, a) for b in own)]
    found += [each._replace(reason="the model's own grouping") for each in finest]

    kept: list[Grouping] = []
    for each in found:
        is_inside = any(_is_finer(each, other) for other in found)
        if not is_inside and not any(lies_within(each.codes, other.codes) for other in kept):
            kept.append(each)
    return kept


def lies_within(groups: np.ndarray, values: np.ndarray) -> bool:
    """Whether nearly every document has its group's commonest value. A group of -1 is none."""
    known = groups >= 0
    if not known.any():
        return False
    strays = _count_strays(groups[known], values[known])
    return bool(strays <= STRAYS * _count_strays(0 * groups[known], values[known]))


def _count_strays(groups: np.ndarray, values: np.ndarray) -> int:
    pairs = pd.DataFrame({"group": groups, "value": values}).value_counts(sort=False)
    return len(groups) - int(pairs.groupby("group").max().sum())


def _is_finer(first: Grouping, second: Grouping) -> bool:
    return first.size > second.size and lies_within(first.codes, second.codes)


def _has_levels(values: np.ndarray) -> bool:
    return values.dtype.kind != "f" or len(np.unique(values)) == 2


def _joint_codes(columns: list[np.ndarray], size: int) -> np.ndarray:
    table = np.column_stack([np.zeros(size), *columns])
    return np.unique(table, axis=0, return_inverse=True)[1].ravel()


def _candidates(frame: pd.DataFrame) -> Iterator[Grouping]:
    """Every column that could name groups: most rows have it, with repeats and no fraction."""
    for name, series in frame.items():
        try:
            if not FEWEST <= series.nunique() < series.count() or series.count() < len(series) / 2:
                continue
            # The user did not ask for this column to be read.
            with warnings.catch_warnings(action="ignore", category=ScholarWarning):
                codes = Levels.fit(series).codes(series)
                kind = column_kind(series)
                numbers = pd.to_numeric(series, errors="coerce") if kind == "number" else 0
        except (TypeError, InputError):  # cells that are lists or vectors, or of mixed kinds
            continue
        if not np.any(numbers % 1 > 0):
            is_quantity = kind != "category" and not str(name).lower().endswith("id")
            yield Grouping(str(name), codes, is_quantity=is_quantity)


def _is_assigned_by(values: np.ndarray, grouping: Grouping) -> bool:
    """Whether a tested column varies between these groups alone, and is not just a recoding."""
    known = grouping.codes >= 0
    values, groups = values[known], grouping.codes[known]
    if not lies_within(groups, values):
        return False
    sizes = np.unique(values, return_counts=True)[1]
    if _has_levels(values) and grouping.size < 2 * len(sizes):
        return False  # the same levels under other names, or a few of them merged
    if grouping.is_quantity:
        steps = np.diff(pd.Series(values).groupby(groups).first().to_numpy(float))
        turns = np.count_nonzero(np.diff(np.sign(steps[steps != 0])))
        if len(sizes) > grouping.size / 2 and turns <= 1 and not _has_levels(values):
            return False  # a function of that quantity, such as its square
        if np.count_nonzero(steps) < len(sizes) and grouping.size < MANY:
            return False  # its bands, such as the high and low points of a scale
    # A group's first document agrees with itself, whatever the column is.
    trials = len(values) - grouping.size
    agreements = trials - _count_strays(groups, values)
    return bool(stats.binom.sf(agreements - 1, trials, sizes.max() / len(values)) < CHANCE)


def _pooled_columns(fit: Fitted, frame: pd.DataFrame) -> set[str]:
    """The columns of the model's terms such as (1|speaker), as this frame spells them."""
    designs = [c.design for c in fit.schema_.columns.values() if isinstance(c, Covariates)]
    terms = [term for design in designs for term in design.terms if term.kind == "group"]
    names = [name for name in Design(terms).columns if has_column(frame, name)]
    return {str(find_column(frame, name).name) for name in names}
