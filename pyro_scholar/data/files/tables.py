"""One file as a table of documents, whatever its format."""

import os
from collections.abc import Sized
from importlib import import_module
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow

from pyro_scholar.data import limits
from pyro_scholar.data.files.headers import column_name, require_column
from pyro_scholar.data.files.options import Options
from pyro_scholar.data.files.records import Table
from pyro_scholar.data.files.stray_rows import leave_out_strays
from pyro_scholar.data.files.streams import opened
from pyro_scholar.data.files.values import mask_codes
from pyro_scholar.errors import InputError, Option, listing

# The module that reads each. It is imported, with its library, only when its format is met.
FORMATS = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt", ""], "delimited"),
    **dict.fromkeys([".json", ".jsonl", ".jsonlist", ".ndjson"], "json_files"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"], "workbooks"),
    **dict.fromkeys([".dta", ".sav", ".zsav"], "statistical"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
}
OTHER_IDS = (
    " To use other ids, name their column with ",
    Option("id"),
    "; to number the rows, rename this one.",
)


def read_file(path: Path, options: Options) -> Table:
    """Every row, with its cells as the file has them."""
    with opened(path) as source:
        if source.suffix not in FORMATS:
            raise InputError(
                f"Cannot read {source.where}: {source.suffix} files are not supported as tables. "
                f"Save it as one of {listing(filter(None, FORMATS), limit=20)}. For files of one "
                "document each, name their folder."
            )
        table = import_module(f"{__package__}.{FORMATS[source.suffix]}").read(source, options)
    for name, column in table.metadata.items():
        if column.dtype.kind == "O" and (lines := column.index[_is_too_long(column)]).size:
            cell = f"In {source.where}, the cell {name!r} of {table.unit} {lines[0]}"
            raise limits.too_long(cell, "Shorten it, or leave the column out.")
    return table


def _is_too_long(column: pd.Series) -> Any:
    if isinstance(column.dtype, pd.StringDtype):
        return column.str.len() > limits.MAX_CHARACTERS
    return [
        isinstance(cell, Sized) and len(cell) > limits.MAX_CHARACTERS for cell in column.tolist()
    ]


def tidy(table: Table, options: Options, where: str) -> None:
    """Find the ids, make blanks and the user's codes missing, and leave out stray rows."""
    frame = table.metadata
    if not len(frame):
        return
    if options.id is None:
        table.id_column = column_name(frame, "id")
    else:
        table.id_column = require_column([*frame, table.text_column], options.id, "id", where)
    if table.id_column == table.text_column:
        problem = f" both name the column {table.id_column!r}. Leave "
        raise InputError(Option("id"), " and ", Option("text"), problem, Option("id"), " out.")
    masked = mask_codes(frame, options, table.id_column)
    columns = {name: _narrow(column) for name, column in masked.items()}
    table.metadata = pd.DataFrame(columns, frame.index, copy=False)
    if table.unit != "file":
        leave_out_strays(table, where)
    if table.id_column is not None:
        _check_ids(table.metadata[table.id_column], str(table.unit), where)
    # pandas keeps strings in Arrow's memory, which would hold on to that of every temporary.
    pyarrow.default_memory_pool().release_unused()


def read_sheet(source: str | os.PathLike[str] | pd.DataFrame, column: str) -> pd.DataFrame:
    """A small table that has this column, such as one of names, with every cell as trimmed text.

    The apostrophe that keeps a spreadsheet from running a cell as a formula is taken off.
    """
    if isinstance(source, pd.DataFrame):
        frame = source.reset_index() if source.index.name not in (None, *source) else source
        if column_name(frame, column) is None:
            raise InputError(f"The table has no column {column!r}. It has {listing(frame)}.")
    else:
        try:
            table = read_file(as_path(source), Options(column))
        except InputError as error:
            raise error.without_advice() from None
        frame = table.metadata.assign(**{str(table.text_column): list(table.documents["texts"])})
    cells = frame.astype(object).where(frame.notna(), "").map(lambda cell: str(cell).strip())
    return cells.replace(r"^'(?='*[=+\-@＝＋－＠])", "", regex=True).reset_index(drop=True)


def as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(
            f"Expected the path of a file or folder, not {type(path).__name__}. For a table in "
            "memory, use Corpus.from_frame."
        )
    if not Path(path).expanduser().exists():
        raise InputError(f"There is no file or folder {str(path)!r}.")
    return Path(path).expanduser()


def _check_ids(ids: pd.Series, unit: str, where: str) -> None:
    keys = ids.astype(str).str.strip().mask(ids.isna(), "")
    wrong = keys[keys.eq("") | keys.duplicated()]
    if len(wrong):
        line, key = wrong.index[0], wrong.iloc[0]
        fault = f"repeats the id {key!r} of {unit} {keys.eq(key).idxmax()}" if key else "has no id"
        raise InputError(
            f"{unit.title()} {line} of {where} {fault} (column {ids.name!r}).", *OTHER_IDS
        )


def _narrow(column: pd.Series) -> pd.Series:
    """Give a column its natural dtype, unless that would turn whole numbers into floats."""
    narrowed = column.infer_objects()
    retyped = narrowed.dtype.kind == "f" and any(isinstance(cell, int) for cell in column)
    return column if retyped else narrowed
