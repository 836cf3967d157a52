"""What scikit-learn's pipelines, unions and scorers expect of an estimator, beyond its methods.

`Scholar` works in `Pipeline`, `FeatureUnion`, `GridSearchCV`, `CalibratedClassifierCV` and
`cross_val_predict`. The last gives the probabilities of an ordinal label of words only without
`n_jobs`, since other processes are sent mere codes. With one label that has levels it is a
classifier: from the start if you name the family, and otherwise once it is fitted.

It passes scikit-learn's estimator checks as a transformer, except for those that cannot apply. Here
a list of lists holds tokens and not counts, `transform` gives a DataFrame, and bad input is refused
in other words than the checks ask for.
"""

from __future__ import annotations

import traceback
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import sklearn
from sklearn.preprocessing import LabelEncoder
from sklearn.utils import ClassifierTags, Tags

from pyro_scholar.analysis.fitted import Fitted
from pyro_scholar.data.alignment import in_order
from pyro_scholar.data.corpus import Corpus
from pyro_scholar.data.frames import as_array, as_frame, is_frame
from pyro_scholar.data.metadata.columns import find_column, has_column
from pyro_scholar.errors import InputError, listing, warn
from pyro_scholar.parts.labels import as_family, as_mapping

# Kept in the schema if a fit was given `y`. scikit-learn's measures take the levels to be sorted.
SORTED = "sorted levels"


class Probabilities(pd.DataFrame):
    """A DataFrame that also does what scikit-learn asks of an array of probabilities."""

    @property
    def _constructor(self) -> type:
        return Probabilities

    @property
    def dtype(self) -> Any:
        return self.to_numpy().dtype

    @property
    def T(self) -> pd.DataFrame:
        return _ByLevel(super().T)

    def __getitem__(self, key: Any) -> Any:
        is_array_key = isinstance(key, tuple) and any(isinstance(part, slice) for part in key)
        return self.to_numpy()[key] if is_array_key else super().__getitem__(key)


class _ByLevel(pd.DataFrame):
    """CalibratedClassifierCV loops over the transpose, and expects each level's probabilities."""

    def __iter__(self) -> Iterator[Any]:
        return iter(self.to_numpy())


def attach_target(corpus: Corpus, labels: Any, y: Any) -> Corpus:
    """`y` is the label, if one is named and the data has no such column."""
    families = as_mapping(labels)
    if y is None or len(families) != 1:
        return corpus
    [(name, family)] = families.items()
    levels = _encoded_levels(y)
    if has_column(corpus.metadata, name):
        column = find_column(corpus.metadata, name)
        is_ordered = isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered
        if levels is None or is_ordered or levels[y].tolist() != column.tolist():
            return corpus
        name = str(column.name)  # cross_val_predict needs `classes_` to be its own codes
    values = _as_column(corpus, y)
    if family is not None and as_family(family).values == "ordered":
        values = _with_order(values, levels, getattr(family, "order", None), name)
    return replace(corpus, metadata=corpus.metadata.assign(**{name: values}))


def _as_column(corpus: Corpus, y: Any) -> Any:
    y = as_frame(y) if is_frame(y) else y
    if getattr(y, "ndim", 1) == 2 and y.shape[1] == 1:
        y = y.iloc[:, 0] if isinstance(y, pd.DataFrame) else y[:, 0]
    if isinstance(y, pd.DataFrame):
        raise InputError(f"y has {y.shape[1]} columns. For several labels, put them in the data.")
    y = in_order(corpus, y, "y") if hasattr(y, "__len__") else np.atleast_1d(y)
    if len(y) != len(corpus):
        raise InputError(f"There are {len(corpus):,} documents but {len(y):,} values in y.")
    if isinstance(y, pd.Series | pd.Index):
        return y.array
    if isinstance(y, pd.api.extensions.ExtensionArray):
        return y
    return y.to_pylist() if hasattr(y, "to_pylist") else list(as_array(y))


