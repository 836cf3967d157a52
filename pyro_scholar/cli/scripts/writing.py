"""The scripts' kinds of file, each written whole or not at all."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from pyro_scholar.core.files import replacing, write_atomically


def write_lines(path: Path, lines: Iterable[str]) -> None:
    """With no final newline, as the scripts write them."""
    write_atomically(path, "\n".join(lines).encode(errors="backslashreplace"))


def write_json(path: Path, values: list[Any]) -> None:
    write_lines(path, [json.dumps(values, indent=2)])


def write_arrays(path: Path, **arrays: Any) -> None:
    with replacing(path) as file:
        np.savez(file, **arrays)
