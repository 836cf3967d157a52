"""The estimates behind a report or a paper's tables: effects, trends, and contrasts of words."""

from __future__ import annotations

import re
import warnings
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from pyro_scholar.analysis import views
from pyro_scholar.analysis.effects.estimates import estimate
from pyro_scholar.analysis.effects.result import Effects
from pyro_scholar.analysis.effects.study import Caveat, Study
from pyro_scholar.analysis.effects.wording import TwoLevels
from pyro_scholar.analysis.fitted import Fitted
from pyro_scholar.analysis.topics.words import top_indices
from pyro_scholar.data.corpus import Corpus
from pyro_scholar.data.metadata.columns import column_kind, find_column
from pyro_scholar.data.metadata.formula import parse, quoted
from pyro_scholar.data.metadata.levels import Levels
from pyro_scholar.errors import InputError, Option, ScholarWarning, listing, warn
from pyro_scholar.report.evidence import noting
from pyro_scholar.report.request import Request

MAX_COLUMNS = 3  # of trends, and of wording
MAX_CURVES = 6  # in one chart
FEWEST_TIMES = 3  # different dates, for a trend that nobody asked for
_BIRTH = re.compile(r"birth|born|(?<![a-z])dob(?![a-z])")  # a person's date, not a document's


@dataclass
class Comparisons:
    """A result's table, with the contrast of a column's two largest levels where it lacks that.

    Attributes:
        leading: Those contrasts, for each column that has levels.
    """

    result: Effects
    table: pd.DataFrame
    leading: list[str]

    @property
    def terms(self) -> list[str]:
        return list(dict.fromkeys([*self.leading, *self.table["term"]]))


@dataclass
class Trend:
    """The curves along a column, for each level of `by` if the formula has their product."""

    result: Effects
    column: str
    by: str | None
    curve: pd.DataFrame
    observed: pd.DataFrame

    @property
    def caveats(self) -> list[Caveat]:
        return views.caveats(self.curve)


@dataclass
class Contrast:
    """The words of a column's two largest levels, of `n_levels`."""

    column: str
    n_levels: int
    documents: TwoLevels
    table: pd.DataFrame

    @property
    def names(self) -> list[str]:
        return [views.level_name(self.column, level) for level in self.documents.levels]


@dataclass
class Findings:
    """Notes go by section. Those that a result gives are in the result.

    Attributes:
        effects: Those on topics, on coded categories, or both.
        dated: The regression on the documents' date, if the formula has no trend in time.
    """

    request: Request
    effects: list[Comparisons] = field(default_factory=list)
    dated: Effects | None = None
    trends: list[Trend] = field(default_factory=list)
    contrasts: list[Contrast] = field(default_factory=list)
    notes: dict[str, list[str]] = field(
        default_factory=lambda: {"effects": [], "trends": [], "wording": []}
    )

    @property
    def results(self) -> list[Effects]:
        """Those of the formula."""
        return [each.result for each in self.effects]

    @property
    def regressions(self) -> list[Effects]:
        return self.results if self.dated is None else [*self.results, self.dated]


def find(fit: Fitted, request: Request, coded: Any, probability: Any) -> Findings:
    found = Findings(request)
    if request.effects is not None:
        _add_effects(found)
    if coded is not None or probability is not None:
        _add_coded(found, coded, probability)
    if request.skipped:
        found.notes["effects"].append(
            f"These terms of the prevalence are priors, and are not tested: "
            f"{listing(request.skipped)}."
        )

    tested = []
    for result in found.results:
        numbers = [column for column, sizes in result.columns.items() if sizes is None]
        tested += [column for column in result.columns if column not in numbers]
        for column in _first(numbers, found.notes["trends"], "`effects --curve`"):
            _add_trend(found, result, column)
    if request.study is not None:
        _add_dated(found, request.study)
        for column in _first([*tested, *_worded(fit)], found.notes["wording"], "`wording`"):
            with noting(found.notes["wording"], f"wording contrast of {column!r}"):
                found.contrasts.append(_contrast(request.study, column))

    own = {note for result in found.regressions for note in result.notes}
    for notes in found.notes.values():
        notes[:] = [note for note in notes if note not in own]
    return found


def _first(columns: list[str], notes: list[str], command: str) -> list[str]:
    columns = list(dict.fromkeys(columns))
    if rest := columns[MAX_COLUMNS:]:
        notes.append(f"There is no room for {listing(rest, 50)}. The command {command} gives them.")
    return columns[:MAX_COLUMNS]


