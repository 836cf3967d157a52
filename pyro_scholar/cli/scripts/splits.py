"""What `run` reads: the documents of each split, and the CSV files that its flags name."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pyro_scholar.analysis.account import WORDLESS
from pyro_scholar.data.corpus import Corpus
from pyro_scholar.data.files import processed
from pyro_scholar.data.metadata.levels import Levels
from pyro_scholar.errors import InputError, listing


@dataclass
class Split:
    """Documents, with their ids as typed and their rows of each CSV file, by the file's NAME."""

    corpus: Corpus
    ids: list[Any]
    tables: dict[str, pd.DataFrame]

    def take(self, rows: np.ndarray) -> Split:
        tables = {name: table.iloc[rows] for name, table in self.tables.items()}
        return Split(self.corpus.take(rows), [self.ids[row] for row in rows], tables)


def read_split(args: Namespace, prefix: str, training: Split | None = None) -> Split:
    """Read the documents that have words. `training` fixes the columns of another split."""
    folder: Path = args.input
    path = folder / f"{prefix}.npz"
    counts = processed.read_counts(path)
    vocabulary_path = folder / f"{args.train_prefix}{processed.VOCABULARY}"
    vocabulary = processed.read_vocabulary(vocabulary_path, counts.shape[1], path)
    ids = processed.read_ids(folder / f"{prefix}.ids.json", counts.shape[0])
    corpus = Corpus.from_counts(counts, vocabulary)
    has_words = corpus.counts.getnnz(axis=1) > 0
    if not has_words.any():
        raise InputError(f"No document in {str(path)!r} has a word.")
    corpus.account.leave_out(WORDLESS, pd.Index(ids, name="id")[~has_words])

    tables, metadata = {}, {"id": ids}
    for name in dict.fromkeys(filter(None, [args.labels, *args.prior_covars, *args.topic_covars])):
        file = folder / f"{prefix}.{name}.csv"
        table, where = processed.read_columns(file, ids), repr(str(file))
        _check_finite(table[has_words], ids, where)
        if training is None:
            as_levels = processed.is_one_hot(table)
            if name == args.labels and not as_levels:
                raise _not_a_label(table, name, where, args)
            if as_levels:
                _check_levels(table.columns, where)
        else:
            as_levels = is_category(training, name)
            table = _in_training_order(table, training.tables[name].columns, as_levels, where)
        tables[name] = table
        metadata |= processed.to_metadata(name, table, as_levels)
    corpus = corpus.with_metadata(pd.DataFrame(metadata))
    return Split(corpus, ids, tables).take(np.flatnonzero(has_words))


def is_category(split: Split, name: str) -> bool:
    """Whether the file NAME holds the levels of one category, rather than numbers."""
    return isinstance(split.corpus.metadata.dtypes.get(name), pd.CategoricalDtype)


def hold_out(split: Split, folds: int, fold: int, seed: int) -> tuple[Split, Split]:
    """The training and the dev documents. A seed gives the same ones as it did in the scripts."""
    size = len(split.ids)
    if not 2 <= folds <= size:
        raise InputError(f"--dev-folds must be 0, or from 2 to the {size:,} documents.")
    if fold >= folds:
        raise InputError(f"--dev-fold counts from 0, so it must be below --dev-folds {folds}.")
    order, width = np.random.RandomState(seed).permutation(size), size // folds
    held = order[fold * width : (fold + 1) * width if fold + 1 < folds else size]
    return split.take(np.setdiff1d(order, held)), split.take(held)


def _check_finite(table: pd.DataFrame, ids: list[Any], where: str) -> None:
    if len(rows := table.index[~np.isfinite(table).all(axis=1)]):
        raise InputError(
            f"{where} has empty or infinite cells for the documents "
            f"{listing((ids[row] for row in rows), 5)}. Give each cell a number."
        )


def _check_levels(names: pd.Index, where: str) -> None:
    codes = Levels(list(names)).codes(pd.Series(names))
    if len(odd := names[codes != np.arange(len(names))]):
        raise InputError(
            f"{where} has columns whose names are blank, or differ from another only in case or "
            f"spelling of a number: {listing(odd)}. Merge or rename them."
        )


def _not_a_label(table: pd.DataFrame, name: str, where: str, args: Namespace) -> InputError:
    problem = f"--labels needs a column of 0 and 1 for each class, but {where} has"
    if table.shape[1] > 1:
        return InputError(
            f"{problem} other values, or several 1s in a row. For quantities or sets of labels, "
            "use `pyro-scholar fit`."
        )
    if name.endswith("_vector"):
        return InputError(f"{problem} one column. Use --labels {name.removesuffix('_vector')}.")
    return InputError(
        f"{problem} one column. To predict a quantity, use `pyro-scholar fit "
        f"{args.input / args.train_prefix}.npz --label {name} -o DIR`."
    )


def _in_training_order(
    table: pd.DataFrame, names: pd.Index, as_levels: bool, where: str
) -> pd.DataFrame:
    """Match columns by name. A level that no document has here may lack its column."""
    extra, absent = table.columns.difference(names), names.difference(table.columns)
    if len(extra) or (len(absent) and not as_levels):
        problem = f"has {listing(extra)}" if len(extra) else f"lacks {listing(absent)}"
        raise InputError(
            f"{where} {problem}, and the training file's columns are {listing(names)}. Give both "
            "files the same column names."
        )
    table = table.reindex(columns=names, fill_value=0.0)
    if as_levels and not processed.is_one_hot(table):
        raise InputError(f"{where} must have zeros and at most one 1 in each row, as in training.")
    return table
