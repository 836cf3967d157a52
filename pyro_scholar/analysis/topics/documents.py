"""Topics through their documents: those to read, and which topics occur together."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pyro_scholar.analysis.fitted import (
    Fitted,
    shown_topics,
    unmerged,
    with_names,
)
from pyro_scholar.analysis.topics.shares import (
    choose_scale,
    other_scale,
    read_shares,
    read_texts,
    shown_names,
)
from pyro_scholar.analysis.topics.words import top_indices, topic_numbers
from pyro_scholar.core.arguments import check_whole
from pyro_scholar.data.alignment import in_order
from pyro_scholar.data.batch import Dataset
from pyro_scholar.data.corpus import Corpus
from pyro_scholar.data.metadata.columns import find_column
from pyro_scholar.data.metadata.levels import UNSEEN, Levels
from pyro_scholar.data.text.blocks import document_lengths, row_hashes
from pyro_scholar.errors import InputError, listing, must_be

DOUBTED_TOKENS = 5  # so that three words of one topic rank below a page that is nearly all of it


def top_documents(
    fit: Fitted,
    topic: Any = None,
    n_documents: int = 5,
    *,
    data: Any = None,
    where: Any = None,
    typical: bool = False,
    scale: str | None = None,
) -> pd.DataFrame:
    """The documents to read for each topic: `topic`, `rank`, `id`, `share` and the original `text`.

    Token lists are joined by spaces, and a corpus of counts has no text. Documents with no known
    word are never chosen, and of several with the same words only the first is.

    Args:
        topic: A topic's number or name, or a list of them. None means all.
        data: The documents. None means the training corpus.
        where: {column: a value or a list of values}, or one True or False for each document. Case
            and spacing are ignored, and None matches a blank. A value that no document has is an
            error, except inside a `range`.
        typical: False gives the documents with the largest share, discounted in a short text, which
            can be all of one topic by chance. True gives, of those whose largest topic this is, the
            ones whose shares are nearest to that group's average.
        scale: As in `shares`. With another than the default, `share` takes that scale's name.
    """
    topics, scale = topic_numbers(fit, topic, merged=True), choose_scale(fit, scale)
    check_whole("n_documents", n_documents, 1)
    documents = read_texts(fit, data, scale).with_words()
    corpus, rows, scored = documents.corpus, documents.rows, documents.data
    if where is not None:
        kept = np.flatnonzero(_mask(corpus, where)[rows])
        if not len(kept):
            raise InputError("No document that the model can score meets the conditions of where=.")
        rows, scored = rows[kept], scored.take(kept)
    first = first_copies(scored)
    rows, lengths = rows[first], document_lengths(scored.matrix)[first]
    choose = typical_rows if typical else top_rows

    best: dict[int, tuple[np.ndarray, np.ndarray]] = {}
    # A topic that is merged or junk can still be read, as it was.
    for view in (fit, unmerged(fit)):
        if set(topics) <= best.keys():
            break
        shares = read_shares(view, scored, scale)[first]
        chosen = choose(shares, lengths, n_documents)
        for place, number in enumerate(shown_topics(view)):
            best.setdefault(number, (rows[chosen[place]], shares[chosen[place], place]))
    records = [
        (number, rank, corpus.ids[row], float(share), text_of(corpus, row))
        for number in topics
        for rank, (row, share) in enumerate(zip(*best[number], strict=True), 1)
    ]
    columns = ["topic", "rank", "id", other_scale(fit, scale) or "share", "text"]
    return with_names(fit, pd.DataFrame(records, columns=columns))


def topic_correlations(fit: Fitted, data: Any = None, scale: str | None = None) -> pd.DataFrame:
    """Topics x topics: which occur together more, or less, than the average pair does.

    Shares sum to 1, so even independent topics have a correlation of about -1 / (K - 1). These
    are correlations of shares with that part taken out: the covariance of a Dirichlet with the
    same means and total variance. Unrelated topics then score about 0. `scale` is as in `shares`.

    The table needs three topics or more, and is descriptive. Noise in the shares draws it towards
    0, and a label can make the topics that predict it move together.
    """
    if len(shown_topics(fit)) < 3:
        raise InputError("With two topics, each share is 1 minus the other. Fit three or more.")
    scale = choose_scale(fit, scale)
    shares = read_shares(fit, read_texts(fit, data, scale).with_words().data, scale)
    shares = shares[~np.isnan(shares[:, 0])]
    if len(shares) < 2 or not np.ptp(shares, axis=0).max() > 1e-6:
        raise InputError("Correlations need several documents with different words.")
    names = pd.Index(shown_names(fit))
    return pd.DataFrame(correlations(shares), names.rename("topic"), names)


def first_copies(data: Dataset) -> np.ndarray:
    """The rows whose words no earlier row has."""
    return np.sort(np.unique(row_hashes(data.matrix), return_index=True)[1])


def top_rows(shares: np.ndarray, lengths: np.ndarray, n: int) -> list[np.ndarray]:
    """For each topic, the rows with the largest shares, had each a few more tokens of others."""
    evidence = _evidence(lengths)
    # Copies, or each view would keep a whole corpus's order alive.
    return [top_indices(np.nan_to_num(column) * evidence, n).copy() for column in shares.T]


def typical_rows(shares: np.ndarray, lengths: np.ndarray, n: int) -> list[np.ndarray]:
    """For each topic, the rows that it leads, nearest to their average in Hellinger distance."""
    leaders = np.where(np.isnan(shares[:, 0]), -1, shares.argmax(axis=1))
    chosen = []
    for topic in range(shares.shape[1]):
        rows = np.flatnonzero(leaders == topic)
        nearness = np.sqrt(shares[rows]) @ np.sqrt(shares[rows].sum(axis=0))
        chosen.append(rows[top_indices(nearness * _evidence(lengths[rows]), n)])
    return chosen


def _evidence(lengths: np.ndarray) -> np.ndarray:
    return (1 + lengths) / (1 + lengths + DOUBTED_TOKENS)


def correlations(shares: np.ndarray) -> np.ndarray:
    # Not of logs: those are ruled by the tiniest shares, of which a document says least.
    covariance, means = np.cov(shares, rowvar=False), shares.mean(axis=0, dtype=float)
    # A Dirichlet has the covariances -c m_i m_j, and its variances sum to c (1 - sum of m^2).
    covariance += np.outer(means, means) * covariance.trace() / (1 - means @ means)
    spread = np.sqrt(covariance.diagonal()).clip(min=1e-100)
    return (covariance / np.outer(spread, spread)).clip(-1, 1)


def text_of(corpus: Corpus, row: int) -> str | None:
    if corpus.texts is not None:
        return corpus.texts[row]
    return None if corpus.tokens is None else " ".join(corpus.tokens[row])


def _mask(corpus: Corpus, where: Any) -> np.ndarray:
    if isinstance(where, Mapping):
        frame, mask = corpus.named_metadata, np.ones(len(corpus), bool)
        for column, values in where.items():
            mask &= _matches(find_column(frame, column), values)
        return mask
    where = in_order(corpus, where, "where")
    if np.shape(where) != (len(corpus),) or pd.api.types.infer_dtype(where) != "boolean":
        each = f"one True or False for each of the {len(corpus):,} documents"
        raise must_be("where", f'a dict such as {{"party": "Whig"}}, or {each}', where)
    return pd.array(where, "boolean").to_numpy(bool, na_value=False)


def _matches(series: pd.Series, values: Any) -> np.ndarray:
    levels = Levels.fit(series)
    listed = list(values) if pd.api.types.is_list_like(values) else [values]
    wanted = pd.Series(listed, dtype=object)
    codes = levels.codes(wanted.rename(series.name))
    absent = codes == UNSEEN
    # A range of years may well have gaps, but a value that was typed is likely a slip.
    if absent.any() and (absent.all() or not isinstance(values, range)):
        raise InputError(
            f"Column {series.name!r} has no level {listing(wanted[absent], 5)} in these documents. "
            f"Its levels are {listing(levels.names, 20)}."
        )
    return np.isin(levels.codes(series), codes)
