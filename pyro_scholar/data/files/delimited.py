"""CSV and TSV text as a table of strings, with no row lost or shifted."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from statistics import median_low
from typing import Any

from pyro_scholar.data import limits
from pyro_scholar.data.files.headers import SEARCH_DEPTH, Row, filled, find_header, names_column
from pyro_scholar.data.files.options import Options
from pyro_scholar.data.files.records import Table, gather, gather_rows
from pyro_scholar.data.files.streams import Source
from pyro_scholar.errors import InputError, NoColumnError, Option

_NO_SEPARATOR = "\x1f"  # for a file of one column, where commas are part of the text
_SPACED = re.compile(r'"[^"]*" "')  # how R's write.table starts a line
_TOP_WIDTH = 2**20  # The search for the header reads this much of a line.


def read(source: Source, options: Options) -> Table:
    previous = csv.field_size_limit(limits.MAX_CHARACTERS)
    is_plain = source.suffix == ".txt" and options.sep is None and options.header is None
    try:
        sep, top = _top_rows(source, options)
        if options.header == 0 or (is_plain and not _is_table(top, options.text)):
            return _read_lines(source, options)
        head = find_header(top, options.text, options.header, source.where)
        if len(head[1]) == 1 and sep != " " and options.sep is None:
            sep = _NO_SEPARATOR
        return _Body(source, options.encoding, sep, head).read(options.text)
    except NoColumnError as error:
        advice = [" If each line is one document, pass ", Option("header", 0), "."]
        raise NoColumnError(error, *(advice if is_plain else [])) from None
    finally:
        csv.field_size_limit(previous)


def _top_rows(source: Source, options: Options) -> tuple[str, list[Row]]:
    """The separator that sets the text column's name apart, and the rows that may be the header."""
    skipped = max((options.header or 1) - 1, 0)
    lines = islice(source.lines(options.encoding), skipped, skipped + SEARCH_DEPTH)
    top = [line[:_TOP_WIDTH] for line in lines]
    marks = options.sep or (" " if any(map(_SPACED.match, top[:2])) else ",;\t|")
    splits = ((mark, line.replace('"', "").split(mark)) for line in top for mark in marks)
    naming = (mark for mark, cells in splits if cells[1:] and names_column(cells, options.text))
    sep = next(naming, max(marks, key=lambda mark: sum(mark in line for line in top[:2])))
    reader = csv.reader(top, delimiter=sep, skipinitialspace=sep != " ")
    rows, line = [], skipped + 1
    for cells in reader:
        if filled(cells):
            rows.append((line, cells[: limits.MAX_COLUMNS + 1]))
        line = skipped + reader.line_num + 1
    return sep, rows


def _is_table(top: list[Row], text: str) -> bool:
    """Whether the first row names the text column, or most rows have one number of fields."""
    widths = [len(cells) for _, cells in top] or [1]
    usual = median_low(widths)
    is_even = usual > 1 and widths.count(usual) > max(1, len(widths) / 2)
    return is_even or any(names_column(cells, text) for _, cells in top[:1])


def _read_lines(source: Source, options: Options) -> Table:
    numbered = enumerate(source.lines(options.encoding), start=1)
    records = ((n, line.removesuffix("\n"), list[str]()) for n, line in numbered if line.strip())
    table = Table(options.text, *gather(records, source.where), unit="line")
    table.account.notes.append("The file has no header, so each line is one document.")
    return table


