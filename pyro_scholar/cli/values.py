"""From a flag's text to its value."""

import argparse
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pyro_scholar.errors import InputError
from pyro_scholar.fitting import definitions

_PYTHON_WORDS = {"True": "true", "False": "false", "None": "null"}


def given(args: argparse.Namespace, names: Iterable[str]) -> dict[str, Any]:
    """Those of the options that the user set. The library has the defaults of the others."""
    return {name: value for name in names if (value := getattr(args, name, None)) is not None}


def path(text: str) -> Path:
    return Path(text).expanduser()


def count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number, 0 or more, not {text!r}")
    return int(text)


def n_topics(text: str) -> int | str:
    if text.strip().lower() == "auto":
        return "auto"
    try:
        return int(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected a whole number or auto, not {text!r}") from None


def number(text: str) -> int | float:
    """Keep 1, a count, apart from 1.0, a share."""
    return int(text) if text.isdecimal() else float(text)


def pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not key or not equals:
        raise argparse.ArgumentTypeError(f"expected a name, = and a value, not {text!r}")
    return key, value


def option(text: str) -> tuple[str, Any]:
    """KEY=VALUE, where the value is JSON or else plain text."""
    key, value = pair(text)
    try:
        return key.replace("-", "_"), json.loads(_PYTHON_WORDS.get(value, value))
    except ValueError as error:
        if value.startswith(("[", "{")):
            raise argparse.ArgumentTypeError(f"{value!r} is not valid JSON: {error}") from None
        return key.replace("-", "_"), value


def words(text: str) -> list[str]:
    """A file with one entry on a line, or entries between commas."""
    if not (text.endswith(".txt") or "/" in text or ("," not in text and path(text).is_file())):
        return [word.strip() for word in text.split(",") if word.strip()]
    try:
        content = path(text).read_bytes()
        lines = content.decode(json.detect_encoding(content)).splitlines()
    except UnicodeError:
        raise InputError(f"{text!r} is not UTF-8 text. Save it as that.") from None
    return [line.strip() for line in lines if line.strip()]


def code(text: str) -> Any:
    """The class or function that FILE.py:NAME names. This runs the file."""
    file, _, name = text.rpartition(":")
    if not file.endswith(".py"):
        raise InputError(f"Name your own code as FILE.py:NAME, not {text!r}.")
    found = getattr(definitions.import_file(path(file)), name, None)
    if not callable(found):
        raise InputError(f"{file!r} has no class or function {name!r}.")
    return found
