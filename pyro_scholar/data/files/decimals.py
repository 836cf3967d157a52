"""Numbers such as 1.234,5, which are decided on once for all the shards of a corpus."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

from pyro_scholar.core.team import Team
from pyro_scholar.data.files.blanks import NOT_A_NUMBER
from pyro_scholar.errors import Option, warn

_COMMA_NUMBER = re.compile(
    r"[-+−]?(?:\d*|[1-9]\d{0,2}(?:[. \xa0\u202f]\d{3})+)(?:,\d+)?(?:[eE][-+]?\d+)?"
)
_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2},\d{3}")
_POINTS = str.maketrans(",−", ".-", ". \xa0\u202f")

Signs = dict[str, str]  # a cell of each kind that a column has: other, decimal, comma or point


def with_decimal_points(
    frames: Sequence[pd.DataFrame],
    seps: Sequence[str | None],
    decimal: str | None,
    id: str | None,
    team: Team,
) -> list[pd.DataFrame]:
    """Rewrite the columns of numbers with decimal commas, in frames that have these separators.

    Unless `decimal` says so, some value must show that the commas do not mark thousands.
    """
    may = [decimal == "," or (decimal is None and sep in (";", "\t")) for sep in seps]
    own = [
        {name: _signs(column) for name, column in frame.items() if name != id} if is_open else {}
        for frame, is_open in zip(frames, may, strict=True)
    ]
    told = team.gather((own, decimal is None and ";" in seps))
    signs: dict[Any, Signs] = {}
    for shard in (shard for shards, _ in told for shard in shards):
        for name, found in shard.items():
            signs[name] = found | signs.get(name, {})
    signs = {name: found for name, found in signs.items() if "other" not in found}
    chosen = {name for name, found in signs.items() if decimal or "decimal" in found}
    is_european = bool(chosen) or any(has_semicolons for _, has_semicolons in told)
    doubtful = ("comma", "point") if is_european else ("comma",)
    for name, found in signs.items():
        for mark in doubtful:
            if name not in chosen and mark in found:
                warn(
                    f"In column {name!r}, the {mark} in {found[mark]!r} may mark decimals or "
                    "thousands, so the column is left as typed. If commas mark decimals and "
                    "points thousands, pass ",
                    *(Option("decimal", ","), "."),
                )
    return [
        _rewrite(frame, chosen) if is_open and chosen else frame
        for frame, is_open in zip(frames, may, strict=True)
    ]


def _cells(column: pd.Series) -> list[str]:
    if pd.api.types.infer_dtype(column, skipna=True) != "string":
        return []
    return [cell for cell in column.dropna().unique() if cell.strip().lower() not in NOT_A_NUMBER]


def _signs(column: pd.Series) -> Signs:
    signs: Signs = {}
    for cell in map(str.strip, _cells(column)):
        if not _COMMA_NUMBER.fullmatch(cell) or not cell[-1].isdigit():
            return {"other": cell}
        if "," in cell:
            signs.setdefault("comma" if _THOUSANDS.fullmatch(cell) else "decimal", cell)
        elif "." in cell:
            signs.setdefault("point", cell)
    return signs


def _rewrite(frame: pd.DataFrame, chosen: set[Any]) -> pd.DataFrame:
    columns = dict(frame.items())
    for name in chosen & columns.keys():
        if points := {cell: cell.strip().translate(_POINTS) for cell in _cells(columns[name])}:
            columns[name] = columns[name].map(points).fillna(columns[name])
    return pd.DataFrame(columns, frame.index, copy=False)
