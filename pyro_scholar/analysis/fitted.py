"""What a fitted model holds, and how documents are put before it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from copy import copy, deepcopy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from sklearn.exceptions import NotFittedError

from pyro_scholar.analysis.account import (
    left_out_by_status,
    status_of,
    unseen_levels,
    whole_account,
)
from pyro_scholar.analysis.state import FitState
from pyro_scholar.analysis.verdict import Verdict
from pyro_scholar.core.devices import find_device
from pyro_scholar.core.sites import Sites, is_per_document
from pyro_scholar.data.account import Account, list_rows
from pyro_scholar.data.batch import Batch, Dataset
from pyro_scholar.data.corpus import Corpus, as_corpus
from pyro_scholar.data.files.options import Options
from pyro_scholar.data.files.values import mask_codes
from pyro_scholar.data.frames import as_frame, is_frame
from pyro_scholar.data.metadata.columns import has_column
from pyro_scholar.data.metadata.covariates import Embeddings
from pyro_scholar.data.metadata.outcomes import Outcome
from pyro_scholar.data.text.blocks import keep_rows
from pyro_scholar.data.text.vectorizer import Counts
from pyro_scholar.data.text.views import View
from pyro_scholar.errors import InputError, warn
from pyro_scholar.inference.pair import CPU, Pair
from pyro_scholar.inference.refine import refine
from pyro_scholar.inference.sampling import Noise
from pyro_scholar.parts.schema import Schema

FEW_DRAWS, MANY_DRAWS = 8, 64
# The settings that act after the fit, and so may be changed then.
SCORING = ("refine_steps", "missing_covariates", "unseen_levels", "cluster", "weights")


class Fitted:
    """A fit's state, with the settings by which it scores documents."""

    refine_steps: int
    missing_covariates: str
    unseen_levels: str
    cluster: str | bool | None
    weights: str | None
    device: str

    def __init__(self, state: FitState) -> None:
        self.state_ = state
        for name in (*SCORING, "device"):
            setattr(self, name, state.origin.settings[name])

    @property
    def state_(self) -> FitState:
        if "state_" not in vars(self):
            raise NotFittedError("This Scholar is not fitted yet. Call fit first.")
        return vars(self)["state_"]

    @state_.setter
    def state_(self, state: FitState) -> None:
        vars(self)["state_"] = state

    @property
    def model_(self) -> Any:
        return self.state_.model

    @property
    def guide_(self) -> Any:
        return self.state_.guide

    @property
    def schema_(self) -> Schema:
        return self.state_.schema.with_policies(self.missing_covariates, self.unseen_levels)

    @property
    def history_(self) -> pd.DataFrame:
        return self.state_.history

    @property
    def verdict_(self) -> Verdict:
        return self.state_.verdict

    @property
    def topic_names_(self) -> list[str]:
        return self.state_.topic_names

    @property
    def corpus_(self) -> Corpus | None:
        return self.state_.corpus

    @property
    def account_(self) -> Account:
        return whole_account(self.state_)


@dataclass
class Documents:
    """A corpus in a model's terms. `data` holds the corpus's `rows` that can be scored."""

    corpus: Corpus
    status: np.ndarray
    rows: np.ndarray
    data: Dataset
    unknown_share: float
    unseen_levels: Sequence[str] = ()

    @property
    def notes(self) -> list[str]:
        """What a table of results lacks, and why. It keeps them in `attrs["notes"]`."""
        is_scored = np.isin(np.arange(len(self.corpus)), self.rows)
        unscored = left_out_by_status(self.corpus, np.where(is_scored, "ok", self.status))
        return [*map(str, [*self.corpus.account.left_out, *unscored]), *self.unseen_levels]

    def to_all_rows(self, values: np.ndarray) -> np.ndarray:
        """One row for each row of the corpus, with NaN for those that could not be scored."""
        if len(self.rows) == len(self.corpus):
            return values
        result = np.full((len(self.corpus), *values.shape[1:]), np.nan, values.dtype)
        result[self.rows] = values
        return result

    def frame(self, values: np.ndarray, columns: Sequence[Any]) -> pd.DataFrame:
        ids = self.corpus.ids.rename("id")
        table = pd.DataFrame(self.to_all_rows(values), ids, pd.Index(columns), copy=False)
        table.attrs["notes"] = self.notes
        return table

    def with_words(self) -> Documents:
        """Only the documents that have a known word."""
        kept = self.status[self.rows] == "ok"
        if not kept.any():
            raise InputError("No document has a word of the model's vocabulary.")
        return self.keep(kept)

    def keep(self, kept: np.ndarray) -> Documents:
        """Only those of `rows` that are under this mask."""
        return replace(self, rows=self.rows[kept], data=self.data.keep(kept))

    def lack_given(self, outcome: Outcome) -> np.ndarray:
        """Which of `rows` lack a number that a label's likelihood is given, such as its trials."""
        columns = [self.data.columns[outcome.column(name).key] for name in outcome.given]
        return np.isnan(sum(columns, np.zeros(len(self.rows))))

    def warn_of_gaps(self) -> None:
        wordless = self.rows[self.status[self.rows] != "ok"]
        if len(wordless):
            warn(
                f"{len(wordless):,} of {len(self.corpus):,} documents have no known word, so their "
                f"results come from the prior alone: {list_rows(self.corpus.row_names[wordless])}. "
                "Leave them out of any finding."
            )
        self.warn_of_unknown_words()

    def warn_of_unknown_words(self) -> None:
        if self.unknown_share > 0.5:
            warn(
                f"{self.unknown_share:.0%} of the tokens are outside the model's vocabulary. Check "
                "that these texts are of the kind that it was fitted to."
            )


