"""The terms of a formula, and how the training rows fix the coding of each."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyro_scholar.data.metadata import checks
from pyro_scholar.data.metadata.columns import day_comes_first, find_column
from pyro_scholar.data.metadata.disguises import kind_of
from pyro_scholar.data.metadata.factors import (
    Category,
    Cells,
    Factor,
    Floats,
    Group,
    Log,
    Number,
    Spline,
    Walk,
)
from pyro_scholar.data.metadata.formula import ParsedTerm, TermKind, Variable
from pyro_scholar.data.metadata.levels import MISSING, Levels
from pyro_scholar.errors import (
    InputError,
)

MAX_WIDTH = 200_000
MAX_SPLINES = 3

Encoded = tuple[NDArray[np.int64], NDArray[np.float32]]


@dataclass
class Term:
    """A block of columns of the design matrix: the product of its factors, the last fastest."""

    name: str
    kind: TermKind
    factors: list[Factor]
    rank: int | None = None

    @cached_property
    def names(self) -> list[str]:
        return [":".join(parts) for parts in product(*(f.names for f in self.factors))]

    @cached_property
    def _widths(self) -> list[int]:
        return [len(factor.names) for factor in self.factors]

    @property
    def width(self) -> int:
        return math.prod(self._widths)

    @property
    def gaps(self) -> Floats | None:
        """A walk's steps as shares of its whole span, starting with 0."""
        return self.factors[0].gaps if isinstance(self.factors[0], Walk) else None

    @property
    def levels(self) -> Levels | None:
        """The levels of a term that is one category. A "(missing)" column comes after them."""
        match self.factors:
            case [Category() as category] | [Group(parts=[category])]:
                return Levels(category.values)
        return None

    def encode(self, cells: Cells) -> Encoded:
        index, value = self.factors[0].encode(cells)
        with np.errstate(over="ignore", invalid="ignore"):
            for factor, width in zip(self.factors[1:], self._widths[1:], strict=True):
                inner, weight = factor.encode(cells)
                shape = len(index), index.shape[1] * inner.shape[1]
                index = (index[:, :, None] * width + inner[:, None, :]).reshape(shape)
                value = (value[:, :, None] * weight[:, None, :]).reshape(shape)
            return index, value.astype(np.float32)

    def novelty(self, cells: Cells) -> NDArray[np.float32]:
        """Each row's prior variance that no weight accounts for, in units of the term's own.

        That is the population's variance for an unseen group, and a walk's for the time since
        its last step or before its first.
        """
        first, *slopes = self.factors
        if isinstance(first, Walk):
            times, (start, *_, end) = first.filled(cells), first.times
            return (abs(times - times.clip(start, end)) / (end - start)).astype(np.float32)
        variance = (first.encode(cells)[1].sum(axis=1) == 0) * float(self.kind == "group")
        for slope in slopes:
            variance = variance * np.square(slope.encode(cells)[1]).sum(axis=1)
        return variance.astype(np.float32)


class Training:
    """The training columns that some terms name, each read once."""

    def __init__(self, terms: list[ParsedTerm], frame: pd.DataFrame) -> None:
        self.frame = frame
        self.cells: Cells = {}
        self.categories: dict[str, Category] = {}
        self.numbers: dict[str, Number] = {}
        variables = dict.fromkeys(v for term in terms for v in term.variables)
        self.sources = {variable: self.source(variable) for variable in variables}
        self.groups = {
            group: self.category(find_column(frame, group.column))
            for term in terms
            for group in term.groups
        }

    def source(self, variable: Variable) -> Category | Number:
        series = find_column(self.frame, variable.column)
        if variable.function in ("C", "embed"):
            return self.category(series)
        if variable.function and isinstance(series.dtype, pd.CategoricalDtype):
            series = series.astype(object)
        kind = kind_of(series)
        if kind == "category" and not variable.function:
            return self.category(series)
        if (name := str(series.name)) not in self.numbers:
            is_date = kind == "date"
            number = Number(name, is_date, day_comes_first(series) if is_date else None)
            self.numbers[name], self.cells[number.key] = number, number.read(series)
        return self.numbers[name]

    def category(self, series: pd.Series) -> Category:
        if (name := str(series.name)) not in self.categories:
            levels = Levels.fit(series)
            codes = levels.codes(series)
            category = Category(name, levels.values, bool((codes == MISSING).any()))
            self.categories[name], self.cells[category.key] = category, codes
        return self.categories[name]

    def observed(self, number: Number) -> Floats:
        numbers = self.cells[number.key]
        return numbers[~np.isnan(numbers)]

    def check_and_scale(self) -> None:
        for name, number in self.numbers.items():
            observed = self.observed(number)
            checks.check_number(find_column(self.frame, name), self.cells[number.key])
            number.mean, number.sd = float(observed.mean()), float(observed.std())
            number.ends = [float(observed.min()), float(observed.max())]
        for name, category in self.categories.items():
            checks.check_category(name, category.names, category.codes(self.cells))
        checks.check_duplicates(
            {name: number.scaled(self.cells) for name, number in self.numbers.items()},
            {name: category.codes(self.cells) for name, category in self.categories.items()},
        )

    def factor(self, variable: Variable) -> Factor:
        source = self.sources[variable]
        if isinstance(source, Category) or not variable.function:
            return source
        if variable.function == "log":
            return Log.fit(source, find_column(self.frame, source.column))
        if variable.function == "s":
            return Spline.fit(source, self.observed(source), variable.size)
        return Walk.fit(source, self.observed(source))

    def term(self, parsed: ParsedTerm) -> Term:
        factors = [self.factor(variable) for variable in parsed.variables]
        if parsed.groups:
            group = Group.fit([self.groups[g] for g in parsed.groups], self.cells)
            if len(group.parts) > 1:
                name = ":".join(part.column for part in group.parts)
                checks.check_category(name, group.names, group.codes(self.cells))
            factors.insert(0, group)
        rank = parsed.variables[0].size if parsed.kind == "embed" else None
        term = Term(parsed.name, parsed.kind, factors, rank)
        if term.width > MAX_WIDTH:
            raise InputError(
                f"The term {term.name!r} has {term.width:,} columns, and the limit is "
                f"{MAX_WIDTH:,}. Merge rare levels, or use (1|a:b), which has columns only for "
                "the combinations that occur."
            )
        if sum(isinstance(factor, Spline) for factor in factors) > MAX_SPLINES:
            raise InputError(f"The term {term.name!r} multiplies more than {MAX_SPLINES} splines.")
        return term
