"""A formula as a design of full rank: an intercept, and each category against its first level.

Every factor is centred before it enters a product. In `a * b`, the coefficient of `a` is then its
effect at the average of `b`, and not at some level of `b` that happens to sort first.
"""

from __future__ import annotations

import math
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd

from pyro_scholar.data.metadata.columns import find_column, has_column
from pyro_scholar.data.metadata.design import Design
from pyro_scholar.data.metadata.factors import Category, Cells, Number, Spline
from pyro_scholar.data.metadata.formula import Formula, parse
from pyro_scholar.errors import InputError, Message, Option, listing

MAX_COLUMNS = 500
MAX_CELLS = 2 * 10**8
DATE_STEPS = {"day": 1.0, "30 days": 30.0, "year": 365.25, "10 years": 3652.5}

Source = Category | Number


def check_terms(formula: Formula) -> None:
    """Refuse terms that do not suit a regression."""
    terms = parse(formula)
    if not terms:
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
    """

    def __init__(self, formula: Formula, frame: pd.DataFrame, weights: np.ndarray) -> None:
        design = Design.fit(formula, frame)
        self.weights = weights
        self.products: list[list[Any]] = [term.factors for term in design.terms]
        factors = [factor for factors in self.products for factor in factors]
        self.sources: dict[str, Source] = {factor.column: factor for factor in factors}
        if twice := {f.column for f in factors if f.key != self.sources[f.column].key}:
            raise InputError(f"The formula uses {listing(twice)} as both levels and numbers.")
        widths = [math.prod(map(_width, factors)) for factors in self.products]
        _check_size(len(frame), 1 + sum(widths))
        self.cells: Cells = {
            source.key: source.read(find_column(frame, name))
            for name, source in self.sources.items()
        }
        self.centres = {
            _identity(f): np.average(self._columns(f, self.cells), axis=0, weights=weights)
            for f in factors
        }
        self.matrix = self.encode(self.cells)
        pairs = zip(design.terms, widths, strict=True)
        self.terms: list[Any] = [term for term, width in pairs for _ in range(width)]
        self.labels = [
            " × ".join(parts) if all(parts) else None
            for factors in self.products
            for parts in product(*map(self._labels, factors))
        ]

    def source(self, column: str) -> Source:
        names = pd.DataFrame(columns=list(self.sources))
        if not isinstance(column, str) or not has_column(names, column):
            raise InputError(
                f"The column {column!r} is not in the formula, which has {listing(self.sources)}."
            )
        return self.sources[str(find_column(names, column).name)]

    def by_column(self) -> dict[str, np.ndarray]:
        """For each metadata column, the design of the terms that hold it alone."""
        owners = [[factor.column for factor in term.factors] for term in self.terms]
        return {
            column: self.matrix[:, 1:][:, [owner == [column] for owner in owners]]
            for column in self.sources
        }

    def encode(self, cells: Cells) -> np.ndarray:
        size = len(next(iter(cells.values())))
        blocks = [np.ones((size, 1))]
        for factors in self.products:
            block = blocks[0]
            for factor in factors:
                centred = self._columns(factor, cells) - self.centres[_identity(factor)]
                block = (block[:, :, None] * centred[:, None, :]).reshape(size, -1)
            blocks.append(block)
        return np.hstack(blocks)

    def others(self, *held: Source) -> tuple[Cells, np.ndarray]:
        """The distinct rows of the columns that are not held, and each one's share of weight."""
        keys = [key for key in self.cells if key not in {source.key for source in held}]
        table = np.column_stack([np.zeros(len(self.weights)), *(self.cells[k] for k in keys)])
        _, first, places = np.unique(table, axis=0, return_index=True, return_inverse=True)
        shares = np.bincount(places.ravel(), self.weights) / self.weights.sum()
        return {key: values[first] for key, values in self.cells.items()}, shares

    def at(self, others: Cells, settings: Cells) -> np.ndarray:
        """The design of those rows, with the held columns set to one cell each."""
        return self.encode(
            others | {key: np.full_like(others[key], value) for key, value in settings.items()}
        )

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

    def grid(self, source: Source, points: int) -> np.ndarray:
        """Every level, both values of a number that has two, or evenly spaced numbers."""
        values = np.unique(self.cells[source.key])
        if isinstance(source, Category) or len(values) == 2:
            return values
        return np.linspace(values[0], values[-1], points)

    def _columns(self, factor: Source, cells: Cells) -> np.ndarray:
        if not isinstance(factor, Category | Spline):
            return (cells[factor.key] - factor.mean)[:, None] / self._step(factor)[1]
        index, value = factor.encode(cells)
        dense = np.zeros((len(index), len(factor.names)))
        np.put_along_axis(dense, index, value, 1)
        return dense[:, 1:]

    def _step(self, number: Number) -> tuple[str, float]:
        """The change that a slope is given for: the largest round one within two deviations."""
        values = self.cells[number.key]
        low, high = values.min(), values.max()
        if ((values == low) | (values == high)).all():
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
        return [f"{factor.column}: {self._step(factor)[0]}"]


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
    return max(1, len(factor.names) - 1)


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
