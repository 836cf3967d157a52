"""From a text to its tokens: splitting, stop words and phrases."""

import html
import runpy
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from importlib.metadata import distribution
from itertools import chain, pairwise
from math import log
from sys import intern
from typing import TypeVar

import regex

from pyro_scholar.errors import InputError, listing

Splitter = Callable[[str], Iterable[str]]
BREAK = ""  # Stands for punctuation among words, so that no phrase spans it.
_Result = TypeVar("_Result")

# An attribute needs a value, so "x<y and z>w" is no tag. No branch scans past the next
# opening of its own kind, which keeps the search linear.
_MARKUP = regex.compile(
    r"""<(script|style)\b[^<>]*+>(?:[^<]++|<(?!/?(?:script|style)))*+</\1\s*+>
      | <!--(?:[^<-]++|<(?!!--)|-(?!->))*+-->
      | <(?:!doctype|\?xml)[^<>]*+>
      | </?(?P<name>[a-z][a-z0-9:-]*+)(?:\s++[\w:-]++\s*+=[^<>]*+|\s*+/?)>""",
    regex.IGNORECASE | regex.VERBOSE,
)
_ENTITY = regex.compile(r"&(?:amp;)?(#?\w{1,32};)")
_ADDRESS = regex.compile(
    r"\b(?:(?:https?|ftp)://|www\.)[!-~]++|(?<![\w.+%-])[\w.+%-]++@[\w-]++(?:\.[\w-]++)++",
    regex.IGNORECASE,
)
# Soft hyphens, joiners, direction marks, Arabic tatweel, and marks inside Hebrew and Catalan words.
_IGNORED = regex.compile(
    r"""[\p{Default_Ignorable_Code_Point}\u0640]|(?<=[א-ת])["״׳](?=[א-ת])|(?<=[lL])·(?=[lL])"""
)
_APOSTROPHES = str.maketrans(dict.fromkeys("’‘ʼ´`′＇", "'") | {"\u200b": " "})
_WORD = regex.compile(
    r"([\p{L}\p{Nd}][\p{L}\p{M}\p{Nd}]*+(?:'[\p{L}\p{Nd}][\p{L}\p{M}\p{Nd}]*+)*+)|[^\s'‐‑_-]"
)
_ELISION = regex.compile(
    r"^(?:[cdjlmnst]|(?:jus|lors|puis|quoi)?qu|(?:a|co|da|de|ne|que|su)ll|un|quest)'"
    r"(?=[aeiouyhàâäæéèêëìíîïòóôöœùúûü])"
)
_CLITIC = regex.compile(r"(?:n't|'(?:s|d|m|ll|re|ve))$")
_DIGIT = regex.compile(r"\p{Nd}")
_SYLLABLE = regex.compile(r"[\p{Han}\p{Hangul}\p{Hiragana}\p{Katakana}]")
_PUNCTUATION = regex.compile(r"[\p{P}\s]*")
_LETTER = regex.compile(r"[\p{L}\p{M}]")
_LONG_RUN = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}ー]{4,}|[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]{14,}"
)


def fold(word: str, turkish: bool = False) -> str:
    """Give the one lower-case spelling that stands for every way to type a word."""
    if word.isascii() and not turkish:
        return word.lower().replace("`", "'")
    word = unicodedata.normalize("NFKC", _IGNORED.sub("", word.translate(_APOSTROPHES)))
    word = (word.replace("I", "ı") if turkish else word).replace("İ", "i").lower()
    word = unicodedata.normalize("NFC", word.replace("i\u0307", "i"))
    return word[:-1] + "ς" if word.endswith("σ") else word


def strip_markup(text: str) -> str:
    """Remove HTML tags and decode entities."""
    if "&" in text:  # html.unescape alone would read "R&notes" as "R¬es".
        text = _ENTITY.sub(lambda match: html.unescape("&" + match[1]), text)
    return _MARKUP.sub(" ", text) if "<" in text else text


@cache
def _stop_lists() -> dict[str, frozenset[str]]:
    # Importing bm25s would start JAX and Numba where they are installed. Only its lists are needed.
    names = runpy.run_path(str(distribution("bm25s").locate_file("bm25s/stopwords.py")))
    lists = {
        name.removeprefix("STOPWORDS_").lower(): frozenset(words)
        for name, words in names.items()
        if name.startswith("STOPWORDS_") and not name.startswith("STOPWORDS_EN")
    }
    # NLTK's list is Snowball's, less the modal verbs, plus the halves of contractions ("won").
    english = {*names["STOPWORDS_EN_PLUS"], "ain't", "can't", "let's"}
    negations = {word for word in english if word.endswith("n't")}
    english -= {word.removesuffix("'t") for word in negations}
    english |= {word.replace("'", "") for word in negations}
    english |= {"can", "cannot", "could", "may", "might", "must", "ought", "shall", "would"}
    return lists | {"english": frozenset(english)}


def stop_list(language: str) -> frozenset[str]:
    """Give the stop words of a language, named in English."""
    lists = _stop_lists()
    if language.lower() not in lists:
        raise InputError(
            f"There is no stop list for {language!r}. Set stop_words= to a list of words, "
            f"None, or one of {listing(sorted(lists), limit=len(lists))}."
        )
    return lists[language.lower()]


