"""Files and folders as tables, with their cells as typed."""

import io
import os
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow

from pyro_scholar.core.arguments import is_whole
from pyro_scholar.data import limits
from pyro_scholar.data.files.delimited import read_delimited, with_decimal_points
from pyro_scholar.data.files.headers import column_name, require_column
from pyro_scholar.data.files.json_lines import read_json_lines
from pyro_scholar.data.files.records import Record, Table, gather
from pyro_scholar.data.files.streams import opened
from pyro_scholar.errors import InputError, Option, listing, must_be

_FORMATS = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt", ""], "delimited"),
    **dict.fromkeys([".jsonl", ".jsonlist", ".ndjson"], "json"),
    **dict.fromkeys([".xlsx", ".xlsm"], "excel"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
}


def read_table(
    path: str | os.PathLike[str],
    text: str,
    id: str | None,
    sep: str | None,
    encoding: str | None,
    sheet: str | int | None,
    header: int | None,
    decimal: str | None,
    missing: Sequence[str],
) -> tuple[Table, str | None]:
    """Give the table, indexed from 0, and its id column. `Corpus.read` describes the options."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected the path of a file or folder, not {type(path).__name__}.")
    if header is not None and not is_whole(header, 1, bools=True):
        raise must_be("header", "a line number, counted from 1", header)
    if decimal not in (None, ".", ","):
        raise must_be("decimal", "'.' or ','", decimal)
    path, where = Path(path).expanduser(), repr(str(path))
    kind = _format(path, where)
    if kind == "folder":
        table = _read_folder(path, text, encoding)
    else:
        with opened(path) as source:
            if kind == "delimited":
                lines = partial(source.lines, encoding)
                table, sep = read_delimited(lines, text, sep, header, where)
            elif kind == "json":
                table = read_json_lines(source.lines(encoding), text, where)
            elif kind == "excel":
                from pyro_scholar.data.files.workbooks import read_workbook

                table = read_workbook(source, text, sheet, header)
            else:
                from pyro_scholar.data.files.parquet import read_parquet

                table = read_parquet(source, text)
    frame = table.metadata
    if not len(frame):
        raise InputError(f"{where} has no documents.")

    if id is None:
        id = column_name(frame, "id")
    elif (id := require_column([*frame, table.text_column], id, "id", where)) not in frame:
        problem = f" both name the column {id!r}. Leave "
        raise InputError(Option("id"), " and ", Option("text"), problem, Option("id"), " out.")
    if id is not None:
        _check_ids(frame[id], "line" if kind in ("delimited", "json") else "row", where)
    frame = frame.reset_index(drop=True)
    spellings = [missing] if isinstance(missing, str) else missing
    blanks = {"", *(str(spelling).strip() for spelling in spellings)}
    columns = {}
    for name, column in frame.items():
        if name != id:
            column = _mask(column, blanks)
            if decimal == "," or (decimal is None and sep in (";", "\t")):
                column = with_decimal_points(column, certain=decimal == ",")
        columns[name] = _narrow(column)
    table.metadata = pd.DataFrame(columns, frame.index, copy=False)
    # pandas keeps strings in Arrow's memory, which would hold on to that of every temporary.
    pyarrow.default_memory_pool().release_unused()
    return table, id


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
            table = read_table(source, column, None, None, None, None, None, ".", ())[0]
        except InputError as error:
            raise error.without_advice() from None
        frame = table.metadata.assign(**{table.text_column: list(table.documents["texts"])})
    cells = frame.astype(object).where(frame.notna(), "").map(lambda cell: str(cell).strip())
    return cells.replace(r"^'(?='*[=+\-@＝＋－＠])", "", regex=True).reset_index(drop=True)


def _format(path: Path, where: str) -> str:
    if path.is_dir():
        return "folder"
    if not path.exists():
        raise InputError(f"There is no file or folder {where}.")
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix not in _FORMATS:
        raise InputError(
            f"Cannot read {where}: {suffix} files are not supported. "
            f"Save it as one of {listing(filter(None, _FORMATS), limit=20)}."
        )
    return _FORMATS[suffix]


def _read_folder(folder: Path, text: str, encoding: str | None) -> Table:
    found = (path.relative_to(folder) for path in folder.rglob("*.[tT][xX][tT]") if path.is_file())
    # Through bytes, so that the ids and their order do not depend on the locale.
    files = sorted(
        (os.fsencode(path.as_posix()).decode(errors="backslashreplace"), folder / path)
        for path in found
        if not any(part.startswith(".") for part in path.parts)
    )
    if not files:
        raise InputError(f"The folder {str(folder)!r} has no .txt files.")
    nested = any("/" in name for name, _ in files)

    def records() -> Iterator[Record]:
        for row, (name, path) in enumerate(files, start=1):
            cells = {"id": name, "folder": name.rpartition("/")[0]} if nested else {"id": name}
            yield row, _read_text(path, encoding), cells

    return Table(text, *gather(records(), repr(str(folder))))


def _read_text(path: Path, encoding: str | None) -> str:
    content = io.StringIO()
    with opened(path) as source:
        for line in source.lines(encoding):
            content.write(line)
            if content.tell() > limits.MAX_CHARACTERS:
                raise limits.too_long(source.where)
    return content.getvalue()


def _check_ids(ids: pd.Series, unit: str, where: str) -> None:
    keys = ids.astype(str).str.strip().mask(ids.isna(), "")
    if (wrong := keys[keys.eq("") | keys.duplicated()]).empty:
        return
    line, key = wrong.index[0], wrong.iloc[0]
    fault = f"repeats the id {key!r} of {unit} {keys.eq(key).idxmax()}" if key else "has no id"
    problem = f"{unit.title()} {line} of {where} {fault} (column {ids.name!r})."
    advice = " To use other ids, name their column with "
    raise InputError(problem, advice, Option("id"), "; to number the rows, rename this one.")


def _mask(column: pd.Series, blanks: set[str]) -> pd.Series:
    if isinstance(column.dtype, pd.StringDtype):
        absent = column.str.strip().isin(blanks).to_numpy(bool)
    else:
        simple = str | int | float
        absent = np.array([isinstance(c, simple) and str(c).strip() in blanks for c in column])
    if not absent.any():
        return column
    return (column.astype(object) if column.dtype.kind in "biu" else column).mask(absent)


def _narrow(column: pd.Series) -> pd.Series:
    """Give a column its natural dtype, unless that would turn whole numbers into floats."""
    narrowed = column.infer_objects()
    retyped = narrowed.dtype.kind == "f" and any(isinstance(cell, int) for cell in column)
    return column if retyped else narrowed
