"""preprocess_data.py: from JSON Lines to counts, ids and one-hot fields."""

import csv
import glob
import io
import json
import tempfile
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from pyro_scholar.cli.scripts.tokenizer import Tokenizer, stop_words
from pyro_scholar.cli.scripts.writing import write_arrays, write_json, write_lines
from pyro_scholar.core.files import check_writable
from pyro_scholar.data.files.processed import VOCABULARY, read_text
from pyro_scholar.errors import InputError, listing, warn


@dataclass
class Documents:
    ids: list[Any]
    words: list[Counter[str]]
    fields: dict[str, list[Any]]  # None where a document has no value


def main(args: Namespace) -> None:
    _check_flags(args)
    check_writable(args.output)
    rules = args.min_length, args.keep_num, args.keep_alphanum, args.strip_html, not args.no_lower
    tokenizer = Tokenizer(stop_words(args.stopwords), *rules)
    paths = {args.train_prefix: args.train} | ({args.test_prefix: args.test} if args.test else {})
    splits = {prefix: _read(path, tokenizer, args.label) for prefix, path in paths.items()}
    vocabulary = _vocabulary([words for split in splits.values() for words in split.words], args)
    levels = {
        field: _levels(field, chain.from_iterable(s.fields[field] for s in splits.values()))
        for field in args.label
    }

    folder: Path = args.output
    vocabulary_path = folder / f"{args.train_prefix}{VOCABULARY}"
    _move_aside(_outdated(folder, vocabulary_path, vocabulary, splits, args.label), folder)
    write_json(vocabulary_path, vocabulary)
    for prefix, split in splits.items():
        write_json(folder / f"{prefix}.ids.json", split.ids)
        _write_counts(folder / f"{prefix}.npz", split, vocabulary)
        for field in args.label:
            _write_field(folder, prefix, field, split, levels[field])


def _check_flags(args: Namespace) -> None:
    if args.test and args.test_prefix == args.train_prefix:
        raise InputError("--train-prefix and --test-prefix must differ, or the files would clash.")
    if clashes := [field for field in args.label if f"{field}_vector" in args.label]:
        raise InputError(f"The files of {clashes[0]!r} and '{clashes[0]}_vector' would clash.")
    if not args.test and args.test_prefix != "test":
        warn("--test-prefix has no effect without --test.")


def _read(path: Path, tokenizer: Tokenizer, fields: list[str]) -> Documents:
    where = repr(str(path))
    lines, ids, words = [], [], []
    values: dict[str, list[Any]] = {field: [] for field in fields}
    # str.splitlines would also split at U+2028, which JSON strings may hold.
    for line, content in enumerate(read_text(path).split("\n"), start=1):
        if content.strip():
            record = _record(content, fields, f"Line {line} of {where}")
            lines.append(line)
            ids.append(record.get("id"))
            words.append(Counter(tokenizer(record["text"] or "")))
            for field in fields:
                values[field].append(record.get(field))
    if not ids:
        raise InputError(f"{where} has no documents.")
    if ids.count(None) == len(ids):
        ids = [str(row) for row in range(len(ids))]
    elif None in ids:
        print(
            f"{ids.count(None):,} documents of {where} have no id, and are named for their lines."
        )
        ids = [f"line-{line}" if id is None else id for line, id in zip(lines, ids, strict=True)]
    if repeated := [id for id, times in Counter(ids).items() if times > 1]:
        warn(f"{where} repeats the ids {listing(repeated, 5)}. Results cannot be joined on them.")
    return Documents(ids, words, values)


def _record(content: str, fields: list[str], where: str) -> dict[str, Any]:
    try:
        # pandas and Python write a missing number as NaN.
        record = json.loads(content, parse_constant=lambda t: None if t == "NaN" else float(t))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{where} is not valid JSON: {getattr(error, 'msg', error)}.") from None
    if not isinstance(record, dict) or not isinstance(record.get("text", 0), str | None):
        raise InputError(f'{where} must be a JSON object whose "text" is a string.')
    for field in ("id", *fields):
        if isinstance(record.get(field), list | dict):
            raise InputError(f"{where} has several values for {field!r}. Give it one.")
    return record


