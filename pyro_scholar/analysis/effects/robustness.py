"""What many fits agree on: their measures, their topics and their effects."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import combinations
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pyro_scholar.analysis.effects.estimates import effects
from pyro_scholar.analysis.fitted import Fitted, text_alone, unmerged, with_names
from pyro_scholar.analysis.metrics import TOP, completion_perplexity, npmi
from pyro_scholar.analysis.topics.matching import match_topics
from pyro_scholar.analysis.topics.mixing import token_shares
from pyro_scholar.analysis.topics.topic_count import TopicCount
from pyro_scholar.analysis.topics.words import components, top_indices, topics, word_scores
from pyro_scholar.core.arguments import is_whole
from pyro_scholar.data.corpus import Corpus
from pyro_scholar.errors import InputError, Option, must_be

THRESHOLD = 0.5
MATCHED_DOCUMENTS = 20_000  # at most: enough for any correlation, and every run's shares are kept


class Search:
    """What `search` found.

    A `reference` is a run's number, or a fitted model of your own. Its topics are paired one to
    one with each run's, so that the correlations of their shares over the documents have the
    largest sum. A topic is found in a run if its pair's correlation is `threshold` or more.

    Attributes:
        table: A row for each `run`: `n_topics`, `seed`, `n_documents`, the held-out
            `completion_perplexity` and `npmi`, `exclusivity`, the verdict's `converged`, `n_dead`
            and `n_duplicates`, and `found_share`: the share of its topics that another run of the
            same K has, on average.
        fits: The models, by run.
        held_out: The documents that no run was trained on, as counts.
        topic_count: If several values of K were searched, the evidence by which
            `n_topics="auto"` would choose one. It is None if there are too few documents.
    """

    def __init__(
        self,
        fits: Sequence[Any],
        scores: list[dict[str, Any]],
        corpus: Corpus,
        held_out: Corpus,
        cluster: str | None,
        topic_count: TopicCount | None,
    ) -> None:
        self.topic_count = topic_count
        self.fits, self.held_out = list(fits), held_out
        self._corpus, self._cluster = corpus, cluster
        order = np.random.default_rng(0).permutation(len(corpus))
        self._sample = corpus[np.sort(order[:MATCHED_DOCUMENTS])]
        self._shares = [self._read_shares(fit) for fit in fits]
        self.table = pd.DataFrame(scores).rename_axis("run").reset_index()
        found = np.full((len(fits), len(fits)), np.nan)
        for a, b in combinations(range(len(fits)), 2):
            if self._shares[a].shape == self._shares[b].shape:
                pairs = match_topics(self._shares[a], self._shares[b]).pairs
                found[a, b] = found[b, a] = (pairs["similarity"] >= THRESHOLD).mean()
        self.table["found_share"] = pd.DataFrame(found).mean()
        self._runs = self.table[["run", "n_topics", "seed"]].copy()

    def matches(
        self, reference: Any = 0, threshold: float = THRESHOLD, ranking: str | None = None
    ) -> pd.DataFrame:
        """A row for each topic of the reference and each run.

        The columns are `topic`, its `words`, `run`, `n_topics`, `seed`, the run's topic `match`,
        `similarity` and `found`. A run with fewer topics leaves some without a match.
        `ranking` is that of the words, as in `fit.topics`. Merged topics are matched one by one.
        """
        if not isinstance(threshold, Real) or not 0 < float(threshold) <= 1:
            raise must_be("threshold", "above 0 and at most 1", threshold)
        fit = self._reference(reference)
        places = pd.Index(self.fits[0].schema_.vocabulary).get_indexer(fit.schema_.vocabulary)
        if (shared := places >= 0).mean() < 0.5:
            raise InputError(
                f"The runs have only {shared.mean():.0%} of the reference's words. Fit both on "
                "the same corpus, with the same preprocessing."
            )
        own = self._read_shares(fit)
        parts = [
            match_topics(own, theirs).pairs.assign(run=run)
            for run, theirs in enumerate(self._shares)
        ]
        words = (
            topics(unmerged(fit), 5, ranking)
            .groupby("topic")["word"]
            .agg(" ".join)
            .reset_index(name="words")
        )
        table = words.merge(self._runs, "cross").merge(pd.concat(parts), "left", ["topic", "run"])
        table = table.astype({"match": "Int64"}).assign(found=table["similarity"] >= threshold)
        return with_names(fit, table)

    def topics(self, reference: Any = 0, threshold: float = THRESHOLD) -> pd.DataFrame:
        """For each topic of the reference and each K: it is `found` in so many `of` the runs.

        `similarity` is the median over those runs. A run that is the reference does not count.
        """
        fit, table = self._reference(reference), self.matches(reference, threshold)
        others = table[[self.fits[run] is not fit for run in table["run"]]]
        summary = others.groupby(["topic", "words", "n_topics"], as_index=False).agg(
            found=("found", "sum"), of=("found", "size"), similarity=("similarity", "median")
        )
        return with_names(fit, summary)

    def effects(
        self,
        formula: Any,
        reference: Any = 0,
        *,
        contrast: tuple[str, Any, Any] | None = None,
        data: Any = None,
        weights: Any = None,
        threshold: float = THRESHOLD,
        scale: str | None = None,
        ranking: str | None = None,
    ) -> pd.DataFrame:
        """Each run's effects, under the reference's topics: `matches` beside `fit.effects`.

        Every run is tested on the same documents, with the search's `cluster`, so only the topics
        vary. Where `found` is false, the estimate is about another topic.

        Args:
            contrast: `(column, a, b)`, for that contrast in place of the formula's table.
            data: The documents. The default is all. To test a label, pass `held_out`.
            weights: A column of survey weights.
            scale: As in `fit.effects`. The default is that of the first run.
        """
        if contrast is not None and (isinstance(contrast, str) or len(contrast) != 3):
            raise must_be("contrast", "(column, a, b)", contrast)
        matches, parts = self.matches(reference, threshold, ranking), []
        scale = scale or self.fits[0].state_.scale
        corpus = self._corpus if data is None else data
        for run, fit in enumerate(self.fits):
            result = effects(unmerged(fit), formula, corpus, self._cluster, weights, scale=scale)
            table = result.table if contrast is None else result.contrast(*contrast)
            if table.empty:
                problem = "A spline has no rows in the table."
                raise InputError(problem, " Compare values with ", Option("contrast"), ".")
            table = table.drop(columns="name", errors="ignore").rename(columns={"topic": "match"})
            parts.append(table.assign(run=run))
        table = matches.merge(pd.concat(parts), "inner", ["run", "match"])
        table.attrs = parts[0].attrs
        return table

    def __repr__(self) -> str:
        lines = [f"A search of {len(self.fits)} runs.", self.table.round(3).to_string(index=False)]
        if self.topic_count:
            lines.append(self.topic_count.advice)
        return "\n".join(lines)

    def _read_shares(self, fit: Fitted) -> np.ndarray:
        """Before any merging, and from the words alone, since a search keeps only counts."""
        counts = fit.state_.vectorizer.count(self._sample)
        return token_shares(counts.matrix, fit.state_.profiles)

    def _reference(self, reference: Any) -> Fitted:
        if isinstance(reference, Fitted):
            return reference
        if not is_whole(reference, 0, bools=True) or reference >= len(self.fits):
            runs = f"a run from 0 to {len(self.fits) - 1}"
            raise must_be("reference", f"a fitted model or {runs}", reference)
        return self.fits[reference]


def measure(fit: Fitted, held_out: Corpus) -> dict[str, Any]:
    """A run's row of the table. `held_out` has counts in the run's vocabulary.

    Its metadata is blanked, since each run has seen other levels and all must face one test.
    """
    schema, top = fit.schema_, top_indices(components(fit), TOP)
    data = text_alone(fit, held_out, slice(None), held_out.counts)
    return {
        "n_documents": int(schema.n_documents),
        "completion_perplexity": completion_perplexity(fit, data),
        "npmi": float(npmi(top, held_out.counts).mean()),
        "exclusivity": _exclusivity(fit, top),
        "converged": fit.verdict_.converged,
        "n_dead": len(fit.verdict_.dead_topics),
        "n_duplicates": len(fit.verdict_.duplicate_topics),
    }


def _exclusivity(fit: Fitted, top: np.ndarray) -> float:
    """A top word's probability in its topic over its sum across topics, on average."""
    try:
        probability = word_scores(fit, "probability")
    except InputError:  # the model has no probabilities for each topic
        return math.nan
    return float(np.take_along_axis(probability / probability.sum(axis=0), top, 1).mean())
