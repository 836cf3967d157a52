"""How the findings were estimated, in the words of captions and of the paragraph on methods."""

from __future__ import annotations

from collections.abc import Iterable

from pyro_scholar.analysis import views
from pyro_scholar.analysis.effects.result import Effects
from pyro_scholar.analysis.effects.study import Study
from pyro_scholar.analysis.topics.shares import scale_words
from pyro_scholar.report.findings import Contrast, Findings

CODED = "Egami, Hinck, Stewart and Wei 2023"


def basis(result: Effects) -> str:
    """What was regressed on what, in which documents, and with which errors."""
    return f"{_regression(result, f'{result.n_documents:,} documents')} {result.errors}"


def averaging(result: Effects) -> str:
    """What a reader must be told of a formula with a product, and nothing for any other."""
    if any(len(columns) > 1 for columns in result.products):
        return "The effect of a column that is in a product is averaged over the other columns."
    return ""


def paragraph(found: Findings) -> str:
    """Every analysis, with the documents that it used and left out."""
    results = found.regressions
    sentences = []
    for result in results:
        sentences += _effects(found, result)
    if results:
        sentences += _intervals(results[0].level)
    if any(len(result.table) for result in results):
        sentences.append(
            "P-values were adjusted within each comparison, across the outcomes, by Holm’s method."
        )
    if found.trends:
        sentences.append(
            "Curves come from the same regressions, averaged over any other columns, and their "
            "bands are pointwise."
        )
    for contrast in found.contrasts:
        sentences += _wording(found, contrast)
    if found.contrasts:
        sentences.append(
            "A word’s counts were divided by the ratio of its clustered variance to its Poisson "
            "variance, and its ratio of rates has a 95% Jeffreys interval. Those p-values were "
            "adjusted across words by Benjamini and Hochberg’s method."
        )
    return " ".join(filter(None, sentences))


def _regression(result: Effects, documents: str) -> str:
    formula = result.formula if isinstance(result.formula, str) else " + ".join(result.formula)
    weights = ", with survey weights" if result.study.is_weighted else ""
    regressed = f"regressed on “{formula}” by least squares in {documents}{weights}."
    if result.n_coded is None:
        scale = scale_words(result.study.fit, result.scale)[0]
        return f"Each topic’s {scale}, read from the words alone, was {regressed}"
    return (
        f"A sample of {result.n_coded:,} documents was coded. Each category was predicted from "
        f"the topics, corrected by that sample (design-based supervised learning; {CODED}), and "
        f"{regressed}"
    )


def _effects(found: Findings, result: Effects) -> list[str]:
    study = result.study
    sentences = [_regression(result, _used(found, study, result.n_documents))]
    sentences.append(_left_out(study.left_out))
    if result.n_coded is not None:
        sentences.append(
            "The predictions were those of a multinomial logistic regression, cross-fitted with "
            "clusters kept whole."
        )
    for column, df in result.splines.items():
        sentences.append(f"The spline of {column} had {df} degrees of freedom.")
    sentences += [averaging(result), result.errors]
    if result.worded:
        sentences.append(
            f"Those of {joined(result.worded)} also allow for wording that passes for a topic."
        )
    return sentences


def _intervals(level: float) -> list[str]:
    return [
        "Standard errors have the small-sample correction CR2 (Bell and McCaffrey 2002), which "
        "is HC2 for independent documents.",
        f"Intervals of {100 * level:g}% use Satterthwaite’s degrees of freedom, and take the "
        "fitted topics as given.",
    ]


def _wording(found: Findings, contrast: Contrast) -> list[str]:
    study, table = contrast.documents.study, contrast.table
    sizes = zip(contrast.names, table.attrs["n_documents"], table.attrs["n_tokens"], strict=True)
    groups = [f"{name} ({views.size(documents, tokens)})" for name, documents, tokens in sizes]
    others = len(study.corpus) - len(study) - sum(study.left_out.values())
    left_out = study.left_out | {f"have another value of {contrast.column}, or none": others}
    return [
        f"Rates of words were compared by {contrast.column}, between {joined(groups)}, in "
        f"{_used(found, study, len(study))}.",
        _left_out(left_out),
        table.attrs["errors"],
    ]


def _used(found: Findings, study: Study, n_documents: int) -> str:
    request, size = found.request, len(study.corpus)
    used = f"{size:,}" if n_documents == size else f"{n_documents:,} of {size:,}"
    is_sample = request.study and study.corpus is request.study.corpus and size < request.total
    if is_sample:
        return f"{used} documents that were drawn at random from {request.total:,}"
    return f"{used} documents"


def _left_out(reasons: dict[str, int]) -> str:
    parts = [f"those that {reason} ({number:,})" for reason, number in reasons.items() if number]
    return f"We left out {joined(parts)}." if parts else "No document was left out."


def joined(items: Iterable[object]) -> str:
    *others, last = [*map(str, items)] or [""]
    return f"{', '.join(others)} and {last}" if others else last
