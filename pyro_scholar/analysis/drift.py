"""How new documents differ from those that a fit has seen: in their words, and in their fit."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import sparse, stats

from pyro_scholar.analysis.fitted import Documents, Fitted
from pyro_scholar.analysis.seen import is_seen
from pyro_scholar.analysis.topics.mixing import token_scores
from pyro_scholar.analysis.topics.profiles import Profiles
from pyro_scholar.core.arguments import is_whole
from pyro_scholar.data.batch import sample_rows
from pyro_scholar.data.corpus import Corpus
from pyro_scholar.data.text.blocks import document_counts
from pyro_scholar.data.text.preprocessing import Preprocessing
from pyro_scholar.errors import warn

SAMPLE = 2000  # documents, which show any change that is large enough to mention
FEWEST = 20  # documents, below which a mean's error is not known
FALSE_ALARM = 0.001  # the chance of each test, on a random sample of the same corpus
WORSE = 1.1  # the least rise in perplexity that is worth a refit
RISE = 3  # times its earlier rate, for a word to have risen
# To have become common, it must be in this share of the new documents, at so many times its earlier
# odds. Less happens by chance when whole speeches or threads are held out.
COMMON, ODDS = 0.04, 8
NEAR_MAX_DF = 0.8  # of that limit: a word so common may be one that it once removed
WORDS_NAMED = 10


def usual_fit(counts: sparse.csr_matrix, profiles: Profiles) -> list[float]:
    """The mean of documents' `token_scores`, and its standard error."""
    scores = token_scores(counts[sample_rows(counts.shape[0], SAMPLE)], profiles)
    scores = scores[~np.isnan(scores)]
    if len(scores) < FEWEST:
        return []
    return [float(scores.mean()), float(stats.sem(scores))]


def word_changes(fit: Fitted, corpus: Corpus, counts: sparse.csr_matrix) -> pd.DataFrame:
    """For each word of these documents, by word: how many have it, and whether it `has_risen`.

    A word outside the vocabulary was in no more earlier documents than the rarest word inside it,
    and `earlier` is that bound. Rates are compared among all uses of words, so that longer
    documents do not make every word rise.
    """
    schema = fit.schema_
    earlier = schema.document_counts.numpy()
    inside = pd.DataFrame({"now": document_counts(counts), "earlier": earlier}, schema.vocabulary)
    outside = pd.Series(fit.state_.vectorizer.outside(corpus), dtype=int).to_frame("now")
    max_df = (fit.state_.origin.settings["preprocessing"] or Preprocessing()).max_df
    limit = max_df / schema.n_documents if is_whole(max_df) else max_df
    if limit < 1:
        outside = outside[outside["now"] < NEAR_MAX_DF * limit * len(corpus)]
    outside["earlier"] = max(1, earlier.min())
    words = pd.concat([inside.assign(is_known=True), outside.assign(is_known=False)])
    words = words[words["now"] > 0]

    size = max(1, inside["now"].sum()) / earlier.sum()  # of the new documents, beside the earlier
    both = words["now"] + words["earlier"].round()
    chance = stats.binom.sf(words["now"] - 1, both, size / (1 + size))
    is_clear = chance * len(words) < FALSE_ALARM
    words = words.assign(expected=size * words["earlier"])
    words["has_risen"] = is_clear & (words["now"] >= RISE * words["expected"])
    return words.sort_values("now", ascending=False, kind="stable")


def warn_of_drift(fit: Fitted, documents: Documents) -> bool:
    """Whether the documents that the fit has not seen are unlike those that it has. Say how."""
    unseen = np.flatnonzero(~is_seen(fit, documents.data.matrix))
    if len(unseen) < FEWEST:
        return False
    chosen = unseen[sample_rows(len(unseen), SAMPLE)]
    counts = documents.data.matrix[chosen]
    corpus = documents.corpus[documents.rows[chosen]]
    findings = [_worse_fit(fit, counts), _common_words(fit, corpus, counts)]
    if any(findings):
        warn(
            " ".join(filter(None, findings)),
            " A new theme is put under the old topics. To give it its own, update the model with "
            "a new topic.",
        )
    return any(findings)


def _worse_fit(fit: Fitted, counts: sparse.csr_matrix) -> str:
    then = fit.state_.usual_fit
    now = usual_fit(counts, fit.state_.profiles)
    if not (then and now):
        return ""
    fall = then[0] - now[0]
    is_clear = fall > stats.norm.isf(FALSE_ALARM) * np.hypot(then[1], now[1])
    if not is_clear or np.exp(fall) < WORSE:
        return ""
    return (
        f"The topics fit these documents worse than unseen ones like the training documents: their "
        f"perplexity is {np.expm1(fall):.0%} higher."
    )


def _common_words(fit: Fitted, corpus: Corpus, counts: sparse.csr_matrix) -> str:
    words = word_changes(fit, corpus, counts)
    now, expected = words["now"] / len(corpus), words["expected"] / len(corpus)
    has_higher_odds = now * (1 - expected) >= ODDS * expected * (1 - now)
    words = words[words["has_risen"] & (now >= COMMON) & has_higher_odds]
    if words.empty:
        return ""
    named = []
    for word, row in words.head(WORDS_NAMED).iterrows():
        share = row["earlier"] / fit.schema_.n_documents
        before = f"from {share:.1%}" if row["is_known"] else "outside the vocabulary"
        named.append(f"{word!r} ({row['now'] / len(corpus):.0%} of documents, {before})")
    more = f", and {len(words) - WORDS_NAMED:,} more" if len(words) > WORDS_NAMED else ""
    return f"These words have become common: {', '.join(named)}{more}."
