"""Rows that are not documents: a survey tool's further headings, and a row of totals."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd

from pyro_scholar.data.files.blanks import NOT_A_NUMBER
from pyro_scholar.data.files.headers import Row
from pyro_scholar.data.text.documents import is_missing
from pyro_scholar.errors import listing, warn

_IMPORT_ID = re.compile(r"""\s*\{["']ImportId["']\s*:""")
_TOTAL = re.compile(
    r"\W*((grand|sub|overall)\W?)?(totals?|totale?s?|totaal|sum|summe|somme|suma|gesamt(summe|ergebnis)?"
    r"|average|mean|итого|всего|合计|合計|总计|總計)"
    r"(\W+(general|général|row|all|n|respon(se|dent)s))?[\W\d]*",
    re.IGNORECASE,
)
_FIGURES = re.compile(r"\W*\d[\d\WTZ]*([AP]M)?")  # a number, a date or a time
_QUALTRICS = ("StartDate", "EndDate", "RecordedDate", "ResponseId")
_MONKEY = ({"Respondent ID", "Collector ID"}, {"respondent_id", "collector_id"})
LAST = 3  # rows in which totals are looked for
WIDTH = 50  # columns that are looked at


def count_headings(names: Sequence[Any], rows: Sequence[Sequence[Any]]) -> int:
    """How many of the first rows go on describing the columns."""
    for count, cells in enumerate(rows[:2], 1):
        if any(isinstance(cell, str) and _IMPORT_ID.match(cell) for cell in cells):
            return count
    # Qualtrics's workbooks have only the row of questions, and SurveyMonkey has a row of kinds.
    spelled = [["" if is_missing(cell) else str(cell) for cell in cells] for cells in rows]
    first, second = (dict(zip(map(str, names), c, strict=False)) for c in [*spelled, [], []][:2])
    is_qualtrics = any(
        (name in _QUALTRICS and cell.replace(" ", "").lower() == name.lower())
        or (
            (name == "ResponseId" or cell == "ResponseID")
            and cell[:2] not in ("", "R_")
            and second.get(name, "").startswith("R_")
        )
        for name, cell in first.items()
    )
    is_monkey = any(all(first.get(name) == "" for name in own) for own in _MONKEY)
    return int(is_qualtrics or is_monkey or "Open-Ended Response" in first.values())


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


def warn_of_strays(texts: Sequence[Any], metadata: pd.DataFrame, where: str) -> None:
    """Rows that only look like no documents are kept, since "Total" may be a whole answer."""
    size, frame = len(metadata), metadata.iloc[:, :WIDTH]
    if size <= LAST:
        return
    doubts = {}
    if cell := _heading(frame.iloc[:20]):
        doubts[0] = f"{cell!r} above a column of figures, and looks like a row of headings"
    for row in dict.fromkeys([0, *range(max(LAST, size - LAST), size)]):
        is_short = isinstance(text := texts[row], str) and len(text) <= 30
        if is_short and (sign := _total(text, frame, row) or _sum(frame, row)):
            doubts[row] = f"{sign}, and looks like a row of totals"
    for row, doubt in doubts.items():
        warn(
            f"Row {row + 1:,} of the {size:,} in {where} has {doubt}. It is read as a document. "
            "If it is none, delete it."
        )


def _heading(top: pd.DataFrame) -> str:
    """A first row of words alone, where a column below it has only numbers or dates."""
    found = ""
    for first, *cells in top.to_numpy(object).T:
        below = [str(cell) for cell in cells if not is_missing(cell)]
        if not is_missing(first) and len(below) >= LAST and all(map(_FIGURES.fullmatch, below)):
            if not isinstance(first, str) or _FIGURES.fullmatch(first):
                return ""
            found = found or first * (first.strip().lower() not in NOT_A_NUMBER)
    return found


def _total(text: str, frame: pd.DataFrame, row: int) -> str:
    named = [
        (p, c) for p, c in enumerate(frame.iloc[row]) if isinstance(c, str) and _TOTAL.fullmatch(c)
    ]
    # A level that other rows have too is only a level.
    words = [cell for place, cell in named if (frame.iloc[:, place].astype(str) == cell).sum() == 1]
    return repr(words[0]) if (words := [text] * bool(_TOTAL.fullmatch(text)) + words) else ""


def _sum(frame: pd.DataFrame, row: int) -> str:
    """Whatever its words, a number that is the sum of five or more others."""

    def numbers(cells: pd.Series) -> Any:
        return pd.to_numeric(cells.astype(str), errors="coerce").fillna(0).to_numpy(float)

    for name, column in frame.items():
        if not _FIGURES.fullmatch(str(column.iloc[row])):
            continue
        own, *some = numbers(column.iloc[[row, *range(1, min(len(column) - LAST, 50))]])
        if own > 0 and own >= 0.999 * sum(some):  # before a pass over the whole column
            others = np.delete(numbers(column), row)
            if (others > 0).sum() >= 5 and np.isclose(others.sum(), own, 1e-9, 0):
                return f"the sum of the column {name!r}"
    return ""
