"""A sheet of a workbook as a table of strings, spelled as a CSV file would have them."""

import datetime
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from typing import Any, NamedTuple

import openpyxl
from openpyxl.cell.read_only import EMPTY_CELL
from openpyxl.utils import range_boundaries
from python_calamine import CalamineError, CalamineWorkbook

from pyro_scholar.data.files.headers import SEARCH_DEPTH, column_name, find_header, names_column
from pyro_scholar.data.files.options import Options
from pyro_scholar.data.files.records import Table, gather_rows
from pyro_scholar.data.files.streams import Source
from pyro_scholar.errors import InputError, Option, listing

_ESCAPED_CONTROL = re.compile(r"_x(00[01][0-9A-F])_")
_FORMULA = re.compile(rb"<(\w+:)?f[ >]")
_MERGE = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_MERGE_IN_ODS = re.compile(rb'number-rows-spanned="(?!1")')
# It names a cell, a sheet or a table, calls a function, or is arithmetic. "=) a smile" is a text.
_TRUE_FORMULA = re.compile(
    r"(^=|[-+*/&(!]\s?)\$?[A-Z]{1,3}\$?\d+\b|^=[-+(]*[\w.]+[(\[]|^=[-+(]*\d[-+*/^.()\d]*$"
)

_Rows = Iterator[tuple[int, dict[int, str]]]  # each one's number, and its filled cells by place


class _Sheet(NamedTuple):
    title: str
    rows: dict[int, dict[int, str]]
    merges: list[tuple[int, int, int]]  # the place of a merged cell, and its first and last rows


def read(source: Source, options: Options) -> Table:
    read_sheet = _read_xlsx if source.suffix in (".xlsx", ".xlsm") else _read_other
    sheet = read_sheet(source, options)
    # Only the columns in use, so that one stray cell far to the right does not widen every row.
    used = sorted(set().union(*sheet.rows.values()))
    source.check_unpacked(8 * len(used) * len(sheet.rows))

    def spread(cells: dict[int, str]) -> list[str]:
        return [cells.get(place, "") for place in used]

    top = [(line, spread(cells)) for line, cells in islice(sheet.rows.items(), _depth(options))]
    header, names = find_header(top, options.text, options.header, source.where)
    for place, first, last in sheet.merges:
        value = sheet.rows.get(first, {}).get(place)
        is_text = names_column([sheet.rows[header].get(place, "")], options.text)
        if value and first > header and not is_text:  # A merged text is still one document.
            for line in range(first, last + 1):
                if line in sheet.rows:
                    sheet.rows[line][place] = value
    names = [name.strip() or f"column_{place + 1}" for place, name in zip(used, names, strict=True)]
    body = ((line, spread(cells)) for line, cells in sheet.rows.items() if line > header)
    table = gather_rows((header, names), body, options.text, source.where)
    table.account.read_as["sheet"] = sheet.title
    return table


def _read_xlsx(source: Source, options: Options) -> _Sheet:
    """By openpyxl, which unlike calamine shows formats and formulas."""
    formulas: dict[str, Any] = {}

    def rows(title: str) -> _Rows:
        values = ([_shown(cell, formulas, source) for cell in row] for row in book[title].rows)
        return _filled(values, source, options)

    with _book(source, data_only=True) as book:
        title = _choose({each.title: rows(each.title) for each in book.worksheets}, source, options)
        # A sheet that is read row by row does not list its merged cells.
        with book[title]._get_source() as file:
            xml = file.read()
        if _FORMULA.search(xml):
            with _book(source, data_only=False) as typed:
                cells = (cell for row in typed[title].rows for cell in row)
                formulas |= {cell.coordinate: cell.value for cell in cells if cell.data_type == "f"}
        bounds = (range_boundaries(merge.decode()) for merge in _MERGE.findall(xml))
        merges = [(left - 1, first, last) for left, first, _, last in bounds]
        return _Sheet(title, dict(rows(title)), merges)


