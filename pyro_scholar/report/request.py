"""What a report or a paper's tables estimate, from the caller's arguments and the fit's own."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from pyro_scholar.analysis.effects.result import Effects
from pyro_scholar.analysis.effects.study import Study, numbers_of
from pyro_scholar.analysis.fitted import Fitted
from pyro_scholar.analysis.topics.shares import choose_scale
from pyro_scholar.data.metadata.formula import ParsedTerm, Variable, parse, quoted
from pyro_scholar.errors import InputError
from pyro_scholar.report.evidence import Evidence

_BRINGS_ITS_OWN = (
    "A result passed as effects= must come from this fit, and brings its own cluster, weights and "
    "scale. To change them, pass a formula."
)


@dataclass
class Request:
    """`effects` is a formula, a result or None.

    Attributes:
        study: That of the documents which the page reads, if there are any.
        whole: Gives the study of all the documents, of which the page may read a sample.
        total: How many documents there are in all.
        terms: The columns of each term, as they are written, if the formula is the default one.
        skipped: The terms of the prevalence that the default formula has no place for.
    """

    effects: Any
    study: Study | None
    whole: Callable[[], Study]
    total: int
    terms: list[dict[str, str]] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        fit: Fitted,
        evidence: Evidence | None,
        given: Any,
        cluster: str | bool | None,
        weights: Any,
        scale: str,
    ) -> Request:
        if isinstance(given, Effects):
            if given.study.fit is not fit or cluster is not None or weights is not None:
                raise InputError(_BRINGS_ITS_OWN)
            cluster, weights = given.study.cluster, False
        study = None
        if evidence is not None:
            study = Study.of(fit, evidence.counted, cluster, _sampled(weights, evidence), scale)
        whole = partial(Study.of, fit, evidence and evidence.whole, cluster, weights, scale)
        request = cls(given, study, whole, evidence.total if evidence else 0)
        if given is None and (prevalence := fit.state_.origin.settings["prevalence"]):
            terms = parse(prevalence)
            request.terms = _regression_terms(terms)
            request.effects = _formula(request.terms) or None
            request.skipped = [term.name for term in terms if term.kind in ("embed", "group")]
        return request

    @property
    def additive(self) -> str | None:
        """The default formula without its products, if it has any."""
        plain = [term for term in self.terms if len(term) == 1]
        return _formula(plain) if len(plain) < len(self.terms) else None


def scale_of(fit: Fitted, given: Any, scale: str | None) -> str:
    """That of every share on the page. `given` is the argument `effects`."""
    if not isinstance(given, Effects) or given.scale == "coded":
        return choose_scale(fit, scale)
    if scale not in (None, given.scale):
        raise InputError(_BRINGS_ITS_OWN)
    return given.scale


def _sampled(weights: Any, evidence: Evidence) -> Any:
    if weights is None or isinstance(weights, str | bool):
        return weights
    return numbers_of(evidence.whole, weights, "weights")[0].to_numpy()[evidence.rows]


def _regression_terms(terms: list[ParsedTerm]) -> list[dict[str, str]]:
    """Each column once, as its curve or levels if it has any, and then the products."""
    variables = dict.fromkeys(v for term in terms if term.kind != "embed" for v in term.variables)
    written: dict[str, str] = {}
    for column in dict.fromkeys(variable.column for variable in variables):
        own = [variable for variable in variables if variable.column == column]
        own = [variable for variable in own if variable.function][-1:] or own
        text = " + ".join(map(_written, own))
        written[column] = f"({text})" if len(own) > 1 else text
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
    function = variable.function.replace("rw", "s")
    return str(replace(variable, column=quoted(variable.column), function=function))
