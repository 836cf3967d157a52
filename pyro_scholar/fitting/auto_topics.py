"""Turn `n_topics="auto"` into a number, before a model is built."""

from __future__ import annotations

from typing import Any

from pyro_scholar.analysis.topics.topic_count import FEWEST_DOCUMENTS, TopicCount, count_topics
from pyro_scholar.data.text.vectorizer import Counts
from pyro_scholar.errors import InputError, Option, warn
from pyro_scholar.fitting.settings import Settings, as_dict, is_auto


def count_if_auto(settings: Settings, counts: Counts) -> TopicCount | None:
    """The evidence for a number of topics, or None if the settings give one."""
    return choose_n_topics(counts, settings.verbose) if is_auto(settings.n_topics) else None


def choose_n_topics(counts: Counts, verbose: bool) -> TopicCount:
    topic_count = count_topics(counts.matrix, verbose)
    if topic_count is None:
        raise InputError(
            f"Choosing the number of topics takes at least {FEWEST_DOCUMENTS} different documents. "
            "Give a number, such as ",
            Option("n_topics", 3),
            ".",
        )
    if not topic_count.is_supported:
        warn(
            "Hardly any topic recurs between halves of these documents, so they are too few or too "
            f"short to show how many there are. The model has {topic_count.n_topics}, the least "
            "that it can. Read its topics as a description of this sample alone."
        )
    return topic_count


def with_n_topics(settings: Settings, topic_count: TopicCount | None) -> Settings:
    if topic_count is None:
        return settings
    changes: dict[str, Any] = {"n_topics": topic_count.n_topics}
    return Settings(**as_dict(settings) | changes)
