"""Keyword lists that say what some of the topics are about."""

from __future__ import annotations

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn
from torch.nn.functional import normalize

from pyro_scholar.errors import InputError, listing, model_option, warn
from pyro_scholar.parts.schema import Schema


class Keywords(nn.Module):
    """Lists of words, alone or in a dict by name. The k-th list belongs to topic k.

    Attributes:
        mask: Topics x words: whether the word is one of the topic's keywords.
    """

    def __init__(self, schema: Schema, keywords: Any) -> None:
        super().__init__()
        lists = _as_lists(keywords)
        if len(lists) > schema.n_topics:
            raise InputError(
                f"There are {len(lists)} keyword lists for only {schema.n_topics} topics."
            )
        mask = np.zeros((schema.n_topics, schema.n_words), bool)
        for topic, (name, words) in enumerate(lists.items()):
            mask[topic, _columns(schema, name, words)] = True
        self.mask: Tensor = nn.Buffer(torch.from_numpy(mask), persistent=False)
        self.seeded = schema.tensor("keyword start", lambda: _start(schema, mask[: len(lists)]))

    def place(self, topics: Tensor) -> Tensor:
        """Put the seeded topics first. Each displaces the one of `topics` most like it."""
        seeded = self.seeded.to(topics)
        likeness = normalize(seeded.relu()) @ normalize(topics.relu()).T
        displaced = linear_sum_assignment(likeness.cpu().numpy(), maximize=True)[1]
        return torch.cat([seeded, topics[np.setdiff1d(range(len(topics)), displaced)]])


def _as_lists(keywords: Any) -> dict[Any, Any]:
    lists = dict(enumerate(keywords)) if isinstance(keywords, list | tuple) else keywords
    if not isinstance(lists, Mapping) or not lists or not all(map(_is_words, lists.values())):
        example = model_option("keywords", '[["army", "navy"], ["tax"]]')
        problem = "Give a list of words for each seeded topic: "
        raise InputError(problem, example, f", not {keywords!r:.60}.")
    return dict(lists)


def _is_words(words: Any) -> bool:
    return (
        isinstance(words, list | tuple) and bool(words) and all(isinstance(w, str) for w in words)
    )


def _columns(schema: Schema, name: Any, words: list[str]) -> list[int]:
    places = {word: place for place, word in enumerate(schema.vocabulary)}
    words = schema.remember(f"keywords {words}", lambda: list(map(schema.spell, words)))
    words = [word if word in places else word.lower() for word in words]
    unknown = [word for word in words if word not in places]
    if unknown and schema.training is not None:
        close = [m for word in unknown for m in get_close_matches(word, schema.vocabulary, 2, 0.8)]
        problem = (
            f"These keywords of topic {name!r} are not in the vocabulary: {listing(unknown)}. "
            + (f"It has {listing(dict.fromkeys(close))}. " if close else "")
            + "Preprocessing drops rare words, short words and stop words."
        )
        if len(unknown) == len(words):
            raise InputError(f"{problem} The topic needs at least one keyword.")
        warn(f"{problem} The topic keeps its other keywords.")
    return [places[word] for word in words if word in places]


def _start(schema: Schema, mask: np.ndarray) -> np.ndarray:
    """Log ratios of the words in the documents that have each topic's keywords, to the corpus's."""
    counts, recipe = schema.counts, schema.recipe
    lengths = counts.sum(axis=1).A
    shares = counts @ mask.T.astype(float) / lengths.clip(min=1)
    shares = shares / shares.max(axis=0).clip(min=1e-12)
    observed = (counts.T @ shares).T
    expected = observed.sum(axis=1, keepdims=True) * schema.frequencies.cpu().numpy()
    smoothing = 1 + recipe.start_smoothing * expected.mean(axis=1, keepdims=True)
    return recipe.start_scale * np.log((observed + smoothing) / (expected + smoothing))
