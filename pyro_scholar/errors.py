"""What the library raises and warns."""

import warnings
from collections.abc import Iterable


class InputError(ValueError):
    """A mistake in the caller's data or settings. The message names the cause."""


class TrainingError(RuntimeError):
    """A fit that could not go on. The message gives advice."""


class ScholarWarning(UserWarning):
    """Something the caller should know about a result that is still usable."""


def warn(message: str) -> None:
    warnings.warn(message, ScholarWarning, stacklevel=3)


def listing(values: Iterable[object], limit: int = 8) -> str:
    """Quote the first few values for a message, and count the rest."""
    items = [repr(str(value)) for value in values]
    more = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(items[:limit]) + more
