"""Where a delimited file's header is, and how its rows are written."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from pyro_scholar.data import limits
from pyro_scholar.data.files.headers import (
    SEARCH_DEPTH,
    Row,
    filled,
    find_header,
    names_column,
    require_column,
)
from pyro_scholar.errors import InputError, Option

Lines = Callable[[], Iterator[str]]  # each call starts from the top of the file

_SEPARATORS = ",;\t|"
_TOP_WIDTH = 2**20  # The search for the header reads this much of a line.
_NO_SEPARATOR = "\x1f"  # for a file of one column, where commas are part of the text
_SPACED = re.compile(r'"[^"]*" "')  # how R's write.table starts a line
_PROSE = re.compile(r"[.!?]\W*$|(\S+ ){4}")  # a cell that ends a sentence, or has five words
_QUOTED = re.compile(r'"[^"]*"(.?"[^"]*")*\s*')


@dataclass
class Dialect:
    """`head` ends on the line `end`. `options` are those of `csv.reader`."""

    head: Row
    end: int
    options: dict[str, Any]
    escapes: bool = False  # a quote inside a cell is written \", as by R's write.table

    def body(self, lines: Lines) -> Iterator[str]:
        rest = islice(lines(), self.end, None)
        return (line.replace('\\"', '""') for line in rest) if self.escapes else rest


def find_dialect(
    lines: Lines, text: str, sep: str | None, header: int | None, where: str
) -> Dialect:
    top = _top(lines, header or 1)
    if "\0" in next(iter(top.values()), ""):
        encoding = Option("encoding", "utf-16-le")
        raise InputError(f"{where} has NUL bytes. If it is UTF-16, pass ", encoding, ".")
    is_spaced = any(map(_SPACED.match, islice(top.values(), 2)))
    tops = {mark: _top_rows(top, mark) for mark in sep or " " * is_spaced + _SEPARATORS}
    found = max(tops, key=lambda mark: _merit(tops[mark], text))
    line, names = find_header(tops[found], text, header, where)
    limits.check_columns(len(names), where)
    if not names_column(names, text):
        require_column([name.strip() for name in names], text, "text", where)
    if header is None and len(names) == 1:
        _refuse_title(tops, line, text, where)
    end = line + sum(name.count("\n") for name in names)
    written = "".join(top.get(number, "") for number in range(line, end + 1))
    spaced = found != " " and written.count(found + " ") == len(names) - 1 > 0
    options = {"delimiter": found, "skipinitialspace": spaced, "strict": True}
    dialect = Dialect((line, names), end, options, escapes=found == " " and is_spaced)
    if _has_row_names(dialect, written, lines):
        dialect.head, dialect.escapes = (line, ["", *names]), written.startswith('"')
    elif sep is None and len(names) == 1:
        options["delimiter"], dialect.escapes = _NO_SEPARATOR, False
    if not dialect.escapes and _QUOTED.fullmatch(written):
        dialect.escapes = _needs_escapes(dialect, lines)
    if options["delimiter"] == "\t" and _is_unquoted(dialect.body(lines), dialect):
        options["quoting"] = csv.QUOTE_NONE
    return dialect


def is_table(lines: Lines, text: str) -> bool:
    """Whether the first line names the text column, or most lines have one number of fields."""
    for mark in _SEPARATORS + " " * bool(_SPACED.match(next(lines(), ""))):
        rows = [cells for _, cells in _top_rows(_top(lines, 1), mark) if filled(cells)]
        if rows and names_column(rows[0], text):
            return True
        for width, times in Counter(map(len, rows)).most_common(1):
            if width > 1 and times >= max(2, 0.6 * len(rows)) and _has_header(rows, width, mark):
                return True
    return False


def _has_header(rows: list[list[str]], width: int, mark: str) -> bool:
    """Sentences that each happen to have one comma are no table."""
    first = next(cells for cells in rows if len(cells) == width)
    return mark not in ",;" or not _PROSE.search(first[-1])


def _top(lines: Lines, first: int) -> dict[int, str]:
    numbered = islice(enumerate(lines(), start=1), first - 1, first - 1 + SEARCH_DEPTH)
    return {number: line[:_TOP_WIDTH] for number, line in numbered}


def _top_rows(top: dict[int, str], sep: str) -> list[Row]:
    """A row whose quotes do not close properly is its first line alone, so it swallows nothing."""
    options: dict[str, Any] = {"delimiter": sep, "skipinitialspace": sep != " "}
    rows, left = [], list(top.items())
    while left:
        reader = csv.reader((line for _, line in left), strict=True, **options)
        try:
            cells, length = next(reader, []), reader.line_num
        except csv.Error:
            cells, length = next(csv.reader([left[0][1].rstrip("\n")], **options), []), 1
        rows.append((left[0][0], cells[: limits.MAX_COLUMNS + 1]))
        left = left[length:]
    return rows


def _has_row_names(dialect: Dialect, header: str, lines: Lines) -> bool:
    """R's write.table starts each row with its name, for which the header has no cell.

    Without R's quotes that is believed only of tabs, since a stray comma looks just the same.
    """
    first = next(islice(lines(), dialect.end, None), "")
    is_quoted = _QUOTED.fullmatch(header) and first.startswith('"')
    if not is_quoted and dialect.options["delimiter"] != "\t":
        return False
    body = (line.replace('\\"', '""') for line in islice(lines(), dialect.end, None))
    try:
        rows = list(islice(csv.reader(body, **dialect.options), SEARCH_DEPTH))
    except csv.Error:
        return False
    rows = [cells for cells in rows if cells]
    is_wider = {len(cells) for cells in rows} == {len(dialect.head[1]) + 1}
    is_named = is_wider and len({cells[0] for cells in rows}) == len(rows)
    return is_named and any(cells[-1] for cells in rows) and bool(is_quoted or len(rows) > 1)


def _needs_escapes(dialect: Dialect, lines: Lines) -> bool:
    """Whether the rows are whole only if a backslash escapes a quote."""

    def is_whole(each: Dialect) -> bool:
        try:
            rows = csv.reader(each.body(lines), **each.options)
            return all(len(cells) in (0, len(each.head[1])) for cells in rows)
        except csv.Error:
            return False

    has_any = any('\\"' in line for line in dialect.body(lines))
    return has_any and not is_whole(dialect) and is_whole(replace(dialect, escapes=True))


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


def _is_unquoted(lines: Iterable[str], dialect: Dialect) -> bool:
    """Many TSV files have no quoting: a text may open with a quotation mark and never close it.

    Such a file has the header's number of tabs on every line, and a quote that breaks its line.
    """
    broken, width = False, len(dialect.head[1])
    for line in lines:
        if width == 1 or (line.strip() and line.count("\t") != width - 1):
            return False
        if not broken and '"' in line:
            try:
                broken = len(next(csv.reader([line], **dialect.options))) != width
            except csv.Error:
                broken = True
    return broken
