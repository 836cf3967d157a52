"""From a path or a DataFrame to a table of documents, with its types and its account."""

from pathlib import Path

import pandas as pd

from pyro_scholar.data.files.folders import Folder
from pyro_scholar.data.files.headers import column_name, require_column
from pyro_scholar.data.files.options import Options
from pyro_scholar.data.files.processed import is_processed, read_processed
from pyro_scholar.data.files.records import Table
from pyro_scholar.data.files.shards import read_shards
from pyro_scholar.data.files.stray_rows import leave_out_strays
from pyro_scholar.data.files.tables import as_path, read_file, tidy
from pyro_scholar.data.files.values import give_types, survey
from pyro_scholar.data.text.documents import as_documents
from pyro_scholar.errors import InputError, NoColumnError, Option, listing


def read_path(given: object, options: Options) -> Table:
    """Rows are indexed from 0."""
    path, where = as_path(given), repr(str(given))
    if is_processed(path):
        table = read_processed(path, options)
    elif path.is_dir() and (folder := Folder.of(path, options)).has_tables:
        table = read_shards(folder, options)
    else:
        table = folder.read_texts(options) if path.is_dir() else read_file(path, options)
        tidy(table, options, where)
        table.places = table.row_names
        table.metadata = table.metadata.reset_index(drop=True)
        give_types(table, options.decimal, [survey(table)])
    return checked(table, options, where)


def has_shards(path: Path, text: str, encoding: str | None) -> bool:
    is_folder = path.is_dir() and not is_processed(path)
    return is_folder and Folder.of(path, Options(text, encoding=encoding)).has_tables


def checked(table: Table, options: Options, where: str) -> Table:
    if not len(table.metadata):
        raise InputError(f"{where} has no documents.")
    for name in options.missing_columns():
        if column_name(table.metadata, name) is None:
            problem = f" has codes for the column {name!r}, and the metadata of {where} has only: "
            raise NoColumnError(
                Option("missing"), problem, listing(table.metadata, 30) or "none", "."
            )
    return table


def read_frame(frame: pd.DataFrame, text: str, id: str | None) -> Table:
    text = require_column(frame, text, "text", "the data")
    id = column_name(frame, "id") if id is None else require_column(frame, id, "id", "the data")
    documents = as_documents(frame[text].tolist(), f"Column {text!r}")
    metadata = frame if id == text else frame.drop(columns=[text])
    table = Table(text, documents, metadata, unit=None, id_column=id)
    leave_out_strays(table, "the data")
    if table.account.left_out:  # The words in those rows had made text of their columns.
        give_types(table, ".", [survey(table)])
    return table
