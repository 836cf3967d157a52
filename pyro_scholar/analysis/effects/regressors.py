"""A formula as a design of full rank: an intercept, and each category against its first level.

Every factor is centred before it enters a product. In `a * b`, the coefficient of `a` is then its
effect at the average of `b`, and not at some level of `b` that happens to sort first.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd

from pyro_scholar.data.metadata.columns import find_column, has_column
from pyro_scholar.data.metadata.design import Design
from pyro_scholar.data.metadata.factors import Category, Cells, Number, Polynomial, Spline
from pyro_scholar.data.metadata.formula import Formula, parse
from pyro_scholar.errors import InputError, Message, Option, listing

MAX_COLUMNS = 500
MAX_CELLS = 2 * 10**8
SMOOTH = 0.01  # of a variance, which a merely related column reaches at a correlation of 0.998
DATE_STEPS = {"day": 1.0, "30 days": 30.0, "year": 365.25, "10 years": 3652.5}

Source = Category | Number


def check_terms(formula: Formula) -> None:
    """Refuse terms that do not suit a regression."""
    terms = parse(formula)
    if not terms and not isinstance(formula, str):
        raise InputError("The formula is empty. Name a column.")
    present = {frozenset(v.column for v in term.variables) for term in terms}
    for term in terms:
        names = [variable.column for variable in term.variables or term.groups]
        if term.kind != "fixed":
            smooth = "s" if term.kind == "walk" else f"C({names[0]}) or s"
            remedy = Message(f"Write {smooth}({names[0]})")
            if term.kind == "group":
                remedy = Message("Pass ", Option("cluster", term.groups[0].column))
            problem = f"The term {term.name} is a prior for fitting a model, and has no meaning in"
            raise InputError(f"{problem} effects. ", remedy, " instead.")
        parts = map(frozenset, combinations(names, len(names) - 1))
        if any(part and part not in present for part in parts):
            whole = " * ".join(map(str, term.variables))
            raise InputError(f"The term {term.name} needs its parts beside it. Write {whole}.")


class Regressors:
    """The design of some rows, and of the same rows with columns set to other values.

    Attributes:
        matrix: Documents x columns, the intercept first.
        terms: For each later column, the term that it belongs to.
        labels: For each later column, what its coefficient compares. A spline's have None.
        sources: The factor that reads each metadata column.
        open_splines: Those that were given no size, and stand in no product.
    """

    def __init__(self, formula: Formula, frame: pd.DataFrame, weights: np.ndarray) -> None:
        design = Design.fit(formula, frame)
        factors: list[Any] = [factor for term in design.terms for factor in term.factors]
        self.weights, self._design = weights, list[Any](design.terms)
        self.sources: dict[str, Source] = {factor.column: factor for factor in factors}
        if twice := {f.column for f in factors if f.key != self.sources[f.column].key}:
            raise InputError(f"The formula uses {listing(twice)} as both levels and numbers.")
        self.cells: Cells = {
            source.key: source.read(find_column(frame, name))
            for name, source in self.sources.items()
        }
        unsized = {t.name for t in parse(formula) if [v.size for v in t.variables] == [None]}
        columns = [factor.column for factor in factors]
        self.open_splines: list[Any] = [
            spline
            for term in design.terms
            if term.name in unsized and isinstance(spline := term.factors[0], Spline)
            if columns.count(spline.column) == 1
        ]
        self._build()

    def _build(self) -> None:
        self.products: list[list[Any]] = [term.factors for term in self._design]
        widths = [math.prod(map(_width, factors)) for factors in self.products]
        _check_size(len(self.weights), 1 + sum(widths))
        self.centres = {
            _identity(f): np.average(self._columns(f, self.cells), axis=0, weights=self.weights)
            for factors in self.products
            for f in factors
        }
        blocks = [self._block(factors, self.cells) for factors in self.products]
        self.matrix = np.hstack([np.ones((len(self.weights), 1)), *blocks])
        pairs = zip(self._design, widths, strict=True)
        self.terms: list[Any] = [term for term, width in pairs for _ in range(width)]
        self.labels = [
            " × ".join(parts) if all(parts) else None
            for factors in self.products
            for parts in product(*map(self._labels, factors))
        ]

    def widened(self, spline: Spline, df: int) -> Regressors:
        """The same design, with this many degrees of freedom for one of `open_splines`."""
        wider, other = Spline.fit(spline, spline.filled(self.cells), df), copy(self)
        other._design = [
            replace(term, factors=[wider]) if term.factors == [spline] else term
            for term in self._design
        ]
        other._build()
        return other

    def has_levels(self, source: Source) -> bool:
        """A number with two values, such as a treatment, has nothing between them."""
        x = self.cells[source.key]
        return isinstance(source, Category) or bool(np.isin(x, [x.min(), x.max()]).all())

    def determines(self, source: Source, other: Source) -> bool:
        """Whether one number is a smooth function of another: in that order, it barely steps."""
        x, y = self.cells[source.key], self.cells[other.key]
        steps = np.diff(y[np.argsort(x, kind="stable")])
        return bool(np.square(steps).mean() < SMOOTH * y.var())

    def tests(self, wanted: str | None) -> list[list[str]]:
        """The names of the terms that are tested together: those that have the same columns.

        `wanted` chooses among them, or names one such as I(x^2), which is then tested alone.
        """
        together: dict[frozenset[str], list[str]] = {}
        for term in self._design:
            together.setdefault(frozenset(f.column for f in term.factors), []).append(term.name)
        names = [term.name for term in self._design]
        if not names:
            raise InputError("The formula has no term to test.")
        if wanted is None:
            return list(together.values())
        if [wanted] in together.values():
            return [[wanted]]
        found = []
        is_column = isinstance(wanted, str) and wanted in self.sources
        for term in parse([wanted] if is_column else wanted):
            columns = frozenset(self.source(variable.column).column for variable in term.variables)
            if term.name in names and any(variable.steps for variable in term.variables):
                found.append([term.name])
            elif columns in together:
                found.append(together[columns])
        if not found:
            raise InputError(f"The formula has no term {wanted!r}. It has {listing(names, 20)}.")
        return found

    def source(self, column: str) -> Source:
        names = pd.DataFrame(columns=list(self.sources))
        if not isinstance(column, str) or not has_column(names, column):
            raise InputError(
                f"The column {column!r} is not in the formula, which has {listing(self.sources)}."
            )
        return self.sources[str(find_column(names, column).name)]

    @property
    def tested(self) -> dict[str, np.ndarray]:
        """Each metadata column, as whole codes of its levels or as floats."""
        return {name: self.cells[source.key] for name, source in self.sources.items()}

    def by_column(self) -> dict[str, np.ndarray]:
        """For each metadata column, the design of the terms that hold it alone."""
        owners = [[factor.column for factor in term.factors] for term in self.terms]
        return {
            column: self.matrix[:, 1:][:, [owner == [column] for owner in owners]]
            for column in self.sources
        }

    def others(self, held: Cells) -> tuple[Cells, np.ndarray]:
        """The distinct rows of the columns that are not held, and each one's share of weight."""
        keys = [key for key in self.cells if key not in held]
        table = np.column_stack([np.zeros(len(self.weights)), *(self.cells[k] for k in keys)])
        _, first, places = np.unique(table, axis=0, return_index=True, return_inverse=True)
        shares = np.bincount(places.ravel(), self.weights) / self.weights.sum()
        return {key: values[first] for key, values in self.cells.items()}, shares

    def means(self, others: Cells, shares: np.ndarray, settings: Sequence[Cells]) -> np.ndarray:
        """The mean design of those rows, with the held columns at each setting in turn.

        A term's mean is the product of its held factors with the mean of the rest.
        """
        held = {key: np.array([setting[key] for setting in settings]) for key in settings[0]}
        blocks = [np.ones((len(settings), 1))]
        for factors in self.products:
            fixed, free = (
                [f for f in factors if (f.key in held) is side] for side in (True, False)
            )
            block = self._block(fixed, held)[:, :, None] * (shares @ self._block(free, others))
            order = [1 + [*fixed, *free].index(factor) for factor in factors]
            block = block.reshape(len(settings), *map(_width, fixed + free)).transpose(0, *order)
            blocks.append(block.reshape(len(settings), -1))
        return np.hstack(blocks)

    def _block(self, factors: list[Source], cells: Cells) -> np.ndarray:
        block = np.ones((len(next(iter(cells.values()))), 1))
        for factor in factors:
            centred = self._columns(factor, cells) - self.centres[_identity(factor)]
            block = (block[:, :, None] * centred[:, None, :]).reshape(len(block), -1)
        return block

    def read(self, source: Source, value: Any) -> Any:
        """A value that the user names, as a level's position or a number."""
        if not pd.api.types.is_scalar(value):
            raise InputError(f"Give one value of {source.column!r}, not {value!r:.60}.")
        cell = source.read(pd.Series([value], name=source.column))[0]
        if isinstance(source, Category):
            if cell < 0:
                raise InputError(
                    f"Column {source.column!r} has no level {value!r} in these documents. Its "
                    f"levels are {listing(source.names, 20)}."
                )
            return cell
        ends = self.cells[source.key].min(), self.cells[source.key].max()
        if not ends[0] <= cell <= ends[1]:
            low, high = (describe(source, end) for end in ends)
            raise InputError(
                f"Column {source.column!r} runs from {low} to {high} in these documents, which "
                f"say nothing of {value!r}."
            )
        return cell

    def _columns(self, factor: Source, cells: Cells) -> np.ndarray:
        if isinstance(factor, Polynomial):
            return factor.encode(cells)[1]
        if not isinstance(factor, Category | Spline):
            return (factor.filled(cells) - factor.mean)[:, None] / self._step(factor)[1]
        index, value = factor.encode(cells)
        dense = np.zeros((len(index), len(factor.names)))
        np.put_along_axis(dense, index, value, 1)
        return dense[:, 1:]

    def _step(self, number: Number) -> tuple[str, float]:
        """The change that a slope is given for: the largest round one within two deviations."""
        if number.expression == "log({})":
            return "per doubling", math.log(2)
        values = number.filled(self.cells)
        low, high = values.min(), values.max()
        if np.isin(values, [low, high]).all():
            return f"{describe(number, high)} vs {describe(number, low)}", high - low
        if number.is_date:
            fitting = [name for name, days in DATE_STEPS.items() if days <= 2 * number.sd] or [
                "day"
            ]
            return f"per {fitting[-1]}", DATE_STEPS[fitting[-1]]
        step = 10.0 ** math.floor(math.log10(number.sd * 2))
        return f"per {step:,.12g}", step

    def _labels(self, factor: Source) -> list[str]:
        if isinstance(factor, Category):
            first, *rest = factor.names
            return [f"{factor.column}: {name} vs {first}" for name in rest]
        if isinstance(factor, Spline):
            return [""] * _width(factor)
        if isinstance(factor, Polynomial):
            return [f"{name}: per standard deviation" for name in factor.names]
        name = factor.column if factor.expression == "log({})" else factor.label
        return [f"{name}: {self._step(factor)[0]}"]


