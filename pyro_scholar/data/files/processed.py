"""The folders that the SCHOLAR authors' scripts work on. See docs/legacy.md.

A split is PREFIX.npz, PREFIX.ids.json and any number of PREFIX.NAME.csv. All splits share the
training split's PREFIX.vocab.json.
"""

import csv
import io
import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pyro_scholar.data.account import Account, LeftOut
from pyro_scholar.data.files.headers import refuse_repeats, require_column
from pyro_scholar.data.files.options import Options
from pyro_scholar.data.files.records import Table
from pyro_scholar.data.files.values import mask_codes
from pyro_scholar.data.metadata.cells import MISSING_WORDS
from pyro_scholar.data.text.documents import as_counts
from pyro_scholar.errors import InputError, listing

VOCABULARY = ".vocab.json"
_SPELLINGS = {"true": "1", "false": "0"} | dict.fromkeys(["", *MISSING_WORDS], "nan")


def is_processed(path: Path) -> bool:
    """Whether the path is a processed folder, or one split's counts."""
    return bool(_training_prefixes(path)) if path.is_dir() else path.suffix == ".npz"


def read_processed(path: Path, options: Options) -> Table:
    """A split's counts and metadata. A folder means its training split."""
    if path.is_dir():
        path /= f"{_training_prefix(path, 'train')}.npz"
    folder, prefix, counts = path.parent, path.stem, read_counts(path)
    training = _training_prefix(folder, prefix)
    words = read_vocabulary(folder / f"{training}{VOCABULARY}", counts.shape[1], path)
    ids = read_ids(folder / f"{prefix}.ids.json", counts.shape[0])
    account = Account(len(ids))
    metadata: dict[str, Any] = {"id": ids}
    for file in sorted(folder.glob("*.*.csv")):
        name = file.stem.removeprefix(f"{prefix}.")
        if name in (file.stem, "id"):
            continue
        try:
            table = read_columns(file, ids)
        except InputError as error:
            account.left_out.append(LeftOut("file", "of metadata", 1, str(error).rstrip(".")))
            continue
        as_levels = is_one_hot(table)
        if as_levels and prefix != training:  # a few rows of separate flags can look one-hot
            fuller = folder / f"{training}.{name}.csv"
            as_levels = not fuller.is_file() or is_one_hot(_parse(fuller))
        metadata |= to_metadata(name, table, as_levels)
    frame = pd.DataFrame(metadata)
    frame["id"] = frame[require_column(frame, options.id or "id", "id", repr(str(path)))]
    counts, vocabulary = as_counts(counts, words)
    documents = {"counts": counts, "vocabulary": vocabulary}
    frame = mask_codes(frame, options, "id")
    return Table(None, documents, frame, id_column="id", account=account)


def read_counts(path: Path) -> sparse.coo_matrix:
    """Read the scripts' triplets, or any matrix from `scipy.sparse.save_npz`."""
    _require(path)
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            if "format" not in arrays:
                cells = arrays["data"], (arrays["row"], arrays["col"])
                return sparse.coo_matrix(cells, shape=tuple(arrays["shape"]))
        matrix = sparse.load_npz(path)
        if matrix.format in ("csr", "csc", "bsr"):  # converting trusts the indices
            matrix.check_format()
        return sparse.coo_matrix(matrix)
    except Exception:  # NumPy lets through whatever its zip and header parsers raise.
        raise InputError(
            f"{str(path)!r} is not a whole matrix of counts. It needs the arrays row, col, data "
            "and shape, as `pyro-scholar legacy preprocess` writes them."
        ) from None


def read_vocabulary(path: Path, width: int, counts: Path) -> list[str]:
    words = _read_list(path)
    if len(words) != width:
        raise InputError(
            f"{str(counts)!r} has {width:,} columns but {str(path)!r} has {len(words):,} words. "
            "They must come from one run of preprocess."
        )
    return [str(word) for word in words]


def read_ids(path: Path, size: int) -> list[Any]:
    """The ids with their JSON types, or row numbers if there is no file."""
    ids = _read_list(path) if path.exists() else _row_numbers(size)
    if len(ids) != size:
        raise InputError(
            f"{str(path)!r} has {len(ids):,} ids but the counts have {size:,} documents. They "
            "must come from one run of preprocess."
        )
    return ids


def read_columns(path: Path, ids: list[Any]) -> pd.DataFrame:
    """A CSV's numbers, with a row for each id, in their order. An empty cell is NaN."""
    table = _parse(path)
    order = _row_order(table.index, [str(id) for id in ids], repr(str(path)))
    return table.iloc[order].reset_index(drop=True)


def is_one_hot(table: pd.DataFrame) -> bool:
    """Whether the columns are the levels of one category. A row of zeros has no level."""
    values = table.to_numpy()
    one_at_most = np.isin(values, (0, 1)).all() and (values.sum(axis=1) <= 1).all()
    return values.shape[1] > 1 and bool(one_at_most)


