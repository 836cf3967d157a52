"""Cells that stand for a missing value."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

NOT_A_NUMBER = {"na", "n/a", "#n/a", "nan", "null", "none", "-", "."}
# Not three zeros, which may mark thousands.
_ZEROS = ("", *(mark + "0" * count for mark in ".," for count in (1, 2, 4, 5, 6)))


def spellings_of(missing: Sequence[str]) -> set[str]:
    """A blank, the user's own spellings, and a whole number's other ones, such as -99.0."""
    given = {each.strip() for each in missing}
    wholes = (re.fullmatch(r"(-?\d+)([.,]00?)?", each) for each in given)
    return {"", *given, *(whole[1] + zeros for whole in wholes if whole for zeros in _ZEROS)}


def is_blank(cell: object, blanks: set[str]) -> bool:
    return isinstance(cell, str | int | float | np.floating) and _spelled(cell) in blanks


def mask(column: pd.Series, blanks: set[str]) -> pd.Series:
    if isinstance(column.dtype, pd.CategoricalDtype):
        levels = column.cat.categories.tolist()
        return column.cat.remove_categories([each for each in levels if is_blank(each, blanks)])
    if isinstance(column.dtype, pd.StringDtype):
        absent = column.str.strip().isin(blanks).to_numpy(bool)
    else:  # As a Python float, a float32 -99.9 would have other digits.
        cells = column.to_numpy() if column.dtype == np.float32 else column.tolist()
        absent = np.array([is_blank(cell, blanks) for cell in cells], bool)
    if not absent.any():
        return column
    return (column.astype(object) if column.dtype.kind in "biu" else column).mask(absent)


def _spelled(cell: object) -> str:
    text = str(cell).strip()
    return text.removesuffix(".0") if isinstance(cell, float | np.floating) else text
