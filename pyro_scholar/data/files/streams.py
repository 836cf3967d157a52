"""A file's bytes, unpacked, and its lines, one at a time."""

import gzip
import os
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from pyro_scholar.data import limits
from pyro_scholar.data.scratch import naming_the_folder, write_all
from pyro_scholar.errors import InputError, Option


@dataclass
class Source:
    """An open file that can be read more than once, and how messages name it."""

    file: IO[bytes]
    where: str
    packed: int  # its size on the disk

    def check_unpacked(self, size: int) -> None:
        limits.check_unpacked(size, self.packed, self.where)

    def lines(self, encoding: str | None) -> Iterator[str]:
        """Start again from line 1. Every kind of line ending becomes "\\n"."""
        descriptor, count, most = self.file.fileno(), 0, limits.MAX_CHARACTERS
        os.lseek(descriptor, 0, os.SEEK_SET)
        try:
            with open(descriptor, encoding=encoding or "utf-8", closefd=False) as text:
                while line := text.readline(most + 2):
                    count += 1
                    if len(line) - line.endswith("\n") > most:
                        raise limits.too_long(f"Line {count} of {self.where}")
                    yield line.removeprefix("\ufeff") if count == 1 else line
        except LookupError:
            raise InputError(
                Option("encoding", encoding), " is not a known text encoding."
            ) from None
        except UnicodeError as error:
            cause = str(error)
            if isinstance(error, UnicodeDecodeError):  # Its position is within one buffer.
                count += error.object.count(b"\n", 0, error.start)
                cause = f"{error.reason} on line {count + 1}"
            raise InputError(
                f"{self.where} is not {encoding or 'UTF-8'} text ({cause}). Name its encoding, ",
                *("such as ", Option("encoding", "cp1252"), " for a Windows CSV, "),
                *(Option("encoding", "utf-16"), " for Excel's Unicode text, or "),
                *(Option("encoding", "utf-16-le"), " if that has no byte-order mark."),
            ) from None


@contextmanager
def opened(path: Path) -> Iterator[Source]:
    """A gzip file or a pipe is copied out first, so it is known to be whole before it is parsed."""
    where = repr(str(path))
    with ExitStack() as stack:
        with _reading(where):
            file = stack.enter_context(path.open("rb"))
        source = Source(file, where, os.fstat(file.fileno()).st_size)
        is_gzip = path.suffix.lower() == ".gz"
        if is_gzip or not file.seekable():
            stream = gzip.GzipFile(fileobj=file) if is_gzip else file
            with naming_the_folder():
                source.file = stack.enter_context(tempfile.TemporaryFile(buffering=0))
            while True:
                with _reading(where):
                    if not (chunk := stream.read(2**20)):
                        break
                write_all(source.file, chunk)
                if file.seekable():
                    source.check_unpacked(source.file.tell())
            source.file.seek(0)
        yield source


@contextmanager
def _reading(where: str) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {where}: {cause}.") from None
