"""From a text to its tokens: splitting, stop words and phrases."""

import html
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from html.entities import html5
from itertools import chain, pairwise
from math import log
from sys import intern
from typing import TypeVar

import regex

from pyro_scholar.data.text import marks
from pyro_scholar.data.text.segmenters import Segmenter, cut_unspaced
from pyro_scholar.errors import InputError, Option

Splitter = Callable[[str], Iterable[str]]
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
# In ASCII text with no address, this does at once what `_find_words` would do to each chunk.
_PLAIN = bytes(ord(c.lower() if c.isalnum() or c in "'`" else " ") for c in map(chr, range(128)))
_PLAIN += bytes(128)
_DIGIT = regex.compile(r"\p{Nd}")
SYLLABLE = regex.compile(r"[\p{Han}\p{Hangul}\p{Hiragana}\p{Katakana}]")
_WIDE = regex.compile(r"[\p{Han}\p{Katakana}]")
_TONE = regex.compile(r"[\ufe0f\p{Emoji_Modifier}]")
_HANGUL = regex.compile(r"\p{Hangul}")
_PUNCTUATION = regex.compile(r"[\p{P}\s]*")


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
    if "&" in text:
        text = _ENTITY.sub(_decode_entity, text)
    return _MARKUP.sub(" ", text) if "<" in text else text


def _decode_entity(match: regex.Match[str]) -> str:
    # html.unescape also decodes the start of a name: it reads "R&notes;" as "R¬es;".
    name = match[1]
    return html.unescape("&" + name) if name.startswith("#") else html5.get(name, "&" + name)


def _unlinked(chunk: str) -> str:
    return marks.BARE_LINK.sub(".", _ADDRESS.sub(".", chunk))


def _tag(text: str) -> str:
    """One spelling of a hashtag or a handle, and one of an emoji, whatever its skin tone."""
    if text[0] in "#＃@＠":
        return fold(text)
    return text if text[0] in "©®™" else _TONE.sub("", text) or text


def _joined(phrase: Sequence[str]) -> str:
    return "_".join(filter(None, phrase)).replace("'", "")


class _Memo(dict[str, _Result]):
    """A function's results, bounded in number. Its hits cost far less than `lru_cache`'s."""

    def __init__(self, function: Callable[[str], _Result]) -> None:
        self._function = function

    def __missing__(self, key: str) -> _Result:
        if len(self) >= 2**19:
            self.clear()
        result = self._function(key)
        if len(key) <= 64:  # A longer one is a whole clause or a code, and will not come again.
            self[key] = result
        return result


