"""Stop lists, stems, and which language a text is in."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from importlib.resources import files

import numpy as np
import Stemmer

from pyro_scholar.data.text.segmenters import cut_unspaced
from pyro_scholar.data.text.tokenizer import Tokenizer, fold
from pyro_scholar.errors import InputError, Option, listing, must_be

UNSPACED = ("chinese", "japanese", "thai")
SAMPLE, START = 500, 600  # texts, and characters of each, from which a corpus's languages are told
FEWEST, LEAST_SHARE = 2, 0.15  # of a text's words, that must be on a list for it to be named


@cache
def _stop_lists() -> dict[str, frozenset[str]]:
    paths = sorted((files(__package__) / "stopwords").iterdir(), key=str)
    return {
        path.name.removesuffix(".txt"): frozenset(path.read_text("utf-8").split())
        for path in paths
        if path.name.endswith(".txt")
    }


def stop_list(languages: str) -> frozenset[str]:
    """Give the stop words of a language, named in English, or of several joined by "+"."""
    lists = _stop_lists()
    if not set(names := split_names(languages)) <= lists.keys():
        known = listing(lists, limit=len(lists))
        advice = Option("stop_words"), f" to a list of words, None, or one of {known}."
        raise InputError(f"There is no stop list for {languages!r}. Set ", *advice)
    return frozenset().union(*(lists[name] for name in names))


def split_names(languages: str) -> list[str]:
    return [name.strip() for name in languages.lower().split("+")]


def guess_languages(texts: Iterable[str]) -> list[str | None]:
    """For each text, the language whose stop words it has most of, or None if it has few."""
    tokenizer, owners, found = Tokenizer(segment=cut_unspaced), _owners(), list[str | None]()
    for text in texts:
        words = list(filter(None, tokenizer.words(text[:START])))
        hits = Counter(name for word in words for name in owners.get(word, ()))
        (name, best), (_, second) = [*hits.most_common(2), (None, 0), (None, 0)][:2]
        found.append(name if best >= max(FEWEST, LEAST_SHARE * len(words), second + 1) else None)
    return found


def language_shares(texts: Sequence[str]) -> dict[str, float]:
    """The share of all texts that are known to be in each language, largest first."""
    rows = np.sort(np.random.default_rng(0).permutation(len(texts))[:SAMPLE]).tolist()
    counts = Counter(filter(None, guess_languages(texts[row] for row in rows)))
    return {name: count / len(rows) for name, count in counts.most_common()}


def stemmer(language: str) -> Callable[[Iterable[str]], list[str]]:
    """Snowball's. Each word of a phrase is stemmed, and hashtags and handles are not."""
    if not isinstance(language, str) or language.lower() not in Stemmer.algorithms():
        raise must_be("stem", f"one of {listing(Stemmer.algorithms(), 50)}", language)
    stem = Stemmer.Stemmer(language.lower()).stemWords
    return lambda words: [
        word if word.startswith(("#", "@")) else "_".join(stem(word.split("_"))) for word in words
    ]


@cache
def _owners() -> dict[str, list[str]]:
    owners: dict[str, list[str]] = {}
    for name, words in _stop_lists().items():
        for word in set(map(fold, words)):
            owners.setdefault(word, []).append(name)
    return owners
