"""The estimator's arguments. `Scholar` describes each."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, fields
from typing import Any

import numpy as np

from pyro_scholar.core.arguments import check_whole, is_whole
from pyro_scholar.core.recipe import Recipe
from pyro_scholar.data.text.vectorizer import Preprocessing
from pyro_scholar.errors import InputError, Option, must_be

MAX_TOPICS = 2_000  # The start, the verdict and some guides compare every pair of topics.

# Settings of the estimator that are passed on to the model, if they are set.
STORY = (
    "labels",
    "label_covariates",
    "label_weight",
    "prevalence",
    "content",
    "interactions",
    "sparsity",
    "embeddings",
)


@dataclass(eq=False, repr=False)
class Settings:
    n_topics: int | str = 20
    _: KW_ONLY
    labels: Any = None
    label_covariates: Any = None
    label_weight: float | None = None
    prevalence: Any = None
    content: Any = None
    interactions: Any = None
    sparsity: Any = None
    embeddings: str | None = None
    background: bool = True
    word_vectors: Any = None
    tune_word_vectors: bool = False
    model: Any = "scholar"
    guide: Any = "amortized"
    model_options: dict[str, Any] | None = None
    guide_options: dict[str, Any] | None = None
    recipe: str | Recipe | dict[str, Any] = "auto"
    preprocessing: Preprocessing | None = None
    missing_covariates: str = "error"
    unseen_levels: str = "error"
    refine_steps: int = 0
    cluster: str | bool | None = None
    weights: str | None = None
    random_state: Any = 0
    verbose: bool = True
    device: str = "cpu"


def as_dict(settings: Settings) -> dict[str, Any]:
    return {field.name: getattr(settings, field.name) for field in fields(Settings)}


def is_auto(n_topics: Any) -> bool:
    return isinstance(n_topics, str) and n_topics == "auto"


def check_n_topics(n_topics: Any) -> None:
    if is_auto(n_topics):
        return
    if not is_whole(n_topics, 2):
        problem = must_be("n_topics", "a whole number, 2 or more", n_topics)
        raise InputError(problem, " To have it chosen, use ", Option("n_topics", "auto"), ".")
    if n_topics > MAX_TOPICS:
        raise must_be("n_topics", f"at most {MAX_TOPICS:,}, which is the limit", n_topics)


def check_settings(settings: Settings) -> None:
    check_n_topics(settings.n_topics)
    check_whole("refine_steps", settings.refine_steps, 0)
    seed = settings.random_state
    is_number = is_whole(seed, 0) and seed < 2**32
    if not (is_number or seed is None or isinstance(seed, np.random.RandomState)):
        raise must_be("random_state", "a whole number from 0 to 2**32", seed)
    if not (settings.cluster in (None, False) or isinstance(settings.cluster, str)):
        raise must_be("cluster", "a column's name, or False", settings.cluster)
    if not (settings.weights is None or isinstance(settings.weights, str)):
        raise must_be("weights", "a column's name", settings.weights)
    if settings.tune_word_vectors and settings.word_vectors is None:
        raise InputError(Option("tune_word_vectors"), " needs ", Option("word_vectors"), ".")
