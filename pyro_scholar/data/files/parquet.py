"""A Parquet file as a table, with each column in its stored type."""

from typing import Any

import pyarrow
from pyarrow import compute, parquet

from pyro_scholar.data import limits
from pyro_scholar.data.files.headers import require_column
from pyro_scholar.data.files.records import Table, store
from pyro_scholar.data.files.streams import Source
from pyro_scholar.errors import InputError, listing


def read_parquet(source: Source, text: str) -> Table:
    where = source.where
    try:
        file = parquet.ParquetFile(source.file)
        _check_size(file.metadata, source)
        frame = file.read().to_pandas(integer_object_nulls=True)
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{where} is not a readable Parquet file: {error}") from None
    named = [name for name in frame.index.names if name is not None and name not in frame]
    frame = (frame.reset_index(named) if named else frame).rename(columns=lambda c: str(c).strip())
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()]
        raise InputError(f"{where} repeats the column name {listing(repeated)}.")
    text = require_column(frame.columns, text, "text", where)
    documents = store(frame.pop(text), f"Column {text!r}")
    return Table(text, documents, frame.set_axis(range(1, len(frame) + 1)))


def _check_size(metadata: Any, source: Source) -> None:
    """The recorded sizes count a repeated value once, so the repeats are added up unexpanded."""
    limits.check_columns(metadata.num_columns, source.where)
    columns = [metadata.schema.column(i) for i in range(metadata.num_columns)]
    groups = [metadata.row_group(i) for i in range(metadata.num_row_groups)]
    size = sum(
        max(chunk.total_uncompressed_size, chunk.num_values * max(column.length, 8))
        for group in groups
        for position, column in enumerate(columns)
        for chunk in [group.column(position)]
    )
    source.check_unpacked(size)
    strings = [column.path for column in columns if column.physical_type == "BYTE_ARRAY"]
    file, size = parquet.ParquetFile(source.file, read_dictionary=strings), 0
    for group in range(len(groups)):
        for column in file.read_row_group(group, strings).columns:
            source.check_unpacked(size := size + sum(map(_expanded_size, column.chunks)))


def _expanded_size(array: Any) -> int:
    if isinstance(array, pyarrow.DictionaryArray):
        lengths = compute.binary_length(array.dictionary).take(array.indices)
        return compute.sum(lengths, min_count=0).as_py()
    if isinstance(array, pyarrow.StructArray):
        return sum(map(_expanded_size, array.flatten()))
    return _expanded_size(array.values) if hasattr(array, "values") else array.nbytes
