"""The texts of a file, kept out of memory."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from operator import eq, index
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from pyro_scholar.data.scratch import IN_MEMORY, Scratch, release

# To read even a short text can make this much of the file around it resident.
_LARGEST_PAGE = 2**21


class Texts(Sequence[str]):
    """A read-only list of strings that are decoded when they are asked for.

    They are a private copy, so the file that they came from may change. Selections share that
    copy, and a pickle holds only the texts that were selected.
    """

    def __init__(self, content: NDArray[np.uint8], spans: NDArray[np.int64]) -> None:
        self._content, self._spans = content, spans  # UTF-8, and each text's start and end in it
        self._resident = self._position = 0

    @classmethod
    def of(cls, texts: Iterable[str]) -> Texts:
        content, ends = Scratch(), array("q", [0])
        for text in texts:
            content.write(text.encode())
            ends.append(content.size)
        return cls(content.array(np.uint8), np.column_stack([ends[:-1], ends[1:]]))

    @classmethod
    def join(cls, parts: Iterable[Sequence[str]]) -> Texts:
        """One after another. Each part may be dropped as soon as the next is asked for."""
        return cls.of(chain.from_iterable(parts))

    def take(self, rows: Any) -> Texts:
        """The texts at some positions, in a slice or under a boolean mask."""
        return Texts(self._content, self._spans[rows])

    @overload
    def __getitem__(self, row: int) -> str: ...
    @overload
    def __getitem__(self, row: slice) -> Texts: ...
    def __getitem__(self, row: int | slice) -> str | Texts:
        if isinstance(row, slice):
            return self.take(row)
        return self._read(*self._spans[index(row)].tolist())

    def __iter__(self) -> Iterator[str]:
        for first in range(0, len(self), 1024):
            for start, end in self._spans[first : first + 1024].tolist():
                yield self._read(start, end)

    def __len__(self) -> int:
        return len(self._spans)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Texts | list):
            return NotImplemented
        return len(self) == len(other) and all(map(eq, self, other))

    def __repr__(self) -> str:
        first = [repr(text if len(text) <= 60 else text[:57] + "...") for text in self[:3]]
        more = ", ..." if len(self) > 3 else ""
        return f"<{len(self):,} texts: {', '.join(first)}{more}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Texts.of, (list(self),)

    def __deepcopy__(self, memo: object) -> Texts:
        return self

    def _read(self, start: int, end: int) -> str:
        text = str(self._content.data[start:end], "utf-8")
        self._resident += end - start + min(abs(start - self._position), _LARGEST_PAGE)
        self._position = end
        if self._resident > IN_MEMORY:
            self._resident = 0
            release(self._content)
        return text
