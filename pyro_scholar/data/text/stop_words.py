"""Choose a corpus's stop words: its languages' lists, or else words found by their use."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise, permutations
from typing import Any

import numpy as np

from pyro_scholar.data.text.languages import (
    MINORITY,
    guess_languages,
    has_whole_list,
    split_names,
    stop_lists,
)
from pyro_scholar.data.text.segmenters import cut_unspaced
from pyro_scholar.data.text.tally import Numbering
from pyro_scholar.data.text.tokenizer import Tokenizer, fold

UNSPACED = ("chinese", "japanese", "thai")
SAMPLE, CHARACTERS = 2000, 3_000_000  # the most that is read of a corpus
COVERED = 0.08  # of a text's words. A list that suits the text has twice as many or more.
FREQUENT, CONTEXTS = 300, 2000  # the commonest words: those that are tested, and their company


def choose_stop_words(setting: str, texts: Sequence[str]) -> dict[str, Any]:
    """The rules `stop_words`, `stop_lists`, `learned_stop_words` and `languages`.

    `setting` is "auto" or names the lists.
    """
    rows = np.sort(np.random.default_rng(0).permutation(len(texts))[:SAMPLE]).tolist()
    sample = [texts[row][: CHARACTERS // len(rows)] for row in rows]
    guesses = guess_languages(sample)
    shares = {name: count / len(rows) for name, count in Counter(guesses).most_common() if name}
    shares = {name: round(share, 3) for name, share in shares.items() if share >= MINORITY}
    documents: dict[str | None, list[list[str]]] = {}
    if list(shares) != ["english"]:
        words = Tokenizer(segment=cut_unspaced).words
        for name, text in zip(guesses, sample, strict=True):
            documents.setdefault(name, []).append(words(text))
    uses = {name: Counter(w for each in own for w in each if w) for name, own in documents.items()}
    if setting == "auto":
        lists = _lists_that_help(list(shares), uses)
        learned = _learn_for_the_rest(documents, uses, lists)
        # English is likeliest for texts that are too short to tell, and harms no other script.
        is_unknown = sum(shares.values()) < 0.5 and not learned
        if "english" not in lists and (is_unknown or (lists and lists[0] in UNSPACED)):
            lists.append("english")
    else:
        lists, learned = split_names(setting), []
        lists += [name for name in UNSPACED if name in shares and name not in lists]
    stop_words = _union(lists) - _homographs(lists, uses) | set(learned)
    return {
        "stop_words": sorted(stop_words),
        "stop_lists": lists,
        "learned_stop_words": learned,
        "languages": shares,
    }


def _union(lists: Sequence[str]) -> set[str]:
    return {fold(word) for name in lists for word in stop_lists()[name]}


def _coverage(words: set[str], uses: Counter[str]) -> float:
    return sum(uses[word] for word in words) / max(uses.total(), 1)


def _lists_that_help(languages: list[str], uses: dict[str | None, Counter[str]]) -> list[str]:
    """Some Czech texts pass for Slovak, so a further list must find words that the others miss."""
    lists: list[str] = []
    for name in (name for name in languages if name in stop_lists()):
        if not lists or _coverage(_union([name]) - _union(lists), uses[name]) >= COVERED:
            lists.append(name)
    return lists


def _homographs(lists: list[str], uses: dict[str | None, Counter[str]]) -> set[str]:
    """Words on one list that are mostly another language's own, as "war" is English and German."""
    spared = set()
    known = [name for name in lists if name in uses]
    for name, other in permutations(known, 2):
        own, theirs = uses[name], uses[other]
        words = _union([name]) - _union([other])
        # Quotations, and texts in both languages, carry over some share of every word.
        carried = sum(theirs[word] for word in words) / (1 + sum(own[word] for word in words))
        least = max(0.5, 10 * carried)
        spared |= {word for word in words if theirs[word] > least * own[word] + 3}
    return spared


def _learn_for_the_rest(
    documents: dict[str | None, list[list[str]]],
    uses: dict[str | None, Counter[str]],
    lists: list[str],
) -> list[str]:
    """The function words of the texts that no list serves, if they are a tenth of the corpus."""
    listed = _union([*lists, "english"])
    n_documents = sum(map(len, documents.values()))
    unlisted, doubtful = [], []
    for name, own in documents.items():
        is_sure = name == "english" or len(own) > 0.8 * n_documents
        if name is not None and not has_whole_list(name):
            unlisted += own
        elif not (name and is_sure) and _coverage(listed, uses[name]) < COVERED:
            doubtful += own  # in a language that was mistaken, or already without stop words
    rest = unlisted + doubtful
    if sum(map(len, rest)) < max(1000, 0.1 * sum(each.total() for each in uses.values())):
        return []
    return find_function_words(rest, COVERED if len(doubtful) > len(unlisted) else COVERED / 3)


def find_function_words(documents: list[list[str]], least: float = COVERED) -> list[str]:
    """The words that are frequent for their length, and say little about the rest of their text.

    There are none unless the first ten are `least` of the tokens, as in running prose. The
    constants were chosen against the lists of a dozen languages.
    """
    numbering = Numbering()
    counts, words = numbering.tally(numbering.pack(filter(None, each)) for each in documents)
    totals = counts.sum(axis=0).A1
    order = np.argsort(-totals, kind="stable")[:CONTEXTS]
    rates = totals[order] / totals.sum()
    # Chance differs between the halves, so their product is free of it.
    first, second = (_company(half, order) for half in (counts[::2], counts[1::2]))
    telling = (first * second / rates).sum(axis=1)
    lengths = np.array([len(word) for word in words])
    shortness = np.average(lengths, weights=totals) / lengths[order]
    is_frequent = (rates * shortness**3 > 0.001) & (totals[order] > max(5, 2 * np.median(totals)))
    is_silent = telling < min(1, np.quantile(telling, 0.75) / 2)
    # Few function words end a clause, but for the commonest, such as auxiliaries.
    last = Counter(word for each in documents for word, then in pairwise([*each, ""]) if not then)
    is_inside = np.array([last[words[column]] for column in order]) < 0.2 * totals[order]
    is_likely = is_frequent & (is_inside | (rates > 0.005))
    chosen = order[:FREQUENT][is_likely[:FREQUENT] & is_silent]
    if totals[chosen[:10]].sum() < least * totals.sum():
        return []
    return sorted(words[column] for column in chosen if not words[column].isdecimal())


def _company(counts: Any, order: np.ndarray) -> np.ndarray:
    """Frequent words x contexts: the rates of the other words of a word's texts, less the usual."""
    frequent, contexts = counts[:, order[:FREQUENT]], counts[:, order]
    weights = frequent.multiply(1 / (counts.sum(axis=1).A - 1).clip(min=1))
    together = (weights.T @ contexts).toarray()
    together[np.diag_indices(len(together))] -= weights.sum(axis=0).A1  # not its own company
    usual = contexts.sum(axis=0).A1 / max(counts.sum(), 1)
    return together / frequent.sum(axis=0).A.T.clip(min=1) - usual
