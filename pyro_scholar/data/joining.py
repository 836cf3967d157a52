"""Put the documents of several corpora one after another."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd

from pyro_scholar.data.account import Account
from pyro_scholar.data.files.headers import column_name
from pyro_scholar.data.text.blocks import stack_rows
from pyro_scholar.data.text.tally import align
from pyro_scholar.data.text.texts import Texts
from pyro_scholar.errors import InputError, Option


def joined_fields(parts: Mapping[Any, Any], column: str) -> dict[str, Any]:
    """The fields of a corpus that has every part's documents, and its name in `column`."""
    corpora = list(parts.values())
    for name, corpus in parts.items():
        if column_name(corpus.metadata, column) is not None:
            problem = f"The part {name!r} already has a column {column!r}. Name another with "
            raise InputError(problem, Option("column"), ".")
    names = np.repeat(np.array(list(parts), object), [len(corpus) for corpus in corpora])
    ids = corpora[0].ids.append([corpus.ids for corpus in corpora[1:]])
    if ids.astype(str).has_duplicates:
        ids = pd.Index([f"{name}/{id}" for name, id in zip(names, ids, strict=True)])
    metadata = _joined_metadata([corpus.metadata for corpus in corpora])
    metadata[column] = pd.Categorical(names, categories=list(parts))
    id_column = column_name(metadata, corpora[0].id_column) if corpora[0].id_column else None
    if id_column is not None:
        metadata[id_column] = ids
    account = Account()
    for corpus in corpora:
        account.include(deepcopy(corpus.account))
    fields = {"ids": ids, "metadata": metadata, "id_column": id_column, "account": account}
    return fields | {"text_column": corpora[0].text_column} | joined_documents(corpora)


def joined_documents(corpora: Sequence[Any]) -> dict[str, Any]:
    if all(corpus.texts is not None for corpus in corpora):
        return {"texts": Texts.join(corpus.texts for corpus in corpora)}
    if all(corpus.tokens is not None for corpus in corpora):
        return {"tokens": [tokens for corpus in corpora for tokens in corpus.tokens]}
    if not all(corpus.vocabulary is not None for corpus in corpora):
        raise InputError(
            "The parts must all be texts, all token lists, or all counts with a vocabulary."
        )
    words = list(dict.fromkeys(word for corpus in corpora for word in corpus.vocabulary))
    counts = stack_rows(align(corpus.counts, corpus.vocabulary, words)[0] for corpus in corpora)
    return {"counts": counts, "vocabulary": words}


def _joined_metadata(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """A column keeps its first spelling, and is blank in the parts that lack it."""
    spellings: list[Any] = []
    renamed = []
    for frame in frames:
        known = {name: column_name(spellings, name) for name in frame}
        spellings += [name for name, spelling in known.items() if spelling is None]
        renamed.append(frame.rename(columns={n: s for n, s in known.items() if s is not None}))
    return pd.concat(renamed, ignore_index=True)