def in_units(source: Source, cells: np.ndarray) -> Any:
    """Cells as the user knows them: levels' names, dates or numbers."""
    if isinstance(source, Category):
        return np.array(source.names, object)[cells]
    if source.is_date:
        return np.round(cells * 86_400).astype("datetime64[s]")
    return cells


def describe(source: Source, cell: Any) -> str:
    value = in_units(source, np.array([cell]))[0]
    if isinstance(value, np.datetime64):
        return str(value).removesuffix("T00:00:00")
    return value if isinstance(value, str) else f"{value:.12g}"


def _identity(factor: Source) -> tuple[str, ...]:
    return factor.column, *factor.names


def _width(factor: Source) -> int:
    has_reference = isinstance(factor, Category | Spline)
    return len(factor.names) - 1 if has_reference else len(factor.names)


def _check_size(n_rows: int, n_columns: int) -> None:
    if n_rows < n_columns + 2:
        raise InputError(
            f"The formula has {n_columns:,} coefficients, and {n_rows:,} documents are too few to "
            "estimate them with errors. Use fewer terms or levels."
        )
    if n_columns > MAX_COLUMNS or n_rows * n_columns > MAX_CELLS:
        problem = f"The formula has {n_columns:,} coefficients, which is too many for {n_rows:,}"
        advice = "Merge levels, or pass a column of speakers or sources as "
        raise InputError(f"{problem} documents. ", advice, Option("cluster"), ".")
