"""A study: a fit, with the documents, sampling and scale that its findings rest on."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from pyro_scholar.analysis.fitted import Fitted, count, read_corpus, unmerged
from pyro_scholar.analysis.topics.shares import choose_scale, for_scale, read_shares
from pyro_scholar.data.account import list_rows
from pyro_scholar.data.alignment import in_order
from pyro_scholar.data.corpus import Corpus
from pyro_scholar.data.metadata.cells import name_rows
from pyro_scholar.data.metadata.columns import as_numbers, find_column, has_column
from pyro_scholar.data.metadata.design import missing_rows
from pyro_scholar.data.metadata.formula import Formula
from pyro_scholar.data.metadata.missing_codes import refuse_codes
from pyro_scholar.data.repeats import number_copies
from pyro_scholar.data.text.blocks import keep_rows
from pyro_scholar.data.text.vectorizer import Counts
from pyro_scholar.errors import InputError, Option, must_be, warn


class Caveat(NamedTuple):
    """What a reader of one comparison or curve must know: in a few words, and as a sentence."""

    flag: str
    sentence: str

    @property
    def kind(self) -> str:
        return self.flag.partition(":")[0]


@dataclass
class Study:
    """Each finding calls `begin`, and then leaves out the documents that it cannot use.

    Attributes:
        whole: The counts of the whole corpus.
        rows, counts, weights: The documents that are left.
        cluster: A column's name, None to look for one, or False to have none.
        leak: The variance that a label's training adds, over that of independent documents.
        notes: The warnings that this finding has given.
        term_notes: Those of them that concern some terms only, and so have caveats.
        left_out: How many documents this finding has left out, by the reason.
    """

    fit: Fitted
    corpus: Corpus
    whole: Counts
    rows: np.ndarray
    counts: sparse.csr_matrix
    weights: np.ndarray
    cluster: str | bool | None
    scale: str
    leak: float = 0.0
    notes: list[str] = field(default_factory=list)
    term_notes: set[str] = field(default_factory=set)
    left_out: dict[str, int] = field(default_factory=dict)
    _caveats: dict[str, list[Caveat]] = field(default_factory=dict)
    # What is worked out once for the whole corpus, however many findings use it.
    _known: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        fit: Fitted,
        data: Any,
        cluster: str | bool | None = None,
        weights: Any = None,
        scale: str | None = None,
    ) -> Study:
        """A `cluster` or `weights` of None is the fit's own."""
        scale = choose_scale(fit, scale)
        corpus = read_corpus(fit, data)
        if cluster is None:
            cluster = _remembered(fit, corpus, "cluster")
        if not (cluster is None or cluster is False or isinstance(cluster, str)):
            raise must_be("cluster", "a column's name, or False", cluster)
        if weights is None:
            weights = _remembered(fit, corpus, "weights")
        counts = count(fit, corpus)
        rows = np.arange(len(corpus))
        return cls(
            fit, corpus, counts, rows, counts.matrix, _weights(corpus, weights), cluster, scale
        )

    def begin(self, needs_words: bool = True) -> Study:
        """With no notes yet: the documents that have a weight and, if they need it, a word."""
        study = replace(self, notes=[], term_notes=set(), left_out={}, _caveats={})
        if self.whole.unknown_share > 0.5 and not self.fit.schema_.meaning:
            study.note(f"{self.whole.unknown_share:.0%} of the tokens are outside the vocabulary.")
        if needs_words:
            study = study.without(self.whole.status[self.rows] != "ok", "have no known word")
        return study.without(study.weights == 0, "have a weight of zero")

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def frame(self) -> pd.DataFrame:
        return self.corpus.metadata.set_axis(self.corpus.ids).iloc[self.rows]

    @property
    def is_weighted(self) -> bool:
        return bool(np.ptp(self.weights) > 0)

    @property
    def shares(self) -> np.ndarray:
        """Documents x the topics that are shown."""
        if "shares" not in self._known:
            every_row = np.arange(len(self.corpus))
            texts = for_scale(self.fit, self.corpus, every_row, self.whole.matrix, self.scale)
            self._known["shares"] = read_shares(self.fit, texts, self.scale)
        return self._known["shares"][self.rows].astype(float)

    @property
    def copies(self) -> np.ndarray:
        """A number for each document, which it shares with its copies and near-copies."""
        if "copies" not in self._known:
            self._known["copies"] = number_copies(self.whole.matrix)
        return self._known["copies"][self.rows]

    def note(self, *parts: str | Option) -> None:
        if (text := "".join(map(str, parts))) not in self.notes:
            self.notes.append(text)
            warn(*parts)

    def note_terms(self, note: str, caveats: Mapping[str, Caveat]) -> None:
        """A note that concerns these terms only, so that a page can set it beside their numbers."""
        self.note(note)
        self.term_notes.add(note)
        for term, caveat in caveats.items():
            own = self._caveats.setdefault(term, [])
            if caveat.kind not in [each.kind for each in own]:  # each way to cluster gives its own
                own.append(caveat)

    def collect_caveats(self, terms: Iterable[str]) -> dict[str, list[Caveat]]:
        """Those that were noted of these terms since the last call."""
        caveats = {term: self._caveats[term] for term in terms if term in self._caveats}
        self._caveats.clear()
        return caveats

    def take(self, kept: np.ndarray) -> Study:
        counts = keep_rows(self.counts, kept)
        return replace(self, rows=self.rows[kept], counts=counts, weights=self.weights[kept])

    def without(self, rows: np.ndarray, reason: str) -> Study:
        if rows.all():
            raise InputError(f"No document is left: all {len(rows):,} {reason}.")
        if not rows.any():
            return self
        self.note(
            f"{rows.sum():,} of {len(self.corpus):,} documents {reason}, and are left out: "
            f"{list_rows(self.corpus.row_names[self.rows[rows]])}."
        )
        self.left_out[reason] = int(rows.sum())
        return self.take(~rows)

    def complete(self, formula: Formula) -> Study:
        return self.without(missing_rows(formula, self.frame), "lack a value of the formula")

    def of_own_topics(self, scale: str) -> Study:
        """The same documents on a scale, with no topic merged or set aside."""
        return replace(self, fit=unmerged(self.fit), scale=scale, _known={})

    def with_shares(self) -> Study:
        return self.without(np.isnan(self.shares[:, 0]), "hold nothing but junk")


