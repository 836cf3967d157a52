"""JSON as a table, with each value in JSON's own type."""

import json
import re
from collections.abc import Iterable, Iterator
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
    if isinstance(content, dict):
        kinds = {
            (type(v), len(v)) if isinstance(v, list | dict) else None for v in content.values()
        }
        if column_name(content, text) is None and (inner := _lists_of_objects(content)):
            content = content[inner]
        elif len(kinds) == 1 and None not in kinds:  # columns, as pandas writes by default
            each = {k: dict(enumerate(v)) if isinstance(v, list) else v for k, v in content.items()}
            rows = dict.fromkeys(row for column in each.values() for row in column)
            content = [{name: column.get(row) for name, column in each.items()} for row in rows]
        else:
            content = [content]
    if not isinstance(content, list) or not all(isinstance(r, dict | str) for r in content):
        raise InputError(f"{where} must hold an array of {{...}} objects, one for each document.")
    return [record if isinstance(record, dict) else {text: record} for record in content]


def _lists_of_objects(content: dict[str, Any]) -> str | None:
    """The key of the one array of objects, as in {"data": [...]}."""
    keys = [k for k, v in content.items() if isinstance(v, list) and v and isinstance(v[0], dict)]
    return keys[0] if len(keys) == 1 else None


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
    return Table(require_column(keys, text, "text", where) if keys else text, documents, metadata)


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