def _add_effects(found: Findings) -> None:
    request, notes = found.request, found.notes["effects"]
    if isinstance(request.effects, Effects):
        found.effects.append(_comparisons(request.effects))
        return
    if request.study is None:
        notes.append(
            "The report has no effects. A saved model holds no documents, so pass the data."
        )
        return
    for formula in filter(None, [request.effects, request.additive]):
        is_last = formula == (request.additive or request.effects)
        with noting(notes, "effects" if is_last else "interactions") as refusal:
            found.effects.append(_comparisons(estimate(request.study, formula)))
            return
        warn(*refusal)


def _add_coded(found: Findings, coded: Any, probability: Any) -> None:
    """From all of the documents, since a sample of them would lose most of the codes."""
    request = found.request
    if request.study is None or request.effects is None or isinstance(request.effects, Effects):
        raise InputError(Option("coded"), " needs documents, and a formula of effects.")
    formula = found.results[0].formula if found.results else request.effects
    with noting(found.notes["effects"], "effects on coded categories") as refusal:
        result = estimate(request.whole(), formula, coded=coded, probability=probability)
        found.effects.append(_comparisons(result))
    if refusal:
        warn(*refusal)


def _comparisons(result: Effects) -> Comparisons:
    """The table compares each level with the first, which may be a small one."""
    known = set(result.table["term"])
    leading, extra = [], []
    for column, sizes in result.columns.items():
        if sizes is None:
            continue
        first, second = sorted(top_indices(sizes.to_numpy(), 2))
        with noting([], "contrast"):  # where it is refused, the table's own rows serve
            contrast = result.contrast(column, sizes.index[second], sizes.index[first])
            term = contrast["term"].iloc[0]
            if term in known or first > 0:
                leading.append(term)
            if term not in known and first > 0:
                extra.append(contrast)
    if not extra:
        return Comparisons(result, result.table, leading)
    table = pd.concat([*extra, result.table], ignore_index=True)
    table.attrs = deepcopy(result.table.attrs)
    for contrast in extra:
        table.attrs["caveats"] |= contrast.attrs["caveats"]
    return Comparisons(result, table, leading)


def _add_trend(found: Findings, result: Effects, column: str) -> None:
    """From the regression of the table, so that the two cannot disagree."""
    with noting(found.notes["trends"], f"trends in {column!r}"):
        by = _partner(result, column)
        curve = result.curve(column, by, views.curve_points(result.splines))
        found.trends.append(Trend(result, column, by, curve, result.observed(column, by)))


def _partner(result: Effects, column: str) -> str | None:
    """The first column that multiplies this one, and has few enough levels to be drawn."""
    for columns in (each for each in result.products if column in each):
        for other in columns:
            sizes = result.columns[other]
            if other != column and (sizes is None or len(sizes) <= MAX_CURVES):
                return other
    return None


def _add_dated(found: Findings, study: Study) -> None:
    times = _time_columns(study.corpus)
    if not times or any(trend.column in times for trend in found.trends):
        return
    with noting(found.notes["trends"], f"trends in {times[0]!r}"):
        found.dated = estimate(study, f"s({quoted(times[0])})")
        _add_trend(found, found.dated, times[0])


def _time_columns(corpus: Corpus) -> list[str]:
    """Those that may say when a document was written: dates first, and then years."""
    dates, years = [], []
    for name, series in corpus.metadata.items():
        lower = str(name).strip().casefold()
        if name == corpus.id_column or _BIRTH.search(lower):
            continue
        try:
            # The user did not ask for this column to be read.
            with warnings.catch_warnings(action="ignore", category=ScholarWarning):
                kind = column_kind(series)
            is_usable = series.nunique() >= FEWEST_TIMES and 2 * series.count() >= len(series)
        except (TypeError, InputError):  # cells that are lists, or dates in an unclear spelling
            continue
        if is_usable and kind == "date":
            dates.append(str(name))
        elif is_usable and kind == "number" and lower == "year":
            years.append(str(name))
    return sorted(dates, key=lambda name: name.casefold() != "date") + years


def _worded(fit: Fitted) -> list[str]:
    """The categories of the model's own wording, and its labels."""
    settings = fit.state_.origin.settings
    formulas = [settings[role] for role in ("interactions", "content") if settings[role]]
    terms = [term for formula in formulas for term in parse(formula) if term.kind == "fixed"]
    columns = [v.column for term in terms for v in term.variables]
    labels = [name for name, outcome in fit.schema_.outcomes.items() if outcome.kind == "level"]
    return [*(name for name in columns if name in fit.schema_.categories), *labels]


def _contrast(study: Study, column: str) -> Contrast:
    series = find_column(study.corpus.metadata, column)
    levels = Levels.fit(series)
    if len(levels.names) < 2:
        raise InputError("These documents do not have two levels of it.")
    codes = levels.codes(series)
    a, b = (levels.names[i] for i in top_indices(np.bincount(codes[codes >= 0]), 2))
    documents = TwoLevels(study, column, a, b)
    return Contrast(column, len(levels.names), documents, documents.compare(None, 12))
