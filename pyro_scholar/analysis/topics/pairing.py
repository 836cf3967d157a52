"""What became of one fit's topics in another: which stayed, split, merged, went or came."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from pyro_scholar.analysis.fitted import Fitted, read_corpus, unmerged, with_names
from pyro_scholar.analysis.topics.matching import match_topics
from pyro_scholar.analysis.topics.shares import shares
from pyro_scholar.analysis.topics.words import top_words
from pyro_scholar.errors import must_be

# These are correlations of shares over documents.
PAIRED = 0.5  # unrelated topics are near 0, and one topic in two fits is seldom under 0.6
PART = 0.3  # a fifth of a topic has about 0.45 with the whole
WHOLE = 0.7  # the parts together must describe the topic well,
GAIN = 0.1  # and clearly better than any one of them does
WORDS_SHOWN = 8


def match(fit: Fitted, other: Fitted, data: Any = None) -> pd.DataFrame:
    """Pair this fit's topics with another's, by the documents that they describe.

    There is a row for each link, with `topic`, `name`, the other fit's `match` and `match_name`,
    the `similarity` of their shares, and a `status`. That is "paired", "split" if the other fit
    has the topic in parts, "merged" if it joins several, "lost" if it lacks the topic, and "new"
    for a topic that only it has. Topics are compared as they were before `merge_topics`.

    Args:
        data: The documents to compare on. None means this fit's training corpus.
    """
    if not isinstance(other, Fitted):
        raise must_be("other", "a fitted Scholar", other)
    corpus = read_corpus(fit, data)
    ours, theirs = (shares(unmerged(each), corpus, "tokens").to_numpy() for each in (fit, other))
    similarities = match_topics(ours, theirs).similarities

    splits = _splits(ours, theirs, similarities)
    links: list[tuple[Any, Any, str]] = [(whole, part, "split") for whole, part in splits]
    for whole, part in _splits(theirs, ours, similarities.T):
        if not any(topic == part or found == whole for topic, found in splits):
            links.append((part, whole, "merged"))
    left = [k for k in range(ours.shape[1]) if k not in [link[0] for link in links]]
    right = [k for k in range(theirs.shape[1]) if k not in [link[1] for link in links]]
    if left and right:
        pairs = match_topics(ours[:, left], theirs[:, right]).pairs
        pairs = pairs[pairs["similarity"] >= PAIRED]
        links += [(left[a], right[b], "paired") for a, b in pairs[["topic", "match"]].to_numpy()]
    links += [(k, None, "lost") for k in left if k not in [link[0] for link in links]]
    links += [(None, k, "new") for k in right if k not in [link[1] for link in links]]

    table = pd.DataFrame(links, columns=["topic", "match", "status"])
    table = table.astype({"topic": "Int64", "match": "Int64"})
    table.insert(1, "name", table["topic"].map(dict(enumerate(fit.topic_names_))))
    table.insert(3, "match_name", table["match"].map(dict(enumerate(other.topic_names_))))
    values = [np.nan if None in (a, b) else similarities[a, b] for a, b, _ in links]
    table.insert(4, "similarity", values)
    return table.sort_values(["topic", "match"], ignore_index=True)


def movement(fit: Fitted) -> pd.DataFrame:
    """How far each topic `moved` in the last update, which is NaN for one that it added.

    That is the part of the word rates of the topic's documents that now lies on other words, from
    0 to 1.
    """
    if not fit.state_.updates:
        raise AttributeError("Only a fit that `update` gave has movement_.")
    table = pd.DataFrame({"topic": range(fit.schema_.n_topics)})
    table["moved"] = pd.Series(fit.state_.updates[-1]["moved"])
    table["words"] = [", ".join(words) for words in top_words(fit, WORDS_SHOWN)[: len(table)]]
    return with_names(fit, table)


def _splits(wholes: np.ndarray, parts: np.ndarray, similarities: np.ndarray) -> list[Any]:
    """(whole, part) for each topic of the first set that several of the second add up to."""
    nearest = similarities.argmax(axis=0)
    found = []
    for whole, row in enumerate(similarities):
        own = np.flatnonzero((nearest == whole) & (row >= PART))
        if len(own) < 2:
            continue
        total = parts[:, own].sum(axis=1, keepdims=True)
        together = match_topics(wholes[:, [whole]], total).similarities.item()
        if together >= max(WHOLE, row.max() + GAIN):
            found += [(whole, int(part)) for part in own]
    return found