def _vocabulary(documents: list[Counter[str]], args: Namespace) -> list[str]:
    frequencies = Counter(chain.from_iterable(documents))
    # Ties stay in order of first appearance, so the cut does not depend on the hash seed.
    ranked = [
        word
        for word, count in frequencies.most_common()
        if count >= args.min_doc_count and count / len(documents) <= args.max_doc_freq
    ]
    if not ranked:
        advice = "--min-doc-count or --max-doc-freq"
        if not frequencies:
            advice = "--min-length or --stopwords. For letters outside ASCII, add --keep-alphanum"
        raise InputError(f"No words are left. Change {advice}.")
    vocabulary = sorted(ranked[: args.vocab_size])
    print(f"Kept {len(vocabulary):,} of {len(frequencies):,} words.")
    return vocabulary


def _levels(field: str, values: Iterable[Any]) -> list[Any]:
    levels = [value for value in dict.fromkeys(values) if value is not None]
    if not levels:
        raise InputError(f"No document has a value for {field!r}. Check the names in --label.")
    if len(kinds := {isinstance(level, str): level for level in levels}) > 1:
        raise InputError(
            f"The field {field!r} mixes strings and numbers, such as {kinds[True]!r} and "
            f"{kinds[False]!r}. Write all its values one way, and null for a missing one."
        )
    return sorted(levels)


def _write_counts(path: Path, split: Documents, vocabulary: list[str]) -> None:
    place = {word: column for column, word in enumerate(vocabulary)}
    rows = [
        np.array(sorted((place[w], n) for w, n in words.items() if w in place), np.int64)
        for words in split.words
    ]
    sizes, (columns, counts) = list(map(len, rows)), np.concatenate(rows, None).reshape(-1, 2).T
    write_arrays(
        path,
        row=np.repeat(np.arange(len(rows), dtype=np.int32), sizes),
        col=columns.astype(np.int32),
        data=counts,
        shape=np.array([len(rows), len(vocabulary)], np.int64),
    )
    print(f"Wrote {path}: {len(rows):,} documents, {len(vocabulary):,} words.")
    if empty := [id for id, size in zip(split.ids, sizes, strict=True) if not size]:
        print(f"{len(empty):,} of them have no word of the vocabulary: {listing(empty, 5)}.")


def _write_field(
    folder: Path, prefix: str, field: str, split: Documents, levels: list[Any]
) -> None:
    one_hot, vector = (folder / f"{prefix}.{field}{end}.csv" for end in ("", "_vector"))
    values = split.fields[field]
    _write_csv(one_hot, levels, split.ids, ([int(v == level) for level in levels] for v in values))
    if len(levels) == 2:
        codes = ([None if value is None else levels.index(value)] for value in values)
        _write_csv(vector, [field], split.ids, codes)
    else:
        vector.unlink(missing_ok=True)  # from a time when the field had two levels
    if absent := [id for id, value in zip(split.ids, values, strict=True) if value is None]:
        print(
            f"{len(absent):,} documents have no {field!r}, so their rows in {one_hot.name} are "
            f"zeros: {listing(absent, 5)}."
        )


def _write_csv(path: Path, names: list[Any], ids: list[Any], rows: Iterable[list[Any]]) -> None:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["", *names])
    writer.writerows([id, *row] for id, row in zip(ids, rows, strict=True))
    write_lines(path, [text.getvalue()])


def _differs(path: Path, values: list[Any]) -> bool:
    """Whether an earlier run left another list there."""
    with suppress(FileNotFoundError, ValueError):
        return json.loads(path.read_bytes()) != values
    return False


def _outdated(
    folder: Path,
    vocabulary_path: Path,
    vocabulary: list[str],
    splits: dict[str, Documents],
    fields: list[str],
) -> list[Path]:
    """Counts of another vocabulary and tables of other documents, which this run will not write."""
    paths = []
    if _differs(vocabulary_path, vocabulary):
        others = (path for path in folder.glob("*.npz") if path.stem not in splits)
        paths += [path for path in others if not path.with_suffix(VOCABULARY).exists()]
    for prefix, split in splits.items():
        if _differs(folder / f"{prefix}.ids.json", split.ids):
            own = [f"{prefix}.{field}{end}.csv" for field in fields for end in ("", "_vector")]
            tables = folder.glob(f"{glob.escape(prefix)}.*.csv")
            paths += [path for path in tables if path.name not in own]
    return sorted(paths)


def _move_aside(paths: list[Path], folder: Path) -> None:
    """They are not deleted, because users put files of their own in this folder."""
    if paths:
        place = Path(tempfile.mkdtemp(prefix="outdated-", dir=folder))
        for path in paths:
            path.rename(place / path.name)
        print(f"Moved to {place}, as they no longer match: {listing(p.name for p in paths)}.")
