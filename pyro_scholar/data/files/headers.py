"""Finding columns by name, and the header among a file's rows."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from pyro_scholar.data import limits
from pyro_scholar.errors import InputError, NoColumnError, Option, listing

Row = tuple[int, list[str]]  # a line number, from 1, and the cells that start on that line
SEARCH_DEPTH = 50  # The header is looked for in this many rows.


def _key(name: object) -> str:
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def matching(columns: Iterable[Any], name: str) -> list[int]:
    """The positions of the columns of this name or, if there is none, of its other spellings."""
    columns, key = list(columns), _key(name)
    exact = [position for position, column in enumerate(columns) if column == name]
    return exact or [position for position, column in enumerate(columns) if _key(column) == key]


def column_name(columns: Iterable[Any], name: str) -> Any:
    """The name as the columns spell it, allowing for stray spaces and letter case, or None."""
    columns = list(columns)
    found = [columns[position] for position in matching(columns, name)]
    if len(set(found)) > 1:
        raise InputError(f"Several columns match {name!r}: {listing(found)}. Name one exactly.")
    return found[0] if found else None


def require_column(columns: Iterable[Any], name: str, option: str, where: str) -> Any:
    """As `column_name`, but a missing column is an error that lists the others."""
    columns = list(columns)
    found = column_name(columns, name)
    if found is None:
        there = listing((f"{column!s:.60}" for column in columns), limit=30) or "none"
        problem = f"There is no column {name!r} in {where}. The columns are: {there}."
        raise NoColumnError(problem, " Name the right one with ", Option(option), ".")
    return found


def refuse_repeats(names: Iterable[Any], where: str) -> None:
    repeated = [name for name, times in Counter(names).items() if times > 1]
    if repeated:
        raise InputError(
            f"{where} repeats the column name {listing(repeated)}. Rename all but one."
        )


def names_column(cells: Iterable[str], name: str) -> bool:
    return _key(name) in map(_key, cells)


def filled(cells: Iterable[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def find_header(rows: Sequence[Row], text: str, header: int | None, where: str) -> Row:
    """Of rows that are not empty, the one on line `header`, or the first to name the text column.

    Rows above it are passed over only if they are narrower, as titles are.
    """
    if header is not None:
        rows = [row for row in rows if row[0] == header]
        if not rows:
            problem = f", but that line of {where} is blank or past the end."
            raise InputError(Option("header", header), problem)
    if not rows:
        raise InputError(f"{where} is empty.")
    rows = rows[:SEARCH_DEPTH]
    naming = [row for row in rows if names_column(row[1], text)]
    # If none names it, the error lists the columns of the first that is wider than a title.
    line, cells = (naming or [row for row in rows[:5] if filled(row[1]) > 1] or rows)[0]
    limits.check_columns(len(cells), where)
    require_column(filter(None, map(str.strip, cells)), text, "text", where)
    if rivals := [row for row in rows if row[0] < line and filled(row[1]) >= filled(cells)]:
        raise InputError(
            f"The header of {where} is unclear. Line {rivals[0][0]} has the columns "
            f"{listing(rivals[0][1])}, and line {line} has {text!r}. ",
            *("Name the text column with ", Option("text"), ", or pass "),
            *(Option("header", line), " if the lines above it are titles."),
        )
    # A title such as "Text" must not turn the table below it into one column.
    if filled(cells) == 1 and rows[1:] and rows[1] in naming and filled(rows[1][1]) > 1:
        problem = f"Lines {line} and {rows[1][0]} of {where} could both be the header. Pass "
        raise InputError(problem, Option("header", line), " or ", Option("header", rows[1][0]), ".")
    return line, cells
