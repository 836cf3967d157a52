"""What the library raises and warns."""

import inspect
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import takewhile


@dataclass(frozen=True)
class Option:
    """An argument that a message is about. The command line gives its flag in its place.

    Attributes:
        value: A value to suggest.
        python: How to give it in Python, if not as `name=value`.
    """

    name: str
    value: object = None
    python: str = ""

    def __str__(self) -> str:
        return self.python or f"{self.name}={'' if self.value is None else repr(self.value)}"


class Message(Exception):
    """Text, and the options that it names, in order. A message among the parts gives its own."""

    def __init__(self, *parts: object) -> None:
        super().__init__("".join(map(str, parts)))
        self.parts: tuple[str | Option, ...] = ()
        for part in parts:
            own = part if isinstance(part, Option) else str(part)
            self.parts += part.parts if isinstance(part, Message) else (own,)


class InputError(Message, ValueError):
    """A mistake in the caller's data or settings. The message names the cause."""

    def without_advice(self) -> "InputError":
        """Up to the sentence that names an option, for a caller who does not have that option."""
        before = list(map(str, takewhile(lambda part: isinstance(part, str), self.parts)))
        cause = "".join(before).rpartition(". ")[0]
        return InputError(cause, ".") if cause and len(before) < len(self.parts) else self


class NoColumnError(InputError):
    """A file or table lacks the column that an option names."""


class TrainingError(Message, RuntimeError):
    """A fit that could not go on. The message gives advice."""


class ScholarWarning(Message, UserWarning):
    """Something the caller should know about a result that is still usable."""


class VerdictWarning(ScholarWarning):
    """A fit whose verdict is not ok."""


def must_be(name: str, expected: str, value: object) -> InputError:
    """The error for an argument that has the wrong value."""
    return InputError(Option(name), f" must be {expected}, not {value!r:.80}.")


def model_option(key: str, value: str) -> Option:
    """An example of one of a model's own options. The value is written as JSON."""
    return Option("model_options", f"{key}={value}", f'model_options={{"{key}": {value}}}')


def warn(*parts: object, kind: type[ScholarWarning] = ScholarWarning) -> None:
    """Warn at the line that called the library, however deep inside it the cause was found."""
    frame, depth, outermost = inspect.currentframe(), 1, 1
    while frame is not None:
        if frame.f_globals.get("__name__", "").startswith("pyro_scholar."):
            outermost = depth
        frame, depth = frame.f_back, depth + 1
    warnings.warn(kind(*parts), stacklevel=outermost + 1)


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def listing(values: Iterable[object], limit: int = 8) -> str:
    """Quote the first few values for a message, and count the rest."""
    items = [repr(str(value)) for value in values]
    more = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(items[:limit]) + more
