"""Which language a text is in, and a language's stop list and stems."""

import re
import tomllib
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from importlib.resources import files
from typing import Any

import Stemmer
import stopwordsiso
from py3langid.langid import MODEL_FILE, LanguageIdentifier

from pyro_scholar.errors import InputError, Option, listing, must_be

MINORITY = 0.02  # of the texts. Fewer in one language are too few to make a topic.
START = 1500  # characters of a text, from which its language is told
_ENGLISH = re.compile(r"\b(?:the|and|that|with|this|you|which|have|what|would|any)\b")
ENGLISH_SPACING = 600  # characters for each of those words. English prose has one in about 60.
_WORD = re.compile(r"[^\W\d]{2}")
_FOLDER = files(__package__) / "stopwords"
_TABLES = tomllib.loads((_FOLDER / "languages.toml").read_text("utf-8"))


@cache
def stop_lists() -> dict[str, frozenset[str]]:
    """By the language's name in English."""
    lists = {}
    for name, code in _TABLES["borrowed"].items():
        content_words = _TABLES["content_words"].get(code, "").split()
        lists[name] = frozenset(stopwordsiso.stopwords(code)).difference(content_words)
    for path in _FOLDER.iterdir():
        if path.name.endswith(".txt"):
            lists[path.name.removesuffix(".txt")] = frozenset(path.read_text("utf-8").split())
    return dict(sorted(lists.items()))


def has_whole_list(language: str) -> bool:
    return language in stop_lists() and language not in _TABLES["partial"]


def split_names(languages: str) -> list[str]:
    """The languages in a setting such as "english+german", which must all have a list."""
    names = [name.strip() for name in languages.lower().split("+")]
    if not set(names) <= stop_lists().keys():
        known = listing(stop_lists(), limit=len(stop_lists()))
        advice = Option("stop_words"), f' to "auto", a list of words, None, or one of {known}.'
        raise InputError(f"There is no stop list for {languages!r}. Set ", *advice)
    return names


def guess_languages(texts: Sequence[str]) -> list[str | None]:
    """Each text's language, or None if it is too short or too odd to tell."""
    starts = [text[:START] for text in texts]
    # The identifier takes a second to load, which a corpus in plain English is spared.
    hits = [len(_ENGLISH.findall(text.lower())) for text in starts]
    worded = [row for row, text in enumerate(starts) if _WORD.search(text)]
    is_needed = sum(not hits[row] for row in worded) >= MINORITY * len(texts)
    found: list[str | None] = [None] * len(texts)
    for row in worded:
        if hits[row] > len(starts[row]) / ENGLISH_SPACING:
            found[row] = "english"
        elif is_needed:
            found[row] = _TABLES["names"].get(_identifier().classify(starts[row])[0])
    return found


@cache
def _identifier() -> Any:
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True, min_confidence=0.5)


def stemmer(language: str) -> Callable[[Iterable[str]], list[str]]:
    """Snowball's. Each word of a phrase is stemmed, and hashtags and handles are not."""
    if not isinstance(language, str) or language.lower() not in Stemmer.algorithms():
        raise must_be("stem", f"one of {listing(Stemmer.algorithms(), 50)}", language)
    stem = Stemmer.Stemmer(language.lower(), 0).stemWords  # its cache costs more than it saves
    return lambda words: [
        word if word.startswith(("#", "@")) else "_".join(stem(word.split("_"))) for word in words
    ]
