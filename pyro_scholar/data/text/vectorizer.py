"""From a corpus to a sparse matrix of counts over a fixed vocabulary."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from pyro_scholar.core.arguments import is_whole
from pyro_scholar.data import limits
from pyro_scholar.data.account import list_rows
from pyro_scholar.data.corpus import Corpus
from pyro_scholar.data.text.blocks import document_counts, word_counts
from pyro_scholar.data.text.languages import stemmer
from pyro_scholar.data.text.preprocessing import Preprocessing as Preprocessing
from pyro_scholar.data.text.preprocessing import resolve
from pyro_scholar.data.text.segmenters import SEGMENTERS
from pyro_scholar.data.text.tally import Numbering, align
from pyro_scholar.data.text.tokenizer import Splitter, Tokenizer
from pyro_scholar.errors import InputError, Option, must_be, warn

PHRASE_SAMPLE = 25_000  # Phrases are learned from at most this many documents.


@dataclass
class Counts:
    """A corpus in a vocabulary's terms, with one row for each document.

    Attributes:
        matrix: N x V counts, int32, with sorted indices and no stored zeros. Its arrays are
            memory-mapped if they are large.
        status: "ok", "empty" (a blank text) or "no_known_words" for each row.
        unknown_share: The share of tokens, stop words aside, that are outside the vocabulary.
    """

    matrix: csr_matrix
    status: np.ndarray
    unknown_share: float


@dataclass
class Vectorizer:
    """A vocabulary, and the rules that turn new texts into its words.

    `source` is what it was fitted on: "texts", "tokens", "counts", or "matrix" for counts with
    no word names. `rules` is as `resolve` gives it, with the phrases.
    """

    vocabulary: list[str] = field(repr=False)
    source: str
    rules: dict[str, Any] = field(repr=False)
    tokenizer: Splitter | None = None

    @classmethod
    def fit(cls, corpus: Corpus, preprocessing: Preprocessing) -> tuple["Vectorizer", Counts]:
        """Choose the vocabulary from this corpus alone, and count the corpus with it."""
        tally = Tally.of(corpus, preprocessing)
        if tally.rules["stem"]:
            tally = tally.stemmed(tally.uses())
        return tally.counted(tally.select(tally.spread(), len(corpus)))

    def count(self, corpus: Corpus) -> Counts:
        """Count new documents. Words outside the vocabulary are left out."""
        if corpus.counts is not None and corpus.vocabulary is None:
            if corpus.counts.shape[1] != len(self.vocabulary):
                raise InputError(
                    f"The matrix has {corpus.counts.shape[1]:,} columns but the model has "
                    f"{len(self.vocabulary):,} words. To align them by word, pass "
                    "Corpus.from_counts(counts, vocabulary)."
                )
            return self._align(corpus.counts, self.vocabulary)
        if self.source == "matrix" and set(corpus.vocabulary or ()).isdisjoint(self.vocabulary):
            raise InputError(
                "The model was fitted on a matrix with no word names, so it can only score such "
                "a matrix. To name the words, fit on Corpus.from_counts(counts, vocabulary)."
            )
        if corpus.texts is not None:
            return self._align(*_tally_texts(corpus, corpus.texts, self._build_tokenizer()))
        if corpus.tokens is not None:
            return self._align(*_tally_tokens(corpus.tokens))
        return self._align(corpus.counts, corpus.vocabulary or [])

    def outside(self, corpus: Corpus) -> Counter[str]:
        """The number of documents that have each word that the vocabulary lacks."""
        if corpus.texts is not None:
            matrix, words, _ = _tally_texts(corpus, corpus.texts, self._build_tokenizer())
        elif corpus.tokens is not None:
            matrix, words = _tally_tokens(corpus.tokens)
        elif corpus.vocabulary is not None:
            matrix, words = corpus.counts, corpus.vocabulary
        else:
            return Counter()
        known = set(self.vocabulary)
        unknown = [
            w for w, own in zip(words, self._stand_ins(words), strict=True) if own not in known
        ]
        matrix = align(matrix, words, unknown)[0]
        tally = Tally(matrix, unknown, None, self.source, self.rules, Preprocessing())
        return (tally.stemmed(tally.uses()) if self.rules["stem"] else tally).spread()

    def spell(self, entry: str) -> str:
        """The word of the vocabulary that something typed stands for, or else the entry itself."""
        if entry in self.vocabulary or (self.rules["custom_tokenizer"] and not self.tokenizer):
            return entry
        tokens = self._stand_ins(self._build_tokenizer()(entry))
        return tokens[0] if len(tokens) == 1 and tokens[0] in self.vocabulary else entry

    def splitter(self) -> Callable[[str], list[str]]:
        """A function from a text to all of its words, stop words too, in the vocabulary's forms."""
        words = self._build_tokenizer().words
        return lambda text: self._stand_ins([word for word in words(text) if word])

    def to_json(self) -> dict[str, Any]:
        return {"vocabulary": list(self.vocabulary), "source": self.source, **self.rules}

    @classmethod
    def from_json(cls, state: dict[str, Any], tokenizer: Splitter | None = None) -> "Vectorizer":
        rules = {key: rule for key, rule in state.items() if key not in ("vocabulary", "source")}
        if tokenizer is not None and state["source"] == "texts" and not rules["custom_tokenizer"]:
            problem = "The model was fitted with the default tokeniser: omit "
            raise InputError(problem, Option("tokenizer"), ".")
        return cls(list(state["vocabulary"]), state["source"], rules, tokenizer)

    def _build_tokenizer(self) -> Tokenizer:
        if self.rules["custom_tokenizer"] and self.tokenizer is None:
            problem = "The model was fitted with a custom tokeniser, which is not saved."
            option = Option("tokenizer", "FILE.py:FUNCTION", "ps.load(folder, tokenizer=...)")
            raise InputError(problem, " Pass the same function to load: ", option, ".")
        # A vocabulary that was given may hold words that the rules would drop.
        keep = () if self.source == "texts" else self.vocabulary
        tokenizer = _tokenizer(self.rules, self.tokenizer, keep=keep)
        for phrase in self.rules["phrases"]:
            tokenizer.add_phrase(phrase)
        return tokenizer

    def _stand_ins(self, words: list[str]) -> list[str]:
        """Each word, or the one of the vocabulary that has its stem."""
        if not self.rules["stem"]:
            return words
        return list(map(self._by_stem.get, stemmer(self.rules["stem"])(words), words))

    @cached_property
    def _by_stem(self) -> dict[str, str]:
        return dict(zip(stemmer(self.rules["stem"])(self.vocabulary), self.vocabulary, strict=True))

    def _align(
        self, matrix: csr_matrix, words: list[str], empty: np.ndarray | None = None
    ) -> Counts:
        """Put counts whose columns are `words` in the vocabulary's terms."""
        aligned, unknown_share = align(matrix, self._stand_ins(words), self.vocabulary)
        # As objects, a status takes 8 bytes and not 56.
        status = np.array(["no_known_words", "ok"], object)[np.diff(aligned.indptr).clip(max=1)]
        status[np.diff(matrix.indptr) == 0 if empty is None else empty] = "empty"
        return Counts(aligned, status, unknown_share)


