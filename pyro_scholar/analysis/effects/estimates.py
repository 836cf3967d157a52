"""How topic shares differ with metadata: a table, contrasts and curves."""

from __future__ import annotations

from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit, logit

from pyro_scholar.analysis.effects.comparison import Comparison
from pyro_scholar.analysis.effects.regression import Regression, holm
from pyro_scholar.analysis.effects.regressors import (
    Regressors,
    Source,
    check_terms,
    describe,
    in_units,
)
from pyro_scholar.analysis.effects.supervision import guard_labels
from pyro_scholar.analysis.effects.wording_variance import WordingVariance, wording_columns
from pyro_scholar.analysis.fitted import Fitted, with_names
from pyro_scholar.analysis.topics.words import components
from pyro_scholar.core.arguments import check_level, check_whole
from pyro_scholar.data.metadata.design import missing_rows
from pyro_scholar.data.metadata.factors import Category
from pyro_scholar.data.metadata.formula import Formula
from pyro_scholar.errors import InputError, Option, listing

FEW_DEGREES = 4


def effects(
    fit: Fitted,
    formula: Formula,
    data: Any = None,
    cluster: str | None = None,
    weights: Any = None,
    level: float = 0.95,
) -> Effects:
    """Regress each topic's share on metadata.

    Shares are read from the words alone, so a covariate of the model cannot put its own effect
    there. Their noise is part of the residuals, and so of the errors. For a column of the model's
    `content` or `interactions`, errors also allow for wording that passes for a topic. Intervals
    take the fitted topics as given.

    Documents that lack words or a value of the formula are left out with a warning. A label
    is refused on the documents that it supervised.

    Args:
        formula: Such as "party + s(year)" or "party * year". Its columns need not be the model's.
        data: The documents. None means the training corpus.
        cluster: A column of the units that were sampled or assigned, such as speakers.
        weights: Survey weights: a column's name, or one number for each document.
        level: The coverage of the intervals.
    """
    level = check_level(level)
    check_terms(formula)
    comparison = Comparison.of(fit, data, cluster, weights)
    comparison = comparison.without(
        missing_rows(formula, comparison.frame), "lack a value of the formula"
    )
    regressors = Regressors(formula, comparison.frame, comparison.weights)
    if (seen := guard_labels(fit, comparison, regressors.by_column())).any():
        comparison = comparison.without(seen, "repeat documents that the label supervised")
        regressors = Regressors(formula, comparison.frame, comparison.weights)
    return Effects(fit, comparison, regressors, formula, level)


