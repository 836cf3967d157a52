"""Gather a file's rows as they are read: texts out of memory, and metadata in compact columns."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from pyro_scholar.data import limits
from pyro_scholar.data.files.headers import Row, column_name
from pyro_scholar.data.files.stray_rows import without_headings
from pyro_scholar.data.text.documents import as_documents, is_missing
from pyro_scholar.data.text.texts import Texts
from pyro_scholar.errors import InputError

# Each block costs some time for every column, so a wide table's must not shrink to a few rows.
BLOCK_CELLS, BLOCK_ROWS = 100_000, 333

Record = tuple[int, Any, list[str] | dict[str, Any]]  # a line number, a text and its metadata


@dataclass
class Table:
    """A file's documents, as arguments for `Corpus`, and its other columns by line number."""

    text_column: str
    documents: dict[str, Any]
    metadata: pd.DataFrame
    sep: str | None = None  # of delimited text
    is_ragged: bool = False  # a key that no row has is a blank column, as in JSON


def store(values: Iterable[Any], where: str) -> dict[str, Any]:
    """`as_documents` for a stream of cells, of which no text stays in memory."""
    others: dict[int, Any] = {}
    has_text = False

    def spelled() -> Iterator[str]:
        nonlocal has_text
        for row, value in enumerate(values):
            if isinstance(value, str):
                has_text = True
                yield value
            else:
                others[row] = value
                yield str(value) if isinstance(value, int | float) and not is_missing(value) else ""

    texts = Texts.of(spelled())
    if has_text and all(isinstance(v, int | float) or is_missing(v) for v in others.values()):
        return {"texts": texts}
    return as_documents([others.get(row, text) for row, text in enumerate(texts)], where)


def gather(records: Iterable[Record], where: str) -> tuple[dict[str, Any], pd.DataFrame]:
    """Give the documents and the metadata. Every record gives one row of each."""
    frames = []

    def texts() -> Iterator[Any]:
        block, size = {}, 0
        for line, text, cells in records:
            block[line] = cells
            if (size := size + len(cells) + 1) >= BLOCK_CELLS and len(block) >= BLOCK_ROWS:
                frames.append(_compact(block))
                block, size = {}, 0
            yield text
        if block or not frames:
            frames.append(_compact(block))

    documents = store(texts(), f"The text column of {where}")
    return documents, pd.concat(frames)


def _compact(block: dict[int, Any]) -> pd.DataFrame:
    """Put strings in pandas' own type, which is a fraction of the size. Retype nothing else."""
    frame = pd.DataFrame(list(block.values()), index=pd.Index(list(block), int), dtype=object)
    columns = {
        name: column.infer_objects() if pd.api.types.infer_dtype(column) == "string" else column
        for name, column in frame.items()
    }
    return pd.DataFrame(columns, frame.index, copy=False)


def gather_rows(head: Row, body: Iterable[Row], text: str, where: str) -> Table:
    """Gather rows of strings that are as wide as their header, which names the text column."""
    line, names = head[0], [name.strip() for name in head[1]]
    limits.check_columns(len(names), where)
    _refuse_repeats(filter(None, names), line, where)
    place = names.index(text := column_name(names, text))
    body = without_headings(head[1], body, where)
    records = ((number, cells.pop(place), cells) for number, cells in body)
    documents, frame = gather(records, where)
    places = [position for position in range(len(names)) if position != place]
    kept = {
        label: names[position] or f"column_{position + 1}"
        for label, position in zip(frame.columns, places, strict=False)  # no rows, no columns
        if names[position] or frame[label].str.strip().ne("").any()
    }
    _refuse_repeats([text, *kept.values()], line, where)
    return Table(text, documents, frame[list(kept)].set_axis(list(kept.values()), axis=1))


def _refuse_repeats(names: Iterable[str], line: int, where: str) -> None:
    index = pd.Index(list(names))
    if index.has_duplicates:
        name = index[index.duplicated()][0]
        raise InputError(f"Line {line} of {where} repeats the column name {name!r}.")
