"""Read a folder of tables so that each process holds only its own run of the files."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pyro_scholar.data.corpus import Corpus
from pyro_scholar.data.files.folders import Folder
from pyro_scholar.data.files.options import Options
from pyro_scholar.data.files.reading import checked, has_shards
from pyro_scholar.data.files.records import Table
from pyro_scholar.data.files.shards import Shards, check_ids, file_finder, shard_names
from pyro_scholar.data.files.values import give_types, survey
from pyro_scholar.distributed.team import ALONE, Team
from pyro_scholar.errors import InputError

SUSPECTS = 100  # repeated hashes that each process passes on. Nearly all are repeated ids.


@dataclass(eq=False, repr=False)
class Part(Corpus):
    """One process's documents. A selection of its rows is that process's alone."""

    team: Team = field(default=ALONE, init=False)


def team_of(corpus: Corpus) -> Team:
    """The processes that have the other parts of this corpus."""
    return corpus.team if isinstance(corpus, Part) else ALONE


def read_part(path: Path, team: Team, **given: Any) -> Corpus:
    """As `Corpus.read`, but of a folder of tables each process gets only its own."""
    options = Options(**given)
    if team.size == 1 or not has_shards(path, options.text, options.encoding):
        return Corpus.read(path, **given)
    table = _read_own_shards(Folder.of(path, options), options, team)
    part = Part._from_table(checked(table, options, repr(str(path))), options.given())
    part.team = team
    return part


def _read_own_shards(folder: Folder, options: Options, team: Team) -> Table:
    """Its rows are numbered as they are in the whole, and its columns typed as they are there."""
    names = _deal(folder, team)
    with team.together():
        shards = Shards.read(folder, names, options)
    told = team.gather(shards.layouts)
    layouts = {path: layout for each in told for path, layout in each.items()}
    table = shards.as_table(layouts, team.gather(shards.account))
    rows_before = sum(layout.size for each in told[: team.rank] for layout in each.values())
    table.metadata.index += rows_before
    if table.id_column is not None:
        _check_ids(table.metadata[table.id_column], team, file_finder(layouts))
    give_types(table, options.decimal, team.gather(survey(table)))
    return table


def _deal(folder: Folder, team: Team) -> list[str]:
    """Runs of files of about equal size, so that the processes' rows follow each other."""
    files = shard_names(folder)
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


def _check_ids(ids: pd.Series, team: Team, file_of: Callable[[int], str]) -> None:
    """By their hashes, of which each process checks a part."""
    keys = ids.astype(str).str.strip()
    hashes = pd.util.hash_pandas_object(keys, index=False, categorize=False)
    dealt = pd.concat(team.deal([hashes[hashes % team.size == rank] for rank in range(team.size)]))
    suspects = np.concatenate(team.gather(dealt[dealt.duplicated()].to_numpy()[:SUSPECTS]))
    check_ids(pd.concat(team.gather(keys[hashes.isin(suspects)])), file_of)
