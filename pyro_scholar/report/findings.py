"""The estimates behind a report or a paper's tables: effects, trends, and contrasts of words."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from pyro_scholar.analysis import views
from pyro_scholar.analysis.effects.estimates import Effects, estimate
from pyro_scholar.analysis.effects.study import Study
from pyro_scholar.analysis.effects.wording import TwoLevels
from pyro_scholar.analysis.fitted import Fitted
from pyro_scholar.analysis.topics.words import top_indices
from pyro_scholar.data.metadata.columns import find_column
from pyro_scholar.data.metadata.factors import Category
from pyro_scholar.data.metadata.formula import parse
from pyro_scholar.data.metadata.levels import Levels
from pyro_scholar.errors import InputError, Option, listing, warn
from pyro_scholar.report.evidence import noting
from pyro_scholar.report.request import Request

MAX_COLUMNS = 3  # of trends, and of wording
MAX_CURVES = 6  # in one chart


@dataclass
class Trend:
    """The curves along a column, for each level of `by` if the formula has their product."""

    result: Effects
    column: str
    by: str | None
    curve: pd.DataFrame
    observed: pd.DataFrame
    notes: list[str]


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
    """`results` has the effects on topics, on coded categories, or both. Notes go by section."""

    request: Request
    results: list[Effects] = field(default_factory=list)
    trends: list[Trend] = field(default_factory=list)
    contrasts: list[Contrast] = field(default_factory=list)
    notes: dict[str, list[str]] = field(
        default_factory=lambda: {"effects": [], "trends": [], "wording": []}
    )


def find(fit: Fitted, request: Request, coded: Any, probability: Any) -> Findings:
    found, tested = Findings(request), list[str]()
    notes = found.notes["effects"]
    if request.effects is not None:
        _add_effects(found)
    if coded is not None or probability is not None:
        _add_coded(found, coded, probability)
    if request.skipped:
        notes.append(
            f"These terms of the prevalence are priors, and are not tested: "
            f"{listing(request.skipped)}."
        )
    for result in found.results:
        regressors = result._regressors
        numbers = [
            source.column
            for source in regressors.sources.values()
            if not isinstance(source, Category) and len(set(regressors.cells[source.key])) > 2
        ]
        tested += [s.column for s in regressors.sources.values() if s.column not in numbers]
        for column in _first(numbers, found.notes["trends"], "`effects --curve`"):
            _add_trend(found, result, column)
    if request.study is not None:
        for column in _first([*tested, *_worded(fit)], found.notes["wording"], "`wording`"):
            with noting(found.notes["wording"], f"wording contrast of {column!r}"):
                found.contrasts.append(_contrast(request.study, column))
    return found


def averaging(result: Effects) -> str:
    """What a reader must be told of a formula with a product, and nothing for any other."""
    if any(len(factors) > 1 for factors in result._regressors.products):
        return "The effect of a column that is in a product is averaged over the other columns."
    return ""


def _first(columns: list[str], notes: list[str], command: str) -> list[str]:
    columns = list(dict.fromkeys(columns))
    if rest := columns[MAX_COLUMNS:]:
        notes.append(f"There is no room for {listing(rest, 50)}. The command {command} gives them.")
    return columns[:MAX_COLUMNS]


def _add_effects(found: Findings) -> None:
    request, notes = found.request, found.notes["effects"]
    if isinstance(request.effects, Effects):
        found.results.append(request.effects)
        return
    if request.study is None:
        notes.append(
            "The report has no effects. A saved model holds no documents, so pass the data."
        )
        return
    for formula in filter(None, [request.effects, request.additive]):
        is_last = formula == (request.additive or request.effects)
        with noting(notes, "effects" if is_last else "interactions") as refusal:
            found.results.append(estimate(request.study, formula))
            return
        warn(*refusal)


def _add_coded(found: Findings, coded: Any, probability: Any) -> None:
    """From all of the documents, since a sample of them would lose most of the codes."""
    request = found.request
    if request.study is None or request.effects is None or isinstance(request.effects, Effects):
        raise InputError(Option("coded"), " needs documents, and a formula of effects.")
    formula = found.results[0].formula if found.results else request.effects
    with noting(found.notes["effects"], "effects on coded categories") as refusal:
        found.results.append(
            estimate(request.whole(), formula, coded=coded, probability=probability)
        )
    if refusal:
        warn(*refusal)


def _add_trend(found: Findings, result: Effects, column: str) -> None:
    """From the regression of the table, so that the two cannot disagree."""
    notes: list[str] = []
    with noting(notes, f"trends in {column!r}") as refusal:
        by = _partner(result, column)
        curve = result.curve(column, by, views.curve_points(result.splines))
        found.trends.append(Trend(result, column, by, curve, result.observed(column, by), notes))
    if refusal:
        found.notes["trends"] += notes


def _partner(result: Effects, column: str) -> str | None:
    """The first column that multiplies this one, and has few enough levels to be drawn."""
    regressors = result._regressors
    for factors in regressors.products:
        if column in [factor.column for factor in factors]:
            for other in (factor for factor in factors if factor.column != column):
                if not isinstance(other, Category) or len(other.names) <= MAX_CURVES:
                    return str(other.column)
    return None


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
