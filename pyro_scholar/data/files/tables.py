"""Files and folders as tables, with their cells as typed."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import pyarrow

from pyro_scholar.core.arguments import is_whole
from pyro_scholar.core.team import ALONE, Team
from pyro_scholar.data.files.blanks import mask, spellings_of
from pyro_scholar.data.files.decimals import with_decimal_points
from pyro_scholar.data.files.delimited import read_delimited
from pyro_scholar.data.files.folders import count_types, list_files, read_texts
from pyro_scholar.data.files.headers import column_name, names_column, require_column
from pyro_scholar.data.files.json_lines import read_json
from pyro_scholar.data.files.records import Table
from pyro_scholar.data.files.shards import read_shards
from pyro_scholar.data.files.stray_rows import warn_of_strays
from pyro_scholar.data.files.streams import PACKERS, Source, opened
from pyro_scholar.errors import InputError, Option, listing, must_be, warn

_FORMATS = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt", ""], "delimited"),
    **dict.fromkeys([".json", ".jsonl", ".jsonlist", ".ndjson"], "json"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"], "workbook"),
    **dict.fromkeys([".dta", ".sav", ".zsav"], "statistical"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
}
_ABOUT = re.compile(r"(readme|licen[cs]e)(\.\w+)?", re.IGNORECASE)


def read_table(
    path: str | os.PathLike[str],
    text: str,
    id: str | None = None,
    sep: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    header: int | None = None,
    decimal: str | None = None,
    missing: Sequence[str] = (),
    team: Team = ALONE,
) -> tuple[Table, str | None]:
    """Give the table, indexed from 0, and its id column. `Corpus.read` describes the options.

    Of a folder of tables, each process of a `team` gets only its own rows.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected the path of a file or folder, not {type(path).__name__}.")
    if header is not None and not is_whole(header, 0, bools=True):
        raise must_be("header", "a line number, counted from 1, or 0 for none", header)
    if decimal not in (None, ".", ","):
        raise must_be("decimal", "'.' or ','", decimal)
    path, where = Path(path).expanduser(), repr(str(path))
    if not path.exists():
        raise InputError(f"There is no file or folder {where}.")
    blanks = spellings_of(missing)
    options = text, id, sep, encoding, sheet, header, blanks
    if shards := find_shards(path, text, encoding):
        table, id = read_shards(path, shards, lambda one: _read_one(one, *options), decimal, team)
    else:
        table, id = _read_one(path, *options)
        [table.metadata] = with_decimal_points([table.metadata], [table.sep], decimal, id, ALONE)
    if not len(table.metadata):
        raise InputError(f"{where} has no documents.")
    return table, id


def _read_one(
    path: Path,
    text: str,
    id: str | None,
    sep: str | None,
    encoding: str | None,
    sheet: str | int | None,
    header: int | None,
    blanks: set[str],
) -> tuple[Table, str | None]:
    where = repr(str(path))
    if path.is_dir():
        table, unit = _read_folder(path, text, encoding), "row"
    else:
        with opened(path) as source:
            table = _read_file(source, text, sep, encoding, sheet, header, blanks)
        is_lines = _FORMATS[source.suffix] in ("delimited", "json") and source.suffix != ".json"
        unit = "line" if is_lines else "row"
    frame = table.metadata
    if not len(frame):
        return table, id

    if id is None:
        id = column_name(frame, "id")
    elif (id := require_column([*frame, table.text_column], id, "id", where)) not in frame:
        problem = f" both name the column {id!r}. Leave "
        raise InputError(Option("id"), " and ", Option("text"), problem, Option("id"), " out.")
    if id is not None:
        _check_ids(frame[id], unit, where)
    frame = frame.reset_index(drop=True)
    columns = {name: _narrow(c if name == id else mask(c, blanks)) for name, c in frame.items()}
    table.metadata = pd.DataFrame(columns, frame.index, copy=False)
    warn_of_strays(table.documents.get("texts") or table.documents["tokens"], table.metadata, where)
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
            table = read_table(source, column, decimal=".")[0]
        except InputError as error:
            raise error.without_advice() from None
        frame = table.metadata.assign(**{table.text_column: list(table.documents["texts"])})
    cells = frame.astype(object).where(frame.notna(), "").map(lambda cell: str(cell).strip())
    return cells.replace(r"^'(?='*[=+\-@＝＋－＠])", "", regex=True).reset_index(drop=True)