def _read_other(source: Source, options: Options) -> _Sheet:
    def rows(title: str) -> _Rows:
        sheet = book.get_sheet_by_name(title)
        source.check_unpacked(8 * sheet.total_height * sheet.total_width)
        yield from _filled(sheet.to_python(skip_empty_area=False), source, options)

    try:
        source.check_archive()
        with CalamineWorkbook.from_filelike(source.file) as book:
            title = _choose({title: rows(title) for title in book.sheet_names}, source, options)
            bounds = book.get_sheet_by_name(title).merged_cell_ranges or ()
            merges = [(left, first + 1, last + 1) for (first, left), (last, _) in bounds]
            sheet = _Sheet(title, dict(rows(title)), merges)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{source.where} is not a readable workbook: {error}") from None
    if source.suffix == ".ods" and zipfile.is_zipfile(source.file):
        content = zipfile.Path(source.file, "content.xml")
        if content.exists() and _MERGE_IN_ODS.search(content.read_bytes()):
            raise InputError(f"{source.where} has cells merged down a column. Save it as .xlsx.")
    return sheet


@contextmanager
def _book(source: Source, data_only: bool) -> Iterator[Any]:
    try:
        source.check_archive()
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


def _depth(options: Options) -> int:
    return options.header or SEARCH_DEPTH


def _choose(sheets: dict[str, _Rows], source: Source, options: Options) -> str:
    titles, sheet, text = list(sheets), options.sheet, options.text
    if sheet is not None:
        by_position = {str(position): title for position, title in enumerate(titles)}
        named = column_name(titles, sheet) if isinstance(sheet, str) else None
        if title := named or by_position.get(str(sheet)):
            return title
        raise InputError(f"{source.where} has no sheet {sheet!r}. It has {listing(titles)}.")
    tops = {title: list(islice(rows, _depth(options))) for title, rows in sheets.items()}
    used = [title for title in titles if tops[title]] or titles
    fitting = [t for t in used if any(names_column(cells.values(), text) for _, cells in tops[t])]
    if len(fitting or used) > 1:
        problem = f"{source.where} has the sheets {listing(used)}, and {len(fitting) or 'none'} of"
        advice = f" them have a column {text!r}. Choose one with "
        raise InputError(problem, advice, Option("sheet"), ".")
    return (fitting or used)[0]


def _filled(rows: Iterable[list[Any]], source: Source, options: Options) -> _Rows:
    size = 0
    for line, row in enumerate(rows, start=1):
        cells = {
            n: _as_text(value, options) for n, value in enumerate(row) if value not in (None, "")
        }
        # A string that many cells repeat is stored once.
        size += 8 + sum(map(len, cells.values()))
        source.check_unpacked(size)
        if any(map(str.strip, cells.values())):
            yield line, cells


def _shown(cell: Any, formulas: dict[str, Any], source: Source) -> Any:
    """Programs store a text that starts with "=" as a formula, whose result is 0 or an error."""
    formula = None if cell is EMPTY_CELL or not formulas else formulas.get(cell.coordinate)
    if isinstance(formula, str) and cell.data_type != "str" and cell.value in (None, 0, "#NAME?"):
        if not _TRUE_FORMULA.search(formula):
            return formula
        if cell.value is None:
            raise InputError(
                f"Cell {cell.coordinate} of {source.where} has a formula with no saved result. "
                "Open the workbook and save it. If that is a text, save the data as CSV."
            )
    if type(cell.value) is int and set(cell.number_format) == {"0"}:  # 7 shown as 007
        return str(cell.value).zfill(len(cell.number_format))
    return cell.value


def _as_text(value: Any, options: Options) -> str:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, float):
        return str(value).removesuffix(".0").replace(".", options.decimal or ".")
    spelled = _ESCAPED_CONTROL.sub(lambda match: chr(int(match[1], 16)), str(value))
    return spelled.replace("\r\n", "\n").replace("\r", "\n")
