"""The factors that terms are products of. Each fixes its coding at fit and holds only JSON values.

A factor encodes N rows as `(index, value)`, both [N, m]: row i has value[i, j] in column
index[i, j].
"""

from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.interpolate import BSpline

from pyro_scholar.data.metadata import arithmetic
from pyro_scholar.data.metadata.cells import Value
from pyro_scholar.data.metadata.columns import as_dates, as_numbers, day_comes_first, find_column
from pyro_scholar.data.metadata.levels import MISSING, UNSEEN, Levels
from pyro_scholar.data.metadata.missing_codes import refuse_codes, tails_of
from pyro_scholar.errors import InputError

DEFAULT_DF = 5
MAX_WALK_STEPS = 100

Floats = NDArray[np.float64]
Codes = NDArray[np.int64]
Sparse = tuple[Codes, Floats]
# What was read from a frame, by each factor's `key`: a column may be both a number and a category.
Cells = dict[tuple[str, str], NDArray[Any]]


def _one_hot(codes: Codes) -> Sparse:
    return np.maximum(codes, 0)[:, None], (codes >= 0)[:, None].astype(np.float64)


@dataclass
class Category:
    """One column for each level, and a last one for missing values if there were any at fit."""

    column: str
    values: list[Value]
    has_missing: bool
    merged: list[Value] = field(default_factory=list)  # other spellings of the levels, in training

    @property
    def key(self) -> tuple[str, str]:
        return self.column, "category"

    @property
    def names(self) -> list[str]:
        names = Levels(self.values).names
        return [*names, "(missing)"] if self.has_missing else list(names)

    def read(self, series: pd.Series) -> Codes:
        return Levels(self.values).codes(series)

    def grown(self, frame: pd.DataFrame) -> Self:
        """With the levels that only these rows have, after its own."""
        series = find_column(frame, self.column)
        unseen = series[self.read(series) == UNSEEN]
        return replace(self, values=[*self.values, *Levels.fit(unseen).values])

    def codes(self, cells: Cells) -> Codes:
        codes = cells[self.key]
        return np.where(codes == MISSING, len(self.values), codes) if self.has_missing else codes

    def encode(self, cells: Cells) -> Sparse:
        return _one_hot(self.codes(cells))


@dataclass
class Group:
    """One column for each combination of levels that was seen at fit."""

    parts: list[Category]
    combinations: list[list[int]]

    @classmethod
    def fit(cls, parts: list[Category], cells: Cells) -> Self:
        seen = pd.MultiIndex.from_arrays([part.codes(cells) for part in parts]).unique()
        return cls(
            parts, sorted([int(code) for code in codes] for codes in seen if min(codes) >= 0)
        )

    def grown(self, frame: pd.DataFrame) -> Self:
        """With the combinations that only these rows have, after its own."""
        parts = [part.grown(frame) for part in self.parts]
        cells = {part.key: part.read(find_column(frame, part.column)) for part in parts}
        # The code of "(missing)" follows the last level.
        moves = [{len(a.values): len(b.values)} for a, b in zip(self.parts, parts, strict=True)]
        combinations = [
            [move.get(code, code) for code, move in zip(codes, moves, strict=True)]
            for codes in self.combinations
        ]
        known = set(map(tuple, combinations))
        seen = self.fit(parts, cells).combinations
        return type(self)(parts, combinations + [each for each in seen if tuple(each) not in known])

    @property
    def names(self) -> list[str]:
        levels = [part.names for part in self.parts]
        return [
            ":".join(names[code] for names, code in zip(levels, codes, strict=True))
            for codes in self.combinations
        ]

    def codes(self, cells: Cells) -> Codes:
        rows = pd.MultiIndex.from_arrays([part.codes(cells) for part in self.parts])
        known = pd.MultiIndex.from_arrays(np.array(self.combinations).T)
        return known.get_indexer(rows).astype(np.int64)

    def encode(self, cells: Cells) -> Sparse:
        return _one_hot(self.codes(cells))


