"""Dates and numbers that are typed so that they pass for something else."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyro_scholar.data.metadata import dates
from pyro_scholar.data.metadata.columns import (
    Kind,
    as_dates,
    as_numbers,
    column_kind,
    padded_share,
    texts_of,
)
from pyro_scholar.errors import InputError, listing, warn

FEWEST = 5  # different values, before a shape is more than chance
_DATED = re.compile(
    r"date|datum|fecha|time(?![a-z])|timestamp|^day$|when|created|posted|日期", re.I
)
_SHORT_FORMS = {
    "%Y%m": "YYYYMM",
    "%y%m%d": "YYMMDD",
    "%d%m%y": "DDMMYY",
    "%m%d%y": "MMDDYY",
    "%d%m%Y": "DDMMYYYY",
    "%m%d%Y": "MMDDYYYY",
}
_DATE_WORDS = 22  # months, weekdays and a few more. Ids such as 1790-washington-1 have many.
_UNITS = (1, 10**3, 10**6, 10**9)  # in a second
# A year, a day and a word, in any order and language; 01JAN20; or 20240301T1015.
_WORDED = re.compile(
    r"(?=.*(?<!\d)(1[6-9]|20)\d\d(?!\d))(?=.*(?<!\d)[0-3]?\d(?!\d))(?=.*[^\W\d]).{8,30}"
    r"|[0-3]\d[a-z]{3}\d\d|\d{8}t\d{4}.*"
)
_SERIALS, _LATELY = (10_000, 60_000), (40_000, 48_000)  # Excel's days: 1927-2064, and 2009-2031


def kind_of(series: pd.Series) -> Kind:
    """`column_kind`, with 20190101 as a date, and a warning where the column may be misread."""
    kind, name = column_kind(series), series.name
    if kind == "date" or isinstance(series.dtype, pd.CategoricalDtype):
        return kind
    is_named = bool(_DATED.search(str(name)))
    if kind == "number":
        numbers = np.unique((values := as_numbers(series))[~np.isnan(values)])
        if len(numbers) > 1 and not (numbers % 1).any() and _are_compact(numbers):
            return "date"
        form, shown = _form_of_numbers(numbers, is_named), numbers[:3]
        examples = listing(f"{number:.14g}" for number in shown)
    else:
        texts = texts_of(series)
        form, examples = _form_of_levels(texts, is_named), listing(texts[:3])
    if form:
        warn(
            f"Column {name!r} is read as {'numbers' if kind == 'number' else 'levels'}, but its "
            f"values ({examples}) look like {form}. {dates.ADVICE}"
        )
    elif 0 < padded_share(series) < 0.5:
        padded = listing((text for text in texts_of(series) if re.fullmatch(r"0\d+", text)), 3)
        reading = f"numbers. For levels, write C({name})"
        if kind == "category":
            reading = f"levels. For numbers, remove the zeros, or to keep levels, write C({name})"
        warn(f"Column {name!r} has leading zeros in {padded}, and is read as {reading}.")
    return kind


def typed(series: pd.Series) -> pd.Series:
    """As numbers or dates if a formula would read it so, and otherwise as it is."""
    if series.dtype.kind in "bM" or not series.notna().any():
        return series
    if pd.api.types.is_list_like(series.dropna().iloc[0]):
        return series
    try:
        if (kind := kind_of(series)) == "date":
            seconds = np.round(as_dates(series) * 86_400e3)
            return pd.Series(pd.to_datetime(seconds, unit="ms"), series.index)
        if kind == "category" or series.dtype.kind in "iuf":
            return series
        numbers = pd.Series(as_numbers(series), series.index)
    except InputError as error:
        warn(error, " The column is left as it is.")
        return series
    if (numbers.abs() >= 2**53).any() and series.astype(str).str.isdecimal().any():
        return series  # long codes, whose last digits a float would lose
    return (
        numbers.astype("int64")
        if (numbers % 1 == 0).all() and (numbers.abs() < 2**53).all()
        else numbers
    )


def _are_compact(numbers: NDArray[np.float64]) -> bool:
    """Nearly all is enough. Reading the column as dates then names the rows of the rest."""
    some = numbers[:: 1 + len(numbers) // 500]
    return bool(np.mean([dates.is_compact(f"{number:.0f}") for number in some]) >= 0.8)


def _form_of_numbers(numbers: NDArray[np.float64], is_named: bool) -> str:
    if len(numbers) < (2 if is_named else FEWEST):
        return ""
    low, high = numbers[0], numbers[-1]
    if not (numbers % 1).any() and low > 10_000 and high < 10**8:
        texts = [f"{number:.0f}" for number in numbers[:: 1 + len(numbers) // 500]]
        if (shape := _form_of_digits(texts)) and not (is_named and high < _SERIALS[1]):
            return shape
    if 1800 < low < high < 2100 and (months := np.round(numbers % 1 * 100, 6)).max() <= 12:
        return "years and months" * bool(
            np.isin(months, range(1, 13)).all() and len(set(months)) > 1
        )
    years = np.round(numbers % 1 * 10_000, 6)
    if 1 < low < high - 0.5 < 12 and np.isin(years, range(1900, 2100)).all():
        return "months and years"
    first, last = _SERIALS if is_named else _LATELY
    if first < low and high < last and (is_named or (len(numbers) > 20 and (numbers % 10).any())):
        return "Excel's day numbers. In Excel, format the column as dates"
    if is_named and any(10**8 * unit < low and high < 4 * 10**9 * unit for unit in _UNITS):
        return "times counted from 1970"
    return ""


def _form_of_digits(texts: list[str]) -> str:
    padded = pd.Series([text.zfill(len(text) + len(text) % 2) for text in texts])
    for pattern, shape in _SHORT_FORMS.items():
        if (padded.str.len() == len(shape)).all():
            years = pd.to_datetime(padded, format=pattern, errors="coerce").dt.year
            if years.between(1800, 2100).all():
                return f"dates as {shape}"
    return ""


def _form_of_levels(texts: list[str], is_named: bool) -> str:
    if len(texts) >= FEWEST and all(map(str.isdecimal, texts)) and min(map(len, texts)) > 4:
        return _form_of_digits(texts[:500])
    if len(texts) > 2 and all(map(dates.is_short_form, texts)):
        return "dates that lack a part"
    is_dated = all(
        _WORDED.fullmatch(text) or (is_named and sum(map(str.isdecimal, text)) > 2)
        for text in texts
    )
    if not is_dated or len(set(re.findall(r"[^\W\d]+", " ".join(texts)))) > _DATE_WORDS:
        return ""
    return "dates in a spelling that is not read" * (len(texts) >= (2 if is_named else FEWEST))
