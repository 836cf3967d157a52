"""Refuse training columns that a model could learn nothing from."""

from itertools import combinations

import numpy as np
import pandas as pd

from pyro_scholar.data.metadata.cells import name_rows
from pyro_scholar.data.metadata.factors import Cells, Codes, Floats, Number
from pyro_scholar.data.metadata.formula import quoted
from pyro_scholar.errors import InputError, listing

# A category is an id if this share of the rows are alone in their level, given enough rows to tell.
ID_SHARE = 0.9
ID_MIN_ROWS = 10
LARGEST_NUMBER = 1e100


def _constant(name: object, values: list[str]) -> InputError:
    problem = f"is constant: every value is {listing(values)}" if values else "has no values"
    return InputError(f"Column {name!r} {problem}. Take it out of the formula.")


def check_number(series: pd.Series, numbers: Floats) -> None:
    if (huge := np.abs(numbers) > LARGEST_NUMBER).any():
        raise InputError(
            f"Column {series.name!r} has values too large to scale: "
            f"{listing(series[huge].unique())} in {name_rows(series, huge)}."
        )
    # Rounding error, as between 0.1 + 0.2 and 0.3, must not be scaled up into a signal.
    rounding = 1e-15 * np.abs(numbers).max(initial=1 / LARGEST_NUMBER)
    if not len(numbers) or np.ptp(numbers) <= rounding:
        raise _constant(series.name, [f"{number:.12g}" for number in numbers[:1]])


def check_defined(number: Number, series: pd.Series, cells: Cells) -> None:
    """Refuse rows for which a term's arithmetic has no result, such as the logarithm of 0."""
    if (rows := ~np.isfinite(number.filled(cells))).any():
        advice = "Correct those rows, or change the term."
        if number.expression == "log({})":
            advice = f"For counts that may be 0, write log({quoted(number.column)} + 1)."
        found = f"{listing(series[rows].unique(), 5)} in {name_rows(series, rows)}"
        raise InputError(f"{number.label} is not defined for {found}. {advice}")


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