def _read_file(
    source: Source,
    text: str,
    sep: str | None,
    encoding: str | None,
    sheet: str | int | None,
    header: int | None,
    blanks: set[str],
) -> Table:
    """A library is imported only when its format is met."""
    match _FORMATS.get(source.suffix):
        case "delimited":
            return read_delimited(source, encoding, text, sep, header)
        case "json":
            return read_json(source, encoding, text)
        case "workbook":
            from pyro_scholar.data.files.workbooks import read_workbook

            return read_workbook(source, text, sheet, header)
        case "statistical":
            from pyro_scholar.data.files.statistical import read_statistical

            return read_statistical(source, text, encoding, blanks)
        case "parquet":
            from pyro_scholar.data.files.parquet import read_parquet

            return read_parquet(source, text)
    raise InputError(
        f"Cannot read {source.where}: {source.suffix} files are not supported. "
        f"Save it as one of {listing(filter(None, _FORMATS), limit=20)}."
    )


def find_shards(path: Path, text: str, encoding: str | None, noting: bool = True) -> list[Path]:
    """The tables of a folder, unless it is one of text files. Numbers in names go by their size."""
    files = list_files(path) if path.is_dir() else {}
    files = {n: file for n, file in files.items() if not _ABOUT.fullmatch(file.name)}
    names = {name: Path(name.lower()) for name in files}
    suffixes = {n: (Path(p.stem) if p.suffix in PACKERS else p).suffix for n, p in names.items()}
    plain = (file for name, file in files.items() if names[name].suffix == ".txt")
    if not all(_has_header(file, text, encoding) for file in plain):
        return []
    tables = [n for n in files if suffixes[n] in {*_FORMATS} - {""} or names[n].suffix == ".zip"]
    if noting and tables and len(tables) < len(files):
        skipped = count_types([name for name in files if name not in tables])
        warn(f"Only the {len(tables):,} tables of {str(path)!r} are read, and not: {skipped}.")
    tables.sort(key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))
    return [files[name] for name in tables if files[name].stat().st_size]


def _has_header(path: Path, text: str, encoding: str | None) -> bool:
    with opened(path) as source:
        line = next(source.lines(encoding), "")
    cells = re.split(r'[,;\t|]|" "', line[:100_000])
    return len(cells) > 1 and names_column((cell.strip('"\n') for cell in cells), text)


def _read_folder(folder: Path, text: str, encoding: str | None) -> Table:
    files, where = list_files(folder), repr(str(folder))
    texts = {name: path for name, path in files.items() if path.suffix.lower() == ".txt"}
    others = count_types([name for name in files if name not in texts])
    if not texts:
        raise InputError(
            f"The folder {where} has no tables and no .txt files{others and ', only '}{others}."
        )
    if others:
        warn(
            f"Only the {len(texts):,} .txt files of {where} are read, and these are skipped: "
            f"{others}. To include them, save them as plain text."
        )
    return read_texts(texts, text, encoding, where)


def _check_ids(ids: pd.Series, unit: str, where: str) -> None:
    keys = ids.astype(str).str.strip().mask(ids.isna(), "")
    if (wrong := keys[keys.eq("") | keys.duplicated()]).empty:
        return
    line, key = wrong.index[0], wrong.iloc[0]
    fault = f"repeats the id {key!r} of {unit} {keys.eq(key).idxmax()}" if key else "has no id"
    problem = f"{unit.title()} {line} of {where} {fault} (column {ids.name!r})."
    advice = " To use other ids, name their column with "
    raise InputError(problem, advice, Option("id"), "; to number the rows, rename this one.")


def _narrow(column: pd.Series) -> pd.Series:
    """Give a column its natural dtype, unless that would turn whole numbers into floats."""
    narrowed = column.infer_objects()
    retyped = narrowed.dtype.kind == "f" and any(isinstance(cell, int) for cell in column)
    return column if retyped else narrowed
