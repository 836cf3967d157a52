"""The scripts' kinds of file, each written whole or not at all."""

import json
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from pyro_scholar.errors import InputError
from pyro_scholar.files import replacing, write_atomically


def check_writable(folder: Path) -> None:
    """Try a file in the nearest folder that exists, so that a refused command leaves nothing."""
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(
            f"Cannot write in {str(nearest)!r}: {error.strerror}. Choose another folder."
        ) from None


def write_lines(path: Path, lines: Iterable[str]) -> None:
    """With no final newline, as the scripts write them."""
    write_atomically(path, "\n".join(lines).encode(errors="backslashreplace"))


def write_json(path: Path, values: list[Any]) -> None:
    write_lines(path, [json.dumps(values, indent=2)])


def write_arrays(path: Path, **arrays: Any) -> None:
    with replacing(path) as file:
        np.savez(file, **arrays)
