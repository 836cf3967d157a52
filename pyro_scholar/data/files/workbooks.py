"""A sheet of an Excel workbook as a table of strings, spelled as a CSV file would have them."""

import datetime
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from typing import Any

import openpyxl
from openpyxl.cell.read_only import EMPTY_CELL

from pyro_scholar.data.files.headers import (
    SEARCH_DEPTH,
    column_name,
    find_header,
    names_column,
    require_column,
)
from pyro_scholar.data.files.records import Table, gather_rows
from pyro_scholar.data.files.streams import Source
from pyro_scholar.errors import InputError, Option, listing, warn

_ESCAPED_CONTROL = re.compile(r"_x(00[01][0-9A-F])_")

_Cells = dict[int, str]  # a row's cells that are not empty, by position


def read_workbook(source: Source, text: str, sheet: str | int | None, header: int | None) -> Table:
    with _book(source, data_only=True) as book:
        title = _choose(book, source, text, sheet, header)
        valueless: set[tuple[int, int]] = set()
        filled = list(_filled_rows(book[title], source, valueless))
    if valueless:
        _warn_of_formulas(source, title, valueless)
    # Only the columns in use, so that one stray cell far to the right does not widen every row.
    used = sorted(set().union(*(cells for _, cells in filled)))
    source.check_unpacked(8 * len(used) * len(filled))
    rows = [(line, [cells.get(position, "") for position in used]) for line, cells in filled]
    line, names = find_header(rows, text, header, source.where)
    require_column(filter(None, map(str.strip, names)), text, "text", source.where)
    names = [name.strip() or f"column_{n + 1}" for n, name in zip(used, names, strict=True)]
    return gather_rows((line, names), (row for row in rows if row[0] > line), text, source.where)


@contextmanager
def _book(source: Source, data_only: bool) -> Iterator[Any]:
    try:
        with zipfile.ZipFile(source.file) as archive:
            # zipfile gives no more of a member than its recorded size.
            source.check_unpacked(sum(member.file_size for member in archive.infolist()))
        with (
            warnings.catch_warnings(action="ignore"),  # about styles, which are not read
            closing(openpyxl.load_workbook(source.file, True, data_only=data_only)) as book,
        ):
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # Some programs record a wrong size, which would cut rows.
            yield book
    except InputError:
        raise
    except Exception as error:  # openpyxl lets through whatever its zip and XML parsers raise.
        raise InputError(f"{source.where} is not a readable Excel workbook: {error}") from None


def _choose(
    book: Any, source: Source, text: str, sheet: str | int | None, header: int | None
) -> str:
    titles = [sheet.title for sheet in book.worksheets]
    if sheet is not None:
        by_position = {str(position): title for position, title in enumerate(titles)}
        named = column_name(titles, sheet) if isinstance(sheet, str) else None
        if not (title := named or by_position.get(str(sheet))):
            raise InputError(
                f"{source.where} has no sheet {sheet!r}. Its sheets are {listing(titles)}."
            )
        return title
    depth = header or SEARCH_DEPTH
    tops = {t: list(islice(_filled_rows(book[t], source, set()), depth)) for t in titles}
    used = [title for title in titles if tops[title]] or titles
    fitting = [t for t in used if any(names_column(cells.values(), text) for _, cells in tops[t])]
    if len(fitting or used) > 1:
        problem = f"{source.where} has the sheets {listing(used)}, and {len(fitting) or 'none'} of"
        advice = f" them have a column {text!r}. Choose one with "
        raise InputError(problem, advice, Option("sheet"), ".")
    return (fitting or used)[0]


def _filled_rows(
    sheet: Any, source: Source, valueless: set[tuple[int, int]]
) -> Iterator[tuple[int, _Cells]]:
    """Give the rows that are not empty, and note the cells that are stored without a value."""
    size = 0
    for line, row in enumerate(sheet.rows, start=1):
        cells = {}
        for position, cell in enumerate(row):
            if cell.value is not None:
                cells[position] = _spell(cell)
            elif cell is not EMPTY_CELL and cell.data_type == "n":
                valueless.add((line, position))
        # A string that many cells repeat is stored once.
        source.check_unpacked(size := size + 8 + sum(map(len, cells.values())))
        if any(map(str.strip, cells.values())):
            yield line, cells


def _spell(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if type(value) is int and set(cell.number_format) == {"0"}:  # 7 shown as 007
        return str(value).zfill(len(cell.number_format))
    spelled = _ESCAPED_CONTROL.sub(lambda match: chr(int(match[1], 16)), str(value))
    return spelled.replace("\r\n", "\n").replace("\r", "\n")


def _warn_of_formulas(source: Source, title: str, valueless: set[tuple[int, int]]) -> None:
    """A program can write a formula with no result. openpyxl makes one of any text with "="."""
    with _book(source, data_only=False) as book:
        formulas = [
            cell.coordinate
            for line, row in enumerate(book[title].rows, start=1)
            for position, cell in enumerate(row)
            if cell.data_type == "f" and (line, position) in valueless
        ]
    if formulas:
        warn(
            f"{source.where} has formulas with no saved result, which are read as blank: "
            f"{listing(formulas)}. Open the workbook and save it. If they are texts that start "
            'with "=", save the data as CSV.'
        )
