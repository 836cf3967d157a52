"""The page's sections on metadata: effects, trends and wording."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from pyro_scholar.analysis import views
from pyro_scholar.analysis.effects.estimates import Effects, effects
from pyro_scholar.analysis.effects.wording import wording
from pyro_scholar.analysis.fitted import Fitted
from pyro_scholar.analysis.topics import words as topics
from pyro_scholar.analysis.topics.shares import choose_scale
from pyro_scholar.data.metadata.columns import Levels, find_column
from pyro_scholar.data.metadata.factors import Category
from pyro_scholar.data.metadata.formula import Variable, parse
from pyro_scholar.errors import InputError, Option, warn
from pyro_scholar.report import charts
from pyro_scholar.report.evidence import Evidence, noting

MAX_TERMS, MAX_COLUMNS, MAX_LEVELS = 8, 3, 12


@dataclass
class Request:
    """What to estimate. `plain` holds the formula's terms by column, if it is the default one."""

    effects: Any
    cluster: str | None
    weights: Any
    scale: str
    plain: dict[str, str] = field(default_factory=dict)
    suggested: bool = False

    @classmethod
    def of(
        cls, fit: Fitted, given: Any, cluster: str | None, weights: Any, scale: str | None
    ) -> Request:
        if isinstance(given, Effects):
            own = choose_scale(fit, scale if given.scale == "coded" else given.scale)
            if given._fit is not fit or cluster or weights is not None or scale not in (None, own):
                raise InputError(
                    "A result passed as effects= must come from this fit, and brings its own "
                    "cluster, weights and scale. To change them, pass a formula."
                )
            return cls(given, given.cluster, None, own)
        prevalence = fit.state_.origin.settings["prevalence"]
        terms = parse(prevalence) if prevalence else []
        request = cls(given, cluster, weights, choose_scale(fit, scale))
        if cluster is None and (groups := [term.groups[0] for term in terms if term.groups]):
            request.cluster, request.suggested = groups[0].column, True
        if given is None:
            for variable in (v for term in terms if term.kind != "embed" for v in term.variables):
                if variable.function or variable.column not in request.plain:
                    request.plain[variable.column] = _term(variable)
            request.effects = " + ".join(request.plain.values()) or None
        return request

    def estimate(self, fit: Fitted, evidence: Evidence | None, formula: Any) -> Effects:
        if evidence is None:
            raise InputError("A saved model holds no documents, so pass the data.")
        weights = self.weights
        if weights is not None and not isinstance(weights, str):
            if np.shape(weights) != (evidence.total,):
                expected = f"a column's name, or {evidence.total:,} numbers: one for each document"
                raise InputError(Option("weights"), f" must be {expected}.")
            weights = np.asarray(weights)[evidence.rows]
        return effects(fit, formula, evidence.counted, self.cluster, weights, scale=self.scale)


def effect_sections(fit: Fitted, evidence: Evidence | None, request: Request) -> dict[str, Any]:
    """The sections "effects" and "trends"."""
    section: dict[str, Any] = {"notes": [], "terms": [], "request": request}
    trends: dict[str, Any] = {"notes": [], "columns": []}
    result = request.effects if isinstance(request.effects, Effects) else None
    if result is None and request.effects is not None:
        with noting(section["notes"], "effects") as refusal:
            result = request.estimate(fit, evidence, request.effects)
        if refusal and evidence is not None:
            warn(*refusal)
    if result is None:
        return {"effects": section, "trends": trends}
    section |= {"result": result, "notes": list(dict.fromkeys(section["notes"] + result.notes))}
    section["is_weighted"] = np.ptp(result._comparison.weights) > 0
    # The best measured comparisons are kept, with no notice of what they found. Errors are in
    # each column's own units, so the formula's order comes before theirs.
    errors = result.table.groupby("term", sort=False)["std_error"].median().sort_values()
    regressors = result._regressors
    owners = [term.name for term in regressors.terms]
    for term in sorted(
        errors.index[:MAX_TERMS],
        key=lambda label: owners.index(owners[regressors.labels.index(label)]),
    ):
        section["terms"].append(_forest(result.table[result.table["term"] == term]))
    section["n_hidden"] = max(0, len(errors) - MAX_TERMS)
    sources, cells = regressors.sources.values(), regressors.cells
    numbers = [s for s in sources if not isinstance(s, Category) and len(set(cells[s.key])) > 2]
    along = {source.key for source in numbers}
    section["categories"] = [source.column for source in sources if source.key not in along]
    for source in numbers[:MAX_COLUMNS]:
        with noting(trends["notes"], f"trends in {source.column!r}"):
            own = result
            # Holding a party fixed over years in which it did not exist is an extrapolation.
            if len(request.plain) > 1:
                names = list(request.plain)
                term = request.plain[names[views.choose("column", source.column, names)]]
                own = request.estimate(fit, evidence, term)
            trends["columns"].append(_trend(own, source.column))
    return {"effects": section, "trends": trends}


