"""Read a metadata column as numbers, dates or levels, whatever dtype it came in.

Cells are reduced to their distinct values and read as text, so that a file and the equivalent
DataFrame give the same result.
"""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyro_scholar.data.files.headers import column_name, matching
from pyro_scholar.data.metadata import dates
from pyro_scholar.errors import InputError, Option, listing, warn

MISSING = -1
UNSEEN = -2
SLIPS = 0.05  # of a column's numbers, which may have a leading zero without making it codes

Kind = Literal["number", "date", "category"]
Value = str | int | float | bool

_MISSING_WORDS = frozenset({"na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "."})
_FLAGS = dict.fromkeys(["true", "t", "yes", "y", "1"], 1)
_FLAGS |= dict.fromkeys(["false", "f", "no", "n", "0"], 0)
_CODE = re.compile(r"0\d+")
_MISSING_OPTION = Option("missing", python="`missing=` of `Corpus.read`")
_PLAIN = re.compile(r"[-+]?((\d+(\.\d*)?|\.\d+)(e[-+]?\d{1,3})?|inf|infinity)", re.ASCII)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_DECIMAL_COMMA = re.compile(r"[-+]?(\d*,\d+|\d+)(e[-+]?\d{1,3})?")
# With a currency, a percentage or a book-keeper's minus: $1,200, 5%, (0.3) or 0.3-.
_DECORATED = re.compile(r"\(?[-+]?[$€£¥]? ?[-+]?[.,]?\d[\d.,' ]*(e[-+]?\d+)?[%$€£¥]?[-)]?")
# Not NFKC, which would read 10² as 102.
_NARROW = {ord("−"): "-"} | {code + 0xFEE0: chr(code) for code in range(0x21, 0x7F)}


def _fold(value: object) -> str:
    """Text without differences of spacing, letter case, width or Unicode composition."""
    text = " ".join(str(value).split()).casefold()
    return text if text.isascii() else unicodedata.normalize("NFC", text).translate(_NARROW)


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


def name_rows(series: pd.Series, rows: NDArray[np.bool_]) -> str:
    """The ids of the chosen rows, for a message."""
    return f"{'row' if rows.sum() == 1 else 'rows'} {listing(series.index[rows], 5)}"


def _value(cell: Any) -> Value | None:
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


class _Cells:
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
        self.values = [_value(cell) for cell in distinct]
        self.texts = [None if value is None else _fold(value) for value in self.values]

    def present(self) -> dict[int, str]:
        """The texts that are neither blank nor a spelling of NA, by place."""
        return {i: t for i, t in enumerate(self.texts) if t and t not in _MISSING_WORDS}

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


def _is_numeric(series: pd.Series) -> bool:
    return series.dtype.kind in "iuf"


def _numbers(cells: _Cells, advice: str) -> dict[int, float]:
    texts = cells.present()
    if odd := [i for i, text in texts.items() if not _PLAIN.fullmatch(text)]:
        thousands = all(_THOUSANDS.fullmatch(texts[i]) for i in odd)
        decimals = all(_DECIMAL_COMMA.fullmatch(text) for text in texts.values())
        if thousands and decimals:
            problem = "has commas that could mark decimals or thousands"
            raise cells.error(odd, problem, f"Write a point for decimals and no commas. {advice}")
        if not thousands and not decimals:
            words = [i for i in odd if not _DECORATED.fullmatch(texts[i])]
            remedy = "Correct them, or list them in ", _MISSING_OPTION, f". {advice}"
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
    cells = _Cells(series)
    texts = cells.present()
    if padded := [i for i, text in texts.items() if _CODE.fullmatch(text)]:
        # Codes have one width, or many are padded. One 018 among ages is a slip.
        is_slip = cells.count(padded) < SLIPS * cells.count(texts) and all(
            map(_PLAIN.fullmatch, texts.values())
        )
        return "number" if is_slip and len(set(map(len, texts.values()))) > 1 else "category"
    if all(_PLAIN.fullmatch(text) for text in texts.values()):
        return "number"
    half = cells.count(texts) / 2
    dated = {i for i, text in texts.items() if dates.looks_like_date(text)}
    if cells.count(dated) > half:
        if odd := [i for i in texts if i not in dated]:
            advice = f"Correct them. {_as_levels(series)}"
            raise cells.error(odd, "has values that are not dates", advice)
        return "date"
    numeric = (i for i, t in texts.items() if _PLAIN.fullmatch(t) or _DECORATED.fullmatch(t))
    if cells.count(numeric) <= half:
        return "category"
    _numbers(cells, _as_levels(series))
    return "number"


def texts_of(series: pd.Series) -> list[str]:
    """The different values that are not missing, in lower case."""
    return list(_Cells(series).present().values())


def padded_share(series: pd.Series) -> float:
    """Of the cells of a column of numbers, those that have a leading zero."""
    texts = {} if _is_numeric(series) else (cells := _Cells(series)).present()
    if not texts or not all(map(_PLAIN.fullmatch, texts.values())):
        return 0.0
    return cells.count(i for i, text in texts.items() if _CODE.fullmatch(text)) / cells.count(texts)


def as_numbers(series: pd.Series) -> NDArray[np.float64]:
    """The column as finite numbers, with NaN where it is missing."""
    if _is_numeric(series):
        numbers = series.to_numpy(dtype=np.float64, na_value=np.nan, copy=True)
    else:
        cells = _Cells(series)
        numbers = cells.spread(_numbers(cells, "A number is needed here."))
    if (infinite := np.isinf(numbers)).any():
        raise InputError(
            f"Column {series.name!r} has infinite values: {listing(series[infinite].unique())} in "
            f"{name_rows(series, infinite)}. Correct them or leave them blank."
        )
    return numbers


def as_flags(series: pd.Series) -> NDArray[np.float64]:
    """The column as 1 for true and 0 for false, with NaN where it is missing."""
    cells = _Cells(series)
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
    cells = _Cells(series)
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
    cells = _Cells(series)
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


def _key(text: str) -> tuple[int, Decimal, str]:
    """What makes two cells one level. Sorts numbers by size, then ISO dates, then words."""
    if _CODE.fullmatch(text):
        return 0, Decimal(text), text
    if _PLAIN.fullmatch(text) or (
        _DECIMAL_COMMA.fullmatch(text) and not _THOUSANDS.fullmatch(text)
    ):
        return 0, Decimal(text.replace(",", ".")), ""
    if not np.isnan(day := dates.iso_days(text)):
        return 1, Decimal(day), ""
    return 2, Decimal(0), text


def _has_words(texts: Iterable[str]) -> bool:
    return not all(
        text in ("true", "false")
        or _PLAIN.fullmatch(text)
        or _DECIMAL_COMMA.fullmatch(text)
        or dates.looks_like_date(text)
        for text in texts
    )


def _name(value: Value) -> str:
    text = " ".join(str(value).split())
    if text.lower() in ("true", "false"):
        return text.capitalize()
    return re.sub(r"^(-?\d+)\.0+$", r"\1", text)


@dataclass
class Levels:
    """The levels of a category, each as it was first typed."""

    values: list[Value]

    @classmethod
    def fit(cls, series: pd.Series) -> Self:
        """The levels that occur in the column."""
        cells = _Cells(series)
        words = _has_words(cells.present().values())
        spellings: dict[tuple[int, Decimal, str], list[Value]] = {}
        for value, text in zip(cells.values, cells.texts, strict=True):
            if value is not None and text and (words or text not in _MISSING_WORDS):
                spellings.setdefault(_key(text), []).append(value)
        if kept := [same[0] for key, same in spellings.items() if key[2] in _MISSING_WORDS]:
            problem = f"Column {series.name!r} has {listing(kept)} among words, so it is kept as a"
            warn(problem, " level. If it marks a missing value, list it in ", _MISSING_OPTION, ".")
        merged = [
            value
            for same in spellings.values()
            if len(same) > 1 and len({str(v).removesuffix(".0") for v in same}) > 1
            for value in same
        ]
        if merged:
            warn(
                f"Column {series.name!r} spells a level in several ways, which are read as one: "
                f"{listing(merged)}."
            )
        stems = {key: key[2].rstrip(".,;") for key in spellings if key[2].endswith((".", ",", ";"))}
        if twins := [spellings[k][0] for k, stem in stems.items() if _key(stem) in spellings]:
            warn(
                f"Column {series.name!r} has levels that differ from others only by a last mark, "
                f"and are kept apart: {listing(twins)}. If that is a slip, correct them."
            )
        order = sorted(spellings)
        if isinstance(series.dtype, pd.CategoricalDtype):
            declared = (_key(_fold(_value(level))) for level in series.cat.categories)
            order = [key for key in dict.fromkeys([*declared, *order]) if key in spellings]
        return cls([spellings[key][0] for key in order])

    @property
    def names(self) -> list[str]:
        """The levels as text, the same from a file as from a DataFrame."""
        return [_name(value) for value in self.values]

    def codes(self, series: pd.Series) -> NDArray[np.int64]:
        """Each row's position in `values`, or `MISSING`, or `UNSEEN`."""
        texts = [_fold(value) for value in self.values]
        known = {} if _has_words(texts) else {_key(word): MISSING for word in _MISSING_WORDS}
        known |= {_key(text): code for code, text in enumerate(texts)}
        cells = _Cells(series)
        table = [known.get(_key(text), UNSEEN) if text else MISSING for text in cells.texts]
        return np.array(table, dtype=np.int64)[cells.places]

    def to_json(self) -> dict[str, Any]:
        return {"values": list(self.values)}

    @classmethod
    def from_json(cls, state: dict[str, Any]) -> Self:
        return cls(list(state["values"]))
