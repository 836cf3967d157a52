"""Label columns: from the user's values to what a likelihood observes, and back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyro_scholar.data.metadata.cells import name_rows
from pyro_scholar.data.metadata.columns import (
    as_flags,
    as_numbers,
    column_kind,
    find_column,
    has_column,
)
from pyro_scholar.data.metadata.levels import MISSING, UNSEEN, Levels
from pyro_scholar.data.metadata.missing_codes import refuse_codes, tails_of
from pyro_scholar.errors import InputError, Option, listing

KINDS = ("level", "ordered", "set", "real", "positive", "count", "share")
SEPARATORS = ";|,"
EDGE = 1e-3  # how near to 0 or 1 a share may lie: a beta density is not finite at either
FAR_OUT = 20  # standard deviations of the middle nine tenths of the values
_LISTS = (list, tuple, set, frozenset, np.ndarray)


class Observed(NamedTuple):
    """A label's values, with a valid filler wherever `known` is false."""

    values: Any
    known: Any


class Key(NamedTuple):
    key: str


@dataclass
class Outcome:
    """The coding of one label column, fixed by the training rows.

    Levels become 0, 1, ...; sets become rows of 0 and 1; real numbers are standardised by
    `mean` and `sd`; positive numbers, counts and shares stay as they are.

    Attributes:
        mean, sd: For a positive label, `mean` is the geometric one.
        censored: The column that is true where a value is a lower bound. It is hidden with them.
        given: Columns of numbers that the likelihood reads, in scoring too, and their means.
        tails: For each column of numbers, its outermost values in training.
        temperature: Predicted log odds of levels are divided by it.
    """

    name: str
    kind: str
    levels: list[Any] = field(default_factory=list)
    separator: str | None = None
    mean: float = 0.0
    sd: float = 1.0
    known_share: float = 1.0
    censored: str | None = None
    given: dict[str, float] = field(default_factory=dict)
    tails: dict[str, list[list[float]]] = field(default_factory=dict)
    temperature: float = 1.0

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
        trim: bool = True,
    ) -> Outcome:
        """With `trim`, a few outliers have no say in `mean` and `sd`."""
        if kind not in KINDS:
            raise InputError(f"A label's kind is one of {listing(KINDS)}, not {kind!r}.")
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
        if not outcome.levels:
            outcome.tails[outcome.name] = tails_of(values[known])
            usual = values[known]
            if trim:
                usual = usual[~find_outliers(usual, kind)]
            mean = np.exp(np.log(usual).mean()) if kind == "positive" else usual.mean()
            outcome.mean, outcome.sd = float(mean), float(usual.std())
        outcome.known_share = float(known.mean())
        return outcome

    def with_columns(self, frame: pd.DataFrame, censored: Any, given: Sequence[str]) -> Outcome:
        """Check the training rows of the other columns that the likelihood reads."""
        known = self.read(find_column(frame, self.name)).known
        if censored is not None:
            if self.kind not in ("real", "positive") or not isinstance(censored, str):
                raise InputError("Only a real or positive label can be censored, by a column.")
            self.censored = str(find_column(frame, censored).name)
            if self.bounds(frame)[known].all():
                raise InputError(f"Every value of {self.name!r} is censored, so none sets a scale.")
        for name in given:
            numbers = as_numbers(series := find_column(frame, name))
            self._refuse_gaps(series, known & np.isnan(numbers))
            refuse_codes(series, numbers)
            self.tails[name] = tails_of(numbers)
            self.given[name] = float(numbers[known].mean())
        return self

    def column(self, name: str) -> Key:
        """For `batch[...]`: the column `censored` as booleans, or a given one as numbers."""
        return Key(f"{self.key} {'censored' if name not in self.given else name}")

    def bounds(self, frame: pd.DataFrame) -> np.ndarray:
        """Where the known values are only lower bounds."""
        if self.censored is None:
            return np.zeros(len(frame), bool)
        known = self.read(find_column(frame, self.name)).known
        flags = as_flags(series := find_column(frame, self.censored))
        self._refuse_gaps(series, known & np.isnan(flags))
        return known & (flags == 1)

    def arrays(self, frame: pd.DataFrame, observe: bool) -> dict[str, Any]:
        """All that it puts in a batch. A given number that is not known is NaN."""
        arrays: dict[str, Any] = {
            self.key: self.encode(frame) if observe else self.blank(len(frame))
        }
        if self.censored:
            bounds = self.bounds(frame) if observe else np.zeros(len(frame), bool)
            arrays[self.column(self.censored).key] = bounds
        for name in self.given:
            numbers = np.full(len(frame), np.nan)
            if observe or has_column(frame, name):
                numbers = as_numbers(series := find_column(frame, name))
                refuse_codes(series, numbers, self.tails.get(name, ()))
                self._refuse_gaps(series, arrays[self.key].known & np.isnan(numbers))
            arrays[self.column(name).key] = numbers
        return arrays

    def _refuse_gaps(self, series: pd.Series, rows: np.ndarray) -> None:
        if rows.any():
            raise InputError(
                f"Column {series.name!r} is missing in {name_rows(series, rows)}, where the label "
                f"{self.name!r} needs it. Fill it in, or leave the label blank there too."
            )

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
        refuse_codes(series, numbers, self.tails.get(self.name, ()))
        known = ~np.isnan(numbers)
        if self.kind == "count":
            wrong = known & ((numbers < 0) | (numbers != np.round(numbers)))
            self._refuse(series, wrong, "must hold whole numbers, 0 or more, but has")
        if self.kind == "positive":
            self._refuse(series, numbers <= 0, "must lie above 0, but has")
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
        return {"share": 0.5, "positive": self.mean or 1.0}.get(self.kind, 0.0)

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


def find_outliers(values: np.ndarray, kind: str) -> np.ndarray:
    """Which values lie so far out that they alone set a label's spread."""
    even = values if kind == "real" else np.log(values + (kind != "positive"))
    low, middle, high = np.quantile(even, [0.05, 0.5, 0.95])
    core = even[(low <= even) & (even <= high)].std() if len(even) > 20 else 0
    far = (abs(even - middle) > FAR_OUT * core) & (core > 0)
    return far & (2 * values[~far].std() <= values.std())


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
    values = column_kind(series.astype(object)) if kind == "ordered" and not declared else None
    if values == "number":
        refuse_codes(series, as_numbers(series), if_real="give the order of the levels")
    if values == "category":
        problem = f"The ordinal label {series.name!r} has words for levels ({listing(levels)}), so"
        flag = f"{series.name}:ordinal=low,mid,high"
        option = Option("labels", flag, "families.Ordinal(order=[...])")
        raise InputError(problem, " their order is unknown. Give it: ", option, ".")
    if len(levels) > max(20, 0.9 * series.notna().sum()):
        raise InputError(
            f"The label {series.name!r} has {len(levels):,} levels, nearly one for each document. "
            'If it is a quantity, give it a family such as "normal".'
        )
    return levels
