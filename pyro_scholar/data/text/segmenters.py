"""Put spaces between the words of a language that is written without them."""

import unicodedata
import warnings
from collections.abc import Callable
from functools import cache, partial

import regex
from icu4py.breakers import WordBreaker

from pyro_scholar.errors import InputError

Segmenter = Callable[[str], str]

UNSPACED = regex.compile(
    r"([\p{Han}\p{Hiragana}\p{Katakana}ーｰﾞﾟ\u3099\u309a]++)|[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]++"
)
# jieba's time is quadratic in the length of a run that has no punctuation.
_HAN_RUN = regex.compile(r"\p{Han}{1,500}")


def cut_unspaced(text: str) -> str:
    """By ICU's dictionaries of Chinese, Japanese, Thai, Lao, Khmer and Burmese."""

    def cut(run: regex.Match[str]) -> str:
        # NFKC mends half-width kana and a PDF's radicals, but would take a Thai vowel apart.
        letters = unicodedata.normalize("NFKC", run[0]) if run[1] else run[0]
        return f" {' '.join(WordBreaker(letters, ''))} "

    return UNSPACED.sub(cut, text)


@cache
def _chinese() -> Segmenter:
    try:
        with warnings.catch_warnings(action="ignore"):  # about its escapes and pkg_resources
            import jieba
    except ImportError:
        raise InputError(
            'The Chinese segmenter needs an extra: pip install "pyro-scholar[chinese]".'
        ) from None
    # jieba's own start-up prints its progress, and trusts a cache in the shared temporary folder.
    # An instance of our own also ignores words that the caller has added to jieba's global one.
    cutter = jieba.Tokenizer()
    cutter.FREQ, cutter.total = cutter.gen_pfdict(cutter.get_dict_file())
    cutter.initialized = True

    def cut(run: regex.Match[str]) -> str:
        # Text from PDF files has radicals in place of the characters that look like them.
        return f" {' '.join(cutter.cut(unicodedata.normalize('NFKC', run[0])))} "

    return partial(_HAN_RUN.sub, cut)


SEGMENTERS: dict[str, Callable[[], Segmenter | None]] = {
    "icu": lambda: cut_unspaced,
    "chinese": _chinese,
    "spaces": lambda: None,
}
