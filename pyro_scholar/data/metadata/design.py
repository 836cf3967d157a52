"""A formula fitted to training metadata: its terms, its checks and the encoding of any rows.

Every level has its own column. There is no reference level and no intercept, because priors
identify the weights.
"""

import math
import warnings
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyro_scholar.data.metadata import checks
from pyro_scholar.data.metadata.columns import (
    MISSING,
    UNSEEN,
    Levels,
    column_kind,
    day_comes_first,
    find_column,
    name_rows,
)
from pyro_scholar.data.metadata.factors import (
    Category,
    Cells,
    Factor,
    Floats,
    Group,
    Number,
    Spline,
    Walk,
    factor_from_json,
    factor_to_json,
)
from pyro_scholar.data.metadata.formula import Formula, ParsedTerm, TermKind, Variable, parse
from pyro_scholar.errors import (
    InputError,
    Option,
    ScholarWarning,
    UnseenLevelWarning,
    listing,
    warn,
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


@dataclass
class Design:
    """The terms of a formula, with levels, scales and knots fixed by the training rows."""

    terms: list[Term]
    missing: str = "error"
    unseen: str = "error"

    def __post_init__(self) -> None:
        if self.missing not in ("error", "drop", "fill"):
            raise InputError(
                f'missing_covariates must be "error", "drop" or "fill", not {self.missing!r}.'
            )
        if self.unseen not in ("error", "average"):
            raise InputError(f'unseen_levels must be "error" or "average", not {self.unseen!r}.')

    @classmethod
    def fit(
        cls, formula: Formula, frame: pd.DataFrame, *, missing: str = "error", unseen: str = "error"
    ) -> Self:
        """Check the training rows and fix the coding.

        Rows are never dropped here. With `missing="drop"`, leave out `missing_rows` first.
        """
        design = cls([], missing, unseen)
        parsed = parse(formula)
        training = _Training(parsed, frame)
        design._check_missing(frame, training.cells)
        training.check_and_scale()
        for term in map(training.term, parsed):
            # `a + C(a)` or `a + A` can name one term twice.
            if not any((t.factors, t.rank) == (term.factors, term.rank) for t in design.terms):
                design.terms.append(term)
        names = pd.Index([term.name for term in design.terms])
        if names.has_duplicates:
            repeated = listing(names[names.duplicated()])
            raise InputError(f"Two terms are both named {repeated}. Rename the column.")
        return design

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(source.column for source in self._sources()))

    @property
    def categories(self) -> dict[str, list[Any]]:
        return {s.column: s.values for s in self._sources() if isinstance(s, Category)}

    def _sources(self) -> list[Category | Number]:
        sources: list[Category | Number] = []
        for term in self.terms:
            for factor in term.factors:
                sources += factor.parts if isinstance(factor, Group) else [factor]
        return list({source.key: source for source in sources}.values())

    def _read(self, frame: pd.DataFrame) -> Cells:
        try:
            columns = {s.column: find_column(frame, s.column) for s in self._sources()}
        except InputError as error:
            advice = "If its values are not known, add it with blank cells and pass "
            fill = Option("missing_covariates", "fill", 'missing_covariates="fill"')
            problem = f"{error} The model was fitted with that column. "
            raise InputError(problem, advice, fill, ".") from None
        return {s.key: s.read(columns[s.column]) for s in self._sources()}

    def missing_rows(self, frame: pd.DataFrame) -> NDArray[np.bool_]:
        """Which rows lack a value that the design needs."""
        return _any_missing(self._read(frame), len(frame))

    def encode(self, frame: pd.DataFrame) -> list[Encoded]:
        """For each term, `(index, value)`: row i has value[i, j] in column index[i, j]."""
        cells = self._read(frame)
        self._check_missing(frame, cells)
        self._check_unseen(frame, cells)
        encoded = [term.encode(cells) for term in self.terms]
        for term, (_, value) in zip(self.terms, encoded, strict=True):
            if (rows := np.count_nonzero(~np.isfinite(value), axis=1) > 0).any():
                raise InputError(
                    f"The term {term.name!r} is too far outside its training range to compute, "
                    f"in {name_rows(frame.iloc[:, 0], rows)}."
                )
        return encoded

    def novelty(self, frame: pd.DataFrame) -> list[NDArray[np.float32]]:
        cells = self._read(frame)
        return [term.novelty(cells) for term in self.terms]

    def _check_missing(self, frame: pd.DataFrame, cells: Cells) -> None:
        for (column, _), cell in cells.items():
            if self.missing != "fill" and (rows := _is_missing(cell)).any():
                series = find_column(frame, column)
                raise InputError(
                    f"Column {column!r} is missing in {name_rows(series, rows)}. Pass ",
                    Option("missing_covariates", "drop", 'missing_covariates="drop"'),
                    ' to leave such rows out, or "fill" to give numbers their mean and categories '
                    "a level of their own.",
                )

    def _check_unseen(self, frame: pd.DataFrame, cells: Cells) -> None:
        categories = {f.key: f for t in self.terms for f in t.factors if isinstance(f, Category)}
        for key, category in categories.items():
            if not (rows := cells[key] == UNSEEN).any():
                continue
            series = find_column(frame, category.column)
            problem = (
                f"Column {category.column!r} has levels that were not seen in training: "
                f"{listing(series[rows].unique())} in {name_rows(series, rows)}."
            )
            if self.unseen == "error":
                known = f" The known levels are {listing(category.names)}. Pass "
                option = Option("unseen_levels", "average", 'unseen_levels="average"')
                purpose = " to score such rows with no effect of this column."
                raise InputError(problem, known, option, purpose)
            warn(f"{problem} These rows get no effect of this column.", kind=UnseenLevelWarning)

    def to_json(self) -> dict[str, Any]:
        terms = [
            {
                "name": term.name,
                "kind": term.kind,
                "rank": term.rank,
                "factors": [factor_to_json(factor) for factor in term.factors],
            }
            for term in self.terms
        ]
        return {"missing": self.missing, "unseen": self.unseen, "terms": terms}

    @classmethod
    def from_json(cls, state: dict[str, Any]) -> Self:
        terms = [
            Term(t["name"], t["kind"], [factor_from_json(f) for f in t["factors"]], t["rank"])
            for t in state["terms"]
        ]
        return cls(terms, state["missing"], state["unseen"])


def missing_rows(formula: Formula, frame: pd.DataFrame) -> NDArray[np.bool_]:
    """Which rows lack a value that the formula needs."""
    with warnings.catch_warnings():
        # The fit that follows gives the same warnings.
        warnings.simplefilter("ignore", ScholarWarning)
        return _any_missing(_Training(parse(formula), frame).cells, len(frame))


def _is_missing(cell: NDArray[Any]) -> NDArray[np.bool_]:
    return np.isnan(cell) if cell.dtype.kind == "f" else cell == MISSING


def _any_missing(cells: Cells, n_rows: int) -> NDArray[np.bool_]:
    rows = np.zeros(n_rows, bool)
    for cell in cells.values():
        rows |= _is_missing(cell)
    return rows


class _Training:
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
        kind = column_kind(series)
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
