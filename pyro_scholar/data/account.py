"""A record of what was read, which is told once in place of a warning at each step."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from pyro_scholar.errors import counted, listing

NAMED = 5  # rows or files of each kind, which is enough to find the rest
_PLACES = ("line", "row", "item")  # what a file counts its documents by, from 1


def list_rows(rows: pd.Index) -> str:
    """The first few as the user finds them, such as "lines 2, 7". The index's name says how."""
    unit = rows.names[-1]
    plural = "" if len(rows) == 1 else "s"
    if unit in _PLACES and rows.names == ["file", unit]:
        names = [f"{number} of {file}" for file, number in rows[:NAMED]]
    elif unit in _PLACES and rows.nlevels == 1:
        names = [str(number) for number in rows[:NAMED]]
    else:
        return f"{unit if unit in ('id', 'file') else 'row'}{plural} {listing(rows, NAMED)}"
    more = f" and {len(rows) - NAMED:,} more" if len(rows) > NAMED else ""
    return f"{unit}{plural} {', '.join(names)}{more}"


@dataclass
class LeftOut:
    """Rows or files that were left out for one reason, which completes "2 rows ..."."""

    unit: str
    reason: str
    count: int
    where: str = ""

    def __str__(self) -> str:
        where = f" ({self.where})" if self.where else ""
        return f"Left out {counted(self.count, self.unit)} {self.reason}{where}."


@dataclass
class Account:
    """What became of the input. `print` it.

    Attributes:
        rows_read: The rows below the header that are not empty, with those that were left out. It
            is None for a model that was saved before this was kept.
        read_as: What was found without being told, such as {"separator": ";"}.
        notes: Whole sentences on anything else that was decided.
        columns: For a fit, how it read each column that it uses.
    """

    rows_read: int | None = 0
    left_out: list[LeftOut] = field(default_factory=list)
    read_as: dict[str, str | int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    columns: dict[str, str] = field(default_factory=dict)

    @property
    def rows_left_out(self) -> int:
        return sum(entry.count for entry in self.left_out if entry.unit == "row")

    def leave_out(self, reason: str, rows: pd.Index, unit: str = "row") -> None:
        if len(rows):
            self.add(LeftOut(unit, reason, len(rows), list_rows(rows)))

    def add(self, more: LeftOut) -> None:
        """Further rows with one reason are counted, and only the first are named."""
        for entry in self.left_out:
            if (entry.unit, entry.reason) == (more.unit, more.reason):
                entry.count += more.count
                entry.where = entry.where.removesuffix(", and others") + ", and others"
                return
        self.left_out.append(more)

    def include(self, other: Account) -> None:
        """Add the account of more rows, such as those of one file in a folder."""
        self.rows_read = (self.rows_read or 0) + (other.rows_read or 0)
        for entry in other.left_out:
            self.add(entry)
        for name, value in other.read_as.items():
            if self.read_as.setdefault(name, value) != value:
                self.read_as[name] = "various"
        self.notes += [note for note in other.notes if note not in self.notes]

    @classmethod
    def from_json(cls, state: Mapping[str, Any]) -> Account:
        left_out = [LeftOut(**entry) for entry in state["left_out"]]
        return cls(**{**state, "left_out": left_out})

    def __str__(self) -> str:
        lines = [*map(str, self.left_out), *self.notes]
        lines += [f"Column {name!r} {reading}." for name, reading in self.columns.items()]
        if self.rows_read is not None:
            found = ", ".join(f"{name} {value!r}" for name, value in self.read_as.items())
            rows = counted(self.rows_read, "row")
            lines.insert(0, f"Read {rows} ({found})." if found else f"Read {rows}.")
        return "\n".join(lines)
