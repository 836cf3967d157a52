"""What the page's search needs to turn a typed word into a word of the vocabulary.

The page has no stemmer. It gets the endings that words have here, such as "ation", and for each
stem those that the fit's own stemmer takes off again. So it holds no word of an unquoted document,
and it never maps a word as the fit would not.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import regex

from pyro_scholar.analysis.fitted import Fitted
from pyro_scholar.analysis.topics.documents import text_of
from pyro_scholar.data.batch import sample_rows
from pyro_scholar.data.corpus import Corpus
from pyro_scholar.data.text.languages import stemmer
from pyro_scholar.data.text.tokenizer import fold

MAX_DOCUMENTS, MAX_CHARACTERS = 3000, 3000  # of the texts whose endings are collected
MAX_ENDINGS = 400  # English has about 250. Each costs one stemming of the vocabulary.
_WORD = regex.compile(r"[\p{L}\p{M}]+")

Stem = Callable[[Iterable[str]], list[str]]
Ending = tuple[str, str]  # what a stem ends with, and what a word has in its place: ("i", "ies")


def lexicon(fit: Fitted, corpus: Corpus | None) -> dict[str, Any]:
    """`accepts` has each stem's place in `paradigms`, which are lists of places in `endings`."""
    vectorizer = fit.state_.vectorizer
    rules = vectorizer.rules
    vocabulary = list(fit.schema_.vocabulary)
    found = {
        "vocabulary": vocabulary,
        "stopWords": rules["stop_words"] if vectorizer.source == "texts" else [],
        "minLength": rules["min_length"],
        "isTurkish": rules["turkish"],
    }
    if not rules["stem"]:
        return found

    stem = stemmer(rules["stem"])
    stems = stem(vocabulary)
    words = [*vocabulary, *_words_of(corpus, rules["turkish"])]
    endings = _endings(words, set(stems), stem)
    paradigms: dict[tuple[int, ...], int] = {}
    accepts = []
    for each in stems:
        accepted = _accepted(each, endings, stem)
        accepts.append(paradigms.setdefault(accepted, len(paradigms)))

    # Two phrases that have the same stems are one word.
    places = {each: place for place, each in enumerate(stems)}
    phrases = ["_".join(phrase).replace("'", "") for phrase in rules["phrases"]]
    pairs = zip(phrases, stem(phrases), strict=True)
    return found | {
        "stems": stems,
        "endings": endings,
        "paradigms": list(paradigms),
        "accepts": accepts,
        "phrases": [(phrase, places[each]) for phrase, each in pairs if each in places],
    }


def _words_of(corpus: Corpus | None, is_turkish: bool) -> list[str]:
    if corpus is None:
        return []
    words = set()
    for row in sample_rows(len(corpus), MAX_DOCUMENTS).tolist():
        text = text_of(corpus, row) or ""
        words.update(_WORD.findall(text[:MAX_CHARACTERS]))
    return [fold(word, is_turkish) for word in words]


def _endings(words: list[str], known: set[str], stem: Stem) -> list[Ending]:
    """The commonest, among the words that have a known stem."""
    singles = sorted(word for word in set(words) if "_" not in word)
    counts = Counter({("", ""): len(singles)})
    for word, its_stem in zip(singles, stem(singles), strict=True):
        if its_stem in known:
            shared = _shared_start(word, its_stem)
            counts[its_stem[shared:], word[shared:]] += 1
    seen = [ending for ending, _ in counts.most_common()]
    shorter = [(tail, ending[:-1]) for tail, ending in seen]  # "ants" suggests "ant"
    return list(dict.fromkeys(seen + shorter))[:MAX_ENDINGS]


def _shared_start(first: str, second: str) -> int:
    size = min(len(first), len(second))
    return next((place for place in range(size) if first[place] != second[place]), size)


def _accepted(its_stem: str, endings: list[Ending], stem: Stem) -> tuple[int, ...]:
    """The places of the endings that make a word with this stem."""
    if "_" in its_stem:
        return ()
    forms = {
        place: its_stem.removesuffix(tail) + ending
        for place, (tail, ending) in enumerate(endings)
        if its_stem.endswith(tail)
    }
    pairs = zip(forms, stem(forms.values()), strict=True)
    return tuple(place for place, result in pairs if result == its_stem)