class Effects:
    """What `Scholar.effects` found. Estimates are differences in expected share: 0.02 is 2 points.

    Attributes:
        table: `topic`, `term`, `estimate`, `std_error`, `lower`, `upper`, `p_value` and
            `p_adjusted`, which is Holm's across the topics of one term. `term` states the
            comparison, as in "party: Whig vs Democratic" or "year: per 10". Splines have no
            rows: read them with `curve` and `contrast`.
        formula, cluster, level: As given.
        n_documents, n_clusters: How many were used. Without `cluster`, they are equal.
        notes: The warnings given so far, to print beside the results.
    """

    def __init__(
        self,
        fit: Fitted,
        comparison: Comparison,
        regressors: Regressors,
        formula: Formula,
        level: float,
    ) -> None:
        self._fit, self._comparison, self._regressors = fit, comparison, regressors
        self.formula, self.cluster, self.level = formula, comparison.cluster, level
        clusters = comparison.clusters()
        self.n_documents, self.n_clusters = len(comparison), int(clusters.max()) + 1
        self.notes = comparison.notes
        self._regression = Regression(regressors.matrix, comparison.weights, clusters)
        if len(redundant := self._regression.redundant()):
            raise InputError(
                f"The term {regressors.terms[redundant[0] - 1].name} is collinear with the terms "
                "before it: they determine it, or some of their levels never occur together. "
                "Drop a term or merge levels. A column of speakers or sources belongs in ",
                Option("cluster"),
                ".",
            )
        cells = {name: regressors.cells[s.key] for name, s in regressors.sources.items()}
        comparison.note_groupings(cells, clusters)
        self._shares = comparison.shares(fit)
        self._coefficients = self._regression.solve(self._shares)
        self._residuals = self._shares - regressors.matrix @ self._coefficients
        self._correlation = self._regression.correlation(self._residuals)
        self._worded, self._topics = wording_columns(fit, regressors.sources), components(fit)
        labels = {1 + i: label for i, label in enumerate(regressors.labels) if label}
        self.table = self._table(
            np.eye(regressors.matrix.shape[1])[list(labels)],
            list(labels.values()),
            [self._changes_wording(*regressors.terms[i - 1].factors) for i in labels],
        )

    @property
    def shares(self) -> pd.DataFrame:
        """The outcomes of the regression, by id: each document's shares from its words alone."""
        ids = self._comparison.corpus.ids[self._comparison.rows].rename("id")
        return pd.DataFrame(self._shares.copy(), ids, self._fit.topic_names_)

    def contrast(self, column: str, a: Any, b: Any) -> pd.DataFrame:
        """Each topic's share at `a` minus its share at `b`, with the columns of `table`.

        `a` and `b` are levels, numbers or dates. The difference is averaged over the documents'
        values of the formula's other columns.
        """
        regressors = self._regressors
        source = regressors.source(column)
        first, second = regressors.read(source, a), regressors.read(source, b)
        if first == second:
            raise InputError(f"A contrast needs two different values, not {a!r} and {b!r}.")
        others, shares = regressors.others(source)
        rows = [shares @ regressors.at(others, {source.key: value}) for value in (first, second)]
        label = f"{source.column}: {describe(source, first)} vs {describe(source, second)}"
        return self._table(np.array([rows[0] - rows[1]]), [label], [self._changes_wording(source)])

    def curve(self, column: str, by: str | None = None, points: int = 50) -> pd.DataFrame:
        """Expected shares along a column: `topic`, the column, `by`, `estimate`, `lower`, `upper`.

        A number or a date takes `points` values across its range, and a category each level.
        `by` gives a curve for each of its levels, over the range where that level has documents,
        or for a number at its quartiles. Shares come from a fractional logit, averaged over the
        formula's other columns, so they and their pointwise bands lie within 0 and 1.
        """
        sources = [
            self._regressors.source(name) for name in ([column] if by is None else [column, by])
        ]
        settings = self._settings(sources, points)
        others, shares = self._regressors.others(*sources)
        coefficients, covariances = self._logits
        means, variances, rows = [], [], []
        for setting in settings:
            held: Any = {source.key: value for source, value in zip(sources, setting, strict=True)}
            design = self._regressors.at(others, held)
            each = expit(design @ coefficients.T)
            gradients = (shares[:, None] * each * (1 - each)).T @ design
            variances.append(np.einsum("ki,kij,kj->k", gradients, covariances, gradients))
            means.append(shares @ each)
            rows.append(shares @ design)
        estimates, contrasts = np.clip(means, 1e-12, 1 - 1e-12), np.array(rows)
        errors, degrees = self._errors(
            contrasts, np.clip(variances, 0, None), [self._changes_wording(*sources)] * len(rows)
        )
        self._note_weak([f"the curve of {sources[0].column}"] * len(rows), errors, degrees)
        reach = self._critical(degrees) * errors / (estimates * (1 - estimates))
        n_topics = estimates.shape[1]
        table = pd.DataFrame(
            {
                "topic": np.repeat(np.arange(n_topics), len(rows)),
                "estimate": estimates.T.ravel(),
                "lower": expit(logit(estimates) - reach).T.ravel(),
                "upper": expit(logit(estimates) + reach).T.ravel(),
            }
        )
        table = with_names(self._fit, table)
        for source, values in zip(sources, zip(*settings, strict=True), strict=True):
            # A metadata column may itself be called "topic" or "name".
            name = source.column + "_" * (source.column in table)
            shown = np.tile(in_units(source, np.array(values)), n_topics)
            table.insert(len(table.columns) - 3, name, shown)
        return table

    def __repr__(self) -> str:
        lines = [f"Effects of {self.formula!r} on topic shares, in {self.n_documents:,} documents."]
        if self.cluster is not None:
            lines.append(f"Errors allow for {self.n_clusters:,} clusters of {self.cluster!r}.")
        if not all(self._regressors.labels):
            lines.append("Splines have no rows: read them with curve() and contrast().")
        shown = [repr(self.table.round(4))] if len(self.table) else []
        return "\n".join([*lines, *self.notes, *shown])

    def _settings(self, sources: list[Source], points: int) -> list[tuple[Any, ...]]:
        check_whole("points", points, 2)
        regressors, along, by = self._regressors, sources[0], sources[-1]
        grid = regressors.grid(along, points)
        if len(sources) == 1:
            return list(product(grid))
        if by is along:
            raise InputError(Option("by"), f" must be another column than {along.column!r}.")
        x, groups = regressors.cells[along.key], regressors.cells[by.key]
        if not isinstance(by, Category) and len(np.unique(groups)) > 2:
            quartiles = np.unique(np.quantile(groups, [0.25, 0.5, 0.75], method="nearest"))
            return [(value, group) for group in quartiles for value in grid]
        settings = []
        for group in np.unique(groups):
            own = x[groups == group]
            values = grid
            if not isinstance(along, Category) and len(np.unique(x)) > 2:
                # The ends are the level's own, so that its curve is never an extrapolation.
                values = np.unique(np.linspace(own.min(), own.max(), points))
            settings += [(value, group) for value in values]
        return settings

    def _table(self, contrasts: np.ndarray, terms: list[str], worded: list[bool]) -> pd.DataFrame:
        estimates = contrasts @ self._coefficients
        variances = self._regression.variance(contrasts, self._residuals)
        errors, degrees = self._errors(contrasts, variances, worded)
        self._note_weak(terms, errors, degrees)
        reach = self._critical(degrees) * errors
        # The floor is the rounding of a share, so that a constant one has no effect.
        p_values = 2 * stats.t.sf(np.abs(estimates) / errors.clip(min=1e-9), degrees)
        columns = {
            "estimate": estimates,
            "std_error": errors,
            "lower": estimates - reach,
            "upper": estimates + reach,
            "p_value": p_values,
            "p_adjusted": holm(p_values),
        }
        table = pd.DataFrame(product(range(estimates.shape[1]), terms), columns=["topic", "term"])
        table = table.astype({"topic": int, "term": str})
        return with_names(self._fit, table.assign(**{n: c.T.ravel() for n, c in columns.items()}))

    def _errors(
        self, contrasts: np.ndarray, variances: np.ndarray, worded: list[bool]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Standard errors and degrees of freedom, contrasts x topics, with wording's variance."""
        variances = np.where(self._regression.unseen(contrasts)[:, None], np.nan, variances)
        each = self._regression.degrees_of_freedom(contrasts, self._correlation)
        degrees = each[:, None] * np.ones_like(variances)
        for row in np.flatnonzero(worded):
            # Factors are centred, so without the intercept a point of a curve is its difference
            # from the average document.
            contrast = np.append(0, contrasts[row, 1:])
            hidden = self._wording_variance.variance(contrast, contrast @ self._coefficients)
            share = hidden / (hidden + variances[row] + 1e-300)
            degrees[row] = 1 / (
                (1 - share) ** 2 / degrees[row]
                + share**2 / self._wording_variance.degrees_of_freedom
            )
            variances[row] += hidden
        return np.sqrt(variances), degrees

    def _note_weak(self, terms: list[str], errors: np.ndarray, degrees: np.ndarray) -> None:
        unit = "document" if self.cluster is None else f"cluster of {self.cluster!r}"
        names, unknown = np.array(terms, object), np.isnan(errors).any(axis=1)
        if unknown.any():
            self._comparison.note(
                f"There is no interval for {listing(pd.unique(names[unknown]), 4)} where a level "
                f"rests on a single {unit}. Merge that level or leave it out."
            )
        if (weak := ~unknown & (degrees.max(axis=1) < FEW_DEGREES)).any():
            self._comparison.note(
                f"The intervals of {listing(pd.unique(names[weak]), 4)} have as few as "
                f"{degrees[weak].min():.1f} degrees of freedom, so they are wide and rough."
            )

    def _critical(self, degrees: np.ndarray) -> np.ndarray:
        return stats.t.isf((1 - self.level) / 2, degrees)

    def _changes_wording(self, *factors: Any) -> bool:
        return any(factor.column in self._worded for factor in factors)

    @cached_property
    def _wording_variance(self) -> WordingVariance:
        return WordingVariance(
            self._regression, self._comparison.counts, self._residuals, self._topics
        )

    @cached_property
    def _logits(self) -> tuple[np.ndarray, np.ndarray]:
        fits = [self._regression.fractional_logit(shares) for shares in self._shares.T]
        return np.array([fit[0] for fit in fits]), np.array([fit[1] for fit in fits])
