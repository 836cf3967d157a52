"""Arrays that are written once, and live in a nameless temporary file if they are large."""

import mmap
import sys
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

IN_MEMORY = 8 * 2**20  # A smaller array is not worth a file descriptor.


@contextmanager
def naming_the_folder() -> Iterator[None]:
    """Say which disk is full, since the user chose no path on it."""
    try:
        yield
    except OSError as error:
        raise OSError(
            error.errno,
            f"Cannot write a temporary file in {tempfile.gettempdir()!r} ({error.strerror}). "
            "Free some space there, or name another folder in the environment variable TMPDIR",
        ) from None


def write_all(file: IO[bytes], data: bytes | bytearray) -> None:
    """An unbuffered file may take part of a write, but it leaves nothing to fail on closing."""
    done = 0
    with naming_the_folder():
        while done < len(data):
            done += file.write(data[done:] if done else data)


class _Mapping(mmap.mmap):
    def release(self) -> None:
        if sys.platform != "win32":
            self.madvise(mmap.MADV_DONTNEED)


class Scratch:
    """Bytes to append to, and then to read as one array."""

    def __init__(self) -> None:
        self.size = 0
        self._pending = bytearray()
        self._file: IO[bytes] | None = None

    def write(self, data: bytes) -> None:
        self._pending += data
        self.size += len(data)
        if len(self._pending) > IN_MEMORY:
            self._flush()

    def array(self, dtype: DTypeLike) -> NDArray[Any]:
        """All that was written. A file is deleted when the last view of this array is."""
        if self._file is None:
            return np.frombuffer(self._pending, dtype)
        return np.frombuffer(_Mapping(self._flush().fileno(), self.size), dtype)

    def _flush(self) -> IO[bytes]:
        if self._file is None:
            with naming_the_folder():
                self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            weakref.finalize(self, self._file.close)  # The mapping has a descriptor of its own.
        write_all(self._file, self._pending)
        self._pending.clear()
        return self._file


def release(*arrays: NDArray[Any]) -> None:
    """Give back the resident pages of arrays from `Scratch`. They return when they are read."""
    for array in arrays:
        owner: Any = array
        while isinstance(owner, np.ndarray):
            owner = owner.base
        # Only a mapping that is known to be shared: a private one would lose its changes.
        if isinstance(owner, memoryview) and isinstance(owner.obj, _Mapping):
            owner.obj.release()
