"""Tables of the words of topics and of covariates."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import product
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from pyro_scholar.analysis.fitted import Fitted, global_sites, with_names
from pyro_scholar.errors import InputError


def components(fit: Fitted) -> np.ndarray:
    """K x V: each topic's deviations from the background's log frequencies."""
    return global_sites(fit)[0]["topics"]["value"].detach().numpy().copy()


def topics(fit: Fitted, n_words: int = 10) -> pd.DataFrame:
    """Each topic's words of largest weight: `topic`, `rank`, `word`, `weight`."""
    return word_table(fit, components(fit), {"topic": range(fit.schema_.n_topics)}, n_words)


def covariate_words(fit: Fitted, n_words: int = 10) -> pd.DataFrame:
    """The words that each level of a content term favours.

    The columns are `term`, `level`, `rank`, `word` and `weight`. A number's weights are for one
    standard deviation more of it.
    """
    return _term_words(fit, "content", n_words, 0.0)


def interaction_words(fit: Fitted, n_words: int = 10, total: bool = False) -> pd.DataFrame:
    """The words that each level favours within each topic.

    The columns are `term`, `level`, `topic`, `rank`, `word` and `weight`. The weight is the
    level's deviation from the topic or, with `total`, the topic's own weight plus that deviation.
    """
    return _term_words(fit, "interactions", n_words, components(fit) if total else 0.0)


def covariate_embeddings(fit: Fitted) -> pd.DataFrame:
    """The vectors learned for `embed(column, n)`: `role`, `term`, `level`, `dimension`, `value`."""
    tables = []
    for name, site in global_sites(fit)[0].items():
        axes = site["infer"].get("axes", {})
        if list(axes) == ["level", "dimension"]:
            role, term = name.removesuffix(".embedding").split(".", 1)
            rows = [(role, term, *place) for place in product(*axes.values())]
            table = pd.DataFrame(rows, columns=["role", "term", *axes])
            tables.append(table.assign(value=site["value"].detach().flatten().numpy()))
    if not tables:
        raise InputError("The model has no term such as embed(year, 2).")
    return pd.concat(tables, ignore_index=True)


def top_indices(weights: np.ndarray, n: int) -> np.ndarray:
    return np.argsort(-weights, axis=-1, kind="stable")[..., :n]


def word_table(
    fit: Fitted, weights: np.ndarray, axes: Mapping[str, Sequence[Any]], n_words: int
) -> pd.DataFrame:
    """The top words of each row of weights, whose leading dimensions `axes` names."""
    if not isinstance(n_words, Integral) or n_words < 1:
        raise InputError(f"n_words= must be a whole number above 0, not {n_words!r}.")
    weights = weights.reshape(-1, weights.shape[-1])
    top = top_indices(weights, n_words)
    places = product(*axes.values(), range(1, top.shape[1] + 1))
    table = pd.DataFrame(places, columns=[*axes, "rank"])
    table["word"] = np.array(fit.schema_.vocabulary, object)[top.ravel()]
    table["weight"] = np.take_along_axis(weights, top, -1).ravel().astype(float)
    return with_names(fit, table)


def _term_words(fit: Fitted, role: str, n_words: int, base: Any) -> pd.DataFrame:
    sites, tables = global_sites(fit)[0], []
    for name, site in sites.items():
        axes = dict(site["infer"].get("axes", {}))
        if not name.startswith(f"{role}.") or axes.pop("word", None) is None:
            continue
        weights = site["value"].detach().numpy()
        if axes.pop("dimension", None) is not None:  # a level's weights are its vector's
            vectors = sites[f"{name}.embedding"]
            weights = np.tensordot(vectors["value"].detach().numpy(), weights, 1)
            axes = {"level": vectors["infer"]["axes"]["level"], **axes}
        table = word_table(fit, weights + base, axes, n_words)
        table.insert(0, "term", name.removeprefix(f"{role}."))
        tables.append(table)
    if not tables:
        raise InputError(f"The model was fitted without {role}=.")
    return pd.concat(tables, ignore_index=True)
