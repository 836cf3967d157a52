"""CSV and TSV text as a table of strings, with no row lost or shifted."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any

import pandas as pd

from pyro_scholar.data.headers import (
    SEARCH_DEPTH,
    Row,
    filled,
    find_header,
    names_column,
    require_column,
    to_frame,
)
from pyro_scholar.errors import InputError, warn

_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\x1f"  # for a file of one column, where commas are part of the text
_COMMA_NUMBER = re.compile(
    r"[-+−]?(?:\d*|[1-9]\d{0,2}(?:[. \xa0\u202f]\d{3})+)(?:,\d+)?(?:[eE][-+]?\d+)?"
)
_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2},\d{3}")
_NOT_A_NUMBER = {"na", "n/a", "#n/a", "nan", "null", "none", "-", "."}


def parse(
    lines: list[str], text: str, sep: str | None, header: int | None, where: str
) -> tuple[pd.DataFrame, str]:
    """Give the table, indexed by line number, and its separator."""
    sep = "\t" if sep in ("\\t", "tab") else sep
    if sep is not None and (not isinstance(sep, str) or len(sep) != 1 or sep in '"\r\n'):
        raise InputError(f"sep= must be one character, such as ';', not {sep!r}.")
    if lines and "\0" in lines[0]:
        raise InputError(f"{where} has NUL bytes. If it is UTF-16, pass encoding='utf-16-le'.")
    with _long_cells():
        tops = {mark: _top_rows(lines, mark, header) for mark in sep or _SEPARATORS}
        found = max(tops, key=lambda mark: _merit(tops[mark], text))
        line, names = head = find_header(tops[found], text, header, where)
        if not names_column(names, text):
            require_column([name.strip() for name in names], text, "text", where)
        if header is None and len(names) == 1:
            _refuse_title(tops, line, text, where)
        if sep is None and len(names) == 1:
            found = _NO_SEPARATOR
        spaced = found != " " and lines[line - 1].count(found + " ") == len(names) - 1 > 0
        body = _body(lines[line:], head, where, delimiter=found, skipinitialspace=spaced)
    return to_frame(head, body, where), found


@contextmanager
def _long_cells() -> Iterator[None]:
    previous = csv.field_size_limit(2**31 - 1)
    try:
        yield
    finally:
        csv.field_size_limit(previous)


def _top_rows(lines: list[str], sep: str, header: int | None) -> list[Row]:
    """Split the lines that may be the header, each alone, so that no title can swallow it."""
    numbers = range(1, SEARCH_DEPTH + 1) if header is None else [header]
    rows = []
    for line in numbers:
        reader = csv.reader(
            islice(lines, line - 1, line), delimiter=sep, skipinitialspace=sep != " "
        )
        rows.append((line, next(reader, [])))
    return rows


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
            raise InputError(
                f"Lines {line} and {below} of {where} could both be the header. "
                f"Pass header={line} or header={below}."
            )


def _body(lines: list[str], head: Row, where: str, **dialect: Any) -> list[Row]:
    # Many TSV files have no quoting: a text may open with a quotation mark and never close it.
    # Such a file shows itself by having the header's number of tabs on every line.
    if dialect["delimiter"] == "\t" and len(head[1]) > 1:
        tabs = {line.count("\t") for line in lines if line.strip()}
        if tabs == {len(head[1]) - 1}:
            plain = _rows(lines, head, where, quoting=csv.QUOTE_NONE, **dialect)
            with suppress(InputError):
                quoted = _rows(lines, head, where, **dialect)
                if not any("\n" in cell for _, cells in quoted for cell in cells):
                    return quoted
            return plain
    return _rows(lines, head, where, **dialect)


def _rows(lines: Sequence[str], head: Row, where: str, **dialect: Any) -> list[Row]:
    reader = csv.reader(lines, strict=True, **dialect)
    rows, line, width = [], head[0] + 1, len(head[1])
    try:
        for cells in reader:
            # In a file of one column, "" is how a blank text differs from an empty line.
            if filled(cells) or (width == 1 and cells == [""]):
                if len(cells) != width:
                    raise InputError(
                        f"Line {line} of {where} has {len(cells)} fields, but the header on line "
                        f"{head[0]} has {width}. Put quotes around a cell that holds the separator "
                        "or a line break. If the header was misread, set sep= or header=."
                    )
                rows.append((line, cells))
            line = head[0] + reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"Line {line} of {where} has an unclosed or stray quote. A cell that opens with a "
            'quote must end with one, and a quote inside it is written twice ("").'
        ) from None
    return rows


def with_decimal_points(column: pd.Series, certain: bool) -> pd.Series:
    """Rewrite a column of numbers with decimal commas. Leave any other column as it is.

    Unless `certain`, some value must show that the commas do not mark thousands.
    """
    values = {}
    for cell in column.dropna():
        if not isinstance(cell, str):
            return column
        if cell.strip().lower() not in _NOT_A_NUMBER:
            if not _COMMA_NUMBER.fullmatch(cell.strip()) or not cell.strip()[-1].isdigit():
                return column
            values[cell] = cell.strip()
    commas = [value for value in values.values() if "," in value]
    if not certain and all(map(_THOUSANDS.fullmatch, commas)):
        if commas:
            warn(
                f"In column {column.name!r}, the comma in {commas[0]!r} may mark decimals or "
                "thousands, so the column is left as typed. For decimals, pass decimal=','."
            )
        return column
    points = str.maketrans(",−", ".-", ". \xa0\u202f")
    return column.map({cell: value.translate(points) for cell, value in values.items()}).fillna(
        column
    )
