"""What scikit-learn's pipelines, unions and scorers expect of an estimator, beyond its methods."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import sklearn
from sklearn.utils import ClassifierTags, Tags

from pyro_scholar.analysis.fitted import Fitted
from pyro_scholar.data.alignment import in_order
from pyro_scholar.data.corpus import Corpus
from pyro_scholar.data.frames import as_frame, is_frame
from pyro_scholar.data.metadata.columns import has_column
from pyro_scholar.errors import InputError, warn
from pyro_scholar.parts.labels import as_family, as_mapping

# Kept in the schema if a fit was given `y`. scikit-learn's measures take the levels to be sorted.
SORTED = "sorted levels"


class Probabilities(pd.DataFrame):
    """A DataFrame that also answers `[:, 1]`, as scikit-learn's scorers ask of two levels."""

    @property
    def _constructor(self) -> type:
        return Probabilities

    def __getitem__(self, key: Any) -> Any:
        is_array_key = isinstance(key, tuple) and any(isinstance(part, slice) for part in key)
        return self.to_numpy()[key] if is_array_key else super().__getitem__(key)


def attach_target(corpus: Corpus, labels: Any, y: Any) -> Corpus:
    """`y` is the label, if one is named and the data has no such column."""
    families = as_mapping(labels)
    if y is None or len(families) != 1 or has_column(corpus.metadata, name := next(iter(families))):
        return corpus
    y = as_frame(y) if is_frame(y) else y
    if getattr(y, "ndim", 1) == 2 and y.shape[1] == 1:
        y = y.iloc[:, 0] if isinstance(y, pd.DataFrame) else y[:, 0]
    if isinstance(y, pd.DataFrame):
        raise InputError(f"y has {y.shape[1]} columns. For several labels, put them in the data.")
    y = in_order(corpus, y, "y") if hasattr(y, "__len__") else np.atleast_1d(y)
    if len(y) != len(corpus):
        raise InputError(f"There are {len(corpus):,} documents but {len(y):,} values in y.")
    values: Any = y.to_pylist() if hasattr(y, "to_pylist") else y
    values = values.array if isinstance(y, pd.Series | pd.Index) else values
    values = values if isinstance(values, pd.api.extensions.ExtensionArray) else list(values)
    order = list(getattr(families[name], "order", None) or ())
    is_coded = isinstance(y, np.ndarray) and y.dtype.kind == "i" and set(y) <= {*range(len(order))}
    if is_coded and not any(str(level).isdecimal() for level in order):
        warn(
            f"y has numbers, and the label {name!r} has words. They are taken to count from 0 in "
            f"sorted order, as cross_val_predict has them: {sorted(order)}."
        )
        values = [sorted(order)[code] for code in y]
    return replace(corpus, metadata=corpus.metadata.assign(**{name: values}))


def classes(fit: Fitted) -> np.ndarray:
    """The levels of the model's one label, in the order of the columns of `predict_proba`."""
    outcomes = list(fit.schema_.outcomes.values())
    if len(outcomes) != 1 or not outcomes[0].levels:
        raise AttributeError("classes_ needs a model with one label, which has levels.")
    levels = outcomes[0].levels
    if SORTED in fit.schema_.states and outcomes[0].kind != "set":
        levels = _sorted(levels)
    elif levels != _sorted(levels):
        warn(
            "These levels are in their declared order, and scikit-learn's measures of "
            "probabilities take them to be sorted. To use those, pass y to fit."
        )
    return pd.Series(levels).to_numpy()


def as_probabilities(fit: Fitted, table: pd.DataFrame) -> pd.DataFrame:
    outcomes = list(fit.schema_.outcomes.values())
    is_label = bool(outcomes) and list(table) == outcomes[0].levels and outcomes[0].kind != "set"
    if is_label and SORTED in fit.schema_.states:
        levels = outcomes[0].levels
        table = table.iloc[:, list(map(levels.index, _sorted(levels)))]
    return Probabilities(table) if table.shape[1] == 2 else table


def as_output(table: pd.DataFrame, data: Any, wanted: str | None) -> Any:
    """Unions join their parts by index, so under `set_output` it is the input's and not the ids."""
    wanted = wanted or sklearn.get_config()["transform_output"]
    if wanted == "polars":
        import polars

        return polars.DataFrame(table.to_numpy(), list(table.columns), orient="row")
    if wanted == "default" or data is None or isinstance(data, Corpus):
        return table
    is_indexed = isinstance(data, pd.DataFrame | pd.Series)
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
