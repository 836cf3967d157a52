"""What a model is told about the corpus when it is built."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor

from pyro_scholar.core.memory import free_memory
from pyro_scholar.core.recipe import Recipe
from pyro_scholar.data.batch import Dataset
from pyro_scholar.data.corpus import Corpus
from pyro_scholar.data.metadata.columns import find_column
from pyro_scholar.data.metadata.covariates import Column, Covariates, Embedder, Embeddings
from pyro_scholar.data.metadata.design import Design, missing_rows
from pyro_scholar.data.metadata.gaps import Gaps
from pyro_scholar.data.metadata.outcomes import Outcome
from pyro_scholar.data.text.blocks import document_counts, word_counts
from pyro_scholar.data.text.vectorizer import Preprocessing
from pyro_scholar.data.text.views import View
from pyro_scholar.errors import InputError, Message, Option

# A weight, its gradient, Adam's two moments, and the temporaries of its prior and posterior.
BYTES_PER_WEIGHT = 4 * 10


@dataclass(eq=False)
class CorpusSchema:
    """The sizes and word statistics of the training corpus, and the way to ask for its metadata.

    A model calls the methods in `__init__`, and reads what they return from each batch:
    `batch[column]`. Every answer is remembered and saved, so the same `__init__` rebuilds a
    saved model with no documents at hand. Once the pair is built, the schema is sealed: nothing
    can be set or asked anew, and the `with_` methods give changed copies.
    """

    n_topics: int
    vocabulary: list[str] = field(repr=False)
    recipe: Recipe
    missing: str = "error"
    unseen: str = "error"
    has_background: bool = True
    states: dict[str, Any] = field(default_factory=dict, repr=False)
    tensors: dict[str, Tensor] = field(default_factory=dict, repr=False)
    training: tuple[Corpus, sparse.csr_matrix] | None = field(default=None, repr=False)
    spell: Callable[[str], str] = field(default=str, repr=False)  # as `Vectorizer.spell`
    embedder: Embedder = field(default_factory=Embedder, repr=False)
    _is_sealed = False

    def __post_init__(self) -> None:
        self.columns: dict[str, Any] = {}
        self.meaning: Any = None  # the model's `Meaning`, if it observes embeddings
        Design([], self.missing, self.unseen)  # refuses other values, even with no covariate
        self.reserved = 0
        # A fit keeps the precision that it was made with, whatever torch's default is later.
        self._dtype = self.tensors.get("word_counts", torch.empty(0)).dtype
        self.reserve("topics", self.n_topics * self.n_words, "Use fewer topics or words.")
        # Where topics start. It stays zero in a loaded model, whose weights are read afterwards.
        self.start = torch.zeros(self.n_topics, self.n_words)
        self.start_centres: Tensor | None = None
        self.earlier_values: dict[str, Tensor] = {}  # of global sites, where an update starts
        self.word_counts = self.tensor("word_counts", lambda: word_counts(self.counts))
        self.document_counts = self.tensor("document_counts", lambda: document_counts(self.counts))
        self.n_documents: int = self.remember("n_documents", lambda: self.counts.shape[0])

    def __setattr__(self, name: str, value: Any) -> None:
        self._check_is_open()
        super().__setattr__(name, value)

    def seal(self) -> None:
        """Let go of the training documents, and refuse any further change."""
        self.training = None
        self.spell = str
        self._is_sealed = True

    @property
    def n_words(self) -> int:
        return len(self.vocabulary)

    @property
    def mean_length(self) -> float:
        return float(self.word_counts.sum()) / self.n_documents

    @cached_property
    def frequencies(self) -> Tensor:
        """Each word's smoothed share of the tokens."""
        return (self.word_counts + 1) / (self.word_counts + 1).sum()

    @cached_property
    def background(self) -> Tensor:
        """d: the log frequencies, or zeros if it is switched off. An update keeps the first."""
        if "background" in self.tensors:
            return self.tensors["background"]
        return self.frequencies.log() if self.has_background else 0 * self.frequencies

    @property
    def word_vectors(self) -> Tensor | None:
        """V x dimensions, if the estimator was given word vectors."""
        return self.tensors.get("word_vectors")

    @property
    def outcomes(self) -> dict[str, Outcome]:
        """The labels that the model has asked for, by column."""
        return {c.name: c for c in self.columns.values() if isinstance(c, Outcome)}

    @property
    def views(self) -> list[View]:
        return [column for column in self.columns.values() if isinstance(column, View)]

    @property
    def categories(self) -> dict[str, list[Any]]:
        """The levels of each categorical covariate that the model has asked for, by column."""
        designs = [c.design for c in self.columns.values() if isinstance(c, Covariates)]
        return {name: levels for design in designs for name, levels in design.categories.items()}

    def category(self, name: str) -> Column:
        """A column of levels. `batch[column]` holds their positions in `column.levels`."""
        return self._column(name, "category", f"C(`{name}`)")

    def group(self, name: str) -> Column:
        """Like `category`, with one more level at the end for groups that training never saw."""
        return self._column(name, "group", f"(1|`{name}`)")

    def number(self, name: str) -> Column:
        """A column of numbers or dates. `batch[column]` holds them standardised."""
        return self._column(name, "number", f"`{name}`")

    def covariates(self, formula: Any) -> Covariates:
        """The terms of a formula. `batch[covariates]` holds the sparse design of each."""
        key = f"formula {formula}"
        return self._register(Covariates(key, self._design(key, formula, self.unseen)))

    def outcome(
        self,
        name: str,
        kind: str,
        censored: str | None = None,
        given: Sequence[str] = (),
        **coding: Any,
    ) -> Outcome:
        """A column for the model to observe. It is hidden whenever documents are scored.

        `batch[outcome.column(other)]` holds another column: `censored`, or one that is `given`.

        `kind` is as a family's `values`. `batch[outcome]` holds `values, known`. Observe the values
        at the site `outcome.key`, inside `poutine.mask(mask=known)`.
        """

        def fit() -> dict[str, Any]:
            outcome = Outcome.fit(find_column(self.frame, name), kind, **coding)
            return outcome.with_columns(self.frame, censored, given).to_json()

        return self._register(Outcome(**self.remember(f"label.{name}", fit)))

    def words(self, name: str, preprocessing: Preprocessing | None = None) -> View:
        """A second text, with its own vocabulary. `batch[view]` holds `counts, known`.

        The view has its site's `key`, its `vocabulary` and its `background`.
        """
        options = preprocessing or Preprocessing()
        state = self.remember(f"words.{name}", lambda: View.fit(self.frame, name, options))
        return self._register(View.from_json(name, state, options, self._dtype))

    def gaps(self) -> Gaps | None:
        """What could stand in for a missing covariate, once the model has asked for them all."""
        covariates = [c for c in self.columns.values() if isinstance(c, Covariates)]
        if "gaps" not in self.states and (self.missing != "latent" or self.training is None):
            return None
        state = self.remember("gaps", lambda: Gaps.fit(covariates, self.frame))
        return self._register(Gaps(covariates, state)) if state else None

    def embeddings(self, source: str, observed: bool = False) -> Embeddings:
        """A vector for each document, from a column of vectors or a sentence-transformers model.

        A model reads the start of each text or, if the vectors are to be `observed`, the whole.
        """
        key = f"whole embeddings {source}" if observed else f"embeddings {source}"
        state = self.remember(key, lambda: Embeddings.fit(source, self.corpus, self.embedder))
        return self._register(Embeddings(**state, is_whole=observed, embedder=self.embedder))

    def remember(self, key: str, compute: Callable[[], Any]) -> Any:
        """A JSON value that is computed from the training corpus once, and saved.

        `compute` takes no arguments, and may read `schema.counts`, which is sparse, and the
        metadata in `schema.frame`.
        """
        if key not in self.states:
            self._check_is_open()
            self.states[key] = compute()
        return self.states[key]

    def tensor(self, key: str, compute: Callable[[], Any]) -> Tensor:
        """An array that is computed from the training corpus once, and saved."""
        if key not in self.tensors:
            self._check_is_open()
            self.tensors[key] = torch.tensor(np.asarray(compute()), dtype=self._dtype)
        return self.tensors[key]

    def reserve(self, name: str, n_weights: int, advice: str | Message) -> None:
        """Refuse, before they are made, weights that could not be trained in this memory."""
        self.reserved += n_weights * BYTES_PER_WEIGHT
        available = free_memory()
        if self.training is not None and self.reserved > available:
            raise InputError(
                f"With the {n_weights:,} weights of {name}, training needs about "
                f"{self.reserved / 2**30:,.1f} GiB of memory, and {available / 2**30:,.1f} GiB is "
                "free. ",
                advice,
            )

    @property
    def corpus(self) -> Corpus:
        return self._training[0]

    @property
    def counts(self) -> sparse.csr_matrix:
        return self._training[1]

    @property
    def frame(self) -> pd.DataFrame:
        return self.corpus.named_metadata

    def with_policies(self, missing: str, unseen: str) -> Self:
        """With other rules for new documents that have a missing value or an unseen level."""
        if (missing, unseen) == (self.missing, self.unseen):
            return self
        Design([], missing, unseen)  # refuses other values, even with no covariate
        columns = dict(self.columns)
        for key, column in self.columns.items():
            if isinstance(column, Covariates):
                own = "error" if isinstance(column, Column) else unseen
                columns[key] = replace(column, design=Design(column.design.terms, missing, own))
        if gaps := columns.get(Gaps.key):
            columns[Gaps.key] = Gaps([columns[each.key] for each in gaps.covariates], gaps.state)
        return self._copy(missing=missing, unseen=unseen, columns=columns)

    def with_temperatures(self, temperatures: Mapping[str, float]) -> Self:
        """With a temperature for some of the outcomes, by their keys."""
        columns, states = dict(self.columns), dict(self.states)
        for key, temperature in temperatures.items():
            columns[key] = replace(columns[key], temperature=temperature)
            states[key] = states[key] | {"temperature": temperature}
        return self._copy(columns=columns, states=states)

    def with_recipe(self, recipe: Recipe) -> Self:
        return self._copy(recipe=recipe)

    def usable_rows(self, corpus: Corpus) -> np.ndarray:
        """All rows, but for those that lack a covariate if such rows are to be dropped."""
        frame, rows = corpus.named_metadata, np.ones(len(corpus), bool)
        for column in self.columns.values():
            if self.missing == "drop" and isinstance(column, Covariates):
                rows &= ~column.design.missing_rows(frame)
        return rows

    def encode(self, corpus: Corpus, counts: sparse.csr_matrix, observe: bool = False) -> Dataset:
        """Put documents in the model's terms. Outcomes are read only if `observe` is true."""
        frame = corpus.named_metadata
        if self.missing == "latent" and "gaps" not in self.states:
            latent = Option("missing_covariates", "latent")
            raise InputError(latent, " changes the model, so it must be set before the fit.")
        columns: dict[str, Any] = {}
        for key, column in self.columns.items():
            if isinstance(column, Outcome):
                columns |= column.arrays(frame, observe)
            else:
                columns[key] = column.encode(corpus if isinstance(column, Embeddings) else frame)
        return Dataset(counts, columns, self._dtype)

    def blank(self, counts: sparse.csr_matrix) -> Dataset:
        """Documents about which nothing is known but their words."""
        columns = {key: column.blank(counts.shape[0]) for key, column in self.columns.items()}
        for outcome in self.outcomes.values():
            columns |= outcome.arrays(pd.DataFrame(index=range(counts.shape[0])), observe=False)
        return Dataset(counts, columns, self._dtype)

    def to_json(self) -> dict[str, Any]:
        names = "n_topics", "missing", "unseen", "has_background"
        settings = {name: getattr(self, name) for name in names}
        return settings | {"recipe": asdict(self.recipe), "states": self.states}

    @classmethod
    def from_json(
        cls, state: dict[str, Any], vocabulary: list[str], tensors: dict[str, Tensor]
    ) -> Self:
        settings: dict[str, Any] = state | {"recipe": Recipe(**state["recipe"])}
        return cls(vocabulary=vocabulary, tensors=tensors, **settings)

    @property
    def _training(self) -> tuple[Corpus, sparse.csr_matrix]:
        if self.training is None:
            raise InputError(
                "The model asks about training documents that are no longer at hand. Ask the "
                "schema in __init__, not in forward, and read the corpus only inside "
                "schema.remember or schema.tensor."
            )
        return self.training

    def _copy(self, **changes: Any) -> Self:
        other = copy(self)
        vars(other).update(changes)
        return other

    def _check_is_open(self) -> None:
        if self._is_sealed:
            raise InputError(
                "The schema is sealed once the model and guide are built. Ask it in __init__, not "
                "in forward."
            )

    def _column(self, name: str, kind: str, formula: str) -> Column:
        key = f"{kind} {name}"
        return self._register(Column(key, self._design(key, formula, "error"), kind))

    def _design(self, key: str, formula: Any, unseen: str) -> Design:
        def fit() -> dict[str, Any]:
            frame = self.frame
            if self.missing == "drop":
                frame = frame[~missing_rows(formula, frame)]
            return Design.fit(formula, frame, missing=self.missing, unseen=unseen).to_json()

        return Design.from_json(self.remember(key, fit))

    def _register(self, column: Any) -> Any:
        self._check_is_open()
        self.columns[column.key] = column
        columns = self.columns.values()
        covariates = {n for c in columns if isinstance(c, Covariates) for n in c.design.columns}
        if both := sorted(covariates.intersection(self.outcomes)):
            raise InputError(
                f"The column {both[0]!r} is both a label and a covariate, so it would predict "
                "itself. Give it one role."
            )
        return column