@dataclass
class Number:
    """A number or a date in standard deviations from its mean. A missing value gets the mean.

    Cells hold the column's own numbers, so that every term of a column moves with it.

    Attributes:
        mean, sd: Of the result of `steps`.
        tails: The column's outermost values in training, as `tails_of` gives them.
        expression, steps: The arithmetic on the column, as in `Variable`.
    """

    column: str
    is_date: bool
    dayfirst: bool | None
    mean: float = 0.0
    sd: float = 1.0
    tails: list[list[float]] = field(default_factory=list)
    expression: str = "{}"
    steps: list[Any] = field(default_factory=list)

    @property
    def key(self) -> tuple[str, str]:
        return self.column, "number"

    @property
    def label(self) -> str:
        return self.expression.format(self.column)

    @property
    def names(self) -> list[str]:
        return [self.label]

    def read(self, series: pd.Series) -> Floats:
        if not self.is_date:
            return as_numbers(series)
        # A few new dates may not show their order or century, and then they follow training.
        shown = day_comes_first(series)
        middle = (self.tails[0][0] + self.tails[-1][0]) / 2 if self.tails else self.mean or None
        return as_dates(series, self.dayfirst if shown is None else shown, middle)

    def grown(self, frame: pd.DataFrame) -> Self:
        """With these rows in its range. It keeps its scale, and a spline its knots."""
        series = find_column(frame, self.column)
        numbers = self.read(series)
        refuse_codes(series, numbers, self.tails, is_date=self.is_date)
        values, times = np.reshape(self.tails, (-1, 2)).T
        return replace(self, tails=tails_of(np.append(values.repeat(times.astype(int)), numbers)))

    def plain(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(Number)}

    def filled(self, cells: Cells) -> Floats:
        """The result of `steps`, or its mean where the column is missing."""
        numbers = cells[self.key]
        return np.where(np.isnan(numbers), self.mean, arithmetic.apply(self.steps, numbers))

    def scaled(self, cells: Cells) -> Floats:
        return (self.filled(cells) - self.mean) / self.sd

    def encode(self, cells: Cells) -> Sparse:
        value = self.scaled(cells)[:, None]
        return np.zeros(value.shape, np.int64), value


@dataclass(kw_only=True)
class Polynomial(Number):
    """Polynomials of rising degree that have mean 0, variance 1 and no correlation in training."""

    coefficients: list[list[float]]  # powers from 0 of the scaled number x columns

    @classmethod
    def fit(cls, number: Number, observed: Floats, degree: int) -> Self:
        if (distinct := len(np.unique(observed))) <= degree:
            raise InputError(
                f"poly({number.label}, {degree}) needs more than {degree} different values, and "
                f"there are {distinct}. Lower the degree."
            )
        powers = np.vander((observed - number.mean) / number.sd, degree + 1, increasing=True)
        triangle = np.linalg.qr(powers, mode="r")
        coefficients = np.linalg.inv(triangle) * np.sign(np.diag(triangle)) * len(observed) ** 0.5
        return cls(**number.plain(), coefficients=coefficients[:, 1:].tolist())

    @property
    def names(self) -> list[str]:
        return [f"poly({self.label})[{degree}]" for degree in range(1, len(self.coefficients))]

    def encode(self, cells: Cells) -> Sparse:
        powers = np.vander(self.scaled(cells), len(self.coefficients), increasing=True)
        value = np.where(np.isnan(cells[self.key])[:, None], 0, powers @ self.coefficients)
        return np.indices(value.shape, np.int64)[1], value


