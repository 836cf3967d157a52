"""Files and folders as tables, with their cells as typed."""

import datetime
import gzip
import io
import json
import os
import warnings
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from pyro_scholar.data import delimited
from pyro_scholar.data.headers import (
    SEARCH_DEPTH,
    Row,
    filled,
    find_column,
    find_header,
    names_column,
    require_column,
    to_frame,
)
from pyro_scholar.errors import InputError, listing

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
) -> pd.DataFrame:
    """Give one row for each document, indexed from 0. `Corpus.read` describes the options."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected the path of a file or folder, not {type(path).__name__}.")
    if header is not None and (not isinstance(header, int) or header < 1):
        raise InputError(f"header= must be a line number, counted from 1, not {header!r}.")
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal= must be '.' or ',', not {decimal!r}.")
    path, where = Path(path).expanduser(), repr(str(path))
    kind = _format(path, where)
    if kind == "folder":
        frame = _read_folder(path, text, encoding)
    elif kind == "delimited":
        frame, sep = delimited.parse(_lines(path, encoding), text, sep, header, where)
    elif kind == "json":
        frame = _read_json(_lines(path, encoding), where)
    elif kind == "excel":
        frame = _read_excel(_bytes(path), text, sheet, header, where)
    else:
        frame = _read_parquet(_bytes(path), where)
    if not len(frame):
        raise InputError(f"{where} has no documents.")

    text = require_column(frame.columns, text, "text", where)
    id = find_column(frame, "id") if id is None else require_column(frame, id, "id", where)
    if id is not None:
        _check_ids(frame[id], "line" if kind in ("delimited", "json") else "row", where)
    frame = frame.reset_index(drop=True)
    spellings = [missing] if isinstance(missing, str) else missing
    blanks = {"", *(str(spelling).strip() for spelling in spellings)}
    for name in frame.columns.drop([text] if id is None else [text, id]):
        column = _mask(frame[name], blanks)
        if decimal == "," or (decimal is None and sep in (";", "\t")):
            column = delimited.with_decimal_points(column, certain=decimal == ",")
        frame[name] = column
    return frame.assign(**{name: _narrow(frame[name]) for name in frame if name != text})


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


def _bytes(path: Path) -> bytes:
    try:
        data = path.read_bytes()
        return gzip.decompress(data) if path.suffix.lower() == ".gz" else data
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {str(path)!r}: {error}") from None


def _lines(path: Path, encoding: str | None) -> list[str]:
    data = _bytes(path)
    try:
        content = data.decode(encoding or "utf-8")
    except LookupError:
        raise InputError(f"encoding={encoding!r} is not a known text encoding.") from None
    except UnicodeError as error:
        raise InputError(
            f"{str(path)!r} is not {encoding or 'UTF-8'} text ({error}). Name its encoding, such "
            "as encoding='cp1252' for a Windows CSV or encoding='utf-16' for Excel's Unicode text."
        ) from None
    # str.splitlines would also split at form feeds and U+2028, which texts do contain.
    return io.StringIO(content.removeprefix("\ufeff"), newline=None).readlines()


def _read_folder(folder: Path, text: str, encoding: str | None) -> pd.DataFrame:
    found = (path.relative_to(folder) for path in folder.rglob("*.[tT][xX][tT]") if path.is_file())
    names = sorted(p.as_posix() for p in found if not any(x.startswith(".") for x in p.parts))
    if not names:
        raise InputError(f"The folder {str(folder)!r} has no .txt files.")
    table = {"id": names, text: ["".join(_lines(folder / name, encoding)) for name in names]}
    if any("/" in name for name in names):
        table["folder"] = [name.rpartition("/")[0] for name in names]
    return pd.DataFrame(table, dtype=object)


def _read_json(lines: list[str], where: str) -> pd.DataFrame:
    records = {}
    for line, content in enumerate(lines, start=1):
        if content.strip():
            try:
                records[line] = json.loads(content, object_pairs_hook=_json_object)
                if not isinstance(records[line], dict):
                    raise ValueError("each line must hold one {...} object")
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", error)
                raise InputError(
                    f"Line {line} of {where} is not valid JSON Lines: {cause}."
                ) from None
    return pd.DataFrame(list(records.values()), index=list(records), dtype=object)


def _json_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = {}
    for key, value in pairs:
        if key.strip() in record:
            raise ValueError(f"the key {key!r} is repeated")
        record[key.strip()] = value
    return record


def _read_parquet(data: bytes, where: str) -> pd.DataFrame:
    import pyarrow
    from pyarrow import parquet

    try:
        frame = parquet.ParquetFile(io.BytesIO(data)).read().to_pandas(integer_object_nulls=True)
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{where} is not a readable Parquet file: {error}") from None
    named = [name for name in frame.index.names if name is not None and name not in frame]
    frame = (frame.reset_index(named) if named else frame).rename(columns=lambda c: str(c).strip())
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()]
        raise InputError(f"{where} repeats the column name {listing(repeated)}.")
    return frame.set_axis(range(1, len(frame) + 1))


def _read_excel(
    data: bytes, text: str, sheet: str | int | None, header: int | None, where: str
) -> pd.DataFrame:
    sheets = _read_sheets(data, where)
    titles = list(sheets)
    if sheet is None:
        used = [title for title in titles if sheets[title]] or titles
        fitting = [
            title
            for title in used
            if any(names_column(row, text) for _, row in sheets[title][: header or SEARCH_DEPTH])
        ]
        if len(fitting or used) > 1:
            raise InputError(
                f"{where} has the sheets {listing(used)}, and {len(fitting) or 'none'} of them "
                f"have a column {text!r}. Choose one with sheet=."
            )
        title = (fitting or used)[0]
    else:
        by_position = {str(position): title for position, title in enumerate(titles)}
        named = find_column(titles, sheet) if isinstance(sheet, str) else None
        title = named or by_position.get(str(sheet), "")
        if not title:
            raise InputError(f"{where} has no sheet {sheet!r}. Its sheets are {listing(titles)}.")
    width = max((len(cells) for _, cells in sheets[title]), default=0)
    rows = [(line, cells + [""] * (width - len(cells))) for line, cells in sheets[title]]
    head = find_header(rows, text, header, where)
    return to_frame(head, (row for row in rows if row[0] > head[0]), where)


def _read_sheets(data: bytes, where: str) -> dict[str, list[Row]]:
    """Give the rows of each sheet that are not empty, spelled as a CSV file would have them."""
    import openpyxl

    sheets = {}
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # Some programs record a wrong size, which would cut rows.
                rows = enumerate(([_spell(cell) for cell in row] for row in sheet.rows), start=1)
                sheets[sheet.title] = [row for row in rows if filled(row[1])]
    except Exception as error:  # openpyxl lets through whatever its zip and XML parsers raise.
        raise InputError(f"{where} is not a readable Excel workbook: {error}") from None
    return sheets


def _spell(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if type(value) is int and set(cell.number_format) == {"0"}:  # 7 shown as 007
        return str(value).zfill(len(cell.number_format))
    return str(value).replace("_x000D_", "")


def _check_ids(ids: pd.Series, unit: str, where: str) -> None:
    advice = "To use other ids, name their column with id=; to number the rows, rename this one."
    seen: dict[str, int] = {}
    for line, value, absent in zip(ids.index, ids, ids.isna(), strict=True):
        key = "" if absent else str(value).strip()
        if not key or key in seen:
            fault = f"repeats the id {key!r} of {unit} {seen[key]}" if key else "has no id"
            raise InputError(
                f"{unit.title()} {line} of {where} {fault} (column {ids.name!r}). {advice}"
            )
        seen[key] = line


def _mask(column: pd.Series, blanks: set[str]) -> pd.Series:
    absent = [
        isinstance(cell, str | int | float) and str(cell).strip() in blanks for cell in column
    ]
    if not any(absent):
        return column
    return (column.astype(object) if column.dtype.kind in "biu" else column).mask(absent)


def _narrow(column: pd.Series) -> pd.Series:
    """Give a column its natural dtype, unless that would turn whole numbers into floats."""
    narrowed = column.infer_objects()
    retyped = narrowed.dtype.kind == "f" and any(isinstance(cell, int) for cell in column)
    return column if retyped else narrowed
