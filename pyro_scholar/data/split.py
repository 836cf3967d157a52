"""Deal a corpus into a training part and a test part."""

from __future__ import annotations

from numbers import Real
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from pyro_scholar.core.arguments import check_whole, is_whole
from pyro_scholar.data.metadata.cells import name_rows
from pyro_scholar.data.metadata.columns import as_dates, as_numbers, column_kind, find_column
from pyro_scholar.data.metadata.levels import Levels
from pyro_scholar.data.metadata.missing_codes import refuse_codes
from pyro_scholar.data.repeats import DISTINCTIVE, number_copies
from pyro_scholar.errors import InputError, Option, listing, must_be, warn

STOCK_TIMES, STOCK_SHARE = 10, 0.01  # above both, one part would be skewed by having all of a text
Documents = TypeVar("Documents", bound=Any)  # a Corpus, which has this function as a method


def split(
    corpus: Documents,
    test_size: float = 0.2,
    *,
    stratify: str | None = None,
    group: str | None = None,
    date: str | None = None,
    random_state: int = 0,
) -> tuple[Documents, Documents]:
    """Give `(train, test)`, each in the corpus's order. The options may be combined.

    Copies and near-copies of a text stay together, unless `group` or `date` decides otherwise. A
    short answer that over 1% of the documents give is not taken for a copy.

    Args:
        test_size: The test part's share of the documents or, as a whole number, their count.
        stratify: A column whose levels are each split in that proportion. Every level keeps
            documents in the training part.
        group: A column whose levels are never divided between the parts.
        date: A column of dates or numbers. The latest documents, or the groups that end latest,
            are the test part. Without `group`, documents of one date stay together.
        random_state: The seed.
    """
    share = _share(test_size, len(corpus))
    check_whole("random_state", random_state, 0, bools=True)
    generator = np.random.default_rng(random_state)
    frame = corpus.named_metadata
    rows = pd.DataFrame({"row": np.arange(len(corpus))})
    rows["stratum"] = 0 if stratify is None else level_codes(frame, stratify, "stratify")
    rows["time"] = 0.0 if date is None else _times(frame, date)
    if group is not None:
        rows["unit"] = level_codes(frame, group, "group")
    elif date is not None:
        rows["unit"] = rows.groupby(["stratum", "time"]).ngroup()
    else:
        rows["unit"] = _copies(corpus)
    test = rows["unit"].isin(_choose(_units(rows, generator), share)).to_numpy()
    if not test.any():
        named = listing(name for name in (stratify, group, date) if name is not None)
        cause = f"documents or values of {named}" if named else "different documents"
        raise InputError(f"No test part can be made: too few {cause}.")
    if abs(test.mean() - share) > max(0.1, share / 2, 1 / len(test)):
        warn(
            f"The test part has {test.mean():.0%} of the documents and not {share:.0%}, because "
            "so many of them must stay together or in training."
        )
    return corpus[~test], corpus[test]


def level_codes(frame: pd.DataFrame, column: str, option: str) -> np.ndarray:
    """Each row's level as a number from 0, for an option that needs one in every row."""
    series = _column(frame, column, option)
    codes = Levels.fit(series).codes(series)
    _refuse_missing(series, codes < 0, option)
    return codes


def _copies(corpus: Any) -> np.ndarray:
    """A number for each document, in the corpus's order, which it shares with its copies."""
    counts = corpus.counts
    if counts is None:
        from sklearn.feature_extraction.text import HashingVectorizer  # which is slow to import

        # Runs of letters will do: these words are only compared with each other.
        analyzer = "word" if corpus.tokens is None else list
        hasher = HashingVectorizer(analyzer=analyzer, token_pattern=r"\w+", norm=None)
        hasher.set_params(alternate_sign=False, dtype=np.int32)
        counts = hasher.transform(corpus.tokens or corpus.texts)
    copies = number_copies(counts)
    # A short answer that many give, such as "none", belongs in both parts.
    times = np.bincount(copies)[copies]
    n_words = np.diff(counts.indptr)
    is_stock = (n_words < DISTINCTIVE) & (times > max(STOCK_TIMES, STOCK_SHARE * len(copies)))
    is_alone = is_stock | (n_words == 0)
    return pd.factorize(np.where(is_alone, -1 - np.arange(len(copies)), copies))[0]


def _times(frame: pd.DataFrame, column: str) -> np.ndarray:
    series = _column(frame, column, "date")
    if (kind := column_kind(series.astype(object))) == "category":
        raise InputError(
            Option("date"),
            f" needs dates or numbers, but {column!r} holds {listing(series.unique(), 3)}.",
        )
    times = as_dates(series) if kind == "date" else as_numbers(series)
    refuse_codes(series, times, is_date=kind == "date")
    _refuse_missing(series, np.isnan(times), "date")
    return times


def _column(frame: pd.DataFrame, column: object, option: str) -> pd.Series:
    if not isinstance(column, str):
        raise InputError(
            Option(option), f" must be a column's name, not a {type(column).__name__}."
        )
    return find_column(frame, column)


def _refuse_missing(series: pd.Series, rows: np.ndarray, option: str) -> None:
    if rows.any():
        problem = f" needs a value for every document, but {series.name!r} is missing in "
        advice = ". Fill them in, or leave those rows out."
        raise InputError(Option(option), problem, name_rows(series, rows), advice)


def _share(test_size: object, size: int) -> float:
    if size < 2:
        raise InputError(f"A split needs at least two documents, and the corpus has {size}.")
    if isinstance(test_size, Real) and not isinstance(test_size, bool):
        share = float(test_size) / (size if is_whole(test_size) else 1)
        if 0 < share < 1:
            return share
    counts = f"a count from 1 to {size - 1:,}"
    raise must_be("test_size", f"a share between 0 and 1, or {counts}", test_size)


def _units(rows: pd.DataFrame, generator: np.random.Generator) -> pd.DataFrame:
    """What must stay together, in the order in which it goes to the test part."""
    units = rows.groupby("unit").agg(size=("row", "size"), time=("time", "max"))
    # A group that spans strata counts in the one where most of its documents are.
    commonest = rows.value_counts(["unit", "stratum"], sort=False).sort_values(kind="stable")
    units["stratum"] = commonest.reset_index().groupby("unit")["stratum"].last()
    shuffled = units.iloc[generator.permutation(len(units))]
    return shuffled.sort_values("time", ascending=False, kind="stable")


def _choose(units: pd.DataFrame, share: float) -> list[int]:
    """The first units of each stratum, as near to its share as their sizes allow."""
    chosen: list[int] = []
    owed, spare = 0.0, []
    for _, stratum in units.groupby("stratum", sort=False)["size"]:
        # Rounding is carried over, so that many small strata still add up to the share.
        wanted = share * stratum.sum() + np.clip(owed, -1, 1)
        totals = np.append(0, stratum.cumsum().to_numpy()[:-1])
        count = int(np.abs(totals - wanted).argmin())
        chosen.extend(stratum.index[:count])
        spare.extend(stratum.index[:-1][:1])
        owed += share * stratum.sum() - totals[count]
    return chosen or spare[:1]
