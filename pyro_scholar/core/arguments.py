"""Checks of the numbers that a caller passes."""

import math
from numbers import Integral, Real
from typing import Any

from pyro_scholar.errors import InputError, Option, must_be


def is_whole(value: Any, least: float = -math.inf, bools: bool = False) -> bool:
    """With `bools`, True and False count as 1 and 0."""
    is_number = isinstance(value, Integral) and (bools or not isinstance(value, bool))
    return is_number and int(value) >= least


def check_whole(name: str, value: Any, least: int, bools: bool = False) -> int:
    if not is_whole(value, least, bools):
        raise must_be(name, f"a whole number, {least} or more", value)
    return int(value)


def check_level(level: object) -> float:
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        problem = f" must lie between 0 and 1, such as 0.95, not {level!r:.60}."
        raise InputError(Option("level"), problem)
    return float(level)
