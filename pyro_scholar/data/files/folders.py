"""A folder of text files, each of which is one document."""

import io
import os
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

from pyro_scholar.data import limits
from pyro_scholar.data.files.records import Record, Table, gather
from pyro_scholar.data.files.streams import opened
from pyro_scholar.errors import InputError

_LITTER = ("thumbs.db", "desktop.ini", "_success")  # what systems leave beside users' files


def list_files(folder: Path) -> dict[str, Path]:
    """Every file below it that is not hidden, by its relative path, in order."""

    def refuse(error: OSError) -> None:
        raise InputError(f"Cannot read {error.filename!r}: {error.strerror}.")

    found = []
    for parent, folders, files in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if name[0] != "." and name != "__MACOSX"]
        shown = (n for n in files if not n.startswith((".", "~$")) and n.lower() not in _LITTER)
        found += [Path(parent, name).relative_to(folder) for name in shown]
    # Through bytes, so that the ids and their order do not depend on the locale.
    names = (os.fsencode(path.as_posix()).decode(errors="backslashreplace") for path in found)
    return {name: folder / path for name, path in sorted(zip(names, found, strict=True))}


def count_types(names: Collection[str]) -> str:
    types = Counter(Path(name).suffix.lower() or "with no ending" for name in names)
    return ", ".join(f"{count:,} {suffix}" for suffix, count in types.most_common())


def read_texts(files: dict[str, Path], text: str, encoding: str | None, where: str) -> Table:
    nested = any("/" in name for name in files)

    def records() -> Iterator[Record]:
        for row, (name, path) in enumerate(files.items(), start=1):
            cells = {"id": name, "folder": name.rpartition("/")[0]} if nested else {"id": name}
            yield row, _read_text(path, encoding), cells

    return Table(text, *gather(records(), where))


def _read_text(path: Path, encoding: str | None) -> str:
    content = io.StringIO()
    with opened(path) as source:
        for line in source.lines(encoding):
            content.write(line)
            if content.tell() > limits.MAX_CHARACTERS:
                raise limits.too_long(source.where)
    return content.getvalue()
