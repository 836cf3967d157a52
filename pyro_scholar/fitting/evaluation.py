"""Measure a fit on documents that it has not seen, even if it takes a refit to have some."""

from __future__ import annotations

import sys
from typing import Any

from pyro_scholar.analysis.drift import warn_of_drift
from pyro_scholar.analysis.fitted import Documents, Fitted, count, read_corpus, to_score
from pyro_scholar.analysis.labels.metrics import check_columns
from pyro_scholar.analysis.metrics import predictive_measures, topic_measures
from pyro_scholar.analysis.seen import is_seen
from pyro_scholar.errors import InputError
from pyro_scholar.fitting.calibration import refit
from pyro_scholar.fitting.run import train

HELD_OUT = 0.2  # of the training documents: enough to measure, and few enough to change little


def evaluate(fit: Fitted, data: Any = None, reference: Any = None) -> dict[str, float]:
    """Measure the topics, and how well the fit predicts documents that it was not trained on.

    Any that it was trained on are left out of the perplexities and the labels' measures. If there
    are no others, as with `data=None`, the model is fitted again without a fifth of them, and those
    measures are the refit's on that fifth.

    Args:
        reference: The corpus in which NPMI counts co-occurrence. By default it is `data`.

    Returns:
        perplexity_bound: An upper bound on perplexity, from the ELBO with 20 draws. Labels and
            global priors have no part. It is very loose for short texts.
        completion_perplexity: Of half of each document's tokens, given the other half. It is NaN
            if no document is long enough to be split. Any embedding is hidden, and a bursty
            likelihood is credited for the repeats that it expects.
        LABEL.measure: For each label whose column the data has. Any label has `log_loss`, which is
            minus the mean of `log_scores`. Levels have `accuracy`, `macro_f1` and
            `calibration_error`, the mean gap between stated probability and observed frequency in
            ten bins. Two levels also have `auc`, ordered ones `mae`, and a multilabel `micro_f1`.
            Numbers have `rmse`, `mae`, `r2` and `coverage_90`, or `concordance` if any value is
            censored.
        npmi: The coherence of each topic's top ten words, averaged over topics. As in the paper,
            words are ranked by weight, and a pair that never occurs together scores 0.
        npmi_used: The same, without the topics that the verdict calls barely used.
        diversity: The share of those words that are distinct.
        sparsity: The share of topic weights that are exactly zero.
        n_documents, n_seen: How many were predicted, and how many the fit was trained on.
        unknown_share: The share of tokens that are outside the vocabulary.
    """
    documents = to_score(fit, data).with_words()
    check_columns(fit, documents.corpus.metadata)
    counts = documents.data.matrix
    co_occurring = counts if reference is None else count(fit, read_corpus(fit, reference)).matrix
    seen = is_seen(fit, counts) | (data is None)
    if seen.all():
        predictor, unseen = _hold_out(fit, documents)
    else:
        predictor, unseen = fit, documents.keep(~seen)
        warn_of_drift(fit, unseen)
    sizes = {
        "n_documents": len(unseen.data),
        "n_seen": int(seen.sum()),
        "unknown_share": documents.unknown_share,
    }
    return predictive_measures(predictor, unseen) | topic_measures(fit, co_occurring) | sizes


def _hold_out(fit: Fitted, documents: Documents) -> tuple[Fitted, Documents]:
    if fit.history_.empty or fit.state_.updates:
        how = "an update" if fit.state_.updates else "a loop of your own"
        raise InputError(
            f"The model was trained on these documents, which would flatter it, and by {how}, "
            "which cannot be run again without some of them. Pass other documents."
        )
    print(
        "The model was trained on these documents, so it is fitted again without a fifth of "
        "them, and measured on those.",
        file=sys.stderr,
    )
    verbose = getattr(fit, "verbose", False)
    try:
        kept, held_out = documents.corpus[documents.rows].split(HELD_OUT)
        other = refit(fit.state_, kept, train, verbose)
        return other, to_score(other, held_out).with_words()
    except InputError as error:
        raise InputError(
            "The model was trained on these documents, which would flatter it, and a refit without "
            "some of them failed. Pass other documents. The refit said: ",
            error,
        ) from None
