"""A folder of tables that are the shards of one corpus."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pandas as pd

from pyro_scholar.data.account import Account
from pyro_scholar.data.files.folders import Folder
from pyro_scholar.data.files.headers import column_name
from pyro_scholar.data.files.options import Options
from pyro_scholar.data.files.records import Table
from pyro_scholar.data.files.tables import OTHER_IDS, read_file, tidy
from pyro_scholar.data.files.values import give_types, survey
from pyro_scholar.data.text.texts import Texts
from pyro_scholar.errors import InputError, listing


class Layout(NamedTuple):
    """What must agree between the tables that have rows, and how many this one has."""

    text: str | None
    id: str | None
    columns: list[Any]
    kind: str  # "texts" or "tokens"
    is_ragged: bool
    size: int


@dataclass
class Shards:
    """Some of a folder's tables, read and not yet joined. `layouts` has each one's, by its path."""

    folder: Folder
    texts: Sequence[str] = ()
    tokens: list[list[str]] = field(default_factory=list)
    frames: list[pd.DataFrame] = field(default_factory=list)
    places: list[pd.Index] = field(default_factory=list)
    layouts: dict[str, Layout] = field(default_factory=dict)
    account: Account = field(default_factory=Account)

    @classmethod
    def read(cls, folder: Folder, names: list[str], options: Options) -> Shards:
        shards = cls(folder)
        with folder.in_one_encoding(options):  # one table's texts at a time are in memory
            shards.texts = Texts.join(shards._add(name, options) for name in names)
        if not shards.layouts:
            raise InputError(f"There are no documents in {listing(names, 3) or str(folder.path)}.")
        return shards

    def _add(self, name: str, options: Options) -> Any:
        """Keep all of a table but its texts, and give those."""
        path = self.folder.files[name]
        table = read_file(path, options)
        table.shard = name
        _add_partitions(table.metadata, Path(name))
        tidy(table, options, repr(str(path)))
        self.account.include(table.account)
        if not len(table.metadata):
            return ()
        self.frames.append(table.metadata)
        self.places.append(table.row_names)
        self.layouts[str(path)] = _layout(table)
        self.tokens.extend(table.documents.get("tokens", ()))
        return table.documents.get("texts", ())

    def as_table(self, layouts: dict[str, Layout], accounts: list[Account]) -> Table:
        """`layouts` and `accounts` are those of the whole folder."""
        layout = _one_layout(layouts)
        frame = _join(self.frames, layout.columns)
        documents = {"texts": self.texts} if layout.kind == "texts" else {"tokens": self.tokens}
        account = self.folder.account
        table = Table(layout.text, documents, frame, id_column=layout.id, account=account)
        if layout.id is None:
            first, *others = self.places
            table.places = first.append(others).set_names(first.names)
        for account in accounts:
            table.account.include(account)
        return table


def read_shards(folder: Folder, options: Options) -> Table:
    shards = Shards.read(folder, shard_names(folder), options)
    table = shards.as_table(shards.layouts, [shards.account])
    if table.id_column is not None:
        check_ids(table.metadata[table.id_column], file_finder(shards.layouts))
    give_types(table, options.decimal, [survey(table)])
    return table


def shard_names(folder: Folder) -> list[str]:
    return [name for name, path in folder.files.items() if path.stat().st_size]


def file_finder(layouts: dict[str, Layout]) -> Callable[[int], str]:
    """A function from a row of the whole corpus to the path of its table."""
    paths = list(layouts)
    ends = np.cumsum([layout.size for layout in layouts.values()])
    return lambda row: paths[ends.searchsorted(row, "right")]


def check_ids(ids: pd.Series, file_of: Callable[[int], str]) -> None:
    keys = ids.astype(str).str.strip()
    if keys.duplicated().any():
        key = keys[keys.duplicated()].iloc[0]
        first, second = map(file_of, keys.index[keys == key][:2])
        problem = f"{first!r} and {second!r} both have the id {key!r} (column {ids.name!r})."
        raise InputError(problem, *OTHER_IDS)


def _layout(table: Table) -> Layout:
    [kind] = table.documents
    columns, size = list(table.metadata), len(table.metadata)
    return Layout(table.text_column, table.id_column, columns, kind, table.is_ragged, size)


def _join(frames: list[pd.DataFrame], columns: list[Any]) -> pd.DataFrame:
    """One shard's blanks must not make floats of another's whole numbers, which may be long."""
    frames = [each.rename(columns={column_name(each, n): n for n in columns}) for each in frames]
    frames = [each.reindex(columns=columns) for each in frames]
    kinds = zip(*([dtype.kind for dtype in each.dtypes] for each in frames), strict=True)
    mixed = [n for n, k in zip(columns, kinds, strict=True) if "f" in k and {"i", "u"} & {*k}]
    as_typed = dict.fromkeys(mixed, object)
    return pd.concat(
        [each.astype(as_typed) if mixed else each for each in frames], ignore_index=True
    )


def _add_partitions(frame: pd.DataFrame, path: Path) -> None:
    """Spark and Arrow move a column into the names of folders, such as `party=left`."""
    for name, is_pair, value in (part.partition("=") for part in path.parts[:-1]):
        if is_pair and column_name(frame, unquote(name)) is None:
            frame[unquote(name)] = None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)


def _one_layout(layouts: dict[str, Layout]) -> Layout:
    first, layout = next(iter(layouts.items()))
    holders = dict.fromkeys(layout.columns, first)
    for path, other in layouts.items():
        holders |= {name: path for name in other.columns if column_name(holders, name) is None}
    id = next((each.id for each in layouts.values() if each.id is not None), None)
    for path, other in layouts.items():
        needed = [name for name in holders if name == id or not other.is_ragged]
        odd = [name for name in needed if column_name(other.columns, name) is None]
        if odd or other.kind != layout.kind:
            first = holders[odd[0]] if odd else first
            fault = f"the column {listing(odd)}" if odd else "lists of tokens"
            raise InputError(
                f"Only one of {first!r} and {path!r} has {fault}. The tables of a folder are one "
                "corpus, so they must have the same columns."
            )
    return layout._replace(columns=list(holders))
