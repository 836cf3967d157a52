"""From a file's cells to values: missing ones, numbers with either decimal mark, true and false.

A column's type is decided once for the whole corpus. So each part of it is surveyed, and
`give_types` is given the surveys of all.
"""

import re
from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyro_scholar.data.files.options import Options
from pyro_scholar.data.files.records import Table
from pyro_scholar.data.metadata.cells import MISSING_WORDS
from pyro_scholar.errors import InputError, Option

# A leading zero makes a code, and so do more digits than a float holds.
_NUMBER = (
    r"[-+−]?(?=[.,]?\d)(0|[1-9]\d{{0,14}}|[1-9]\d{{0,2}}([{thousands} \xa0\u202f]\d{{3}}){{1,4}})?"
    r"([{decimal}]\d+)?([eE][-+]?\d\d?)?"
)
_KINDS = {
    ".": re.compile(_NUMBER.format(decimal=".", thousands=","), re.ASCII),
    ",": re.compile(_NUMBER.format(decimal=",", thousands="."), re.ASCII),
    "options": re.compile(r"\d+(,\d+)*"),  # those that were ticked in a survey, such as 1,5
    "flag": re.compile("true|false", re.IGNORECASE),
    "code": re.compile(r"\D*\d.*"),  # such as 007, S12 or a date, where "NA" cannot be a value
}
_PLAIN = {".": r"-?(0|[1-9]\d{0,14})(\.\d+)?", ",": r"-?(0|[1-9]\d{0,14})"}
MANY = 2000  # rows, from which on it pays to read them all at once
_AS_PYTHON = {
    ".": str.maketrans("−", "-", ", \xa0\u202f"),
    ",": str.maketrans("−,", "-.", ". \xa0\u202f"),
}
# -99.0 is the code -99. Three zeros may mark thousands.
_NEEDLESS_ZEROS = r"(\d)[.,](0|00|0{4,})$"
# Programs that write decimal commas separate cells by one of these.
_BESIDE_COMMAS = {";", "\t", "|"}


class Survey(NamedTuple):
    """The kinds that all of a column's texts are, and one with a point or else a comma."""

    kinds: set[str]
    example: str
    has_comma: bool


def mask_codes(frame: pd.DataFrame, options: Options, id_column: str | None) -> pd.DataFrame:
    """Make missing the cells that are blank or, but for ids, hold one of the user's codes."""
    columns = {}
    for name, column in frame.items():
        columns[name] = mask(column, [] if name == id_column else options.missing_in(name))
    return pd.DataFrame(columns, frame.index, copy=False)


def mask(column: pd.Series, codes: Iterable[str]) -> pd.Series:
    """Make missing the cells that are blank or hold one of the codes."""
    blanks = {"", *map(_spelling, codes)}
    if len(blanks) == 1 and column.dtype.kind != "O":
        return column
    if isinstance(column.dtype, pd.CategoricalDtype):
        levels = [level for level in column.cat.categories if _spelling(level) in blanks]
        return column.cat.remove_categories(levels)
    if isinstance(column.dtype, pd.StringDtype):
        spellings = column.str.strip()
        if len(blanks) > 1:
            spellings = spellings.str.replace(_NEEDLESS_ZEROS, r"\1", regex=True)
        is_blank = spellings.isin(blanks).to_numpy()
        return column.mask(is_blank) if is_blank.any() else column
    # As Python's float, a float32 -99.9 would have other digits.
    cells = column.to_numpy() if column.dtype == np.float32 else column.tolist()
    is_blank = np.array([np.isscalar(cell) and _spelling(cell) in blanks for cell in cells], bool)
    if not is_blank.any():
        return column
    return (column.astype(object) if column.dtype.kind in "biu" else column).mask(is_blank)


def _spelling(cell: object) -> str:
    return re.sub(_NEEDLESS_ZEROS, r"\1", str(cell).strip())


def survey(table: Table) -> dict[Any, Survey]:
    """Of each column that has texts, but the ids, which stay as typed."""
    surveys = {}
    for name, column in table.metadata.items():
        if name == table.id_column or not _may_have_texts(column):
            continue
        cells = [str(cell).strip() for cell in column.dropna().unique().tolist()]
        cells = [cell for cell in cells if cell.lower() not in MISSING_WORDS]
        if cells:
            kinds = {kind for kind, form in _KINDS.items() if all(map(form.fullmatch, cells))}
            marked = (cell for mark in ".," for cell in cells if mark in cell)
            surveys[name] = Survey(kinds, next(marked, ""), any("," in cell for cell in cells))
    return surveys


def _may_have_texts(column: pd.Series) -> bool:
    if pd.api.types.infer_dtype(column) not in ("string", "mixed", "mixed-integer"):
        return False
    return column.dtype != object or all(map(pd.api.types.is_scalar, column))


