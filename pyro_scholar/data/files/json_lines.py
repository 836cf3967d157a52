"""JSON as a table, with each value in JSON's own type."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

from pyro_scholar.data import limits
from pyro_scholar.data.files.headers import column_name, require_column
from pyro_scholar.data.files.records import Record, Table, gather
from pyro_scholar.data.files.streams import Source
from pyro_scholar.errors import InputError

_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_SURROGATE = re.compile("[\ud800-\udfff]")


def read_json(source: Source, encoding: str | None, text: str) -> Table:
    """An object on each line. A .json file may also be one array, or one object of columns."""
    where, lines = source.where, partial(source.lines, encoding)
    if source.suffix != ".json":
        return _gather(_objects(lines(), where), text, where)
    top = list(islice(filter(None, map(str.strip, source.lines(encoding, whole=True))), 2))
    if len(top) > 1 and top[0].startswith("{") and top[0].endswith("}"):
        return _gather(_objects(lines(), where), text, where)
    try:
        content = _decode("".join(source.lines(encoding, whole=True)))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{where} is not valid JSON: {error}.") from None
    return _gather(enumerate(_records(content, text, where), start=1), text, where, "Item")


def _records(content: Any, text: str, where: str) -> list[dict[str, Any]]:
    content = _unwrap(content, text, where) if isinstance(content, dict) else content
    if not isinstance(content, list) or not all(isinstance(r, dict | str) for r in content):
        raise InputError(f"{where} must hold an array of {{...}} objects, one for each document.")
    return [record if isinstance(record, dict) else {text: record} for record in content]


def _unwrap(content: dict[str, Any], text: str, where: str) -> Any:
    """The rows of {"data": [...]} and its like, and of each form that pandas writes."""
    own, values = content.get(column_name(content, text)), list(content.values())
    if isinstance(own, list | dict):
        return _rows_of_columns(content, where)
    arrays = [v for v in values if isinstance(v, list) and v and isinstance(v[0], dict)]
    named = [rows for rows in arrays if column_name(rows[0], text) is not None]
    if len(arrays := named or arrays * (own is None)) == 1:
        return arrays[0]
    if all(isinstance(row, dict) and column_name(row, text) is not None for row in values):
        return [
            {"id" if column_name(r, "id") is None else "index": k} | r for k, r in content.items()
        ]
    names, rows = content.get("columns"), content.get("data")
    if isinstance(names, list) and isinstance(rows, list):
        with suppress(TypeError, ValueError):
            return [_object(list(zip(map(str, names), row, strict=True))) for row in rows]
    return [content]


def _rows_of_columns(content: dict[str, Any], where: str) -> list[dict[str, Any]]:
    """A single value holds for every row."""
    lengths = {name: len(value) for name, value in content.items() if isinstance(value, list)}
    if len(set(lengths.values())) > 1:
        raise InputError(f"The columns of {where} differ in length: {lengths!s:.200}.")
    each = {k: dict(enumerate(v)) if isinstance(v, list) else v for k, v in content.items()}
    rows = dict.fromkeys(row for v in each.values() if isinstance(v, dict) for row in v)
    return [{k: v.get(row) if isinstance(v, dict) else v for k, v in each.items()} for row in rows]


def _gather(
    objects: Iterable[tuple[int, dict[str, Any]]], text: str, where: str, unit: str = "Line"
) -> Table:
    keys: dict[str, None] = {}
    found = None

    def records() -> Iterator[Record]:
        nonlocal found
        for line, record in objects:
            if not record.keys() <= keys.keys():
                keys.update(dict.fromkeys(record))
                limits.check_columns(len(keys), where)
                name = column_name(record, text)
                if found is not None and name not in (None, found):
                    raise InputError(
                        f"{unit} {line} of {where} has the key {name!r}, where earlier lines have "
                        f"{found!r}. Spell it one way."
                    )
                found = found or name
            yield line, record.pop(found or text, None), record

    documents, metadata = gather(records(), where)
    text = require_column(keys, text, "text", where) if keys else text
    return Table(text, documents, metadata, is_ragged=True)


def _objects(lines: Iterable[str], where: str) -> Iterator[tuple[int, dict[str, Any]]]:
    for line, content in enumerate(lines, start=1):
        if content.strip():
            try:
                if not isinstance(record := _decode(content), dict):
                    raise ValueError("Expecting an object")
            except (ValueError, RecursionError) as error:
                cause = re.sub("( starting)? at$", "", str(getattr(error, "msg", error)))
                raise InputError(
                    f"Line {line} of {where} is not valid JSON Lines: {cause}. Each line must "
                    "hold one whole {...} object, and nothing else."
                ) from None
            yield line, record


def _decode(content: str) -> Any:
    value = _DECODER.decode(content)
    # A text that was cut inside an emoji decodes to half of it, which UTF-8 refuses.
    if _ESCAPED_SURROGATE.search(content):
        value = _DECODER.decode(_SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False)))
    return value


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = {}
    for key, value in pairs:
        if key.strip() in record:
            raise ValueError(f"the key {key!r} is repeated")
        record[key.strip()] = value
    return record


_DECODER = json.JSONDecoder(object_pairs_hook=_object)
