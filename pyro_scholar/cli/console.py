"""What the user sees: plain notes, flags in place of Python's options, and streams that last."""

import errno
import os
import shlex
import sys
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO

from pyro_scholar.distributed.team import is_leader
from pyro_scholar.errors import Message, Option, ScholarWarning

# Every other flag is the option's own name, with hyphens. One that is repeated is singular.
_RENAMED = {"n_topics": "-k", "random_state": "--seed", "labels": "--label"}
_CLOSED_PIPE = (errno.EPIPE, errno.EINVAL)  # Windows gives the second


def with_flags(message: object, options: Collection[str]) -> str:
    """The text of an error or a warning, with a flag for each of those options that it names."""

    def spell(part: object) -> str:
        if not isinstance(part, Option) or part.name not in options:
            return str(part)
        name = part.name.replace("_options", "_option").replace("_", "-")
        flag = _RENAMED.get(part.name, f"--{name}")
        if part.value is False:
            return f"--no-{name}"
        return flag if part.value is None else f"{flag} {shlex.quote(str(part.value))}"

    return "".join(map(spell, Message(message).parts))


@contextmanager
def plain_warnings(options: Collection[str]) -> Iterator[None]:
    """Show each warning once, on one line."""
    shown: set[str] = set()

    def show(message: Warning | str, *where: Any, **more: Any) -> None:
        text = with_flags(message, options).replace("\n", " ")
        if text not in shown and is_leader():
            print(f"Note: {text}", file=sys.stderr)
        shown.add(text)

    with warnings.catch_warnings(action="always", category=ScholarWarning):
        warnings.showwarning = show
        yield


@contextmanager
def forgiving_streams() -> Iterator[None]:
    """Keep a closed pipe, or a word that the terminal cannot show, from ending a fit."""
    output, errors = _Forgiving(sys.stdout), _Forgiving(sys.stderr)
    with redirect_stdout(output), redirect_stderr(errors):
        yield


class _Forgiving:
    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def write(self, text: str) -> int:
        encoding = self.stream.encoding or "utf-8"
        try:
            self.stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
            self.stream.flush()
        except OSError as error:
            if error.errno not in _CLOSED_PIPE:
                raise
            # Python flushes again at exit, and that must go somewhere too.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.stream.fileno())
        return len(text)

    def flush(self) -> None:
        """Every write is flushed."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)
