"""All that a fit is. Training and loading each return one, and nothing else is kept."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from torch import Tensor

from pyro_scholar.analysis.topics.profiles import Profiles
from pyro_scholar.analysis.topics.topic_count import TopicCount
from pyro_scholar.analysis.verdict import Verdict
from pyro_scholar.data.account import Account
from pyro_scholar.data.corpus import Corpus
from pyro_scholar.data.text.vectorizer import Counts, Vectorizer
from pyro_scholar.inference.pair import Pair
from pyro_scholar.parts.schema import Schema

_EMPTY = np.empty((0, 0), np.float32)


class RecipeChoice(NamedTuple):
    """Which recipe a fit has: "fast", "exact", "paper" or "custom". `str` also says why."""

    name: str
    reason: str = "it was asked for"

    def __str__(self) -> str:
        return f"The recipe is {self.name}, since {self.reason}."


@dataclass(frozen=True)
class Origin:
    """How a fit was made. `model` and `guide` are as `definitions.describe` gives them."""

    settings: dict[str, Any]
    model: dict[str, Any]
    guide: dict[str, Any]
    text_column: str | None
    id_column: str | None
    data_sha256: str
    versions: dict[str, str]
    choice: RecipeChoice
    # Other options may read the same data, which `data_sha256` decides.
    read_options: dict[str, Any] | None = field(default=None, compare=False)


@dataclass(frozen=True, eq=False)
class FitState:
    """A saved model holds all of it but the training documents and their counts.

    Attributes:
        account: The rows that were read and left out. `whole_account` adds the columns and texts.
        profiles: The topics' word distributions, from which shares are read.
        seen: The fingerprints of the training documents' counts.
        scale, ranking: The defaults for shares and for the topics' words.
        topic_labels: For each label, what `topic_labels` gave on the training documents. It is
            filled when they are dropped.
        merged, junk: As given to `merge_topics`, by number.
        usual_fit: How well the topics fit a training document that is read as a new one.
        updates: For each update, the documents, words and topics that it added, and how far
            each topic `moved`.
        draws: {site: draws x ...} for the small global latents, if they were sampled. One that has
            no interval has a single row.
        part: This process's own documents, if each had some. `corpus` is then a sample of all.
        topic_count: The evidence for the number of topics, if that was "auto".
    """

    model: Any
    guide: Any
    schema: Schema
    vectorizer: Vectorizer
    origin: Origin
    history: pd.DataFrame
    verdict: Verdict
    topic_names: list[str]
    corpus: Corpus | None = None
    counts: Counts | None = None
    account: Account = field(default_factory=Account)
    profiles: Profiles = field(default_factory=lambda: Profiles.without_documents(_EMPTY, _EMPTY))
    seen: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    scale: str = "tokens"
    ranking: str = "typical"
    topic_labels: dict[str, list[list[float]]] = field(default_factory=dict)
    merged: dict[str, list[int]] = field(default_factory=dict)
    junk: list[int] = field(default_factory=list)
    usual_fit: list[float] = field(default_factory=list)
    updates: list[dict[str, Any]] = field(default_factory=list)
    draws: dict[str, Tensor] = field(default_factory=dict)
    part: tuple[Corpus, Counts] | None = None
    topic_count: TopicCount | None = None

    @property
    def pair(self) -> Pair:
        return Pair(self.model, self.guide)