def read_corpus(fit: Fitted, data: Any) -> Corpus:
    """Any form of documents. A DataFrame is read by the columns that the training data had."""
    if data is None:
        if fit.corpus_ is None:
            raise InputError(
                "A saved model holds no documents, nor an updated one, so pass the data."
            )
        return fit.corpus_
    text, id = fit.state_.origin.text_column or "text", fit.state_.origin.id_column
    if is_frame(data):
        data = as_frame(data)
        text = text if has_column(data, text) or not has_column(data, "text") else "text"
        id = id if id is not None and has_column(data, id) else None
    return _without_missing_codes(fit, as_corpus(data, text, id))


def _without_missing_codes(fit: Fitted, corpus: Corpus) -> Corpus:
    """A code that meant a missing value in the training file means that in all documents."""
    codes = (fit.state_.origin.read_options or {}).get("missing")
    if not codes or codes == (corpus.read_options or {}).get("missing"):
        return corpus
    masked = copy(corpus)
    masked.metadata = mask_codes(corpus.metadata, Options(missing=codes), corpus.id_column)
    masked.read_options = (corpus.read_options or {}) | {"missing": codes}
    return masked


def count(fit: Fitted, corpus: Corpus) -> Counts:
    """A document with no known word is "ok" too, if the model reads its embedding."""
    counts, schema = fit.state_.counts, fit.schema_
    if (part := fit.state_.part) and corpus is part[0]:
        counts = part[1]
    elif corpus is not fit.corpus_ or counts is None:
        counts = fit.state_.vectorizer.count(corpus)
    if schema.meaning is None:
        return counts
    schema.embedder.device, schema.embedder.verbose = fit.device, getattr(fit, "verbose", False)
    column, status = schema.meaning.column, counts.status
    is_read = column.encode(corpus).any(axis=1) if column.is_column else status != "empty"
    return replace(counts, status=np.where(is_read, "ok", status))


def encode(
    schema: Schema, corpus: Corpus, counts: Counts, observe: bool = False, wordless: bool = True
) -> Documents:
    usable = schema.usable_rows(corpus)
    status = status_of(counts.status, usable)
    usable &= wordless | (status == "ok")
    chosen = corpus if usable.all() else corpus[usable]
    data = schema.encode(chosen, keep_rows(counts.matrix, usable), observe)
    rows = np.flatnonzero(usable)
    unseen = unseen_levels(schema, chosen)
    return Documents(corpus, status, rows, data, counts.unknown_share, unseen)


def to_score(fit: Fitted, data: Any, wordless: bool = True) -> Documents:
    """Documents to score. The model is never shown their labels."""
    corpus = read_corpus(fit, data)
    return encode(fit.schema_, corpus, count(fit, corpus), wordless=wordless)


def text_alone(fit: Fitted, corpus: Corpus, rows: Any, counts: sparse.csr_matrix) -> Dataset:
    """Some rows of a corpus with no covariate and no label. Embeddings and views are text too."""
    data = fit.schema_.blank(counts)
    embeddings = (c for c in fit.schema_.columns.values() if isinstance(c, Embeddings))
    encoded: dict[str, Any] = {column.key: column.encode(corpus[rows]) for column in embeddings}
    encoded |= {view.key: view.encode(corpus.metadata.iloc[rows]) for view in fit.schema_.views}
    return replace(data, columns={**data.columns, **encoded})


