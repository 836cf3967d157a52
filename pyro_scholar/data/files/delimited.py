"""CSV and TSV text as a table of strings, with no row lost or shifted."""

import csv
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from pyro_scholar.data import limits
from pyro_scholar.data.files.dialects import Dialect, Lines, find_dialect, is_table
from pyro_scholar.data.files.headers import Row
from pyro_scholar.data.files.records import Table, gather, gather_rows
from pyro_scholar.data.files.streams import Source
from pyro_scholar.errors import InputError, Option, must_be, warn


def read_delimited(
    source: Source, encoding: str | None, text: str, sep: str | None, header: int | None
) -> Table:
    lines, where = partial(source.lines, encoding), source.where
    sep = "\t" if sep in ("\\t", "tab") else sep
    if sep is not None and (not isinstance(sep, str) or len(sep) != 1 or sep in '"\r\n'):
        raise must_be("sep", "one character, such as ';'", sep)
    if header == 0:
        return _read_lines(lines, text, where)
    with _long_cells():
        try:
            dialect = find_dialect(lines, text, sep, header, where)
            table = gather_rows(dialect.head, _rows(lines, dialect, where), text, where)
            return replace(table, sep=dialect.options["delimiter"])
        except InputError as error:
            if source.suffix != ".txt" or sep or header or "\0" in next(lines(), "\0"):
                raise
            if is_table(lines, text):
                advice = " If each line is one document, pass ", Option("header", 0), "."
                raise type(error)(error, *advice) from None
    table = _read_lines(lines, text, where)
    first = next(iter(table.documents["texts"]), "")
    warn(f"{where} has no column {text!r}, so each line is one document, from {first!r:.60} on.")
    return table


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
