"""A Stata or SPSS file as a table, with its value labels."""

import re
from typing import Any

import numpy as np
import pandas as pd
import pyreadstat

from pyro_scholar.data import limits
from pyro_scholar.data.files.blanks import is_blank
from pyro_scholar.data.files.headers import require_column
from pyro_scholar.data.files.records import Table, store
from pyro_scholar.data.files.streams import Source
from pyro_scholar.errors import InputError, Option, listing, warn

# Formats whose values pyreadstat leaves as numbers: the day of zero, a unit, and how many make one.
_CLOCKS = {
    r"%-?t?d": ("1960-01-01", "D", 1),
    r"%-?t[cC]": ("1960-01-01", "ms", 1),
    r"%-?tm": ("1960-01", "M", 1),
    r"%-?tq": ("1960-01", "M", 3),
    r"%-?th": ("1960-01", "M", 6),
    r"%-?tw": ("1960", "Y", 1 / 52),
    r"(MO|Q|WK)YR": ("1582-10-14", "s", 1),
}


def read_statistical(source: Source, text: str, encoding: str | None, blanks: set[str]) -> Table:
    read: Any = pyreadstat.read_dta if source.suffix == ".dta" else pyreadstat.read_sav
    try:
        frame, about = read(source.file, dates_as_pandas_datetime=True, encoding=encoding)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError) as error:
        raise InputError(f"{source.where} is not a readable Stata or SPSS file: {error}") from None
    limits.check_columns(frame.shape[1], source.where)
    text = require_column(frame.columns, text, "text", source.where)
    columns = {
        name: c if name == text and c.dtype.kind == "O" else _column(c, about, blanks)
        for name, c in frame.items()
    }
    documents = store(columns.pop(text), f"Column {text!r}")
    metadata = pd.DataFrame(columns, frame.index)
    return Table(text, documents, metadata.set_axis(range(1, len(frame) + 1)))


def _column(column: pd.Series, about: Any, blanks: set[str]) -> pd.Series:
    """Levels in the order of their codes, if every value has a label."""
    form = about.original_variable_types.get(column.name) or ""
    if column.dtype.kind in "iuf":
        for pattern, clock in _CLOCKS.items():
            if re.match(pattern, form):
                return _as_dates(column, *clock)
    labels = dict(about.variable_value_labels.get(column.name, {}))
    for code, label in list(labels.items()):
        if is_blank(code, blanks) or (label and is_blank(label, blanks)):
            column = column.mask(column == code)
            del labels[code]
    present, measures = column.dropna(), about.variable_measure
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
    is_single = about.readstat_variable_types.get(column.name) == "float"
    return column.astype("float32") if is_single and column.dtype.kind == "f" else column


def _as_dates(column: pd.Series, zero: str, unit: str, size: float) -> pd.Series:
    counts = column.fillna(0).to_numpy(float)
    whole = np.floor(counts * size + 1e-9).astype("int64").astype(f"timedelta64[{unit}]")
    moments = (np.datetime64(zero) + whole).astype("datetime64[us]")
    if unit == "Y":  # Stata's weeks start again with each year
        moments += (counts % 52).astype("int64").astype("timedelta64[W]")
    return pd.Series(moments, column.index).mask(column.isna())


def _numbers_first(code: Any) -> tuple[bool, Any]:
    return isinstance(code, str), code
