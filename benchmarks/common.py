"""What the benchmarks share: the paper's corpora, one way to score topics, and a results file."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

import pyro_scholar as ps
from pyro_scholar.analysis.metrics import npmi
from pyro_scholar.analysis.topics.words import top_indices
from pyro_scholar.data.text.vectorizer import Vectorizer

Predict = Callable[[sparse.csr_matrix], np.ndarray]


@dataclass(frozen=True)
class Task:
    n_words: int
    n_topics: int
    label: str


TASKS = {
    "20ng": Task(2000, 20, "group"),
    "imdb": Task(5000, 50, "sentiment"),
    "yahoo": Task(5000, 250, "label"),
    "congress_bills": Task(2000, 20, "major"),
}


def load(folder: Path, name: str) -> tuple[ps.Corpus, ps.Corpus, Vectorizer]:
    """Training and test counts from NAME.csv.gz. With no column split, every fifth row is test."""
    corpus = ps.Corpus.read(folder / f"{name}.csv.gz")
    metadata, in_train = (
        corpus.metadata.assign(raw=list(corpus.texts)),
        np.arange(len(corpus)) % 5 > 0,
    )
    if "split" in metadata:
        in_train = (metadata["split"] == "train").to_numpy()
    options = ps.Preprocessing(max_words=TASKS[name].n_words)
    vectorizer, train = Vectorizer.fit(corpus[in_train], options)
    sides = (train, in_train), (vectorizer.count(corpus[~in_train]), ~in_train)
    first, second = (
        ps.Corpus.from_counts(c.matrix, vectorizer.vocabulary, metadata[rows])[c.status == "ok"]
        for c, rows in sides
    )
    return first, second, vectorizer


def completion_perplexity(predict: Predict, counts: sparse.csr_matrix) -> float:
    """The same split of tokens as `Scholar.evaluate`, for any system."""
    seen = counts.copy()
    seen.data = np.random.RandomState(0).binomial(seen.data, 0.5)
    hidden = counts - seen
    seen.eliminate_zeros()
    rows, total = np.flatnonzero(seen.getnnz(axis=1)), 0.0
    for block in np.array_split(rows, len(rows) // 1000 + 1):
        cells = hidden[block].tocoo()
        total += cells.data @ np.log(predict(seen[block])[cells.row, cells.col])
    return float(np.exp(-total / hidden[rows].sum()))


def fold_in(phi: np.ndarray, alpha: np.ndarray, counts: sparse.csr_matrix) -> np.ndarray:
    """For LDA: documents' shares by 20 rounds of CVB0, which beats one Gibbs sample."""
    row = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
    cells = np.arange(counts.nnz)
    totals = sparse.csr_matrix((counts.data.astype(np.float32), cells, counts.indptr))
    likelihood, prior = phi.T.astype(np.float32)[counts.indices], alpha.astype(np.float32)
    belief = likelihood * prior
    for _ in range(20):
        belief /= belief.sum(axis=1, keepdims=True)
        shares = totals @ belief + prior
        belief = likelihood * np.maximum(shares[row] - belief, 1e-12)
    return shares / shares.sum(axis=1, keepdims=True)


def mixture_predictor(phi: np.ndarray, alpha: np.ndarray) -> Predict:
    return lambda counts: fold_in(phi, alpha, counts) @ phi


def coherence(weights: np.ndarray, counts: sparse.csr_matrix) -> float:
    return float(npmi(top_indices(weights, 10), counts).mean())


def tokens(counts: sparse.csr_matrix) -> list[list[str]]:
    """Documents as the token lists that peers take. A word is spelled as its column's number."""
    return [np.repeat(row.indices, row.data).astype(str).tolist() for row in counts]


def tomotopy_topics(model: Any, n_words: int) -> np.ndarray:
    phi = np.full((model.k, n_words), 1e-12)
    columns = [int(word) for word in model.used_vocabs]
    phi[:, columns] = [model.get_topic_word_dist(topic) for topic in range(model.k)]
    return phi


class Results:
    """A JSON Lines file with a row for each finished run, so that a benchmark can resume."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        self.path = path

    @property
    def rows(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self.path.read_text().splitlines()]

    def has(self, **key: Any) -> bool:
        return any(key.items() <= row.items() for row in self.rows)

    def add(self, **row: Any) -> None:
        with self.path.open("a") as file:
            print(json.dumps(row), file=file)

    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self.rows)
