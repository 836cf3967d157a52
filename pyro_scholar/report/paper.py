"""A folder for a paper: tables for LaTeX and a word processor, and figures with their data."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pyro_scholar.analysis import views
from pyro_scholar.analysis.fitted import Fitted, shown_topics
from pyro_scholar.analysis.topics.shares import scale_words
from pyro_scholar.analysis.topics.sides import PER
from pyro_scholar.analysis.topics.words import choose_ranking, top_words
from pyro_scholar.core.files import check_writable, write_atomically
from pyro_scholar.errors import InputError, Option, warn
from pyro_scholar.report import methods, statements
from pyro_scholar.report.evidence import Evidence
from pyro_scholar.report.export import as_columns, to_csv
from pyro_scholar.report.findings import Comparisons, Contrast, Findings, find
from pyro_scholar.report.rendering import number, p_value, ratio
from pyro_scholar.report.request import Request, scale_of
from pyro_scholar.report.typeset import Table

N_WORDS, PANELS = 8, 12
LIST = "files.txt"  # what a call wrote, which is all that the next may remove
HEADING = "pyro-scholar published these files here, and may replace them:"


def publish(
    fit: Fitted,
    folder: str | os.PathLike[str],
    data: Any = None,
    effects: Any = None,
    *,
    cluster: str | bool | None = None,
    weights: Any = None,
    scale: str | None = None,
    ranking: str | None = None,
    coded: Any = None,
    probability: Any = None,
    overwrite: bool = False,
) -> Path:
    """Write the report's findings as files for a paper, and give the folder.

    Tables of topics, effects and wording come as .tex and .docx, and figures as .pdf and .png.
    Each has its numbers in a .csv of the same name. `methods.txt` has the paragraphs on methods and
    every warning. The arguments are those of `report`, but all of the documents are read.

    The LaTeX tables need the packages booktabs, longtable and array. A script other than Latin
    needs XeLaTeX, with a font that has it.

    Args:
        overwrite: Whether to replace what an earlier call wrote there. No other file is touched.
    """
    check_writable(folder := Path(folder).expanduser())
    earlier = earlier_files(folder)
    if earlier and not overwrite:
        option = Option("overwrite", python="overwrite=True")
        raise InputError(
            f"{str(folder)!r} has earlier tables. Choose another, or add ", option, "."
        )
    ranking = choose_ranking(fit, ranking)
    scale = scale_of(fit, effects, scale)
    evidence = Evidence.of(fit, data, scale, sampled=False)
    found = find(
        fit, Request.of(fit, evidence, effects, cluster, weights, scale), coded, probability
    )
    items = list(_items(fit, evidence, found, ranking, scale))
    names = [f"{stem}.{kind}" for stem, _, forms in items for kind in ("csv", *forms)]
    names += ["methods.txt"]
    if taken := [name for name in names if name not in earlier and (folder / name).exists()]:
        raise InputError(f"{str(folder / taken[0])!r} is in the way. Choose another folder.")
    write_atomically(folder / LIST, "\n".join(dict.fromkeys([HEADING, *names, *earlier])).encode())
    for stem, table, forms in items:
        to_csv(table, folder / f"{stem}.csv")
        for kind, write in forms.items():
            write(folder / f"{stem}.{kind}")
    text = [methods.paragraph(fit, scale), statements.paragraph(found)]
    text = [*filter(None, text), methods.CITATION, methods.call(fit)]
    for note in _notes(fit, found):
        warn(note)
        text.append(f"Note: {note}")
    write_atomically(folder / "methods.txt", "\n\n".join([*text, ""]).encode(errors="replace"))
    for stale in set(earlier) - set(names):
        if re.fullmatch(r"(topics|effects|trends|wording)[\w-]*\.(csv|tex|docx|pdf|png)", stale):
            (folder / stale).unlink(missing_ok=True)
    write_atomically(folder / LIST, "\n".join([HEADING, *names, ""]).encode())
    return folder


def earlier_files(folder: Path) -> list[str]:
    """The names of those that were published there, and that a new call may replace."""
    path = folder / LIST
    if not path.exists():
        return []
    heading, *names = path.read_text("utf-8", "replace").splitlines() or [""]
    if heading != HEADING:
        raise InputError(f"{str(path)!r} is in the way. Choose another folder.")
    return names


def _items(
    fit: Fitted, evidence: Evidence, found: Findings, ranking: str, scale: str
) -> Iterator[tuple[str, pd.DataFrame, dict[str, Any]]]:
    """A file's name, its numbers, and the function that writes each of its other forms."""
    from pyro_scholar import plots  # only now, since matplotlib is slow to import
    from pyro_scholar.plots.figures import draw_topics, draw_wording

    shown = list(shown_topics(fit))
    shares = pd.Series(np.nanmean(evidence.shares, axis=0, dtype=float), shown)
    names, words = views.given_names(fit), top_words(fit, N_WORDS, ranking)
    table = pd.DataFrame(
        [(k, names[k], shares[k], ", ".join(words[k])) for k in shown],
        columns=["topic", "name", "share", "words"],
    ).sort_values("share", ascending=False, kind="stable")
    typeset = table.assign(share=(100 * table["share"]).map("{:.1f}".format)).dropna(
        axis=1, how="all"
    )
    typeset = typeset.rename(columns=str.capitalize).rename(columns={"Share": "Share (%)"})
    caption = (
        f"Topics, with their mean {scale_words(fit, scale)[0]} and top words (ranking: {ranking})."
    )
    figure = _figure(lambda: draw_topics(fit, shares, N_WORDS, ranking, scale, None))
    yield "topics", table, _tables(typeset, caption) | figure

    for part in (each for each in found.effects if len(each.table)):
        stem = "effects-coded" if part.result.scale == "coded" else "effects"
        yield stem, part.table, _effects(fit, part, ranking)
        for place, term in enumerate(part.terms, 1):
            rows = part.table[part.table["term"] == term]
            draw = partial(plots.effects, fit, rows, ranking=ranking)
            yield f"{stem}-{place}-{_slug(term)}", rows, _figure(draw)
    for place, trend in enumerate(found.trends, 1):
        topics = list(trend.curve["topic"].unique())
        both = pd.concat([trend.curve.assign(part="curve"), trend.observed.assign(part="observed")])
        for page, start in enumerate(range(0, len(topics), PANELS), 1):
            some = topics[start : start + PANELS]
            arguments = fit, trend.result, trend.column, trend.by
            draw = partial(plots.trends, *arguments, topics=some, ranking=ranking)
            stem = f"trends-{place}-{_slug(trend.column)}"
            stem += "-coded" if trend.result.scale == "coded" else ""
            stem += f"-{page}" if len(topics) > PANELS else ""
            yield stem, both[both["topic"].isin(some)], _figure(draw)
    for place, each in enumerate(found.contrasts, 1):
        figure = _figure(partial(draw_wording, each.table, each.names, "", None))
        yield (
            f"wording-{place}-{_slug(each.column)}",
            views.with_rates(each.table),
            _wording(each) | figure,
        )