class Tokenizer:
    """Split a text into words, join the phrases, and drop what the rules exclude.

    `split` replaces the first step, and `segment` comes before it. Words in `keep` are exempt
    from the rules, as are the `kinds` of `marks.KEPT`. With `repairs_words`, a mark or a line break
    inside a word does not cut it, and a link with no http:// leaves no fragments.
    """

    def __init__(
        self,
        stop_words: Iterable[str] = (),
        min_length: int = 3,
        phrases: Iterable[str] = (),
        turkish: bool = False,
        split: Splitter | None = None,
        keep: Iterable[str] = (),
        segment: Segmenter | None = None,
        kinds: Collection[str] = (),
        repairs_words: bool = True,
    ) -> None:
        self._kept = marks.kept_pattern(kinds)
        self._repairs_words = repairs_words
        self._stop_words = {fold(word.strip(), turkish) for word in stop_words}
        self._min_length, self._turkish = min_length, turkish
        self._split, self._segment, self._keep = split, segment, frozenset(keep)
        # A corpus repeats itself, so the slow work is done once for each distinct string.
        self._chunk_words = _Memo(self._find_words).__getitem__
        self._token = _Memo(self._apply_rules).__getitem__
        self._phrases: dict[str, list[list[str]]] = {}  # by first word, longest first
        for phrase in phrases:
            self.add_phrase(self._phrase_words(phrase))

    def __call__(self, text: str) -> list[str]:
        return self.tokens(self.words(text))

    def packing(self, pack: Callable[[Iterable[str]], bytes]) -> Callable[[str], bytes]:
        """Give a function equal to `pack(self(text))`, with one look-up for each word."""
        if self._split is not None or self._phrases or self._kept:
            return lambda text: pack(self(text))
        packed = _Memo(lambda chunk: pack(filter(None, map(self._token, self._find_words(chunk)))))

        def pack_text(text: str) -> bytes:
            text = self._prepare(text)
            if text.isascii() and not (
                self._turkish
                or "@" in text
                or "://" in text
                or (self._repairs_words and marks.SIGNS.search(text))
            ):
                plain = text.encode().translate(_PLAIN).decode()
                text = text if "www " in plain else plain
            return b"".join(map(packed.__getitem__, text.split()))

        return pack_text

    def words(self, text: str) -> list[str]:
        """Give every word in order, with `BREAK` for punctuation."""
        if self._split is None:
            return list(chain.from_iterable(map(self._chunk_words, self._prepare(text).split())))
        result = self._split(text) if text.strip() else []
        if isinstance(result, Iterable) and not isinstance(result, str):
            words = list(result)
            if all(isinstance(word, str) for word in words):
                return [word for word in words if not word.isspace()]
        problem = f" must return a list of strings, but gave {result!r:.80}."
        raise InputError(Option("tokenizer"), problem)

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
                    token = _joined(phrase)
                    break
            else:
                token = self._token(word)
            # A phrase is exempt from the rules, unless it is itself listed as a stop word.
            if token and (start >= end or token not in self._stop_words):
                tokens.append(token)
        return tokens

    def add_stop_entry(self, entry: str) -> None:
        """Drop what an entry such as "covid-19" or "#tag" becomes, if that is not itself."""
        if any(words := self.words(entry)):
            words = self._phrase_words(entry)
            self._stop_words.add(words[0] if len(words) == 1 else _joined(words))
            if len(words) > 1:
                self.add_phrase(words)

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

    def _prepare(self, text: str) -> str:
        text = strip_markup(marks.rejoin(text) if self._repairs_words else text)
        if self._segment is None or text.isascii():
            return text
        parts = self._kept.split(text) if self._kept else [text]
        return " ".join(p if odd % 2 else self._segment(p) for odd, p in enumerate(parts))

    def _phrase_words(self, phrase: str) -> list[str]:
        words = self.words(phrase)
        filled = [position for position, word in enumerate(words) if word]
        if not filled:
            raise InputError(f"The phrase {phrase!r} has no words.")
        return words[filled[0] : filled[-1] + 1]

    def _find_words(self, chunk: str) -> tuple[str, ...]:
        if chunk.isascii() and chunk.isalpha():
            return (intern(fold(chunk, self._turkish)),)
        if self._kept and len(parts := self._kept.split(_unlinked(chunk))) > 1:
            each = ((_tag(p),) if odd % 2 else self._find_words(p) for odd, p in enumerate(parts))
            return tuple(chain.from_iterable(each))
        repair = self._repairs_words and (not chunk.isascii() or marks.SIGNS.search(chunk))
        chunk = (marks.unmark(chunk) if repair else chunk).translate(_APOSTROPHES)
        chunk = _ADDRESS.sub(".", chunk if chunk.isascii() else _IGNORED.sub("", chunk))
        chunk = marks.BARE_LINK.sub(".", chunk) if repair and "." in chunk else chunk
        words = [fold(word, self._turkish) for word in _WORD.findall(chunk)]
        # Interning lets all the cached chunks that hold a word share one string.
        return tuple(intern(_ELISION.sub("", word) if "'" in word else word) for word in words)

    def _apply_rules(self, word: str) -> str:
        """Give the word's token, or "" if it is dropped."""
        if word in self._keep:
            return word
        if self._kept and self._kept.fullmatch(word):
            return "" if self._stop_words & {word, fold(word)} else word
        if self._split is None:
            folded, token = word, word.replace("'", "")
            noise = _DIGIT.search(word)
        else:
            folded, token = fold(word, self._turkish), word
            noise = _PUNCTUATION.fullmatch(word)
        # The list is consulted with the apostrophe in place: "we'll" is on it and "well" is not.
        stopped = not self._stop_words.isdisjoint((folded, _CLITIC.sub("", folded)))
        short = len(token) < self._min_length
        if short and self._segment is cut_unspaced:
            width = len(token) + len(_WIDE.findall(token))
            short = width < self._min_length and not _HANGUL.search(token)
        elif short and SYLLABLE.search(token):
            # A segmenter's one-character words are mostly particles and scraps of unknown words.
            short = self._segment is not None and 2 * len(token) < self._min_length
        return "" if noise or stopped or short else token
