"""Label columns: from the user's values to what a likelihood observes, and back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyro_scholar.data.metadata.columns import (
    MISSING,
    UNSEEN,
    Levels,
    as_numbers,
    column_kind,
    find_column,
    name_rows,
)
from pyro_scholar.errors import InputError, Option, listing

KINDS = ("level", "ordered", "set", "real", "count", "share")
SEPARATORS = ";|,"
EDGE = 1e-3  # how near to 0 or 1 a share may lie: a beta density is not finite at either
_LISTS = (list, tuple, set, frozenset, np.ndarray)


class Observed(NamedTuple):
    """A label's values, with a valid filler wherever `known` is false."""

    values: Any
    known: Any


@dataclass
class Outcome:
    """The coding of one label column, fixed by the training rows.

    Levels become 0, 1, ...; sets become rows of 0 and 1; real numbers are standardised by
    `mean` and `sd`; counts and shares stay as they are.
    """

    name: str
    kind: str
    levels: list[Any] = field(default_factory=list)
    separator: str | None = None
    mean: float = 0.0
    sd: float = 1.0
    known_share: float = 1.0

    @property
    def key(self) -> str:
        """The name of the site that observes it."""
        return f"label.{self.name}"

    @classmethod
    def fit(
        cls,
        series: pd.Series,
        kind: str,
        order: Sequence[Any] | None = None,
        separator: str | None = None,
    ) -> Outcome:
        outcome = cls(str(series.name), kind)
        if kind == "set":
            outcome.separator = separator or _find_separator(series)
            outcome.levels = Levels.fit(outcome._members(series)[0]).values
        elif kind in ("level", "ordered"):
            outcome.levels = _levels(series, kind, order)
        values, known = outcome.read(series)
        if len(np.unique(values[known], axis=0)) < 2:
            raise InputError(
                f"The label {outcome.name!r} has {'one value' if known.any() else 'no values'} in "
                "the training documents, so there is nothing to learn."
            )
        if kind in ("real", "count", "share"):
            outcome.mean, outcome.sd = float(values[known].mean()), float(values[known].std())
        outcome.known_share = float(known.mean())
        return outcome

    def read(self, series: pd.Series) -> Observed:
        """Codes of levels, rows of 0 and 1, or numbers in the user's units."""
        if self.kind == "set":
            members, rows, known = self._members(series)
            codes = self._codes(members)
            values = np.zeros((len(series), len(self.levels)))
            values[rows[codes >= 0], codes[codes >= 0]] = 1
            return Observed(values, known)
        if self.levels:
            codes = self._codes(series)
            return Observed(codes.clip(min=0).astype(float), codes != MISSING)
        numbers = as_numbers(series)
        known = ~np.isnan(numbers)
        if self.kind == "count":
            wrong = known & ((numbers < 0) | (numbers != np.round(numbers)))
            self._refuse(series, wrong, "must hold whole numbers, 0 or more, but has")
        if self.kind == "share":
            self._refuse(series, (numbers < 0) | (numbers > 1), "must lie from 0 to 1, but has")
        return Observed(np.where(known, numbers, self._filler), known)

    def encode(self, frame: pd.DataFrame) -> Observed:
        values, known = self.read(find_column(frame, self.name))
        if self.kind == "real":
            values = (values - self.mean) / self.sd
        return Observed(values.clip(EDGE, 1 - EDGE) if self.kind == "share" else values, known)

    def blank(self, size: int) -> Observed:
        """What a model sees when it scores documents: no label at all."""
        shape = (size, len(self.levels)) if self.kind == "set" else (size,)
        return Observed(np.full(shape, self._filler), np.zeros(size, bool))

    def to_units(self, values: np.ndarray) -> np.ndarray:
        return values * self.sd + self.mean if self.kind == "real" else values

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def _filler(self) -> float:
        return 0.5 if self.kind == "share" else 0.0

    def _codes(self, series: pd.Series) -> np.ndarray:
        codes = Levels(self.levels).codes(series)
        problem = f"has the levels {listing(self.levels)} in the model, but here also has"
        self._refuse(series, codes == UNSEEN, problem)
        return codes

    def _refuse(self, series: pd.Series, rows: np.ndarray, problem: str) -> None:
        if rows.any():
            found = f"{listing(series[rows].unique())} in {name_rows(series, rows)}"
            raise InputError(f"The label {self.name!r} {problem} {found}.")

    def _members(self, series: pd.Series) -> tuple[pd.Series, np.ndarray, np.ndarray]:
        """Every member of every cell, the row of each, and which rows are not missing."""
        cells = [_split(cell, self.separator) for cell in series]
        rows = np.repeat(np.arange(len(cells)), [len(cell or ()) for cell in cells])
        members = [member for cell in cells for member in cell or ()]
        known = np.array([cell is not None for cell in cells], bool)
        return pd.Series(members, series.index[rows], object, self.name), rows, known


def holds_lists(series: pd.Series) -> bool:
    return any(isinstance(cell, _LISTS) for cell in series)


def _split(cell: Any, separator: str | None) -> list[Any] | None:
    if isinstance(cell, _LISTS):
        return list(cell)
    if not isinstance(cell, str):
        return None if pd.isna(cell) else [cell]
    text = cell.strip()
    bracketed = text[:1] + text[-1:] == "[]"  # how a list looks once it has been through a CSV
    parts = text[1:-1].split(separator or ",") if bracketed else None
    if parts is not None:
        return [member for part in parts if (member := part.strip().strip("'\""))]
    parts = text.split(separator) if separator else [text]
    return [part.strip() for part in parts if part.strip()] if text else None


def _find_separator(series: pd.Series) -> str | None:
    text = "".join({cell for cell in series if isinstance(cell, str)})
    found = [separator for separator in SEPARATORS if separator in text]
    if len(found) > 1:
        problem = f"The label {series.name!r} has several possible separators: {listing(found)}."
        python = f"families.Multilabel(separator={found[0]!r})"
        option = Option("labels", f"{series.name}:multilabel={found[0]}", python)
        raise InputError(problem, " Name one: ", option, ".")
    return found[0] if found else None


def _levels(series: pd.Series, kind: str, order: Sequence[Any] | None) -> list[Any]:
    if order is not None:
        return Levels.fit(pd.Series(pd.Categorical(order, order), name=series.name)).values
    levels = Levels.fit(series).values
    declared = isinstance(series.dtype, pd.CategoricalDtype) and series.cat.ordered
    if kind == "ordered" and not declared and column_kind(series.astype(object)) == "category":
        problem = f"The ordinal label {series.name!r} has words for levels ({listing(levels)}), so"
        flag = f"{series.name}:ordinal=low,mid,high"
        option = Option("labels", flag, f"families.Ordinal(order=[...]), or --label {flag}")
        raise InputError(problem, " their order is unknown. Give it: ", option, ".")
    if len(levels) > max(20, 0.9 * series.notna().sum()):
        raise InputError(
            f"The label {series.name!r} has {len(levels):,} levels, nearly one for each document. "
            'If it is a quantity, give it a family such as "normal".'
        )
    return levels
