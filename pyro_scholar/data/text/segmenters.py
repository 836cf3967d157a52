"""Put spaces between the words of a language that is written without them."""

import unicodedata
import warnings
from collections.abc import Callable
from functools import cache, partial

import regex

from pyro_scholar.errors import InputError

Segmenter = Callable[[str], str]

# jieba's time is quadratic in the length of a run that has no punctuation.
_HAN_RUN = regex.compile(r"\p{Han}{1,500}")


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


# Each name is also that of a stop list.
SEGMENTERS: dict[str, Callable[[], Segmenter]] = {"chinese": _chinese}
