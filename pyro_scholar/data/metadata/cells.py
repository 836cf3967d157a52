"""Reduce a column to its distinct values, read as text.

So a file and the equivalent DataFrame give the same result.
"""

import json
import re
import unicodedata
from collections.abc import Iterable
from datetime import date, timedelta
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyro_scholar.data.account import list_rows
from pyro_scholar.errors import InputError, Option, listing

Value = str | int | float | bool

# What R, Excel, pandas, SQL, SPSS and Stata write for a missing value, as `fold` gives it. "none"
# and "-" are not among them, since people also type those for zero.
MISSING_WORDS = frozenset({"na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "#null!", "."})
CODE = re.compile(r"0\d+")
PLAIN = re.compile(r"[-+]?((\d+(\.\d*)?|\.\d+)(e[-+]?\d{1,3})?|inf|infinity)", re.ASCII)
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
DECIMAL_COMMA = re.compile(r"[-+]?(\d*,\d+|\d+)(e[-+]?\d{1,3})?")
# Not NFKC, which would read 10² as 102.
_NARROW = {ord("−"): "-"} | {code + 0xFEE0: chr(code) for code in range(0x21, 0x7F)}


def fold(value: object) -> str:
    """Text without differences of spacing, letter case, width or Unicode composition."""
    text = " ".join(str(value).split()).casefold()
    return text if text.isascii() else unicodedata.normalize("NFC", text).translate(_NARROW)


def name_rows(series: pd.Series, rows: NDArray[np.bool_]) -> str:
    """The chosen rows, for a message."""
    return list_rows(series.index[rows])


def missing_option(column: object, cells: Iterable[object]) -> Option:
    """The argument of `Corpus.read` that makes these cells of a column missing."""
    texts = [str(cell) for cell in cells]
    python = f"missing={json.dumps({str(column): texts}, ensure_ascii=False)}"
    return Option("missing", f"{column}={texts[0]}", python)


def value_of(cell: Any) -> Value | None:
    """A cell as a JSON-safe value, or None if it is blank."""
    if isinstance(cell, str):
        return str(cell) if cell.strip() else None
    if pd.isna(cell):
        return None
    if isinstance(cell, bool | np.bool_):
        return bool(cell)
    if isinstance(cell, int | np.integer):
        return int(cell)
    if isinstance(cell, float | np.floating):
        # Through text, so that a float32 0.1 stays 0.1.
        return float(str(cell)) if np.isfinite(cell) else str(cell)
    if isinstance(cell, timedelta):
        return cell / timedelta(days=1)
    if isinstance(cell, date | np.datetime64):
        return str(pd.Timestamp(cell)).removesuffix(" 00:00:00")
    return cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else str(cell)


class Distinct:
    """A column's distinct values, their folded texts (None if blank) and each row's place."""

    def __init__(self, series: pd.Series) -> None:
        self.series = series
        if series.dtype == object or isinstance(series.dtype, pd.ArrowDtype):
            cells = series.tolist()
            nested = np.array(
                [isinstance(c, list | tuple | set | dict | np.ndarray) for c in cells]
            )
            if nested.any():
                raise InputError(
                    f"Column {series.name!r} holds several values in a cell, in "
                    f"{name_rows(series, nested)}. Give each row one value."
                )
            # With its type, or True and 1 would be one value.
            seen: dict[tuple[type, Any], int] = {}
            self.places = np.array([seen.setdefault((type(c), c), len(seen)) for c in cells], int)
            distinct = [cell for _, cell in seen]
        else:
            self.places, index = pd.factorize(series, use_na_sentinel=False)
            distinct = index.array  # An Index would turn float32 into Python's floats.
        self.values = [value_of(cell) for cell in distinct]
        self.texts = [None if value is None else fold(value) for value in self.values]

    def present(self) -> dict[int, str]:
        """The texts that are neither blank nor a spelling of NA, by place."""
        return {i: t for i, t in enumerate(self.texts) if t and t not in MISSING_WORDS}

    def count(self, places: Iterable[int]) -> int:
        return int(np.isin(self.places, list(places)).sum())

    def error(self, places: list[int], problem: str, *advice: str | Option) -> InputError:
        values = listing((self.values[i] for i in places), 5)
        rows = name_rows(self.series, np.isin(self.places, places))
        return InputError(f"Column {self.series.name!r} {problem}: {values} in {rows}. ", *advice)

    def spread(self, numbers: dict[int, float]) -> NDArray[np.float64]:
        table = np.full(len(self.values), np.nan)
        table[list(numbers)] = list(numbers.values())
        return table[self.places]
