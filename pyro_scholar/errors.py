"""What the library raises and warns."""

import inspect
import warnings
from collections.abc import Iterable


class InputError(ValueError):
    """A mistake in the caller's data or settings. The message names the cause."""


class TrainingError(RuntimeError):
    """A fit that could not go on. The message gives advice."""


class ScholarWarning(UserWarning):
    """Something the caller should know about a result that is still usable."""


def warn(message: str) -> None:
    """Warn at the line that called the library, however deep inside it the cause was found."""
    frame, depth, outermost = inspect.currentframe(), 1, 1
    while frame is not None:
        if frame.f_globals.get("__name__", "").startswith("pyro_scholar."):
            outermost = depth
        frame, depth = frame.f_back, depth + 1
    warnings.warn(message, ScholarWarning, stacklevel=outermost + 1)


def listing(values: Iterable[object], limit: int = 8) -> str:
    """Quote the first few values for a message, and count the rest."""
    items = [repr(str(value)) for value in values]
    more = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(items[:limit]) + more