class _Body:
    """The lines below a header, and the way that they are quoted."""

    def __init__(self, source: Source, encoding: str | None, sep: str, head: Row) -> None:
        self.source, self.encoding, self.sep = source, encoding, sep
        self.header_line, self.names = head
        self.header_end = self.header_line + sum(name.count("\n") for name in self.names)
        header = "".join(islice(source.lines(encoding), self.header_line - 1, self.header_end))
        is_padded = sep != " " and header.count(sep + " ") == len(self.names) - 1 > 0
        self.dialect: dict[str, Any] = {"delimiter": sep, "skipinitialspace": is_padded}
        self.quotes_all_text = header.count('"') >= 2 * len(self.names)  # as R does
        self.escapes_quotes = sep == " " or self._has_escapes()
        if (
            sep == "\t"
            and not (self.quotes_all_text or self.escapes_quotes)
            and self._is_unquoted()
        ):
            self.dialect["quoting"] = csv.QUOTE_NONE

    def read(self, text: str) -> Table:
        rows = self._rows()
        top = list(islice(rows, SEARCH_DEPTH))
        if self._has_row_names([cells for _, cells in top]):
            self.names = ["", *self.names]
        body = map(self._check_width, chain(top, rows))
        table = gather_rows((self.header_line, self.names), body, text, self.source.where)
        table.unit = "line"
        if self.sep != _NO_SEPARATOR:
            table.account.read_as["separator"] = self.sep
        return table

    def _lines(self) -> Iterator[str]:
        return islice(self.source.lines(self.encoding), self.header_end, None)

    def _cells(self, lines: Iterable[str], strict: bool = False) -> list[str]:
        return next(csv.reader(lines, strict=strict, **self.dialect))

    def _rows(self) -> Iterator[Row]:
        """Those that are not empty."""
        taken: list[str] = []  # the lines of one row

        def taking() -> Iterator[str]:
            for text in self._lines():
                taken.append(text.replace('\\"', '""') if self.escapes_quotes else text)
                yield taken[-1]

        reader = csv.reader(taking(), strict=True, **self.dialect)
        line = self.header_end + 1
        while True:
            try:
                cells = next(reader)
            except StopIteration:
                return
            except csv.Error as error:
                cells = self._despite_quote(taken, line, str(error))
            # In a file of one column, "" is how a blank text differs from an empty line.
            if any(map(str.strip, cells)) or (len(self.names) == 1 and cells == [""]):
                yield line, self._without_na(cells, taken)
            line += len(taken)
            taken.clear()

    def _check_width(self, row: Row) -> Row:
        if len(row[1]) != len(self.names):
            raise InputError(
                f"Line {row[0]} of {self.source.where} has {len(row[1])} fields, but the header on "
                f"line {self.header_line} has {len(self.names)}. Put quotes around a cell that "
                'holds the separator or a line break, and write a quote inside it twice (""). ',
                *("If the header was misread, set ", Option("sep"), " or ", Option("header"), "."),
            )
        return row

    def _has_row_names(self, rows: list[list[str]]) -> bool:
        """R's write.table has no header for them. Without its quotes, only tabs are believed."""
        is_believed = self.quotes_all_text or (self.sep == "\t" and len(rows) > 1)
        is_wider = all(len(cells) == len(self.names) + 1 for cells in rows)
        are_names = len({cells[0] for cells in rows}) == len(rows)
        return is_believed and is_wider and are_names and any(cells[-1] for cells in rows)

    def _has_escapes(self) -> bool:
        r"""R's write.table and Spark write a quote as \". Other CSV has no \" inside a cell."""
        sep = re.escape(self.sep)
        opening = "" if self.quotes_all_text else f'(^|{sep})"[^"]*'
        escape = re.compile(rf'{opening}\\"[^"\n{sep}]')
        return any(escape.search(line) for line in self._lines() if '\\"' in line)

    def _is_unquoted(self) -> bool:
        """In many TSV files each line is a row, and a text may open a quote and never close it."""
        width = len(self.names)
        if any(line.count("\t") != width - 1 for line in self._lines() if line.strip()):
            return False
        try:
            quoted = (line for line in self._lines() if '"' in line)
            return any(len(self._cells([line], strict=True)) != width for line in quoted)
        except csv.Error:
            return True

    def _despite_quote(self, lines: list[str], line: int, fault: str) -> list[str]:
        """Read a quote that was not doubled as pandas does, unless a cell has swallowed a row."""
        where = self.source.where
        if "field limit" in fault:
            advice = "Close its quote if that is open, or split long documents into parts."
            raise limits.too_long(f"A cell that starts on line {line} of {where}", advice)
        later = [self._cells([text]) for text in lines[1:] if text.strip()]
        has_rows = all(len(cells) == len(self.names) for cells in later)
        before_quote = lines[-1].replace('""', "").partition('"')[0]
        opens_a_cell = not before_quote or before_quote.endswith(self.sep)
        if "end of data" in fault or (later and (has_rows or opens_a_cell)):
            raise InputError(
                f"Line {line} of {where} has an unclosed or stray quote. A cell that opens with a "
                'quote must end with one, and a quote inside it is written twice ("").'
            )
        return self._cells(lines)

    def _without_na(self, cells: list[str], lines: list[str]) -> list[str]:
        """Where every text has quotes, a bare NA is R's missing value, and "NA" is Namibia."""
        if not self.quotes_all_text or "NA" not in cells:
            return cells
        bare = self._cells(line.replace('"NA"', '"quoted"') for line in lines)
        return ["" if other == "NA" else cell for cell, other in zip(cells, bare, strict=True)]
