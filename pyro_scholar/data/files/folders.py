"""What a folder holds: the tables of one corpus, or files of one document each."""

import io
import mimetypes
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pandas as pd

from pyro_scholar.data import limits
from pyro_scholar.data.account import Account
from pyro_scholar.data.files.headers import names_column
from pyro_scholar.data.files.options import Options
from pyro_scholar.data.files.records import Record, Table, gather
from pyro_scholar.data.files.streams import PACKERS, EncodingError, Source, opened
from pyro_scholar.data.files.tables import FORMATS
from pyro_scholar.errors import InputError, listing

_TEXTS = {".txt", ".text", ".md", ".markdown", ".rst", ".docx", ""}
_UNREAD_TEXTS = {".pdf", ".doc", ".rtf", ".odt", ".pages", ".epub"}
# What systems, Office and Spark leave beside users' files.
_LITTER = re.compile(
    r"(\.|~\$|_committed_|_started_).*|thumbs\.db|desktop\.ini|__macosx"
    r"|_success|_temporary|_spark_metadata|(_common)?_metadata",
    re.IGNORECASE,
)
_ABOUT = re.compile(r"(readme|licen[cs]e)(\.\w+)?", re.IGNORECASE)
NOTES = 2  # files, such as a codebook, that may lie beside the smallest corpus


@dataclass
class Folder:
    """The files to read, by their paths from the folder. The account names the others."""

    path: Path
    files: dict[str, Path]
    has_tables: bool
    account: Account

    @classmethod
    def of(cls, path: Path, options: Options) -> "Folder":
        """It is of tables or of texts, whichever it has more of."""
        everything = _list_files(path)
        files = {name: file for name, file in everything.items() if not _ABOUT.fullmatch(file.name)}
        tables = _tables(files, options)
        texts = {name: file for name, file in files.items() if _suffix(file) in _TEXTS}
        has_tables = _are_shards(tables, {n: f for n, f in texts.items() if n not in tables})
        chosen = dict(sorted(tables.items(), key=_numbers_by_size)) if has_tables else texts
        if lost := _lost(_without_twins(files, chosen), len(chosen), has_tables):
            raise InputError(
                f"These files of {str(path)!r} would not be read: {listing(lost, 5)}. Save them as "
                ".txt or .docx if they are documents, and otherwise move them out."
            )
        if not chosen:
            raise InputError(f"The folder {str(path)!r} has no tables and no texts.")
        account = Account()
        reason = "not among the tables" if has_tables else "not among the texts"
        unread = pd.Index([name for name in everything if name not in chosen], name="file")
        account.leave_out(reason, unread, "file")
        return cls(path, chosen, has_tables, account)

    def read_texts(self, options: Options) -> Table:
        is_nested = any("/" in name for name in self.files)

        def records() -> Iterator[Record]:
            for row, (name, path) in enumerate(self.files.items(), start=1):
                cells = {"id": name}
                if is_nested:
                    cells["folder"] = name.rpartition("/")[0]
                with opened(path) as source:
                    yield row, _read_text(source, options.encoding), cells

        with self.in_one_encoding(options):
            documents, metadata = gather(records(), repr(str(self.path)))
        self.account.rows_read = len(metadata)
        return Table(options.text, documents, metadata, "file", account=self.account)

    @contextmanager
    def in_one_encoding(self, options: Options) -> Iterator[None]:
        """Advise no other encoding if that would garble the files for which this one is right."""
        try:
            yield
        except EncodingError as error:
            for name, path in self.files.items():
                if _suffix(path) != ".docx" and _needs_encoding(path, options.encoding):
                    advice = f" Other files, such as {name!r}, are right as they are."
                    raise EncodingError(error.without_advice(), advice) from None
            raise


def _needs_encoding(path: Path, encoding: str | None) -> bool:
    with suppress(InputError), opened(path) as source:
        return sum(not line.isascii() for line in source.lines(encoding)) > 0
    return False