def _encoded_levels(y: Any) -> np.ndarray | None:
    """The levels that `cross_val_predict` has replaced by 0, 1, 2, ... to predict probabilities.

    It passes on nothing but those codes, so its encoder is looked for among the callers.
    """
    if isinstance(y, np.ndarray) and y.ndim == 1 and y.dtype.kind == "i":
        for frame, _ in traceback.walk_stack(None):
            if frame.f_code.co_name == "cross_val_predict":
                encoders = (v for v in frame.f_locals.values() if isinstance(v, LabelEncoder))
                return next((encoder.classes_ for encoder in encoders), None)
    return None


def _with_order(values: Any, levels: np.ndarray | None, order: Any, name: str) -> Any:
    """Codes follow the sorted levels, which need not be the order of an ordinal label."""
    if levels is not None and order is not None and len(levels) < len(order):
        raise InputError(f"The order of {name!r} has levels that y lacks. Take them out of it.")
    if levels is not None and (order is not None or isinstance(levels[0], str)):
        values = levels[values].tolist()
    has_words = order is not None and pd.to_numeric(pd.Series(order), errors="coerce").isna().all()
    if has_words and pd.api.types.infer_dtype(values) in ("integer", "floating"):
        raise InputError(
            f"y has numbers, and the levels of {name!r} are {listing(order)}, so which is which is "
            "unknown. Pass the levels themselves, or give the order in numbers. If y comes from "
            "cross_val_predict, leave out n_jobs."
        )
    return values


def classes(fit: Fitted) -> np.ndarray:
    """The levels of the model's one label, in the order of the columns of `predict_proba`."""
    outcomes = list(fit.schema_.outcomes.values())
    if len(outcomes) != 1 or not outcomes[0].levels:
        raise AttributeError("classes_ needs a model with one label, which has levels.")
    levels = outcomes[0].levels
    if _has_sorted_levels(fit) and outcomes[0].kind != "set":
        levels = _sorted(levels)
    elif levels != _sorted(levels):
        warn(
            "These levels are in their declared order, and scikit-learn's measures of "
            "probabilities take them to be sorted. To use those, pass y to fit."
        )
    return pd.Series(levels).to_numpy()


def _has_sorted_levels(fit: Fitted) -> bool:
    return SORTED in fit.schema_.states and len(fit.schema_.outcomes) == 1


def as_probabilities(fit: Fitted, table: pd.DataFrame) -> pd.DataFrame:
    outcomes = list(fit.schema_.outcomes.values())
    is_label = bool(outcomes) and list(table) == outcomes[0].levels and outcomes[0].kind != "set"
    if is_label and _has_sorted_levels(fit):
        levels = outcomes[0].levels
        table = table.iloc[:, list(map(levels.index, _sorted(levels)))]
    return Probabilities(table) if table.shape[1] == 2 or _has_sorted_levels(fit) else table


def as_output(table: pd.DataFrame, data: Any, wanted: str | None) -> Any:
    """Unions join their parts by index, so under `set_output` it is the input's and not the ids."""
    wanted = wanted or sklearn.get_config()["transform_output"]
    if wanted == "polars":
        import polars

        return polars.DataFrame(table.to_numpy(), list(table.columns), orient="row")
    if wanted == "default" or data is None or isinstance(data, Corpus):
        return table
    is_indexed = isinstance(data, pd.DataFrame | pd.Series)
    if is_indexed and len(data) != len(table):
        raise InputError("The data has rows of headings or totals, which get no result. Drop them.")
    return table.set_axis(data.index if is_indexed else pd.RangeIndex(len(table)))


def describe(tags: Tags, estimator: Any) -> Tags:
    """It is a classifier once its one label is known to have levels, by its family or by a fit."""
    tags.input_tags.sparse = tags.input_tags.positive_only = tags.input_tags.string = True
    tags.input_tags.categorical = (
        True  # which is how scikit-learn's checks are told of whole numbers
    )
    tags.transformer_tags.preserves_dtype = ["float32"]
    kinds = []
    if hasattr(estimator, "state_"):
        kinds = [outcome.kind for outcome in estimator.schema_.outcomes.values()]
    else:
        with suppress(InputError):  # which `fit` will raise
            kinds = [f and as_family(f).values for f in as_mapping(estimator.labels).values()]
    if kinds in (["level"], ["ordered"]):
        tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
    return tags


def _sorted(levels: list[Any]) -> list[Any]:
    return sorted(levels, key=lambda level: (isinstance(level, str), level))
