"""A second bag of words for each document, such as its title or a translation."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor

from pyro_scholar.data.corpus import Corpus
from pyro_scholar.data.metadata.columns import find_column, has_column
from pyro_scholar.data.metadata.outcomes import Observed
from pyro_scholar.data.text.vectorizer import Preprocessing, Vectorizer
from pyro_scholar.errors import warn


@dataclass
class View:
    """A column of texts. It is text, so unlike a label it is read whenever documents are scored.

    Attributes:
        background: The log frequencies of its own vocabulary.
    """

    name: str
    vectorizer: Vectorizer
    background: Tensor

    @property
    def key(self) -> str:
        """The name of the site that observes it."""
        return f"words.{self.name}"

    @property
    def vocabulary(self) -> list[str]:
        return self.vectorizer.vocabulary

    @staticmethod
    def fit(frame: pd.DataFrame, name: str, options: Preprocessing) -> dict[str, Any]:
        vectorizer, counts = Vectorizer.fit(_as_corpus(frame, name), options)
        return {"vectorizer": vectorizer.to_json(), "counts": counts.matrix.sum(0).A1.tolist()}

    @classmethod
    def from_json(
        cls, name: str, state: dict[str, Any], options: Preprocessing, dtype: torch.dtype
    ) -> View:
        counts = torch.tensor(state["counts"], dtype=dtype) + 1
        vectorizer = Vectorizer.from_json(state["vectorizer"], options.tokenizer)
        return cls(name, vectorizer, (counts / counts.sum()).log())

    def encode(self, frame: pd.DataFrame) -> Observed:
        if not has_column(frame, self.name):
            warn(f"There is no column {self.name!r}, so only the main texts are read. Add it.")
        if not has_column(frame, self.name) or not len(frame):
            return self.blank(len(frame))
        counts = self.vectorizer.count(_as_corpus(frame, self.name)).matrix
        return Observed(counts, counts.getnnz(axis=1) > 0)

    def blank(self, size: int) -> Observed:
        counts = sparse.csr_matrix((size, len(self.vocabulary)), dtype=np.int32)
        return Observed(counts, np.zeros(size, bool))

    def as_texts(self, counts: np.ndarray) -> list[str]:
        words = np.array(self.vocabulary, object)
        return [" ".join(words.repeat(row)) for row in counts.astype(int)]


def _as_corpus(frame: pd.DataFrame, name: str) -> Corpus:
    column = find_column(frame, name)
    return Corpus.from_frame(column.to_frame().reset_index(drop=True), str(column.name))