def wording_section(
    fit: Fitted, evidence: Evidence | None, request: Request, tested: list[str]
) -> dict[str, Any]:
    """Contrasts of the documents' own words, then whatever wording the model has learned."""
    notes: list[str] = []
    section: dict[str, Any] = {"notes": notes, "contrasts": [], "maps": [], "content": []}
    settings = fit.state_.origin.settings
    formulas = [settings[role] for role in ("interactions", "content") if settings[role]]
    terms = [term for formula in formulas for term in parse(formula) if term.kind == "fixed"]
    worded = [v.column for term in terms for v in term.variables]
    labels = [name for name, o in fit.schema_.outcomes.items() if o.kind == "level"]
    columns = [*tested, *(name for name in worded if name in fit.schema_.categories), *labels]
    for column in list(dict.fromkeys(columns))[:MAX_COLUMNS]:
        if evidence is not None:
            with noting(notes, f"wording contrast of {column!r}"):
                section["contrasts"].append(_contrast(fit, evidence, column, request.cluster))
    # Each of these refuses a model that has no such term, which calls for no note.
    with noting([], "content"):
        vocabulary = np.array(fit.schema_.vocabulary, object)
        for term, (axes, weights) in list(topics.term_weights(fit, "content").items())[:MAX_TERMS]:
            # An embedding's few dimensions give a level words that it never used.
            if list(axes) == ["level"] and not term.startswith("embed("):
                shown = np.linspace(0, len(weights) - 1, min(len(weights), MAX_LEVELS)).round()
                rows = [
                    (axes["level"][i], vocabulary[topics.top_indices(weights[i], 12)])
                    for i in shown.astype(int)
                ]
                section["content"].append({"term": term, "rows": rows, "total": len(weights)})
    with noting([], "interactions"):
        section["sides"] = views.sides(fit, None, None, None, 6)
    with noting([], "embeddings"):
        table = topics.covariate_embeddings(fit)
        names = (table["role"] + "." + table["term"]).unique()[:MAX_COLUMNS]
        section["maps"] = [_map(views.embedding_map(fit, name)) for name in names]
    return section


def _term(variable: Variable) -> str:
    column = variable.column if variable.column.isidentifier() else f"`{variable.column}`"
    return str(Variable(column, variable.function.replace("rw", "s"), variable.size))


def _forest(table: pd.DataFrame) -> dict[str, Any]:
    ends = table[["estimate", "lower", "upper"]].abs().to_numpy()
    reach = 1.06 * min(np.nanmax(ends), 1) or 1.0
    scale = charts.Scale(-reach, reach, lambda share: f"{100 * share:.4g}")
    return {
        "name": table["term"].iloc[0],
        "rows": charts.forest(table.sort_values("estimate", ascending=False), scale),
        "ticks": scale.ticks(6),
        "n_found": int((table["p_adjusted"] < 0.05).sum()),
        "has_intervals": table["lower"].notna().any(),
    }


def _trend(result: Effects, column: str) -> dict[str, Any]:
    curves = result.curve(column, points=views.curve_points(result.splines)).groupby(
        "topic", sort=False
    )
    means = {k: seen.iloc[:, -3:-1] for k, seen in result.observed(column).groupby("topic")}
    lines = {
        k: charts.line(c.iloc[:, -4], c["estimate"], c["lower"], c["upper"], means[k])
        for k, c in curves
    }
    peaks = {k: curve["estimate"].argmax() for k, curve in curves}
    order = sorted(lines, key=peaks.__getitem__)
    return {"column": column, "result": result, "lines": lines, "order": order}


def _contrast(fit: Fitted, evidence: Evidence, column: str, cluster: str | None) -> dict[str, Any]:
    series = find_column(evidence.counted.metadata, column)
    levels = Levels.fit(series)
    if len(levels.names) < 2:
        raise InputError("These documents do not have two levels of it.")
    codes = levels.codes(series)
    a, b = (levels.names[i] for i in topics.top_indices(np.bincount(codes[codes >= 0]), 2))
    table = wording(fit, column, a, b, evidence.counted, cluster=cluster, n_words=12)
    sides = table[table["estimate"] > 0], table[table["estimate"] <= 0][::-1]
    ratios = [
        side.assign(
            ratio=np.exp(sign * side["estimate"]),
            least=np.exp(np.minimum(sign * side["lower"], sign * side["upper"])),
            most=np.exp(np.maximum(sign * side["lower"], sign * side["upper"])),
            own=side["count_a" if sign > 0 else "count_b"],
            other=side["count_b" if sign > 0 else "count_a"],
        ).to_dict("records")
        for sign, side in zip((1, -1), sides, strict=True)
    ]
    return {
        "column": column,
        "levels": [views.level_name(column, level) for level in (a, b)],
        "of": len(levels.names),
        "sides": ratios,
        "any_found": (table["p_adjusted"] < 0.05).any(),
    }


def _map(found: views.Map) -> dict[str, Any]:
    low, high = found.points.min(axis=0), found.points.max(axis=0)
    margin = 0.08 * (high - low)
    x, y = (
        charts.Scale(low[i] - margin[i], high[i] + margin[i])(found.points[:, i]) for i in (0, 1)
    )
    shades, ends = np.full(len(x), 100.0), None
    if found.values is not None:
        shades = charts.Scale(found.values.min(), found.values.max())(found.values)
        ends = found.levels[found.values.argmin()], found.levels[found.values.argmax()]
    named = set(found.to_label(0.014, 0.065))
    dots = [
        (x[i], round(100 - y[i], 1), int(shades[i] // 16.7), found.levels[i], i in named)
        for i in range(min(len(x), 2000))
    ]
    return {"term": found.term, "axes": found.axes, "dots": dots, "ends": ends, "total": len(x)}
