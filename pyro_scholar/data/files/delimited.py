"""CSV and TSV text as a table of strings, with no row lost or shifted."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

import pandas as pd

from pyro_scholar.data import limits
from pyro_scholar.data.files.headers import (
    SEARCH_DEPTH,
    Row,
    filled,
    find_header,
    names_column,
    require_column,
)
from pyro_scholar.data.files.records import Table, gather_rows
from pyro_scholar.errors import InputError, Option, must_be, warn

_SEPARATORS = ",;\t|"
_TOP_WIDTH = 2**20  # The search for the header reads this much of a line.
_NO_SEPARATOR = "\x1f"  # for a file of one column, where commas are part of the text
_COMMA_NUMBER = re.compile(
    r"[-+−]?(?:\d*|[1-9]\d{0,2}(?:[. \xa0\u202f]\d{3})+)(?:,\d+)?(?:[eE][-+]?\d+)?"
)
_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2},\d{3}")
_NOT_A_NUMBER = {"na", "n/a", "#n/a", "nan", "null", "none", "-", "."}


def read_delimited(
    lines: Callable[[], Iterator[str]], text: str, sep: str | None, header: int | None, where: str
) -> tuple[Table, str]:
    """Give the table and its separator. Each call of `lines` starts from the top of the file."""
    sep = "\t" if sep in ("\\t", "tab") else sep
    if sep is not None and (not isinstance(sep, str) or len(sep) != 1 or sep in '"\r\n'):
        raise must_be("sep", "one character, such as ';'", sep)
    numbered = islice(enumerate(lines(), start=1), (header or 1) - 1, header or SEARCH_DEPTH)
    top = {number: line[:_TOP_WIDTH] for number, line in numbered}
    if "\0" in next(iter(top.values()), ""):
        encoding = Option("encoding", "utf-16-le")
        raise InputError(f"{where} has NUL bytes. If it is UTF-16, pass ", encoding, ".")
    with _long_cells():
        tops = {mark: _top_rows(top, mark) for mark in sep or _SEPARATORS}
        found = max(tops, key=lambda mark: _merit(tops[mark], text))
        line, names = head = find_header(tops[found], text, header, where)
        limits.check_columns(len(names), where)
        if not names_column(names, text):
            require_column([name.strip() for name in names], text, "text", where)
        if header is None and len(names) == 1:
            _refuse_title(tops, line, text, where)
        if sep is None and len(names) == 1:
            found = _NO_SEPARATOR
        spaced = found != " " and top[line].count(found + " ") == len(names) - 1 > 0
        dialect: dict[str, Any] = {"delimiter": found, "skipinitialspace": spaced, "strict": True}
        if found == "\t" and _is_unquoted(islice(lines(), line, None), len(names), dialect):
            dialect["quoting"] = csv.QUOTE_NONE
        body = _rows(islice(lines(), line, None), head, where, dialect)
        return gather_rows(head, body, text, where), found


@contextmanager
def _long_cells() -> Iterator[None]:
    previous = csv.field_size_limit(limits.MAX_CHARACTERS)
    try:
        yield
    finally:
        csv.field_size_limit(previous)


def _top_rows(top: dict[int, str], sep: str) -> list[Row]:
    """Split the lines that may be the header, each alone, so that no title can swallow it."""
    dialect: dict[str, Any] = {"delimiter": sep, "skipinitialspace": sep != " "}
    return [
        (number, next(csv.reader([line], **dialect), [])[: limits.MAX_COLUMNS + 1])
        for number, line in top.items()
    ]


def _merit(rows: list[Row], text: str) -> tuple[int, int]:
    """Rank a separator by how early it reveals the text column, then by the columns it gives."""
    for line, cells in rows:
        if names_column(cells, text):
            return -line, len(cells)
    return -(2**31), min([len(cells) for _, cells in rows if filled(cells)][:2], default=0)


def _refuse_title(tops: dict[str, list[Row]], line: int, text: str, where: str) -> None:
    """Stop a title such as "Text" from turning the table below it into one column."""
    for rows in tops.values():
        below, cells = next((row for row in rows if row[0] > line and filled(row[1])), (0, []))
        if len(cells) > 1 and names_column(cells, text):
            problem = f"Lines {line} and {below} of {where} could both be the header. Pass "
            raise InputError(problem, Option("header", line), " or ", Option("header", below), ".")


def _is_unquoted(lines: Iterable[str], width: int, dialect: dict[str, Any]) -> bool:
    """Many TSV files have no quoting: a text may open with a quotation mark and never close it.

    Such a file has the header's number of tabs on every line, and a quote that breaks its line.
    """
    broken = False
    for line in lines:
        if width == 1 or (line.strip() and line.count("\t") != width - 1):
            return False
        if not broken and '"' in line:
            try:
                broken = len(next(csv.reader([line], **dialect))) != width
            except csv.Error:
                broken = True
    return broken


def _rows(lines: Iterable[str], head: Row, where: str, dialect: dict[str, Any]) -> Iterator[Row]:
    reader = csv.reader(lines, **dialect)
    line, width = head[0] + 1, len(head[1])
    try:
        for cells in reader:
            # In a file of one column, "" is how a blank text differs from an empty line.
            if any(map(str.strip, cells)) or (width == 1 and cells == [""]):
                if len(cells) != width:
                    raise InputError(
                        f"Line {line} of {where} has {len(cells)} fields, but the header on line "
                        f"{head[0]} has {width}. Put quotes around a cell that holds the separator "
                        "or a line break. If the header was misread, ",
                        *("set ", Option("sep"), " or ", Option("header"), "."),
                    )
                yield line, cells
            line = head[0] + reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            advice = "Close its quote if that is open, or split long documents into parts."
            raise limits.too_long(f"A cell that starts on line {line} of {where}", advice) from None
        raise InputError(
            f"Line {line} of {where} has an unclosed or stray quote. A cell that opens with a "
            'quote must end with one, and a quote inside it is written twice ("").'
        ) from None


def with_decimal_points(column: pd.Series, certain: bool) -> pd.Series:
    """Rewrite a column of numbers with decimal commas. Leave any other column as it is.

    Unless `certain`, some value must show that the commas do not mark thousands.
    """
    if pd.api.types.infer_dtype(column, skipna=True) != "string":
        return column
    values = {}
    for cell in column.dropna().unique():
        if cell.strip().lower() not in _NOT_A_NUMBER:
            if not _COMMA_NUMBER.fullmatch(cell.strip()) or not cell.strip()[-1].isdigit():
                return column
            values[cell] = cell.strip()
    commas = [value for value in values.values() if "," in value]
    if not certain and all(map(_THOUSANDS.fullmatch, commas)):
        if commas:
            problem = f"In column {column.name!r}, the comma in {commas[0]!r} may mark decimals or"
            advice = "thousands, so the column is left as typed. For decimals, pass "
            warn(f"{problem} {advice}", Option("decimal", ","), ".")
        return column
    points = str.maketrans(",−", ".-", ". \xa0\u202f")
    return column.map({cell: value.translate(points) for cell, value in values.items()}).fillna(
        column
    )
