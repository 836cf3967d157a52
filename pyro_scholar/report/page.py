"""One offline HTML page about a fit."""

from __future__ import annotations

import base64
import hashlib
import math
import os
from importlib.resources import files
from pathlib import Path
from typing import Any

from pyro_scholar.analysis import views
from pyro_scholar.analysis.fitted import Fitted
from pyro_scholar.analysis.topics.shares import SCALES
from pyro_scholar.analysis.topics.words import choose_ranking
from pyro_scholar.core.files import write_atomically
from pyro_scholar.errors import InputError
from pyro_scholar.report import contents, findings
from pyro_scholar.report.evidence import Evidence


def report(
    fit: Fitted,
    path: str | os.PathLike[str],
    data: Any = None,
    effects: Any = None,
    cluster: str | None = None,
    weights: Any = None,
    title: str | None = None,
    scale: str | None = None,
    ranking: str | None = None,
) -> Path:
    """Write one HTML file that needs no network, and give its path.

    It has the topics with excerpts of their documents, effects of metadata, trends, wording,
    labels, diagnostics and methods. Warnings and refusals of an analysis become notes on the page.
    Of more than 20,000 documents it reads a random sample, and says so.

    Args:
        data: The documents. None means the training corpus or, for a loaded model, none.
        effects: A formula, or what `fit.effects` returned. The default is the sum of the columns
            of `prevalence=`.
        cluster: As in `fit.effects`. The default is the first group of a `(1|group)` term there.
        weights: Survey weights, as in `fit.effects`. They enter effects and trends only.
        title: The page's heading.
        scale: That of every share on the page, as in `fit.effects`.
        ranking: That of the topics' words, as in `fit.topics`. The page offers the others too.
    """
    path = Path(path).expanduser()
    if path.is_dir():
        raise InputError(f"{str(path)!r} is a folder. Name a file, such as report.html.")
    request = findings.Request.of(fit, effects, cluster, weights, scale)
    ranking, scale = choose_ranking(fit, ranking), request.scale
    evidence = None if data is None and fit.corpus_ is None else Evidence.of(fit, data, scale)
    sections = findings.effect_sections(fit, evidence, request)
    tested = sections["effects"].get("categories", [])
    page = _render(
        title=title or "Topic model report",
        schema=fit.schema_,
        verdict=fit.verdict_,
        evidence=evidence,
        captions=views.captions(fit, ranking),
        scale=SCALES[scale],
        scale_name=scale,
        topics=contents.topic_section(fit, evidence, ranking),
        wording=findings.wording_section(fit, evidence, request, tested),
        labels=contents.label_section(fit, evidence),
        diagnostics=contents.diagnostic_section(fit, evidence),
        methods=contents.method_section(fit),
        **sections,
    )
    # A text may hold half of a surrogate pair, which UTF-8 cannot.
    write_atomically(path, page.encode(errors="replace"))
    return path


def _render(**context: Any) -> str:
    import jinja2  # only a report needs it

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pyro_scholar.report"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": _number, "p_value": _p_value, "ratio": _ratio}
    environment.filters["shorten"] = views.shorten
    environment.globals["captions"] = context.pop("captions")
    for kind, name in (("style", "page.css"), ("script", "page.js")):
        text = (files("pyro_scholar.report") / "templates" / name).read_text(encoding="utf-8")
        # The page's policy admits these two by their hashes, and nothing else.
        digest = base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
        context |= {kind: text, f"{kind}_hash": digest}
    return environment.get_template("page.html").render(context)


def _number(value: float, spec: str = ",") -> str:
    return format(value, spec).replace("-", "−") if math.isfinite(value) else "–"


def _ratio(value: float) -> str:
    return ">999" if value > 999 else _number(value, ".1f" if value < 100 else ".0f")


def _p_value(value: float) -> str:
    return "<0.001" if value < 0.001 else _number(value, ".3f")
