"""Finding columns by name, and the header among a file's rows."""

import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from pyro_scholar.errors import InputError, listing

Row = tuple[int, list[str]]  # a line number, from 1, and the cells that start on that line
SEARCH_DEPTH = 50  # The header is looked for in this many rows.


def _key(name: object) -> str:
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def find_column(columns: Iterable[Any], name: str) -> Any:
    """Give the column with this name, allowing for stray spaces and letter case, or None."""
    matches = [column for column in columns if _key(column) == _key(name)]
    if name in matches:
        return name
    if len(matches) > 1:
        raise InputError(f"{name!r} could be any of the columns {listing(matches)}. Name one.")
    return matches[0] if matches else None


def require_column(columns: Iterable[Any], name: str, option: str, where: str) -> Any:
    """As `find_column`, but a missing column is an error that lists the others."""
    found = find_column(columns, name)
    if found is None:
        raise InputError(
            f"There is no column {name!r} in {where}. The columns are: "
            f"{listing((f'{column!s:.60}' for column in columns), limit=30) or 'none'}. "
            f"Name the right one with {option}=."
        )
    return found


def names_column(cells: Iterable[str], name: str) -> bool:
    return _key(name) in map(_key, cells)


def filled(cells: Iterable[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def find_header(rows: Sequence[Row], text: str, header: int | None, where: str) -> Row:
    """Give the row on line `header`, or else the first that names the text column.

    Rows above it are passed over only if they are narrower, as titles are. If no row names the
    text column, the first of the widest is given, so that the caller can list its columns.
    """
    rows = [row for row in rows if filled(row[1])]
    if not rows:
        raise InputError(f"{where} is empty.")
    if header is not None:
        for row in rows:
            if row[0] == header:
                return row
        raise InputError(f"header={header}, but that line of {where} is blank or past the end.")
    rows = rows[:SEARCH_DEPTH]
    for position, (line, cells) in enumerate(rows):
        if names_column(cells, text):
            rivals = [row for row in rows[:position] if filled(row[1]) >= filled(cells)]
            if rivals:
                raise InputError(
                    f"The header of {where} is unclear. Line {rivals[0][0]} has the columns "
                    f"{listing(rivals[0][1])}, and line {line} has {text!r}. Name the text column "
                    f"with text=, or pass header={line} if the lines above it are titles."
                )
            return line, cells
    return next((row for row in rows[:5] if filled(row[1]) > 1), rows[0])


def to_frame(head: Row, body: Iterable[Row], where: str) -> pd.DataFrame:
    """Build a table of strings, indexed by line number, from rows as wide as the header."""
    rows = dict(body)
    columns = list(zip(*rows.values(), strict=True)) or [() for _ in head[1]]
    table = {}
    for position, (name, cells) in enumerate(zip(head[1], columns, strict=True), start=1):
        if name.strip() or filled(cells):
            name = name.strip() or f"column_{position}"
            if name in table:
                raise InputError(f"Line {head[0]} of {where} repeats the column name {name!r}.")
            table[name] = list(cells)
    return pd.DataFrame(table, index=list(rows), dtype=object)