def to_metadata(name: str, table: pd.DataFrame, as_levels: bool) -> dict[str, Any]:
    """One category or one number called NAME, or else a number NAME.COLUMN for each column."""
    values = table.to_numpy()
    if as_levels:
        codes = np.where(values.any(axis=1), values.argmax(axis=1), -1)
        return {name: pd.Categorical.from_codes(codes, table.columns)}
    names = [name] if values.shape[1] == 1 else [f"{name}.{column}" for column in table]
    return dict(zip(names, values.T, strict=True))


def read_text(path: Path) -> str:
    _require(path)
    try:
        return path.read_bytes().decode("utf-8-sig")
    except UnicodeError as error:
        raise InputError(f"{str(path)!r} is not UTF-8 text ({error}). Save it as that.") from None


def _require(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"There is no file {str(path)!r}.")


def _training_prefixes(folder: Path) -> list[str]:
    names = sorted(file.name.removesuffix(VOCABULARY) for file in folder.glob(f"*{VOCABULARY}"))
    return [name for name in names if (folder / f"{name}.npz").is_file()]


def _training_prefix(folder: Path, preferred: str) -> str:
    prefixes = _training_prefixes(folder) or ["train"]
    if preferred not in prefixes and len(prefixes) > 1:
        raise InputError(
            f"{str(folder)!r} has vocabularies for the prefixes {listing(prefixes)}. Name one "
            f"PREFIX.npz, or copy the right vocabulary to {preferred}{VOCABULARY}."
        )
    return preferred if preferred in prefixes else prefixes[0]


def _read_list(path: Path) -> list[Any]:
    text = read_text(path)
    try:
        values = json.loads(text)
    except (ValueError, RecursionError):
        values = None
    if not isinstance(values, list) or any(isinstance(value, list | dict) for value in values):
        raise InputError(f"{str(path)!r} must hold one JSON list of strings or numbers.")
    return values


def _parse(path: Path) -> pd.DataFrame:
    """A CSV's numbers, indexed by its first column as typed."""
    reader, where = csv.reader(io.StringIO(read_text(path), newline="")), repr(str(path))
    keys, rows = [], []
    try:
        key_name, *names = next(reader, None) or [""]
        for key, *cells in filter(None, reader):
            if len(cells) != len(names):
                raise ValueError(f"it has {len(cells) + 1} fields, and the header {len(names) + 1}")
            keys.append(key)
            rows.append(_numbers(cells))
    except (ValueError, csv.Error) as error:
        raise InputError(
            f"Line {reader.line_num} of {where} must be an id and then numbers, but {error}."
        ) from None
    if not names:
        raise InputError(f"{where} needs a column of ids and then numbers, with commas between.")
    refuse_repeats(names, where)
    return pd.DataFrame(
        np.reshape(rows, (len(rows), len(names))), pd.Index(keys, name=key_name), names
    )


def _numbers(cells: list[str]) -> np.ndarray:
    try:
        return np.array(cells, float)
    except ValueError:
        return np.array([_SPELLINGS.get(cell.strip().lower(), cell) for cell in cells], float)


def _row_numbers(size: int, start: int = 0) -> list[str]:
    return [str(row) for row in range(start, start + size)]


def _row_order(keys: pd.Index, ids: list[str], where: str) -> list[int]:
    """For each document, its row of a CSV whose first column holds ids or mere row numbers."""
    has_ids = ids != _row_numbers(len(ids))
    is_named = keys.name.strip().lower() == "id"
    # pandas numbers a table's rows from 0, and R from 1.
    is_counted = not is_named and list(keys) in (
        _row_numbers(len(keys)),
        _row_numbers(len(keys), 1),
    )
    has_all = keys.is_unique and len(set(ids)) == len(ids) and set(ids) <= set(keys)
    if has_all and (is_named or list(keys) == ids or (has_ids and not is_counted)):
        return keys.get_indexer(pd.Index(ids)).tolist()
    if len(keys) != len(ids):
        raise InputError(
            f"{where} has {len(keys):,} rows below its header, for {len(ids):,} documents."
        )
    # A spreadsheet drops the zeros of 007.
    are_same = [key.lstrip("0") for key in keys] == [id.lstrip("0") for id in ids]
    if not has_all and (are_same or is_counted or not has_ids or not any(keys)):
        return list(range(len(ids)))
    raise InputError(
        f"The rows of {where} cannot be matched with certainty. Its first column starts with "
        f"{listing(keys[:3])}, and the documents' ids with {listing(ids[:3])}. Name that column "
        '"id" and give it each id once. Or, if the rows are in order, leave its cells empty.'
    )
