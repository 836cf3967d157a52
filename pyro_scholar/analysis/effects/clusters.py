"""The units that errors take to be independent: groups of documents, with their copies joined."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from pyro_scholar.analysis.effects.groupings import Grouping, find_groupings
from pyro_scholar.analysis.effects.study import Study
from pyro_scholar.data.repeats import DISTINCTIVE, linked
from pyro_scholar.data.split import level_codes
from pyro_scholar.errors import InputError

COMMON = 0.1  # of the longer documents: if so many are repeats, short ones are taken to be too


class Clusters(NamedTuple):
    """Each document's unit, numbered from 0 without gaps, and the column that gave them if any."""

    codes: np.ndarray
    column: str | None
    reason: str

    @property
    def size(self) -> int:
        return int(self.codes.max()) + 1

    def __str__(self) -> str:
        if self.column is not None:
            why = f", {self.reason}" if self.reason else ""
            return f"clustered by {self.column!r} ({self.size:,} clusters){why}"
        if self.size < len(self.codes):
            return f"clustered by text ({self.size:,} clusters), as some are copies or nearly so"
        return "those of independent documents"


def find_clusters(study: Study, tested: Mapping[str, np.ndarray]) -> list[Clusters]:
    """One way to cluster the documents, or several if their groupings cross each other.

    `tested` holds each tested column as whole codes of its levels, or as floats.
    """
    groupings = []
    if isinstance(study.cluster, str):
        groupings = [Grouping(study.cluster, level_codes(study.frame, study.cluster, "cluster"))]
        if groupings[0].size < 2:
            raise InputError(
                f"These documents all have one value of {study.cluster!r}, and clustered errors "
                "need several clusters."
            )
    elif study.cluster is None:
        groupings = find_groupings(study.fit, study.frame, tested)

    texts = _texts(study, tested)
    alone = np.arange(len(study))
    found = []
    for each in groupings:
        groups = np.where(each.codes >= 0, each.codes, each.size + alone)
        found.append(Clusters(_join_copies(groups, texts), each.column, each.reason))
    found = found or [Clusters(_join_copies(alone, texts), None, "")]
    if min(each.size for each in found) < 2:
        raise InputError("These texts are all copies of each other, so there are no errors.")
    return found


def describe_errors(clusterings: list[Clusters]) -> str:
    """A sentence for the reader of a result."""
    if len(clusterings) == 1:
        return f"Errors are {clusterings[0]}."
    return f"Each error is the widest of those {', and '.join(map(str, clusterings))}."


def _texts(study: Study, tested: Mapping[str, np.ndarray]) -> np.ndarray:
    """A number from 0 for each document, which it shares with those that are no new evidence.

    Many people may answer "jobs" of their own accord. Short texts are copies only where the tested
    columns repeat with them, in a corpus whose longer texts are often copies.
    """
    copies = study.copies
    is_short = study.counts.getnnz(axis=1) < DISTINCTIVE
    repeats = pd.Index(copies[~is_short]).duplicated()
    is_copied = repeats.sum() > COMMON * len(repeats)
    apart_by = tested.values() if is_copied else [np.arange(len(copies))]
    table = np.column_stack([copies, *(values * is_short for values in apart_by)])
    return np.unique(table, axis=0, return_inverse=True)[1].ravel()


def _join_copies(groups: np.ndarray, texts: np.ndarray) -> np.ndarray:
    """Join each group that is mostly copies to the others that hold them, and number them anew.

    Two speakers who share a few releases stay apart.
    """
    is_shared = pd.Series(groups).groupby(texts).transform("nunique").to_numpy() > 1
    is_mostly_shared = np.bincount(groups, is_shared) > np.bincount(groups) / 2
    is_link = is_shared & is_mostly_shared[groups]
    n_groups = groups.max() + 1
    parts = linked(n_groups + texts.max() + 1, groups[is_link], n_groups + texts[is_link])
    return np.unique(parts[groups], return_inverse=True)[1]
