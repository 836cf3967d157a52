"""Word vectors for a vocabulary, from a file, a mapping or a sentence-transformers model.

Files are streamed, and only the wanted words are kept. The format is told from the content.
"""

import codecs
import gzip
import os
import re
import unicodedata
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from io import BufferedIOBase
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyro_scholar.data.text.embedder import embed_starts
from pyro_scholar.errors import InputError, listing

MAX_DIMENSION = 20_000
MAX_LINE_BYTES = 1 << 20

Vectors = NDArray[np.float32]
Source = str | os.PathLike[str] | Mapping[str, Any]
# A word and its values, not yet parsed, and its line in a text file.
_Entry = tuple[str, Any, int | None]

_FORMATS = (
    "Word vectors must be word2vec (text or binary), GloVe or fastText .vec, or gzips of them"
)
_REFUSED = {
    rb"\x80[\x02-\x05]": "a pickle, which could run code (use gensim's save_word2vec_format)",
    rb"\x93NUMPY": "a NumPy array, which holds no words (pass a mapping of word to vector)",
    rb"\xba\x16\x4f\x2f": "a fastText model (use the .vec file that comes with it)",
    rb"PK\x03\x04|BZh\d1AY|\xfd7zXZ": "an archive (unpack it first)",
    rb"\xff\xfe|\xfe\xff": "UTF-16 text (save it as UTF-8)",
}
_SUFFIX = re.compile(r"\.(txt|vec|bin|gz|bz2|xz|zip|w2v|[ct]sv|np[yz]|pkl|pickle|kv|model)$", re.I)
_HEADER = re.compile(rb"\s*(\d{1,12})[ \t]+(\d{1,12})\s*")
_NUMBER = re.compile(rb"[-+]?((\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|nan|inf)", re.I)
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f\ufffd]")


def load_vectors(
    source: Source, vocabulary: Sequence[str], device: str = "cpu"
) -> tuple[Vectors, NDArray[np.bool_]]:
    """Vectors [V, dim], with zero rows for words the source lacks, and which words it has [V]."""
    if not len(vocabulary):
        raise InputError("Word vectors need a vocabulary, and this one is empty.")
    if isinstance(source, Mapping):
        entries = ((str(word), values, None) for word, values in source.items())
        return _select(entries, vocabulary, "the mapping")
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            "Word vectors must be a path, a mapping of word to vector or the name of a "
            f"sentence-transformers model, not {type(source).__name__}."
        )
    path = Path(source).expanduser()
    try:
        if _is_model(source, path):
            texts = [word.replace("_", " ") for word in vocabulary]
            name = str(path) if path.is_dir() else str(source)
            return embed_starts(name, texts, device), np.ones(len(vocabulary), bool)
        with path.open("rb") as raw:
            file = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
            return _select(_entries(file, str(path)), vocabulary, str(path))
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path} is cut short or damaged: {error}.") from None
    except OSError as error:
        raise InputError(f"Cannot read word vectors from {path}: {error.strerror}.") from None


def _is_model(source: object, path: Path) -> bool:
    if path.exists():
        return (path / "modules.json").is_file()
    named = isinstance(source, str) and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source)
    return bool(named) and not _SUFFIX.search(path.name)


def _spelling(word: str) -> str:
    return unicodedata.normalize("NFC", word).replace(" ", "_")


def _select(
    entries: Iterable[_Entry], vocabulary: Sequence[str], name: str
) -> tuple[Vectors, NDArray[np.bool_]]:
    """Keep each word's best entry: exact, else in the same case, else the first in any case."""
    words = list(vocabulary)
    wanted = defaultdict(list)
    for row, word in enumerate(words):
        wanted[_spelling(word).lower()].append(row)
    found: dict[int, tuple[int, Vectors]] = {}
    width = None
    for word, values, line in entries:
        spelling = _spelling(word)
        for row in wanted.get(spelling.lower(), ()):
            distance = (word != words[row]) + (spelling != _spelling(words[row]))
            if row not in found or distance < found[row][0]:
                place = f"line {line} of {name}" if line else name
                vector = _vector(values, width, f"The vector of {word!r} in {place}")
                found[row], width = (distance, vector), len(vector)
    if width is None:
        raise InputError(
            f"No word of the vocabulary has a vector in {name}. The words are {listing(words)}."
        )
    vectors, covered = np.zeros((len(words), width), np.float32), np.zeros(len(words), bool)
    for row, (_, vector) in found.items():
        vectors[row], covered[row] = vector, True
    return vectors, covered


