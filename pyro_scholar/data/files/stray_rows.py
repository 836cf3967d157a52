"""Rows that are not documents: a survey tool's further headings, and a row of totals."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import pandas as pd

from pyro_scholar.data.files.headers import Row
from pyro_scholar.errors import listing, warn

_IMPORT_ID = re.compile(r"""\s*\{["']ImportId["']\s*:""")
_TOTAL = re.compile(
    r"\W*((grand|sub|overall)\W?)?(totals?|totale?s?|totaal|sum|summe|somme|suma|gesamt(summe|ergebnis)?"
    r"|average|mean|итого|всего|合计|合計|总计|總計)(\W+(general|général|row|all|n\W+\d+))?\W*",
    re.IGNORECASE,
)
LAST = 3  # rows in which totals are looked for


def count_headings(names: Sequence[Any], rows: Sequence[Sequence[Any]]) -> int:
    """How many of the first rows go on describing the columns."""
    for count, cells in enumerate(rows[:2], 1):
        if any(isinstance(cell, str) and _IMPORT_ID.match(cell) for cell in cells):
            return count
    # Qualtrics's workbooks have only the row of questions, and SurveyMonkey has a row of kinds.
    first = dict(zip(map(str, names), map(str, rows[0]), strict=False)) if rows else {}
    spelled = (first.get(name.replace(" ", "")) == name for name in ("Start Date", "End Date"))
    is_described = any(spelled) or first.get("ResponseId") == "Response ID"
    return int(is_described or "Open-Ended Response" in first.values())


def without_headings(names: list[str], body: Iterable[Row], where: str) -> Iterator[Row]:
    """Leave out a survey's headings, and the header itself where joined files repeat it."""
    top = list(islice(body := iter(body), 2))
    count = count_headings(names, [cells for _, cells in top])
    skipped = [line for line, _ in top[:count]]
    for line, cells in chain(top[count:], body):
        if (
            len(cells) > 1
            and cells[-1] == names[-1]
            and cells[1:] == names[1:]
            and cells[0].lstrip("\ufeff") == names[0]
        ):
            skipped.append(line)
        else:
            yield line, cells
    if skipped:
        warn(
            f"{where} has more headings under its header, such as a survey's questions. They are "
            f"not documents, so these lines are left out: {listing(skipped)}."
        )


def warn_of_totals(texts: Sequence[Any], metadata: pd.DataFrame, where: str) -> None:
    """They are kept, since "Total" may be somebody's whole answer."""
    for row in range(max(LAST, len(metadata) - LAST), len(metadata)):
        if not isinstance(text := texts[row], str) or len(text) > 30:
            continue
        cells = enumerate(metadata.iloc[row, :20])
        named = [(place, c) for place, c in cells if isinstance(c, str) and _TOTAL.fullmatch(c)]
        # A level that other rows have too is only a level.
        words = [c for place, c in named if (metadata.iloc[:, place].astype(str) == c).sum() == 1]
        if words := [text] * bool(_TOTAL.fullmatch(text)) + words:
            warn(
                f"Row {row + 1:,} of the {len(metadata):,} in {where} has {words[0]!r}, and looks "
                "like a row of totals. It is read as a document. If it is none, delete it."
            )
