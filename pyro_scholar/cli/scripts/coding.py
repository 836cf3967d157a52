"""Covariate files as terms of a design, coded as the scripts code them.

A formula would centre numbers and give a row of zeros a level of its own. Both add an intercept,
which the scripts' files have no place for. Here a zero has no effect, as in those files.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

import numpy as np

from pyro_scholar.cli.scripts.splits import Split, is_category
from pyro_scholar.data.files.processed import to_metadata
from pyro_scholar.data.metadata.factors import Category, Number
from pyro_scholar.data.metadata.terms import Term
from pyro_scholar.errors import listing, warn

FAR_FROM_ZERO = 5  # standard deviations

Columns = dict[str, list[str]]  # the columns that are kept, by their file's NAME


@dataclass
class Coding:
    """The terms of some columns. Their weights have a row for each column, in order."""

    terms: list[Term]
    scales: list[np.ndarray]  # for each term, what its columns are divided by

    @classmethod
    def fit(cls, columns: Columns, split: Split) -> Coding:
        coding = cls([], [])
        for name, kept in columns.items():
            if is_category(split, name):
                coding.terms.append(Term(name, "fixed", [Category(name, list(kept), False)]))
                coding.scales.append(np.ones(len(kept)))
                continue
            table = split.tables[name]
            numbers = dict(zip(table, to_metadata(name, table, False).items(), strict=True))
            for column, values in map(numbers.__getitem__, kept):
                # So that one learning rate suits numbers of any size.
                scale = float(np.sqrt(np.mean(values**2))) or 1.0
                coding.terms.append(Term(column, "fixed", [Number(column, False, None, 0, scale)]))
                coding.scales.append(np.array([scale]))
        return coding

    @property
    def formula(self) -> str:
        return " + ".join(f"C(`{t.name}`)" if t.levels else f"`{t.name}`" for t in self.terms)


def keep_columns(split: Split, names: list[str], least: int | None, flag: str) -> Columns:
    """The columns whose sum is greater than `least`. A file may be left with none."""
    columns = {}
    for name in names:
        table = split.tables[name]
        kept = list(table if least is None else table.columns[table.sum() > least])
        if dropped := [column for column in table if column not in kept]:
            note = f"{flag} {least} leaves out these columns of {name!r}: {listing(dropped)}."
            split.corpus.account.notes.append(note)
        if kept:
            columns[name] = kept
        if not is_category(split, name):
            far = table[kept].mean().abs() > FAR_FROM_ZERO * table[kept].std()
            if (far := far & (table[kept].std() > 0)).any():
                warn(
                    f"The values of {listing(far.index[far])} in {name!r} lie far from 0, and the "
                    "model has no intercept for them, so it will learn little. Subtract their mean."
                )
    return columns


def merge(first: Columns, second: Columns) -> Columns:
    both = first | second
    return {name: list(dict.fromkeys(first.get(name, []) + both[name])) for name in both}


def column_names(columns: Columns) -> list[str]:
    """The columns' own names, or NAME.COLUMN for those that two files share."""
    times = Counter(column for kept in columns.values() for column in kept)
    return [c if times[c] == 1 else f"{name}.{c}" for name, kept in columns.items() for c in kept]
