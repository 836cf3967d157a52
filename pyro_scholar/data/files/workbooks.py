"""A sheet of a workbook as a table of strings, spelled as a CSV file would have them."""

import datetime
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import islice
from typing import Any

import openpyxl
from openpyxl.cell.read_only import EMPTY_CELL
from python_calamine import CalamineError, CalamineWorkbook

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
_Sheets = dict[str, Iterator[tuple[int, _Cells]]]  # each one's filled rows, with their numbers


def read_workbook(source: Source, text: str, sheet: str | int | None, header: int | None) -> Table:
    read = _read_xlsx if source.suffix in (".xlsx", ".xlsm") else _read_other
    filled = read(source, partial(_choose, source=source, text=text, sheet=sheet, header=header))
    # Only the columns in use, so that one stray cell far to the right does not widen every row.
    used = sorted(set().union(*(cells for _, cells in filled)))
    source.check_unpacked(8 * len(used) * len(filled))
    rows = [(line, [cells.get(position, "") for position in used]) for line, cells in filled]
    line, names = find_header(rows, text, header, source.where)
    require_column(filter(None, map(str.strip, names)), text, "text", source.where)
    names = [name.strip() or f"column_{n + 1}" for n, name in zip(used, names, strict=True)]
    return gather_rows((line, names), (row for row in rows if row[0] > line), text, source.where)


def _read_xlsx(source: Source, choose: Callable[[_Sheets], str]) -> list[tuple[int, _Cells]]:
    """By openpyxl, which unlike calamine shows formats, and formulas that have no result."""
    with _book(source, data_only=True) as book:
        title = choose({s.title: _filled_rows(s, source, set()) for s in book.worksheets})
        valueless: set[tuple[int, int]] = set()
        filled = list(_filled_rows(book[title], source, valueless))
    if valueless:
        _warn_of_formulas(source, title, valueless)
    return filled


def _read_other(source: Source, choose: Callable[[_Sheets], str]) -> list[tuple[int, _Cells]]:
    def rows(title: str) -> Iterator[tuple[int, _Cells]]:
        sheet = book.get_sheet_by_name(title)
        source.check_unpacked(size := 8 * sheet.total_height * sheet.total_width)
        for line, row in enumerate(sheet.to_python(skip_empty_area=False), start=1):
            cells = {place: _as_text(value) for place, value in enumerate(row) if value != ""}
            source.check_unpacked(size := size + sum(map(len, cells.values())))
            if any(map(str.strip, cells.values())):
                yield line, cells

    try:
        if zipfile.is_zipfile(source.file):
            _check_archive(source)
        source.file.seek(0)
        with CalamineWorkbook.from_filelike(source.file) as book:
            return list(rows(choose({title: rows(title) for title in book.sheet_names})))
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{source.where} is not a readable workbook: {error}") from None


def _check_archive(source: Source) -> None:
    with zipfile.ZipFile(source.file) as archive:
        # zipfile gives no more of a member than its recorded size.
        source.check_unpacked(sum(member.file_size for member in archive.infolist()))


@contextmanager
def _book(source: Source, data_only: bool) -> Iterator[Any]:
    try:
        _check_archive(source)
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
    sheets: _Sheets, source: Source, text: str, sheet: str | int | None, header: int | None
) -> str:
    titles = list(sheets)
    if sheet is not None:
        by_position = {str(position): title for position, title in enumerate(titles)}
        named = column_name(titles, sheet) if isinstance(sheet, str) else None
        if not (title := named or by_position.get(str(sheet))):
            raise InputError(
                f"{source.where} has no sheet {sheet!r}. Its sheets are {listing(titles)}."
            )
        return title
    depth = header or SEARCH_DEPTH
    tops = {title: list(islice(rows, depth)) for title, rows in sheets.items()}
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
    if type(cell.value) is int and set(cell.number_format) == {"0"}:  # 7 shown as 007
        return str(cell.value).zfill(len(cell.number_format))
    return _as_text(cell.value)


def _as_text(value: Any) -> str:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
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
