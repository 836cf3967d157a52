"""Draw the tasks: word intrusion, topic intrusion, and a random sample of documents to code."""

from __future__ import annotations

from dataclasses import dataclass
from string import ascii_uppercase
from typing import Any

import numpy as np

from pyro_scholar.analysis.fitted import Fitted, count, shown_topics, text_alone
from pyro_scholar.analysis.topics import words as topics
from pyro_scholar.analysis.topics.documents import first_copies, text_of
from pyro_scholar.analysis.topics.shares import choose_scale, read_shares
from pyro_scholar.analysis.views import shorten
from pyro_scholar.data.corpus import Corpus
from pyro_scholar.errors import listing, warn

KINDS = ("words", "topics", "codes")
OWN = 4  # of a topic's words beside each intruder
LISTED = 8  # words that stand for a topic
MOST, PRESENT, ABSENT = 3, 0.1, 0.02  # a document's own topics, and the shares that define them
MAX_TEXT = 30_000  # characters: a spreadsheet's cell holds 32,767
MAX_SCORED = 20_000  # documents, among which each topic's are drawn


@dataclass
class Task:
    """A coder sees `name`, `text` and `options`. The rest is the key.

    `intruder` is a place among the options, and `document` an id.
    """

    kind: str
    options: list[str]
    text: str = ""
    topic: int | None = None
    intruder: int | None = None
    document: str | None = None
    name: str = ""

    @property
    def choices(self) -> dict[str, str]:
        """Each option, by the answer that chooses it."""
        keys = self.options if self.kind == "codes" else ascii_uppercase
        return dict(zip(keys, self.options, strict=False))


def word_tasks(
    fit: Fitted, per_topic: int, n_words: int, ranking: str, random: np.random.Generator
) -> list[Task]:
    """Four of a topic's top words, and one of another's that lies in this one's lower half.

    Words are dealt out without repeats while they last. A word that came again and again would
    show itself not to be the intruder.
    """
    shown, vocabulary = list(shown_topics(fit)), fit.schema_.vocabulary
    scores, weights = (topics.merged_scores(fit, by)[shown] for by in (ranking, "weight"))
    top = topics.top_indices(scores, min(n_words, len(vocabulary) // 2))
    tasks, lacking = [], []
    for place, topic in enumerate(shown):
        is_low = [each[place] <= np.median(each[place]) for each in (scores, weights)]
        others = np.setdiff1d(top, top[place])
        others = others[np.logical_and(*is_low)[others]]
        if not len(others) or top.shape[1] < OWN:
            lacking.append(topic)
            continue
        intruders = _deal(others, 1, per_topic, random)
        for own, (other,) in zip(_deal(top[place], OWN, per_topic, random), intruders, strict=True):
            words = [vocabulary[word] for word in (other, *own)]
            tasks.append(_shuffled("words", words, random, topic=topic))
    if lacking:
        warn(f"No word suits as an intruder in the topics {listing(lacking)}, so they have none.")
    return tasks


def topic_tasks(
    fit: Fitted, corpus: Corpus, per_topic: int, ranking: str, random: np.random.Generator
) -> list[Task]:
    """A random document of those that a topic leads, its own topics, and one that it lacks.

    Only topics with a tenth of the document are shown as its own. With three always, a document on
    one subject would have three that do not fit, and no reader could find the intruder.
    """
    corpus = corpus[np.sort(random.permutation(len(corpus))[:MAX_SCORED])]
    counts, shown = count(fit, corpus), list(shown_topics(fit))
    rows = np.flatnonzero(counts.status == "ok")
    data = text_alone(fit, corpus, rows, counts.matrix[rows])
    rows, data = rows[first := first_copies(data)], data.take(first)
    shares, theta = (read_shares(fit, data, scale) for scale in (choose_scale(fit, None), "theta"))
    scores = topics.merged_scores(fit, ranking)[shown]
    words = np.array(fit.schema_.vocabulary, object)[topics.top_indices(scores, LISTED)]
    is_low = theta <= np.median(theta, axis=1, keepdims=True)
    is_absent = is_low & (shares < (PRESENT if fit.state_.scale == "theta" else ABSENT))
    leaders = np.where(is_absent.any(axis=1), np.nan_to_num(shares).argmax(axis=1), -1)
    tasks = []
    for place, topic in enumerate(shown):
        for at in random.permutation(np.flatnonzero(leaders == place))[:per_topic]:
            _, *rest = topics.top_indices(shares[at], MOST)
            own = [place, *(k for k in rest if shares[at, k] >= PRESENT)]
            lists = [", ".join(words[k]) for k in (random.choice(is_absent[at].nonzero()[0]), *own)]
            about = _document(corpus, rows[at])
            tasks.append(_shuffled("topics", lists, random, topic=topic, **about))
    if lacking := sorted(set(shown) - {task.topic for task in tasks}):
        warn(
            f"The topics {listing(lacking)} lead no document that lacks another topic, so they "
            "have no tasks of topic intrusion."
        )
    return tasks


def code_tasks(
    corpus: Corpus, size: int, categories: list[str], random: np.random.Generator
) -> list[Task]:
    """Every document has the same chance, whatever the model makes of it."""
    rows = random.permutation(len(corpus))[:size].tolist()
    return [Task("codes", categories, **_document(corpus, row)) for row in rows]


def _deal(items: np.ndarray, size: int, hands: int, random: np.random.Generator) -> np.ndarray:
    whole = len(items) // size * size
    decks = [random.permutation(items)[:whole] for _ in range(-(-hands * size // whole))]
    return np.concatenate(decks).reshape(-1, size)[:hands]


def _shuffled(kind: str, options: list[str], random: np.random.Generator, **key: Any) -> Task:
    """The intruder is given first."""
    order = random.permutation(len(options)).tolist()
    return Task(kind, [options[place] for place in order], intruder=order.index(0), **key)


def _document(corpus: Corpus, row: int) -> dict[str, Any]:
    text = (text_of(corpus, int(row)) or "").strip() or "(This document is empty.)"
    if len(text) > MAX_TEXT:
        text = shorten(text[: 2 * MAX_TEXT], MAX_TEXT) + " (The rest is not shown.)"
    return {"text": text, "document": str(corpus.ids[row])}
