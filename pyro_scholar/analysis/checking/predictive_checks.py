"""Predictive checks: does a corpus look like those that the fitted model would write?"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse, stats

from pyro_scholar.analysis.checking.simulation import (
    Redraw,
    gather,
    run_model,
    warn_of_fixed_sites,
)
from pyro_scholar.analysis.fitted import Fitted, Scorer, to_score
from pyro_scholar.analysis.metrics import TOP, npmi
from pyro_scholar.analysis.topics.words import components, top_indices
from pyro_scholar.core.arguments import check_level, check_whole
from pyro_scholar.core.sites import Sites, is_latent, is_per_document
from pyro_scholar.data.metadata.columns import find_column, has_column
from pyro_scholar.data.metadata.levels import Levels
from pyro_scholar.data.metadata.outcomes import Outcome
from pyro_scholar.errors import InputError, listing, must_be, warn
from pyro_scholar.inference.refine import refine

Statistics = Iterator[tuple[str, str, float]]  # its name, what it is of, and its value


def predictive_check(
    fit: Fitted,
    data: Any = None,
    *,
    by: str | None = None,
    latents: str = "posterior",
    replicates: int = 100,
    level: float = 0.95,
    max_documents: int = 1000,
    random_state: int = 0,
) -> pd.DataFrame:
    """Statistics of the documents, beside their range over corpora that the model draws.

    Each replicate has the documents' own metadata and lengths, and one draw of the global latents
    from the guide. The fast recipe biases the fitted story enough to be flagged even when the model
    is right, so judge a model under the exact one. In a large corpus small gaps are flagged too, so
    read their size.

    What a misfit suggests:
        distinct_words, most_repeated_share: Words come in bursts, as they do in nearly all real
            text.
        token_share: The commonest 5% of words, or the rarest half, are not as frequent as in
            training.
        document_share: Those words gather in fewer documents than the model expects.
        npmi: If it is higher than replicated, the topic is sharper than the model has it. If it is
            lower, the topic's words do not belong together.
        mutual_information: The column `by` is missing from `prevalence` or `content`.
        share, sd_of_set_size: A label's classes have shifted, or its levels go together.
        mean, sd, minimum, maximum, share_of_zeros: A numeric label has the wrong family.

    Args:
        by: A metadata column. Checks whether its levels differ in words as much as they should.
        latents: "posterior" draws each document's latents given its words, which checks the
            likelihoods. "prior" draws them afresh, which checks the whole story.
        max_documents: A larger corpus is checked on a random sample of this size.

    Returns:
        `statistic`, `of` (a topic, label or column), `observed`, `replicated` (their mean),
        `lower`, `upper`, a two-sided `p_value`, and `misfit`: whether it lies outside the interval.
    """
    check_level(level)
    check_whole("replicates", replicates, int(np.ceil(2 / (1 - level) - 1e-6)))
    check_whole("max_documents", max_documents, 2)
    check_whole("random_state", random_state, 0)
    if latents not in ("posterior", "prior"):
        raise must_be("latents", '"posterior" or "prior"', latents)
    documents, schema = to_score(fit, data).with_words(), fit.schema_
    rows = np.sort(
        np.random.default_rng(random_state).permutation(len(documents.rows))[:max_documents]
    )
    dataset, corpus = documents.data.take(rows), documents.corpus[documents.rows[rows]]
    frame = corpus.metadata.set_axis(corpus.ids)
    words = _WordStatistics(fit, None if by is None else find_column(frame, by))
    present = [outcome for name, outcome in schema.outcomes.items() if has_column(frame, name)]
    if censored := [outcome.name for outcome in present if outcome.bounds(frame).any()]:
        warn(f"{listing(censored)} has censored values, which no replicate has. It is not checked.")
    present = [outcome for outcome in present if outcome.name not in censored]
    labels = [(o, o.read(find_column(frame, o.name))) for o in present]
    labels = [(outcome, seen) for outcome, seen in labels if seen.known.any()]

    observed = [*words(dataset.matrix)]
    observed += [
        s for outcome, (values, known) in labels for s in _of_label(outcome, values[known])
    ]
    pair = fit.state_.pair
    steps = fit.refine_steps if latents == "posterior" else 0
    scored = [Scorer(b, refine(pair, b, steps) if steps else pair) for b in dataset.batches()]
    probe, replicated = dataset.batch([0]), []

    def run(scorer: Scorer) -> Sites:
        batch = scorer.batch
        return run_model(pair.model, batch) if latents == "prior" else scorer.pair.run(batch)[0]

    with pair.isolated(random_state), torch.no_grad():
        warn_of_fixed_sites(pair.run(probe)[0], schema)
        for _ in range(replicates):
            sites = pair.run(probe)[0].items()
            shared = {n: s["value"] for n, s in sites if is_latent(s) and not is_per_document(s)}
            with Redraw(shared, schema):
                counts, drawn = gather(map(run, scored), schema)
            found = [*words(counts)]
            for outcome, (_, known) in labels:
                found += _of_label(
                    outcome, outcome.to_units(drawn[outcome.key][known].astype(float))
                )
            replicated.append([value for *_, value in found])
    return _compare(observed, np.array(replicated), level)


class _WordStatistics:
    """The words that each statistic looks at come from the fit, so they are the same throughout."""

    def __init__(self, fit: Fitted, groups: pd.Series | None) -> None:
        order = np.argsort(-fit.schema_.word_counts.numpy(), kind="stable")
        self.common, self.rare = order[: max(1, len(order) // 20)], order[len(order) // 2 :]
        self.top, self.names = top_indices(components(fit), TOP), fit.topic_names_
        self.members: Any = None
        if groups is not None:
            self.by, codes = str(groups.name), Levels.fit(groups).codes(groups)
            rows = np.flatnonzero(codes >= 0)
            if len(np.unique(codes[rows])) < 2:
                raise InputError(f"by= needs a column with two or more levels, unlike {self.by!r}.")
            shape = codes.max() + 1, len(codes)
            self.members = sparse.csr_matrix((np.ones(len(rows)), (codes[rows], rows)), shape)

    def __call__(self, counts: sparse.csr_matrix) -> Statistics:
        totals, lengths = counts.sum(axis=0, dtype=float).A1, counts.sum(axis=1, dtype=float).A1
        commonest = counts.max(axis=1).toarray().ravel()
        present = counts.getnnz(axis=0) / counts.shape[0]
        yield "distinct_words", "documents", counts.getnnz(axis=1).mean()
        yield "most_repeated_share", "documents", (commonest / lengths.clip(min=1)).mean()
        for name, columns in (("common words", self.common), ("rare words", self.rare)):
            yield "token_share", name, totals[columns].sum() / totals.sum()
            yield "document_share", name, present[columns].mean()
        for name, score in zip(self.names, npmi(self.top, counts), strict=True):
            yield "npmi", name, score
        if self.members is not None:
            table = self.members @ counts
            margins = (stats.entropy(table.sum(axis=axis).A1) for axis in (0, 1))
            yield "mutual_information", self.by, sum(margins) - stats.entropy(table.data)


def _of_label(outcome: Outcome, values: np.ndarray) -> Statistics:
    name = outcome.name
    if outcome.levels:
        has = values if outcome.kind == "set" else values[:, None] == np.arange(len(outcome.levels))
        for level, share in zip(outcome.levels, has.mean(axis=0), strict=True):
            yield "share", f"{name} = {level}", share
        if outcome.kind == "set":
            yield "sd_of_set_size", name, has.sum(axis=1).std()
        return
    yield "mean", name, values.mean()
    yield "sd", name, values.std()
    yield "minimum", name, values.min()
    yield "maximum", name, values.max()
    yield "share_of_zeros", name, (values == 0).mean()


def _compare(observed: list[Any], replicated: np.ndarray, level: float) -> pd.DataFrame:
    table = pd.DataFrame(observed, columns=["statistic", "of", "observed"])
    value, size = table["observed"].to_numpy(float), len(replicated)
    # At these plotting positions, one more replicate falls inside with the stated probability.
    tails = (1 - level) / 2, (1 + level) / 2
    lower, upper = np.quantile(replicated, tails, axis=0, method="weibull")
    beyond = np.minimum((replicated <= value).sum(axis=0), (replicated >= value).sum(axis=0))
    return table.assign(
        replicated=replicated.mean(axis=0),
        lower=lower,
        upper=upper,
        p_value=(2 * (beyond + 1) / (size + 1)).clip(max=1),
        misfit=(value < lower) | (value > upper),
    )
