"""From a regression's contrasts to estimates with intervals and tests."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from pyro_scholar.analysis.effects.clusters import Clusters, describe_errors
from pyro_scholar.analysis.effects.regression import Regression
from pyro_scholar.analysis.effects.study import Caveat, Study
from pyro_scholar.analysis.effects.wording_variance import WordingVariance
from pyro_scholar.errors import listing

FEW_DEGREES = 4
ENOUGH = 30  # degrees of freedom, after heavy tails, for a contrast's own variance to be trusted
ROUNDING = 1e-9  # of a share. As the least error, it gives a constant one no effect.


class Intervals:
    """Several outcomes, regressed on one design.

    Attributes:
        wording: The allowance for contrasts that are `worded`, if any is.
        sample: The regression whose degrees of freedom count, if the errors rest on fewer rows.
        allowance: For each outcome, a variance that every contrast has beside its own.
        heaviness: For each outcome, how heavy its tails are. At 1 they are not allowed for.
    """

    def __init__(
        self,
        regression: Regression,
        outcomes: np.ndarray,
        study: Study,
        clusters: Clusters,
        level: float,
    ) -> None:
        self.regression = regression
        self.study = study
        self.clusters = clusters
        self.level = level
        self.coefficients = regression.solve(outcomes)
        self.residuals = outcomes - regression.design @ self.coefficients
        self.correlation = regression.correlation(self.residuals)
        self.wording: WordingVariance | None = None
        self.allowance = np.zeros(outcomes.shape[1])
        self.sample, self.heaviness = regression, np.ones(outcomes.shape[1])

    def columns(
        self, contrasts: np.ndarray, terms: Sequence[str], worded: Sequence[bool]
    ) -> dict[str, np.ndarray]:
        """A table's numbers but for `p_adjusted`, each contrasts x outcomes."""
        estimates = contrasts @ self.coefficients
        errors, degrees = self._errors(contrasts, worded)
        self._note_weak(terms, errors, degrees)
        reach = stats.t.isf((1 - self.level) / 2, degrees) * errors
        return {
            "estimate": estimates,
            "std_error": errors,
            "lower": estimates - reach,
            "upper": estimates + reach,
            "p_value": 2 * stats.t.sf(np.abs(estimates) / errors.clip(min=ROUNDING), degrees),
        }

    def joint(self, contrasts: np.ndarray, term: str, worded: bool) -> dict[str, np.ndarray]:
        """Are all of these contrasts zero? Their sum of squares over its expectation, by Box's F.

        Wald's statistic inverts their covariance, and with many levels finds what is not there.
        """
        if self.regression.unseen(contrasts).any() or self.sample.unseen(contrasts).any():
            self.study.note(
                f"There is no joint test of {term!r}, since part of it rests on a single "
                f"{self._unit()}."
            )
            unknown = np.full(self.residuals.shape[1], np.nan)
            return dict.fromkeys(["statistic", "df", "df_error", "p_value"], unknown)
        contrasts = self.regression.standardise(contrasts, self.correlation)
        estimates = contrasts @ self.coefficients
        covariances = np.array([*self.regression.covariances(contrasts, self.residuals)])
        degrees = np.full(len(covariances), self.sample.joint_degrees(contrasts, self.correlation))
        lack = (self._floor(degrees) - covariances.trace(0, 1, 2) / len(contrasts)).clip(min=0)
        covariances += lack[:, None, None] * np.eye(len(contrasts))
        covariances += self._leak(contrasts).T[:, None] * np.eye(len(contrasts))
        if worded and self.wording:
            hidden = np.array([*map(self.wording.variance, contrasts, estimates)]).T
            covariances += hidden[:, None] * np.eye(len(contrasts))
            share = hidden.sum(axis=1) / (covariances.trace(0, 1, 2) + 1e-300)
            degrees = _blend(degrees, self.wording.degrees_of_freedom * len(contrasts), share)
        expected = covariances.trace(0, 1, 2) + ROUNDING**2
        statistic = np.square(estimates).sum(axis=0) / expected
        size = (expected**2 / (np.square(covariances).sum(axis=(1, 2)) + 1e-300)).clip(
            1, len(contrasts)
        )
        p_value = stats.f.sf(statistic, size, degrees)
        return {"statistic": statistic, "df": size, "df_error": degrees, "p_value": p_value}

    def _floor(self, degrees: np.ndarray) -> np.ndarray:
        """The variance of all residuals, where a contrast's own are too few to go by, or else 0.

        A small level may have met none of a rare topic's documents, and then seems very sure.
        """
        is_thin = (self.heaviness > 1) & (degrees < ENOUGH * self.heaviness)
        return is_thin * self.residuals.var(axis=0)

    def _leak(self, contrasts: np.ndarray) -> np.ndarray:
        """Contrasts x outcomes: the allowance for a label that has shaped the topics."""
        if not self.study.leak:
            return np.zeros((len(contrasts), self.residuals.shape[1]))
        independent = self.regression.working_variance(contrasts, correlation=0.0)
        return self.study.leak * np.outer(independent, self.residuals.var(axis=0))

    def _errors(self, contrasts: np.ndarray, worded: Sequence[bool]) -> tuple[np.ndarray, ...]:
        """Standard errors and degrees of freedom, with wording's variance."""
        variances = self.regression.variance(contrasts, self.residuals)
        variances[self.regression.unseen(contrasts) | self.sample.unseen(contrasts)] = np.nan
        each = self.sample.degrees_of_freedom(contrasts, self.correlation)
        degrees = each[:, None] * np.ones_like(variances)
        if (floor := self._floor(degrees)).any():
            pooled = self.regression.working_variance(contrasts, self.correlation)[:, None]
            variances = np.maximum(variances, floor * pooled)
        variances += self._leak(contrasts) + self.allowance
        for row in np.flatnonzero(worded):
            if self.wording:
                # Factors are centred, so without the intercept a point of a curve is its
                # difference from the average document.
                contrast = np.append(0, contrasts[row, 1:])
                hidden = self.wording.variance(contrast, contrast @ self.coefficients)
                share = hidden / (hidden + variances[row] + 1e-300)
                degrees[row] = _blend(degrees[row], self.wording.degrees_of_freedom, share)
                variances[row] += hidden
        return np.sqrt(variances), degrees

    def _unit(self) -> str:
        column = self.clusters.column
        unit = "document" if column is None else f"cluster of {column!r}"
        return unit if self.sample is self.regression else f"coded {unit}"

    def _note_weak(self, terms: Sequence[str], errors: np.ndarray, degrees: np.ndarray) -> None:
        names, unknown = np.array(terms, object), np.isnan(errors).any(axis=1)
        if unknown.any():
            cause = f"where a level rests on a single {self._unit()}"
            caveat = Caveat("No interval", f"There is no interval {cause}.")
            self.study.note_terms(
                f"There is no interval for {listing(pd.unique(names[unknown]), 4)} {cause}. "
                "Merge that level or leave it out.",
                dict.fromkeys(names[unknown], caveat),
            )
        weak = ~unknown & (degrees.max(axis=1) < FEW_DEGREES)
        if weak.any():
            fewest = pd.Series(degrees[weak].min(axis=1)).groupby(names[weak]).min()
            self.study.note_terms(
                f"The intervals of {listing(pd.unique(names[weak]), 4)} have as few as "
                f"{fewest.min():.1f} degrees of freedom, so they are wide and rough.",
                {str(term): _rough(number) for term, number in fewest.items()},
            )


