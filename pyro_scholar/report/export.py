"""Tables as CSV, in which text stays text."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from pyro_scholar.core.files import replacing
from pyro_scholar.errors import InputError

_CELLS_AT_ONCE = 200_000
# Spreadsheets skip leading blanks, and some take the full-width signs for the plain ones.
_FORMULA = re.compile(r"[\s\x00-\x1f\ufeff]*[=+\-@＝＋－＠]\s*\S")
_NUMBER = re.compile(r" *[+-](\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?%? *", re.ASCII)


def to_csv(table: pd.DataFrame | pd.Series, path: str | os.PathLike[str]) -> None:
    """Write a table as UTF-8 CSV that is safe to open in a spreadsheet.

    A cell or header that would run as a formula, such as `=1+1` or `@name`, gets an apostrophe in
    front. Numbers, `007` and `-3` among them, stay as typed. The index is written unless it only
    numbers the rows. A file that is already there stays whole until the new one is.
    """
    frame = _as_frame(table)
    write_csv(csv_lines(frame), Path(path).expanduser(), is_ascii(frame))


def write_csv(lines: Iterable[bytes], path: Path, all_ascii: bool) -> None:
    with replacing(path) as file:
        if not all_ascii:  # Excel takes a file without this mark for a local encoding.
            file.write("\ufeff".encode())
        file.writelines(lines)


def csv_lines(frame: pd.DataFrame, with_header: bool = True) -> Iterator[bytes]:
    for number, columns in enumerate(_chunks(frame)):
        cells = pd.DataFrame(dict(enumerate(map(_inert_column, columns))))
        header = list(map(_inert, _headers(frame))) if with_header and number == 0 else False
        # With both characters in the line ending, a cell that holds either one is quoted.
        text = cells.to_csv(header=header, index=False, lineterminator="\r\n")
        yield text.encode(errors="backslashreplace")


def as_columns(table: Any) -> tuple[list[str], list[pd.Series]]:
    """A small table's headers and columns, with those of its index if that holds data."""
    frame = _as_frame(table)
    return _headers(frame), [pd.concat(parts) for parts in zip(*_chunks(frame), strict=True)]


def _as_frame(table: Any) -> pd.DataFrame:
    if isinstance(table, pd.Series):
        return table.to_frame("value" if table.name is None else table.name)
    if not isinstance(table, pd.DataFrame):
        inside = " Pass its .table." if hasattr(table, "table") else ""
        raise InputError(f"Expected a DataFrame or a Series, not {type(table).__name__}.{inside}")
    return table


def _index_names(frame: pd.DataFrame) -> list[Any]:
    """The headers of the index's levels. An unnamed index of whole numbers is no data."""
    names = list(frame.index.names)
    if names == [None] and frame.index.dtype.kind in "iu":
        return []
    return ["index" if name is None else name for name in names]


def _headers(frame: pd.DataFrame) -> list[str]:
    names = [*_index_names(frame), *frame.columns]
    return [" ".join(map(str, n)).strip() if isinstance(n, tuple) else str(n) for n in names]


def _chunks(frame: pd.DataFrame) -> Iterator[list[pd.Series]]:
    """The columns, those of the index first, a few rows at a time."""
    size = max(1, _CELLS_AT_ONCE // max(1, frame.shape[1]))
    for start in range(0, max(1, len(frame)), size):
        part = frame.iloc[start : start + size]
        levels = range(len(_index_names(frame)))
        index = [pd.Series(part.index.get_level_values(level)) for level in levels]
        yield index + [column.reset_index(drop=True) for _, column in part.items()]


def _holds_text(column: pd.Series) -> bool:
    return column.dtype.kind not in "biufM"


def is_ascii(frame: pd.DataFrame) -> bool:
    texts = (column for columns in _chunks(frame) for column in columns if _holds_text(column))
    return "".join(_headers(frame)).isascii() and all(
        "".join(map(str, column.tolist())).isascii() for column in texts
    )


def _inert_column(column: pd.Series) -> pd.Series:
    if not _holds_text(column):
        return column
    cells = zip(column.tolist(), column.isna(), strict=True)
    return pd.Series(["" if absent else _inert(str(cell)) for cell, absent in cells], dtype=object)


def _inert(text: str) -> str:
    return "'" + text if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def printable(text: str) -> str:
    """Without the characters that XML, and so a workbook or a document, cannot hold."""
    return re.sub("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]", " ", text)
