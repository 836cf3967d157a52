"""Tables and arrays of other libraries, as pandas, NumPy and SciPy have them."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow
from scipy import sparse

from pyro_scholar.data.files.headers import refuse_repeats
from pyro_scholar.errors import InputError


def is_frame(data: object) -> bool:
    """Whether it is a table of pandas, polars, Arrow or Hugging Face, or stands for one."""
    marks = ("columns", "column_names", "collect")
    return any(hasattr(type(data), mark) for mark in marks)


def as_frame(data: Any) -> pd.DataFrame:
    """With one name for each column."""
    if isinstance(data, pd.DataFrame):
        frame = data
    elif is_frame(data) and hasattr(data, "__arrow_c_stream__") and hasattr(data, "__len__"):
        frame = _from_arrow(pyarrow.table(data))
    elif is_frame(data) and hasattr(data, "to_pandas") and hasattr(data, "__len__"):
        frame = data.to_pandas()
    else:
        raise InputError(f"Expected a DataFrame, not {type(data).__name__}.{_conversion(data)}")
    if isinstance(frame.columns, pd.MultiIndex):
        frame = frame.set_axis([" ".join(map(str, name)).strip() for name in frame], axis=1)
    refuse_repeats(frame.columns, "The data")
    return frame


def as_array(data: Any) -> Any:
    """A torch tensor, or an array that can only be converted, as an array. Else it is unchanged."""
    if hasattr(data, "detach"):
        tensor = data.detach().cpu()
        if "sparse" not in str(tensor.layout) or tensor.ndim != 2:
            return tensor.to_dense().double().numpy()
        cells = tensor.to_sparse_coo().coalesce()
        return sparse.coo_matrix(
            (cells.values().double().numpy(), cells.indices().numpy()), cells.shape
        )
    return (
        np.asarray(data) if hasattr(data, "__array__") and not hasattr(data, "__iter__") else data
    )


def _conversion(data: Any) -> str:
    if hasattr(type(data), "collect"):
        return " Call its collect() first."
    if isinstance(data, dict) and is_frame(data):
        return f" Choose one of its splits, as in data[{next(iter(data), 'train')!r}]."
    return " Convert it with pandas.DataFrame(data)."


def _from_arrow(table: pyarrow.Table) -> pd.DataFrame:
    for place, field in enumerate(table.schema):
        # pandas cannot take polars's strings inside a list.
        if pyarrow.types.is_nested(field.type) and "string_view" in str(field.type):
            table = table.set_column(place, field.name, pyarrow.array(table[place].to_pylist()))
    return table.to_pandas(integer_object_nulls=True)
