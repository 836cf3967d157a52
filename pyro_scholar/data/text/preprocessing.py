"""The options by which texts become counts, and the rules that they come to for a corpus."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from pyro_scholar.core.arguments import check_whole, is_whole
from pyro_scholar.data.text.languages import split_names, stemmer
from pyro_scholar.data.text.marks import KEPT
from pyro_scholar.data.text.segmenters import SEGMENTERS
from pyro_scholar.data.text.stop_words import choose_stop_words
from pyro_scholar.errors import InputError, Option, listing, must_be


@dataclass(frozen=True)
class Preprocessing:
    """How texts become counts. The defaults are the paper's.

    The vocabulary comes from the training corpus alone. It is saved with the model, as are the stop
    words, the phrases and the tokeniser's rules, so new documents are always cut alike.

    Attributes:
        stop_words: "auto" for those of the texts' languages, a language's name in English, several
            joined by "+", your own words, or None.
        extra_stop_words: Words to drop as well. An entry such as "New York" goes as a whole.
        min_length: The fewest characters in a token. A Chinese character or a katakana counts as
            two, and Korean is exempt.
        min_df: The fewest documents a word must be in: a count, or a share as a float.
        max_df: The most documents a word may be in: a count, or a share as a float.
        max_words: The vocabulary's size, or None. The words in the most documents are kept.
        phrases: Phrases to count as one token, or True to learn the pairs of words that are in
            five documents or more and have an NPMI over 0.5, in a sample of at most 25,000.
        tokenizer: A function from a text to its words, in place of the default splitting. Its
            words keep their case and digits, and the other options still apply.
        segmenter: How to find the words of scripts that have no spaces. The default is "icu".
            "chinese" is jieba, from the extra of that name, and "spaces" takes the text to be cut
            already. If `stop_words` names a language, the lists of such scripts are added to it.
        stem: A language. Words with one Snowball stem count as the commonest of them.
        keep: Any of "hashtags", "handles" and "emoji", which are then tokens as they stand.
    """

    stop_words: str | Sequence[str] | None = "auto"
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
        if not isinstance(self.stop_words, str | None):
            self._freeze("stop_words")
        elif self.stop_words not in ("auto", None):
            split_names(str(self.stop_words))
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
    named, entries = options.stop_words, set(options.extra_stop_words)
    if isinstance(named, str):
        rules = choose_stop_words(named, texts or ())
    else:
        rules = {"stop_words": [], "stop_lists": [], "learned_stop_words": [], "languages": {}}
        entries.update(named or ())
    return rules | {
        "stop_words": sorted(entries.union(rules["stop_words"])),
        "min_length": int(options.min_length),
        "phrases": [],
        "turkish": rules["stop_lists"][:1] == ["turkish"],
        "custom_tokenizer": options.tokenizer is not None,
        "segmenter": None if options.tokenizer else options.segmenter or "icu",
        "entries": sorted(entry for entry in entries if not entry.isascii() or not entry.isalpha()),
        "keep": sorted(options.keep),
        "stem": options.stem,
        "repairs_words": True,
    }
