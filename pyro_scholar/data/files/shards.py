"""A folder of tables that are the shards of one corpus, of which a process may read only some."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pandas as pd

from pyro_scholar.core.team import Team
from pyro_scholar.data.files.decimals import with_decimal_points
from pyro_scholar.data.files.headers import column_name
from pyro_scholar.data.files.records import Table
from pyro_scholar.data.text.texts import Texts
from pyro_scholar.errors import InputError, Option, listing

Read = Callable[[Path], tuple[Table, str | None]]


class Layout(NamedTuple):
    text: str
    id: str | None
    columns: list[Any]
    kind: str  # "texts" or "tokens"
    is_ragged: bool


def read_shards(
    folder: Path, files: list[Path], read: Read, decimal: str | None, team: Team
) -> tuple[Table, str | None]:
    """This process's run of the files. Its rows are numbered as they are in the whole."""
    own, frames, tokens = _deal(files, team), list[pd.DataFrame](), list[list[str]]()
    layouts, seps = dict[str, Layout](), list[str | None]()

    def texts() -> Iterator[Any]:
        for path in own:
            table, id = read(path)
            frames.append(_with_partitions(table.metadata, path.relative_to(folder)))
            if len(table.metadata):
                names = table.text_column, id, [*frames[-1]], next(iter(table.documents))
                layouts[str(path)] = Layout(*names, table.is_ragged)
                seps.append(table.sep)
            tokens.extend(table.documents.get("tokens", ()))
            yield table.documents.get("texts", ())

    with team.together():
        joined = Texts.join(texts())
        if not layouts:
            raise InputError(f"There are no documents in {listing(map(str, own), 3)}.")
    told = team.gather((layouts, [len(frame) for frame in frames]))
    layouts = {path: layout for each, _ in told for path, layout in each.items()}
    text, id, columns, kind, _ = _one_layout(layouts)
    filled = (each for each in frames if len(each))
    renamed = (f.rename(columns={column_name(f, name): name for name in columns}) for f in filled)
    frame = _join(with_decimal_points(list(renamed), seps, decimal, id, team), columns)
    start = sum(sum(sizes) for _, sizes in told[: team.rank])
    frame.index = pd.RangeIndex(start, start + len(frame))
    if id is not None:
        ends = np.cumsum([size for _, sizes in told for size in sizes])
        _check_ids(frame[id], team, lambda row: str(files[ends.searchsorted(row, "right")]))
    return Table(text, {kind: joined if kind == "texts" else tokens}, frame), id


def _join(frames: list[pd.DataFrame], columns: list[Any]) -> pd.DataFrame:
    """One shard's blanks must not make floats of another's whole numbers, which may be long."""
    frames = [each.reindex(columns=columns) for each in frames]
    kinds = zip(*([dtype.kind for dtype in each.dtypes] for each in frames), strict=True)
    mixed = [n for n, k in zip(columns, kinds, strict=True) if "f" in k and {"i", "u"} & {*k}]
    as_typed = dict.fromkeys(mixed, object)
    return pd.concat(
        [each.astype(as_typed) if mixed else each for each in frames], ignore_index=True
    )


def _with_partitions(frame: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Spark and Arrow move a column into the names of folders, such as `party=left`."""
    for name, is_pair, value in (part.partition("=") for part in path.parts[:-1]):
        if is_pair and column_name(frame, unquote(name)) is None:
            frame[unquote(name)] = None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
    return frame


def _deal(files: list[Path], team: Team) -> list[Path]:
    """Runs of files of about equal size, so that the processes' rows follow each other."""
    if len(files) < team.size:
        raise InputError(
            f"There are {len(files)} tables for {team.size} processes, and each needs one. Split "
            "the corpus into more files, or start fewer processes."
        )
    sizes, edges = np.array([path.stat().st_size for path in files]), [0]
    if len({repr(each) for each in team.gather(([p.name for p in files], sizes.tolist()))}) > 1:
        raise InputError("The processes find different files in the folder. Give them the same.")
    middles = sizes.cumsum() - sizes / 2
    for rank in range(1, team.size):
        even = int(middles.searchsorted(sizes.sum() * rank / team.size))
        edges.append(min(max(even, edges[-1] + 1), len(files) - team.size + rank))
    return files[slice(*[*edges, None][team.rank : team.rank + 2])]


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
        advice = " To use other ids, name their column with "
        raise InputError(problem, advice, Option("id"), "; to number the rows, rename this one.")
