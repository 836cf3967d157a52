"""Find a metadata column and read it as numbers, flags or dates, whatever dtype it came in."""

import re
from contextlib import suppress
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyro_scholar.data.files.headers import column_name, matching
from pyro_scholar.data.metadata import dates
from pyro_scholar.data.metadata.cells import (
    CODE,
    DECIMAL_COMMA,
    PLAIN,
    THOUSANDS,
    Distinct,
    missing_option,
    name_rows,
)
from pyro_scholar.data.metadata.formula import quoted
from pyro_scholar.errors import InputError, listing

SLIPS = 0.05  # of a column's numbers, which may have a leading zero without making it codes
SAMPLE = 500  # different values of a column, whose spelling tells whether they are dates
MOSTLY = 0.8  # of them, that make it dates. Reading it as such then names the rows of the rest.

Kind = Literal["number", "date", "category"]
_FLAGS = dict.fromkeys(["true", "t", "yes", "y", "1"], 1)
_FLAGS |= dict.fromkeys(["false", "f", "no", "n", "0"], 0)
# With a currency, a percentage or a book-keeper's minus: $1,200, 5%, (0.3) or 0.3-.
_DECORATED = re.compile(r"\(?[-+]?[$€£¥]? ?[-+]?[.,]?\d[\d.,' ]*(e[-+]?\d+)?[%$€£¥]?[-)]?")


def has_column(frame: pd.DataFrame, name: str) -> bool:
    """Whether any column matches the name. `find_column` refuses if several do."""
    return bool(matching(frame.columns, name))


def find_column(frame: pd.DataFrame, name: str) -> pd.Series:
    """The column of that name, or the only one that differs from it in case or spacing."""
    if (found := column_name(frame.columns, name)) is None:
        there = listing(frame.columns, 30)
        there = f"The columns are {there}." if there else "The documents have no metadata."
        raise InputError(f"There is no column {name!r}. {there}")
    if isinstance(column := frame[found], pd.DataFrame):
        raise InputError(f"Several columns are named {found!r}. Rename all but one.")
    return column


def _is_numeric(series: pd.Series) -> bool:
    return series.dtype.kind in "iuf"


def _numbers(cells: Distinct, advice: str) -> dict[int, float]:
    texts = cells.present()
    if odd := [i for i, text in texts.items() if not PLAIN.fullmatch(text)]:
        thousands = all(THOUSANDS.fullmatch(texts[i]) for i in odd)
        decimals = all(DECIMAL_COMMA.fullmatch(text) for text in texts.values())
        if thousands and decimals:
            problem = "has commas that could mark decimals or thousands"
            raise cells.error(odd, problem, f"Write a point for decimals and no commas. {advice}")
        if not thousands and not decimals:
            words = [i for i in odd if not _DECORATED.fullmatch(texts[i])]
            option = missing_option(cells.series.name, [cells.values[i] for i in words or odd][:5])
            remedy = "Correct them, or read the file with ", option, f". {advice}"
            raise cells.error(words or odd, "has values that are not plain numbers", *remedy)
        texts = {i: text.replace(",", "" if thousands else ".") for i, text in texts.items()}
    return {i: float(text) for i, text in texts.items()}


def _as_levels(series: pd.Series) -> str:
    return f"To use its values as levels, write C({quoted(series.name)})."


