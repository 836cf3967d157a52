"""What `effects` found: a table, contrasts, curves and joint tests."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd

from pyro_scholar.analysis.effects.estimation import Estimation
from pyro_scholar.analysis.effects.holding import Holding, quartiles
from pyro_scholar.analysis.effects.intervals import tabulate
from pyro_scholar.analysis.effects.regressors import Source, describe, in_units
from pyro_scholar.analysis.effects.study import Caveat
from pyro_scholar.analysis.fitted import all_names, shown_topics, with_names
from pyro_scholar.analysis.topics.shares import other_scale, scale_words
from pyro_scholar.core.arguments import check_whole
from pyro_scholar.data.metadata.factors import Category, Cells, Spline
from pyro_scholar.data.metadata.formula import Formula
from pyro_scholar.errors import InputError, listing, must_be

FARTHEST = 1.5  # a curve's rise. A line may pass 0 and 1 a little, but not by half their distance.
_IMPOSSIBLE = (
    "The formula would change a share by more than all of it. If another column follows this one "
    "closely, move both in one contrast. If a straight line does not fit, use s(column)."
)


class Effects:
    """What `Scholar.effects` found. Estimates are differences in expected share: 0.02 is 2 points.

    Attributes:
        table: `topic`, `term`, `estimate`, `std_error`, `lower`, `upper`, `p_value` and
            `p_adjusted`, which is Holm's across the topics of one term. `term` states the
            comparison, as in "party: Whig vs Democratic" or "year: per 10". Splines have no
            rows: read them with `curve`, `contrast` and `test`. Its `attrs["caveats"]`, like those
            of a contrast or a curve, has what the notes say of each term.
        shares: The shares that were regressed, by id.
        formula, level: As given.
        cluster: The column on which errors are clustered, or None.
        errors: A sentence on how they are clustered, and why.
        scale: That of the shares. It is "coded" if `topic` holds coded categories.
        splines: The degrees of freedom of each column's spline.
        n_documents, n_clusters: How many were used.
        n_coded: How many of the documents were coded, or None.
        notes: The warnings given so far, to print beside the results.
        study: The documents and their weights, with what was left out.
        columns: For each column of the formula, its documents by level, or None for a number.
        products: The columns of each term of the formula.
        origins: For each `term` of the table, the term of the formula that it comes from.
        worded: The columns whose errors allow for wording that passes for a topic.
    """

    def __init__(self, found: Estimation, formula: Formula) -> None:
        self._found = found
        self.study = found.study
        self._fit = found.study.fit
        self._members = shown_topics(self._fit)
        self._regressors = regressors = found.regressors
        self._holding = Holding(regressors, found.study)
        self.formula = formula
        self.scale = found.study.scale if found.n_coded is None else "coded"
        self.level = found.intervals.level
        self.cluster = found.intervals.clusters.column
        self.errors = str(found.intervals)
        self.notes = found.study.notes
        self.n_documents = len(found.study)
        self.n_clusters = found.intervals.clusters.size
        self.n_coded = found.n_coded
        self.columns = {name: self._sizes(source) for name, source in regressors.sources.items()}
        self.products = [[factor.column for factor in each] for each in regressors.products]
        self.worded = sorted(found.worded)
        splines = (f for each in regressors.products for f in each if isinstance(f, Spline))
        self.splines = {spline.column: spline.df for spline in splines}
        rows = [i for i, label in enumerate(regressors.labels) if label]
        contrasts = np.array([self._coefficient(i) for i in rows]).reshape(
            -1, len(regressors.terms) + 1
        )
        worded = [self._is_worded(*regressors.terms[i].factors) for i in rows]
        labels = [str(regressors.labels[i]) for i in rows]
        self.origins = {str(regressors.labels[i]): regressors.terms[i].name for i in rows}
        if not regressors.terms:  # the formula is ~ 1
            contrasts, labels, worded = np.ones((1, 1)), ["mean"], [False]
        self.table = self._table(contrasts, labels, worded)
        self._blank_impossible_rows()

    @property
    def shares(self) -> pd.DataFrame:
        """The outcomes of the regression, by id: each document's shares from its words alone."""
        ids, columns = self.study.corpus.ids[self.study.rows], self._topics()
        columns = columns if self.scale == "coded" else [all_names(self._fit)[k] for k in columns]
        table = pd.DataFrame(self._found.outcomes.copy(), ids.rename("id"), columns)
        return table.rename_axis(columns=other_scale(self._fit, self.scale))

    def contrast(
        self,
        column: str | Sequence[str],
        a: Any,
        b: Any,
        at: Mapping[str, Any] | None = None,
        along: str | None = None,
        points: int = 50,
    ) -> pd.DataFrame:
        """Each topic's share at `a` minus its share at `b`, with the columns of `table`.

        `a` and `b` are levels, numbers or dates. The difference is averaged over the documents'
        values of the formula's other columns. To move several columns at once, give a list of them
        and a list of values for each side: `contrast(["treated", "party"], [1, "R"], [0, "D"])`.

        Args:
            at: {column: value}, for other columns that are to be held at one value.
            along: Another column. The table gains it, and has the difference at each of its
                levels, or at `points` values over the range that both `a` and `b` have.
        """
        if not isinstance(at := {} if at is None else at, Mapping):
            raise must_be("at", 'a dict such as {"year": 1950}', at)
        regressors = self._regressors
        if isinstance(column, str):
            column, a, b = [column], [a], [b]
        if not all(map(pd.api.types.is_list_like, (column, a, b))) or not (
            len(column) == len(a) == len(b) > 0
        ):
            raise InputError("For a list of columns, give each side a list with a value for each.")
        moved = [regressors.source(name) for name in column]
        fixed = [regressors.source(name) for name in at]
        varied = [] if along is None else [regressors.source(along)]
        if len({each.key for each in moved + fixed + varied}) < len(moved + fixed + varied):
            raise InputError("A column is named twice among the contrast's, at= and along=.")
        self._refuse_tied(moved, fixed)
        first = self._setting(moved, a)
        second = self._setting(moved, b)
        held = self._setting(fixed, list(at.values()))
        if first == second:
            raise InputError(f"A contrast needs two different sides, and both are {listing(a)}.")

        label = f"{_names(moved)}: {_values(moved, first)} vs {_values(moved, second)}"
        label += "".join(f", at {each.column} = {_values([each], held)}" for each in fixed)
        places = [held]
        for each in varied:
            values = self._holding.along(each, points, [held | first, held | second])
            places = [held | {each.key: value} for value in values]
        contrasts = self._differences(label, moved, first, second, places)
        worded = [self._is_worded(*moved)] * len(places)
        table = self._table(contrasts, [label] * len(places), worded)
        self._refuse_impossible(table["estimate"].abs().max() > 1, moved)
        return self._with_columns(table, varied, places)

    def curve(self, column: str, by: str | None = None, points: int = 50) -> pd.DataFrame:
        """Expected shares along a column: `topic`, the column, `by`, `estimate`, `lower`, `upper`.

        A number or a date takes `points` values across its range, and a category each level.
        `by` gives a curve for each of its levels, over the range where that level has documents,
        or for a number at its quartiles. Shares are averaged over the formula's other columns,
        as in `contrast`, so two points differ by their contrast. The curve and its pointwise band
        are cut at 0 and 1.
        """
        sources = self._sources(column, by)
        self._refuse_tied(sources[:1], [])
        settings = self._holding.of_curve(sources[0], sources[1] if by else None, points)
        term, size = f"the curve of {sources[0].column}", len(settings)
        rows, worded = self._holding.rows(term, settings), [self._is_worded(*sources)] * size
        found = self._found.intervals.columns(rows, [term] * size, worded)
        self._refuse_impossible((np.ptp(found["estimate"], axis=0) > FARTHEST).any(), sources)
        cut = {name: found[name].clip(0, 1) for name in ("estimate", "lower", "upper")}
        table = self._by_topic(sources, settings, **cut)
        table.attrs["caveats"] = self.study.collect_caveats([term])
        return table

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
        means = np.array([np.average(self._found.outcomes[r], 0, weights[r]) for r in parts])
        sizes = np.broadcast_to([[len(rows)] for rows in parts], means.shape)
        return self._by_topic(sources, settings, mean=means, n_documents=sizes)

    def test(self, term: str | None = None) -> pd.DataFrame:
        """Does a term matter at all? A joint F test of its coefficients, for each topic.

        The columns are `topic`, `term`, `statistic`, `df`, `df_error`, `p_value` and `p_adjusted`.
        `term` is one of the formula's, such as "s(year)" or "party:s(year)". None tests each.
        Terms of the same columns, as in "age + I(age^2)", are tested together, by "age".
        """
        terms = self._regressors.terms
        rows = []
        tests = self._regressors.tests(term)
        names = [" + ".join(together) for together in tests]
        for name, together in zip(names, tests, strict=True):
            own = [i for i, each in enumerate(terms) if each.name in together]
            contrasts = np.array([self._coefficient(i) for i in own])
            worded = self._is_worded(*terms[own[0]].factors)
            rows.append(self._found.intervals.joint(contrasts, name, worded))
        columns = {key: np.array([row[key] for row in rows]) for key in rows[0]}
        return self._finish(tabulate(self._topics(), names, columns))

    def __repr__(self) -> str:
        measure = (
            "coded categories" if self.scale == "coded" else f"topic shares (scale: {self.scale})"
        )
        lines = [f"Effects of {self.formula!r} on {measure}, in {self.n_documents:,} documents."]
        lines.append(self.errors)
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
        terms = self._regressors.terms
        unit = np.eye(1, len(terms) + 1, place + 1)[0]
        source, *rest = terms[place].factors
        if rest or not any(self._holding.overlap.limiting({source.key: np.zeros(())})):
            return unit
        levels = np.unique(self._regressors.cells[source.key])
        own = levels[1 + sum(term is terms[place] for term in terms[:place])]
        label = str(self._regressors.labels[place])
        with suppress(InputError):
            sides = {source.key: own}, {source.key: levels[0]}
            return self._differences(label, [source], *sides, [{}])[0]
        caveat = Caveat("Extrapolated", "These levels do not overlap, so this is an extrapolation.")
        self.study.note_terms(
            f"Some levels of {source.column!r} do not overlap the first, so their rows in the "
            "table are extrapolations.",
            {label: caveat},
        )
        return unit

    def _setting(self, sources: list[Source], values: Sequence[Any]) -> Cells:
        pairs = zip(sources, values, strict=True)
        return {source.key: self._regressors.read(source, value) for source, value in pairs}

    def _differences(
        self, term: str, moved: list[Source], a: Cells, b: Cells, places: list[Cells]
    ) -> np.ndarray:
        settings = self._holding.check([place | side for side in (a, b) for place in places])
        beside = []
        if len(moved) == 1 and isinstance(moved[0], Category):
            levels = np.unique(self._regressors.cells[moved[0].key])
            beside = [places[0] | {moved[0].key: level} for level in levels]
        first, second = np.split(self._holding.rows(term, settings, beside), 2)
        return first - second

    def _refuse_tied(self, moved: list[Source], held: list[Source]) -> None:
        """Such as x and a column of its squares. No document has the one without the other."""
        regressors = self._regressors
        numbers = [each for each in regressors.sources.values() if not regressors.has_levels(each)]
        for source, other in permutations(numbers, 2):
            is_parted = (source in moved) != (other in moved)
            is_set = source in moved + held and other in moved + held
            if is_parted and not is_set and regressors.determines(source, other):
                raise InputError(
                    f"{other.column!r} is a function of {source.column!r}, so one cannot move "
                    f"while the other stays. Move both in one contrast, or write "
                    f"s({source.column}) or I({source.column}^2)."
                )

    def _refuse_impossible(self, is_impossible: bool, moved: list[Source]) -> None:
        if is_impossible:
            raise InputError(f"There is no estimate for {_names(moved)}. {_IMPOSSIBLE}")

    def _blank_impossible_rows(self) -> None:
        terms = self.table["term"]
        impossible = terms[(self.table["estimate"].abs() > 1) & ~terms.str.contains(" × ")].unique()
        if len(impossible):
            self.table.loc[terms.isin(impossible), "estimate":] = np.nan
            self.study.note_terms(
                f"There is no estimate for {listing(impossible, 4)}. {_IMPOSSIBLE}",
                dict.fromkeys(impossible, Caveat("No estimate", _IMPOSSIBLE)),
            )
            self.table.attrs["caveats"] |= self.study.collect_caveats(impossible)

    def _is_worded(self, *factors: Any) -> bool:
        return any(factor.column in self._found.worded for factor in factors)

    def _topics(self) -> list[Any]:
        if self.scale != "coded" and self._members != shown_topics(self._fit):
            raise InputError("Topics were merged after these effects were estimated. Do it again.")
        return self._found.topics

    def _table(self, contrasts: np.ndarray, terms: list[str], worded: list[bool]) -> pd.DataFrame:
        columns = self._found.intervals.columns(contrasts, terms, worded)
        table = self._finish(tabulate(self._topics(), terms, columns))
        table.attrs["caveats"] = self.study.collect_caveats(terms)
        return table

    def _sizes(self, source: Source) -> pd.Series | None:
        if not self._regressors.has_levels(source):
            return None
        levels, sizes = np.unique(self._regressors.cells[source.key], return_counts=True)
        return pd.Series(sizes, in_units(source, levels))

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
            name = f"{source.column}_" if source.column in table else source.column
            table.insert(place, name, np.tile(values, len(self._topics())))
        return table

    def _finish(self, table: pd.DataFrame) -> pd.DataFrame:
        """`attrs` tells a figure, or the terminal, what the numbers are."""
        table.attrs |= {"cluster": self.cluster, "errors": self.errors, "level": self.level}
        if self.scale == "coded":
            table.attrs |= {"scale": "share of documents", "coded": True}
            return table
        table.attrs["scale"] = scale_words(self._fit, self.scale)[0]
        return with_names(self._fit, table)


def _names(sources: list[Source]) -> str:
    return ", ".join(source.column for source in sources)


def _values(sources: list[Source], setting: Cells) -> str:
    return ", ".join(describe(source, setting[source.key]) for source in sources)
