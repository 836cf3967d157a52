"""A formula fitted to training metadata: its terms, its checks and the encoding of any rows.

Every level has its own column. There is no reference level and no intercept, because priors
identify the weights.
"""

import warnings
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyro_scholar.data.metadata.cells import name_rows
from pyro_scholar.data.metadata.checks import check_defined
from pyro_scholar.data.metadata.columns import find_column
from pyro_scholar.data.metadata.factors import (
    Category,
    Cells,
    Group,
    Number,
    factor_from_json,
    factor_to_json,
)
from pyro_scholar.data.metadata.formula import Formula, parse
from pyro_scholar.data.metadata.levels import MISSING, UNSEEN
from pyro_scholar.data.metadata.missing_codes import refuse_codes
from pyro_scholar.data.metadata.terms import Encoded, Term, Training
from pyro_scholar.errors import InputError, Option, ScholarWarning, listing, must_be


@dataclass
class Design:
    """The terms of a formula, with levels, scales and knots fixed by the training rows."""

    terms: list[Term]
    missing: str = "error"
    unseen: str = "error"

    def __post_init__(self) -> None:
        if self.missing not in ("error", "drop", "fill", "latent"):
            raise must_be("missing_covariates", '"error", "drop", "fill" or "latent"', self.missing)
        if self.unseen not in ("error", "average"):
            raise must_be("unseen_levels", '"error" or "average"', self.unseen)

    @classmethod
    def fit(
        cls, formula: Formula, frame: pd.DataFrame, *, missing: str = "error", unseen: str = "error"
    ) -> Self:
        """Check the training rows and fix the coding.

        Rows are never dropped here. With `missing="drop"`, leave out `missing_rows` first.
        """
        design = cls([], missing, unseen)
        parsed = parse(formula)
        training = Training(parsed, frame)
        design._check_missing(frame, training.cells)
        for category in training.categories.values():
            category.has_missing &= missing != "latent"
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

    def grown(self, frame: pd.DataFrame) -> Self:
        """With columns for the levels and times that only these rows have."""
        self.read(frame)  # refuses a frame that lacks a column
        terms = [replace(t, factors=[each.grown(frame) for each in t.factors]) for t in self.terms]
        return replace(self, terms=terms)

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(source.column for source in self.sources()))

    @property
    def categories(self) -> dict[str, list[Any]]:
        return {s.column: s.values for s in self.sources() if isinstance(s, Category)}

    def sources(self) -> list[Category | Number]:
        sources: list[Category | Number] = []
        for term in self.terms:
            for factor in term.factors:
                sources += factor.parts if isinstance(factor, Group) else [factor]
        return list({source.key: source for source in sources}.values())

    def read(self, frame: pd.DataFrame) -> Cells:
        try:
            columns = {s.column: find_column(frame, s.column) for s in self.sources()}
        except InputError as error:
            advice = "If its values are not known, add it with blank cells and pass "
            fill = Option("missing_covariates", "fill", 'missing_covariates="fill"')
            problem = f"{error} The model was fitted with that column. "
            raise InputError(problem, advice, fill, ".") from None
        return {s.key: s.read(columns[s.column]) for s in self.sources()}

    def missing_rows(self, frame: pd.DataFrame) -> NDArray[np.bool_]:
        """Which rows lack a value that the design needs."""
        return _any_missing(self.read(frame), len(frame))

    def encode(self, frame: pd.DataFrame) -> list[Encoded]:
        """For each term, `(index, value)`: row i has value[i, j] in column index[i, j]."""
        cells = self.read(frame)
        self._check_missing(frame, cells)
        self._check_unseen(frame, cells)
        self._check_numbers(frame, cells)
        encoded = [term.encode(cells) for term in self.terms]
        for term, (_, value) in zip(self.terms, encoded, strict=True):
            if (rows := np.count_nonzero(~np.isfinite(value), axis=1) > 0).any():
                raise InputError(
                    f"The term {term.name!r} is too far outside its training range to compute, "
                    f"in {name_rows(frame.iloc[:, 0], rows)}."
                )
        return encoded

    def novelty(self, frame: pd.DataFrame) -> list[NDArray[np.float32]]:
        cells = self.read(frame)
        return [term.novelty(cells) for term in self.terms]

    def _check_missing(self, frame: pd.DataFrame, cells: Cells) -> None:
        for (column, _), cell in cells.items():
            if self.missing not in ("fill", "latent") and (rows := is_missing(cell)).any():
                series = find_column(frame, column)
                raise InputError(
                    f"Column {column!r} is missing in {name_rows(series, rows)}. Pass ",
                    Option("missing_covariates", "drop", 'missing_covariates="drop"'),
                    ' to leave such rows out, "fill" to give numbers their mean and categories a '
                    'level of their own, or "latent" to fit a model that infers them.',
                )

    def _check_numbers(self, frame: pd.DataFrame, cells: Cells) -> None:
        for number in (f for term in self.terms for f in term.factors if isinstance(f, Number)):
            series = find_column(frame, number.column)
            refuse_codes(series, cells[number.key], number.tails, is_date=number.is_date)
            check_defined(number, series, cells)

    def _check_unseen(self, frame: pd.DataFrame, cells: Cells) -> None:
        categories = (f for term in self.terms for f in term.factors if isinstance(f, Category))
        for category in categories:
            if self.unseen == "error" and (rows := cells[category.key] == UNSEEN).any():
                series = find_column(frame, category.column)
                raise InputError(
                    f"Column {category.column!r} has levels that were not seen in training: "
                    f"{listing(series[rows].unique())} in {name_rows(series, rows)}. The known "
                    f"levels are {listing(category.names)}. Pass ",
                    Option("unseen_levels", "average", 'unseen_levels="average"'),
                    " to score such rows with no effect of this column.",
                )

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
        return _any_missing(Training(parse(formula), frame).cells, len(frame))


def is_missing(cell: NDArray[Any]) -> NDArray[np.bool_]:
    return np.isnan(cell) if cell.dtype.kind == "f" else cell == MISSING


def _any_missing(cells: Cells, n_rows: int) -> NDArray[np.bool_]:
    rows = np.zeros(n_rows, bool)
    for cell in cells.values():
        rows |= is_missing(cell)
    return rows
