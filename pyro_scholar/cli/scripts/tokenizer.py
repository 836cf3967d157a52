"""The scripts' tokeniser. It is not the library's: `bill.It` is one word here, and `café` none."""

import re
import string
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from pyro_scholar.data.files.processed import read_text
from pyro_scholar.errors import InputError, listing, warn

_TAG = re.compile(r"<[^>]+>")
_PUNCTUATION = str.maketrans(dict.fromkeys(string.punctuation, " ") | {".": None, "'": None})
_LETTERS = re.compile(r"[a-zA-Z]+")
_NUMBER_OR_WORD = re.compile(r"[0-9]+|[a-zA-Z].*")


@dataclass
class Tokenizer:
    stop_words: frozenset[str]
    min_length: int
    keep_num: bool
    keep_alphanum: bool
    strip_html: bool
    lower: bool

    def __call__(self, text: str) -> list[str]:
        if self.strip_html:
            end = text.rfind(">") + 1  # Beyond it, every "<" would search to the end in vain.
            text = _TAG.sub("", text[:end]) + text[end:]
        if self.lower:
            text = text.lower()
        if "@" in text:
            text = _without_addresses(text)
        allowed = _NUMBER_OR_WORD if self.keep_num else _LETTERS
        return [
            token
            for token in text.translate(_PUNCTUATION).split()
            if len(token) >= self.min_length
            and token not in self.stop_words
            and (self.keep_alphanum or allowed.fullmatch(token))
        ]


def stop_words(name: str) -> frozenset[str]:
    """A list in ./stopwords comes first, since users edit the scripts' own lists there."""
    if name == "None":
        return frozenset()
    own = Path("stopwords", f"{name}_stopwords.txt")
    if own.exists():
        words = frozenset(line.strip() for line in read_text(own).splitlines())
        if idle := sorted(word for word in words if word and word.translate(_PUNCTUATION) != word):
            warn(
                f"Tokens have no ASCII punctuation, so these words of {str(own)!r} match nothing: "
                f"{listing(idle)}. Write them without it."
            )
        return words
    if name not in ("snowball", "mallet"):
        raise InputError(
            f"There is no stop list {name!r}. Choose snowball, mallet or None, or put one word a "
            f"line in {str(own.absolute())!r}."
        )
    return frozenset((files(__package__) / "stopwords" / f"{name}.txt").read_text("utf-8").split())


def _without_addresses(text: str) -> str:
    """Drop e-mail addresses, and each @mention but one that opens the text."""
    return " ".join(
        chunk
        for position, chunk in enumerate(text.split())
        if "@" not in chunk[1:-1] and (chunk[0] != "@" or (position == 0 and text[0] == "@"))
    )