_AS_GIVEN = ("counts", "matrix")


@dataclass
class Tally:
    """The counts of every word of a corpus, before a vocabulary is chosen among them."""

    matrix: csr_matrix
    words: list[str]
    is_blank: np.ndarray | None
    source: str
    rules: dict[str, Any]
    options: Preprocessing

    @classmethod
    def of(
        cls, corpus: Corpus, options: Preprocessing, sample: Sequence[str] | None = None
    ) -> "Tally":
        """The language and the phrases are found from `sample`, or else from the corpus."""
        if not isinstance(options, Preprocessing):
            raise must_be("preprocessing", "a Preprocessing", options)
        if not len(corpus):
            raise InputError("The corpus has no documents.")
        rules = resolve(options, sample or corpus.texts)
        if corpus.texts is not None:
            tokenizer = _fit_tokenizer(sample or corpus.texts, options, rules)
            rules["phrases"] = tokenizer.phrases
            return cls(*_tally_texts(corpus, corpus.texts, tokenizer), "texts", rules, options)
        if corpus.tokens is not None:
            source = "tokens"
            matrix, words = _tally_tokens(corpus.tokens)
        else:
            source = "matrix" if corpus.vocabulary is None else "counts"
            matrix = corpus.counts
            words = corpus.vocabulary or [str(column) for column in range(matrix.shape[1])]
            rules["stem"] = None
            if not matrix.nnz:
                raise InputError("Every count is zero, so there is nothing to fit.")
        _warn_of_unused(options, source)
        return cls(matrix, words, None, source, rules, options)

    def uses(self) -> Counter[str]:
        """Each word's number of tokens."""
        return Counter(dict(zip(self.words, word_counts(self.matrix).tolist(), strict=True)))

    def spread(self) -> Counter[str]:
        """Each word's number of documents."""
        return Counter(dict(zip(self.words, document_counts(self.matrix).tolist(), strict=True)))

    def stemmed(self, uses: Counter[str]) -> "Tally":
        """One column for each stem, named by its commonest word."""
        stem = stemmer(self.rules["stem"])
        ranked = sorted(uses, key=lambda word: (-uses[word], word))
        shown: dict[str, str] = {}
        for word, its_stem in zip(ranked, stem(ranked), strict=True):
            shown.setdefault(its_stem, word)
        names = list(shown.values())
        matrix = align(self.matrix, [shown[each] for each in stem(self.words)], names)[0]
        return replace(self, matrix=matrix, words=names)

    def select(self, spread: Counter[str], n_documents: int) -> list[str]:
        if self.source in _AS_GIVEN:
            return list(self.words)
        return _select(spread, n_documents, self.options)

    def counted(self, vocabulary: list[str]) -> tuple[Vectorizer, Counts]:
        vectorizer = Vectorizer(vocabulary, self.source, self.rules, self.options.tokenizer)
        return vectorizer, vectorizer._align(self.matrix, self.words, self.is_blank)


