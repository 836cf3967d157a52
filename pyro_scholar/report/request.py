"""What a report or a paper's tables estimate, from the caller's arguments and the fit's own."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pyro_scholar.analysis.effects.estimates import Effects, effects
from pyro_scholar.analysis.fitted import Fitted
from pyro_scholar.analysis.topics.shares import choose_scale
from pyro_scholar.data.alignment import in_order
from pyro_scholar.data.metadata.formula import ParsedTerm, Variable, parse
from pyro_scholar.errors import InputError, Option
from pyro_scholar.report.evidence import Evidence


@dataclass
class Request:
    """`effects` is a formula, a result or None.

    Attributes:
        terms: The columns of each term, as they are written, if the formula is the default one.
        skipped: The terms of the prevalence that the default formula has no place for.
        suggested: Whether `cluster` comes from the prevalence.
    """

    effects: Any
    cluster: str | None
    weights: Any
    scale: str
    terms: list[dict[str, str]] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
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
            request.terms = _regression_terms(terms)
            request.effects = _formula(request.terms) or None
            request.skipped = [term.name for term in terms if term.kind in ("embed", "group")]
        return request

    @property
    def additive(self) -> str | None:
        """The default formula without its products, if it has any."""
        plain = [term for term in self.terms if len(term) == 1]
        return _formula(plain) if len(plain) < len(self.terms) else None

    def for_trend(self, result: Effects, column: str) -> Any:
        """The default formula's terms that hold this column, or else the whole of another one.

        Holding a party fixed over years in which it did not exist is an extrapolation.
        """
        terms = (
            self.terms if result.formula == self.effects else [t for t in self.terms if len(t) == 1]
        )
        source = result._regressors.source
        own = [term for term in terms if any(source(name).column == column for name in term)]
        return _formula(own) or result.formula

    def estimate(self, fit: Fitted, evidence: Evidence | None, formula: Any) -> Effects:
        if evidence is None:
            raise InputError("A saved model holds no documents, so pass the data.")
        weights = in_order(evidence.whole, self.weights, "weights")
        if weights is not None and not isinstance(weights, str):
            if np.shape(weights) != (evidence.total,):
                expected = f"a column's name, or {evidence.total:,} numbers: one for each document"
                raise InputError(Option("weights"), f" must be {expected}.")
            weights = np.asarray(weights)[evidence.rows]
        return effects(fit, formula, evidence.counted, self.cluster, weights, scale=self.scale)


def _regression_terms(terms: list[ParsedTerm]) -> list[dict[str, str]]:
    """Each column once, with its function if any term gives it one, and then the products."""
    written: dict[str, str] = {}
    for variable in (v for term in terms if term.kind != "embed" for v in term.variables):
        if variable.function or variable.column not in written:
            written[variable.column] = _written(variable)
    products = (term for term in terms if term.kind == "fixed" and len(term.variables) > 1)
    return [{column: text} for column, text in written.items()] + [
        {variable.column: written[variable.column] for variable in term.variables}
        for term in products
    ]


def _formula(terms: Iterable[dict[str, str]]) -> str:
    terms = list(terms)
    whole = (term for term in terms if not any(term.keys() < other.keys() for other in terms))
    return " + ".join(" * ".join(term.values()) for term in whole)


def _written(variable: Variable) -> str:
    column = variable.column if variable.column.isidentifier() else f"`{variable.column}`"
    return str(Variable(column, variable.function.replace("rw", "s"), variable.size))