def _list_files(folder: Path) -> dict[str, Path]:
    """Every file below it that is not hidden, by its relative path, in order."""

    def refuse(error: OSError) -> None:
        raise InputError(f"Cannot read {error.filename!r}: {error.strerror}.")

    found, seen = [], set()
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        if Path(parent).resolve() in seen:  # through another link
            folders.clear()
            continue
        seen.add(Path(parent).resolve())
        shown = [name for name in sorted(folders) if not _LITTER.fullmatch(name)]
        folders[:] = sorted(shown, key=lambda name: Path(parent, name).is_symlink())
        found += [Path(parent, n).relative_to(folder) for n in files if not _LITTER.fullmatch(n)]
    # Through bytes, so that the ids and their order do not depend on the locale.
    names = (os.fsencode(path.as_posix()).decode(errors="backslashreplace") for path in found)
    return {name: folder / path for name, path in sorted(zip(names, found, strict=True))}


def _suffix(path: Path) -> str:
    """That of a packed file's content."""
    return (Path(path.stem) if path.suffix.lower() in PACKERS else path).suffix.lower()


def _numbers_by_size(item: tuple[str, Path]) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), item[0])


def _without_twins(files: dict[str, Path], others: dict[str, Path]) -> list[str]:
    """a.pdf beside a.txt is its original, and a.json is about it."""
    stems = {file.with_suffix("") for file in others.values()}
    return [name for name, file in files.items() if file.with_suffix("") not in stems]


def _are_shards(tables: dict[str, Path], texts: dict[str, Path]) -> bool:
    n_tables = len(_without_twins(tables, texts))
    n_plain = sum(_suffix(file) == ".txt" for file in texts.values())
    return n_tables >= max(n_plain, len(texts) - NOTES, 1)


def _lost(unread: list[str], n_read: int, has_tables: bool) -> list[str]:
    """A PDF among texts may be a document, and so may files that outnumber those that are read."""
    types = {name: mimetypes.guess_type(name)[0] or "" for name in unread}
    unread = [name for name in unread if not types[name].startswith(("image", "audio", "video"))]
    if len(unread) > (n_read + NOTES if n_read else 0):
        return unread
    return [] if has_tables else [name for name in unread if _suffix(Path(name)) in _UNREAD_TEXTS]


def _tables(files: dict[str, Path], options: Options) -> dict[str, Path]:
    """A .txt file is one only if it has a header. The first few show whether any may."""

    def has_header(path: Path) -> bool:
        with suppress(EncodingError), opened(path) as source:
            cells = re.split(r'[,;\t|]|" "', next(source.lines(options.encoding), "")[:100_000])
            return len(cells) > 1 and names_column((c.strip('"\n') for c in cells), options.text)
        return False

    tables = {n: f for n, f in files.items() if _suffix(f) in FORMATS or f.suffix.lower() == ".zip"}
    plain = {n: f for n, f in tables.items() if _suffix(f) in _TEXTS and f.suffix.lower() != ".zip"}
    may_have = any(map(has_header, islice(plain.values(), 3)))
    return {n: f for n, f in tables.items() if n not in plain or (may_have and has_header(f))}


def _read_text(source: Source, encoding: str | None) -> str:
    content = io.StringIO()
    for line in _paragraphs(source) if source.suffix == ".docx" else source.lines(encoding):
        content.write(line)
        if content.tell() > limits.MAX_CHARACTERS:
            raise limits.too_long(source.where)
    return content.getvalue()


def _paragraphs(source: Source) -> list[str]:
    """Those of a Word file's body and its tables, with tracked changes accepted."""
    import docx

    try:
        source.check_archive()
        body = docx.Document(source.file).element.body
    except InputError:
        raise
    except Exception as error:  # It lets through whatever its zip and XML parsers raise.
        raise InputError(f"{source.where} is not a readable Word file: {error}") from None
    paragraphs = body.xpath(".//w:p[not(ancestor::w:p)]")
    runs = ".//w:r[not(ancestor::w:r | ancestor::w:del | ancestor::w:moveFrom)]"
    return ["".join(run.text for run in each.xpath(runs)) + "\n" for each in paragraphs]
