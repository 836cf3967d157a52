"""CSV and TSV text as a table of strings, with no row lost or shifted."""

import csv
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import pandas as pd

from pyro_scholar.data import limits
from pyro_scholar.data.files.dialects import Dialect, Lines, find_dialect, is_table
from pyro_scholar.data.files.headers import Row
from pyro_scholar.data.files.records import Table, gather, gather_rows
from pyro_scholar.data.files.streams import Source
from pyro_scholar.errors import InputError, Option, must_be, warn

_COMMA_NUMBER = re.compile(
    r"[-+−]?(?:\d*|[1-9]\d{0,2}(?:[. \xa0\u202f]\d{3})+)(?:,\d+)?(?:[eE][-+]?\d+)?"
)
_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2},\d{3}")
_NOT_A_NUMBER = {"na", "n/a", "#n/a", "nan", "null", "none", "-", "."}


def read_delimited(
    source: Source, encoding: str | None, text: str, sep: str | None, header: int | None
) -> tuple[Table, str | None]:
    """Give the table and its separator."""
    lines, where = partial(source.lines, encoding), source.where
    sep = "\t" if sep in ("\\t", "tab") else sep
    if sep is not None and (not isinstance(sep, str) or len(sep) != 1 or sep in '"\r\n'):
        raise must_be("sep", "one character, such as ';'", sep)
    if header == 0:
        return _read_lines(lines, text, where), None
    with _long_cells():
        try:
            dialect = find_dialect(lines, text, sep, header, where)
            table = gather_rows(dialect.head, _rows(lines, dialect, where), text, where)
            return table, dialect.options["delimiter"]
        except InputError as error:
            if source.suffix != ".txt" or sep or header or "\0" in next(lines(), "\0"):
                raise
            if is_table(lines, text):
                advice = " If each line is one document, pass ", Option("header", 0), "."
                raise type(error)(error, *advice) from None
    table = _read_lines(lines, text, where)
    first = next(iter(table.documents["texts"]), "")
    warn(f"{where} has no column {text!r}, so each line is one document, from {first!r:.60} on.")
    return table, None


def _read_lines(lines: Lines, text: str, where: str) -> Table:
    numbered = enumerate(lines(), start=1)
    records = ((n, line.removesuffix("\n"), list[str]()) for n, line in numbered if line.strip())
    return Table(text, *gather(records, where))


@contextmanager
def _long_cells() -> Iterator[None]:
    previous = csv.field_size_limit(limits.MAX_CHARACTERS)
    try:
        yield
    finally:
        csv.field_size_limit(previous)


def _rows(lines: Lines, dialect: Dialect, where: str) -> Iterator[Row]:
    reader, head = csv.reader(dialect.body(lines), **dialect.options), dialect.head
    line, width = dialect.end + 1, len(head[1])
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
            line = dialect.end + reader.line_num + 1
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
