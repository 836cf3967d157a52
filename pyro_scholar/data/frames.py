"""Tables of other libraries, such as polars and Arrow, as pandas has them."""

from typing import Any

import pandas as pd
import pyarrow

from pyro_scholar.errors import InputError, listing


def is_frame(data: object) -> bool:
    return isinstance(data, pd.DataFrame) or (
        hasattr(data, "__arrow_c_stream__") and hasattr(data, "schema")
    )


def as_frame(data: Any) -> pd.DataFrame:
    """With one name for each column."""
    if not is_frame(data):
        kind = f"{type(data).__module__.partition('.')[0]}.{type(data).__name__}"
        advice = " Call its collect() first." * hasattr(type(data), "collect")
        raise InputError(
            f"Expected a DataFrame of pandas or polars, or an Arrow table, not "
            f"{kind.removeprefix('builtins.')}.{advice}"
        )
    frame = data if isinstance(data, pd.DataFrame) else _from_arrow(pyarrow.table(data))
    if isinstance(frame.columns, pd.MultiIndex):
        frame = frame.set_axis([" ".join(map(str, name)).strip() for name in frame], axis=1)
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()].unique()
        raise InputError(f"These column names are repeated: {listing(repeated)}.")
    return frame


def _from_arrow(table: pyarrow.Table) -> pd.DataFrame:
    for place, field in enumerate(table.schema):
        # pandas cannot take polars's strings inside a list.
        if pyarrow.types.is_nested(field.type) and "string_view" in str(field.type):
            table = table.set_column(place, field.name, pyarrow.array(table[place].to_pylist()))
    return table.to_pandas(integer_object_nulls=True)
