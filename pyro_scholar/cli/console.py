"""What the user sees: plain notes, flags in place of Python's options, and streams that last."""

import os
import re
import shlex
import sys
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO

from pyro_scholar.errors import ScholarWarning

# Every other flag is the option's own name, with hyphens.
_RENAMED = {
    "n_topics": "-k",
    "random_state": "--seed",
    "labels": "--label",
    "model_options": "--model-option",
    "guide_options": "--guide-option",
}
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_VALUE = rf"{_QUOTED}|\d+(?:\.\d+)?|\.\.\.|"
# One pass from left to right, in which a quotation is matched whole and so never looked into.
_PHRASE = re.compile(
    rf"""(?<![^\s(])(?:
        (?:{_QUOTED})(?!\w)
      | (?P<python>[\w.]+\([^()]*\),\ or\ (?=--))
      | families\.Multilabel\(separator=(?P<separator>{_QUOTED})\)
      | load\(folder,\ families=\{{(?P<label>{_QUOTED}):\ (?P<family>\w+)\(\)\}}\)
      | (?P<call>Preprocessing\(|(?:ps\.)?load\(folder,\ )?
        `?(?P<option>[a-z_]+)=(?P<value>{_VALUE})(?![\w/=]|\.\w)(?(call)\))
        (?:`(?:\ of\ `Corpus\.read`)?)?
      | the\ recipe's\ (?P<setting>[a-z]+_\w+)
    )""",
    re.VERBOSE,
)


def with_flags(message: str, options: Collection[str]) -> str:
    """Reword a library's message, so that it names the flags of those options."""

    def reword(match: re.Match[str]) -> str:
        if match["python"]:  # the message goes on to give the flag itself
            return ""
        if match["separator"]:
            return "--label " + shlex.quote(f"COL:multilabel={match['separator'][1:-1]}")
        if match["family"]:
            return "--family " + shlex.quote(f"{match['label'][1:-1]}=FILE.py:{match['family']}")
        if match["setting"] and "recipe_options" in options:
            return f"--recipe-option {match['setting']}"
        if match["option"] not in options:
            return match[0]
        flag = _RENAMED.get(match["option"], "--" + match["option"].replace("_", "-"))
        value = match["value"]
        if value.startswith(("'", '"')):
            value = shlex.quote(value[1:-1])
        return f"{flag} {value}" if value.strip(".") else flag

    return _PHRASE.sub(reword, message)


def is_leader() -> bool:
    """False in all but the first of the processes that `torchrun` starts."""
    return "TORCHELASTIC_RUN_ID" not in os.environ or os.environ["RANK"] == "0"


@contextmanager
def plain_warnings(options: Collection[str]) -> Iterator[None]:
    """Show each warning once, on one line."""
    shown: set[str] = set()

    def show(message: Warning | str, *where: Any, **more: Any) -> None:
        text = with_flags(str(message), options).replace("\n", " ")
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
        except BrokenPipeError:  # Python flushes again at exit, and that must go somewhere too.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.stream.fileno())
        return len(text)

    def flush(self) -> None:
        """Every write is flushed."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)
