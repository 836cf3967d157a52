"""A Parquet file as a table, with each column in its stored type."""

from typing import Any

import pandas as pd
import pyarrow
from pyarrow import compute, parquet

from pyro_scholar.data import limits
from pyro_scholar.data.files.headers import refuse_repeats, require_column
from pyro_scholar.data.files.options import Options
from pyro_scholar.data.files.records import Table, store
from pyro_scholar.data.files.streams import Source
from pyro_scholar.errors import InputError

BATCH = 1024  # texts in memory at a time


def read(source: Source, options: Options) -> Table:
    where = source.where
    try:
        file = parquet.ParquetFile(source.file, buffer_size=2**20, pre_buffer=False)
        _check_size(file.metadata, source)
        names = file.schema_arrow.names
        refuse_repeats(map(str.strip, names), where)
        found = require_column(names, options.text, "text", where)
        others = [name for name in names if name != found]
        frame = file.read(others, use_pandas_metadata=True).to_pandas(integer_object_nulls=True)
        batches = file.iter_batches(BATCH, columns=[found], use_threads=False)
        texts = (value for batch in batches for value in batch.column(0).to_pylist())
        documents = store(texts, where)
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{where} is not a readable Parquet file: {error}") from None
    if named := [name for name in frame.index.names if name not in (None, found, *frame)]:
        frame = frame.reset_index(named)
    frame = frame.rename(columns=lambda name: str(name).strip())
    rows = pd.RangeIndex(1, file.metadata.num_rows + 1)
    frame = frame.set_axis(rows) if frame.shape[1] else pd.DataFrame(index=rows)
    return Table(found.strip(), documents, frame)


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
    options: Any = {"read_dictionary": strings, "buffer_size": 2**20, "pre_buffer": False}
    file, size = parquet.ParquetFile(source.file, **options), 0
    for group in range(len(groups)):
        for batch in file.iter_batches(8 * BATCH, [group], strings, use_threads=False):
            source.check_unpacked(size := size + sum(map(_expanded_size, batch.columns)))


def _expanded_size(array: Any) -> int:
    if isinstance(array, pyarrow.DictionaryArray):
        lengths = compute.binary_length(array.dictionary).take(array.indices)
        return compute.sum(lengths, min_count=0).as_py()
    if isinstance(array, pyarrow.StructArray):
        return sum(map(_expanded_size, array.flatten()))
    return _expanded_size(array.values) if hasattr(array, "values") else array.nbytes
