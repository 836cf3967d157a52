"""Rows that are no documents: a survey's headings, a repeated header, and totals.

What is certainly one of these is left out. What may be one is refused.
"""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from pyro_scholar.data.files.records import Table
from pyro_scholar.data.files.values import as_number, as_numbers
from pyro_scholar.data.metadata.cells import MISSING_WORDS, missing_option
from pyro_scholar.data.text.documents import is_missing, take
from pyro_scholar.errors import InputError

_IMPORT_ID = re.compile(r"""\s*\{["']ImportId["']\s*:""")  # the third line of a Qualtrics export
_QUESTIONS = {"StartDate": "Start Date", "EndDate": "End Date", "ResponseId": "Response ID"}
_MONKEY = ({"Respondent ID", "Collector ID"}, {"respondent_id", "collector_id"})
_TOTAL = re.compile(
    r"\W*(\w+\W+|sub|grand)?(totale?s?|totaal|sum|summe|somme|suma|gesamt\w*|итого|всего|合[计計]|[总總][计計])"
    r"(\W+(general|général|row|all|n|respon(se|dent)s))?[\W\d]*",
    re.IGNORECASE,
)
_AVERAGE = re.compile(r"\W*(average|mean)\W*", re.IGNORECASE)
_FIGURES = re.compile(r"\W*\d[\d\WTZ]*([AP]M)?")  # a number, a date or a time
SHORT = 60  # characters in the text of a row of totals, at most
LAST = 3  # rows at the end, which like the first may be totals whatever their text
FEWEST = 5  # other values, before a sum or a column of figures is more than chance
DEPTH, WIDTH = 200, 50  # rows that show what a column holds, and columns that are added up


def leave_out_strays(table: Table, where: str) -> None:
    """Take them out of the table, and into its account."""
    table.account.rows_read = len(table.metadata)
    for reason, find in ("of headings", _headings), ("of totals", _totals):
        rows = find(table, where) if len(table.documents.get("texts", ())) else []
        if rows:
            table.account.leave_out(reason, table.row_names[rows])
            others = np.delete(np.arange(len(table.metadata)), rows)
            table.documents = {"texts": take(table.documents["texts"], others)}
            table.metadata = table.metadata.iloc[others]


def _headings(table: Table, where: str) -> list[int]:
    frame, found = table.metadata, set()
    for row, text in enumerate(table.documents["texts"]):
        if _IMPORT_ID.match(text):
            is_second = row == 1 and frame.index.is_monotonic_increasing
            found |= {0, 1} if is_second else {row}  # The questions come before it.
        elif text.strip("\ufeff ") == table.text_column and _is_header(frame.iloc[row]):
            found.add(row)
    for name in _QUESTIONS.keys() & set(frame):
        found.update(np.flatnonzero(frame[name].isin([_QUESTIONS[name]])).tolist())
    if _starts_with_questions(frame, table.documents["texts"][0]):
        found.add(0)
    if 0 not in found:
        _refuse_words_above_figures(table, where)
    return sorted(found)


def _is_header(row: pd.Series) -> bool:
    named = [(name, cell) for name, cell in row.items() if not is_missing(cell)]
    return bool(named) and all(str(cell).strip("\ufeff ") == name for name, cell in named)


def _starts_with_questions(frame: pd.DataFrame, text: str) -> bool:
    """As Qualtrics's workbooks and older files do, and SurveyMonkey's."""
    first = frame.iloc[0].dropna().astype(str)
    if {"ResponseID", "Open-Ended Response"} & {text, *first}:
        return True
    if "ResponseId" in first and len(frame) > 1:  # in any language
        is_answer = frame["ResponseId"].iloc[:2].astype(str).str.startswith("R_")
        return is_answer.tolist() == [False, True]
    return any(names <= set(frame) and not names & set(first.index) for names in _MONKEY)


def _refuse_words_above_figures(table: Table, where: str) -> None:
    first = table.metadata.iloc[0].dropna()
    if not all(isinstance(cell, str) and not _FIGURES.fullmatch(cell) for cell in first):
        return
    for name, word in first.items():
        below = table.metadata[name].iloc[1:DEPTH].dropna().astype(str)
        below = [cell for cell in below if cell.strip().lower() not in MISSING_WORDS]
        is_word = any(map(str.isalpha, word)) and word.strip().lower() not in MISSING_WORDS
        if is_word and len(below) >= FEWEST and all(map(_FIGURES.fullmatch, below)):
            option = missing_option(name, [word])
            raise InputError(
                f"In {where}, {table.name_row(0)} has {word!r:.80} above the figures of column "
                f"{name!r}, and looks like a row of headings. If it is one, delete it. If it is a "
                "document, make that cell blank, or read the file with ",
                *(option, "."),
            )