def numbers_of(corpus: Corpus, given: Any, option: str) -> tuple[pd.Series, np.ndarray]:
    """An argument that is a column's name, or a number for each document."""
    if isinstance(given, str):
        series = find_column(corpus.metadata.set_axis(corpus.ids), given)
    elif np.shape(given := in_order(corpus, given, option)) == (len(corpus),):
        series = pd.Series(np.asarray(given), corpus.ids, name=option)
    else:
        each = f"one number for each of the {len(corpus):,} documents"
        problem = f"a column's name, or {each}, not something of shape {np.shape(given)}."
        raise InputError(Option(option), f" must be {problem}")
    numbers = as_numbers(series)
    refuse_codes(series, numbers)
    return series, numbers


def _remembered(fit: Fitted, corpus: Corpus, setting: str) -> Any:
    column = getattr(fit, setting)
    if isinstance(column, str) and not has_column(corpus.metadata, column):
        raise InputError(
            f"The study takes its {setting} from the column {column!r}, which these documents "
            "lack. Add it, name another in ",
            Option(setting),
            ", or do without by ",
            Option(setting, False),
            ".",
        )
    return column


def _weights(corpus: Corpus, weights: Any) -> np.ndarray:
    if weights is None or weights is False:
        return np.ones(len(corpus))
    series, values = numbers_of(corpus, weights, "weights")
    for problem, rows in (("missing", np.isnan(values)), ("negative", values < 0)):
        if rows.any():
            raise InputError(
                f"The weight is {problem} in {name_rows(series, rows)}. Give every document a "
                "weight of 0 or more."
            )
    return values / (values.max(initial=0) or 1)