@dataclass(kw_only=True)
class Spline(Number):
    """A B-spline basis, held constant outside the training range. Cubic from 3 degrees of freedom.

    Its columns sum to 1, so there is one more of them than it has degrees of freedom.
    """

    knots: list[float]
    degree: int

    @classmethod
    def fit(cls, number: Number, observed: Floats, df: int | None) -> Self:
        distinct = np.unique(observed)
        df = min(df or DEFAULT_DF, len(distinct) - 1)
        degree = min(3, df)
        shares = np.linspace(0, 1, df - degree + 2)
        knots = np.quantile(observed, shares)
        if (np.diff(knots) <= 0).any():
            # Ties would stack knots, which breaks the curve and leaves columns empty.
            knots = np.quantile(distinct, shares)
        return cls(**number.plain(), knots=knots.tolist(), degree=degree)

    @property
    def df(self) -> int:
        return len(self.knots) + self.degree - 2

    @property
    def names(self) -> list[str]:
        return [f"s({self.label})[{j}]" for j in range(self.df + 1)]

    def encode(self, cells: Cells) -> Sparse:
        x = self.filled(cells).clip(self.knots[0], self.knots[-1])
        shape = len(x), self.degree + 1
        if not len(x):
            return np.zeros(shape, np.int64), np.zeros(shape)
        basis = BSpline.design_matrix(x, np.pad(self.knots, self.degree, "edge"), self.degree)
        return basis.indices.reshape(shape).astype(np.int64), basis.data.reshape(shape)


@dataclass(kw_only=True)
class Walk(Number):
    """One column for each time, interpolated between times and held at the ends."""

    times: list[float]

    @classmethod
    def fit(cls, number: Number, observed: Floats) -> Self:
        times = np.unique(observed)
        if len(times) > MAX_WALK_STEPS:
            grid = np.linspace(times[0], times[-1], MAX_WALK_STEPS)
            times = np.unique(times[np.searchsorted(times, grid)])
        return cls(**number.plain(), times=times.tolist())

    def grown(self, frame: pd.DataFrame) -> Self:
        """With times for the rows that lie beyond its ends, about as far apart as its own."""
        numbers = self.read(find_column(frame, self.column))
        observed = np.unique(self.filled({self.key: numbers[~np.isnan(numbers)]}))
        step = np.median(np.diff(self.times))
        times = list(self.times)
        for time in observed.tolist():
            if time >= times[-1] + step or time == observed[-1] > times[-1]:
                times.append(time)
        for time in reversed(observed.tolist()):
            if time <= times[0] - step or time == observed[0] < times[0]:
                times.insert(0, time)
        return replace(super().grown(frame), times=times)

    @property
    def names(self) -> list[str]:
        """The times, written as briefly as tells them apart."""
        if self.is_date:
            moments = np.round(np.array(self.times) * 86_400e3).astype("datetime64[ms]")
            forms = [
                moments.astype(f"datetime64[{u}]").astype(str).tolist() for u in ("D", "s", "ms")
            ]
        else:
            forms = [[f"{time:.{digits}g}" for time in self.times] for digits in (13, 17)]
        return next((names for names in forms if len(set(names)) == len(names)), forms[-1])

    @property
    def gaps(self) -> Floats:
        return np.diff(self.times, prepend=self.times[0]) / (self.times[-1] - self.times[0])

    def encode(self, cells: Cells) -> Sparse:
        place = np.interp(self.filled(cells), self.times, np.arange(len(self.times)))
        before = np.minimum(place.astype(np.int64), len(self.times) - 2)
        share = place - before
        return np.stack([before, before + 1], 1), np.stack([1 - share, share], 1)


Factor = Category | Group | Number
_TYPES: dict[str, type[Factor]] = {
    t.__name__: t for t in (Category, Group, Number, Polynomial, Spline, Walk)
}


def factor_to_json(factor: Factor) -> dict[str, Any]:
    return {"type": type(factor).__name__, **asdict(factor)}


def factor_from_json(state: dict[str, Any]) -> Factor:
    values = dict(state)
    if (name := values.pop("type")) not in _TYPES:
        raise InputError(f"The saved design has a factor of the unknown type {name!r}.")
    if name == "Group":
        values["parts"] = [Category(**part) for part in values["parts"]]
    return _TYPES[name](**values)
