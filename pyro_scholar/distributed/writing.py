"""Write a table of documents of which each process has scored its own part."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from pyro_scholar.data.corpus import Corpus
from pyro_scholar.data.scratch import IN_MEMORY, Scratch, release
from pyro_scholar.distributed.reading import team_of
from pyro_scholar.distributed.team import Team, is_leader
from pyro_scholar.report.export import csv_lines, is_ascii, write_csv


def write_documents(score: Callable[[], pd.DataFrame], corpus: Corpus, path: Path) -> list[str]:
    """Give the table's notes. If all have the whole corpus, the first process alone scores it."""
    team = team_of(corpus)
    if team.size == 1 and not is_leader():
        return []
    with team.together():
        table = score()
    _write_in_turn(table, path, team)
    return [note for notes in team.gather(table.attrs["notes"]) for note in notes]


def is_written(path: Path, corpus: Corpus) -> bool:
    """As the first process finds it, since the others may not share its disk."""
    return team_of(corpus).gather(path.exists())[0]


def count_rows(corpus: Corpus) -> int:
    return sum(team_of(corpus).gather(len(corpus)))


def _write_in_turn(table: pd.DataFrame, path: Path, team: Team) -> None:
    all_ascii = all(team.gather(is_ascii(table)))
    if team.rank == 0:
        write_csv(team.in_turn(csv_lines(table)), path, all_ascii)
        return
    waiting = Scratch()  # so that it formats its rows while the others do, and not in its turn
    for lines in csv_lines(table, with_header=False):
        waiting.write(lines)
    list(team.in_turn(_in_pieces(waiting.array(np.uint8))))


def _in_pieces(content: np.ndarray) -> Iterator[bytes]:
    for start in range(0, len(content), IN_MEMORY):
        yield content[start : start + IN_MEMORY].tobytes()
        release(content)