def _effects(fit: Fitted, part: Comparisons, ranking: str) -> dict[str, Any]:
    result = part.result
    places = part.table["term"].map({term: place for place, term in enumerate(part.terms)})
    table = part.table.iloc[places.argsort(kind="stable")]
    headings = {}
    for term in part.terms:
        flags = [caveat.flag for caveat in views.caveats(part.table, term)]
        headings[list(table["term"]).index(term)] = ". ".join([term, *flags])
    if result.scale == "coded":
        outcomes = {"Category": table["topic"].map(str)}
    else:
        captions = views.captions(fit, ranking)
        outcomes = {"Topic": table["topic"].map(lambda k: f"{captions[k]} ({k})")}
    points = 100 * table[["estimate", "std_error", "lower", "upper"]]
    typeset = {
        **outcomes,
        "Points": [number(value, ".2f") for value in points["estimate"]],
        "SE": [number(value, ".2f") for value in points["std_error"]],
        "Interval": _intervals(points[["lower", "upper"]], partial(number, spec=".2f")),
        "Adj. p": table["p_adjusted"].map(p_value),
    }
    intervals = f"with {100 * result.level:g}% intervals"
    if part.terms == [views.MEAN]:
        del typeset["Adj. p"]
        caption = (
            f"Mean {table.attrs['scale']}, in percent, {intervals}. {statements.basis(result)}"
        )
        return _tables(pd.DataFrame(typeset), caption)
    sentences = [
        f"Differences in {table.attrs['scale']}, in percentage points, {intervals}.",
        statements.basis(result),
        statements.averaging(result),
        "P-values are adjusted within each comparison by Holm’s method.",
    ]
    return _tables(pd.DataFrame(typeset), " ".join(filter(None, sentences)), headings)


def _wording(contrast: Contrast) -> dict[str, Any]:
    table = views.with_rates(contrast.table)
    a, b = contrast.names
    ratios = np.exp(table[["estimate", "lower", "upper"]])
    typeset = {
        "Word": table["word"],
        f"Rate with {a}": _rates(table["rate_a"], table["count_a"]),
        f"Rate with {b}": _rates(table["rate_b"], table["count_b"]),
        "Ratio": ratios["estimate"].map(_ratio),
        "Interval": _intervals(ratios[["lower", "upper"]], _ratio),
        "Adj. p": table["p_adjusted"].map(p_value),
    }
    caption = (
        f"Words that differ by {contrast.column}. A rate is of uses in {PER:,} tokens, with the "
        f"count in brackets. {views.group_sizes(table, contrast.names)} The ratio is the first "
        f"rate over the second, drawn towards 1 for rare words, with a 95% interval. "
        f"{table.attrs['errors']} P-values are "
        "adjusted across all words by Benjamini and Hochberg’s method."
    )
    return _tables(pd.DataFrame(typeset), caption)


def _rates(rates: pd.Series, counts: pd.Series) -> list[str]:
    return [f"{views.rate(rate)} ({count:,})" for rate, count in zip(rates, counts, strict=True)]


def _ratio(value: float) -> str:
    return ratio(value) if value >= 1 else "<0.001" if value < 0.001 else f"{value:.2g}"


def _intervals(ends: Any, write: Any) -> list[str]:
    return [
        "" if np.isnan(low) else f"{write(low)} to {write(high)}" for low, high in ends.to_numpy()
    ]


def _tables(
    table: pd.DataFrame, caption: str, headings: dict[int, str] | None = None
) -> dict[str, Any]:
    typeset = Table(*as_columns(table), caption, headings or {})
    return {"tex": typeset.to_latex, "docx": typeset.to_docx}


def _figure(draw: Any) -> dict[str, Any]:
    drawn = cache(draw)

    def write(path: Path) -> None:
        drawn().savefig(image := io.BytesIO(), format=path.suffix[1:], dpi=200)
        write_atomically(path, image.getvalue())
        if path.suffix == ".png":
            drawn.cache_clear()

    return {"pdf": write, "png": write}


def _notes(fit: Fitted, found: Findings) -> list[str]:
    notes = [note for each in found.notes.values() for note in each]
    for result in found.regressions:
        notes += result.notes
    verdict = [] if fit.verdict_.ok else [str(fit.verdict_)]
    return list(dict.fromkeys(verdict + notes))


def _slug(text: object) -> str:
    return "-".join(re.findall("[a-z0-9]+", str(text).lower()))[:40].strip("-") or "column"