def _rough(degrees: float) -> Caveat:
    few = f"{degrees:.1f} degrees of freedom"
    return Caveat(
        f"Rough: {few}", f"The intervals have as few as {few}, so they are wide and rough."
    )


class Widest:
    """The `Intervals` of each way to cluster the documents. A result takes the least sure.

    Where two groupings cross, such as speakers and days, the larger of the two errors guards
    against the dependence that matters more, and unlike a two-way variance it cannot be negative.
    """

    def __init__(self, each_way: list[Intervals]) -> None:
        self.each_way = each_way
        self.level = each_way[0].level
        self.clusters = each_way[0].clusters

    def __str__(self) -> str:
        sentence = describe_errors([each.clusters for each in self.each_way])
        if self.each_way[0].study.leak:
            return f"{sentence} They allow for a related label's having shaped the topics."
        return sentence

    def columns(
        self, contrasts: np.ndarray, terms: Sequence[str], worded: Sequence[bool]
    ) -> dict[str, np.ndarray]:
        return _least_sure(
            [way.columns(contrasts, terms, worded) for way in self.each_way], "upper"
        )

    def joint(self, contrasts: np.ndarray, term: str, worded: bool) -> dict[str, np.ndarray]:
        return _least_sure([way.joint(contrasts, term, worded) for way in self.each_way], "p_value")


def _least_sure(results: list[dict[str, np.ndarray]], by: str) -> dict[str, np.ndarray]:
    """Cell by cell, the result whose column `by` is largest. NaN counts as the largest of all."""
    chosen = np.argmax([each[by] for each in results], axis=0)
    return {name: np.choose(chosen, [each[name] for each in results]) for name in results[0]}


def tabulate(topics: Sequence[Any], terms: Sequence[str], columns: dict[str, Any]) -> pd.DataFrame:
    """Topic by topic, from columns that are each terms x topics."""
    table = pd.DataFrame(product(topics, terms), columns=["topic", "term"])
    table = table.astype({"topic": pd.Index(topics).dtype, "term": str})
    columns = columns | {"p_adjusted": holm(columns["p_value"])}
    return table.assign(**{name: values.T.ravel() for name, values in columns.items()})


def holm(p_values: np.ndarray) -> np.ndarray:
    """Adjust along the last axis. It holds under any dependence, as shares that sum to 1 need."""
    order = np.argsort(p_values, axis=-1)
    scaled = np.take_along_axis(p_values, order, -1) * np.arange(p_values.shape[-1], 0, -1)
    adjusted = np.maximum.accumulate(scaled, axis=-1).clip(max=1)
    return np.take_along_axis(adjusted, np.argsort(order, axis=-1), -1)


def _blend(first: Any, second: Any, share: Any) -> Any:
    """Satterthwaite's degrees of freedom of a sum of two variances. `share` is the second's."""
    return 1 / ((1 - share) ** 2 / first + share**2 / second)
