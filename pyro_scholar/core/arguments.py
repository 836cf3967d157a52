"""Checks of the numbers that a caller passes."""

from numbers import Integral, Real
from typing import Any

from pyro_scholar.errors import InputError, Option


def is_whole(value: Any, least: int) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least


def check_whole(name: str, value: Any, least: int) -> int:
    if not is_whole(value, least):
        problem = f" must be a whole number, {least} or more, not {value!r:.60}."
        raise InputError(Option(name), problem)
    return int(value)


def check_level(level: object) -> float:
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        problem = f" must lie between 0 and 1, such as 0.95, not {level!r:.60}."
        raise InputError(Option("level"), problem)
    return float(level)