def give_types(table: Table, decimal: str | None, surveys: Iterable[dict[Any, Survey]]) -> None:
    """Make numbers and flags of the columns that hold nothing else."""
    whole: dict[Any, Survey] = {}
    for name, part in (item for each in surveys for item in each.items()):
        before = whole.get(name, part)
        whole[name] = Survey(
            before.kinds & part.kinds,
            before.example or part.example,
            before.has_comma or part.has_comma,
        )
    mark = decimal or _decimal_mark(whole.values(), table.account.read_as.get("separator"))
    columns = dict(table.metadata.items())
    shown = set()
    for name, found in whole.items():
        if not found.kinds:
            continue
        column = _without_missing_words(columns[name])
        if "flag" in found.kinds:
            column = _convert(column, lambda text: text.lower() == "true")
        elif own_mark := _mark_of(name, found, mark, is_given=decimal is not None):
            column = _as_number_column(column, own_mark)
            if own_mark == "," and found.has_comma:
                shown.add(",")
            elif found.kinds & {".", ","} == {"."}:
                shown.add(".")
        columns[name] = column
    if shown:
        table.account.read_as["decimal mark"] = " and ".join(sorted(shown))
    table.metadata = pd.DataFrame(columns, table.metadata.index, copy=False)


def as_number(text: str, mark: str) -> float:
    """An int or a float, or NaN if the text is no number with this decimal mark."""
    if not _KINDS[mark].fullmatch(text.strip()):
        return np.nan
    number = float(text.strip().translate(_AS_PYTHON[mark]))
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def as_numbers(texts: pd.Index, mark: str) -> np.ndarray:
    """`as_number` of each, as floats. Arrow reads those that are plain, many times as fast."""
    texts = texts.astype("string[pyarrow]").fillna("")
    is_plain = np.asarray(texts.str.fullmatch(_PLAIN[mark]), bool)
    numbers = np.empty(len(texts))
    numbers[is_plain] = texts[is_plain].astype("float64[pyarrow]")
    numbers[~is_plain] = [as_number(text, mark) for text in texts[~is_plain].tolist()]
    return numbers


def _decimal_mark(surveys: Collection[Survey], separator: object) -> str | None:
    """The mark that some column shows to be the file's, or None if that is in doubt."""
    commas = [found for found in surveys if found.kinds & {".", ","} == {","}]
    has_points = any(found.kinds & {".", ","} == {"."} for found in surveys)
    if commas:
        are_numbers = any("options" not in found.kinds for found in commas)
        return "," if (are_numbers or separator in _BESIDE_COMMAS) and not has_points else None
    return "." if has_points or separator != ";" else None


def _mark_of(name: Any, found: Survey, mark: str | None, is_given: bool) -> str | None:
    """The decimal mark by which a column is read, or None to leave it as text."""
    possible = found.kinds & {".", ","}
    if possible == {"."} or (possible and not found.example):
        return "."
    if mark == "," and "," in possible:
        return ","
    if "." not in possible or ("." not in found.example and not is_given):
        return None  # A formula reads 1,5, and refuses 1,200.
    if mark is None:
        raise InputError(
            f"In column {name!r}, the point in {found.example!r} may mark decimals or thousands. ",
            *("If commas mark decimals in this file, pass ", Option("decimal", ",")),
            *(". If points do, pass ", Option("decimal", "."), "."),
        )
    return "."


def _without_missing_words(column: pd.Series) -> pd.Series:
    cells = column.unique().tolist()
    words = [cell for cell in cells if str(cell).strip().lower() in MISSING_WORDS]
    return column.mask(column.isin(words)) if words else column


def _as_number_column(column: pd.Series, mark: str) -> pd.Series:
    if isinstance(column.dtype, pd.StringDtype) and len(column) > MANY:
        places, cells = pd.factorize(column)
        numbers = as_numbers(cells, mark)
        if (numbers != numbers.round()).any():
            return pd.Series(np.append(numbers, np.nan)[places], column.index)
    return _convert(column, partial(as_number, mark=mark))


def _convert(column: pd.Series, read: Callable[[str], Any]) -> pd.Series:
    """Whole numbers and flags with gaps get pandas's types that allow them, so 1 stays 1."""
    places, cells = pd.factorize(column)
    values = pd.array(
        [read(cell.strip()) if isinstance(cell, str) else cell for cell in cells.tolist()]
    )
    converted = pd.Series(values.take(places, allow_fill=True), column.index)
    if converted.dtype.kind == "f":
        return converted.astype(float)
    return converted if converted.hasnans else converted.astype(converted.dtype.type)