def _tokenizer(
    rules: dict[str, Any],
    split: Splitter | None,
    phrases: Iterable[str] = (),
    keep: Iterable[str] = (),
) -> Tokenizer:
    stop_words, min_length, turkish = rules["stop_words"], rules["min_length"], rules["turkish"]
    segment = SEGMENTERS[rules["segmenter"]]() if rules["segmenter"] else None
    options = split, keep, segment, rules["keep"], rules["repairs_words"]
    tokenizer = Tokenizer(stop_words, min_length, phrases, turkish, *options)
    for entry in rules["entries"]:
        tokenizer.add_stop_entry(entry)
    return tokenizer


def _fit_tokenizer(
    texts: Sequence[str], options: Preprocessing, rules: dict[str, Any]
) -> Tokenizer:
    """Give the tokeniser of the training texts, with the phrases listed or learned."""
    listed = () if isinstance(options.phrases, bool) else options.phrases
    tokenizer = _tokenizer(rules, options.tokenizer, listed)
    if options.phrases is True:
        rows = np.random.default_rng(0).permutation(len(texts))[:PHRASE_SAMPLE]
        sample = (texts[row] for row in np.sort(rows).tolist())
        # A text that is too long is refused when it is counted, where its id is at hand.
        tokenizer.learn_phrases(
            [tokenizer.words(text) for text in sample if len(text) <= limits.MAX_CHARACTERS]
        )
    return tokenizer


def _warn_of_unused(options: Preprocessing, source: str) -> None:
    names = ["stop_words", "extra_stop_words", "phrases", "keep"]
    names += ["min_df", "max_df", "max_words", "stem"] if source in _AS_GIVEN else []
    # The default, and any value that switches the option off, asks for nothing.
    default = Preprocessing()
    for name in names:
        value = getattr(options, name)
        if value and value != getattr(default, name) and (name, value) != ("min_df", 1):
            kind = "Counts" if source in _AS_GIVEN else "Token lists"
            warn(f"{kind} are used as given, so ", Option(name), " has no effect.")


def _tally_texts(
    corpus: Corpus, texts: Sequence[str], tokenizer: Tokenizer
) -> tuple[csr_matrix, list[str], np.ndarray]:
    """Give the counts of every word, the words, and which texts are blank."""
    numbering, empty = Numbering(), np.zeros(len(texts), bool)
    pack = tokenizer.packing(numbering.pack)

    def documents() -> Iterator[bytes]:
        for row, text in enumerate(texts):
            if len(text) > limits.MAX_CHARACTERS:
                raise limits.too_long(f"The document in {list_rows(corpus.row_names[[row]])}")
            empty[row] = not text or text.isspace()
            yield pack(text)

    return *numbering.tally(documents()), empty


def _tally_tokens(documents: Iterable[Iterable[str]]) -> tuple[csr_matrix, list[str]]:
    numbering = Numbering()
    return numbering.tally(map(numbering.pack, documents))


def _select(words: dict[str, int], size: int, options: Preprocessing) -> list[str]:
    """From each word's documents, of `size`: those that the limits leave, in sorted order."""
    if not words:
        problem = "No words are left: every document is blank, or holds only stop words, numbers"
        advice = " Check the text column, ", Option("stop_words"), " and ", Option("min_length")
        raise InputError(problem, " and short words.", *advice, ".")
    low, high = (
        limit if is_whole(limit) else round(limit * size, 6)
        for limit in (options.min_df, options.max_df)
    )
    ranked = sorted((-n, word) for word, n in words.items() if low <= n <= high)
    if not ranked:
        bounds = f"at least {low:g} and at most {high:g} of the {size:,} documents"
        problem = f"No words are left: none of the {len(words):,} is in {bounds}."
        raise InputError(problem, " Change ", Option("min_df"), " or ", Option("max_df"), ".")
    return sorted(word for _, word in ranked[: options.max_words])
