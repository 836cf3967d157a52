"""Writing files so that neither a fault nor another process leaves half of one."""

from __future__ import annotations

import os
import platform
import shutil
import sys
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from pyro_scholar.errors import InputError

# An unfinished file is named for its machine and its process, which may since have been killed.
_MACHINE = f"{zlib.crc32(platform.node().encode()):08x}"
# The files that `superseding` removed, whose permissions go to those that take their places.
_superseded: dict[Path, os.stat_result] = {}


def check_writable(folder: Path) -> None:
    """Try a file in the nearest folder that exists, so that a refused command leaves nothing."""
    # On a drive that is missing, none does.
    nearest = next((path for path in (folder, *folder.parents) if os.path.lexists(path)), folder)
    trial = _partial_in(nearest)
    try:
        # Not by tempfile, which on Windows takes a refusal for a name in use, and tries for ever.
        trial.open("xb").close()
        trial.unlink()
    except OSError as error:
        raise InputError(
            f"Cannot write in {str(nearest)!r}: {error.strerror}. Choose another folder."
        ) from None


@contextmanager
def replacing(path: Path, like: Path | None = None) -> Iterator[BinaryIO]:
    """Open a new file that takes the place of `path` only once it is whole and on the disk.

    It has the permissions and the group of the file that was there, or else those of `like`.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    _sweep(path.parent)
    partial = _partial_in(path.parent)
    try:
        with partial.open("xb") as file:
            _copy_permissions(path if like is None or path.exists() else like, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        if error.strerror and error.filename in (None, str(partial)):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes, like: Path | None = None) -> None:
    with replacing(path, like) as file:
        file.write(content)


@contextmanager
def superseding(paths: Iterable[Path]) -> Iterator[None]:
    """Remove the results that the work inside outdates. They come back if it raises an error.

    They are out of sight before it starts, so a killed process leaves no old beside the new.
    """
    hidden = {path: _partial_in(path.parent) for path in paths if path.is_file()}
    try:
        for path, place in hidden.items():
            _superseded[path.absolute()] = path.stat()
            path.replace(place)
        yield
    except Exception:
        for path, place in hidden.items():
            with suppress(FileNotFoundError):
                place.replace(path)
        raise
    finally:
        for place in hidden.values():
            place.unlink(missing_ok=True)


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
                yield
            finally:
                with suppress(OSError):  # Windows removes it on release instead
                    mark.unlink()
    finally:
        with suppress(OSError):
            for path in made:
                path.rmdir()  # only if nothing was written


def _partial_in(folder: Path) -> Path:
    return folder / f".{_MACHINE}-{os.getpid()}-{uuid.uuid4().hex[:8]}.partial"


def _sweep(folder: Path) -> None:
    """Remove the unfinished files of this machine's processes that no longer run."""
    for partial in folder.glob(f".{_MACHINE}-*-*.partial"):
        from psutil import pid_exists  # which a command that writes little need not wait for

        with suppress(OSError, ValueError):
            if not pid_exists(int(partial.name.split("-")[1])):
                partial.unlink()


def _copy_permissions(earlier: Path, new: Path) -> None:
    status = _superseded.pop(earlier.absolute(), None)
    if earlier.exists():
        status = earlier.stat()
    # On Windows the mode says only whether a file is read-only, and the folder gives the rest.
    if status is not None and sys.platform != "win32":
        with suppress(OSError):  # The user may not be in that group.
            shutil.chown(new, group=status.st_gid)
        with suppress(OSError):  # Some file systems have no permissions.
            new.chmod(status.st_mode & 0o777)
