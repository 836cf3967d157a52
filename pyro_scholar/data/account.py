"""A record of what was read, which is told once in place of a warning at each step."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

NAMED = 5  # rows or files of each kind, which is enough to find the rest


@dataclass
class LeftOut:
    """Rows or files that were left out for one reason.

    Attributes:
        unit: "row" or "file".
        reason: It completes "Left out 2 rows: ...".
        first: The first few, as the user would find them: "line 12", or a file's name.
    """

    unit: str
    reason: str
    count: int = 0
    first: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        units = self.unit if self.count == 1 else f"{self.unit}s"
        names = ", ".join(self.first)
        if self.count > len(self.first):
            names += f" and {self.count - len(self.first):,} more"
        return f"Left out {self.count:,} {units}: {self.reason} ({names})."


@dataclass
class Account:
    """What became of the input. It holds no text and no path, so it can be saved with a model.

    Attributes:
        rows_read: The rows below the header that are not empty, with those that were left out.
        read_as: What was found without being told, such as {"separator": ";"}.
        notes: Whole sentences on anything else that was decided.
    """

    rows_read: int = 0
    left_out: list[LeftOut] = field(default_factory=list)
    read_as: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def leave_out(self, unit: str, reason: str, names: Sequence[str]) -> None:
        if names:
            self._add(LeftOut(unit, reason, len(names), list(names)))

    def include(self, other: Account, file: str = "") -> None:
        """Add the account of more rows, such as those of one file in a folder."""
        self.rows_read += other.rows_read
        for entry in other.left_out:
            first = [f"{name} of {file}" if file else name for name in entry.first]
            self._add(LeftOut(entry.unit, entry.reason, entry.count, first))
        for name, value in other.read_as.items():
            if self.read_as.setdefault(name, value) != value:
                self.read_as[name] = "various"
        self.notes += [note for note in other.notes if note not in self.notes]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, state: Mapping[str, Any]) -> Account:
        left_out = [LeftOut(**entry) for entry in state["left_out"]]
        return cls(**{**state, "left_out": left_out})

    def __str__(self) -> str:
        found = ", ".join(f"{name} {value!r}" for name, value in self.read_as.items())
        rows = "1 row" if self.rows_read == 1 else f"{self.rows_read:,} rows"
        start = f"Read {rows} ({found})." if found else f"Read {rows}."
        return "\n".join([start, *map(str, self.left_out), *self.notes])

    def _add(self, more: LeftOut) -> None:
        for entry in self.left_out:
            if (entry.unit, entry.reason) == (more.unit, more.reason):
                break
        else:
            entry = LeftOut(more.unit, more.reason)
            self.left_out.append(entry)
        entry.count += more.count
        entry.first = [*entry.first, *more.first][:NAMED]
