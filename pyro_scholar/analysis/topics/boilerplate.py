"""Topics that are made of a passage which many documents repeat, such as a letterhead."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain, groupby
from typing import NamedTuple

RUN = 6  # words in a row, which documents seldom share by chance
SHARE, FEWEST = 0.2, 5  # of a topic's documents, which must have a run for it to be boilerplate
FILLED = 0.4  # of its top words, which must come mostly from such runs
MAX_DOCUMENTS, ENDS = 60, 1500  # characters are read from either end of each


class Boilerplate(NamedTuple):
    """A repeated passage, the share of the documents that have it, and the words that it gives."""

    passage: str
    share: float
    words: list[str]


def find_boilerplate(
    texts: Sequence[str], top: Sequence[str], split: Callable[[str], list[str]]
) -> Boilerplate | None:
    """`texts` are some of those that a topic leads, and `top` its words."""
    ends = (t if len(t) <= 2 * ENDS else f"{t[:ENDS]} {t[-ENDS:]}" for t in texts[:MAX_DOCUMENTS])
    documents = list(map(split, ends))
    runs = [list(zip(*(words[i:] for i in range(RUN)), strict=False)) for words in documents]
    spread = Counter(chain.from_iterable(map(dict.fromkeys, runs)))
    least = max(FEWEST, SHARE * len(documents))
    uses, inside, passages = Counter[str](), Counter[str](), Counter[tuple[str, ...]]()
    for words, own in zip(documents, runs, strict=True):
        starts = [place for place, run in enumerate(own) if spread[run] >= least]
        covered = {start + offset for start in starts for offset in range(RUN)}
        uses.update(words)
        inside.update(words[place] for place in covered)
        stretches = groupby(range(len(words)), covered.__contains__)
        passages.update(tuple(words[p] for p in places) for is_in, places in stretches if is_in)
    # A phrase of the vocabulary is judged by its first word.
    filled = [word for word in top if 2 * inside[first := word.split("_")[0]] > uses[first]]
    if len(filled) < FILLED * len(top) or not filled:
        return None
    best = max(passages, key=lambda each: passages[each] * (len(set(each) & set(filled)) + 0.1))
    share = max(spread[best[i : i + RUN]] for i in range(len(best) - RUN + 1)) / len(documents)
    return Boilerplate(" ".join(best), share, filled)
