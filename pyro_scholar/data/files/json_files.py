"""JSON as a table."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import pandas as pd

from pyro_scholar.data import limits
from pyro_scholar.data.files.headers import column_name, require_column
from pyro_scholar.data.files.options import Options
from pyro_scholar.data.files.records import Record, Table, gather
from pyro_scholar.data.files.streams import Source
from pyro_scholar.errors import InputError

_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_SURROGATE = re.compile("[\ud800-\udfff]")


def read(source: Source, options: Options) -> Table:
    """An object on each line. A .json file may also hold one table as a whole."""
    if source.suffix == ".json":
        lines = source.lines(options.encoding, whole=True)
        top = list(islice(filter(None, map(str.strip, lines)), 2))
        if len(top) < 2 or not (top[0].startswith("{") and top[0].endswith("}")):
            records = enumerate(_whole_file(source, options), start=1)
            return _gather(records, source, options.text, "item")
    return _gather(_each_line(source, options), source, options.text, "line")


def _each_line(source: Source, options: Options) -> Iterator[tuple[int, dict[str, Any]]]:
    for line, content in enumerate(source.lines(options.encoding), start=1):
        if not content.strip():
            continue
        try:
            record = _decode(content)
            if not isinstance(record, dict):
                raise ValueError("Expecting an object")
        except (ValueError, RecursionError) as error:
            cause = re.sub("( starting)? at$", "", str(getattr(error, "msg", error)))
            raise InputError(
                f"Line {line} of {source.where} is not valid JSON Lines: {cause}. Each line must "
                "hold one whole {...} object, and nothing else."
            ) from None
        yield line, record


def _whole_file(source: Source, options: Options) -> list[dict[str, Any]]:
    content = "".join(source.lines(options.encoding, whole=True))
    try:
        rows = _decode(content)
        if isinstance(rows, dict):
            rows = _rows_of_object(rows, options.text)
    except (ValueError, TypeError, RecursionError) as error:
        cause = str(error).removesuffix(".")
        raise InputError(f"{source.where} is not valid JSON for a table: {cause}.") from None
    if not isinstance(rows, list) or not all(isinstance(row, dict | str) for row in rows):
        raise InputError(f"{source.where} must hold an array of {{...}}, one for each document.")
    return [row if isinstance(row, dict) else {options.text: row} for row in rows]


def _rows_of_object(content: dict[str, Any], text: str) -> list[Any]:
    """An array of rows beside other keys, as web services give it, or one of pandas's layouts."""
    for rows in content.values():
        is_array = isinstance(rows, list) and rows and isinstance(rows[0], dict)
        if is_array and column_name(rows[0], text):
            return rows
    if {"columns", "data"} <= content.keys():
        frame = pd.DataFrame(content["data"], columns=content["columns"], dtype=object)
    elif all(isinstance(row, dict) and column_name(row, text) for row in content.values()):
        return [{"index" if column_name(r, "id") else "id": key} | r for key, r in content.items()]
    elif isinstance(content.get(column_name(content, text)), list | dict):
        frame = pd.DataFrame(content, dtype=object)
    else:
        return [content]
    return frame.to_dict("records")


def _gather(
    objects: Iterable[tuple[int, dict[str, Any]]], source: Source, text: str, unit: str
) -> Table:
    keys: dict[str, None] = {}

    def records() -> Iterator[Record]:
        found = None
        cells = 0
        for count, (line, record) in enumerate(objects, start=1):
            if not record.keys() <= keys.keys():
                keys.update(dict.fromkeys(record))
                limits.check_columns(len(keys), source.where)
                name = column_name(record, text)
                if found is not None and name not in (None, found):
                    raise InputError(
                        f"{unit.title()} {line} of {source.where} has the key {name!r}, where "
                        f"earlier ones have {found!r}. Spell it one way."
                    )
                found = found or name
            cells += len(record)
            limits.check_blanks(count * len(keys), cells, source.where)
            yield line, record.pop(found or text, None), record

    documents, metadata = gather(records(), source.where)
    text = require_column(keys, text, "text", source.where) if keys else text
    return Table(text, documents, metadata, unit, is_ragged=True)


def _decode(content: str) -> Any:
    value = _DECODER.decode(content)
    # A text that was cut inside an emoji decodes to half of it, which UTF-8 refuses.
    if _ESCAPED_SURROGATE.search(content):
        value = _DECODER.decode(_SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False)))
    return value


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = {key.strip(): value for key, value in pairs}
    if len(record) < len(pairs):
        raise ValueError("a key is repeated")
    return record


_DECODER = json.JSONDecoder(object_pairs_hook=_object)