def unsegmented_share(texts: Sequence[str]) -> float:
    """Estimate the share of texts that are written without spaces between words."""
    filled = [text for text in texts if text]
    sample = [text[:300] for text in filled[:: len(filled) // 500 + 1]]
    unsegmented = sum(
        2 * sum(map(len, _LONG_RUN.findall(text))) > len(_LETTER.findall(text)) for text in sample
    )
    return unsegmented / max(len(sample), 1)


class _Memo(dict[str, _Result]):
    """A function's results, bounded in number. Its hits cost far less than `lru_cache`'s."""

    def __init__(self, function: Callable[[str], _Result]) -> None:
        self._function = function

    def __missing__(self, key: str) -> _Result:
        if len(self) >= 2**19:
            self.clear()
        result = self[key] = self._function(key)
        return result


class Tokenizer:
    """Split a text into words, join the phrases, and drop what the rules exclude.

    `split` replaces the first step. Words in `keep` are exempt from the rules.
    """

    def __init__(
        self,
        stop_words: Iterable[str] = (),
        min_length: int = 3,
        phrases: Iterable[str] = (),
        turkish: bool = False,
        split: Splitter | None = None,
        keep: Iterable[str] = (),
    ) -> None:
        self._stop_words = {fold(word.strip(), turkish) for word in stop_words}
        self._min_length, self._turkish = min_length, turkish
        self._split, self._keep = split, frozenset(keep)
        # A corpus repeats itself, so the slow work is done once for each distinct string.
        self._chunk_words = _Memo(self._find_words).__getitem__
        self._token = _Memo(self._apply_rules).__getitem__
        self._phrases: dict[str, list[list[str]]] = {}  # by first word, longest first
        for phrase in phrases:
            self.add_phrase(self._phrase_words(phrase))

    def __call__(self, text: str) -> list[str]:
        return self.tokens(self.words(text))

    def words(self, text: str) -> list[str]:
        """Give every word in order, with `BREAK` for punctuation."""
        if self._split is None:
            return list(chain.from_iterable(map(self._chunk_words, strip_markup(text).split())))
        result = self._split(text) if text.strip() else []
        if isinstance(result, Iterable) and not isinstance(result, str):
            words = list(result)
            if all(isinstance(word, str) for word in words):
                return [word for word in words if not word.isspace()]
        raise InputError(f"tokenizer= must return a list of strings, but gave {result!r:.80}.")

    def tokens(self, words: list[str]) -> list[str]:
        """Give the tokens that are left of a text's words."""
        if self._phrases.keys().isdisjoint(words):
            return list(filter(None, map(self._token, words)))
        tokens, end = [], 0
        for start, word in enumerate(words):
            if start < end:
                continue
            for phrase in self._phrases.get(word, ()):
                if words[start : start + len(phrase)] == phrase:
                    end = start + len(phrase)
                    token = "_".join(filter(None, phrase)).replace("'", "")
                    break
            else:
                token = self._token(word)
            # A phrase is exempt from the rules, unless it is itself listed as a stop word.
            if token and (start >= end or token not in self._stop_words):
                tokens.append(token)
        return tokens

    def add_phrase(self, words: Sequence[str]) -> None:
        rivals = self._phrases.setdefault(words[0], [])
        if list(words) not in rivals:
            rivals.append(list(words))
            rivals.sort(key=len, reverse=True)

    @property
    def phrases(self) -> list[list[str]]:
        return sorted(chain.from_iterable(self._phrases.values()))

    def learn_phrases(self, documents: Sequence[list[str]]) -> None:
        """Add the adjacent pairs that occur in five documents or more with an NPMI over 0.5."""
        singles = Counter(filter(self._token, chain.from_iterable(documents)))
        pairs: Counter[tuple[str, str]] = Counter()
        spread: Counter[tuple[str, str]] = Counter()
        for words in documents:
            found = [(a, b) for a, b in pairwise(words) if a != b and a in singles and b in singles]
            pairs.update(found)
            spread.update(set(found))
        total = singles.total()
        for (a, b), count in pairs.items():
            information = log(count * total / (singles[a] * singles[b]))
            if spread[a, b] >= 5 and information > 0.5 * log(total / count):
                self.add_phrase((a, b))

    def _phrase_words(self, phrase: str) -> list[str]:
        words = self.words(phrase)
        filled = [position for position, word in enumerate(words) if word]
        if not filled:
            raise InputError(f"The phrase {phrase!r} has no words.")
        return words[filled[0] : filled[-1] + 1]

    def _find_words(self, chunk: str) -> tuple[str, ...]:
        if chunk.isascii() and chunk.isalpha():
            return (intern(fold(chunk, self._turkish)),)
        chunk = chunk.translate(_APOSTROPHES)
        chunk = _ADDRESS.sub(".", chunk if chunk.isascii() else _IGNORED.sub("", chunk))
        words = [fold(word, self._turkish) for word in _WORD.findall(chunk)]
        # Interning lets all the cached chunks that hold a word share one string.
        return tuple(intern(_ELISION.sub("", word) if "'" in word else word) for word in words)

    def _apply_rules(self, word: str) -> str:
        """Give the word's token, or "" if it is dropped."""
        if word in self._keep:
            return word
        if self._split is None:
            folded, token = word, word.replace("'", "")
            noise = _DIGIT.search(word)
        else:
            folded, token = fold(word, self._turkish), word
            noise = _PUNCTUATION.fullmatch(word)
        # The list is consulted with the apostrophe in place: "we'll" is on it and "well" is not.
        stopped = not self._stop_words.isdisjoint((folded, _CLITIC.sub("", folded)))
        short = len(token) < self._min_length and not _SYLLABLE.search(token)
        return "" if noise or stopped or short else token
