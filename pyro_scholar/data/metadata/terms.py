"""The terms of a formula, and how the training rows fix the coding of each."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyro_scholar.data.metadata import checks
from pyro_scholar.data.metadata.arithmetic import Step
from pyro_scholar.data.metadata.columns import column_kind, day_comes_first, find_column
from pyro_scholar.data.metadata.factors import (
    Category,
    Cells,
    Factor,
    Floats,
    Group,
    Number,
    Polynomial,
    Spline,
    Walk,
)
from pyro_scholar.data.metadata.formula import MAX_DEGREE, ParsedTerm, TermKind, Variable, quoted
from pyro_scholar.data.metadata.levels import MISSING, Levels
from pyro_scholar.data.metadata.missing_codes import refuse_codes, tails_of
from pyro_scholar.errors import InputError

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
        self.terms, self.frame = terms, frame
        self.cells: Cells = {}
        self.categories: dict[str, Category] = {}
        self.numbers: dict[str, Number] = {}
        variables = dict.fromkeys(v for term in terms for v in term.variables)
        self.as_given = {find_column(frame, v.column).name for v in variables if v.is_as_given}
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
        if not variable.is_bare and isinstance(series.dtype, pd.CategoricalDtype):
            series = series.astype(object)
        kind = column_kind(series, as_given=series.name in self.as_given)
        if kind == "category" and variable.is_bare:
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
            category = Category(name, levels.values, bool((codes == MISSING).any()), levels.merged)
            self.categories[name], self.cells[category.key] = category, codes
        return self.categories[name]

    def observed(self, number: Number) -> Floats:
        return number.filled(self.cells)[~np.isnan(self.cells[number.key])]

    def scale(self, number: Number) -> None:
        observed = self.observed(number)
        series = find_column(self.frame, number.column)[~np.isnan(self.cells[number.key])]
        checks.check_number(series.rename(number.label), observed)
        number.mean, number.sd = float(observed.mean()), float(observed.std())

    def check_and_scale(self) -> None:
        for name, number in self.numbers.items():
            series, numbers = find_column(self.frame, name), self.cells[number.key]
            if series.name not in self.as_given:
                remedy = f"write I({quoted(name)}) in place of {name} in the formula"
                refuse_codes(series, numbers, is_date=number.is_date, if_real=remedy)
            number.tails = tails_of(numbers)
            self.scale(number)
        for name, category in self.categories.items():
            checks.check_category(name, category.names, category.codes(self.cells))
        checks.check_duplicates(
            {name: number.scaled(self.cells) for name, number in self.numbers.items()},
            {name: category.codes(self.cells) for name, category in self.categories.items()},
        )

    def factor(self, variable: Variable) -> Factor:
        source = self.sources[variable]
        if isinstance(source, Category):
            return source
        if variable.steps:
            if source.is_date:
                raise InputError(
                    f"Column {source.column!r} holds dates, so {variable} has no meaning. For a "
                    f"curve, write s({quoted(source.column)}) or poly({quoted(source.column)}, 2)."
                )
            steps = [list(step) for step in variable.steps]
            if self.has_lower_powers(variable):
                # The curves that can be fitted are the same, and year^2 is no longer all but year.
                steps.insert(0, ["subtract", source.mean])
            source = replace(source, expression=variable.expression, steps=steps)
            checks.check_defined(source, find_column(self.frame, source.column), self.cells)
            self.scale(source)
        match variable.function:
            case "s":
                return Spline.fit(source, self.observed(source), variable.size)
            case "poly":
                return Polynomial.fit(source, self.observed(source), variable.size or 1)
            case "rw":
                return Walk.fit(source, self.observed(source))
        return source

    def has_lower_powers(self, variable: Variable) -> bool:
        """Whether it is a power such as I(x^3), whose terms are all there with x^2 and x too."""
        (operation, power), *rest = variable.steps
        if variable.function or rest or operation != "power" or power not in range(2, MAX_DEGREE):
            return False

        def outline(term: ParsedTerm, steps: tuple[Step, ...] = variable.steps) -> object:
            parts = (
                (v.column, v.function, steps if v == variable else v.steps) for v in term.variables
            )
            return frozenset(parts), term.groups

        present = set(map(outline, self.terms))
        lower = [(), *((("power", float(each)),) for each in range(2, int(power)))]
        own = [term for term in self.terms if variable in term.variables]
        return all(outline(term, steps) in present for term in own for steps in lower)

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
