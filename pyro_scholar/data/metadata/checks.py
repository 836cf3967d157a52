"""Refuse training columns that a model could learn nothing from, and point out doubtful ones."""

import re
from itertools import combinations

import numpy as np
import pandas as pd

from pyro_scholar.data.metadata.cells import name_rows
from pyro_scholar.data.metadata.factors import Codes, Floats
from pyro_scholar.errors import InputError, listing

# A category is an id if this share of the rows are alone in their level, given enough rows to tell.
ID_SHARE = 0.9
ID_MIN_ROWS = 10
LARGEST_NUMBER = 1e100
# A value is far out if it lies this many times as far from the median as any ordinary one does,
# or the second number of times if it looks like a survey's code, such as -9, 99 or 998.
FAR, FAR_CODE = 10, 2.5


def _constant(name: object, values: list[str]) -> InputError:
    problem = f"is constant: every value is {listing(values)}" if values else "has no values"
    return InputError(f"Column {name!r} {problem}. Take it out of the formula.")


def check_number(series: pd.Series, numbers: Floats) -> None:
    if (huge := np.abs(numbers) > LARGEST_NUMBER).any():
        raise InputError(
            f"Column {series.name!r} has values too large to scale: "
            f"{listing(series[huge].unique())} in {name_rows(series, huge)}."
        )
    present = ~np.isnan(numbers)
    observed = numbers[present]
    # Rounding error, as between 0.1 + 0.2 and 0.3, must not be scaled up into a signal.
    rounding = 1e-15 * np.abs(observed).max(initial=1 / LARGEST_NUMBER)
    if not len(observed) or np.ptp(observed) <= rounding:
        raise _constant(series.name, series[present].iloc[:1].tolist())


def far_out(series: pd.Series, numbers: Floats) -> str:
    """A sentence on a few values that a gap parts from the rest, or "" if there are none."""
    distances = abs(numbers - np.nanmedian(numbers))
    ordered = np.argsort(distances)[: np.count_nonzero(~np.isnan(numbers))]
    ordered = ordered[int(0.7 * len(ordered)) :]
    near, far = distances[ordered[:-1]], distances[ordered[1:]]
    for place in np.flatnonzero((far >= FAR_CODE * near) & (near > 0)):
        rows = distances >= far[place]
        is_code = all(re.fullmatch(r"-?9*[789]", f"{x:g}") for x in np.unique(numbers[rows]))
        if is_code or far[place] >= FAR * near[place]:
            return (
                f"Column {series.name!r} has {listing(series[rows].unique(), 5)} in "
                f"{name_rows(series, rows)}, far from all its other values, and its effects rest "
                "on those rows. If that is a code for a missing value, leave it blank."
            )
    return ""


def check_category(name: str, levels: list[str], codes: Codes) -> None:
    if len(levels) < 2:
        raise _constant(name, levels)
    alone = np.flatnonzero(np.bincount(codes[codes >= 0]) == 1)
    if len(codes) >= ID_MIN_ROWS and len(alone) >= ID_SHARE * len(codes):
        raise InputError(
            f"Column {name!r} looks like an id: {len(alone):,} of {len(codes):,} rows have a "
            f"level of their own, such as {listing(levels[i] for i in alone[:3])}. Take it out of "
            "the formula, or merge its levels."
        )


def _proportional(a: Floats, b: Floats) -> bool:
    return any(np.allclose(a, sign * b, rtol=0, atol=1e-6) for sign in (1, -1))


def check_duplicates(scaled: dict[str, Floats], codes: dict[str, Codes]) -> None:
    """Refuse two columns that hold the same numbers up to scale, or split the rows alike."""
    for (first, a), (second, b) in combinations(scaled.items(), 2):
        # The first rows settle nearly every pair.
        if _proportional(a[:100], b[:100]) and _proportional(a, b):
            raise _duplicate(first, second, "hold the same numbers up to scale")
    # A number with two values says no more than a category does.
    binary = {name: x for name, x in scaled.items() if np.isin(x, [x.min(), x.max()]).all()}
    partitions: dict[bytes, str] = {}
    for name, values in [*binary.items(), *codes.items()]:
        first = partitions.setdefault(pd.factorize(values)[0].tobytes(), name)
        if first != name:
            raise _duplicate(first, name, "split the rows into the same groups")


def _duplicate(first: str, second: str, reason: str) -> InputError:
    return InputError(
        f"Columns {first!r} and {second!r} are duplicates: they {reason}. Keep one of them."
    )
