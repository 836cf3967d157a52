"""A Stata or SPSS file as a table, with its value labels."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import pyreadstat

from pyro_scholar.data import limits
from pyro_scholar.data.files.headers import require_column
from pyro_scholar.data.files.records import Table, store
from pyro_scholar.data.files.streams import Source
from pyro_scholar.errors import InputError, Option, listing, warn


def read_statistical(source: Source, text: str, encoding: str | None) -> Table:
    read: Any = pyreadstat.read_dta if source.suffix == ".dta" else pyreadstat.read_sav
    try:
        frame, about = read(source.file, dates_as_pandas_datetime=True, encoding=encoding)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError) as error:
        raise InputError(f"{source.where} is not a readable Stata or SPSS file: {error}") from None
    limits.check_columns(frame.shape[1], source.where)
    text = require_column(frame.columns, text, "text", source.where)
    columns = {
        name: _column(column, about.variable_value_labels.get(name, {}), about.variable_measure)
        for name, column in frame.items()
    }
    documents = store(columns.pop(text), f"Column {text!r}")
    metadata = pd.DataFrame(columns, frame.index)
    return Table(text, documents, metadata.set_axis(range(1, len(frame) + 1)))


def _column(column: pd.Series, labels: Mapping[Any, str], measures: Mapping[Any, str]) -> pd.Series:
    """Levels in the order of their codes, if every value has a label."""
    present = column.dropna()
    if labels and len(present) and present.isin([*labels, ""]).all():
        levels = dict.fromkeys(labels[code] for code in sorted(labels, key=_numbers_first))
        kind = pd.CategoricalDtype(list(levels), measures.get(column.name) == "ordinal")
        return column.map(labels).astype(kind)
    if used := [code for code in labels if (present == code).any()]:
        meanings = listing(f"{str(code).removesuffix('.0')} = {labels[code]}" for code in used)
        problem = f"Only some values of column {column.name!r} have labels ({meanings}), so it"
        advice = " keeps its codes. List any that mean a missing value in "
        warn(problem, advice, Option("missing"), ".")
    # Both programs store whole numbers as floats, which would make the id 7 into 7.0.
    if column.dtype.kind == "f" and (present % 1 == 0).all() and (present.abs() < 2**53).all():
        return column.astype("Int64" if column.hasnans else "int64")
    return column


def _numbers_first(code: Any) -> tuple[bool, Any]:
    return isinstance(code, str), code