def column_kind(series: pd.Series, as_given: bool = False) -> Kind:
    """How a column is read. Unless it is to be taken `as_given`, 201903 is a date."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        return "category"
    kind = _kind_of_cells(series)
    if kind == "date" or as_given:
        return kind
    distinct = series.drop_duplicates()
    sample = Distinct(distinct.iloc[:: 1 + len(distinct) // SAMPLE]).present().values()
    texts = {text.removesuffix(".0") for text in sample}
    if len(texts) > 1 and sum(map(dates.is_compact, texts)) >= MOSTLY * len(texts):
        return "date"
    if spelling := dates.unclear_spelling(texts):
        function = "I" if kind == "number" else "C"
        raise InputError(
            f"Column {series.name!r} seems to hold dates as {spelling}: "
            f"{listing(sorted(texts)[:3])}. {dates.ADVICE} If they are not dates, write "
            f"{function}({quoted(series.name)}) in a formula."
        )
    return kind


def _kind_of_cells(series: pd.Series) -> Kind:
    if _is_numeric(series):
        return "number"
    if series.dtype.kind == "M":
        return "date"
    cells = Distinct(series)
    texts = cells.present()
    if padded := [i for i, text in texts.items() if CODE.fullmatch(text)]:
        # Codes have one width, or many are padded. One 018 among ages is a slip.
        is_slip = cells.count(padded) < SLIPS * cells.count(texts) and all(
            map(PLAIN.fullmatch, texts.values())
        )
        return "number" if is_slip and len(set(map(len, texts.values()))) > 1 else "category"
    if all(PLAIN.fullmatch(text) for text in texts.values()):
        return "number"
    half = cells.count(texts) / 2
    dated = {i for i, text in texts.items() if dates.looks_like_date(text)}
    if cells.count(dated) > half:
        if odd := [i for i in texts if i not in dated]:
            advice = f"Correct them. {_as_levels(series)}"
            raise cells.error(odd, "has values that are not dates", advice)
        return "date"
    numeric = (i for i, t in texts.items() if PLAIN.fullmatch(t) or _DECORATED.fullmatch(t))
    if cells.count(numeric) <= half:
        return "category"
    _numbers(cells, _as_levels(series))
    return "number"


def typed(series: pd.Series) -> pd.Series:
    """As numbers or dates if a formula would read it so, and otherwise as it is."""
    if series.dtype.kind in "bM" or not series.notna().any():
        return series
    with suppress(InputError):  # a formula that names the column gives the reason
        kind = column_kind(series)
        if kind == "date":
            milliseconds = np.round(as_dates(series) * 86_400e3)
            return pd.Series(pd.to_datetime(milliseconds, unit="ms"), series.index)
        if kind == "number" and not _is_numeric(series):
            numbers = pd.Series(as_numbers(series), series.index)
            if not (numbers.abs() >= 2**53).any():
                return numbers.astype("int64") if (numbers % 1 == 0).all() else numbers
            # A float would lose the last digits of long codes.
            return series if series.astype(str).str.isdecimal().any() else numbers
    return series


def as_numbers(series: pd.Series) -> NDArray[np.float64]:
    """The column as finite numbers, with NaN where it is missing."""
    if _is_numeric(series):
        numbers = series.to_numpy(dtype=np.float64, na_value=np.nan, copy=True)
    else:
        cells = Distinct(series)
        numbers = cells.spread(_numbers(cells, "A number is needed here."))
    if (infinite := np.isinf(numbers)).any():
        raise InputError(
            f"Column {series.name!r} has infinite values: {listing(series[infinite].unique())} in "
            f"{name_rows(series, infinite)}. Correct them or leave them blank."
        )
    return numbers


def as_flags(series: pd.Series) -> NDArray[np.float64]:
    """The column as 1 for true and 0 for false, with NaN where it is missing."""
    cells = Distinct(series)
    flags = {i: _FLAGS.get(text.removesuffix(".0")) for i, text in cells.present().items()}
    if odd := [i for i, flag in flags.items() if flag is None]:
        raise cells.error(
            odd, "must be true or false, but has", "Write true and false, or 1 and 0."
        )
    return cells.spread({i: float(flag == 1) for i, flag in flags.items()})


def day_comes_first(series: pd.Series) -> bool | None:
    """Whether dates such as 25/12/2019 show the day first. None if none of them shows it."""
    if series.dtype.kind == "M":
        return None
    cells = Distinct(series)
    orders = {dates.day_comes_first(text): i for i, text in cells.present().items()}
    if True in orders and False in orders:
        problem = "has dates with the day first and dates with the month first"
        raise cells.error([orders[True], orders[False]], problem, dates.ADVICE)
    return True if True in orders else False if False in orders else None


def as_dates(
    series: pd.Series, dayfirst: bool | None = None, near: float | None = None
) -> NDArray[np.float64]:
    """The column as days since 1970 in UTC, with NaN where it is missing.

    Two-digit years lie within 50 years of the day `near` if it is given, and else in the past.
    """
    if series.dtype.kind == "M" and not isinstance(series.dtype, pd.ArrowDtype):
        moments = pd.to_datetime(series, utc=True).dt.tz_localize(None).to_numpy("datetime64[us]")
        return (moments - np.datetime64(0, "us")) / np.timedelta64(1, "D")
    cells = Distinct(series)
    texts = cells.present()
    if dayfirst is None:
        dayfirst = day_comes_first(series)
    if dayfirst is None and (odd := [i for i, t in texts.items() if dates.is_ambiguous(t)]):
        raise cells.error(odd, "has dates whose day and month could be swapped", dates.ADVICE)
    last_year = dates.last_year_of(texts.values())
    if near is not None:
        last_year = 1970 + int(near // 365.25) + 50
    if last_year is None:
        odd = [i for i, text in texts.items() if dates.short_year(text) is not None]
        raise cells.error(
            odd, "has two-digit years whose century or place is unclear", dates.ADVICE
        )
    days = {i: dates.to_days(text, bool(dayfirst), last_year) for i, text in texts.items()}
    if odd := [i for i, day in days.items() if np.isnan(day)]:
        advice = dates.ADVICE
        if ":" in texts[odd[0]]:
            advice += " Write a time zone as an offset, such as +02:00."
        raise cells.error(odd, "has values that cannot be read as dates", advice)
    return cells.spread(days)
