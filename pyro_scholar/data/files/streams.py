"""A file's bytes, unpacked, and its lines, one at a time."""

import bz2
import codecs
import gzip
import json
import lzma
import os
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from pyro_scholar.data import limits
from pyro_scholar.data.scratch import naming_the_folder, write_all
from pyro_scholar.errors import InputError, Option, listing

PACKERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zip": None}
# zipfile gives a RuntimeError for a password, and for a method of packing that it lacks.
_FAULTS = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


class EncodingError(InputError):
    """A file that is not text in the encoding that it was read with."""


@dataclass
class Source:
    """An open file that can be read more than once, and how messages name it."""

    file: IO[bytes]
    where: str
    packed: int  # its size on the disk
    suffix: str  # of its content, in lower case

    def check_unpacked(self, size: int) -> None:
        limits.check_unpacked(size, self.packed, self.where)

    def check_archive(self) -> None:
        """A workbook or a Word file is a zip archive, which gives no more than it records."""
        if zipfile.is_zipfile(self.file):
            with zipfile.ZipFile(self.file) as archive:
                self.check_unpacked(sum(member.file_size for member in archive.infolist()))
        self.file.seek(0)

    def lines(self, encoding: str | None, whole: bool = False) -> Iterator[str]:
        """Start again from line 1. Every kind of line ending becomes "\\n".

        With `whole`, a line may be of any length, as an array of JSON is.
        """
        descriptor = self.file.fileno()
        most = 2**62 if whole else limits.MAX_CHARACTERS
        count = 0
        os.lseek(descriptor, 0, os.SEEK_SET)
        encoding = encoding or json.detect_encoding(os.read(descriptor, 4))  # by byte-order mark
        os.lseek(descriptor, 0, os.SEEK_SET)
        try:
            with open(descriptor, encoding=encoding, closefd=False) as text:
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
            has_failed = codecs.lookup(encoding).name == "cp1252"
            other = Option("encoding") if has_failed else Option("encoding", "cp1252")
            raise EncodingError(
                f"{self.where} is not {encoding.removesuffix('-sig').upper()} text ({cause}). "
                'Save it as UTF-8, which is "CSV UTF-8" in Excel. Or name its encoding, with ',
                *(
                    other,
                    "." if has_failed else " if it is from Windows in Western Europe or America.",
                ),
            ) from None


@contextmanager
def opened(path: Path) -> Iterator[Source]:
    """A packed file or a pipe is copied out first, so it is known to be whole when it is parsed."""
    where = repr(str(path))
    with ExitStack() as stack:
        with _reading(where):
            file = stack.enter_context(path.open("rb"))
        source = Source(file, where, os.fstat(file.fileno()).st_size, path.suffix.lower())
        if source.suffix in PACKERS or not file.seekable():
            with _reading(where):
                stream, name = _unpacking(file, path, stack)
            source.suffix = Path(name).suffix.lower()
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


def _unpacking(file: IO[bytes], path: Path, stack: ExitStack) -> tuple[IO[bytes], str]:
    """The content, and its name."""
    if (suffix := path.suffix.lower()) != ".zip":
        return (PACKERS[suffix](file), path.stem) if suffix in PACKERS else (file, path.name)
    archive = stack.enter_context(zipfile.ZipFile(file))
    files = (Path(name) for name in archive.namelist() if not name.endswith("/"))
    if len(names := [file.as_posix() for file in files if file.name[0] != "."]) != 1:
        raise InputError(
            f"{str(path)!r} must hold one table, and has {listing(names) or 'no file'}. Unpack it, "
            "and name the file or the folder."
        )
    return stack.enter_context(archive.open(names[0])), names[0]


@contextmanager
def _reading(where: str) -> Iterator[None]:
    try:
        yield
    except _FAULTS as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {where}: {cause}.") from None
