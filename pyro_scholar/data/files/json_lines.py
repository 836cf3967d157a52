"""JSON Lines as a table, with each value in JSON's own type."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from pyro_scholar.data import limits
from pyro_scholar.data.files.headers import column_name, require_column
from pyro_scholar.data.files.records import Record, Table, gather
from pyro_scholar.errors import InputError

_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_SURROGATE = re.compile("[\ud800-\udfff]")


def read_json_lines(lines: Iterable[str], text: str, where: str) -> Table:
    keys: dict[str, None] = {}
    found = None

    def records() -> Iterator[Record]:
        nonlocal found
        for line, record in _objects(lines, where):
            if not record.keys() <= keys.keys():
                keys.update(dict.fromkeys(record))
                limits.check_columns(len(keys), where)
                name = column_name(record, text)
                if found is not None and name not in (None, found):
                    raise InputError(
                        f"Line {line} of {where} has the key {name!r}, where earlier lines have "
                        f"{found!r}. Spell it one way."
                    )
                found = found or name
            yield line, record.pop(found or text, None), record

    documents, metadata = gather(records(), where)
    return Table(require_column(keys, text, "text", where) if keys else text, documents, metadata)


def _objects(lines: Iterable[str], where: str) -> Iterator[tuple[int, dict[str, Any]]]:
    decode = json.JSONDecoder(object_pairs_hook=_object).decode
    for line, content in enumerate(lines, start=1):
        if content.strip():
            try:
                record = decode(content)
                if not isinstance(record, dict):
                    raise ValueError("Expecting an object")
                # A text that was cut inside an emoji decodes to half of it, which UTF-8 refuses.
                if _ESCAPED_SURROGATE.search(content):
                    record = decode(
                        _SURROGATE.sub("\ufffd", json.dumps(record, ensure_ascii=False))
                    )
            except (ValueError, RecursionError) as error:
                cause = re.sub("( starting)? at$", "", str(getattr(error, "msg", error)))
                raise InputError(
                    f"Line {line} of {where} is not valid JSON Lines: {cause}. Each line must "
                    "hold one whole {...} object, and nothing else."
                ) from None
            yield line, record


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = {}
    for key, value in pairs:
        if key.strip() in record:
            raise ValueError(f"the key {key!r} is repeated")
        record[key.strip()] = value
    return record
