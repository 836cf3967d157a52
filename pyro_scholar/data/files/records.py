"""Gather a file's rows as they are read: texts out of memory, and metadata in compact columns."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from pyro_scholar.data import limits
from pyro_scholar.data.account import Account, list_rows
from pyro_scholar.data.files.headers import Row, column_name, refuse_repeats
from pyro_scholar.data.text.documents import as_documents, is_missing
from pyro_scholar.data.text.texts import Texts

# Each block costs some time for every column, so a wide table's must not shrink to a few rows.
BLOCK_CELLS, BLOCK_ROWS = 100_000, 333

Record = tuple[int, Any, list[str] | dict[str, Any]]  # a line number, a text and its metadata


@dataclass
class Table:
    """Documents, as arguments for `Corpus`, and their other columns.

    Attributes:
        metadata: Indexed by the user's own numbers for the rows, until they become `places`.
        unit: What those numbers count, or None for the index of a DataFrame.
        shard: The file's name, if it is one of a folder's tables.
        is_ragged: Whether a column that no row has is blank, as a key is in JSON.
    """

    text_column: str | None
    documents: dict[str, Any]
    metadata: pd.DataFrame
    unit: str | None = "row"
    shard: str | None = None
    places: pd.Index | None = None
    id_column: str | None = None
    is_ragged: bool = False
    account: Account = field(default_factory=Account)

    @property
    def row_names(self) -> pd.Index:
        if self.shard is not None:
            return pd.MultiIndex.from_product(
                [[self.shard], self.metadata.index], names=["file", self.unit]
            )
        return self.metadata.index.rename(self.unit) if self.unit else self.metadata.index

    def name_row(self, position: int) -> str:
        return list_rows(self.row_names[[position]])


def store(values: Iterable[Any], where: str) -> dict[str, Any]:
    """`as_documents` for a stream of cells, of which no text stays in memory."""
    others: dict[int, Any] = {}

    def spelled() -> Iterator[str]:
        for row, value in enumerate(values):
            if not isinstance(value, str):
                others[row] = value
                value = str(value) if _is_number(value) else ""
            if len(value) > limits.MAX_CHARACTERS:
                raise limits.too_long(f"Text {row + 1:,} of {where}")
            yield value

    texts = Texts.of(spelled())
    has_text = len(others) < len(texts)
    if has_text and all(_is_number(value) or is_missing(value) for value in others.values()):
        return {"texts": texts}
    cells = [others.get(row, text) for row, text in enumerate(texts)]
    return as_documents(cells, f"The text column of {where}")


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not is_missing(value)


def gather(records: Iterable[Record], where: str) -> tuple[dict[str, Any], pd.DataFrame]:
    """Give the documents and the metadata. Every record gives one row of each."""
    frames = []

    def texts() -> Iterator[Any]:
        block, size = {}, 0
        for line, text, cells in records:
            block[line] = cells
            size += len(cells) + 1
            if size >= BLOCK_CELLS and len(block) >= BLOCK_ROWS:
                frames.append(_compact(block))
                block, size = {}, 0
            yield text
        if block or not frames:
            frames.append(_compact(block))

    documents = store(texts(), where)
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
    refuse_repeats(filter(None, names), f"Line {line} of {where}")
    text = column_name(names, text)
    place = names.index(text)
    records = ((number, cells.pop(place), cells) for number, cells in body)
    documents, frame = gather(records, where)
    places = [position for position in range(len(names)) if position != place]
    kept = {
        label: names[position] or f"column_{position + 1}"
        for label, position in zip(frame.columns, places, strict=False)  # no rows, no columns
        if names[position] or frame[label].str.strip().ne("").any()
    }
    refuse_repeats([text, *kept.values()], f"Line {line} of {where}")
    table = Table(text, documents, frame[list(kept)].set_axis(list(kept.values()), axis=1))
    if line > 1:
        table.account.read_as["header"] = line
    return table
