"""Find a metadata column and read it as numbers, flags or dates, whatever dtype it came in."""

import re
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyro_scholar.data.files.headers import column_name, matching
from pyro_scholar.data.metadata import dates
from pyro_scholar.data.metadata.cells import (
    CODE,
    DECIMAL_COMMA,
    MISSING_OPTION,
    PLAIN,
    THOUSANDS,
    Distinct,
    name_rows,
)
from pyro_scholar.errors import InputError, listing, warn

SLIPS = 0.05  # of a column's numbers, which may have a leading zero without making it codes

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
            remedy = "Correct them, or list them in ", MISSING_OPTION, f". {advice}"
            raise cells.error(words or odd, "has values that are not plain numbers", *remedy)
        texts = {i: text.replace(",", "" if thousands else ".") for i, text in texts.items()}
    return {i: float(text) for i, text in texts.items()}


def _as_levels(series: pd.Series) -> str:
    name = str(series.name)
    return f"To use its values as levels, write C({name if name.isidentifier() else f'`{name}`'})."


def column_kind(series: pd.Series) -> Kind:
    """How a column is read when nothing says otherwise."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        return "category"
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


def texts_of(series: pd.Series) -> list[str]:
    """The different values that are not missing, in lower case."""
    return list(Distinct(series).present().values())


def padded_share(series: pd.Series) -> float:
    """Of the cells of a column of numbers, those that have a leading zero."""
    texts = {} if _is_numeric(series) else (cells := Distinct(series)).present()
    if not texts or not all(map(PLAIN.fullmatch, texts.values())):
        return 0.0
    return cells.count(i for i, text in texts.items() if CODE.fullmatch(text)) / cells.count(texts)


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


def as_dates(series: pd.Series, dayfirst: bool | None = None) -> NDArray[np.float64]:
    """The column as days since 1970 in UTC, with NaN where it is missing."""
    if series.dtype.kind == "M" and not isinstance(series.dtype, pd.ArrowDtype):
        moments = pd.to_datetime(series, utc=True).dt.tz_localize(None).to_numpy("datetime64[us]")
        return (moments - np.datetime64(0, "us")) / np.timedelta64(1, "D")
    cells = Distinct(series)
    texts = cells.present()
    if dayfirst is None:
        dayfirst = day_comes_first(series)
    if dayfirst is None and (odd := [i for i, t in texts.items() if dates.is_ambiguous(t)]):
        raise cells.error(odd, "has dates whose day and month could be swapped", dates.ADVICE)
    days = {i: dates.to_days(text, bool(dayfirst)) for i, text in texts.items()}
    if odd := [i for i, day in days.items() if np.isnan(day)]:
        zone = " Write a time zone as an offset, such as +02:00." * (":" in texts[odd[0]])
        raise cells.error(odd, "has values that cannot be read as dates", dates.ADVICE, zone)
    for zone, meaning in dates.DOUBTFUL_ZONES.items():
        if any(f" {zone.lower()}" in text for text in texts.values()):
            warn(f"Column {series.name!r} has times in {zone}, which is taken to be {meaning}.")
    if any(dates.has_short_year(text) for text in texts.values()):
        warn(
            f"Column {series.name!r} has two-digit years. They are taken to come last and to lie "
            f"between 1969 and 2068. {dates.ADVICE}"
        )
    return cells.spread(days)
