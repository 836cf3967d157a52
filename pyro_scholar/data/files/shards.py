"""A folder of tables that are the shards of one corpus, of which a process may read only some.

All that the processes tell each other while they read is here.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pandas as pd

from pyro_scholar.core.team import Team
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
    """What the other processes are told of a table that has rows."""

    text: str | None
    id: str | None
    columns: list[Any]
    kind: str  # "texts" or "tokens"
    is_ragged: bool
    size: int


def read_shards(folder: Folder, options: Options, team: Team) -> Table:
    """This process's run of the files. Its rows are numbered as they are in the whole."""
    own = _deal([name for name, path in folder.files.items() if path.stat().st_size], folder, team)
    frames, tokens, places, layouts = [], [], [], {}
    own_account = Account()

    def texts() -> Iterator[Any]:
        for name in own:
            path = folder.files[name]
            table = read_file(path, options)
            table.shard = name
            _add_partitions(table.metadata, Path(name))
            tidy(table, options, repr(str(path)))
            own_account.include(table.account)
            if len(table.metadata):
                frames.append(table.metadata)
                places.append(table.row_names)
                layouts[str(path)] = _layout(table)
                tokens.extend(table.documents.get("tokens", ()))
                yield table.documents.get("texts", ())

    with team.together(), folder.in_one_encoding(options):
        joined = Texts.join(texts())
        if not layouts:
            raise InputError(f"There are no documents in {listing(own, 3) or str(folder.path)}.")
    told = team.gather(layouts)
    everyones = {path: layout for each in told for path, layout in each.items()}
    layout = _one_layout(everyones)
    frame = _join(frames, layout.columns)
    frame.index += sum(other.size for each in told[: team.rank] for other in each.values())
    if layout.id is not None:
        paths, ends = list(everyones), np.cumsum([each.size for each in everyones.values()])
        _check_ids(frame[layout.id], team, lambda row: paths[ends.searchsorted(row, "right")])

    documents = {"texts": joined} if layout.kind == "texts" else {"tokens": tokens}
    table = Table(layout.text, documents, frame, id_column=layout.id, account=folder.account)
    if layout.id is None:
        table.places = places[0].append(places[1:]).set_names(places[0].names)
    for account in team.gather(own_account):
        table.account.include(account)
    give_types(table, options.decimal, team.gather(survey(table)))
    return table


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


def _deal(files: list[str], folder: Folder, team: Team) -> list[str]:
    """Runs of files of about equal size, so that the processes' rows follow each other."""
    if team.size > max(len(files), 1):
        raise InputError(
            f"There are {len(files)} tables for {team.size} processes, and each needs one. Split "
            "the corpus into more files, or start fewer processes."
        )
    sizes = np.array([folder.files[name].stat().st_size for name in files])
    if len({repr(each) for each in team.gather((files, sizes.tolist()))}) > 1:
        raise InputError("The processes find different files in the folder. Give them the same.")
    middles = sizes.cumsum() - sizes / 2
    edges = [0]
    for rank in range(1, team.size):
        even = int(middles.searchsorted(sizes.sum() * rank / team.size))
        edges.append(min(max(even, edges[-1] + 1), len(files) - team.size + rank))
    edges.append(len(files))
    return files[edges[team.rank] : edges[team.rank + 1]]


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


def _check_ids(ids: pd.Series, team: Team, file_of: Callable[[int], str]) -> None:
    """By their hashes, of which each process checks a part."""
    keys = ids.astype(str).str.strip()
    hashes = pd.util.hash_pandas_object(keys, index=False, categorize=False)
    dealt = pd.concat(team.deal([hashes[hashes % team.size == rank] for rank in range(team.size)]))
    suspects = np.concatenate(team.gather(dealt[dealt.duplicated()].to_numpy()[:100]))
    found = pd.concat(team.gather(keys[hashes.isin(suspects)]))
    if found.duplicated().any():
        key = found[found.duplicated()].iloc[0]
        first, second = map(file_of, found.index[found == key][:2])
        problem = f"{first!r} and {second!r} both have the id {key!r} (column {ids.name!r})."
        raise InputError(problem, *OTHER_IDS)
