"""Refuse a survey's code for a missing value, such as -99, where a number is needed.

A value is taken for a code if it is a conventional one, and lies beyond a gap that the tail of the
other values could hardly have jumped. So 99 is refused on a scale from 1 to 7, and not in a count.
"""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyro_scholar.data.metadata.cells import missing_option, name_rows
from pyro_scholar.errors import InputError, listing

Floats = NDArray[np.float64]

# -1 to -9; 7, 8 and 9; 66, 77, 888 and their like; 95 to 99, 998, 9999 and 99.9; with either sign.
_CONVENTIONAL = re.compile(r"-[1-9]|[789]|-?(66+|77+|88+|9+[5-9]|99+\.99?)")
# 0001-01-01, Excel's and SQL's zeros, and the last day of 9999, in days since 1970.
_DATE_CODES = (-719_162, -25_569, -25_568, -25_567, 0, 2_932_896)
TAIL = 20  # rows at each end, from which a tail's weight is judged
CHANCE = 0.01  # benchmarks/missing_codes.py counts the mistakes that this makes
REPEATS = 6  # rows with one code, past which more add no evidence: real values are heaped too


def tails_of(numbers: Floats) -> list[list[float]]:
    """The outermost values with their counts, by which new documents are judged."""
    table = np.column_stack(np.unique(numbers[~np.isnan(numbers)], return_counts=True))
    if len(table) > 2 * TAIL:
        table = np.vstack([table[:TAIL], table[-TAIL:]])
    return table.tolist()


def refuse_codes(
    series: pd.Series,
    numbers: Floats,
    tails: Sequence[Sequence[float]] = (),
    *,
    is_date: bool = False,
    if_real: str = "change it to the nearest number that is no such code",
) -> None:
    """`numbers` are the column's. `tails` are those of training, which are known to be real."""
    rows = np.isin(numbers, find_codes(numbers, tails, is_date))
    if rows.any():
        codes = [str(cell).removesuffix(".0") for cell in series[rows].unique()]
        raise InputError(
            f"Column {series.name!r} has {listing(codes)} in {name_rows(series, rows)}, apart from "
            "all its other values, as a code for a missing value is. Read the file with ",
            missing_option(series.name, codes),
            f", or in a DataFrame make those cells NaN. If the value is real, {if_real}.",
        )


def find_codes(
    numbers: Floats, tails: Sequence[Sequence[float]] = (), is_date: bool = False
) -> list[float]:
    """The codes among the numbers, in order."""
    real = dict(np.reshape(tails, (-1, 2)))
    counted = pd.Series(numbers).value_counts().add(pd.Series(real, dtype=float), fill_value=0)
    counted = counted.sort_index()
    values, counts = counted.index.to_numpy(float), counted.to_numpy(int)

    def may_be_code(value: float) -> bool:
        if value in real:
            return False
        # With four decimals, a float32 99.9 is 99.9.
        text = np.format_float_positional(round(value, 4), trim="-")
        return value in _DATE_CODES if is_date else bool(_CONVENTIONAL.fullmatch(text))

    # values[low:high] are taken to be real. They grow outwards until a gap stops them.
    low = next((i for i in range(len(values)) if not may_be_code(values[i])), len(values) // 2)
    high = next((i + 1 for i in range(len(values))[::-1] if not may_be_code(values[i])), low + 1)
    while high < len(values) and not _lies_apart(values[low:], counts[low:], high - low, 1):
        high += 1
    while low > 0 and not _lies_apart(values[:high][::-1], counts[:high][::-1], high - low, -1):
        low -= 1
    return [*values[:low], *values[high:]]


def _lies_apart(values: Floats, counts: NDArray[np.int64], n_real: int, direction: int) -> bool:
    """Whether a gap follows the first `n_real` values, which run in this direction."""
    edge, code = values[n_real - 1], values[n_real]
    gap = abs(code - edge)
    repeats = min(counts[n_real:].max(), REPEATS)
    if n_real < 2:
        return False  # a column of two values is an indicator, whatever they are
    steps = abs(np.diff(values[:n_real]))
    if code < 0 <= edge and gap > 2 and gap != steps[-1] and (repeats > 2 or code < -9):
        return True  # the only negative values of an amount, however wide its range is
    if 0 < code <= 9 and (values[0] > 1 or steps[-1] > 1):
        return False  # one digit is a code after a scale such as 1 to 5, and not in 1, 2, 4, 8
    if gap <= 1.5 * steps[-3:].max():
        return False
    distances = direction * (values - values[0]) + steps[0]
    return _chance_of_jump(distances, counts, n_real) ** repeats < CHANCE


def _chance_of_jump(distances: Floats, counts: NDArray[np.int64], n_real: int) -> float:
    """That a Pareto tail, of the weight that Hill's estimator gives, goes on to the next value."""
    # Rows that share a value are spread over the step below it, as if they had been rounded up.
    rows = np.r_[0, counts[:n_real].cumsum()]
    size = min(TAIL, rows[-1] // 2)
    bounds = np.r_[distances[0] / 2, distances[:n_real]]
    logs = np.log(np.interp(rows[-1] - np.arange(size + 1), rows, bounds))
    jump = np.log(distances[n_real]) - logs[0]
    return float((1 + jump / (logs - logs[-1]).sum()) ** -size)
