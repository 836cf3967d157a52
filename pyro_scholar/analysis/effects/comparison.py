"""The documents that a comparison rests on, and what a reader must be told about them."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pyro_scholar.analysis.effects.copies import join_copies
from pyro_scholar.analysis.fitted import Fitted, count, read_corpus, text_alone
from pyro_scholar.analysis.topics.shares import for_tokens, read_shares
from pyro_scholar.data.alignment import in_order
from pyro_scholar.data.corpus import Corpus
from pyro_scholar.data.metadata.cells import name_rows
from pyro_scholar.data.metadata.columns import as_numbers, column_kind, find_column
from pyro_scholar.data.metadata.design import missing_rows
from pyro_scholar.data.metadata.formula import Formula
from pyro_scholar.data.metadata.levels import Levels
from pyro_scholar.data.split import level_codes
from pyro_scholar.data.text.blocks import keep_rows
from pyro_scholar.errors import InputError, Option, ScholarWarning, listing, warn

FEW_CLUSTERS = 20
FEW_COPIES = 0.01  # of the clusters, which are joined without a note
CHANCE = 1e-6  # of a column being constant within groups that have nothing to do with it


@dataclass
class Comparison:
    """Some `rows` of a corpus, with their counts, weights and clusters.

    Without a `cluster` column, each document is its own. `notes` keeps the warnings given so far.
    """

    corpus: Corpus
    rows: np.ndarray
    counts: sparse.csr_matrix
    weights: np.ndarray
    cluster: str | None
    notes: list[str]

    @classmethod
    def of(
        cls,
        fit: Fitted,
        data: Any,
        cluster: str | None,
        weights: Any = None,
        wordless: bool = False,
    ) -> Comparison:
        """The documents that have a weight above zero and, unless `wordless`, a known word."""
        corpus = read_corpus(fit, data)
        counts = count(fit, corpus)
        everything = np.arange(len(corpus))
        comparison = cls(corpus, everything, counts.matrix, _weights(corpus, weights), cluster, [])
        if counts.unknown_share > 0.5 and not fit.schema_.meaning:
            comparison.note(f"{counts.unknown_share:.0%} of the tokens are outside the vocabulary.")
        if not wordless:
            comparison = comparison.without(counts.status != "ok", "have no known word")
        return comparison.without(comparison.weights == 0, "have a weight of zero")

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def frame(self) -> pd.DataFrame:
        return self.corpus.metadata.set_axis(self.corpus.ids).iloc[self.rows]

    def note(self, *parts: str | Option) -> None:
        if (text := "".join(map(str, parts))) not in self.notes:
            self.notes.append(text)
            warn(*parts)

    def take(self, kept: np.ndarray) -> Comparison:
        return replace(
            self,
            rows=self.rows[kept],
            counts=keep_rows(self.counts, kept),
            weights=self.weights[kept],
        )

    def without(self, rows: np.ndarray, reason: str) -> Comparison:
        if rows.all():
            raise InputError(f"No document is left: all {len(rows):,} {reason}.")
        if not rows.any():
            return self
        self.note(
            f"{rows.sum():,} of {len(self.corpus):,} documents {reason}, and are left out: "
            f"{listing(self.corpus.ids[self.rows[rows]], 5)}."
        )
        return self.take(~rows)

    def complete(self, formula: Formula) -> Comparison:
        return self.without(missing_rows(formula, self.frame), "lack a value of the formula")

    def clusters(self, cells: Iterable[np.ndarray]) -> np.ndarray:
        """Each document's cluster, numbered from 0 without gaps. `cells` are the tested columns."""
        given, unit = np.arange(len(self)), "texts"
        if self.cluster is not None:
            given, unit = level_codes(self.frame, self.cluster, "cluster"), "clusters"
            if given.max() < 1:
                raise InputError(
                    f"These documents all have one value of {self.cluster!r}, and clustered errors "
                    "need several clusters."
                )
        codes = join_copies(self.counts, given, cells)
        if (n_clusters := codes.max() + 1) < 2:
            raise InputError(f"These {unit} are all copies of each other, so there are no errors.")
        if (before := given.max() + 1) > n_clusters * (1 + FEW_COPIES):
            self.note(
                f"Some documents are copies of others, so errors count the {before:,} {unit} as "
                f"{n_clusters:,}. Each copy still weighs in the estimates."
            )
        if self.cluster is not None and n_clusters < FEW_CLUSTERS:
            self.note(
                f"There are only {n_clusters} clusters of {self.cluster!r}. Intervals are widened "
                "for that, but they rest on few comparisons and lean on normality."
            )
        return codes

    def shares(self, fit: Fitted, scale: str) -> np.ndarray:
        """Topic shares from the words alone: no covariate reaches the prior or the encoder."""
        data = (for_tokens if scale == "tokens" else text_alone)(
            fit, self.corpus, self.rows, self.counts
        )
        return read_shares(fit, data, scale).astype(float)

    def with_shares(self, fit: Fitted, scale: str) -> tuple[Comparison, np.ndarray]:
        is_junk = np.isnan((shares := self.shares(fit, scale))[:, 0])
        return self.without(is_junk, "hold nothing but junk"), shares[~is_junk]

    def note_groupings(self, cells: dict[str, np.ndarray], clusters: np.ndarray) -> None:
        """Warn of a column that varies only between groups that are coarser than the clusters.

        `cells` holds each tested column as codes of levels, or as numbers.
        """
        frame, limit = self.frame, min(len(self) // 2, clusters.max())
        candidates = [
            (str(name), *grouping)
            for name in frame.columns
            if (grouping := _grouping(frame[name], limit)) is not None
        ]
        # The coarsest grouping is the one to cluster on, and names say more than numbers.
        candidates.sort(key=lambda candidate: (candidate[1].max(), candidate[2]))
        for column, values in cells.items():
            for name, groups, is_quantity in candidates:
                if name != column and _varies_only_between(values, groups, is_quantity):
                    self.note(
                        f"{column!r} is constant within {name!r}, which has only "
                        f"{groups.max() + 1:,} values. If those are the units that were sampled "
                        "or assigned, the intervals are too narrow: pass ",
                        Option("cluster", name),
                        ".",
                    )
                    break


def numbers_of(corpus: Corpus, given: Any, option: str) -> tuple[pd.Series, np.ndarray]:
    """An argument that is a column's name, or a number for each document."""
    if isinstance(given, str):
        series = find_column(corpus.metadata.set_axis(corpus.ids), given)
    elif np.shape(given := in_order(corpus, given, option)) == (len(corpus),):
        series = pd.Series(np.asarray(given), corpus.ids, name=option)
    else:
        each = f"one number for each of the {len(corpus):,} documents"
        problem = f"a column's name, or {each}, not something of shape {np.shape(given)}."
        raise InputError(Option(option), f" must be {problem}")
    return series, as_numbers(series)


def _weights(corpus: Corpus, weights: Any) -> np.ndarray:
    if weights is None:
        return np.ones(len(corpus))
    series, values = numbers_of(corpus, weights, "weights")
    for problem, rows in (("missing", np.isnan(values)), ("negative", values < 0)):
        if rows.any():
            raise InputError(
                f"The weight is {problem} in {name_rows(series, rows)}. Give every document a "
                "weight of 0 or more."
            )
    return values / (values.max(initial=0) or 1)


def _grouping(series: pd.Series, limit: int) -> tuple[np.ndarray, bool] | None:
    """A column's codes, if it could name 3 to `limit` groups, and whether it is a quantity."""
    try:
        if not 2 < series.nunique() <= limit:
            return None
        with warnings.catch_warnings():  # the user did not ask for this column to be read
            warnings.simplefilter("ignore", ScholarWarning)
            codes, kind = Levels.fit(series).codes(series), column_kind(series)
            if kind == "number" and (as_numbers(series) % 1 > 0).any():
                return None
    except (TypeError, InputError):  # cells that are lists or vectors, or of mixed kinds
        return None
    return codes, kind != "category" and not str(series.name).lower().endswith("id")


def is_constant_within(values: np.ndarray, groups: np.ndarray) -> bool:
    known = groups >= 0
    return bool(
        known.any() and pd.Series(values[known]).groupby(groups[known]).nunique().max() == 1
    )


def _varies_only_between(values: np.ndarray, groups: np.ndarray, is_quantity: bool) -> bool:
    if (known := groups >= 0).mean() < 0.5:
        return False
    ranges = pd.Series(values[known]).groupby(groups[known]).agg(["min", "max"])
    if (ranges["min"] != ranges["max"]).any():
        return False
    each, sizes = ranges["min"].to_numpy(), np.unique(values[known], return_counts=True)[1]
    if len(sizes) == len(each) and values.dtype.kind != "f":
        return False  # the same levels under other names
    steps = np.diff(each)
    if is_quantity and (np.count_nonzero(steps) < len(sizes) or len(sizes) == len(each)):
        return False  # bands or a recoding of a quantity, such as the year of a date
    # Groups of one document are constant whatever the column is.
    agreement = np.square(sizes / sizes.sum()).sum()
    return bool((known.sum() - len(each)) * math.log(agreement) < math.log(CHANCE))
