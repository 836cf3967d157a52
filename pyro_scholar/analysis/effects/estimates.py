"""How topic shares differ with metadata: a table, contrasts, curves and joint tests."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from pyro_scholar.analysis.effects.comparison import Comparison
from pyro_scholar.analysis.effects.holding import Holding, quartiles
from pyro_scholar.analysis.effects.intervals import tabulate
from pyro_scholar.analysis.effects.regressors import Source, describe, in_units
from pyro_scholar.analysis.effects.study import Study, study
from pyro_scholar.analysis.fitted import Fitted, all_names, shown_topics, with_names
from pyro_scholar.analysis.topics.shares import choose_scale, scale_words
from pyro_scholar.core.arguments import check_level, check_whole
from pyro_scholar.data.metadata.factors import Category, Cells, Spline
from pyro_scholar.data.metadata.formula import Formula
from pyro_scholar.errors import InputError, Option, must_be

BELOW = 0.01  # a band that lies wholly this far below zero shows a formula that does not fit


def effects(
    fit: Fitted,
    formula: Formula,
    data: Any = None,
    cluster: str | None = None,
    weights: Any = None,
    level: float = 0.95,
    scale: str | None = None,
    coded: Any = None,
    probability: Any = None,
) -> Effects:
    """Regress each topic's share on metadata.

    Shares are read from the words alone, so a covariate of the model cannot put its own effect
    there. Their noise is part of the residuals, and so of the errors. For a column that changes
    wording in the model, errors also allow for wording that passes for a topic. Copies of a text
    count as one cluster. Intervals take the fitted topics as given.

    Documents that lack words or a value of the formula are left out with a warning. A label
    is refused on the documents that it supervised.

    Args:
        formula: Such as "party + s(year)" or "party * year". Its columns need not be the model's.
        data: The documents. None means the training corpus.
        cluster: A column of the units that were sampled or assigned, such as speakers.
        weights: Survey weights: a column's name, or one number for each document.
        level: The coverage of the intervals.
        scale: As in `shares`. The default is "tokens", or for a model that the first release
            saved, "theta".
        coded: A column that holds a category for a random sample, and is blank elsewhere, or
            the `coded` of `score_tasks`. The effects are then on those categories, and are
            unbiased however poor the topics are.
        probability: Each document's probability of being coded, as a column's name or numbers.
            The default is that all had the same.
    """
    level, scale = check_level(level), choose_scale(fit, scale)
    if coded is None and probability is not None:
        raise InputError(Option("probability"), " is that of being coded: give ", Option("coded"))
    comparison = Comparison.of(fit, data, cluster, weights, wordless=coded is not None)
    found = study(fit, formula, comparison, level, scale, coded, probability)
    return Effects(fit, found, formula, scale if coded is None else "coded")


class Effects:
    """What `Scholar.effects` found. Estimates are differences in expected share: 0.02 is 2 points.

    Attributes:
        table: `topic`, `term`, `estimate`, `std_error`, `lower`, `upper`, `p_value` and
            `p_adjusted`, which is Holm's across the topics of one term. `term` states the
            comparison, as in "party: Whig vs Democratic" or "year: per 10". Splines have no
            rows: read them with `curve`, `contrast` and `test`.
        formula, cluster, level: As given.
        scale: That of the shares. It is "coded" if `topic` holds coded categories.
        splines: The number of columns of each column's spline.
        n_documents, n_clusters: How many were used.
        notes: The warnings given so far, to print beside the results.
    """

    def __init__(self, fit: Fitted, found: Study, formula: Formula, scale: str) -> None:
        self._fit, self._study, self._members = fit, found, shown_topics(fit)
        self._comparison, self._regressors = comparison, regressors = (
            found.comparison,
            found.regressors,
        )
        self._holding = Holding(regressors, comparison)
        self.formula, self.scale, self.level = formula, scale, found.intervals.level
        self.cluster, self.notes = comparison.cluster, comparison.notes
        self.n_documents = len(comparison)
        self.n_clusters = int(found.intervals.regression.clusters.max()) + 1
        splines = (f for each in regressors.products for f in each if isinstance(f, Spline))
        self.splines = {spline.column: len(spline.names) for spline in splines}
        rows = [i for i, label in enumerate(regressors.labels) if label]
        contrasts = np.array([self._coefficient(i) for i in rows]).reshape(
            -1, len(regressors.terms) + 1
        )
        worded = [self._is_worded(*regressors.terms[i].factors) for i in rows]
        self.table = self._table(contrasts, [str(regressors.labels[i]) for i in rows], worded)

    @property
    def shares(self) -> pd.DataFrame:
        """The outcomes of the regression, by id: each document's shares from its words alone."""
        ids, columns = self._comparison.corpus.ids[self._comparison.rows], self._topics()
        columns = columns if self.scale == "coded" else [all_names(self._fit)[k] for k in columns]
        return pd.DataFrame(self._study.outcomes.copy(), ids.rename("id"), columns)

    def contrast(
        self,
        column: str,
        a: Any,
        b: Any,
        at: Mapping[str, Any] | None = None,
        along: str | None = None,
        points: int = 50,
    ) -> pd.DataFrame:
        """Each topic's share at `a` minus its share at `b`, with the columns of `table`.

        `a` and `b` are levels, numbers or dates. The difference is averaged over the documents'
        values of the formula's other columns.

        Args:
            at: {column: value}, for other columns that are to be held at one value.
            along: Another column. The table gains it, and has the difference at each of its
                levels, or at `points` values over the range that both `a` and `b` have.
        """
        if not isinstance(at := {} if at is None else at, Mapping):
            raise must_be("at", 'a dict such as {"year": 1950}', at)
        regressors = self._regressors
        source, *fixed = held = [regressors.source(name) for name in (column, *at)]
        moving = [] if along is None else [regressors.source(along)]
        if len({each.key for each in held + moving}) < len(held + moving):
            raise InputError("A column is named twice among the contrast's, at= and along=.")
        first, second = regressors.read(source, a), regressors.read(source, b)
        if first == second:
            raise InputError(f"A contrast needs two different values, not {a!r} and {b!r}.")
        setting = {s.key: regressors.read(s, v) for s, v in zip(fixed, at.values(), strict=True)}
        label = f"{source.column}: {describe(source, first)} vs {describe(source, second)}"
        label += "".join(f", at {s.column} = {describe(s, setting[s.key])}" for s in fixed)
        places = [setting]
        for each in moving:
            sides = [setting | {source.key: value} for value in (first, second)]
            places = [setting | {each.key: x} for x in self._holding.along(each, points, sides)]
        contrasts = self._differences(source, first, second, places)
        table = self._table(
            contrasts, [label] * len(places), [self._is_worded(source)] * len(places)
        )
        return self._with_columns(table, moving, places)

    def curve(self, column: str, by: str | None = None, points: int = 50) -> pd.DataFrame:
        """Expected shares along a column: `topic`, the column, `by`, `estimate`, `lower`, `upper`.

        A number or a date takes `points` values across its range, and a category each level.
        `by` gives a curve for each of its levels, over the range where that level has documents,
        or for a number at its quartiles. Shares are averaged over the formula's other columns,
        as in `contrast`. They sum to 1, and they and their pointwise bands are cut at 0 and 1.
        """
        sources = self._sources(column, by)
        settings = self._holding.of_curve(sources[0], sources[1] if by else None, points)
        terms, size = [f"the curve of {sources[0].column}"] * len(settings), len(settings)
        rows, worded = self._holding.rows(settings), [self._is_worded(*sources)] * size
        found = self._study.intervals.columns(rows, terms, worded)
        shares = found["estimate"].clip(0, None)
        shares /= shares.sum(axis=1, keepdims=True)
        if (found["upper"] < -BELOW).any():
            self._comparison.note(
                f"The regression falls below zero along {sources[0].column!r}. The curve is cut "
                "there, and so differs from the contrasts. A spline with more columns may fit."
            )
        lower = np.minimum(found["lower"].clip(0, 1), shares)
        upper = np.maximum(found["upper"].clip(0, 1), shares)
        return self._by_topic(sources, settings, estimate=shares, lower=lower, upper=upper)

    def observed(self, column: str, by: str | None = None, bins: int = 20) -> pd.DataFrame:
        """The documents' own mean shares, to set beside a `curve`: `mean` and `n_documents`.

        They are for each level, or for up to `bins` runs of about as many documents each, at the
        column's mean in that run. Nothing else is held fixed. A number that is `by` is taken to
        its nearest quartile.
        """
        check_whole("bins", bins, 1)
        regressors, sources = self._regressors, self._sources(column, by)
        x, *groups = (regressors.cells[source.key] for source in sources)
        if by and not regressors.has_levels(sources[1]):
            marks = quartiles(groups[0])
            groups = [marks[abs(groups[0][:, None] - marks).argmin(axis=1)]]
        runs, has_levels = x, regressors.has_levels(sources[0])
        if not has_levels and len(np.unique(x)) > bins:
            runs = np.quantile(x, np.arange(1, bins) / bins).searchsorted(x)
        parts = pd.Series(x).groupby([*groups, runs]).indices.values()
        weights, keys = regressors.weights, [source.key for source in sources]
        places = (x[r[0]] if has_levels else np.average(x[r], weights=weights[r]) for r in parts)
        settings = [
            dict(zip(keys, [place, *(each[rows[0]] for each in groups)], strict=True))
            for place, rows in zip(places, parts, strict=True)
        ]
        means = np.array([np.average(self._study.outcomes[r], 0, weights[r]) for r in parts])
        sizes = np.broadcast_to([[len(rows)] for rows in parts], means.shape)
        return self._by_topic(sources, settings, mean=means, n_documents=sizes)

    def test(self, term: str | None = None) -> pd.DataFrame:
        """Does a term matter at all? A joint F test of its coefficients, for each topic.

        The columns are `topic`, `term`, `statistic`, `df`, `df_error`, `p_value` and `p_adjusted`.
        `term` is one of the formula's, such as "s(year)" or "party:s(year)". None tests each.
        """
        terms, rows = self._regressors.terms, list[dict[str, np.ndarray]]()
        names = self._regressors.term_names(term)
        for name in names:
            own = [i for i, each in enumerate(terms) if each.name == name]
            contrasts = np.array([self._coefficient(i) for i in own])
            worded = self._is_worded(*terms[own[0]].factors)
            rows.append(self._study.intervals.joint(contrasts, name, worded))
        columns = {key: np.array([row[key] for row in rows]) for key in rows[0]}
        return self._finish(tabulate(self._topics(), names, columns))

    def __repr__(self) -> str:
        measure = (
            "coded categories" if self.scale == "coded" else f"topic shares (scale: {self.scale})"
        )
        lines = [f"Effects of {self.formula!r} on {measure}, in {self.n_documents:,} documents."]
        if self.cluster is not None:
            lines.append(f"Errors allow for {self.n_clusters:,} clusters of {self.cluster!r}.")
        if self.splines:
            sizes = ", ".join(f"s({column}, {df})" for column, df in self.splines.items())
            lines.append(f"Splines have no rows: read {sizes} with curve(), contrast() and test().")
        shown = [repr(self.table.round(4))] if len(self.table) else []
        return "\n".join([*lines, *self.notes, *shown])

    def _sources(self, column: str, by: str | None) -> list[Source]:
        return [
            self._regressors.source(name) for name in ([column] if by is None else [column, by])
        ]

    def _coefficient(self, place: int) -> np.ndarray:
        """A column's own contrast, unless its levels must be compared where they overlap."""
        terms, unit = (
            self._regressors.terms,
            np.eye(1, len(self._regressors.terms) + 1, place + 1)[0],
        )
        source, *rest = terms[place].factors
        if rest or not any(self._holding.overlap.limiting({source.key: np.zeros(())})):
            return unit
        levels = np.unique(self._regressors.cells[source.key])
        own = levels[1 + sum(term is terms[place] for term in terms[:place])]
        with suppress(InputError):
            return self._differences(source, own, levels[0], [{}])[0]
        self._comparison.note(
            f"Some levels of {source.column!r} do not overlap the first, so their rows in the "
            "table are extrapolations."
        )
        return unit

    def _differences(self, source: Source, a: Any, b: Any, places: list[Cells]) -> np.ndarray:
        holding, key = self._holding, source.key
        settings = holding.check([place | {key: value} for value in (a, b) for place in places])
        levels = np.unique(self._regressors.cells[key]) if isinstance(source, Category) else ()
        first, second = np.split(holding.rows(settings, [places[0] | {key: v} for v in levels]), 2)
        return first - second

    def _is_worded(self, *factors: Any) -> bool:
        return any(factor.column in self._study.worded for factor in factors)

    def _topics(self) -> list[Any]:
        if self.scale != "coded" and self._members != shown_topics(self._fit):
            raise InputError("Topics were merged after these effects were estimated. Do it again.")
        return self._study.topics

    def _table(self, contrasts: np.ndarray, terms: list[str], worded: list[bool]) -> pd.DataFrame:
        columns = self._study.intervals.columns(contrasts, terms, worded)
        return self._finish(tabulate(self._topics(), terms, columns))

    def _by_topic(
        self, sources: list[Source], settings: list[Cells], **columns: Any
    ) -> pd.DataFrame:
        numbers = {name: values.T.ravel() for name, values in columns.items()}
        table = pd.DataFrame({"topic": pd.Index(self._topics()).repeat(len(settings)), **numbers})
        return self._with_columns(self._finish(table), sources, settings)

    def _with_columns(
        self, table: pd.DataFrame, sources: list[Source], settings: Sequence[Cells]
    ) -> pd.DataFrame:
        start = sum(name in table for name in ("topic", "name", "term"))
        for place, source in enumerate(sources, start):
            values = in_units(source, np.array([setting[source.key] for setting in settings]))
            # A metadata column may itself be called "topic" or "name".
            name = source.column + "_" * (source.column in table)
            table.insert(place, name, np.tile(values, len(self._topics())))
        return table

    def _finish(self, table: pd.DataFrame) -> pd.DataFrame:
        """`attrs` tells a figure what the numbers are."""
        if self.scale == "coded":
            table.attrs |= {"scale": "share of documents", "coded": True}
            return table
        table.attrs["scale"] = scale_words(self._fit, self.scale)[0]
        return with_names(self._fit, table)