def _vector(values: Any, width: int | None, what: str) -> Vectors:
    try:
        with np.errstate(over="ignore"):
            vector = np.asarray(values, dtype=np.float32)
    except (TypeError, ValueError):
        raise InputError(f"{what} holds something that is not a number.") from None
    if vector.ndim != 1 or not vector.size or not np.isfinite(vector).all():
        raise InputError(f"{what} must be one row of finite numbers.")
    if width not in (None, len(vector)):
        raise InputError(f"{what} has {len(vector)} values, but others have {width}.")
    return vector


def _entries(file: BufferedIOBase, name: str) -> Iterator[_Entry]:
    start = file.read(16)
    for magic, what in _REFUSED.items():
        if re.match(magic, start):
            raise InputError(f"{name} is {what}. {_FORMATS}.")
    origin = file.seek(len(codecs.BOM_UTF8) if start.startswith(codecs.BOM_UTF8) else 0)
    first = file.readline(MAX_LINE_BYTES)
    header = _HEADER.fullmatch(first)
    width = int(header[2]) if header else _trailing_numbers(first)
    if not 0 < width <= MAX_DIMENSION:
        raise InputError(
            f"Line 1 of {name} is neither a header nor a word with 1 to {MAX_DIMENSION:,} values. "
            f"{_FORMATS}."
        )
    if not header:
        file.seek(origin)
        yield from _text_entries(file, name, width, first_line=1)
        return
    sample = file.read(MAX_LINE_BYTES)
    file.seek(origin + len(first))
    if _is_text(sample, width):
        entries = _text_entries(file, name, width, first_line=2)
    else:
        entries = _binary_entries(file, name, width)
    count = 0
    for entry in entries:
        count += 1
        yield entry
    if count != int(header[1]):
        raise InputError(
            f"Line 1 of {name} promises {int(header[1]):,} words, but the file holds {count:,}. "
            "It was cut short or altered."
        )


def _trailing_numbers(line: bytes) -> int:
    fields = line.split()[:0:-1]
    return next((i for i, field in enumerate(fields) if not _NUMBER.fullmatch(field)), len(fields))


def _is_text(sample: bytes, width: int) -> bool:
    """Whether the records start with written numbers, or at least hold nothing but text."""
    lines = sample.split(b"\n", 3)[:3]
    if any(_trailing_numbers(line) >= min(width, 2) for line in lines):
        return True
    return not _CONTROL.search(codecs.getincrementaldecoder("utf-8")("replace").decode(sample))


def _text_entries(file: BufferedIOBase, name: str, width: int, first_line: int) -> Iterator[_Entry]:
    lines = iter(lambda: file.readline(MAX_LINE_BYTES), b"")
    for number, line in enumerate(lines, first_line):
        if len(line) == MAX_LINE_BYTES:
            raise InputError(f"Line {number} of {name} is longer than {MAX_LINE_BYTES:,} bytes.")
        # As bytes, so that a no-break space stays inside its word.
        fields = line.split()
        if not fields:
            continue
        word, values = fields[:-width], fields[-width:]
        # A phrase may end in a whole number, as "apollo 11" does, if the values are not whole.
        surplus = (
            len(word) > 1
            and _NUMBER.fullmatch(word[-1])
            and not (word[-1].isdigit() and all(b"." in value for value in values))
        )
        if not word or surplus or not _NUMBER.fullmatch(values[0]):
            raise InputError(
                f"Line {number} of {name} is not a word and {width} numbers. The file is cut "
                "short, or its lines differ in length."
            )
        yield b" ".join(word).decode(errors="replace"), values, number


def _binary_entries(file: BufferedIOBase, name: str, width: int) -> Iterator[_Entry]:
    """Each record is a word, a space and little-endian float32s, and perhaps a newline."""
    record = re.compile(rb"\n?([^ \n\x00]{0,1000}) (.{%d})" % (4 * width), re.DOTALL)
    buffer, count = b"", 0
    while chunk := file.read(MAX_LINE_BYTES):
        buffer, end = buffer + chunk, 0
        while match := record.match(buffer, end):
            end, count = match.end(), count + 1
            yield match[1].decode(errors="replace"), np.frombuffer(match[2], "<f4"), None
        buffer = buffer[end:]
        if len(buffer) > MAX_LINE_BYTES:
            break
    if buffer not in (b"", b"\n"):
        raise InputError(f"{name} is cut short or damaged at word {count + 1:,}.")
