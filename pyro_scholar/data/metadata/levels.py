"""The levels of a category: which spellings are one level, their order and each row's code."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyro_scholar.data.metadata import dates
from pyro_scholar.data.metadata.cells import (
    CODE,
    DECIMAL_COMMA,
    MISSING_WORDS,
    PLAIN,
    THOUSANDS,
    Distinct,
    Value,
    fold,
    missing_option,
    value_of,
)
from pyro_scholar.errors import listing, warn

MISSING = -1
UNSEEN = -2


def _key(text: str) -> tuple[int, Decimal, str]:
    """What makes two cells one level. Sorts numbers by size, then ISO dates, then words."""
    if CODE.fullmatch(text):
        return 0, Decimal(text), text
    if PLAIN.fullmatch(text) or (DECIMAL_COMMA.fullmatch(text) and not THOUSANDS.fullmatch(text)):
        return 0, Decimal(text.replace(",", ".")), ""
    if not np.isnan(day := dates.iso_days(text)):
        return 1, Decimal(day), ""
    return 2, Decimal(0), text


def _has_words(texts: Iterable[str]) -> bool:
    return not all(
        text in ("true", "false")
        or PLAIN.fullmatch(text)
        or DECIMAL_COMMA.fullmatch(text)
        or dates.looks_like_date(text)
        for text in texts
    )


def _name(value: Value) -> str:
    text = " ".join(str(value).split())
    if text.lower() in ("true", "false"):
        return text.capitalize()
    return re.sub(r"^(-?\d+)\.0+$", r"\1", text)


@dataclass
class Levels:
    """The levels of a category, each as it was first typed, and their `merged` spellings."""

    values: list[Value]
    merged: list[Value] = field(default_factory=list)

    @classmethod
    def fit(cls, series: pd.Series) -> Self:
        """The levels that occur in the column."""
        cells = Distinct(series)
        words = _has_words(cells.present().values())
        spellings: dict[tuple[int, Decimal, str], list[Value]] = {}
        for value, text in zip(cells.values, cells.texts, strict=True):
            if value is not None and text and (words or text not in MISSING_WORDS):
                spellings.setdefault(_key(text), []).append(value)
        if kept := [same[0] for key, same in spellings.items() if key[2] in MISSING_WORDS]:
            problem = f"Column {series.name!r} has {listing(kept)} among words, so it is kept as a"
            option = missing_option(series.name, kept)
            warn(problem, " level. If it marks a missing value, read the file with ", option, ".")
        merged = [
            value
            for first, *others in spellings.values()
            for value in others
            if _name(value) != _name(first)
        ]
        stems = {key: key[2].rstrip(".,;") for key in spellings if key[2].endswith((".", ",", ";"))}
        if twins := [spellings[k][0] for k, stem in stems.items() if _key(stem) in spellings]:
            warn(
                f"Column {series.name!r} has levels that differ from others only by a last mark, "
                f"and are kept apart: {listing(twins)}. If that is a slip, correct them."
            )
        order = sorted(spellings)
        if isinstance(series.dtype, pd.CategoricalDtype):
            declared = (_key(fold(value_of(level))) for level in series.cat.categories)
            order = [key for key in dict.fromkeys([*declared, *order]) if key in spellings]
        return cls([spellings[key][0] for key in order], merged)

    @property
    def names(self) -> list[str]:
        """The levels as text, the same from a file as from a DataFrame."""
        return [_name(value) for value in self.values]

    def codes(self, series: pd.Series) -> NDArray[np.int64]:
        """Each row's position in `values`, or `MISSING`, or `UNSEEN`."""
        texts = [fold(value) for value in self.values]
        known = {} if _has_words(texts) else {_key(word): MISSING for word in MISSING_WORDS}
        known |= {_key(text): code for code, text in enumerate(texts)}
        cells = Distinct(series)
        table = [known.get(_key(text), UNSEEN) if text else MISSING for text in cells.texts]
        return np.array(table, dtype=np.int64)[cells.places]
