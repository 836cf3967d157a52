"""The options by which texts become counts, and the rules that they come to for a corpus."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from pyro_scholar.core.arguments import check_whole, is_whole
from pyro_scholar.data.text.languages import (
    UNSPACED,
    language_shares,
    split_names,
    stemmer,
    stop_list,
)
from pyro_scholar.data.text.marks import KEPT
from pyro_scholar.data.text.segmenters import SEGMENTERS
from pyro_scholar.errors import InputError, Option, listing, must_be, warn

NOTABLE = 0.1  # of the texts, in a language whose function words would then fill some topics


@dataclass(frozen=True)
class Preprocessing:
    """How texts become counts. The defaults are the paper's.

    Attributes:
        stop_words: A language's name in English, several joined by "+", your own words, or None.
        extra_stop_words: Words to drop as well.
        min_length: The fewest characters in a token. A Chinese character or a katakana counts as
            two, and Korean is exempt.
        min_df: The fewest documents a word must be in: a count, or a share as a float.
        max_df: The most documents a word may be in: a count, or a share as a float.
        max_words: The vocabulary's size. The words in the most documents are kept.
        phrases: Phrases to count as one token, or True to learn two-word phrases.
        tokenizer: A function from a text to its words, in place of the default splitting.
        segmenter: How to find the words of scripts that have no spaces. The default is "icu".
            "chinese" is jieba, and "spaces" takes the text to be cut already. If `stop_words`
            names a language, the lists of such scripts are added to it.
        stem: A language. Words with one Snowball stem count as the commonest of them.
        keep: Any of "hashtags", "handles" and "emoji", which are then tokens as they stand.
    """

    stop_words: str | Sequence[str] | None = "english"
    extra_stop_words: Sequence[str] = ()
    min_length: int = 3
    min_df: int | float = 2
    max_df: int | float = 1.0
    max_words: int | None = 5000
    phrases: Sequence[str] | bool = ()
    tokenizer: Callable[[str], Iterable[str]] | None = None
    segmenter: str | None = None
    stem: str | None = None
    keep: Sequence[str] = ()

    def __post_init__(self) -> None:
        if isinstance(self.stop_words, str):
            stop_list(self.stop_words)
        elif self.stop_words is not None:
            self._freeze("stop_words")
        self._freeze("extra_stop_words")
        if not isinstance(self.phrases, bool):
            self._freeze("phrases")
        check_whole("min_length", self.min_length, 0)
        if self.max_words is not None and not is_whole(self.max_words, 1):
            raise must_be("max_words", "a whole number, 1 or more, or None", self.max_words)
        for name in ("min_df", "max_df"):
            value = getattr(self, name)
            is_share = isinstance(value, Real) and not is_whole(value, bools=True)
            if not (0 <= value <= 1 if is_share else is_whole(value, 0)):
                raise must_be(
                    name, "a whole number of documents, or a share from 0.0 to 1.0", value
                )
        if self.tokenizer is not None and not callable(self.tokenizer):
            raise must_be("tokenizer", "a function from a text to a list of words", self.tokenizer)
        if self.segmenter not in [None, *SEGMENTERS]:
            refusal = must_be("segmenter", listing(SEGMENTERS), self.segmenter)
            raise InputError(refusal, " Or pass your own function as ", Option("tokenizer"), ".")
        if self.stem is not None:
            stemmer(self.stem)
        if isinstance(self.keep, str):
            object.__setattr__(self, "keep", [self.keep])
        self._freeze("keep")
        if not set(self.keep) <= KEPT.keys():
            raise must_be("keep", f"a list of some of {listing(KEPT)}", self.keep)
        for name in ("segmenter", "keep"):
            if getattr(self, name) and self.tokenizer is not None:
                problem = " both split texts into words. Keep one."
                raise InputError(Option(name), " and ", Option("tokenizer"), problem)

    def _freeze(self, name: str) -> None:
        value = getattr(self, name)
        words = tuple(value) if isinstance(value, Iterable) else None
        if isinstance(value, str) or words is None or not all(isinstance(w, str) for w in words):
            raise must_be(name, "a list of strings", value)
        object.__setattr__(self, name, words)


def resolve(options: Preprocessing, texts: Sequence[str] | None) -> dict[str, Any]:
    """The rules that a model is saved with. `entries` are stop words that a user typed."""
    named, segmenter = options.stop_words, options.segmenter or "icu"
    words, entries = set[str](), [*options.extra_stop_words]
    if isinstance(named, str):
        listed = split_names(named) + ["chinese"] * (segmenter == "chinese")
        shares = language_shares(texts) if texts is not None else {}
        if segmenter == "icu" and options.tokenizer is None:
            listed += [name for name in shares if name in UNSPACED]
        words |= stop_list("+".join(listed))
        _warn_of_other_languages(shares, listed)
    else:
        entries += named or ()
    return {
        "stop_words": sorted({*words, *entries}),
        "min_length": int(options.min_length),
        "phrases": [],
        "turkish": isinstance(named, str) and split_names(named) == ["turkish"],
        "custom_tokenizer": options.tokenizer is not None,
        "segmenter": None if options.tokenizer else segmenter,
        "entries": sorted(
            entry for entry in set(entries) if not entry.isascii() or not entry.isalpha()
        ),
        "keep": sorted(options.keep),
        "stem": options.stem,
        "mend": True,
    }


def _warn_of_other_languages(shares: dict[str, float], listed: list[str]) -> None:
    present = {name: share for name, share in shares.items() if share >= NOTABLE}
    if others := [name for name in present if name not in listed]:
        best = "+".join(present)
        found = " and ".join(f"{present[name]:.0%} in {name.title()}" for name in others)
        warn(
            f"The texts are at least {found}, whose stop words will fill the topics. Pass ",
            Option("stop_words", best, f"Preprocessing(stop_words={best!r})"),
            ".",
        )
