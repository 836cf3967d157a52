"""Writing files so that neither a fault nor another process leaves half of one."""

from __future__ import annotations

import os
import sys
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from pyro_scholar.errors import InputError

_PARTIAL = f".{'[0-9a-f]' * 8}.partial"


def check_writable(folder: Path) -> None:
    """Try a file in the nearest folder that exists, so that a refused command leaves nothing."""
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    try:
        # Not by tempfile, which on Windows takes a refusal for a name in use, and tries for ever.
        (trial := _partial_in(nearest)).open("xb").close()
        trial.unlink()
    except OSError as error:
        raise InputError(
            f"Cannot write in {str(nearest)!r}: {error.strerror}. Choose another folder."
        ) from None


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a new file that takes the place of `path` only once it is whole and on the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    sweep(path.parent)
    partial = _partial_in(path.parent)
    try:
        with partial.open("xb") as file:
            with suppress(OSError):  # a file system without locks, where nothing is swept either
                _hold(file)
            yield file
            file.flush()
            os.fsync(file.fileno())
            if sys.platform == "win32":  # which moves no open file
                file.close()
            partial.replace(path)
    except OSError as error:
        if error.strerror and error.filename in (None, str(partial)):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def sweep(folder: Path) -> None:
    """Remove the unfinished files of writers that were killed. A living writer holds its own."""
    for partial in folder.glob(_PARTIAL):
        with suppress(OSError):
            status = partial.stat()
            if status.st_size or time.time() - status.st_mtime > 60:  # or it may not be held yet
                with partial.open("ab") as file:
                    _hold(file)
                partial.unlink()


@contextmanager
def claimed(place: Path, is_folder: bool, wait: bool = False) -> Iterator[None]:
    """Be the only process that writes a folder or a file. The claim ends with the process."""
    from filelock import FileLock, Timeout

    folder = place if is_folder else place.parent
    check_writable(folder)
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    prefix = "" if is_folder else f"{zlib.crc32(os.fsencode(place.name)):x}."
    mark = folder / f".{prefix}pyro-scholar.lock"
    try:
        lock = FileLock(mark, timeout=-1 if wait else 0).acquire()
    except Timeout:
        raise InputError(
            f"Another command is writing {str(place)!r}. Wait for it, or choose another place."
        ) from None
    try:
        with lock:
            try:
                sweep(folder)
                yield
            finally:
                with suppress(OSError):  # Windows removes it on release instead
                    mark.unlink()
    finally:
        with suppress(OSError):
            for path in made:
                path.rmdir()  # only if nothing was written


def _partial_in(folder: Path) -> Path:
    return folder / f".{uuid.uuid4().hex[:8]}.partial"


def _hold(file: BinaryIO) -> None:
    """Raise OSError if another has the file. On Windows, to have it open is to hold it."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