def _totals(table: Table, where: str) -> list[int]:
    """A word is not enough, since "Total" may be a whole answer. The row's other cells decide."""
    texts, frame = table.documents["texts"], table.metadata.iloc[:, :WIDTH]
    size = len(frame)
    if size <= LAST:
        return []
    ends = {row for row in (0, *range(size - LAST, size)) if len(texts[row]) <= SHORT}
    named = {row for row, text in enumerate(texts) if len(text) <= SHORT and _TOTAL.fullmatch(text)}
    named |= {row for row in ends if _has_label(texts[row], frame, row)}
    if not named:  # Adding up a long table is slow, and nearly always needless.
        frame = frame[[name for name in frame if _may_end_in_sum(frame[name], sorted(ends))]]
    if len(named) > size / 2:
        return []
    is_document = ~np.isin(np.arange(size), list(named))
    is_sum, is_odd = _signs(frame, sorted(ends | named), is_document)
    found = []
    for row in sorted(ends | named):
        is_textless = not texts[row].strip()
        if row in named:
            is_bare = is_odd[row] and frame.iloc[row].isna().all()
            is_certain, is_likely = is_sum[row] or is_textless or is_bare, is_odd[row]
        else:
            is_certain, is_likely = is_sum[row] and is_textless, is_sum[row]
        if is_certain:
            found.append(row)
        elif is_likely:
            sign = "the sum of a column" if is_sum[row] else "blanks or numbers like no other row's"
            raise InputError(
                f"In {where}, {table.name_row(row)} looks like a row of totals: it has the text "
                f"{texts[row]!r}, and {sign}. If it is one, delete it. If it is a document, pad "
                f"its text with spaces to more than {SHORT} characters."
            )
    return found


def _has_label(text: str, frame: pd.DataFrame, row: int) -> bool:
    def is_label(cell: Any) -> bool:
        return isinstance(cell, str) and bool(_TOTAL.fullmatch(cell) or _AVERAGE.fullmatch(cell))

    # A level that other rows have too is only a level.
    cells = frame.iloc[row].items()
    times = [frame[name].isin([cell]).sum() for name, cell in cells if is_label(cell)]
    return is_label(text) or 1 in times


def _may_end_in_sum(column: pd.Series, ends: list[int]) -> bool:
    """Whether one of these rows has a number as large as the sum of the first few others."""
    some = column.iloc[[*ends, *range(1, min(len(column) - LAST, DEPTH))]]
    readings = _as_numbers(some, list(range(len(ends))))
    return any((each[: len(ends)] >= 0.99 * each[len(ends) :].sum()).any() for each in readings)


def _signs(frame: pd.DataFrame, rows: list[int], is_document: np.ndarray) -> np.ndarray:
    """Which rows hold a column's sum, and which have a cell like no document's."""
    signs = is_sum, is_odd = np.zeros((2, len(frame)), bool)
    for _, column in frame.items():
        is_blank = column.isna().to_numpy()
        if not is_blank[is_document].any():
            is_odd |= is_blank
        for numbers in _as_numbers(column, rows):
            others = numbers[is_document]
            if np.count_nonzero(others) >= FEWEST and others.min() >= 0:
                is_odd |= numbers > 2 * others.max()
            rest = others.sum() - numbers * is_document
            is_enough = np.count_nonzero(others) > np.where(is_document, FEWEST, 1)
            # Among values such as -1 and 1, any may happen to be the sum of the rest.
            is_unique = ~pd.Index(numbers).duplicated(keep=False) & (numbers != 0)
            is_sum |= np.isclose(numbers, rest, rtol=1e-6) & is_enough & is_unique
    return signs


def _as_numbers(column: pd.Series, rows: list[int]) -> Iterator[np.ndarray]:
    """With each decimal mark by which one of the rows has a number, and 0 for any other cell."""
    if column.dtype.kind in "iuf":
        yield np.nan_to_num(column.to_numpy(float, na_value=0.0), posinf=0.0, neginf=0.0)
        return
    for mark in ".,":
        if not all(np.isnan(as_number(str(cell), mark)) for cell in column.iloc[rows]):
            places, cells = pd.factorize(column.astype(str), use_na_sentinel=False)
            yield np.nan_to_num(as_numbers(cells, mark))[places]