def without_metadata(schema: Schema, data: Dataset) -> Dataset:
    """The same as `text_alone`, for documents that are already in the model's terms."""
    texts = [key for key, c in schema.columns.items() if isinstance(c, Embeddings | View)]
    blank = schema.blank(data.matrix)
    return replace(blank, columns={**blank.columns, **{key: data.columns[key] for key in texts}})


class Scorer(NamedTuple):
    """A batch, and the pair that scores it."""

    batch: Batch
    pair: Pair
    is_structured: bool = False

    def distributions(self, name: str) -> list[Any]:
        """An observed site's, over draws of the latents above it.

        A latent that keeps its prior carries much of the spread, so a structured guide takes many
        draws, evenly spread, and of the global latents too.
        """
        if not self.is_structured:
            return [model[name]["fn"] for model, _ in self.draws(FEW_DRAWS)]
        noise, runs = Noise(MANY_DRAWS, even=True), range(MANY_DRAWS)
        with self.pair.isolated(device=self.batch.rows.device), torch.no_grad():
            return [noise.run(self.pair, self.batch, [name], runs, d)[name]["fn"] for d in runs]

    def centre(self) -> Sites:
        """The model's sites with every latent at its posterior's centre."""
        return self.pair.read(self.batch)[0]

    def draws(self, n: int) -> Iterator[tuple[Sites, Sites]]:
        """The model's and the guide's sites for the first `n` of a fixed series of draws."""
        return (self.pair.read(self.batch, draw) for draw in range(n))


def scorers(fit: Fitted, data: Dataset, on_device: bool = False) -> Iterator[Scorer]:
    """Every document once, in order, with posteriors refined if the fit asks for that.

    The fit's own pair stays on the CPU. With `on_device`, a copy works on the fit's device.
    """
    pair, device = fit.state_.pair, find_device(fit.device) if on_device else CPU
    if device != CPU:
        with pair.isolated():  # not while another thread is running it
            pair = deepcopy(pair)
        pair.modules.to(device)
    for batch in (batch.to(device) for batch in data.batches()):
        own = refine(pair, batch, fit.refine_steps) if fit.refine_steps else pair
        yield Scorer(batch, own, fit.schema_.recipe.posterior == "structured")


def blank_batch(fit: Fitted) -> Batch:
    """Two documents of which nothing is known, for a run of the pair that needs none."""
    return fit.schema_.blank_batch()


def global_sites(fit: Fitted) -> tuple[Sites, Sites]:
    """The model's and the guide's sites outside the plate of documents, at their centres."""
    traces = fit.state_.pair.read(blank_batch(fit))
    model, guide = ({n: s for n, s in t.items() if not is_per_document(s)} for t in traces)
    return model, guide


def stack(parts: Iterator[Any], data: Dataset, width: int) -> np.ndarray:
    """Join batches of rows into one array, without holding them twice."""
    result, start = np.empty((len(data), width), np.float32), 0
    for part in parts:
        result[start : start + len(part)] = torch.as_tensor(part).numpy(force=True)
        start += len(part)
    return result


def default_names(n_topics: int) -> list[str]:
    return [f"topic_{topic}" for topic in range(n_topics)]


def all_names(fit: Fitted) -> list[str]:
    """By number. Merged topics are numbered after the model's own."""
    return [*fit.topic_names_, *fit.state_.merged]


def shown_topics(fit: Fitted) -> dict[int, list[int]]:
    """The topics that have shares, each with the model's own topics that it is made of."""
    state, size = fit.state_, fit.schema_.n_topics
    gone = set(state.junk).union(*state.merged.values())
    alone = {topic: [topic] for topic in range(size) if topic not in gone}
    return alone | dict(enumerate(state.merged.values(), size))


def unmerged(fit: Fitted) -> Fitted:
    plain = copy(fit)
    plain.state_ = replace(fit.state_, merged={}, junk=[])
    return plain


def with_names(fit: Fitted, table: pd.DataFrame) -> pd.DataFrame:
    """Put a `name` column after `topic`, once the user has named any topic."""
    if "topic" in table and all_names(fit) != default_names(fit.schema_.n_topics):
        names = table["topic"].map(dict(enumerate(all_names(fit))))
        table.insert(list(table.columns).index("topic") + 1, "name", names)
    return table
