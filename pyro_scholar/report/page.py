"""One offline HTML page about a fit."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pyro_scholar.analysis import views
from pyro_scholar.analysis.fitted import Fitted
from pyro_scholar.analysis.topics.shares import scale_words
from pyro_scholar.analysis.topics.words import choose_ranking
from pyro_scholar.core.files import write_atomically
from pyro_scholar.core.version import __version__
from pyro_scholar.errors import InputError
from pyro_scholar.report import methods, statements
from pyro_scholar.report.evidence import Evidence
from pyro_scholar.report.findings import find
from pyro_scholar.report.rendering import render
from pyro_scholar.report.request import Request, scale_of
from pyro_scholar.report.sections import checks, excerpts, latents, topics, wording
from pyro_scholar.report.sections.effects import effect_section, trend_section

SCRIPTS = ["words.js", "search.js", "names.js", "page.js"]


def report(
    fit: Fitted,
    path: str | os.PathLike[str],
    data: Any = None,
    effects: Any = None,
    cluster: str | bool | None = None,
    weights: Any = None,
    title: str | None = None,
    scale: str | None = None,
    ranking: str | None = None,
    coded: Any = None,
    probability: Any = None,
    columns: str | Sequence[str] = (),
) -> Path:
    """Write one HTML file that needs no network, and give its path.

    It has the topics with excerpts of their documents, effects of metadata, trends, wording,
    labels, the model's own latents, diagnostics and methods. In it, topics can be searched for,
    named, merged and set aside. Warnings and refusals of an analysis become notes on the page.
    Of more than 20,000 documents it reads a random sample, and says so.

    Its measures rest on 2,000 of those documents, and a latent of each document on 300. It has at
    most 2,000 rows of comparisons, and three columns each of trends and of wording, and it names
    the rest. It quotes 1,500 characters of a document, around the best passage of the first 60,000.
    For stems it holds only the endings that the texts have, so a search may miss a rare form.

    Args:
        data: The documents. None means the training corpus or, for a loaded model, none.
        effects: A formula, or what `fit.effects` returned. The default has the columns and
            the products of `prevalence=`, with `rw()` as `s()`, and without `embed()` and groups.
            To estimate on all of a large corpus, pass the result of `fit.effects`.
        cluster: As in `fit.effects`.
        weights: Survey weights, as in `fit.effects`. They enter effects and trends only.
        title: The page's heading.
        scale: That of every share on the page, as in `fit.effects`.
        ranking: That of the topics' words, as in `fit.topics`. The page offers the others too.
        coded, probability: As in `fit.effects`. The coded categories' effects are added.
        columns: More columns to show beside each quoted document. The page holds no others but the
            id and those that the model, the effects or `cluster` name.
    """
    path = Path(path).expanduser()
    if path.is_dir():
        raise InputError(f"{str(path)!r} is a folder. Name a file, such as report.html.")
    ranking = choose_ranking(fit, ranking)
    scale = scale_of(fit, effects, scale)
    evidence = None if data is None and fit.corpus_ is None else Evidence.of(fit, data, scale)
    request = Request.of(fit, evidence, effects, cluster, weights, scale)
    shown = set() if evidence is None else excerpts.named_columns(evidence.whole, columns)
    found = find(fit, request, coded, probability)
    shown |= excerpts.used_columns(fit, found)
    sections = {
        "effects": effect_section(found),
        "trends": trend_section(found),
        "wording": wording.wording_section(fit, found, evidence),
    }
    first, *later = sections.values()
    _say_once([first, *first["parts"], *later])
    context = sections | {
        "title": title or "Topic model report",
        "schema": fit.schema_,
        "verdict": fit.verdict_,
        "evidence": evidence,
        "request": request,
        "captions": views.captions(fit, ranking),
        "scale": scale_words(fit, scale),
        "scale_name": scale,
        "topics": topics.topic_section(fit, evidence, ranking, shown),
        "data": topics.script_data(fit, evidence, ranking),
        "labels": checks.label_section(fit, evidence),
        "latents": latents.latent_section(fit, evidence),
        "diagnostics": checks.diagnostic_section(fit, evidence),
        "methods": {
            "paragraph": methods.paragraph(fit, scale if evidence else None),
            "findings": statements.paragraph(found),
            "citation": methods.CITATION,
            "call": methods.call(fit),
            "origin": fit.state_.origin,
            "recipe": {k: v for k, v in vars(fit.schema_.recipe).items() if v is not None},
            "version": __version__,
        },
    }
    write_atomically(path, render("page.html", SCRIPTS, context))
    return path


def _say_once(parts: list[dict[str, Any]]) -> None:
    """Analyses of the same documents give the same notes. Each stays where it first stands."""
    said: set[str] = set()
    for part in parts:
        part["notes"] = [note for note in dict.fromkeys(part["notes"]) if note not in said]
        said.update(part["notes"])
